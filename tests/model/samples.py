"""Small tensors of one shape on many graphs."""

import math

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang import Model, formats
from tnlang.ir import Index, Network, Node, verify


def drawn(net, seed=0, complex_valued=False):
    return Model(net, arrays_for(net, seed, complex_valued))


def dense(model):
    return oracle(model.network, model.arrays)


def gross(model):
    """A norm that no cancellation shrinks, against which rounding is judged."""
    sizes = [np.linalg.norm(array) for array in model.arrays.values()]
    return max(np.linalg.norm(dense(model)), 1e-2 * math.prod(sizes), 1e-2)


def relative(found, wanted):
    return np.linalg.norm(found - wanted) / (np.linalg.norm(wanted) or 1)


@st.composite
def trees(draw, shape):
    """Any tree or forest, with its legs factored and placed at random."""
    count = draw(st.integers(1, 6))
    held, indices, output = [[] for _ in range(count)], [], []
    for axis, size in enumerate(shape):
        first = draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0]))
        factors = [size] if first == size else [first, size // first]
        output.append(tuple(f"i[{axis},{n}]" for n in range(len(factors))))
        for leg, factor in zip(output[-1], factors, strict=True):
            indices.append(Index(leg, "leg", factor))
            held[draw(st.integers(0, count - 1))].append(leg)
    for node in range(1, count):
        if rank := draw(st.sampled_from([2, 3, 4, 1, 0])):
            indices.append(Index(f"r[{node}]", "edge", rank))
            for end in (node, draw(st.integers(0, node - 1))):
                held[end].append(f"r[{node}]")
    nodes = [Node(f"G[{n}]", tuple(zip(draw(st.permutations(at))))) for n, at in enumerate(held)]
    return verify(Network((), tuple(indices), tuple(nodes), tuple(output)))


@st.composite
def standard(draw, shape):
    if len(shape) < 2:
        return formats.dense(shape)
    kind = draw(st.sampled_from(["tt", "cp", "ring", "tucker", "hierarchical", "grid"]))
    return getattr(formats, kind)(shape, draw(st.integers(1, 3)))


shapes = st.lists(st.sampled_from([2, 3, 4, 6, 1]), min_size=1, max_size=4).map(tuple)


@st.composite
def models(draw, shape=None):
    """A real or complex model: of that shape, or else of any network of the language."""
    if shape is None and draw(st.booleans()):
        net = draw(networks())
        assume(math.prod(net.shape) <= 500)
    else:
        shape = draw(shapes) if shape is None else shape
        net = draw(trees(shape) | standard(shape))
    return drawn(net, draw(st.integers(0, 9)), draw(st.booleans()))


@st.composite
def pairs(draw):
    """Two models of one shape, on one graph or on two."""
    first = draw(models())
    if draw(st.booleans()):
        return first, draw(models(first.shape))
    return first, drawn(first.network, 10, draw(st.booleans()))
