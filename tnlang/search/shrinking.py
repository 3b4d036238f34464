"""Finding the smaller models that lose least for each parameter that they save."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tnlang.ir import Network
from tnlang.model.environments import gram_factors
from tnlang.model.tensor import Tensor
from tnlang.search import carry
from tnlang.search.candidate import (
    Candidate,
    common,
    fold,
    is_leg,
    others,
    size_of,
    unfold,
)
from tnlang.search.carry import Slices
from tnlang.search.freedom import Frozen
from tnlang.search.metric import Metric
from tnlang.search.spectra import tails
from tnlang.transforms import moves

# Damage below this is rounding, and the move that saves most should go first.
_NO_DAMAGE = 1e-15
_MOST_INDICES_ALL_SPLITS = 7
_SPLITS_PER_NODE = 2


class Decrement(NamedTuple):
    """A smaller model, and the squared norm of its difference from the one it was made of."""

    candidate: Candidate
    damage: float


def decrements(
    model: Candidate, frozen: Frozen, allowed: float, with_splits: bool
) -> list[Decrement]:
    """A truncation of each bond and some splits, the least harmful first.

    A truncation drops one slice, and more while its damage stays below `allowed`.
    """
    metric, net = Metric(model), model.net
    bonds = [bond for bond in frozen.free_bonds(net) if net.extents[bond] > 1]
    found = [truncation(model, metric, bond, net.extents[bond] - 1, allowed) for bond in bonds]
    if with_splits:
        found += [split for node in frozen.free_nodes(net) for split in splits(model, metric, node)]
    return sorted(
        found, key=lambda d: (d.damage + _NO_DAMAGE) / (model.parameters - d.candidate.parameters)
    )


def truncation(
    model: Candidate, metric: Metric, bond: str, rank: int, allowed: float = 0.0
) -> Decrement:
    """Cut a bond to at most `rank` slices, and further while the damage is below `allowed`."""
    is_edge = len(model.net.ends[bond]) == 2
    if is_edge:
        slices, damage = _truncate_edge(model, metric, bond, rank, allowed)
    else:
        slices, damage = _drop_terms(model, bond, rank, allowed)
    smaller = carry.with_slices(model, bond, slices)
    kind, left = "an edge" if is_edge else "a hyperedge", smaller.net.extents[bond]
    change = f"cut {kind} to rank {left}" if left > 1 else f"remove {kind}"
    return Decrement(replace(smaller, change=change), damage)


def _truncate_edge(
    model: Candidate, metric: Metric, edge: str, rank: int, allowed: float
) -> tuple[dict[str, Slices], float]:
    """Project onto the leading singular vectors of the whitened product of the two ends."""
    net, ends = model.net, model.net.ends[edge]
    held = common(net, *ends)
    shared = [index for index in held if index != edge]
    sides = [metric.whitening(node, others(net, node, held)) for node in ends]
    groups = [[shared, side.indices, [edge]] for side in sides]
    matrices = [model.unfolded(node, group) for node, group in zip(ends, groups, strict=True)]
    left, right = (
        carry.triangular_factor(side.apply(matrix))
        for side, matrix in zip(sides, matrices, strict=True)
    )
    u, values, vh = np.linalg.svd(left @ right.mT, full_matrices=False)
    lost = np.cumsum((values**2).sum(axis=0)[::-1])
    rank = max(1, min(rank, int(np.count_nonzero(lost > allowed * lost[-1]))))
    scale = np.sqrt(np.maximum(values[:, None, :rank], 1e-16 * values.max() or 1.0))
    projectors = right.mT @ vh[:, :rank].mT.conj() / scale, left.mT @ u[..., :rank].conj() / scale

    slices = {
        node: Slices([*shared, *side.indices], matrix @ projector)
        for node, side, matrix, projector in zip(ends, sides, matrices, projectors, strict=True)
    }
    removed = matrices[0] - matrices[0] @ projectors[0] @ projectors[1].mT
    return slices, _effect(model, metric, ends[0], fold(net, ends[0], removed, groups[0]))


def _effect(model: Candidate, metric: Metric, node: str, change: np.ndarray) -> float:
    """The squared norm of a change to one node, as a share of the model's own."""
    whitening = metric.whitening(node, model.net.node_by_name[node].indices)
    changed, own = (
        np.linalg.norm(whitening.apply(unfold(model.net, node, a, [(), whitening.indices, ()])))
        for a in (change, model.arrays[node])
    )
    return float(changed / own) ** 2 if own else 0.0


