"""The stages of a fit under a loss or with nonnegative arrays.

Neither SVDs nor sampling apply there. Starts are random, and where data are missing, held-out ones
choose how far the arrays are shrunk.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from tnlang.fitting.data.weighted import SparseCounts
from tnlang.fitting.driver import Fit, Observer, Schedule, improve
from tnlang.fitting.risks import risk_of
from tnlang.fitting.solvers.least_squares import balanced
from tnlang.fitting.stages import FINAL_STALL, MANY_NODES, STALL, Stages, continued
from tnlang.fitting.starts import random_start
from tnlang.model.tensor import Arrays, Tensor, squared_norm

# The ridge changes by this factor at a time.
_RUNG, _MOST_RUNGS = 4.0, 25
# Chance alone lowers a held-out error by about this many observations' share of it. A weaker
# ridge must gain more than that, while a stronger one gets the benefit of the doubt.
CHANCE_GAIN = 2
_ENDS = ("tol", "time_limit")
# The noise that suggests a ridge cannot be told from a model that explains nothing yet.
_SWEEPS_UNSHRUNK = 3
_SWEEPS_PER_RUNG = 100
# With this many nonzero counts, so many starts are first fitted to this share of them.
_MANY_NONZEROS, _SCOUTS, _SCOUTED, _SCOUTING_SWEEPS, _LIFT = 200_000, 6, 0.04, 4, 0.03


class ShrinkingStages(Stages):
    is_free_tree = False

    @cached_property
    def sweep_cost(self) -> float:
        return self.objective.sweep_cost(self.net)

    def plain_answer(self) -> Fit | None:
        return None

    def from_start(self, observe: Observer | None, number: int) -> Fit:
        data, rng = self.objective.data, np.random.default_rng([self.seed, number])
        is_large = isinstance(data, SparseCounts) and data.listed.observations >= _MANY_NONZEROS
        is_scouted = is_large and not self.init
        return self.improved(
            self._scouted(rng) if is_scouted else self._drawn(rng, number), observe
        )

    def improved(self, start: Tensor, observe: Observer | None = None) -> Fit:
        """Fit the training data from given arrays."""
        objective, schedule = self.objective, self._schedule(STALL)
        if not objective.prior.is_learnt:
            return improve(objective, start, schedule, None, observe)
        first = schedule._replace(sweeps=_SWEEPS_UNSHRUNK)
        fit = improve(objective, start, first, None, observe)
        return fit if fit.reason in _ENDS else self._shrunk(fit, observe)

    def finished(self, best: Fit, observe: Observer | None) -> Fit:
        objective = self.objective
        is_done = objective.held_out is None and best.reason in ("tol", "boundary")
        if is_done or best.reason == "time_limit":
            return best
        # Held-out data vouch for no more convergence than the start had.
        is_chosen = objective.held_out is not None and objective.prior.is_learnt
        schedule = self._schedule(STALL if is_chosen else FINAL_STALL)
        schedule = schedule._replace(shrinkage=best.shrinkage)
        final = continued(objective.on_all_data(), best, schedule, observe)
        return replace(final, held_out_error=best.held_out_error)

    def _drawn(self, rng: np.random.Generator, number: int) -> Tensor:
        objective, net, given = self.objective, self.net, {} if number else self.init
        is_positive = len(net.nodes) >= MANY_NODES and bool(objective.nonnegative or number % 2)
        return self._with_signs(random_start(objective, net, rng, given, is_positive).arrays)

    def _scouted(self, rng: np.random.Generator) -> Tensor:
        """The best of several fits to a few of the counts, which find the same local minima."""
        data, found = self.objective.data, []
        assert isinstance(data, SparseCounts)
        few = replace(self, objective=replace(self.objective, data=data.thinned(_SCOUTED, rng)))
        schedule = Schedule(_SCOUTING_SWEEPS, deadline=self.deadline)
        for _ in range(_SCOUTS):
            fit = improve(few.objective, few._drawn(rng, 0), schedule)
            found.append(fit)
            if fit.reason == "time_limit":
                break
        arrays = min(found, key=lambda fit: fit.score).arrays
        # The other counts lie partly where these fits have rates of zero.
        lifted = {n: np.asarray(arrays[n] + _LIFT * arrays[n].mean()) for n in self.free}
        return Tensor(self.net, arrays | lifted)

    def _with_signs(self, arrays: Arrays) -> Tensor:
        signless = self.objective.nonnegative_inputs(self.net)
        return Tensor(self.net, arrays | {name: np.asarray(abs(arrays[name])) for name in signless})

    def _shrunk(self, start: Fit, observe: Observer | None) -> Fit:
        """Go up or down a ladder of ridges, each fit from the last, while held-out data gain."""
        objective, schedule = self.objective, self._schedule(STALL)._replace(give_up=False)

        def rung(fit: Fit, ridge: float) -> Fit:
            short = schedule._replace(sweeps=_SWEEPS_PER_RUNG, stall=STALL, shrinkage=ridge)
            return continued(objective, fit, short, observe)

        best = first = rung(*self._with_suggested_ridge(start))
        if objective.held_out is None or not first.shrinkage:
            return first
        negligible = -math.inf if objective.loss is None else 10 * objective.loss.negligible
        by_chance = CHANCE_GAIN / objective.held_out.groups
        for factor, least_gain in (_RUNG, by_chance / 10), (1 / _RUNG, by_chance):
            for _ in range(_MOST_RUNGS):
                if best.reason in _ENDS or best.error < negligible:
                    return best
                trial = rung(best, factor * best.shrinkage)
                if trial.score < best.score - least_gain * abs(best.score):
                    best = trial
                elif trial.reason == "time_limit":
                    return replace(best, reason="time_limit")
                else:
                    break
            if best is not first:
                break
        return best

    def _with_suggested_ridge(self, fit: Fit) -> tuple[Fit, float]:
        """Arrays of equal norms, and the ridge of a prior that has their mean square."""
        objective = self.objective
        problem = objective.data.problem(self.net, self.free)
        nodes = problem.form.occurrences(self.free)
        arrays = balanced(problem.form.spread(problem.in_units(fit.arrays)), nodes)
        inputs = problem.form.collect(arrays, nodes)
        energy = sum(map(squared_norm, inputs.values())) or 1.0
        ridge = risk_of(objective.loss, objective.data, problem).noise(arrays) / energy
        ridge *= sum([array.size for array in inputs.values()])
        return replace(fit, arrays=fit.arrays | problem.out_of_units(inputs)), ridge
