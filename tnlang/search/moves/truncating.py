"""Dropping the slices of bonds that lose least for each parameter that they save."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tnlang.model.environments import gram_factors
from tnlang.model.svd import triangular_factor
from tnlang.model.tensor import Tensor, squared_norm
from tnlang.model.unfolding import fold, others, size_of, unfold
from tnlang.search.moves import carrying
from tnlang.search.moves.carrying import Slices
from tnlang.search.moves.move import Move
from tnlang.search.moves.whitening import Metric
from tnlang.transforms import moves

# A loss below this is rounding, and the move that saves most should go first.
NO_LOSS = 1e-15


class Truncation(NamedTuple):
    """The ways to cut one bond. They still apply after other bonds have been cut."""

    # The share of the model's squared norm that each slice takes with it, as they go in turn.
    losses: Sequence[float]
    # For a rank, the matrix that takes the slices at each end to the new ones.
    maps: Callable[[int], list[np.ndarray]]


Truncations = Mapping[str, Truncation]


def truncations_of(metric: Metric, bonds: Sequence[str]) -> Truncations:
    net = metric.tensor.network
    return {
        bond: _by_svd(metric, bond) if len(net.ends[bond]) == 2 else _by_terms(metric.tensor, bond)
        for bond in bonds
        if net.extents[bond] > 1
    }


def truncated(truncations: Truncations, ranks: Mapping[str, int], model: Tensor) -> Tensor:
    for bond, rank in ranks.items():
        ends = zip(
            carrying.slices_of(model, bond).items(), truncations[bond].maps(rank), strict=True
        )
        slices = {node: Slices(rows, columns @ matrix) for (node, (rows, columns)), matrix in ends}
        model = carrying.with_slices(model, bond, slices)
    return model


def one_slice_less(model: Tensor, truncations: Truncations) -> list[Move]:
    net, found = model.network, []
    for bond, (losses, _) in truncations.items():
        ends, rank = net.ends[bond], net.extents[bond] - 1
        kind = carrying.kind_of(ends)
        change = f"cut {kind} to rank {rank}" if rank > 1 else f"remove {kind}"
        saved = sum([size_of(net, others(net, node, [bond])) for node in ends])
        cut = partial(truncated, truncations, {bond: rank})
        found.append(Move(change, ends, saved, (losses[0] + NO_LOSS) / saved, cut))
    return found


def trimmed_ranks(
    model: Tensor, truncations: Truncations, slack: float, budget: float
) -> dict[str, int]:
    """The ranks that change if the cheapest slices go, for as long as the slack or budget say."""
    net = model.network
    ranks = {bond: net.extents[bond] for bond in truncations}
    sizes = {name: array.size for name, array in model.arrays.items()}

    def loss(bond: str) -> float:
        return truncations[bond].losses[net.extents[bond] - ranks[bond]]

    def price(bond: str) -> float:
        return (loss(bond) + NO_LOSS) * ranks[bond] / sum([sizes[node] for node in net.ends[bond]])

    while True:
        is_over = sum(sizes.values()) > budget
        bonds = [bond for bond in ranks if ranks[bond] > 1 and (is_over or loss(bond) <= slack)]
        if not bonds:
            return {bond: rank for bond, rank in ranks.items() if rank < net.extents[bond]}
        bond = min(bonds, key=price)
        slack -= loss(bond)
        for node in net.ends[bond]:
            sizes[node] -= sizes[node] // ranks[bond]
        ranks[bond] -= 1


def _by_svd(metric: Metric, edge: str) -> Truncation:
    """Project onto the leading singular vectors of the whitened product of the two ends."""
    model = metric.tensor
    net, ends = model.network, model.network.ends[edge]
    sides = [metric.whitening(node, others(net, node, [edge])) for node in ends]
    groups = [[(), side.indices, [edge]] for side in sides]
    matrices = [carrying.unfolded(model, *each) for each in zip(ends, groups, strict=True)]
    left, right = (
        triangular_factor(side.apply(matrix)[0])
        for side, matrix in zip(sides, matrices, strict=True)
    )
    u, values, vh = np.linalg.svd(left @ right.T, full_matrices=False)
    roots = np.sqrt(np.maximum(values, 1e-16 * values[0] or 1.0))
    # Slices beyond the rank of the product are zeros.
    excess = [(0, 0), (0, net.extents[edge] - len(values))]
    maps = [np.pad(m / roots, excess) for m in (right.T @ vh.T.conj(), left.T @ u.conj())]
    losses = np.pad(values**2 / (squared_norm(values) or 1.0), excess[1])[::-1]

    # On a loop the singular values are only a guide, but the first loss can be had exactly.
    removed = matrices[0] - matrices[0] @ maps[0][:, :-1] @ maps[1][:, :-1].T
    whole = metric.whitening(ends[0], net.node_by_name[ends[0]].indices)
    changed, own = (
        squared_norm(whole.apply(unfold(net, ends[0], array, [(), whole.indices, ()])))
        for array in (fold(net, ends[0], removed, groups[0]), model.arrays[ends[0]])
    )
    losses[0] = changed / (own or math.inf)
    return Truncation(losses.tolist(), lambda rank: [each[:, :rank] for each in maps])


def _by_terms(model: Tensor, bond: str) -> Truncation:
    """Drop the terms of the sum over a hyperedge that the others, reweighted, replace best."""
    net = model.network
    first, count = net.ends[bond][0], net.extents[bond]
    # The inner products of the terms are the Gram matrix of a node of weights on the hyperedge.
    weighted = moves.split_node(net, first, [], 1, shared=[bond])
    arrays = model.arrays | {first: model.arrays[first][..., None]}
    gram = np.ones((1, 1))
    for _, factor in gram_factors(Tensor(weighted, arrays), weighted.nodes[-1].name):
        gram = gram * factor
    gram = gram / (gram.sum().real or 1.0)
    inverse = np.linalg.inv(gram + np.diag(1e-12 * gram.diagonal().real + 1e-30))

    kept, weights, losses = list(range(count)), np.ones(count, gram.dtype), []
    survivors = {}
    while len(kept) > 1:
        costs = abs(weights[kept]) ** 2 / abs(inverse.diagonal()[kept])
        losses.append(float(costs.min()))
        term = kept.pop(int(costs.argmin()))
        column = inverse[:, term] / inverse[term, term]
        weights = weights - column * weights[term]
        inverse = inverse - np.outer(column, inverse[term])
        survivors[len(kept)] = list(kept), weights[kept]

    def maps(rank: int) -> list[np.ndarray]:
        terms, factors = survivors[rank]
        selection = np.eye(count)[:, terms]
        return [selection * factors] + [selection] * (len(net.ends[bond]) - 1)

    return Truncation(losses, maps)
