import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for
from tests.transforms.shaped import complex_networks
from tnlang.ir import Identity, Index, Network, Node, Tie, verify
from tnlang.transforms import simplify


@given(complex_networks(max_size=4), st.data())
def test_value_and_inputs_are_kept(net, data):
    nodes = [
        replace(node, content=Identity())
        if not isinstance(node.content, Tie) and data.draw(st.booleans())
        else node
        for node in net.nodes
    ]
    net = replace(net, nodes=tuple(nodes))
    small = verify(simplify(net))
    arrays = arrays_for(net, complex_valued=True)
    assert list(small.inputs.items()) == list(net.inputs.items())
    assert small.shape == net.shape
    assert np.allclose(oracle(small, arrays), oracle(net, arrays))


@pytest.mark.parametrize(
    ("spec", "shapes"),
    [
        ("edge a, b, c : 900; node D(a, b, c) = identity; node u(a); node v(b); node w(c)", []),
        ("leg i : 900; node D(i, i, i) = identity; node v(i)", []),
        ("edge a : 6; edge b : 2; edge c : 3; node D(a, (b, c)) = identity; node T(a, b, c)", []),
        ("leg i : 4; edge a, b : 4; node D(i, a) = identity; node E(a, b) = D; node v(b)", []),
        ("leg i, j : 4; edge a : 4; node D(i, a) = identity; node E(a, j) = identity", [(4, 4)]),
        ("edge a, b : 9; edge c : 2; node D(a, b, c) = identity; node T(a, b, c)", [(9, 2)]),
    ],
)
def test_only_the_identities_that_no_index_can_state_remain(spec, shapes):
    small = simplify(tn.parse(spec))
    left = [small.shape_of(node.axes) for node in small.nodes if node.content == Identity()]
    assert left == shapes
    assert simplify(small) == small


def test_fills_and_empty_sums_go_into_the_scale_one_by_one():
    spec = "dim n; edge a : n; hyperedge b : n; node F(a) = 1e200; node G(a) = 1e200; node v(b)"
    small = simplify(tn.parse(spec))
    assert [node.name for node in small.nodes] == ["v"]
    assert small.scale == (1e200, 1e200, "n")


def test_an_identity_between_two_open_dims_may_be_rectangular():
    net = tn.parse("dim n, m; edge a : n; edge b : m; node D(a, b) = identity; node T(a, b)")
    assert oracle(simplify(net), {"T": np.ones((2, 5))}) == 2


@pytest.mark.parametrize("step", [1, -1])
def test_a_long_chain_of_identities_becomes_one(step):
    count = 10_000
    indices = [Index(f"r[{n}]", "edge" if 0 < n < count else "leg", 2) for n in range(count + 1)]
    nodes = [Node(f"I[{n}]", ((f"r[{n}]",), (f"r[{n + 1}]",)), Identity()) for n in range(count)]
    chain = Network((), tuple(indices), tuple(nodes[::step]), (("r[0]",), (f"r[{count}]",)))
    assert np.array_equal(oracle(simplify(chain)), np.eye(2))


def test_importing_the_transforms_loads_no_heavy_library():
    check = "import sys, tnlang.transforms; assert not {'lark', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
