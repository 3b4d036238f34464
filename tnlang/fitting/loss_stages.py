"""The stages of a fit under a loss or with nonnegative arrays.

Neither SVDs nor sampling apply there. Starts are random, and where data are missing, held-out ones
choose how far the arrays are shrunk.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from tnlang.fitting.data.under_loss import SparseCounts
from tnlang.fitting.driver import Fit, Observer, Schedule, improve
from tnlang.fitting.ridge_ladder import shrunk
from tnlang.fitting.stages import FINAL_STALL, MANY_NODES, STALL, Stages, continued
from tnlang.fitting.starts import random_start
from tnlang.model.tensor import Arrays, Tensor

# With this many nonzero counts, so many starts are first fitted to this share of them.
_MANY_NONZEROS, _SCOUTS, _SCOUTED, _SCOUTING_SWEEPS, _LIFT = 200_000, 6, 0.04, 4, 0.03


class LossStages(Stages):
    is_free_tree = False

    @cached_property
    def sweep_cost(self) -> float:
        return self.objective.sweep_cost(self.net)

    def from_start(self, observe: Observer | None, number: int) -> Fit:
        data, rng = self.objective.data, np.random.default_rng([self.seed, number])
        is_large = isinstance(data, SparseCounts) and data.listed.observations >= _MANY_NONZEROS
        start = self._scouted(rng) if is_large and not self.init else self._drawn(rng, number)
        return self.improved(start, observe)

    def improved(self, start: Tensor, observe: Observer | None = None) -> Fit:
        """Fit the training data from given arrays."""
        if not self.objective.prior.is_learnt:
            return improve(self.objective, start, self._schedule(STALL), None, observe)
        return shrunk(self.objective, start, self._schedule(STALL), observe)

    def finished(self, best: Fit, observe: Observer | None) -> Fit:
        objective = self.objective
        is_done = objective.held_out is None and best.reason in ("tol", "boundary")
        if is_done or best.reason == "time_limit":
            return best
        if best.is_plain_answer:
            return self._on_all_data(best, observe)
        # Held-out data vouch for no more convergence than the start had.
        is_chosen = objective.held_out is not None and objective.prior.is_learnt
        schedule = self._schedule(STALL if is_chosen else FINAL_STALL)
        schedule = schedule._replace(shrinkage=best.shrinkage)
        final = continued(objective.on_all_data(), best, schedule, observe)
        return replace(final, held_out_error=best.held_out_error)

    def _drawn(self, rng: np.random.Generator, number: int) -> Tensor:
        objective, net, given = self.objective, self.net, {} if number else self.init
        if not objective.nonnegative and (start := self._from_biases(number, rng)):
            return start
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
