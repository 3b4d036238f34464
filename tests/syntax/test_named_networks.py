import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.ir import Input, Random, Tie
from tnlang.ir.printer import axes_text
from tnlang.ir.renaming import conjugate, renamed
from tnlang.ir.resizing import resizable_ranks
from tnlang.transforms import substitute

TRAIN = """network Train(N, d, R) {
  leg i[1..N] : d
  edge r[1..N-1] : R
  for n in 1..N { node G[n](r[n-1] if n > 1, i[n], r[n] if n < N) }
}
"""
TREE = """network Tree(depth) {
  leg up : 2
  if depth == 0 { node v(up) } else {
    edge a, b : 2
    node B(up, a, b); node L(a) = Tree(depth - 1); node R(b) = Tree(depth - 1)
  }
}
"""


@st.composite
def hosts(draw, shape):
    """A spec around a node X of this shape, with any factors on its axes and perhaps a tie."""
    lines, axes = [], []
    for n, length in enumerate(shape):
        factor = draw(st.sampled_from([f for f in range(1, length + 1) if length % f == 0]))
        sizes = draw(st.sampled_from([[length], [factor, length // factor]]))
        axes.append(tuple(f"a[{n},{k}]" for k in range(len(sizes))))
        for name, size in zip(axes[-1], sizes, strict=True):
            lines.append(f"{draw(st.sampled_from(['leg', 'hyperedge']))} {name} : {size}")
    lines.append(f"node X({axes_text(axes)}) = CONTENT")
    if tie := draw(st.sampled_from(["", "X", "conj(X)"])):
        lines.append(f"node Y({axes_text(axes)}) = {tie}")
    return "\n".join([*lines, f"node Z({axes_text(axes[:1])})"])


@settings(max_examples=60)
@given(networks(max_nodes=3, max_indices=4), st.integers(1, 2), st.data())
def test_a_named_network_equals_its_substitution(guest, depth, data):
    definitions, text = "", str(guest)
    for level in range(depth):
        definitions += f"network N{level}() {{\n{text}\n}}\n"
        host, mirrored = data.draw(hosts(guest.shape)), data.draw(st.booleans())
        text = host.replace("CONTENT", f"conj(N{level}())" if mirrored else f"N{level}()")
        # `substitute` keeps the names of random nodes, which decide their values.
        names = {name: name for name in guest.names}
        names |= {n.name: f"X_{n.name}" for n in guest.nodes if isinstance(n.content, Random)}
        guest = renamed(conjugate(guest) if mirrored else guest, names)
        guest = substitute(tn.parse(host.replace(" = CONTENT", "")), "X", guest)
    net = tn.parse(definitions + text)
    assert list(net.inputs.items()) == list(guest.inputs.items())
    assert tn.parse(str(net)) == net
    arrays = arrays_for(net, complex_valued=True)
    np.testing.assert_allclose(oracle(net, arrays), oracle(guest, arrays), rtol=1e-9, atol=1e-9)


@given(st.integers(1, 6), st.integers(1, 3), st.sampled_from(["3", "R", "2 * R"]))
def test_a_named_network_equals_the_same_thing_written_out(order, d, rank):
    head = f"let N = {order}; dim d = {d}; rank R = 2; edge s[1..N] : d\n"
    uses = f"node ket(s[1..N]) = Train(N, d, {rank}); node bra(s[1..N]) = conj(ket)"
    written = f"""edge ket_r[1..N-1], bra_r[1..N-1] : {rank}
    for n in 1..N {{ node ket_G[n](ket_r[n-1] if n > 1, s[n], ket_r[n] if n < N) }}
    for n in 1..N {{ node bra_G[n](bra_r[n-1] if n > 1, s[n], bra_r[n] if n < N) = conj(ket_G[n]) }}
    """
    assert tn.parse(TRAIN + head + uses) == tn.parse(head + written)


def test_complex_constants_follow_conjugates_through_ties():
    net = tn.parse("""
        network C() { leg i : 2; node a(i) = [1j, 2]; node b(i) = a; node c(i) = i + 1j; scale 1j }
        network D() { leg i, j : 2; node p(i) = conj(C()); node q(j) = conj(p) }
        leg w, x, y, z : 2; node A(w, x) = conj(D()); node B(y, z) = conj(A)""")
    c = 1j * np.array([1j, 2]) ** 2 * [1 + 1j, 2 + 1j]
    np.testing.assert_allclose(tn.compile(net)(), np.einsum("w,x,y,z", c, c.conj(), c.conj(), c))


def test_sizes_outside_and_inside_do_not_mix():
    net = tn.parse("""
        network In(a) { rank R = 2; hyperedge h : a; hyperedge k : R; node A(h, k); scale 1 / a }
        network Out(b) { rank R = 3; node B() = In(b * R) }
        rank R = 5; node C() = Out(R)""")
    assert net.inputs == {"C_B_A": (15, 2)}
    assert "hyperedge C_B_h : R * C_R" in str(net)
    assert tn.parse(net.source, R=7).inputs == {"C_B_A": (21, 2)}


def test_two_uses_draw_independently():
    net = tn.parse("""network Noise() { leg i : 4; node P(i) ~ normal }
        leg j, k : 4; seed 3; node a(j) = Noise(); node b(k) = Noise()""")
    assert net == tn.parse("leg j, k : 4; seed 3; node a_P(j) ~ normal; node b_P(k) ~ normal")


def test_an_open_dim_in_a_body_takes_its_size_from_the_node():
    net = tn.parse("""
        network Square(R) { dim n; leg i, j : n; edge k : n; node A(i, k); node B(k, j); scale n }
        dim m, d = 3; leg a, b : m; leg c, e : d
        node P(a, b) = Square(1); node Q(c, e) = Square(1)""")
    assert (net.inputs["P_A"], net.inputs["Q_A"], net.scale) == ((None, None), (3, 3), ("m", "d"))


@pytest.mark.parametrize("name", ["cp", "tt", "ring", "tucker", "hierarchical", "complete"])
def test_a_standard_format_takes_its_shape_from_the_node(name):
    head = "rank R = 2; dim n; leg i : n; leg j : 3; leg k, l : 2\n"
    net = tn.parse(f"{head} node W((i, l), j, k) = {name}(R); output (i, l), j, k", n=4)
    plain = getattr(tn.formats, name)((8, 3, 2), 2)
    arrays = arrays_for(plain)
    value = oracle(net, {f"W_{name}": array for name, array in arrays.items()})
    np.testing.assert_allclose(value, oracle(plain, arrays))
    assert list(resizable_ranks(net)) == ["R"]
    assert tn.parse(net.source.replace("n = 4", "n")).shape == (None, 3, 2)


@pytest.mark.parametrize(
    "ranks", ["R", "R[1..2]", "[R[1], R[2]]", "[R[3-n] for n in 2..1 step -1]"]
)
def test_a_family_of_ranks_is_an_argument(ranks):
    net = tn.parse(f"rank R[1..2] = [2, 3]; leg i, j, k : 4; node W(i, j, k) = tt({ranks})")
    assert resizable_ranks(net) == {"R[1]": ["W_r[1]"], "R[2]": ["W_r[2]"]}


@pytest.mark.parametrize(
    "text",
    [
        "network V(n) { leg i : 2; node v(i) } node a(r) = V(1)",
        "network V(n) { leg i : n; for k in 1..n { node v[k](i) } } node a(r) = V(R)",
        "array A(2); node a(r) = A",
        "node a(r); leg i : 2; node f(i) = i / R",
    ],
)
def test_a_rank_that_the_text_depends_on_cannot_be_resized(text):
    assert not resizable_ranks(tn.parse(f"rank R = 2; edge r : R; node b(r); {text}"))


def test_recursion():
    assert len(tn.parse(TREE + "leg i : 2; node T(i) = Tree(5)").nodes) == 63
    chain = "network C(n) { node v[n](); if n > 1 { for k in 1..1 { node c[k]() = C(n-1) } } }"
    net = tn.parse(chain + "node c[1]() = C(100)")
    assert tn.parse(str(net)) == net


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (TREE + "leg i : 2; node T(i) = Tree(-1)", "100 deep"),
        (TREE + "leg i : 2; node T(i) = Tree(60)", "1,000,000 steps"),
        ("network A() { node a() = A() } node b() = A()", "100 deep"),
        ("network A(x) { node a() = A([x, x]) } node b() = A(1)", "100 deep"),
        ("network A(x) { node a() = A([[x]]) } node b() = A(1)", "100 deep"),
        ("let a = [k for k in 1..10^9]", "1,000,000 steps"),
    ],
    ids=lambda value: value[-30:],
)
def test_what_would_never_end_is_refused(text, limit):
    with pytest.raises(tn.LimitError, match=limit):
        tn.parse(text)


def test_only_uses_with_new_arguments_are_expanded(monkeypatch):
    monkeypatch.setattr("tnlang.syntax.instances.MAX_BODIES", 5)
    text = "network F(a) { node c() = a } let m = 5; for n in 1..20 { node A[n]() = F(n % m) }"
    assert len(tn.parse(text).nodes) == 20
    with pytest.raises(tn.LimitError, match="5 uses of networks with different arguments"):
        tn.parse(text, m=6)


def test_an_error_in_a_body_shows_both_places():
    with pytest.raises(tn.SpecError) as caught:
        tn.parse(TRAIN + "leg s : 2\nfor n in 0..1 { node A[n](s) = Train(1, 2 * n, 1) }")
    assert str(caught.value).splitlines() == [
        "<spec>:2:7: the size of 'i[1]' must be a whole number of at least 1, not 0",
        "      leg i[1..N] : d",
        "          ^^^^^^^",
        "<spec>:7:32: note: in this use of 'Train', for node 'A[0]' (where n = 0)",
        "    for n in 0..1 { node A[n](s) = Train(1, 2 * n, 1) }",
        "                                   ^^^^^^^^^^^^^^^^^^",
    ]


def test_an_array_is_one_input_where_it_is_declared():
    net = tn.parse("""array A(2, 4); leg i, j, k : 2; leg l : 4; node v(i)
        node B(i, (j, k)) = conj(A); node C(j, l) = A; node D(k, l) = B""")
    assert net.inputs == {"A": (2, 4), "v": (2,)}
    assert [node.content for node in net.nodes] == [Input(True), Input(), Tie("A"), Tie("A", True)]


def test_a_model_file_keeps_the_definitions(tmp_path):
    net = tn.parse(TRAIN + "dim d; rank R = 2; leg s[1..3] : d; node W(s[1..3]) = Train(3, d, R)")
    data = np.einsum("i,j,k", *np.arange(1.0, 13).reshape(3, 4))
    tn.fit(data, net).save(tmp_path / "model.npz")
    model = tn.load_model(tmp_path / "model.npz")
    assert model.source == net.source.replace("dim d", "dim d = 4")
    np.testing.assert_allclose(model.to_dense(), data)
