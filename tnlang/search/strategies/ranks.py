"""Choosing the values of ranks, and nothing else."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

from tnlang.fitting.driver import Fit, Schedule
from tnlang.ir import Network
from tnlang.model.tensor import Tensor
from tnlang.search.goal import Goal
from tnlang.search.moves import carrying
from tnlang.search.moves.tidying import balanced
from tnlang.search.moves.truncating import trimmed_ranks, truncated, truncations_of
from tnlang.search.moves.whitening import Metric
from tnlang.search.run import Run
from tnlang.search.tuning import TUNING
from tnlang.transforms import moves

# Each rank that may change, with the bonds that it sizes.
Ranks = Mapping[str, Sequence[str]]

_TRIAL_SWEEPS, _REFIT_SWEEPS = 5, 100


def best_rank(
    run: Run,
    name: str,
    network_at: Callable[[int], Network],
    most: float,
    from_top: bool = False,
    is_persistent: bool = True,
) -> Fit | None:
    """The best of a family of networks within `most` parameters, each fitted as `tn.fit` would.

    The rank climbs a ladder until that stops helping, and the gaps around the best are then halved.
    `from_top` tries the largest rank first, and no other if that misses the tolerance. With
    `is_persistent`, effort does not end a climb that still gains.
    """
    goal, fits = run.task.goal, dict[int, Fit]()

    def is_too_large(rank: int) -> bool:
        size = network_at(rank).num_parameters or 0
        return size > most or (rank > 1 and size == network_at(rank - 1).num_parameters)

    def best_with(rank: int) -> int:
        fits[rank] = run.record(run.fit_afresh(network_at(rank), f"fit {name} of rank {rank}"))
        return min(fits, key=lambda rank: goal.rank(fits[rank]))

    bound = next(2**n for n in range(64) if is_too_large(2**n))
    top = bisect.bisect(range(1, bound), False, key=is_too_large)
    if not top:
        return None
    best = rank = best_with(top if from_top else 1)
    if from_top and not goal.is_reached(fits[top]):
        return fits[top]
    step = 1.3 if fits[best].held_out_error is not None else 2
    while rank < top and not goal.is_reached(fits[best]) and not run.is_late:
        patience = TUNING.patience if run.may_go_on else is_persistent
        if sum(tried > best for tried in fits) >= patience:
            break
        best = best_with(rank := min(math.ceil(step * rank), top))
    while run.may_go_on:
        below = max([rank for rank in fits if rank < best], default=0)
        above = min([rank for rank in fits if rank > best], default=best)
        far = below if goal.is_reached(fits[best]) or best - below >= above - best else above
        if abs(far - best) <= 1:
            break
        best = best_with((far + best) // 2)
    return fits[best]


def tune_ranks(run: Run, spec: Network, start: Fit, ranks: Ranks) -> None:
    """Try one value for all the ranks, and then move each from there or from the start."""
    goal, data = run.task.goal, run.task.objective.data
    if not ranks:
        return
    model = _lower(run, _rounded(run, start, ranks), ranks)
    if not goal.is_reached(model):
        most = min(goal.budget, max(4 * data.observations, 2 * model.parameters))
        is_for_budget = goal.budget < math.inf and model.held_out_error is None
        alike = best_rank(run, "the spec", partial(all_at, spec, ranks), most, is_for_budget)
        model = min(model, alike or model, key=goal.rank)
    if len(ranks) > 1:
        _lower(run, _raise(run, _lower(run, _rounded(run, model, ranks), ranks), ranks), ranks)


def all_at(spec: Network, ranks: Ranks, value: int) -> Network:
    return reduce(lambda net, rank: moves.set_rank(net, rank, value), ranks, spec)


def _rounded(run: Run, model: Fit, ranks: Ranks) -> Fit:
    """Drop at once all the slices that the goal can spare. On a tree that is its rounding."""
    goal, frozen = run.task.goal, run.task.frozen
    if not (goal.is_reached(model) or model.parameters > goal.budget):
        return model
    start = balanced(model, frozen)
    bonds = [bond for bonds in ranks.values() for bond in bonds if bond not in frozen.bonds]
    cut = trimmed_ranks(start, truncations_of(Metric(start), bonds), goal.slack(model), goal.budget)
    extents = model.network.extents | cut
    values = {rank: max([extents[bond] for bond in bonds]) for rank, bonds in ranks.items()}
    fit = run.fit(_lowered(run, start, ranks, values), "round the ranks", _refit(goal))
    return run.record(fit) if goal.prefers(fit, model) else model


def _raise(run: Run, model: Fit, ranks: Ranks) -> Fit:
    """Raise the rank that gains most for each parameter, until the goal is reached."""
    goal, best, failures = run.task.goal, model, 0
    while not goal.is_reached(model) and failures < TUNING.patience and run.may_go_on:
        raised = (_raised(run, model, rank, goal.budget) for rank in ranks)
        allowed = [each for each in raised if model.parameters < each[0].parameters <= goal.budget]
        if not allowed:
            break
        trials = run.fit_all(allowed, Schedule(_TRIAL_SWEEPS, 0.0, goal.tol))
        winner = max(
            trials, key=lambda t: (model.error - t.error) / (t.parameters - model.parameters)
        )
        start = balanced(winner, run.task.frozen)
        model = run.record(run.fit(start, winner.history[0].change, _refit(goal)))
        best, failures = (model, 0) if goal.is_progress(model, best) else (best, failures + 1)
    return best


def _raised(run: Run, model: Fit, rank: str, budget: float) -> tuple[Tensor, str]:
    """Raise a rank by a share of its value, or by 1 if the budget is too near for that."""
    for share in (TUNING.rank_step, 0):
        value = _value(model, rank) + max(1, int(share * _value(model, rank)))
        if (raised := carrying.set_rank(model, rank, value, run.rng)).parameters <= budget:
            break
    return raised, f"set rank {rank} to {value}"


def _lower(run: Run, model: Fit, ranks: Ranks) -> Fit:
    """Lower the rank that loses least for each parameter, while the goal prefers the result."""
    goal = run.task.goal
    while run.may_go_on:
        is_chosen = model.held_out_error is not None and len(ranks) > 1
        if not (model.parameters > goal.budget or goal.is_reached(model) or is_chosen):
            break
        start = balanced(model, run.task.frozen)
        values = {rank: _value(model, rank) - 1 for rank in ranks if _value(model, rank) > 1}
        options = [
            (_lowered(run, start, ranks, {rank: value}), f"set rank {rank} to {value}")
            for rank, value in values.items()
        ]
        trials = run.fit_all(options, Schedule(_TRIAL_SWEEPS, 0.0, goal.tol))
        trials.sort(key=lambda t: (t.error - model.error) / (model.parameters - t.parameters))
        refits = (_refitted(run, trial, model) for trial in trials[: TUNING.patience])
        if (smaller := next((fit for fit in refits if goal.prefers(fit, model)), None)) is None:
            break
        model = run.record(smaller)
    return model


def _lowered(run: Run, model: Tensor, ranks: Ranks, values: Mapping[str, int]) -> Tensor:
    """Truncate each bond on its own, and put the arrays back under the ranks that they share."""
    net = model.network
    wanted = {bond: value for rank, value in values.items() for bond in ranks[rank]}
    wanted = {bond: value for bond, value in wanted.items() if value < net.extents[bond]}
    free = {bond: value for bond, value in wanted.items() if bond not in run.task.frozen.bonds}
    cut = truncated(truncations_of(Metric(model), list(free)), free, model)
    for bond in sorted(wanted.keys() - free.keys()):
        cut = carrying.set_rank(cut, bond, wanted[bond], run.rng)
    return Tensor(
        reduce(lambda net, item: moves.set_rank(net, *item), values.items(), net), cut.arrays
    )


def _refitted(run: Run, trial: Fit, larger: Fit) -> Fit:
    """Fit a lowered model. Where that is stuck, a fresh start may not be."""
    goal, change = run.task.goal, trial.history[0].change
    fit = run.fit(trial, change, _refit(goal)._replace(give_up=goal.is_reached(larger)))
    if goal.is_reached(larger) and not goal.is_reached(fit):
        return min(fit, run.fit_afresh(trial.network, change), key=goal.rank)
    return fit


def _refit(goal: Goal) -> Schedule:
    return Schedule(_REFIT_SWEEPS, 2e-4, goal.tol, cooling=TUNING.far.cooling)


def _value(model: Tensor, rank: str) -> int:
    return model.network.size_values[rank] or 1
