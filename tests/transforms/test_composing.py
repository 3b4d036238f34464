from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import array_of, oracle
from tests.strategies import arrays_for
from tests.transforms.shaped import complex_networks, is_small, opened, shaped_networks
from tnlang.ir import Identity, Input, Tie, verify, with_sizes
from tnlang.transforms import environment, inner, substitute


def prefixed(prefix, arrays):
    return {prefix + name: array for name, array in arrays.items()}


def valid(net):
    assert tn.parse(str(verify(net))) == net
    return net


def identities(net):
    return [net.shape_of(node.axes) for node in net.nodes if node.content == Identity()]


@given(complex_networks(), st.data())
def test_inner_is_the_conjugated_dot_product(a, data):
    b = data.draw(st.one_of(shaped_networks(a.shape), st.just(a)))
    if data.draw(st.booleans()):
        a, b = b, a
    product = valid(inner(a, b))
    assume(is_small(product))
    left, right = arrays_for(a, 1, True), arrays_for(b, 2, True)
    assert product.inputs == prefixed("a_", a.inputs) | prefixed("b_", b.inputs)
    value = oracle(product, prefixed("a_", left) | prefixed("b_", right))
    assert np.allclose(value, np.vdot(oracle(a, left), oracle(b, right)))


@given(st.sampled_from([(12,), (24,), (60,), (4, 6), (6, 6)]), st.data())
def test_inner_joins_any_two_factorings_with_or_without_their_sizes(shape, data):
    a, b = data.draw(shaped_networks(shape)), data.draw(shaped_networks(shape))
    left, right = arrays_for(a, 1), arrays_for(b, 2)
    product = valid(inner(data.draw(opened(a)), data.draw(opened(b))))
    value = oracle(product, prefixed("a_", left) | prefixed("b_", right))
    assert np.allclose(value, np.vdot(oracle(a, left), oracle(b, right)))


@given(complex_networks(), st.data())
def test_an_environment_times_its_node_is_the_network(net, data):
    node = data.draw(st.sampled_from(net.nodes))
    cut = valid(environment(net, node.name))
    assume(is_small(cut))
    arrays = arrays_for(net, complex_valued=True)
    assert cut.shape == net.shape + net.shape_of(node.axes)
    around = oracle(cut, {name: arrays[name] for name in cut.inputs})
    array = array_of(net, node, arrays)
    value = np.tensordot(around, array.conj() if node.content == Input(True) else array, array.ndim)
    assert np.allclose(value, oracle(net, arrays))


@given(complex_networks(max_indices=5), st.data())
def test_substitute_gives_the_node_the_other_networks_value(net, data):
    node = data.draw(st.sampled_from(net.nodes))
    other = data.draw(shaped_networks(net.shape_of(node.axes)))
    joined = valid(substitute(net, node.name, data.draw(opened(other))))
    assume(is_small(joined))
    ours, theirs = arrays_for(net, 1, True), arrays_for(other, 2, True)
    ours.pop(node.name, None)
    prefix = f"{node.name}_"
    as_input = node if isinstance(node.content, Input) else replace(node, content=Input())
    plain = replace(net, nodes=tuple(as_input if n is node else n for n in net.nodes))
    expected = oracle(plain, ours | {node.name: oracle(other, theirs)})
    assert np.allclose(oracle(joined, ours | prefixed(prefix, theirs)), expected)


def vector(*sizes, head=""):
    legs = "".join(f"leg i[{n}] : {size}; " for n, size in enumerate(sizes))
    axis = f"i[0..{len(sizes) - 1}]"
    return tn.parse(f"{head}; {legs} node v({axis}); output ({axis})".lstrip("; "))


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ((4, 6), (2, 2, 3, 2), []),
        ((2, 12), (8, 3), []),
        ((2, 3), (3, 2), [(6, 6)]),
        ((5, 2, 3, 4), (15, 8), [(6, 6)]),
    ],
)
def test_an_identity_covers_only_the_factors_that_do_not_nest(left, right, expected):
    assert identities(inner(vector(*left), vector(*right))) == expected


