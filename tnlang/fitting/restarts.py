"""Trying several starts, and keeping the best one through an interruption."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from tnlang.fitting.attempts import Outcome, Task, attempt
from tnlang.fitting.stopping import EXACT
from tnlang.model.simple_form import is_tree
from tnlang.progress import Progress, ProgressCallback
from tnlang.runtime.executors import parallel_map

# Unless told how many, a fit restarts until some starts agree, within these limits. Times are
# modelled nanoseconds, so that a seed gives one result on every machine.
_MOST_RESTARTS, _RESTART_TIME = 100, 5e9
_AGREEING, _AGREEMENT = 3, 0.03
# Starts that cost next to nothing are worth making even then. Partial data hold more traps.
_CHEAP_RESTARTS, _CHEAP_TIME = 12, 0.15e9
# Partial data that are this plentiful, and this well fitted, hold no more traps than full data.
_PLENTIFUL, _MOSTLY_EXPLAINED = 0.03, 0.15


class Record:
    """What an interrupted fit falls back on. It also reports progress."""

    def __init__(self, task: Task, progress: ProgressCallback | None) -> None:
        self._task, self._progress = task, progress
        self.best: Outcome | None = None
        self._running: Outcome | None = None
        self._sweeps = self.starts = 0

    def observe(self, running: Outcome) -> None:
        self._running = running
        if running.history:
            self._report(running, 1)

    def add(self, finished: Outcome, was_observed: bool) -> Outcome:
        if self.best is None or _rank(finished) < _rank(self.best):
            self.best = finished
        if not was_observed:
            self._report(finished, len(finished.history))
        self.starts += 1
        return self.best

    def best_so_far(self) -> Outcome:
        running, held_out = self._running, self._task.held_out
        if running is None:
            raise KeyboardInterrupt
        if held_out is not None and running.validation_error is None:
            error = held_out.error(self._task.net, running.arrays)
            running = replace(running, validation_error=error)
        return replace(min(running, self.best or running, key=_rank), reason="interrupted")

    def _report(self, outcome: Outcome, sweeps: int) -> None:
        self._sweeps += sweeps
        if self._progress is not None:
            error = min(outcome.error, self.best.error if self.best else math.inf)
            note = f"start {self.starts + 1}" if self.best else ""
            self._progress(
                Progress(self._sweeps, None, outcome.history[-1].parameters, error, note)
            )


def _rank(outcome: Outcome) -> tuple[bool, float]:
    return outcome.reason != "tol", outcome.score


def best_attempt(task: Task, record: Record, restarts: int | None, executor: Any) -> Outcome:
    best = record.add(attempt(task, record.observe, 0), was_observed=True)
    is_automatic = restarts is None
    if _is_final(task, best) or not (_may_be_stuck(task, best) if is_automatic else restarts):
        return best
    sweep_cost = task.sweep_cost()
    spent, ends = sweep_cost * len(best.history), [(best.score, best.error)]
    numbers = range(1, 1 + (restarts or min(_MOST_RESTARTS, int(_RESTART_TIME / spent))))
    observe = record.observe if executor is None else None
    with closing(parallel_map(executor, attempt, numbers, (task, observe))) as outcomes:  # type: ignore[type-var]
        for outcome in outcomes:
            best = record.add(outcome, was_observed=executor is None)
            if outcome.reason == "time_limit" and best.reason != "tol":
                return replace(best, reason="time_limit")
            spent += sweep_cost * len(outcome.history)
            ends.append((outcome.score, outcome.error))
            if _is_final(task, best) or (is_automatic and _is_enough(task, best, ends, spent)):
                break
    return best


def _is_final(task: Task, best: Outcome) -> bool:
    is_exact = task.target.is_squared and best.error <= EXACT and best.score <= 1e3 * EXACT
    return is_exact or best.reason in ("tol", "time_limit")


def _may_be_stuck(task: Task, first: Outcome) -> bool:
    """Whether another start could end much lower. Whoever gives a whole start wants that one."""
    if len(task.init) == len(task.free):
        return False
    if task.target.is_partial and (task.scarcity > _PLENTIFUL or first.score > _MOSTLY_EXPLAINED):
        return True
    return not (task.target.is_squared and is_tree(task.net))


def _is_enough(task: Task, best: Outcome, ends: list[tuple[float, float]], spent: float) -> bool:
    """Whether the starts so far, each with its score and its error, have found what there is."""
    if spent > _RESTART_TIME:
        return True
    cheap_time = _CHEAP_TIME * (
        8 if task.target.is_partial and best.score > _MOSTLY_EXPLAINED else 1
    )
    is_cheap = task.target.is_squared and spent < cheap_time and len(ends) <= _CHEAP_RESTARTS
    if task.tol is not None or is_cheap:
        return False
    # Scores on a few held-out entries can scatter where the errors do not.
    rounding = EXACT**2 * abs(best.history[0].error)
    return any(_agree(values, rounding) for values in zip(*ends, strict=True))


def _agree(values: Sequence[float], rounding: float) -> bool:
    least = min(values)
    margin = _AGREEMENT * abs(least) + rounding
    # Widely scattered minima suggest a better one, even if some coincide.
    most_are_near = sum(value <= least + 4 * margin for value in values) > len(values) / 2
    return most_are_near and sum(value <= least + margin for value in values) >= _AGREEING
