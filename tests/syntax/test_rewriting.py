import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.strategies import networks
from tnlang.ir import with_sizes
from tnlang.ir.resizing import own_inputs
from tnlang.syntax import rewrite
from tnlang.transforms import moves

EXAMPLES = Path(__file__).parents[2] / "examples"

INTERLEAVED = """\
let W = [[1, 2], [3, 4]], R = [2, 3, 2]  # one
seed 3
for n in 0..2 {  # two
  rank Q[n] = 2; edge r[n] : R[n+1]
  leg i[n] : 4; edge q[n] : Q[n]
  node A[n](r[n], i[n],  # three
            q[n])
  if n > 0 { node B[n](r[n], q[n]) }
}
node B[0](r[0], q[0]); leg j : 4; leg k, l : 2  # four
for n in 1..2 { seed n; node P[n](j) ~ normal(1 / n); node T[n](j) = P[n] }
node C(j, k); node K(k, l) = W; node Z(j) ~ rademacher
if 1 { output l, k, j, (i[0..2]) }
scale 1 / 2"""
DEFINITIONS = """\
network Pair(d, R) {  # five
  leg i, j : d; edge r : R; rank Q = 2; hyperedge h : Q
  node A(i, r, h); node B(r, j, h); node c(i) = i / d  # six
}
network Fused() { leg a, b : 2; edge r : 2; node A(a, r); node B(b, r); output (a, b); scale 3 }"""
NAMED = f"""{DEFINITIONS}
rank R = 3, S[1..2] = 2
array A(2, 2)
leg x[1..6] : 2; leg y, z : 4; edge e, f : 2
for n in 1..2 {{
  node P[n](x[n], x[n+2]) = Pair(2, R)  # seven
  if n > 1 {{ node M[n](x[n], e) = A }} else {{ node M[n](x[n], f) = A }}
}}
node K(x[5], e) = Pair(2, 2); node L(x[6], f) = conj(K); node N(x[5], x[6]) = M[1]
node F(y) = Fused(); node G(y, z); node T(x[1], z, x[6]) = tt(S)
node V(z, x[2]) = [1, 2, 3, 4][z]^x[2]"""
SOURCES = [INTERLEAVED, NAMED] + [
    (EXAMPLES / f"{name}.tn").read_text()
    for name in ("train", "ring", "tucker", "cp", "grid", "mera")
]


def graph(net):
    return set(net.sizes), set(net.indices), set(net.nodes), net.output, net.scale


def comments(text):
    return sorted(re.findall(r"#[^\r\n]*", text))


