from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tnlang as tn
from tests.strategies import networks
from tnlang.ir import Fill, Index, Network, Node, Size, Table, apply, evaluate
from tnlang.ir.expressions import OPERATIONS
from tnlang.ir.names import FUNCTIONS, member_name

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.tn"))
UNARY = {"neg", "not", *FUNCTIONS} - {"min", "max"}


@given(networks())
def test_print_then_parse_is_the_identity(net):
    assert tn.parse(str(net)) == net


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_round_trip(path):
    assert tn.parse(str(tn.load(path))) == tn.load(path)


@given(st.randoms(use_true_random=True))
def test_formulas_round_trip(random):
    def formula(depth):
        if depth == 0 or random.random() < 0.2:
            return random.choice(["R", "R", "R", "d[1]", 2, -3, 0.5, -1e-30, 2j, -1 - 2j])
        symbol = random.choice(list(OPERATIONS))
        operands = [formula(depth - 1) for _ in range(1 if symbol in UNARY else 2)]
        if symbol in ("and", "or"):
            operands[0] = "R"  # a number in this place decides the result as it is read
        return apply(symbol, *operands)

    try:
        scale = formula(3)
        complex(evaluate(scale, {"R": 2, "d[1]": None}) or 0)
    except (ArithmeticError, TypeError, ValueError):
        assume(False)
    sizes = (Size("R", "rank", 2), Size("d[1]", "dim", None))
    net = Network(sizes, (), (Node("c", ()),), (), (scale,))
    assert tn.parse(str(net)) == net


@given(st.lists(st.lists(st.integers(-1, 3), max_size=3).map(tuple), unique=True), st.booleans())
def test_ranges_and_loops_keep_any_names_in_order(subscripts, in_order):
    def names(family):
        chosen = sorted(subscripts) if in_order else subscripts
        return [member_name(family, at) if at else family for at in chosen]

    sizes = tuple(Size(name, "dim", 1 + len(name) % 2) for name in names("n"))
    legs = tuple(
        Index(name, "leg", size.name) for name, size in zip(names("m"), sizes, strict=True)
    )
    output = tuple((leg.name,) for leg in legs)
    nodes = [Node(name, (axis,)) for name, axis in zip(names("G[2]_U"), output, strict=True)]
    net = Network(sizes, legs, (*nodes, Node("all", output[::-1])), output)
    assert tn.parse(str(net)) == net


def test_a_long_regular_network_prints_short():
    text = """\
let table1 = [[1, 2], [3, 4]]
dim d = 2
rank R[1..99] = 3

leg i[1..100], s[1..9, 1..9] : d
for n in 1..99 { edge r[n] : R[n] }

seed 4
node G[1](i[1], r[1])
for n in 2..99 { node G[n](r[n-1], i[n], r[n]) }
node G[100](r[99], i[100])
for m in 1..9 {
  for n in 1..8 {
    node H[m, n](s[m, n], s[m, n+1]) = table1
    node P[m, n](i[2*n], i[10-m]) ~ normal(1 / sqrt(d))
  }
}
output (i[1..100]), s[1..9, 1..9]
"""
    assert str(tn.parse(text)) == text


def test_numpy_numbers_print_as_plain_ones():
    net = tn.parse("leg i : 2; node a(i); node b(i)")
    held = (Fill(np.float64(0.5)), Table((np.int64(1), np.complex128(2 - 1j)), (2,)))
    net = replace(
        net, nodes=tuple(replace(n, content=c) for n, c in zip(net.nodes, held, strict=True))
    )
    assert tn.parse(str(net)) == net


def test_unusual_ties_round_trip():
    net = tn.parse(
        "node identity(); node a() = (identity); node b() = identity; node c() = conj(c)"
    )
    assert len({node.content for node in net.nodes}) == 4
    assert tn.parse(str(net)) == net
