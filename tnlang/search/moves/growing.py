"""Finding the slices that lower the error most for each parameter that they add.

More slices on a bond add a second network to the model: the same nodes, but with the new slices at
the bond's ends. The best ones are the top singular vectors of the residual's gradient.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from tnlang.fitting.driver import Schedule
from tnlang.fitting.objective import Objective
from tnlang.ir import Network
from tnlang.model.gauges import equalising
from tnlang.model.svd import leading_part
from tnlang.model.tensor import Tensor, squared_norm
from tnlang.model.unfolding import common, others, size_of, unfold
from tnlang.runtime import Memo
from tnlang.search.moves import carrying
from tnlang.search.moves.carrying import Slices
from tnlang.search.moves.move import Frozen, Move
from tnlang.search.moves.whitening import Metric, Whitening
from tnlang.search.run import Run, setup_cost
from tnlang.search.tuning import TUNING
from tnlang.transforms.moves import merge_nodes

# The nodes that a bond joins, or would join.
Site = tuple[str, ...]

_PAIRS_FITTED, _SWEEPS_FROM_RANDOM = 4, 3
_LARGEST_GRADIENT, _LARGEST_MEMO = 1 << 22, 1 << 27


class _Opening(NamedTuple):
    """Room for `added` more slices on a bond, which is new if it has no name."""

    site: Site
    bond: str | None
    rank: int
    added: int
    cost: int

    def as_move(self, slices: dict[str, Slices], gain: float) -> Move:
        kind = carrying.kind_of(self.site)
        change = f"grow {kind} to rank {self.rank + self.added}" if self.bond else f"add {kind}"
        bias = self.rank**TUNING.rank_bias if len(self.site) == 2 else 1
        return Move(
            change, self.site, self.cost, gain / self.cost / bias, partial(_grown, self, slices)
        )


def increments(run: Run, model: Tensor, sites: Iterable[Site], room: float) -> list[Move]:
    """Ways to add up to `room` parameters at some sites, the most promising first."""
    net, objective = model.network, run.task.objective_for(model)
    openings = [each for site in sites if (each := _opening(net, run.task.frozen, site, room))]
    if not openings:
        return []
    residual, metric, memo = (
        objective.residual(model),
        Metric(model, TUNING.whitening_damping),
        Memo(),
    )
    # Unlike the nodes of a sweep, each gradient takes its own pass over the data.
    effort = setup_cost(net) + 2 * objective.sweep_cost(net) / len(net.nodes)

    guesses, trials = [], []
    for opening in openings:
        if not _has_gradient(net, opening):
            trials.append((opening, _random_slices(model, opening, run.rng), _SWEEPS_FROM_RANDOM))
        elif not run.is_late:
            slices, gain = _leading_slices(metric, opening, residual, memo, run.rng)
            guesses.append((opening.as_move(slices, gain), opening, slices))
            run.spent += effort
            if sum(result.nbytes for result, _ in memo.results.values()) > _LARGEST_MEMO:
                memo = Memo()
    guesses.sort(key=lambda guess: -guess[0].price)
    # The gradient gives the size of a step and its gain only for least squares on a whole tensor.
    data = objective.data
    if objective.loss is None and (data.is_complete or data.dense is not None):
        found = [move for move, _, _ in guesses]
    else:
        found, trials = [], trials + [(*guess[1:], 1) for guess in guesses[:_PAIRS_FITTED]]
    if trials:
        power, before = 1 if objective.loss else 2, objective.error(model)
    for opening, slices, sweeps in trials:
        if not run.is_late:
            addition, bond = _addition(opening, slices, model)
            fit = run.improve(residual, addition, Schedule(sweeps, free=opening.site))
            fitted = dict(zip(opening.site, carrying.slices_of(fit, bond).values(), strict=True))
            found.append(opening.as_move(fitted, before**power - fit.error**power))
    return sorted(found, key=lambda move: -move.price)


def _opening(net: Network, frozen: Frozen, site: Site, room: float) -> _Opening | None:
    bonds = [bond for bond in frozen.free_bonds(net) if net.ends[bond] == list(site)][:1]
    rank = size_of(net, bonds)
    lengths = [size_of(net, others(net, node, bonds)) for node in site]
    # Past this rank, the slices of the other ends are no longer independent.
    useful = math.prod(lengths) // max(lengths)
    if len(site) == 2:
        useful //= size_of(net, common(net, *site)) // rank
    count = int(min(max(1, TUNING.rank_step * rank), useful - rank, room / sum(lengths)))
    if count < 1:
        return None
    return _Opening(site, bonds[0] if bonds else None, rank, count, count * sum(lengths))


def _has_gradient(net: Network, opening: _Opening) -> bool:
    """Whether merging the site's nodes sums over nothing but its bond, and leaves a small node."""
    indices = {i for node in opening.site for i in others(net, node, [str(opening.bond)])}
    is_open = indices.isdisjoint(carrying.summed_within(net, opening.site))
    return len(opening.site) == 2 and is_open and size_of(net, indices) <= _LARGEST_GRADIENT