def _drop_terms(
    model: Candidate, bond: str, rank: int, allowed: float
) -> tuple[dict[str, Slices], float]:
    """Drop the terms of the sum over a hyperedge that the others, reweighted, replace best."""
    net = model.net
    first, count = net.ends[bond][0], net.extents[bond]
    # The inner products of the terms are the Gram matrix of a node of weights on the hyperedge.
    weighted = moves.split_node(net, first, [], 1, shared=[bond])
    arrays = {**model.arrays, first: model.arrays[first][..., None]}
    gram = np.ones((1, 1))
    for _, factor in gram_factors(Tensor(weighted, arrays), weighted.nodes[-1].name, None):
        gram = gram * factor
    gram = gram / (gram.sum().real or 1.0)
    inverse = np.linalg.inv(gram + np.diag(1e-12 * gram.diagonal().real + 1e-30))

    kept, weights, damage = list(range(count)), np.ones(count, gram.dtype), 0.0
    while len(kept) > 1:
        costs = abs(weights[kept]) ** 2 / abs(inverse.diagonal()[kept])
        if len(kept) <= rank and damage + costs.min() > allowed:
            break
        term = kept.pop(int(costs.argmin()))
        column = inverse[:, term] / inverse[term, term]
        weights, inverse = (
            weights - column * weights[term],
            inverse - np.outer(column, inverse[term]),
        )
        damage += float(costs.min())
    return {
        node: Slices(rows, columns[:, kept] * (weights[kept] if node == first else 1))
        for node, (rows, columns) in carry.slices_of(model, bond).items()
    }, damage


def splits(model: Candidate, metric: Metric, node: str) -> list[Decrement]:
    """The best few ways to split a node into two that are smaller together."""
    net = model.net
    edges = [index for index in net.node_by_name[node].indices if _is_edge(net, index)]
    whitenings = {edge: metric.whitening(node, [edge]) for edge in edges}
    white = model
    for edge, whitening in whitenings.items():
        white = _along(white, node, edge, whitening.apply)
    energy = np.linalg.norm(white.arrays[node]) ** 2 or 1.0

    options = []
    for shared, moved, kept in _partitions(net, node):
        rows, columns = size_of(net, moved), size_of(net, kept)
        ranks = np.arange(1, (rows * columns - 1) // (rows + columns) + 1)
        if len(ranks):
            damages = tails(white.unfolded(node, [shared, moved, kept]), 1.0)[ranks] / energy
            saved = size_of(net, shared) * (rows * columns - ranks * (rows + columns))
            prices = (damages + _NO_DAMAGE) / saved
            best = prices.argmin()
            options.append((prices[best], damages[best], moved, int(ranks[best]), shared))
    options.sort(key=lambda option: option[0])

    found = []
    for _, damage, moved, rank, shared in options[:_SPLITS_PER_NODE]:
        halves = carry.split_node(white, node, moved, rank, shared)
        for edge, whitening in whitenings.items():
            holder = halves.net.nodes[-1].name if edge in moved else node
            halves = _along(halves, holder, edge, whitening.undo)
        found.append(Decrement(halves, float(damage)))
    return found


def _along(
    model: Candidate, node: str, index: str, linear_map: Callable[[np.ndarray], np.ndarray]
) -> Candidate:
    groups = [(), [index], others(model.net, node, [index])]
    array = fold(model.net, node, linear_map(model.unfolded(node, groups)), groups)
    return replace(model, arrays={**model.arrays, node: array})


def _is_edge(net: Network, index: str) -> bool:
    return not is_leg(net, index) and len(net.ends[index]) == 2


def _partitions(net: Network, node: str) -> Iterator[tuple[tuple[str, ...], ...]]:
    """Ways to divide a node's indices: a hyperedge for both halves or none, and the halves."""
    indices = net.node_by_name[node].indices
    for shared in [(), *((index,) for index in indices if len(net.ends[index]) > 2)]:
        rest = others(net, node, shared)
        largest = len(rest) // 2 if len(rest) <= _MOST_INDICES_ALL_SPLITS else 2
        for count in range(1, largest + 1):
            for moved in itertools.combinations(rest, count):
                kept = tuple([index for index in rest if index not in moved])
                is_mirrored = len(moved) == len(kept) and rest[0] in moved
                # Splitting a lone edge off would only truncate it.
                is_edge = any(len(half) == 1 and _is_edge(net, half[0]) for half in (moved, kept))
                if not is_mirrored and not is_edge:
                    yield shared, moved, kept
