"""A network of inputs with a given graph, which keeps the names and sizes of an earlier one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Literal

from tnlang.ir import Axes, Expression, Index, Input, Names, Network, Node, Size, names_in
from tnlang.ir.resizing import free_ranks


def rebuilt(
    old: Network, nodes: Mapping[str, tuple[str, ...]], extents: Mapping[str, int], output: Axes
) -> Network:
    """Inputs with these indices. What `old` declares stays as it is wherever it still holds.

    >>> from tnlang import parse
    >>> old = parse("rank R = 2; leg i, j : 5; edge r : R; node A(i, r); node B(r, j)")
    >>> nodes = {"A": ("i", "r"), "B": ("r", "j")}
    >>> rebuilt(old, nodes, {"i": 5, "j": 5, "r": 3}, old.output).size_values
    {'R': 3}
    """
    legs = {leg for axis in output for leg in axis}
    ends = Counter([index for indices in nodes.values() for index in indices])
    values = _rank_values(old, {index: extents[index] for index in ends})
    sizes = [Size(s.name, s.kind, values[s.name]) if s.name in values else s for s in old.sizes]
    names = Names([*old.names, *ends, *nodes])
    indices = []
    for name in [*filter(ends.__contains__, old.index_by_name), *_new(ends, old)]:
        before, extent = old.index_by_name.get(name), extents[name]
        kind: Literal["leg", "edge", "hyperedge"] = "leg"
        if name not in legs:
            was_hyperedge = before is not None and before.kind == "hyperedge"
            kind = "edge" if ends[name] == 2 and not was_hyperedge else "hyperedge"
        size: Expression = extent
        if before and (before.size in values or old.extents[name] == extent):
            size = before.size
        elif kind != "leg" and not (before and isinstance(before.size, int)):
            size = names.claim_member("R")
            sizes.append(Size(size, "rank", extent))
        is_same = before and before.kind == kind and before.size == size
        indices.append(before if before and is_same else Index(name, kind, size))
    made = [_node(old, name, held) for name, held in nodes.items()]
    return Network(_in_use(sizes, indices), tuple(indices), tuple(made), output)


def _new(indices: Mapping[str, int], old: Network) -> list[str]:
    return [index for index in indices if index not in old.index_by_name]


def _rank_values(old: Network, extents: Mapping[str, int]) -> dict[str, int]:
    """The ranks that change, because all their bonds take one new size."""
    wanted: dict[Expression, set[int]] = {}
    for index in old.indices:
        if index.name in extents:
            wanted.setdefault(index.size, set()).add(extents[index.name])
    free = free_ranks(old)
    values = {
        rank: value
        for rank in free & wanted.keys()
        for value in wanted[rank]
        if len(wanted[rank]) == 1
    }
    return {rank: value for rank, value in values.items() if value != old.size_values[rank]}


def _node(old: Network, name: str, indices: tuple[str, ...]) -> Node:
    before = old.node_by_name.get(name)
    if before is None or before.indices != indices:
        return Node(name, tuple(zip(indices)))
    return before if before.content == Input() else Node(name, before.axes)


def _in_use(sizes: list[Size], indices: list[Index]) -> tuple[Size, ...]:
    used = {name for index in indices for name in names_in(index.size)}
    for size in reversed(sizes):
        if size.name in used and size.value is not None:
            used.update(names_in(size.value))
    return tuple([size for size in sizes if size.name in used])
