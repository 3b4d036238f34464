"""Choosing the values of ranks, and nothing else. It takes no SVD, so it suits every objective."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from tnlang.fitting.driver import Fit
from tnlang.ir import Network
from tnlang.model.simple_form import is_tree
from tnlang.model.tensor import Tensor
from tnlang.search.moves import carrying
from tnlang.search.moves.shrinking import cuts_of, trimmed_ranks, truncated
from tnlang.search.moves.tidying import balanced
from tnlang.search.run import Run
from tnlang.search.tuning import TUNING
from tnlang.transforms import moves

# Each rank that may change, with the bonds that it sizes.
Ranks = Mapping[str, Sequence[str]]


def best_rank(run: Run, name: str, network_at: Callable[[int], Network], most: float) -> Fit | None:
    """The best of a family of networks within `most` parameters, each fitted as `tn.fit` would.

    Where more can only do better, the largest is tried first. Otherwise the rank climbs a ladder
    until that stops helping. The gaps around the best rank are then halved.
    """
    goal, fits = run.task.goal, dict[int, Fit]()
    from_top = not goal.is_validated and run.size_to_beat < math.inf

    def is_too_large(rank: int) -> bool:
        size = network_at(rank).num_parameters or 0
        is_full = rank > 1 and size == network_at(rank - 1).num_parameters
        return is_full or size > min(most, run.size_to_beat)

    def best_with(rank: int) -> int:
        fits[rank] = run.record(run.fit_afresh(network_at(rank), f"fit {name} of rank {rank}"))
        return min(fits, key=lambda rank: goal.rank(fits[rank]))

    bound = next(2**n for n in range(64) if is_too_large(2**n))
    top = bisect.bisect(range(1, bound), False, key=is_too_large)
    if not top or run.is_late:
        return None
    best = rank = best_with(top if from_top else 1)
    if from_top and not goal.is_reached(fits[top]):
        return fits[top]
    while rank < top and not goal.is_reached(fits[best]) and not run.is_late:
        # Effort does not end a climb that is setting records.
        patience = TUNING.patience if run.may_go_on else fits[best] is run.best
        if sum(tried > best for tried in fits) >= patience:
            break
        best = best_with(rank := min(math.ceil((1.3 if goal.is_validated else 2) * rank), top))
    while run.may_go_on:
        below = max([rank for rank in fits if rank < best], default=0)
        above = min([rank for rank in fits if rank > best], default=best)
        far = below if goal.is_reached(fits[best]) or best - below >= above - best else above
        if abs(far - best) <= 1:
            break
        best = best_with((far + best) // 2)
    return fits[best]


def tune_ranks(run: Run, spec: Network, start: Fit, ranks: Ranks) -> None:
    """Round the spec's fit, try one value for all the ranks, and then move each by itself."""
    goal, model = run.task.goal, _rounded(run, start, ranks)
    if len(ranks) == 1 or not goal.is_reached(model):
        most = max(4 * run.task.objective.data.observations, 2 * model.parameters)
        alike = best_rank(run, "the spec", lambda n: _at(spec, dict.fromkeys(ranks, n)), most)
        model = min(model, _rounded(run, alike or model, ranks), key=goal.rank)
    move_each(run, model, ranks)


def move_each(run: Run, model: Fit, ranks: Ranks) -> None:
    """Lower ranks, raise them, and lower them again: always the one with the best price."""
    goal = run.task.goal
    for step in (-1, 1, -1):
        # A price is measured anew only when it is the best one known.
        prices = dict.fromkeys(ranks, math.inf)
        while prices and run.may_go_on:
            rank = max(prices, key=prices.__getitem__)
            fit = _stepped(run, model, ranks, rank, step)
            if fit is None or not goal.is_progress(fit, model):
                del prices[rank]
                continue
            prices[rank] = (model.error - fit.error) / abs(fit.parameters - model.parameters)
            if prices[rank] == max(prices.values()):
                model = run.record(fit)


def _stepped(run: Run, model: Fit, ranks: Ranks, rank: str, step: int) -> Fit | None:
    goal, value = run.task.goal, model.network.extents[ranks[rank][0]] + step
    if step > 0:
        size = _at(model.network, {rank: value}).num_parameters or 0
        is_wanted = size <= goal.budget and not goal.is_reached(model)
    else:
        is_wanted = value > 0 and goal.may_shrink(model)
    if not is_wanted:
        return None
    return _refitted(run, model, ranks, {rank: value}, f"set rank {rank} to {value}")


def _rounded(run: Run, model: Fit, ranks: Ranks) -> Fit:
    """Drop at once all the slices that the goal can spare. On a tree that is its rounding."""
    goal, bonds = run.task.goal, [bond for bonds in ranks.values() for bond in bonds]
    if not (goal.is_reached(model) or model.parameters > goal.budget):
        return model
    start = _gauged(run, model)
    cut = trimmed_ranks(start, cuts_of(start, bonds), goal.slack(model), goal.budget)
    extents = model.network.extents | cut
    values = {rank: max([extents[bond] for bond in bonds]) for rank, bonds in ranks.items()}
    fit = _refitted(run, model, ranks, values, "round the ranks") if cut else model
    return run.record(fit) if goal.prefers(fit, model) else model


def _refitted(run: Run, model: Tensor, ranks: Ranks, values: Mapping[str, int], change: str) -> Fit:
    """Resize each bond on its own, and fit the arrays under the ranks that the bonds share."""
    net, model = model.network, _gauged(run, model)
    wanted = {bond: value for rank, value in values.items() for bond in ranks[rank]}
    lower = {bond: value for bond, value in wanted.items() if value < net.extents[bond]}
    model = truncated(cuts_of(model, lower), lower, model)
    for bond in [bond for bond in wanted if wanted[bond] > net.extents[bond]]:
        model = carrying.raised(model, bond, run.rng)
    signless = run.task.objective.nonnegative_inputs(net)
    start = Tensor(_at(net, values), model.arrays | {n: abs(model.arrays[n]) for n in signless})
    is_allowed = math.isfinite(run.task.objective.error(start))  # a loss may have a domain
    return run.fit_afresh(start.network, change, init=start.arrays if is_allowed else None)


def _gauged(run: Run, model: Tensor) -> Tensor:
    """A tree keeps the singular vectors that it began with, and nonnegative arrays their signs."""
    is_kept = is_tree(model.network) or not run.task.objective.is_plain
    return model if is_kept else balanced(model, run.task.frozen)


def _at(net: Network, values: Mapping[str, int]) -> Network:
    return reduce(lambda net, item: moves.set_rank(net, *item), values.items(), net)
