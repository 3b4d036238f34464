"""Evaluating a network at chosen entries, in time and memory linear in their number."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnlang.ir import Network, Node
from tnlang.model.simple_form import legs_of, network_of, separate
from tnlang.model.tensor import Arrays
from tnlang.runtime import Kernel, Memo, kernel

_ENTRY, _LINE = "<entry>", "<line>"
_LARGEST_TABLE = 1 << 21
_MOST_CANDIDATES = 32  # for a partner, so that grouping is linear in the nodes
# Entries are taken in blocks whose arrays hold about this many numbers, to stay in the cache.
BLOCK_NUMBERS = 1 << 17

# Where a leg sits in the result: its axis, its stride within that axis, and its size.
Place = tuple[int, int, int]


def places_of(net: Network, legs: Sequence[str]) -> tuple[Place, ...]:
    places = {}
    for number, axis in enumerate(net.output):
        stride = 1
        for leg in reversed(axis):
            places[leg] = (number, stride, net.extents[leg])
            stride *= net.extents[leg]
    return tuple([places[leg] for leg in legs])


def slice_numbers(coordinates: np.ndarray, places: Sequence[Place]) -> np.ndarray:
    """Each entry's row-major position over some legs. `coordinates` has a row for each axis."""
    numbers = np.zeros(coordinates.shape[1], np.intp)
    for axis, stride, size in places:
        digits = coordinates[axis] // stride if stride > 1 else coordinates[axis]
        numbers *= size
        numbers += digits % size if digits.max(initial=0) >= size else digits
    return numbers


class _Group(NamedTuple):
    """Nodes that are cheaper to contract once, for all values of their legs, than once an entry."""

    nodes: tuple[Node, ...]
    legs: tuple[str, ...]
    # The summed indices that lead out of the group, with the number of their ends inside.
    bonds: dict[str, int]


