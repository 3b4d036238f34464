"""The search that changes nothing but the values of a spec's ranks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tnlang.fitting.starts import random_start
from tnlang.search import carry
from tnlang.search.candidate import Candidate
from tnlang.search.goal import Goal
from tnlang.search.metric import Metric
from tnlang.search.run import Run
from tnlang.search.shrinking import truncation
from tnlang.search.task import Sweeps
from tnlang.search.tidying import balanced
from tnlang.transforms import moves

# Each rank that may change, with the bonds that it sizes.
Ranks = Mapping[str, Sequence[str]]

_TRIAL_SWEEPS = 5
_REFIT_SWEEPS = 100
_SHARE_CHANGED = 0.15
_PATIENCE = 3
_LOWERINGS_TRIED = 3
# After the first descent, the search overshoots the goal by these factors and comes back.
_OVERSHOOTS = (0.9, 0.75)


def tune_ranks(run: Run, model: Candidate, ranks: Ranks) -> None:
    goal = run.task.goal
    model = _lower(run, _raise(run, _lower(run, model, ranks), ranks, goal), ranks)
    for factor in _OVERSHOOTS:
        larger = _raise(run, model, ranks, goal.scaled(factor))
        if larger is not model:
            trial = _raise(run, _lower(run, larger, ranks), ranks, goal)
            model = min(model, trial, key=goal.rank)


def _raise(run: Run, model: Candidate, ranks: Ranks, goal: Goal) -> Candidate:
    """Raise the rank that gains most for each parameter, until the goal is reached."""
    # Around an internal node, no rank can gain anything until the others rise too.
    choices = [[rank] for rank in ranks] + [list(ranks)] * (len(ranks) > 1)
    best, failures = model, 0
    while not goal.is_reached(model) and failures < _PATIENCE and run.may_go_on:
        raised = (_raised(run, model, names, goal.budget) for names in choices)
        allowed = [trial for trial in raised if model.parameters < trial.parameters <= goal.budget]
        if not allowed:
            break
        trials = run.fit_all(allowed, Sweeps(_TRIAL_SWEEPS, 0.0, goal.tol))
        gains = [(model.error - t.error) / (t.parameters - model.parameters) for t in trials]
        winner = balanced(trials[gains.index(max(gains))], run.task.frozen)
        model = run.record(run.fit(winner, Sweeps(_REFIT_SWEEPS, 3e-4, goal.tol)))
        best, failures = (model, 0) if goal.is_progress(model, best) else (best, failures + 1)
    return best


def _raised(run: Run, model: Candidate, names: Sequence[str], budget: float) -> Candidate:
    """Raise some ranks by a share of their values, or by 1 if the budget is too near for that."""
    for share in (_SHARE_CHANGED, 0):
        raised = model
        for name in names:
            value = _value(model, name)
            raised = carry.set_rank(raised, name, value + max(1, int(share * value)), run.rng)
        if raised.parameters <= budget:
            break
    return raised if len(names) == 1 else replace(raised, change="raise every rank")


def _lower(run: Run, model: Candidate, ranks: Ranks) -> Candidate:
    """Lower the rank that loses least for each parameter, while the goal prefers the result."""
    goal = run.task.goal
    while run.may_go_on:
        is_over = model.parameters > goal.budget
        if not (is_over or goal.is_reached(model) or model.held_out_error is not None):
            break
        start = balanced(model, run.task.frozen)
        options = [_lowered(run, start, r, ranks[r], goal) for r in ranks if _value(model, r) > 1]
        trials = run.fit_all(options, Sweeps(_TRIAL_SWEEPS, 0.0, goal.tol))
        losses = [(t.error - model.error) / (model.parameters - t.parameters) for t in trials]
        order = sorted(range(len(trials)), key=losses.__getitem__)[:_LOWERINGS_TRIED]
        refits = (_refitted(run, trials[n], is_over) for n in order)
        smaller = next((refit for refit in refits if goal.prefers(refit, model)), None)
        if smaller is None:
            break
        model = run.record(smaller)
    return model


def _lowered(run: Run, model: Candidate, rank: str, bonds: Sequence[str], goal: Goal) -> Candidate:
    """Truncate each of a rank's bonds on its own, and put the arrays back under the shared rank."""
    value = _value(model, rank) - 1
    if model.parameters > 2 * goal.budget:
        value = math.ceil(value * (1 - _SHARE_CHANGED))
    cut = model
    for bond in bonds:
        if bond not in run.task.frozen.bonds:
            cut = truncation(cut, Metric(cut), bond, value).candidate
        cut = carry.set_rank(cut, bond, value, run.rng)
    net = moves.set_rank(model.net, rank, value)
    return Candidate(net, cut.arrays, f"set rank {rank} to {value}")


def _refitted(run: Run, trial: Candidate, is_over: bool) -> Candidate:
    """Fit a lowered model. For an exact goal, a fresh start often succeeds where that is stuck."""
    goal = run.task.goal
    sweeps = Sweeps(_REFIT_SWEEPS, 1e-4, goal.tol, give_up=not is_over)
    fitted = run.fit(trial, sweeps)
    if goal.is_exact and not is_over and not goal.is_reached(fitted):
        fresh = replace(trial, arrays=random_start(run.task.target, trial.net, run.rng).arrays)
        return min(fitted, run.fit(fresh, sweeps), key=goal.rank)
    return fitted


def _value(model: Candidate, rank: str) -> int:
    return model.net.size_values[rank] or 1