def _leading_slices(
    metric: Metric, opening: _Opening, residual: Objective, memo: Memo, rng: np.random.Generator
) -> tuple[dict[str, Slices], float]:
    """The top singular vectors of the whitened gradient for two nodes as one, and their gain."""
    model, (first, second) = metric.tensor, opening.site
    net = model.network
    held = common(net, first, second)
    bond = [index for index in held if index == opening.bond]
    shared = [index for index in held if index != opening.bond]
    left, right = (metric.whitening(node, others(net, node, held)) for node in opening.site)

    merged = merge_nodes(net, first, second)
    arrays = {name: array for name, array in model.arrays.items() if name not in opening.site}
    gradient = residual.downhill(Tensor(merged, arrays), first, memo)
    matrix = unfold(merged, first, gradient, [shared, left.indices, right.indices])
    matrix = right.apply_to_gradient(left.apply_to_gradient(matrix).mT).mT
    basis = np.stack([leading_part(block, opening.added, rng).basis for block in matrix])
    weights = matrix.mT @ basis.conj()

    def whitened_square(node: str, side: Whitening) -> float:
        return squared_norm(
            side.apply(carrying.unfolded(model, node, [shared, side.indices, bond]))
        )

    # A node's whitening holds the other's present slices, whose own size must be divided out.
    scale = max(
        left.scale / (whitened_square(second, right) or 1.0),
        right.scale / (whitened_square(first, left) or 1.0),
    )
    if residual.loss is not None:  # its gradient has any scale, so the step is a share of the model
        scale = 10 * math.sqrt(
            scale * squared_norm(weights) / left.scale / whitened_square(first, left)
        )
    scale = scale or 1.0
    slices = {
        node: Slices([*shared, *side.indices], side.undo(vectors))
        for node, side, vectors in ((first, left, basis), (second, right, weights / scale / 2))
    }
    return slices, squared_norm(weights) / scale


def _random_slices(model: Tensor, opening: _Opening, rng: np.random.Generator) -> dict[str, Slices]:
    slices = {}
    for node in opening.site:
        array = model.arrays[node]
        draws = rng.standard_normal((array.size // opening.rank, opening.added))
        columns = draws * np.linalg.norm(array) / math.sqrt(array.size)
        rows = others(model.network, node, [str(opening.bond)])
        slices[node] = Slices(rows, columns.astype(array.dtype))
    return slices


def _joined(opening: _Opening, model: Tensor) -> tuple[Tensor, str]:
    return (model, opening.bond) if opening.bond else carrying.add_bond(model, opening.site)


def _addition(opening: _Opening, slices: dict[str, Slices], model: Tensor) -> tuple[Tensor, str]:
    """What the slices would add to the model, and the name of their bond."""
    joined, bond = _joined(opening, model)
    return carrying.with_slices(joined, bond, slices), bond


def _grown(opening: _Opening, slices: dict[str, Slices], model: Tensor) -> Tensor:
    """The model with the new slices beside the old, and of like sizes at all ends."""
    joined, bond = _joined(opening, model)
    old = carrying.slices_of(joined, bond)
    new = carrying.slices_of(carrying.with_slices(joined, bond, slices), bond)
    norms = [np.linalg.norm(new[n].columns) / (np.linalg.norm(old[n].columns) or 1) for n in old]
    both = {
        node: Slices(old[node].rows, np.hstack([old[node].columns, new[node].columns * factor]))
        for node, factor in zip(old, equalising(np.array(norms)), strict=True)
    }
    return carrying.with_slices(joined, bond, both)
