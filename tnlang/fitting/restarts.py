"""Trying the plain answer and several starts, and keeping the best one through an interruption."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from tnlang.fitting.data.sparse import SparseData
from tnlang.fitting.driver import Fit
from tnlang.fitting.plain_answer import is_clearly_better
from tnlang.fitting.stages import Stages
from tnlang.fitting.stopping import EXACT
from tnlang.fitting.validation import error_of_choosing
from tnlang.progress import Progress, ProgressCallback
from tnlang.runtime.executors import parallel_map

# Unless told how many, a fit restarts until some starts agree, within these limits. Times are
# modelled nanoseconds, so that a seed gives one result on every machine.
_MOST_RESTARTS, _RESTART_TIME = 100, 5e9
_AGREEING, _AGREEMENT, _SCATTER = 3, 0.03, 0.12
# Below this error, a model is good whatever other starts might find.
_GOOD = 1e-4
_ENOUGH_TO_CHOOSE = 300
# Starts that cost next to nothing are worth making even then. Incomplete data hold more traps.
_CHEAP_RESTARTS, _CHEAP_TIME = 12, 0.15e9
# Incomplete data that are this plentiful, and this well fitted, hold no more traps than full data.
_PLENTIFUL, _MOSTLY_EXPLAINED = 0.03, 0.15


class Restarts:
    """Tries up to `most` further starts: by default, as many as the problem seems to need."""

    def __init__(
        self,
        most: int | None = None,
        executor: Any = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self._most, self._executor, self._progress = most, executor, progress
        self._best: Fit | None = None
        self._running: Callable[[], Fit] | None = None
        self._parameters = 0
        # The score and the error of each start of the latest network.
        self._ends: list[tuple[float, float]] = []
        # The starts themselves, where the held-out data are so few that luck can pick the best.
        self._fits: list[Fit] = []
        # All the sweeps made so far.
        self.sweeps = 0

    def finished(self, stages: Stages) -> Fit:
        """The best start, taken to its end."""
        best, held_out = self.best(stages), stages.objective.held_out
        final = stages.finished(best, self.observe)
        # The plain answer was not picked from many.
        is_picked = len(self._fits) > 1 and any(fit is best for fit in self._fits)
        if stages.objective.loss or not (is_picked and held_out and final.held_out_error):
            return final
        unbiased = error_of_choosing([held_out.misses(fit) for fit in self._fits])
        return replace(
            final, held_out_error=max(final.held_out_error, unbiased / held_out.reference)
        )

    def best(self, stages: Stages, rival: Fit | None = None) -> Fit:
        """The best of the plain answer, a rival and some starts, on the training data."""
        self._best, self._running, self._ends, self._fits = rival, None, [], []
        self._parameters = stages.net.num_parameters or 0
        objective, plain = stages.objective, stages.plain_answer()
        if plain is not None:
            best = self._add(plain)
            # Other losses may fall below zero.
            if best.score <= EXACT**2 and (objective.loss is None or objective.has_labels):
                return best
        sweeps_before = self.sweeps
        first = stages.from_start(self.observe, 0)
        best = self._ended(stages, first)
        is_wanted = _may_be_stuck(stages, first) if self._most is None else self._most
        if is_wanted and not _is_final(stages, best):
            best = self._restarted(stages, max(self.sweeps - sweeps_before, 1))
        if plain and not (best.is_plain_answer or is_clearly_better(objective, best, plain)):
            return replace(plain, reason=best.reason)
        return best

    def doubt(self, best: Fit) -> str | None:
        """A warning, if the starts ended so far apart that a better one is likely."""
        if (
            len(self._ends) < 2
            or best.reason not in ("converged", "max_sweeps")
            or 0 <= best.error <= _GOOD
        ):
            return None
        if any(_is_repeated(values) for values in zip(*self._ends, strict=True)):
            return None
        return (
            f"{len(self._ends)} starts ended in different local minima, so a better model may "
            "exist: try more restarts"
        )

    def _restarted(self, stages: Stages, sweeps: int) -> Fit:
        """The best fit after further starts, when the first has taken so many sweeps."""
        spent, best = stages.sweep_cost * sweeps, self._best
        assert best is not None
        count = self._most or min(_MOST_RESTARTS, int(_RESTART_TIME / spent) - 1)
        observe = self.observe if self._executor is None else None
        fits = parallel_map(self._executor, stages.from_start, range(1, 1 + count), [observe])
        with closing(fits):  # type: ignore[type-var]
            for fit in fits:
                best = self._ended(stages, fit)
                if observe is None:
                    self._report(fit.error, len(fit.history))
                spent += stages.sweep_cost * len(fit.history)
                is_enough = self._most is None and _is_enough(stages, best, self._ends, spent)
                if is_enough or _is_final(stages, best):
                    break
        return best

    def _ended(self, stages: Stages, fit: Fit) -> Fit:
        """Take note of a start's end, and give the best fit so far."""
        self._ends.append((fit.score, fit.error))
        held_out = stages.objective.held_out
        if held_out and stages.objective.loss is None and 2 <= held_out.groups < _ENOUGH_TO_CHOOSE:
            self._fits.append(fit)
        best = self._add(fit)
        is_late = fit.reason == "time_limit" and best.reason != "tol"
        return replace(best, reason="time_limit") if is_late else best

    def observe(self, error: float, running: Callable[[], Fit]) -> None:
        self._running = running
        self._report(error, 1)

    def best_so_far(self) -> Fit | None:
        """What an interrupted caller falls back on."""
        running, best = self._running() if self._running else None, self._best
        if running and best and best.held_out_error is not None and running.held_out_error is None:
            return best  # The last stage has no held-out data to show that it has gained.
        return min(filter(None, [running, best]), key=_rank, default=None)

    def _add(self, finished: Fit) -> Fit:
        self._best, self._running = min(self._best or finished, finished, key=_rank), None
        return self._best

    def _report(self, error: float, sweeps: int) -> None:
        self.sweeps += sweeps
        if self._progress is not None:
            error = min(error, self._best.error if self._best else math.inf)
            note = f"start {len(self._ends) + 1}" if self._ends else ""
            self._progress(Progress(self.sweeps, None, self._parameters, error, note))


