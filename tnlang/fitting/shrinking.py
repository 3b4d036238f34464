"""The stages of a fit under a loss or with nonnegative arrays.

Neither SVDs nor sampling apply there. Starts are random, and where data are missing, held-out ones
choose how far the arrays are shrunk.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from tnlang.fitting.driver import Fit, Observer, Schedule, improve
from tnlang.fitting.objective import Objective
from tnlang.fitting.stages import FINAL_STALL, MANY_NODES, STALL, Stages, continued
from tnlang.fitting.starts import random_start
from tnlang.model.tensor import Tensor

# The shrinkage changes by this factor at a time, for as long as that gains this share.
_RUNG, _MOST_RUNGS, _LEAST_GAIN = 4.0, 12, 1e-3
# The noise that sets the shrinkage cannot be told from a model that explains nothing yet.
_SWEEPS_UNSHRUNK = 2
_SWEEPS_PER_RUNG = 100


def stages_for(objective: Objective) -> type[Stages]:
    return Stages if objective.is_plain else ShrinkingStages


class ShrinkingStages(Stages):
    is_free_tree = False

    @cached_property
    def sweep_cost(self) -> float:
        return self.objective.sweep_cost(self.net)

    def plain_answer(self) -> None:
        return None

    def from_start(self, observe: Observer | None, number: int) -> Fit:
        start = self._drawn(np.random.default_rng([self.seed, number]), number)
        return self.improved(start, observe)

    def improved(self, start: Tensor, observe: Observer | None = None) -> Fit:
        """Fit the training data from given arrays."""
        objective, schedule = self.objective, self._schedule(STALL)
        if not objective.prior.is_learnt:
            return improve(objective, start, schedule, None, observe)
        first = schedule._replace(sweeps=_SWEEPS_UNSHRUNK, shrinkage=0.0)
        fit = improve(objective, start, first, None, observe)
        return fit if fit.reason in ("tol", "time_limit") else self._shrunk(fit, observe)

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
        signless = objective.nonnegative_inputs(net)
        is_positive = len(net.nodes) >= MANY_NODES and (bool(signless) or number % 2 == 1)
        arrays = random_start(objective, net, rng, given, is_positive).arrays
        return Tensor(net, arrays | {name: np.asarray(abs(arrays[name])) for name in signless})

    def _shrunk(self, start: Fit, observe: Observer | None) -> Fit:
        """Go up or down a ladder of shrinkages, each from the last, while held-out data gain."""

        def rung(fit: Fit, shrinkage: float) -> Fit:
            schedule = Schedule(
                _SWEEPS_PER_RUNG, STALL, self.tol, deadline=self.deadline, shrinkage=shrinkage
            )
            return continued(self.objective, fit, schedule, observe)

        best = first = rung(start, 1.0)
        for factor in (_RUNG, 1 / _RUNG) if self.objective.held_out else ():
            for _ in range(_MOST_RUNGS):
                if best.reason in ("tol", "time_limit"):
                    return best
                trial = rung(best, factor * best.shrinkage)
                if not trial.score < best.score - _LEAST_GAIN * abs(trial.score):
                    best = replace(best, reason=trial.reason) if self._is_late(trial) else best
                    break
                best = trial
            if best is not first:
                break
        return best

    @staticmethod
    def _is_late(fit: Fit) -> bool:
        return fit.reason == "time_limit"
