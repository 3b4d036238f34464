"""A convolution by a network, as a chain of convolutions by parts of the network.

The channels between two stages are the indices that are open there. A stage convolves along the
axes whose legs its nodes hold, and is pointwise along the others.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from tnlang.ir import Network
from tnlang.model.simple_form import network_of, separate
from tnlang.runtime import kernel
from tnlang.torch.layers.function import NetworkFunction

Indices = tuple[str, ...]

# In multiply-adds: moving one number through memory, and making one call.
_MOVE, _CALL = 80, 2e6
# More numbers than this leave the cache, and cost twice as much to move.
_CACHED = 2**21


class Legs(NamedTuple):
    """The legs of a weight, by their part in a convolution."""

    groups: Indices
    outputs: Indices
    inputs: Indices
    kernel: tuple[Indices, ...]


class Shuffle(NamedTuple):
    """A new order for the indices of the channels. All but the last `channels` join the batch."""

    shape: tuple[int, ...]
    order: tuple[int, ...]
    channels: int


class Stage(NamedTuple):
    shuffle: Shuffle | None
    nodes: tuple[str, ...]
    weight: NetworkFunction
    weight_shape: tuple[int, ...]
    groups: int
    # For each spatial axis, whether this is where its stride, padding and dilation apply.
    is_along: tuple[bool, ...]


class Chain(NamedTuple):
    stages: tuple[Stage, ...]
    last_shuffle: Shuffle | None
    cost: float  # in multiply-adds


class _Cut(NamedTuple):
    """What some nodes do to the channels, which they leave as `passing + shared + made`."""

    passing: Indices
    shared: Indices
    summed: Indices
    made: Indices
    is_along: tuple[bool, ...]
    weight: Network


def plan_chain(net: Network, legs: Legs, strides: Sequence[int], pixels: int) -> Chain:
    """The cheapest chain for so many pixels of output. One stage means forming the weight."""
    return _Planner(net, legs, strides, pixels).chain()


class _Planner:
    def __init__(self, net: Network, legs: Legs, strides: Sequence[int], pixels: int) -> None:
        self._net, self._legs, self._strides, self._pixels = net, legs, strides, pixels
        self._order = self._nodes_in_order()
        # For each spatial axis, the places in that order of the nodes that hold its legs.
        self._holders = [
            [
                self._order.index(name)
                for leg in axis
                if net.extents[leg] > 1
                for name in net.ends[leg]
            ]
            or [0]
            for axis in legs.kernel
        ]

    def chain(self) -> Chain:
        cost, cuts = self._cheapest_cuts()
        held, in_batch, stages = self._legs.groups + self._legs.inputs, 0, []
        for start, stop in pairwise(cuts):
            cut = self._cut(held, start, stop)
            shuffle = self._shuffle(held, in_batch, cut.passing, cut.shared + cut.summed)
            shape = tuple(map(self._size, cut.weight.output))
            nodes, groups = tuple(self._order[start:stop]), self._size(cut.shared)
            weight = NetworkFunction(cut.weight)
            stages.append(Stage(shuffle, nodes, weight, shape, groups, cut.is_along))
            held, in_batch = cut.passing + cut.shared + cut.made, len(cut.passing)
        last = self._shuffle(held, in_batch, (), self._legs.groups + self._legs.outputs)
        return Chain(tuple(stages), last, cost)

    def _nodes_in_order(self) -> list[str]:
        """Each time, the node that leaves the fewest channels."""
        order, rest = list[str](), list(self._net.node_by_name)
        while rest:
            order.append(min(rest, key=lambda name: self._size(self._open([*order, name]))))
            rest.remove(order[-1])
        return order

    def _cheapest_cuts(self) -> tuple[float, tuple[int, ...]]:
        places = [
            place
            for place in range(len(self._order) + 1)
            if not any(min(holders) < place <= max(holders) for holders in self._holders)
        ]

        @cache
        def up_to(stop: int) -> tuple[float, tuple[int, ...]]:
            options = [
                (up_to(start)[0] + self._cost(start, stop), (*up_to(start)[1], stop))
                for start in places
                if start < stop
            ]
            return min(options, default=(0.0, (0,)))

        return up_to(places[-1])

    def _cost(self, start: int, stop: int) -> float:
        held = self._open(self._order[:start])
        cut = self._cut(held, start, stop)
        before, after = self._pixels_at(start), self._pixels_at(stop)
        entries, rounds = math.prod(cut.weight.shape), self._size(cut.passing)
        moved = before * self._size(held) + after * rounds * self._size(cut.shared + cut.made)
        moved += max(moved - _CACHED, 0)
        forming = kernel(cut.weight, calls=2).flops + _MOVE * entries
        return after * rounds * entries + _MOVE * moved + forming + _CALL * (stop - start + 1)

    def _pixels_at(self, place: int) -> int:
        waiting = zip(self._strides, self._holders, strict=True)
        return self._pixels * math.prod([stride for stride, at in waiting if at[0] >= place])

    def _open(self, done: Sequence[str]) -> Indices:
        """The indices of the channels after these nodes."""
        net, legs = self._net, self._legs
        met = [*legs.groups, *legs.inputs, *[i for n in done for i in net.node_by_name[n].indices]]
        needed = {i for node in net.nodes if node.name not in done for i in node.indices}
        needed = needed.union(legs.groups, legs.outputs).difference(*legs.kernel)
        return tuple([index for index in dict.fromkeys(met) if index in needed])

    def _cut(self, held: Indices, start: int, stop: int) -> _Cut:
        nodes = [self._net.node_by_name[name] for name in self._order[start:stop]]
        own, after = {i for node in nodes for i in node.indices}, self._open(self._order[:stop])
        passing = tuple([i for i in held if i not in own])
        shared = tuple([i for i in held if i in own and i in after])
        summed = tuple([i for i in held if i not in after])
        outputs = [i for i in self._legs.outputs if i in own]
        made = tuple([i for i in dict.fromkeys([*outputs, *after]) if i not in held])
        is_along = tuple([start <= holders[0] < stop for holders in self._holders])
        window = [tuple([leg for leg in axis if leg in own]) for axis in self._legs.kernel]
        weight = network_of(nodes, (shared + made, summed, *window), self._net.extents)
        return _Cut(passing, shared, summed, made, is_along, weight)

    def _shuffle(
        self, held: Indices, in_batch: int, passing: Indices, channels: Indices
    ) -> Shuffle | None:
        if (held[:in_batch], held[in_batch:]) == (passing, channels):
            return None
        shape = tuple([self._net.extents[index] for index in held])
        return Shuffle(shape, tuple(map(held.index, passing + channels)), self._size(channels))

    def _size(self, indices: Sequence[str]) -> int:
        return math.prod([self._net.extents[index] for index in indices])


def with_legs_cut(net: Network, shape: Sequence[int]) -> tuple[Network, list[Indices]] | None:
    """A network in simple form, with legs cut so that runs of them make a shape; and the runs."""
    if math.prod(net.shape) != math.prod(shape):
        return None
    extents, runs = dict(net.extents), [list[str]() for _ in shape]
    pieces: dict[str, list[str]] = {}
    axis, missing = 0, shape[0]
    for leg in sum(net.output, ()):
        pieces[leg], left = [], extents[leg]
        while left > 1:
            while missing == 1:
                axis, missing = axis + 1, shape[axis + 1]
            size = min(left, missing)
            if max(left, missing) % size:
                return None
            pieces[leg].append(name := f"<piece {len(extents)}>")
            runs[axis].append(name)
            extents[name], left, missing = size, left // size, missing // size
    nodes = [
        replace(node, axes=separate([p for i in node.indices for p in pieces.get(i, [i])]))
        for node in net.nodes
    ]
    output = list(map(tuple, runs))
    return network_of(nodes, tuple(output), extents), output
