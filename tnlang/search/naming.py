"""Stating a model in the terms of the spec that the search started from."""

from __future__ import annotations

import itertools
import math
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tnlang.ir import Axes, Index, Network, Node, Size, names_in, verify
from tnlang.model.simple_form import legs_of
from tnlang.search.candidate import Candidate, is_leg
from tnlang.search.freedom import Frozen
from tnlang.transforms import moves

# The families that new parts join, by preference: for bonds, in capitals, those of their ranks too.
_FAMILIES = {"node": "GAUVW", "edge": "rebsq", "hyperedge": "hcmt"}


def restated(model: Candidate, spec: Network, frozen: Frozen, is_authored: bool) -> Candidate:
    """The same model with the spec's names for all that has a counterpart there, and its scale.

    Legs are factored only where their factors ended on different nodes. The nodes of a spec that
    nobody wrote count for nothing.
    """
    net = model.net
    base, parts = _with_needed_factors(spec, net)
    old_nodes = base.nodes if is_authored else ()
    old_bonds = [index for index in base.indices if index.kind != "leg"]
    taken = set(re.findall(r"\w+", f"{spec.source} {base}")) if is_authored else set()

    node_names = _matched_nodes(net, base, old_nodes, parts, frozen)
    new_nodes = _in_reading_order(net, node_names)
    node_names.update(zip(new_nodes, _members(_family("node", taken)), strict=False))
    order = [node.name for node in old_nodes] + [node_names[name] for name in new_nodes]
    last = max((order.index(node_names[net.ends[leg][0]]) for leg in legs_of(net)), default=0)
    ends = {
        index.name: _along_the_way([order.index(node_names[n]) for n in net.ends[index.name]], last)
        for index in net.indices
        if index.kind != "leg"
    }
    matched = _matched_bonds(ends, base, old_bonds, order, frozen)
    sizes, bonds = _declared_bonds(net, base, ends, matched, frozen, taken)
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
            arrays[name] = np.asarray(model.unfolded(node.name, groups), order="C")

    kept = {index.name: index for index in bonds.values()}
    indices = [kept.pop(i.name, i) for i in base.indices if i.kind == "leg" or i.name in kept]
    ordered = tuple([nodes[name] for name in order if name in nodes])
    result = Network(sizes, (*indices, *kept.values()), ordered, base.output, base.scale)
    return replace(model, net=verify(result), arrays=arrays)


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


def _matched_nodes(
    net: Network,
    base: Network,
    old_nodes: Sequence[Node],
    parts: dict[str, tuple[str, ...]],
    frozen: Frozen,
) -> dict[str, str]:
    """A node is the old one whose legs it holds; one without legs, an old one without legs."""
    legs = {n.name: {leg for leg in parts if parts[leg][0] in n.indices} for n in net.nodes}

    def likeness(new: str, old: str) -> float:
        if new in frozen.nodes or old in frozen.nodes:
            return math.inf if new == old else 0
        old_legs = {index for index in base.node_by_name[old].indices if is_leg(base, index)}
        shared = len(legs[new] & old_legs) or not (legs[new] or old_legs)
        return shared and 2 * shared + (new == old)

    return _matching(net.node_by_name, [node.name for node in old_nodes], likeness)


def _matched_bonds(
    ends: dict[str, list[int]],
    base: Network,
    old_bonds: Sequence[Index],
    order: list[str],
    frozen: Frozen,
) -> dict[str, str]:
    """A bond is the old one with the same ends, or else with the same name and some of them."""

    def likeness(new: str, old: str) -> float:
        if new in frozen.bonds or old in frozen.bonds:
            return math.inf if new == old else 0
        old_ends = sorted(map(order.index, base.ends[old]))
        is_namesake = new == old and not set(old_ends).isdisjoint(ends[new])
        return 2 * (old_ends == sorted(ends[new])) + is_namesake

    return _matching(ends, [bond.name for bond in old_bonds], likeness)


def _matching(
    new: Iterable[str], old: Iterable[str], likeness: Callable[[str, str], float]
) -> dict[str, str]:
    """Pair names off, the most alike first."""
    alike = {pair: score for pair in itertools.product(new, old) if (score := likeness(*pair))}
    matched: dict[str, str] = {}
    for first, second in sorted(alike, key=lambda pair: -alike[pair]):
        if first not in matched and second not in matched.values():
            matched[first] = second
    return matched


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
    matched: dict[str, str],
    frozen: Frozen,
    taken: set[str],
) -> tuple[tuple[Size, ...], dict[str, Index]]:
    """The sizes of the result, and the declaration of each bond of `net`."""
    sizes, values = _surviving_sizes(net, base, matched, frozen)
    families = {kind: _family(kind, taken) for kind in ("edge", "hyperedge")}
    names = {kind: _members(family) for kind, family in families.items()}
    ranks = {kind: _members(family.upper()) for kind, family in families.items()}
    bonds = {}
    # New bonds go first, so that each has the same number as its rank.
    for bond in sorted(ends, key=lambda bond: (bond in matched, ends[bond])):
        extent, kind = net.extents[bond], "edge" if len(ends[bond]) == 2 else "hyperedge"
        if bond in matched:
            index = base.index_by_name[matched[bond]]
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
    net: Network, base: Network, matched: dict[str, str], frozen: Frozen
) -> tuple[list[Size], dict[str, int | None]]:
    """A rank takes the commonest size among its bonds, and goes if all of them have gone."""
    extents: dict[object, list[int]] = {
        index.size: [] for index in base.indices if index.kind != "leg"
    }
    for bond, old in matched.items():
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
    numbered = (f"{_FAMILIES[kind][0]}{number}" for number in itertools.count(2))
    options = itertools.chain(_FAMILIES[kind], numbered)
    return next(name for name in options if name not in taken and name.upper() not in taken)


def _members(family: str) -> Iterator[str]:
    return (f"{family}[{number}]" for number in itertools.count(1))
