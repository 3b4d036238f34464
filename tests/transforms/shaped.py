"""Random networks with a wanted shape, for the transforms that join two."""

import math
from dataclasses import replace

from hypothesis import strategies as st

from tests.strategies import networks
from tnlang.ir import Fill, Index, Input, Network, Node, Size, Table, Tie, verify


@st.composite
def factorings(draw, length):
    """Factors with this product, in any order, a 1 among them at times."""
    factors = []
    while length > 1:
        factors.append(draw(st.sampled_from([n for n in range(2, length + 1) if length % n == 0])))
        length //= factors[-1]
    if not factors or draw(st.integers(0, 7)) == 7:
        factors.insert(draw(st.integers(0, len(factors))), 1)
    return factors


@st.composite
def complex_networks(draw, **options):
    """Networks with complex constants and scales, and inputs that enter conjugated."""
    net = draw(networks(**options))
    nodes = []
    for node in net.nodes:
        content = node.content
        if draw(st.integers(0, 2)) == 2:
            match content:
                case Input():
                    content = Input(conjugate=True)
                case Fill(value):
                    content = Fill(value + 1j)
                case Table(values, shape):
                    content = Table(tuple(value + 1j for value in values), shape)
        nodes.append(replace(node, content=content))
    scale = net.scale + draw(st.sampled_from([(), (), (1 - 2j,)]))
    return replace(net, nodes=tuple(nodes), scale=scale)


@st.composite
def shaped_networks(draw, shape):
    """A network of this shape, whose legs are factored at random and held by up to three nodes."""
    sizes, indices, output = [], [Index("x0", "hyperedge", 2)], []
    held = [["x0"] for _ in range(draw(st.integers(1, 3)))]
    for length in shape:
        output.append(())
        for factor in draw(factorings(length)):
            name = f"x{len(indices)}"
            if draw(st.booleans()):
                sizes.append(Size(name.upper(), "dim", factor))
                factor = name.upper()
            indices.append(Index(name, "leg", factor))
            output[-1] += (name,)
            for _ in range(draw(st.sampled_from([1, 1, 1, 2]))):
                draw(st.sampled_from(held)).append(name)
    nodes = [
        Node(f"N[{n}]", tuple(zip(names)), draw(st.sampled_from([Input(), Input(True), Fill(1j)])))
        for n, names in enumerate(held)
    ]
    if draw(st.booleans()):
        nodes.append(Node("twin", nodes[0].axes, Tie("N[0]", draw(st.booleans()))))
    scale = draw(st.sampled_from([(), (2j,), *[(size.name,) for size in sizes]]))
    return verify(Network(tuple(sizes), tuple(indices), tuple(nodes), tuple(output), scale))


@st.composite
def opened(draw, net):
    """A shaped network with no value for some dims, at most one an axis, that inputs give."""
    dims = set()
    for axis in net.output:
        leg = draw(st.sampled_from(axis))
        if any(node in net.inputs for node in net.ends[leg]) and draw(st.integers(0, 3)) < 3:
            dims.add(net.index_by_name[leg].size)
    sizes = tuple(replace(size, value=None) if size.name in dims else size for size in net.sizes)
    return verify(replace(net, sizes=sizes))


def is_small(net):
    """Whether the oracle, which loops over all the indices at once, is quick on it."""
    return len(net.indices) <= 26 and math.prod(net.extents.values()) <= 10**5
