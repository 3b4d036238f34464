"""The moves of a structure search: small edits to a network's graph.

A move checks that it applies, then returns a new, valid network with the same result shape. What
it adds is declared last, under the next free name of a family: `r[k]` for an edge and `R[k]` for
its rank, `h[k]` and `H[k]` for a hyperedge, `G[k]` for a node.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Literal, TypeVar

from tnlang.errors import SpecError, suggestion
from tnlang.ir import Axes, Index, Names, Network, Node, Size, apply, names_in, sizes_in, verify
from tnlang.ir.resizing import free_ranks, own_inputs
from tnlang.syntax import NetworkLike, as_network

Part = TypeVar("Part", Index, Node)


def set_rank(net: NetworkLike, name: str, value: int) -> Network:
    """Give a `rank` another value, or resize one edge or hyperedge and no other.

    An edge that shared its rank gets one of its own.

        rank R = 2; edge a, b : R    ->    rank R = 2, R2[1] = 5; edge a : R2[1]; edge b : R
    """
    net = as_network(net)
    if any(size.name == name and size.kind == "rank" for size in net.sizes):
        sizes = [replace(size, value=value) if size.name == name else size for size in net.sizes]
        return _edited(net, sizes=sizes)
    bond = _bond(net, name, [size.name for size in net.sizes if size.kind == "rank"])
    if isinstance(bond.size, int):
        return _edited(net, indices=_swapped(net.indices, bond, replace(bond, size=value)))
    is_shared = sum(index.size == bond.size for index in net.indices) > 1
    if not is_shared and bond.size in free_ranks(net) - _sizes_in_formulas(net):
        return set_rank(net, str(bond.size), value)
    rank = Size(fresh_name(net, "R"), "rank", value)
    indices = _swapped(net.indices, bond, replace(bond, size=rank.name))
    return _edited(net, sizes=[*net.sizes, rank], indices=indices)


def add_edge(net: NetworkLike, first: str, second: str, rank: int = 1) -> Network:
    """Join two inputs by a new edge, which becomes the last axis of each.

    node A(i); node B(j)    ->    node A(i, r[1]); node B(j, r[1])
    """
    return _with_bond(as_network(net), "edge", [first, second], rank)


def add_hyperedge(net: NetworkLike, nodes: Sequence[str], rank: int = 1) -> Network:
    """Join some inputs by a new hyperedge, which becomes the last axis of each.

    node A(i); node B(j); node C(k)    ->    node A(i, h[1]); node B(j, h[1]); node C(k, h[1])
    """
    return _with_bond(as_network(net), "hyperedge", nodes, rank)


def remove_edge(net: NetworkLike, edge: str) -> Network:
    """Take an edge or hyperedge off its nodes. Its rank goes too, unless something else uses it.

    node A(i, r); node B(r, j)    ->    node A(i); node B(j)
    """
    net = as_network(net)
    bond = _bond(net, edge)
    ends = {_own_input(net, name).name for name in net.ends[edge]}
    nodes = [
        replace(node, axes=_without(node.axes, {edge})) if node.name in ends else node
        for node in net.nodes
    ]
    return _without_bonds(net, [bond], nodes)


def split_node(
    net: NetworkLike, node: str, indices: Collection[str], rank: int, shared: Collection[str] = ()
) -> Network:
    """Move some of an input's indices to a new node, joined to the old one by a new edge.

    Both nodes hold the `shared` indices, so that an edge among those becomes a hyperedge.

        node A(i, j, k)    ->    node A(i, r[1]); node G[1](j, k, r[1])
    """
    net = as_network(net)
    old = _own_input(net, node)
    for name in (*indices, *shared):
        if name not in old.indices:
            raise SpecError(f"node '{node}' has no index '{name}'{suggestion(name, old.indices)}")
    if both := set(indices) & set(shared):
        raise SpecError(f"index '{min(both)}' cannot be both moved and shared")
    size, edge = _new_bond(net, "edge", rank)
    kept = replace(old, axes=(*_without(old.axes, indices), (edge.name,)))
    moved = _without(old.axes, set(old.indices) - {*indices, *shared})
    new = Node(fresh_name(net, "G"), (*moved, (edge.name,)))
    widened = [
        replace(index, kind="hyperedge") if index.name in shared and index.kind == "edge" else index
        for index in net.indices
    ]
    nodes = [*_swapped(net.nodes, old, kept), new]
    return _edited(net, sizes=[*net.sizes, size], indices=[*widened, edge], nodes=nodes)


def merge_nodes(net: NetworkLike, first: str, second: str) -> Network:
    """Replace two inputs by their product, under the first one's name.

    node A(i, r); node B(r, j, s)    ->    node A(i, j, s)
    """
    net = as_network(net)
    if first == second:
        raise SpecError(f"node '{first}' cannot be merged with itself")
    kept, gone = _own_input(net, first), _own_input(net, second)
    summed = [
        index
        for index in net.indices
        if index.kind != "leg" and set(net.ends[index.name]) <= {first, second}
    ]
    seen = {index.name for index in summed}
    axes = []
    for axis in kept.axes + gone.axes:
        if unseen := tuple(dict.fromkeys(name for name in axis if name not in seen)):
            axes.append(unseen)
            seen.update(unseen)
    nodes = _swapped(net.nodes, kept, replace(kept, axes=tuple(axes)))
    return _without_bonds(net, summed, [node for node in nodes if node is not gone])


def factor_leg(net: NetworkLike, leg: str, factors: Sequence[int]) -> Network:
    """Replace a leg by several, fused wherever it stood. Every array keeps its shape.

    leg y : 12; node A(y)    ->    leg y[1] : 3, y[2] : 4; node A((y[1], y[2]))
    """
    net = as_network(net)
    legs = [index.name for index in net.indices if index.kind == "leg"]
    if leg not in legs:
        raise SpecError(f"'{leg}' is not a leg{suggestion(leg, legs)}")
    old, extent = net.index_by_name[leg], net.extents[leg]
    if extent is None:
        raise SpecError(f"leg '{leg}' cannot be factored until '{old.size}' has a value")
    if not factors or math.prod(factors) != extent:
        raise SpecError(f"leg '{leg}' has size {extent}, which is not the product of {factors}")

    supply = Names(net.names)
    names = [supply.claim_part(leg) for _ in factors]
    sizes = [apply("//", old.size, math.prod(factors[1:])), *factors[1:]]
    new = [Index(name, "leg", size) for name, size in zip(names, sizes, strict=True)]

    def factored(axes: Axes) -> Axes:
        return tuple(
            tuple(part for name in axis for part in (names if name == leg else [name]))
            for axis in axes
        )

    return _edited(
        net,
        indices=_swapped(net.indices, old, *new),
        nodes=[replace(node, axes=factored(node.axes)) for node in net.nodes],
        output=factored(net.output),
    )


def _own_input(net: Network, name: str) -> Node:
    if name not in net.node_by_name:
        raise SpecError(f"'{name}' is not a node{suggestion(name, net.node_by_name)}")
    if name not in own_inputs(net):
        raise SpecError(f"node '{name}' is constant, random or tied, so its shape cannot change")
    return net.node_by_name[name]


def _bond(net: Network, name: str, ranks: Sequence[str] = ()) -> Index:
    index = net.index_by_name.get(name)
    if index is None or index.kind == "leg":
        known = [*ranks, *(index.name for index in net.indices if index.kind != "leg")]
        wanted = "a rank, an edge or a hyperedge" if ranks else "an edge or a hyperedge"
        raise SpecError(f"'{name}' is not {wanted}{suggestion(name, known)}")
    return index


def _new_bond(net: Network, kind: Literal["edge", "hyperedge"], rank: int) -> tuple[Size, Index]:
    family = "r" if kind == "edge" else "h"
    size = Size(fresh_name(net, family.upper()), "rank", rank)
    return size, Index(fresh_name(net, family), kind, size.name)


def _with_bond(
    net: Network, kind: Literal["edge", "hyperedge"], ends: Sequence[str], rank: int
) -> Network:
    if not ends or len(set(ends)) < len(ends):
        raise SpecError(f"a new {kind} joins different nodes, not {list(ends)}")
    size, bond = _new_bond(net, kind, rank)
    joined = {_own_input(net, name).name for name in ends}
    nodes = [
        replace(node, axes=(*node.axes, (bond.name,))) if node.name in joined else node
        for node in net.nodes
    ]
    return _edited(net, sizes=[*net.sizes, size], indices=[*net.indices, bond], nodes=nodes)


def _without_bonds(net: Network, bonds: Sequence[Index], nodes: Sequence[Node]) -> Network:
    indices = [index for index in net.indices if index not in bonds]
    used = {name for index in indices for name in names_in(index.size)} | _sizes_in_formulas(net)
    unused = {bond.size for bond in bonds} - used
    sizes = [s for s in net.sizes if s.name not in unused or s.kind == "dim" or s.pinned]
    return _edited(net, sizes=sizes, indices=indices, nodes=nodes)


def _sizes_in_formulas(net: Network) -> set[str]:
    """The sizes that feed another size, the scale or a node's entries."""
    formulas = [size.value for size in net.sizes if size.value is not None]
    used = {name for formula in (*formulas, *net.scale) for name in names_in(formula)}
    return used.union(*[sizes_in(node.content) for node in net.nodes])


def fresh_name(net: Network, family: str) -> str:
    return Names(net.names).claim_member(family)


def _without(axes: Axes, names: Collection[str]) -> Axes:
    left = (tuple(name for name in axis if name not in names) for axis in axes)
    return tuple(axis for axis in left if axis)


def _swapped(parts: Iterable[Part], old: Part, *new: Part) -> list[Part]:
    return [each for part in parts for each in (new if part is old else (part,))]


def _edited(
    net: Network,
    *,
    sizes: Sequence[Size] | None = None,
    indices: Sequence[Index] | None = None,
    nodes: Sequence[Node] | None = None,
    output: Axes | None = None,
) -> Network:
    return verify(
        Network(
            net.sizes if sizes is None else tuple(sizes),
            net.indices if indices is None else tuple(indices),
            net.nodes if nodes is None else tuple(nodes),
            net.output if output is None else output,
            net.scale,
        )
    )
