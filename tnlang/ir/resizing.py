"""The one rule for which parts of a network may take another size."""

from __future__ import annotations

from collections.abc import Iterable

from tnlang.ir.expressions import Formula, evaluate, names_in
from tnlang.ir.graph import Index, Input, Network, Size, Tie, sizes_in

_LARGEST_LIKELY_RANK = 256


def own_inputs(net: Network) -> list[str]:
    """The inputs that nothing is tied to: the nodes whose shape may change."""
    tied = {node.content.target for node in net.nodes if isinstance(node.content, Tie)}
    plain = Input()
    return [node.name for node in net.nodes if node.content == plain and node.name not in tied]


def resizable_bonds(net: Network) -> list[str]:
    """The edges and hyperedges between own inputs whose size is a number or a free rank."""
    inputs, ranks = set(own_inputs(net)), free_ranks(net)
    return [
        index.name
        for index in net.indices
        if index.kind != "leg"
        and (isinstance(index.size, int) or index.size in ranks)
        and inputs.issuperset(net.ends[index.name])
    ]


def resizable_ranks(net: Network) -> dict[str, list[str]]:
    """The ranks all of whose bonds can be resized, with those bonds."""
    ranks = {size.name for size in net.sizes if size.kind == "rank"}
    resizable = set(resizable_bonds(net))
    sized: dict[str, list[str]] = {}
    for index in net.indices:
        if index.size in ranks:
            sized.setdefault(str(index.size), []).append(index.name)
    return {rank: bonds for rank, bonds in sized.items() if resizable.issuperset(bonds)}


def free_ranks(net: Network) -> set[str]:
    """The ranks that are used only as the whole size of bonds, and in the scale."""
    ranks = {size.name for size in net.sizes if size.kind == "rank" and not size.pinned}
    ranks.difference_update(
        feeding_sizes(net.sizes, net.indices),
        [index.size for index in net.indices if index.kind == "leg"],
        *[sizes_in(node.content) for node in net.nodes if type(node.content) is not Input],
    )
    in_scale = {name for factor in net.scale for name in names_in(factor)}
    return {rank for rank in ranks if rank not in in_scale or _scale_survives(net, rank)}


def feeding_sizes(sizes: Iterable[Size], indices: Iterable[Index]) -> list[str]:
    """The sizes that others are computed from."""
    formulas = [s.value for s in sizes if s.value is not None and not isinstance(s.value, int)]
    formulas += [index.size for index in indices if type(index.size) is Formula]
    return [name for formula in formulas for name in names_in(formula)]


def _scale_survives(net: Network, rank: str) -> bool:
    """Whether the scale is defined, and not zero, at the values that a rank is likely to take."""
    factors = [factor for factor in net.scale if rank in names_in(factor)]
    try:
        return all(
            evaluate(factor, net.size_values | {rank: value})
            for factor in factors
            for value in range(1, _LARGEST_LIKELY_RANK)
        )
    except (ArithmeticError, TypeError, ValueError):
        return False
