"""The loops that grow a model towards a goal, and shrink it while the goal holds."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace

from tnlang.ir import Network
from tnlang.search.candidate import Candidate
from tnlang.search.goal import Goal
from tnlang.search.growth import Increment, Site, all_sites, increments
from tnlang.search.metric import Metric
from tnlang.search.run import Run
from tnlang.search.shrinking import decrements, truncation
from tnlang.search.task import COOLING, Sweeps, setup_cost
from tnlang.search.tidying import balanced, merged_where_free, tidied

Sites = Callable[[Run, Network], Iterable[Site]]

_GROWTH_PATIENCE = 4
_DECREMENTS_TRIED = 3
_PLAIN_SWEEPS = 6
_SHRINK_COOLING, _SHRINK_SWEEPS = ((0.1, 20),), 80
_ANNEALING, _ANNEALING_SWEEPS = ((0.4, 30), (0.1, 40), (0.025, 40)), 40
_FINEST_STALL = 1e-4
# A sweep may take this long, plus a multiple of what it takes on the smallest model.
_LONGEST_SWEEP = 3e7


def grow(run: Run, model: Candidate, goal: Goal, sites: Sites = all_sites) -> Candidate:
    """Add the best slices and refit, until the goal is reached or nothing helps."""
    best, failures = model, 0
    while not goal.is_reached(model) and failures < _GROWTH_PATIENCE and run.may_go_on:
        options = affordable(run, increments(run, model, goal, sites(run, model.net)), 1)
        if not options:
            break
        model = run.record(refitted(run, model, options[0], goal))
        best, failures = (model, 0) if goal.is_progress(model, best) else (best, failures + 1)
    return best


def affordable(run: Run, options: list[Increment], count: int) -> list[Increment]:
    """The first few options that are quick enough to fit; failing that, the quickest."""

    def cost(option: Increment) -> float:
        return run.task.target.sweep_cost(option.candidate.net)

    quick = []
    for option in options:
        if cost(option) <= _LONGEST_SWEEP + 30 * run.task.least_sweep:
            quick.append(option)
        if len(quick) == count:
            break
    return quick or sorted(options, key=cost)[:1]


def refitted(run: Run, model: Candidate, increment: Increment, goal: Goal) -> Candidate:
    """Fit a grown model for as long as sweeps gain a fair share of what the growth did."""
    stall = min(max(increment.gain / (abs(model.error) or 1) / 30, _FINEST_STALL), 1e-2)
    grown = balanced(increment.candidate, run.task.frozen)
    return run.fit(grown, Sweeps(_PLAIN_SWEEPS, stall, goal.tol, cooling=COOLING))


def shrink(run: Run, model: Candidate, goal: Goal, with_splits: bool = True) -> Candidate:
    """Truncate, split and merge for as long as the goal prefers the result."""
    while run.may_go_on:
        smaller = _smaller(run, model, goal, with_splits) or _merged(run, model)
        if smaller is None:
            break
        model = run.record(smaller)
    return model


def _smaller(run: Run, model: Candidate, goal: Goal, with_splits: bool) -> Candidate | None:
    """The first of a few decrements that the goal prefers once it is refitted."""
    task, net = run.task, model.net
    if model.parameters > goal.budget:
        allowed = model.error**2 * min(0.05, (model.parameters / goal.budget - 1) / 10)
        sweeps, cuts = Sweeps(_PLAIN_SWEEPS, 1e-3, goal.tol, COOLING), None
    elif goal.is_reached(model) or model.held_out_error is not None:
        allowed = max(goal.tol**2 - model.error**2, 0) / 4
        sweeps = Sweeps(_SHRINK_SWEEPS, _FINEST_STALL, goal.tol, _SHRINK_COOLING, give_up=True)
        cuts = task.cuts
    else:
        return None
    options = decrements(balanced(model, task.frozen), task.frozen, allowed, with_splits)
    run.spent += 3 * task.target.sweep_cost(net) + setup_cost(net) * len(net.nodes)
    possible = (option for option, _ in options if not (cuts and cuts.falls_short(option.net)))
    for option in itertools.islice(possible, _DECREMENTS_TRIED):
        if run.may_go_on:
            fitted = run.fit(tidied(option, task.frozen), sweeps)
            if goal.prefers(fitted, model):
                return fitted
    return None


def _merged(run: Run, model: Candidate) -> Candidate | None:
    merged = merged_where_free(model, run.task.frozen)
    return None if merged is model else merged


def settle(
    run: Run, model: Candidate, goal: Goal, sites: Sites = all_sites, with_splits: bool = True
) -> Candidate:
    """Bring a model to the edge of the goal, from either side."""
    grown = grow(run, model, goal, sites)
    smaller = shrink(run, grown, goal, with_splits)
    has_room = smaller is not grown and not goal.is_reached(smaller)
    return grow(run, smaller, goal, sites) if has_room else smaller


def annealed(run: Run, model: Candidate) -> Candidate:
    """Fit at length. Networks with loops go on gaining for hundreds of sweeps."""
    start = replace(balanced(model, run.task.frozen), change="refit")
    refit = run.record(run.fit(start, Sweeps(_ANNEALING_SWEEPS, 2e-5, None, cooling=_ANNEALING)))
    return min(refit, model, key=lambda each: (run.task.goal.rank(each), each.error))


def trimmed(run: Run, model: Candidate) -> Candidate:
    """Truncate all bonds in one pass, each by its share of the error that is to spare."""
    goal, frozen = run.task.goal, run.task.frozen
    if not goal.is_reached(model) or goal.tol <= 0:
        return model
    bonds, cut = frozen.free_bonds(model.net), balanced(model, frozen)
    for bond in bonds:
        if not run.is_late:
            allowed = (goal.tol**2 - model.error**2) / (2 * len(bonds))
            cut = truncation(cut, Metric(cut), bond, cut.net.extents[bond], allowed).candidate
    if cut.parameters == model.parameters:
        return model
    cut = replace(tidied(cut, frozen), change="truncate every bond")
    fitted = run.fit(cut, Sweeps(_PLAIN_SWEEPS, _FINEST_STALL, goal.tol))
    return run.record(fitted) if goal.prefers(fitted, model) else model