class Lookup:
    """The value of a plain network at about `count` entries, or the environment of one node there.

    The slices of a few tables are looked up for each entry, and contracted along a batch leg.
    """

    def __init__(self, net: Network, count: int, without: str | None = None) -> None:
        self._net = net
        self._legs = set(legs_of(net))
        left_out = net.node_by_name[without].indices if without else ()
        self.links = tuple([index for index in left_out if index not in self._legs])
        groups = self._grouped([node for node in net.nodes if node.name != without], count)
        self.places = [places_of(net, group.legs) for group in groups]
        self._tables, self._operands = [], []
        for number, group in enumerate(groups):
            bonds = [i for i in self.links if i in group.bonds]
            bonds += [i for i in group.bonds if i not in self.links]
            output = ((group.legs,) if group.legs else ()) + separate(bonds)
            self._tables.append(kernel(network_of(group.nodes, output, net.extents)))
            self._operands.append(Node(str(number), separate([_ENTRY] * any(group.legs) + bonds)))
        if not any(self.places):
            self._operands.append(Node(_ENTRY, ((_ENTRY,),)))
        self._kernels: dict[int, Kernel] = {}
        self._summing_kernels: dict[tuple[int, ...], Kernel] = {}
        looked_up = [self._size(group.bonds) for group in groups if group.legs]
        self.looked_up_per_entry = 1 + sum(looked_up)
        self.numbers_per_entry = self._size(self.links) + sum(looked_up)

    def tables(self, arrays: Arrays, memo: Memo | None = None) -> list[np.ndarray]:
        return [np.asarray(table(arrays, memo), order="C") for table in self._tables]

    def rows(
        self, tables: Sequence[np.ndarray], numbers: Sequence[np.ndarray], count: int
    ) -> np.ndarray:
        """A row for each entry, given its slice number in each table. The result is writable."""
        operands = self._looked_up(tables, numbers)
        if not any(self.places):
            operands[_ENTRY] = np.ones(count)
        return self._kernel(count)(operands).reshape(count, -1)

    def sums(
        self, tables: Sequence[np.ndarray], numbers: Sequence[np.ndarray], factors: np.ndarray
    ) -> np.ndarray:
        """For entries laid out as a matrix, each line's sum of their rows times `factors`."""
        if factors.shape not in self._summing_kernels:
            nodes = [Node(_ENTRY, separate([_LINE, _ENTRY]))] + [
                Node(node.name, separate([_LINE] * any(places)) + node.axes)
                for node, places in zip(self._operands, self.places, strict=False)
            ]
            extents = {**self._net.extents, _LINE: len(factors), _ENTRY: factors.shape[1]}
            net = network_of(nodes, separate([_LINE, *self.links]), extents)
            self._summing_kernels[factors.shape] = kernel(net)
        operands = self._looked_up(tables, numbers) | {_ENTRY: factors}
        return self._summing_kernels[factors.shape](operands).reshape(len(factors), -1)

    def flops(self, count: int) -> float:
        block = min(count, self.block_size)
        return sum(t.flops for t in self._tables) + self._kernel(block).flops * count / block

    @property
    def block_size(self) -> int:
        return max(1, BLOCK_NUMBERS // self.numbers_per_entry)

    def _looked_up(self, tables: Sequence[np.ndarray], numbers: Sequence[np.ndarray]) -> Arrays:
        parts = enumerate(zip(tables, numbers, self.places, strict=True))
        return {str(n): table.take(rows, 0) if at else table for n, (table, rows, at) in parts}

    def _kernel(self, count: int) -> Kernel:
        if count not in self._kernels:
            output = separate([_ENTRY, *self.links])
            extents = {**self._net.extents, _ENTRY: count}
            self._kernels[count] = kernel(network_of(self._operands, output, extents))
        return self._kernels[count]

    def _grouped(self, nodes: list[Node], count: int) -> list[_Group]:
        groups: list[_Group] = []
        for node in nodes:
            legs = tuple([index for index in node.indices if index in self._legs])
            group = _Group((node,), legs, {i: 1 for i in node.indices if i not in legs})
            while partner := self._partner(group, groups, count):
                groups.remove(partner)
                group = self._merged(partner, group)
            groups.append(group)
        return groups

    def _partner(self, group: _Group, groups: list[_Group], count: int) -> _Group | None:
        """A neighbour whose table, made with this one, is small and saves work on each entry."""
        for other in groups[-_MOST_CANDIDATES:]:
            if not (other.bonds and group.bonds) or other.bonds.keys() & group.bonds.keys():
                merged = self._merged(other, group)
                lookups = count * max(self._size(other.bonds), self._size(group.bonds))
                is_small = self._size([*merged.legs, *merged.bonds]) <= min(lookups, _LARGEST_TABLE)
                if is_small and self._work(merged) <= self._work(other) + self._work(group):
                    return other
        return None

    def _work(self, group: _Group) -> int:
        """For each entry. A table that differs among them costs more than one that they share."""
        return self._size(group.bonds) * (2 if group.legs else 1)

    def _merged(self, first: _Group, second: _Group) -> _Group:
        ends = Counter(first.bonds)
        ends.update(second.bonds)
        bonds = {index: n for index, n in ends.items() if n < len(self._net.ends[index])}
        legs = tuple(dict.fromkeys(first.legs + second.legs))
        return _Group(first.nodes + second.nodes, legs, bonds)

    def _size(self, indices: Sequence[str] | dict[str, int]) -> int:
        return math.prod([self._net.extents[index] for index in indices])


def values_at(
    lookup: Lookup, arrays: Arrays, numbers: Sequence[np.ndarray], count: int
) -> np.ndarray:
    """The network's value at `count` entries, given their slice numbers in each of its tables."""
    tables = lookup.tables(arrays)
    parts = [
        lookup.rows(tables, [rows[block] for rows in numbers], block.stop - block.start)
        for block in blocks(count, lookup.block_size)
    ]
    return np.concatenate(parts).ravel()


def blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
