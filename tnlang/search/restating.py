"""Stating a model in the terms of the spec that the search started from.

Moves keep the names of whatever survives them. The author's parts get a mark before the first
move, so that a name is an origin: no new part can come by one with the mark.
"""

from __future__ import annotations

import itertools
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tnlang.ir import Axes, Index, Names, Network, Node, Size, names_in, verify
from tnlang.ir.renaming import renamed
from tnlang.model.simple_form import legs_of
from tnlang.model.tensor import Tensor
from tnlang.search.moves.carrying import unfolded
from tnlang.search.moves.move import Frozen
from tnlang.transforms import moves

_MARK = "@"
# The families that new parts join, by preference: for bonds, in capitals, those of their ranks too.
_FAMILIES = {"node": "GAUVW", "edge": "rebsq", "hyperedge": "hcmt"}


def with_origins(spec: Network, frozen: Frozen) -> Network:
    """The spec with a mark on the name of each node and bond that a move could remove."""
    free = {*frozen.free_nodes(spec), *frozen.free_bonds(spec)}
    return renamed(spec, {name: _MARK * (name in free) + name for name in spec.names})


def restated(model: Tensor, spec: Network, frozen: Frozen, is_authored: bool) -> Tensor:
    """The same model with the spec's names for all that has a counterpart there, and its scale.

    Legs are factored only where their factors ended on different nodes. The nodes of a spec that
    nobody wrote count for nothing.
    """
    net = model.network
    base, parts = _with_needed_factors(spec, net)
    old_nodes = base.nodes if is_authored else ()
    taken = set(re.findall(r"\w+", f"{spec.source} {base}")) if is_authored else set()

    node_names = _node_origins(net, old_nodes, parts, frozen)
    new_nodes = _in_reading_order(net, node_names)
    node_names.update(zip(new_nodes, _members(_family("node", taken)), strict=False))
    order = [node.name for node in old_nodes] + [node_names[name] for name in new_nodes]
    last = max((order.index(node_names[net.ends[leg][0]]) for leg in legs_of(net)), default=0)
    ends = {
        index.name: _along_the_way([order.index(node_names[n]) for n in net.ends[index.name]], last)
        for index in net.indices
        if index.kind != "leg"
    }
    origins = _bond_origins(ends, base, order, frozen)
    sizes, bonds = _declared_bonds(net, base, ends, origins, frozen, taken)
    parts |= {index.name: (bond,) for bond, index in bonds.items()}

    nodes, arrays = {}, {}
    for node in net.nodes:
        name = node_names[node.name]
        old = base.node_by_name[name] if order.index(name) < len(old_nodes) else Node(name, ())
        if node.name in frozen.nodes:
            nodes[name] = old
            if name in model.arrays:
                arrays[name] = model.arrays[name]
        else:
            held = [index for index in parts if parts[index][0] in node.indices]
            if not old.axes:
                incoming = [bonds[b].name for b in ends if ends[b][1:] == [order.index(name)]]
                held.sort(key=lambda index: index not in incoming)
            nodes[name] = replace(old, axes=_axes(old.axes, held))
            groups = [
                [part for index in axis for part in parts[index]] for axis in nodes[name].axes
            ]
            arrays[name] = np.asarray(unfolded(model, node.name, groups), order="C")

    kept = {index.name: index for index in bonds.values()}
    indices = [kept.pop(i.name, i) for i in base.indices if i.kind == "leg" or i.name in kept]
    ordered = tuple([nodes[name] for name in order if name in nodes])
    result = Network(sizes, (*indices, *kept.values()), ordered, base.output, base.scale)
    return Tensor(verify(result), arrays)


def _with_needed_factors(spec: Network, net: Network) -> tuple[Network, dict[str, tuple[str, ...]]]:
    """The spec with its legs factored as far as `net` needs, and the legs of `net` in each."""
    base, parts = spec, dict[str, tuple[str, ...]]()
    remaining = iter(legs_of(net))
    for leg in legs_of(spec):
        factors = [next(remaining)]
        while math.prod([net.extents[factor] for factor in factors]) < spec.extents[leg]:
            factors.append(next(remaining))
        runs = [tuple(run) for _, run in itertools.groupby(factors, key=net.ends.__getitem__)]
        names = [leg]
        if len(runs) > 1:
            before = base.index_by_name
            lengths = [math.prod([net.extents[factor] for factor in run]) for run in runs]
            base = moves.factor_leg(base, leg, lengths)
            names = [index.name for index in base.indices if index.name not in before]
        parts.update(zip(names, runs, strict=True))
    return base, parts


def _origins(names: Sequence[str], frozen: frozenset[str]) -> dict[str, str]:
    return {name: name.removeprefix(_MARK) for name in names if name in frozen or _MARK in name}


