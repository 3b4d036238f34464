"""What a search may change in a spec."""

from __future__ import annotations

from typing import NamedTuple

from tnlang.ir import Network, Random, evaluate, names_in
from tnlang.transforms.moves import own_inputs

_LARGEST_LIKELY_RANK = 256


class Frozen(NamedTuple):
    """The nodes and bonds (edges and hyperedges) of a spec that keep their shape in every move."""

    nodes: frozenset[str] = frozenset()
    bonds: frozenset[str] = frozenset()

    def free_nodes(self, net: Network) -> list[str]:
        return [node.name for node in net.nodes if node.name not in self.nodes]

    def free_bonds(self, net: Network) -> list[str]:
        return [i.name for i in net.indices if i.kind != "leg" and i.name not in self.bonds]


def frozen_parts(spec: Network) -> Frozen:
    """What cannot be resized, and nodes that name an index twice, which no matrix can stand for."""
    inputs = set(own_inputs(spec))
    nodes = {
        node.name
        for node in spec.nodes
        if node.name not in inputs or len(set(node.indices)) < len(node.indices)
    }
    resizable = resizable_bonds(spec)
    bonds = {
        index.name
        for index in spec.indices
        if index.kind != "leg"
        and (index.name not in resizable or nodes.intersection(spec.ends[index.name]))
    }
    return Frozen(frozenset(nodes), frozenset(bonds))


def resizable_bonds(spec: Network) -> list[str]:
    """The bonds between untied inputs whose size is a number, or a rank that feeds nothing else."""
    inputs, ranks = set(own_inputs(spec)), _bond_ranks(spec)
    return [
        index.name
        for index in spec.indices
        if index.kind != "leg"
        and (isinstance(index.size, int) or index.size in ranks)
        and inputs.issuperset(spec.ends[index.name])
    ]


def resizable_ranks(spec: Network) -> dict[str, list[str]]:
    """The ranks all of whose bonds can be resized, with those bonds."""
    ranks, resizable = _bond_ranks(spec), set(resizable_bonds(spec))
    sized: dict[str, list[str]] = {}
    for index in spec.indices:
        if index.size in ranks:
            sized.setdefault(str(index.size), []).append(index.name)
    return {rank: bonds for rank, bonds in sized.items() if resizable.issuperset(bonds)}


def _bond_ranks(spec: Network) -> set[str]:
    """The ranks that are used only as the whole size of bonds, and in the scale."""
    formulas = [size.value for size in spec.sizes if size.value is not None]
    formulas += [i.size for i in spec.indices if i.kind == "leg" or not isinstance(i.size, str)]
    formulas += [node.content.deviation for node in spec.nodes if isinstance(node.content, Random)]
    feeding = {name for formula in formulas for name in names_in(formula)}
    ranks = {size.name for size in spec.sizes if size.kind == "rank" and not size.pinned} - feeding
    return {rank for rank in ranks if _scale_survives(spec, rank)}


def _scale_survives(spec: Network, rank: str) -> bool:
    """Whether the scale is defined, and not zero, at the values that a rank is likely to take."""
    factors = [factor for factor in spec.scale if rank in names_in(factor)]
    try:
        return all(
            evaluate(factor, spec.size_values | {rank: value})
            for factor in factors
            for value in range(1, _LARGEST_LIKELY_RANK)
        )
    except (ArithmeticError, TypeError, ValueError):
        return False