def _rank(fit: Fit) -> tuple[bool, float]:
    return fit.reason != "tol", fit.score


def _is_final(stages: Stages, best: Fit) -> bool:
    is_exact = stages.objective.loss is None and best.error <= EXACT and best.score <= 1e3 * EXACT
    return is_exact or stages.is_linear or best.reason in ("tol", "time_limit")


def _may_be_stuck(stages: Stages, first: Fit) -> bool:
    """Whether another start could end much lower. Whoever gives a whole start wants that one."""
    if len(stages.init) == len(stages.free):
        return False
    if isinstance(stages.objective.data, SparseData):  # only a matrix starts from its SVD
        return not (stages.is_free_tree and len(stages.net.nodes) == 2)
    is_scarce = stages.scarcity > _PLENTIFUL or first.score > _MOSTLY_EXPLAINED
    return (stages.objective.prior.is_learnt and is_scarce) or not stages.is_free_tree


def _is_enough(stages: Stages, best: Fit, ends: list[tuple[float, float]], spent: float) -> bool:
    """Whether the starts so far, each with its score and its error, have found what there is."""
    if spent > _RESTART_TIME:
        return True
    objective = stages.objective
    is_poor = objective.prior.is_learnt and best.score > _MOSTLY_EXPLAINED
    is_cheap = spent < _CHEAP_TIME * (8 if is_poor else 1) and len(ends) <= _CHEAP_RESTARTS
    if stages.tol is not None or (is_cheap and objective.loss is None):
        return False
    # Scores on a few held-out entries can scatter where the errors do not.
    rounding = EXACT**2 * abs(best.history[0].error)
    return any(_agree(values, rounding) for values in zip(*ends, strict=True))


def _agree(values: Sequence[float], rounding: float) -> bool:
    least = min(values)
    margin = _AGREEMENT * abs(least) + rounding
    # Widely scattered minima suggest a better one, even if some coincide.
    most_are_near = (
        sum(value <= least + _SCATTER / _AGREEMENT * margin for value in values) > len(values) / 2
    )
    return most_are_near and sum(value <= least + margin for value in values) >= _AGREEING


def _is_repeated(values: Sequence[float]) -> bool:
    least, second = sorted(values)[:2]
    return second - least <= _SCATTER * abs(least)