def _node_origins(
    net: Network, old_nodes: Sequence[Node], parts: dict[str, tuple[str, ...]], frozen: Frozen
) -> dict[str, str]:
    """A new node replaces one that has gone if it holds one of its legs, or both hold none."""

    def legs_on(node: Node, is_old: bool) -> set[str]:
        return {leg for leg in parts if (leg if is_old else parts[leg][0]) in node.indices} or {""}

    origins = _origins(list(net.node_by_name), frozen.nodes)
    for new, old in itertools.product(net.nodes, old_nodes):
        is_free = new.name not in origins and old.name not in origins.values()
        if is_free and legs_on(new, is_old=False) & legs_on(old, is_old=True):
            origins[new.name] = old.name
    return origins


def _bond_origins(
    ends: dict[str, list[int]], base: Network, order: list[str], frozen: Frozen
) -> dict[str, str]:
    """A new bond takes the place of one that has gone from between the same nodes."""
    origins = _origins(list(ends), frozen.bonds)
    gone = [i.name for i in base.indices if i.kind != "leg" and i.name not in origins.values()]
    between = {tuple(sorted(map(order.index, base.ends[bond]))): bond for bond in gone}
    for bond in ends:
        if bond not in origins and (old := between.pop(tuple(sorted(ends[bond])), None)):
            origins[bond] = old
    return origins


def _in_reading_order(net: Network, named: dict[str, str]) -> list[str]:
    """The nodes that need a name, by their first leg; internal nodes come last."""
    by_leg = [node for leg in legs_of(net) for node in net.ends[leg]]
    return [node for node in dict.fromkeys([*by_leg, *net.node_by_name]) if node not in named]


def _along_the_way(ends: list[int], last: int) -> list[int]:
    """A bond's ends in order. An edge that closes a ring runs from the last node to the first."""
    return [last, 0] if last > 1 and sorted(ends) == [0, last] else sorted(ends)


def _declared_bonds(
    net: Network,
    base: Network,
    ends: dict[str, list[int]],
    origins: dict[str, str],
    frozen: Frozen,
    taken: set[str],
) -> tuple[tuple[Size, ...], dict[str, Index]]:
    """The sizes of the result, and the declaration of each bond of `net`."""
    sizes, values = _surviving_sizes(net, base, origins, frozen)
    families = {kind: _family(kind, taken) for kind in ("edge", "hyperedge")}
    names = {kind: _members(family) for kind, family in families.items()}
    ranks = {kind: _members(family.upper()) for kind, family in families.items()}
    bonds = {}
    # New bonds go first, so that each has the same number as its rank.
    for bond in sorted(ends, key=lambda bond: (bond in origins, ends[bond])):
        extent, kind = net.extents[bond], "edge" if len(ends[bond]) == 2 else "hyperedge"
        if bond in origins:
            index = base.index_by_name[origins[bond]]
        else:
            index = Index(next(names[kind]), "edge", "")
        if kind == "hyperedge":
            index = replace(index, kind="hyperedge")
        if isinstance(index.size, int):
            index = replace(index, size=extent)
        elif bond not in frozen.bonds and values.get(str(index.size)) != extent:
            sizes.append(Size(next(ranks[kind]), "rank", extent))
            index = replace(index, size=sizes[-1].name)
        bonds[bond] = index
    return tuple(sizes), bonds


def _surviving_sizes(
    net: Network, base: Network, origins: dict[str, str], frozen: Frozen
) -> tuple[list[Size], dict[str, int | None]]:
    """A rank takes the commonest size among its bonds, and goes if all of them have gone."""
    extents: dict[object, list[int]] = {
        index.size: [] for index in base.indices if index.kind != "leg"
    }
    for bond, old in origins.items():
        extents[base.index_by_name[old].size].append(net.extents[bond])
    fixed = {base.index_by_name[bond].size for bond in frozen.bonds}
    in_scale = {name for factor in base.scale for name in names_in(factor)}
    sizes, values = [], dict(base.size_values)
    for size in base.sizes:
        if size.name in extents and size.name not in fixed:
            if extents[size.name]:
                values[size.name] = statistics.mode(extents[size.name])
            elif size.name not in in_scale:
                continue
        is_same = values[size.name] == base.size_values[size.name]
        sizes.append(size if is_same else replace(size, value=values[size.name]))
    return sizes, values


def _axes(old: Axes, held: Sequence[str]) -> Axes:
    """The old axes as far as their indices are still held, then an axis for each new index."""
    kept = [tuple([index for index in axis if index in held]) for axis in old]
    known = {index for axis in old for index in axis}
    return tuple([axis for axis in kept if axis] + [(i,) for i in held if i not in known])


def _family(kind: str, taken: set[str]) -> str:
    """One that is free in capitals too, for the ranks."""
    return Names(taken | {name.lower() for name in taken}).claim_family(_FAMILIES[kind])


def _members(family: str) -> Iterator[str]:
    return map(Names().claim_member, itertools.repeat(family))
