"""Choosing a ridge by held-out data, where no prior can be learnt by sampling."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tnlang.fitting.data.samples import SamplesData
from tnlang.fitting.driver import Fit, Observer, Schedule, improve
from tnlang.fitting.objective import Objective
from tnlang.fitting.priors import Ridge
from tnlang.fitting.risks import risk_of
from tnlang.fitting.solvers.least_squares import balanced
from tnlang.fitting.stages import STALL, continued
from tnlang.model.tensor import Tensor

# The ridge changes by this factor at a time.
_RUNG, _MOST_RUNGS = 4.0, 25
_SWEEPS_UNSHRUNK, _SWEEPS_PER_RUNG = 2, 100
# A descent soon adapts to a stronger ridge.
_SWEEPS_UPWARDS = 2
# The data are split anew until so many have been held out, but at most so many times.
_ENOUGH_HELD_OUT, _MOST_SPLITS = 200, 8
# Labels that can be told apart would drive the arrays to infinity. This loss is low enough.
_SEPARATED = 0.03
_FIRST_RUNGS, _LEAST_SHARE_KEPT = (0, -2, -4, -6), 0.02
_ENDS = ("tol", "time_limit")


def shrunk(
    objective: Objective, start: Tensor, schedule: Schedule, observe: Observer | None
) -> Fit:
    """The fit under the ridge that held-out data prefer, from what a rough fit suggests."""
    splits, tol = _splits(objective), schedule.tol
    unshrunk = schedule._replace(sweeps=_SWEEPS_UNSHRUNK)
    if objective.has_labels:
        unshrunk = unshrunk._replace(tol=max(tol or 0, _SEPARATED))
    rough = [_balanced(split, improve(split, start, unshrunk, None, observe)) for split in splits]
    if rough[0].reason == "time_limit" or (tol is not None and rough[0].error <= tol):
        return rough[0]
    ridge, flat_error = _suggested_ridge(objective, rough[0], _score(rough))
    schedule = schedule._replace(sweeps=_SWEEPS_PER_RUNG, stall=STALL, give_up=False)

    def rung(fits: list[Fit], height: int) -> list[Fit]:
        fixed = ridge.fixed * _RUNG**height
        there = schedule._replace(shrinkage=ridge._replace(fixed=fixed))
        if objective.loss and fits[0].shrinkage and fits[0].shrinkage.fixed < fixed:
            there = there._replace(sweeps=_SWEEPS_UPWARDS)
        return [continued(s, fit, there, observe) for s, fit in zip(splits, fits, strict=True)]

    # A product that has been crushed to nothing would never grow again.
    crushed = flat_error - _LEAST_SHARE_KEPT * abs(flat_error - rough[0].error)
    for ground in _FIRST_RUNGS:
        best = first = rung(rough, ground)
        if not first[0].error > crushed or first[0].reason in _ENDS:
            break
    if objective.held_out is None or not ridge.fixed:
        return first[0]
    for step in 1, -1:
        if best is first:
            heights = range(ground + step, ground + step * _MOST_RUNGS, step)
            best = _walked(objective, first, rung, heights)
    if isinstance(objective.data, SamplesData):  # there, every model is judged on the same splits
        return replace(best[0], held_out_error=_score(best))
    return best[0]


def _walked(
    objective: Objective,
    best: list[Fit],
    rung: Callable[[list[Fit], int], list[Fit]],
    heights: range,
) -> list[Fit]:
    """The best rung on the way, each fitted from the last.

    A stronger ridge gets the benefit of the doubt: a weaker one must gain more than chance would.
    """
    fits, is_upwards = best, heights.step > 0
    for height in heights:
        if best[0].reason in _ENDS:
            break
        before, fits = fits[0].error, rung(fits, height)
        if any(fit.reason == "time_limit" for fit in fits):
            return [replace(fit, reason="time_limit") for fit in best]
        gain, chance = _score(best) - _score(fits), objective.luck(_score(best)) / len(fits)
        if gain > (0 if is_upwards else chance) or fits[0].reason == "tol":
            best = fits
        is_level = abs(fits[0].error - before) <= STALL * abs(before)
        if gain <= chance and (is_level or gain < -chance or not is_upwards):
            break
    return best


def _score(fits: list[Fit]) -> float:
    return statistics.fmean([fit.score for fit in fits])


def _splits(objective: Objective) -> list[Objective]:
    if objective.held_out is None:
        return [objective]
    count = min(math.ceil(_ENOUGH_HELD_OUT / objective.held_out.groups), _MOST_SPLITS)
    whole, rng = objective.on_all_data(), np.random.default_rng(0)
    others = [whole.validated(rng) for _ in range(count - 1)]
    return [objective, *[other for other in others if other.held_out]]


def _balanced(objective: Objective, fit: Fit) -> Fit:
    free = objective.free(fit.network)
    problem = objective.data.problem(fit.network, free)
    nodes = problem.form.occurrences(free)
    arrays = balanced(problem.form.spread(problem.in_units(fit.arrays)), nodes)
    return replace(
        fit, arrays=fit.arrays | problem.out_of_units(problem.form.collect(arrays, nodes))
    )


def _suggested_ridge(objective: Objective, rough: Fit, unseen: float) -> tuple[Ridge, float]:
    """It charges a rough fit what its parameters would gain on noise, or all that it gains.

    Also gives the error where the ridge pulls to. `unseen` is the fit's held-out error.
    """
    free = objective.free(rough.network)
    problem = objective.data.problem(rough.network, free)
    form, risk = problem.form, risk_of(objective.loss, objective.data, problem)
    arrays, nodes = form.spread(problem.in_units(rough.arrays)), form.occurrences(free)
    means = {node: float(arrays[node].mean()) * objective.is_poisson for node in nodes}
    ridge = Ridge(1.0, means=means if all(means.values()) else None)
    flat = arrays | {node: np.full_like(arrays[node], means[node]) for node in nodes}
    before, after = (risk.gradients(each, ())[0] for each in (flat, arrays))
    unseen = unseen if objective.loss else (unseen * problem.reference) ** 2
    scarcity = sum([arrays[node].size for node in nodes]) / objective.data.groups
    charge = min(abs(before - after), scarcity * min(abs(before), abs(unseen)))
    fixed = charge / (ridge.penalty(arrays, nodes)[0] or 1.0)
    return ridge._replace(fixed=fixed if math.isfinite(fixed) else 0.0), risk.error_of(before)