def moved(net, data):
    """The network after one move of a search."""

    def pick(options):
        return data.draw(st.sampled_from(sorted(options)))

    free = own_inputs(net)
    bonds = [i.name for i in net.indices if i.kind != "leg" and {*net.ends[i.name]} <= {*free}]
    legs = [i.name for i in net.indices if i.kind == "leg" and net.extents[i.name] % 2 == 0]
    move = pick(["resize", "remove", "add", "merge", "split", "factor"])
    if move == "resize" and bonds:
        return moves.set_rank(net, pick(bonds), pick([1, 5, 11]))
    if move == "remove" and bonds:
        return moves.remove_edge(net, pick(bonds))
    if move in ("add", "merge") and free[1:]:
        first = pick(free)
        join = moves.add_edge if move == "add" else moves.merge_nodes
        return join(net, first, pick(set(free) - {first}))
    if move == "split" and free:
        node = net.node_by_name[pick(free)]
        return moves.split_node(net, node.name, node.indices[::2], 2)
    if move == "factor" and legs:
        leg = pick(legs)
        return moves.factor_leg(net, leg, (2, net.extents[leg] // 2))
    return net


@given(st.sampled_from(SOURCES), st.sampled_from(["\n", "\r\n", "\r"]), st.data())
def test_moves_keep_the_comments_lets_and_line_ends(source, line_end, data):
    source = "\ufeff" + source.replace("\n", line_end)
    net = tn.parse(source)
    for _ in range(data.draw(st.integers(1, 5))):
        net = moved(net, data)
    text = rewrite(source, net)
    assert graph(tn.parse(text)) == graph(net)
    assert comments(text) == comments(source)
    assert text[0] == "\ufeff"
    assert set(re.findall(r"\r\n?|\n", text)) == {line_end}
    assert all(line in text for line in re.findall(r"(?:let|dim) [^\r\n#]*", source))


@settings(max_examples=25)
@given(st.sampled_from(SOURCES), networks())
def test_any_network_can_replace_any_spec(source, net):
    text = rewrite(source, net)
    assert graph(tn.parse(text)) == graph(net)
    assert comments(text) == comments(source)


@pytest.mark.parametrize("source", SOURCES)
def test_the_same_network_changes_nothing(source):
    assert rewrite(source, tn.parse(source)) == source


@pytest.mark.parametrize(
    ("before", "values", "after"),
    [
        ("rank R[1..3]=( 1+1 )", [4, 4, 4], "rank R[1..3]=4"),
        ("rank R[1..3] = 2 # two", [2, 5, 2], "rank R[1..3] = [2, 5, 2] # two"),
        ("rank R[1..3] = [ 2,3 ,\r\n\t4 ]", [9, 3, 10], "rank R[1..3] = [ 9,3 ,\r\n\t10 ]"),
        ("rank R[1..3] = [2, # a\n 1+2, 4,]", [5, 3, 5], "rank R[1..3] = [5, # a\n 1+2, 5,]"),
        ("rank R[1] = 2, R[2..3] = [3, 4]", [3, 3, 3], "rank R[1] = 3, R[2..3] = [3, 3]"),
        ("for n in 1..3 {rank R[n] = n}", [7, 7, 7], "for n in 1..3 {rank R[n] = 7}"),
        (
            "for n in 0..2 {rank R[n+1] = 2}",
            [2, 6, 1],
            "for n in 0..2 {rank R[n+1] = [2, 6, 1][n+1]}",
        ),
    ],
)
def test_new_ranks_change_only_their_values(before, values, after):
    rest = "\r\nfor n in 1..3  { edge r[n]:R[n] ; node  A[n](r[n],r[n]) }"
    source = "\ufeff" + before + rest
    net = with_sizes(tn.parse(source), {f"R[{n}]": value for n, value in enumerate(values, 1)})
    assert rewrite(source, net) == "\ufeff" + after + rest


def test_ranks_declared_in_nested_loops_keep_the_loops():
    source = """
    for a in 1..3 { for b in a+1..3 { rank R[a, b] = 2; edge e[a, b] : R[a, b] } }
    for n in 1..3 { node G[n](e[1..n-1, n], e[n, n+1..3]) }"""
    net = with_sizes(tn.parse(source), {"R[1,3]": 5})
    assert rewrite(source, net) == source.replace("= 2;", "= [[2, 5], [1, 2]][a, b-1];")


def test_only_the_statements_that_change_are_unrolled():
    source = """\
let W = [[1, 0], [0, 2]]
rank R = 3
leg y[1..2], x[1..2] : 2  # pixels
hyperedge r : R
for n in 1..2 {
  node Y[n](y[n], r)
  node X[n](x[n], r)  # columns
}
node K(y[1], x[1]) = W
"""
    net = moves.factor_leg(moves.add_edge(tn.parse(source), "Y[1]", "Y[2]", 4), "y[1]", (2, 1))
    assert (
        rewrite(source, net)
        == """\
let W = [[1, 0], [0, 2]]
rank R = 3
rank R2[1] = 4
leg y[1,1] : 2  # pixels
leg y[1,2] : 1
leg y[2], x[1..2] : 2
hyperedge r : R
edge r2[1] : R2[1]
for n in 1..2 {
  node X[n](x[n], r)  # columns
}
node Y[1]((y[1,1], y[1,2]), r, r2[1])
node Y[2](y[2], r, r2[1])
node K((y[1,1], y[1,2]), x[1]) = W
output (y[1,1], y[1,2]), y[2], x[1], x[2]
"""
    )


@settings(max_examples=40)
@given(st.data())
def test_moves_keep_the_definitions_and_the_uses_that_they_do_not_touch(data):
    before = tn.parse(NAMED)
    net = moved(before, data)
    text = rewrite(NAMED, net)
    assert graph(tn.parse(text)) == graph(net)
    assert DEFINITIONS in text
    changed = {
        part.name for a, b in zip(graph(net)[:3], graph(before), strict=False) for part in a ^ b
    }
    if not any(name.startswith(("T_", "S[")) for name in changed):
        assert "= tt(S)" in text


@pytest.mark.parametrize(
    ("values", "old", "new"),
    [
        ({"R": 7, "S[2]": 5}, "R = 3, S[1..2] = 2", "R = 7, S[1..2] = [2, 5]"),
        ({"P[1]_Q": 4, "P[2]_Q": 4, "K_Q": 4}, "rank Q = 2", "rank Q = 4"),
    ],
)
def test_new_ranks_leave_named_networks_in_place(values, old, new):
    assert rewrite(NAMED, with_sizes(tn.parse(NAMED), values)) == NAMED.replace(old, new)


def test_a_new_order_of_legs_is_written_down():
    source = "leg i, j : 2\nnode A(i, j)\n"
    net = replace(tn.parse(source), output=(("j",), ("i",)))
    assert rewrite(source, net) == source + "output j, i\n"
