"""One fit of a function: the trees that are tried, the best estimate so far, and why it stopped."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from tnlang.fitting.data.function import Calls, OutOfCalls
from tnlang.fitting.solvers.cross.candidates import Candidates
from tnlang.fitting.solvers.cross.checks import (
    Sample,
    diagonal,
    fresh_sample,
    model_at,
    uniform_sample,
    worst_known,
)
from tnlang.fitting.solvers.cross.clusters import ANCHORS, Cuts, best_tree, calls_for
from tnlang.fitting.solvers.cross.positions import Legs, Oracle
from tnlang.fitting.solvers.cross.refinement import Estimate, Refinement, nothing_yet, sample_size
from tnlang.fitting.stopping import OutOfTime, until
from tnlang.ir import Network
from tnlang.model.model import Step
from tnlang.model.trees import Tree

# The first few random entries make sure that there is a model, however slow the function is.
_FIRST_SCOUTS, _SCOUTS, _MOST_SCOUTS = 8, 64, 4096
# With fewer legs there is one tree, and with more the search for one would take too long.
_FEWEST_ARRANGED, _MOST_ARRANGED = 4, 128
# A tree is tried if it promises this share of the given order's cost.
_PROMISING = 0.8
# A tree is dropped if it heads for this many times the parameters of another.
_HOPELESS = 3
# Without `max_calls`: give up on an error that has not halved while the model grew this much.
# A model is tried up to the second size if it has learnt nothing yet, as with fast oscillations.
_PATIENCE, _SIZE_TRIED, _SIZE_TRIED_BLINDLY = 8, 20_000, 200_000
# Below this error a model has learnt something.
_SMALL_ERROR = 0.1


class CrossRun:
    """It aims at a relative error, and stops early once a model has `enough` parameters."""

    def __init__(
        self, calls: Calls, seeds: np.ndarray, aim: float, enough: float, rng: np.random.Generator
    ) -> None:
        self._calls, self._seeds, self._rng = calls, seeds, rng
        self._aim, self._enough = aim, enough
        self.best: Estimate
        self.history: list[Step] = []
        # The error when it last halved, and the parameters then.
        self._milestone = math.inf, 0
        # These calls are kept back to measure the last model.
        self._reserve = min(calls.limit // 10, 400)
        calls.limit -= self._reserve

    @property
    def has_model(self) -> bool:
        return hasattr(self, "best")

    def on_tree(self, tree: Tree, limits: Mapping[str, int]) -> str:
        """Gives the stop reason."""
        return self._race([self._start(tree, self._scouts(tree), limits)])

    def on_any_tree(self, net: Network, may_factor: bool) -> str:
        """The same over a network's legs, whose order there is the first to be tried."""
        candidates, legs = Candidates(net, may_factor), Legs(net)
        scouts = self._scouts(given := candidates.first)
        field = [self._start(tree, scouts) for tree in (given, *candidates.by_scale())]
        if not _FEWEST_ARRANGED <= len(legs.sizes) <= _MOST_ARRANGED or not self._calls.largest:
            return self._race(field)
        # If the given order takes fewer calls than a look at the cuts, its model can stand in.
        first, price = field[0], calls_for(legs)
        while first.reason is None and (
            first.latest.tensor.parameters < price / 2 or self._calls.left < 2 * price
        ):
            self._step(first)
        entries: Oracle = self._calls
        if first.reason == "tol" or self._calls.left < 2 * price:
            entries = partial(model_at, first.latest.tensor)
        order = np.argsort(-abs(scouts.values))[:ANCHORS]
        anchors = np.where(scouts.values[order, None], scouts.positions[order], self._calls.peak)
        tol = min(max(self._aim, 1e-10, 1e3 * self._calls.precision), 1e-2)
        cuts = Cuts(entries, legs, anchors, tol, self._rng)
        with until(self._calls.deadline):
            found = best_tree(cuts, candidates.given)
        if cuts.cost(found) < _PROMISING * cuts.cost(candidates.given):
            field.append(self._start(candidates.over(found), scouts))
        return self._race(field)

    def measure(self) -> None:
        """Give the best estimate a sample of full size, as far as the limits allow."""
        (tensor, tree, sample, _), calls = self.best, self._calls
        calls.limit += self._reserve
        count = min(sample_size(tensor), calls.left)
        if count > 1.5 * len(sample.values):
            with suppress(OutOfCalls, OutOfTime):
                sample = fresh_sample(calls, tensor, tree, count, self._rng)
                self.best = Estimate(tensor, tree, sample, sample.error(tensor))

    def doubts(self) -> list[str]:
        """Why the error may say less than it seems to."""
        calls, (tensor, _, sample, error) = self._calls, self.best
        if not calls.largest and calls.function.calls < math.prod(calls.function.shape):
            return [
                f"all {calls.function.calls:,} entries that were seen are zero, and so is the "
                "model; if the function is not, give Function some positions where it is large"
            ]
        positions, sizes = worst_known(calls, tensor, sample.typical)
        if error < _SMALL_ERROR**2 and sizes[0] > 0.5:
            return [
                f"the model is far off at position {tuple(positions[0].tolist())}, which its "
                "error on random entries does not show"
            ]
        return []

    def _scouts(self, tree: Tree) -> Sample:
        """Random entries, and many more while all are zero."""
        calls = self._calls
        count = min(_FIRST_SCOUTS, calls.left // 8 + 1)
        self.best = nothing_yet(tree, uniform_sample(calls, count, self._rng))
        calls(np.vstack([self._seeds, diagonal(calls.function.shape)]))
        count, most = _SCOUTS, min(_MOST_SCOUTS, calls.left // 4 + 1)
        while True:
            scouts = uniform_sample(calls, min(count, most), self._rng)
            if calls.largest or count >= most:
                self.best = nothing_yet(tree, scouts)
                return scouts
            count *= 4

    def _start(
        self, tree: Tree, scouts: Sample, limits: Mapping[str, int] | None = None
    ) -> Refinement:
        return Refinement(self._calls, tree, scouts, self._seeds, self._aim, self._rng, limits)

    def _race(self, field: list[Refinement]) -> str:
        """Step the smallest model, and drop those that head for far more parameters."""
        while running := [entrant for entrant in field if entrant.reason is None]:
            self._step(min(running, key=lambda entrant: entrant.latest.tensor.parameters))
            leader = min(field, key=self._outlook)
            is_clear = leader.doubted_error < math.sqrt(self._aim)
            bound = self._outlook(leader) * (1 if is_clear else _HOPELESS)
            # One that is much smaller than the leader has not yet shown what it can do.
            size = leader.latest.tensor.parameters / 2
            field = [
                e
                for e in field
                if self._outlook(e) <= bound
                or leader.doubted_error > _SMALL_ERROR
                or (e.reason is None and e.latest.tensor.parameters < size)
            ]
        winner = min(field, key=self._outlook)
        if winner.reason == "tol":
            self.best = winner.latest
        return str(winner.reason)

    def _outlook(self, entrant: Refinement) -> float:
        """A guess at the parameters that it ends with, if ranks go with the digits gained."""
        tensor, error = entrant.latest.tensor, entrant.doubted_error
        aim = min(max(self._aim, 1e-16), 0.25)
        return tensor.parameters * (math.log(aim) / math.log(min(max(error, aim), 0.5))) ** 2

    def _step(self, entrant: Refinement) -> None:
        entrant.step()
        latest, best = entrant.latest, self.best
        size = latest.tensor.parameters
        if best.error < latest.error:  # perhaps only because its sample missed what is known now
            best = best._replace(sample=latest.sample, error=latest.sample.error(best.tensor))
        self.best = min(latest, best, key=lambda estimate: estimate.error)
        self.history.append(Step(size, latest.error, "cross"))
        self._calls.report(parameters=self.best.tensor.parameters, error=self.best.error)
        if self.best.error < self._milestone[0] / 2:
            self._milestone = self.best.error, size
        tried = _SIZE_TRIED if self.best.error < _SMALL_ERROR else _SIZE_TRIED_BLINDLY
        is_stuck = size > max(_PATIENCE * self._milestone[1], tried)
        if size >= self._enough or (is_stuck and self._calls.function.max_calls is None):
            entrant.reason = entrant.reason or "converged"