@pytest.mark.parametrize(
    ("left", "right", "n", "m"),
    [
        (("n",), ("m",), 5, 5),
        (("n", 2), (6,), 3, 1),
        ((2, 3), (3, "m"), 1, 2),
        (("n",), (2, "m"), 6, 3),
        ((3, "n"), ("m",), 2, 6),
        (("n", 2), (3, "m"), 6, 4),
    ],
)
def test_open_dims_meet(left, right, n, m):
    a = vector(*left, head="dim n; scale n" if "n" in left else "")
    b = vector(*right, head="dim m; scale 1 / m" if "m" in right else "")
    x, y = arrays_for(with_sizes(a, {"n": n}), 1), arrays_for(with_sizes(b, {"m": m}), 2)
    product = valid(inner(a, b))
    assert len(product.open_dims) == ("n" in left and "m" in right)
    value = oracle(product, prefixed("a_", x) | prefixed("b_", y))
    assert np.allclose(value, np.vdot(oracle(a, x), oracle(b, y)))


def test_sizes_that_meet_follow_one_override():
    a = tn.parse("dim d = 3; leg i : d; node v(i) = 1")
    b = tn.parse("dim e = 3; leg j : e; node w(j) = 1; scale 1 / e")
    assert oracle(tn.parse(str(inner(a, b)), a_d=7)) == pytest.approx(1)


def test_substitute_keeps_the_hosts_names_and_order():
    train = tn.parse("rank R = 2; leg i, j : 3; edge r : R; node A(i, r); node B(r, j)")
    factors = tn.parse("dim n, m; leg p : n; leg q : m; edge s : 1; node U(p, s); node V(s, q)")
    joined = substitute(train, "A", factors)
    assert list(joined.inputs) == ["A_U", "A_V", "B"]
    assert joined.index_by_name["r"] == train.index_by_name["r"]
    assert with_sizes(joined, {"R": 5}).inputs["A_V"] == (1, 5)


@pytest.mark.parametrize("factor", ["2j * R", "(-1) ^ (R / 2)", "exp(1j * R)", "sqrt(0j - R)"])
def test_inner_conjugates_a_symbolic_scale(factor):
    net = tn.parse(f"rank R = 3; node c() = 1; scale {factor}")
    assert oracle(valid(inner(net, net))) == pytest.approx(abs(oracle(net)) ** 2)


def test_the_environment_in_a_squared_norm_is_the_conjugate():
    norm = tn.parse("edge i : 2; node v(i); node w(i) = conj(v)")
    assert np.array_equal(oracle(environment(norm, "v"), {"v": [1j, 2]}), [-1j, 2])


RANDOM = "seed {seed}; leg i : 4; node P({axes}) ~ {law}"


def test_random_nodes_of_one_name_become_a_tie():
    net = tn.parse(RANDOM.format(seed=1, axes="i", law="normal"))
    product = inner(net, net)
    assert product.nodes[1].content == Tie("P")
    assert oracle(product) == pytest.approx(np.sum(oracle(net) ** 2))


@pytest.mark.parametrize(
    ("difference", "change"),
    [
        ("seed", {"seed": 2}),
        ("shape", {"axes": "i, i"}),
        ("law", {"law": "rademacher"}),
        ("law", {"law": "normal(2)"}),
    ],
)
def test_random_nodes_of_one_name_must_agree(difference, change):
    usual = {"seed": 1, "axes": "i", "law": "normal"}
    with pytest.raises(tn.SpecError, match=f"'P' differ in {difference}"):
        inner(tn.parse(RANDOM.format(**usual)), tn.parse(RANDOM.format(**usual | change)))


def test_other_names_give_way_to_random_nodes_and_inputs():
    net = tn.parse("edge P : 4; leg A_u : 2; node A(P); node B(P, A_u) = 1")
    other = tn.parse("leg i : 4; node P(i) ~ normal; node u(i)")
    u = np.arange(4.0)
    value = oracle(valid(substitute(net, "A", other)), {"A_u": u})
    assert np.allclose(value, oracle(other, {"u": u}).sum())


def test_errors_name_their_cause():
    net = tn.parse("edge i : 4; node Alpha(i); node Alpha_v(i)")
    with pytest.raises(tn.SpecError, match="no node 'Alpa'; did you mean 'Alpha'"):
        environment(net, "Alpa")
    with pytest.raises(tn.SpecError, match=r"shape \(4,\), so a network of shape \(5,\)"):
        substitute(net, "Alpha_v", vector(5))
    with pytest.raises(tn.SpecError, match="two nodes would be named 'Alpha_v'"):
        substitute(net, "Alpha", vector(4))
    with pytest.raises(tn.SpecError, match=r"not \(2\*n,\) and \(5,\)"):
        inner(vector("n", 2, head="dim n"), vector(5))


def test_a_path_stands_for_its_network(tmp_path):
    vector(3).save(tmp_path / "v.tn")
    assert inner(tmp_path / "v.tn", str(tmp_path / "v.tn")) == inner(vector(3), vector(3))
