"""Hypothesis strategies for small networks that use the whole language."""

import math

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from tnlang.ir import (
    Computed,
    Fill,
    Identity,
    Index,
    Input,
    Network,
    Node,
    Random,
    Size,
    Table,
    Tie,
    apply,
    position,
    verify,
)


@st.composite
def fused(draw, names):
    """The names in a random order, with some neighbours fused into one axis."""
    axes = []
    for name in draw(st.permutations(names)):
        if axes and draw(st.integers(0, 4)) == 4:
            axes[-1] += (name,)
        else:
            axes.append((name,))
    return tuple(axes)


@st.composite
def contents(draw, shape):
    kind = draw(st.sampled_from(["input"] * 7 + ["fill", "table", "formula", "identity", "random"]))
    if kind == "fill":
        return Fill(draw(st.sampled_from([1, 2, -0.5])))
    if kind == "table" and shape:
        return Table(tuple((n * 7) % 5 - 1.5 for n in range(math.prod(shape))), shape)
    if kind == "formula" and shape:
        return Computed(apply("/", apply("-", position(1), 1.5), position(len(shape))))
    if kind == "identity":
        return Identity()
    if kind == "random":
        law = draw(st.sampled_from(["normal", "rademacher"]))
        return Random(law, draw(st.sampled_from([1, 0.5])), draw(st.integers(0, 2)))
    return Input()


@st.composite
def networks(draw, max_nodes=5, max_indices=7, max_size=3, constants=True, ties=True):
    """Hyperedges, traces, batch legs, scalars, size-1 axes, fused axes, ties and loose parts."""
    count = draw(st.integers(1, max_nodes))
    held = [[] for _ in range(count)]
    ends, extents = {}, {}
    for number in range(draw(st.integers(0, max_indices))):
        name = f"x{number}"
        ends[name] = draw(st.sampled_from([2, 1, 2, 1, 2, 3]))
        extents[name] = draw(st.sampled_from([*range(2, max_size + 1)] * 2 + [1]))
        for _ in range(ends[name]):
            held[draw(st.integers(0, count - 1))].append(name)

    nodes = []
    for number, names in enumerate(held):
        axes = draw(fused(names))
        shape = tuple(math.prod(extents[name] for name in axis) for axis in axes)
        assume(math.prod(shape) <= 10**5)  # repeated indices multiply up
        nodes.append(Node(f"N[{number}]", axes, draw(contents(shape)) if constants else Input()))
    if ties and draw(st.integers(0, 3)) == 3:
        target = draw(st.sampled_from(nodes))

        def alike(name):
            return draw(st.sampled_from([n for n in extents if extents[n] == extents[name]]))

        axes = tuple(tuple(alike(name) for name in axis) for axis in target.axes)
        nodes.append(Node("twin", axes, Tie(target.name, draw(st.booleans()))))
        for name in nodes[-1].indices:
            ends[name] += 1

    sizes, indices = [], []
    for name, extent in extents.items():
        is_leg = draw(st.integers(0, 3)) > (0 if ends[name] == 1 else 2)
        kind = "leg" if is_leg else "edge" if ends[name] == 2 else "hyperedge"
        if draw(st.booleans()):
            sizes.append(Size(name.upper(), "dim" if is_leg else "rank", extent))
            extent = name.upper()
        indices.append(Index(name, kind, extent))
    output = draw(fused([index.name for index in indices if index.kind == "leg"]))
    factors = [(), (), (0.5,)] + [(apply("/", 1, apply("sqrt", s.name)),) for s in sizes[:1]]
    scale = draw(st.sampled_from(factors))
    return verify(Network(tuple(sizes), tuple(indices), tuple(nodes), output, scale))


def arrays_for(net, seed=0, complex_valued=False):
    """Standard normal arrays for the network's inputs."""
    rng = np.random.default_rng(seed)
    arrays = {name: rng.standard_normal(shape) for name, shape in net.inputs.items()}
    if complex_valued:
        return {name: a + 1j * rng.standard_normal(a.shape) for name, a in arrays.items()}
    return arrays
