"""`fit`: the best arrays for a given network."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.learning.attempts import EXACT, Outcome, Task, attempt, polish
from tnlang.learning.checks import check_count, check_memory, check_number, input_arrays
from tnlang.learning.compression import compress
from tnlang.learning.data import Loss
from tnlang.learning.model import Model, with_shapes
from tnlang.learning.results import finish
from tnlang.learning.starts import is_tree, scaled
from tnlang.learning.targets import as_target
from tnlang.progress import Progress, ProgressCallback
from tnlang.runtime.executors import check_executor, parallel_map
from tnlang.syntax import NetworkLike, as_network

# Unless told how many, a fit restarts until some starts agree, within these limits. Times are
# modelled nanoseconds, so that a seed gives one result on every machine.
_MOST_RESTARTS, _RESTART_TIME = 40, 5e9
_AGREEING, _AGREEMENT = 3, 0.03
# Starts that cost next to nothing are worth making even then.
_CHEAP_RESTARTS, _CHEAP_TIME = 12, 0.15e9
# Partial data that are this plentiful, and this well fitted, hold no more traps than full data.
_PLENTIFUL, _MOSTLY_EXPLAINED = 0.03, 0.3


def fit(
    target: Any,
    net: NetworkLike,
    *,
    fixed: Mapping[str, Any] | None = None,
    init: Model | Mapping[str, Any] | None = None,
    tol: float | None = None,
    restarts: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    executor: Any = None,
    progress: ProgressCallback | None = None,
) -> Model:
    """Find the arrays that bring a network closest to a target.

    `target` is an array, in which NaN or masked entries are missing, or else `Entries`, `Samples`,
    a `Model` or a `Loss`. Inputs named in `fixed` keep those arrays, and those in `init` start from
    them. The fit stops early once the relative error is at most `tol`, or after `time_limit`
    seconds. It tries up to `restarts` further starts, on `executor` if there is one; by default, as
    many as the problem seems to need.

    >>> from tnlang.formats import cp
    >>> model = fit(np.arange(24).reshape(3, 4, 2), cp((3, 4, 2), rank=3), tol=1e-3)
    >>> model.stop_reason, model.arrays["U[1]"].shape
    ('tol', (3, 3))
    """
    check_number("tol", tol, -math.inf if isinstance(target, Loss) else 0)
    check_number("time_limit", time_limit)
    check_count("restarts", 0 if restarts is None else restarts)
    check_count("seed", seed)
    check_executor(executor)
    if not (progress is None or callable(progress)):
        raise DataError(f"progress must be a function that takes a Progress, not {progress!r}")
    deadline = math.inf if time_limit is None else time.time() + time_limit
    task = _task_for(target, net, fixed, init, tol, deadline, seed)
    for gap in task.target.gaps():
        warnings.warn(gap, stacklevel=2)
    record = _Record(task, progress)
    try:
        best = _best_attempt(task, record, restarts, executor)
        if best.reason != "time_limit" and (best.reason != "tol" or task.held_out is not None):
            record.best = None
            best = polish(task, record.observe, best)
    except KeyboardInterrupt:
        best = record.best_so_far()
    return finish(
        task.target,
        task.net,
        best.arrays,
        stop_reason=best.reason,
        history=best.history,
        tol=tol,
        validation_error=best.validation_error,
        free=task.free,
    )


def _task_for(
    data: Any,
    spec: NetworkLike,
    fixed: Any,
    init: Any,
    tol: float | None,
    deadline: float,
    seed: int,
) -> Task:
    target, net = as_target(data), as_network(spec)
    fixed = input_arrays(net, {} if fixed is None else fixed, "fixed")
    init = init.arrays if isinstance(init, Model) else {} if init is None else init
    init = {n: array for n, array in input_arrays(net, init, "init").items() if n not in fixed}
    net = with_shapes(net, init | fixed, target.shape)
    if len(fixed) == len(net.inputs):
        cause = "all its inputs are fixed" if fixed else "all its nodes are constant or random"
        raise DataError(f"the network has nothing to fit: {cause}")
    check_memory(net)
    if init:
        dtype = np.result_type(target.dtype, *{array.dtype for array in (fixed | init).values()})
        init = scaled(net, {n: a.astype(dtype) for n, a in init.items()}, init, 1 / target.unit)
    rng = np.random.default_rng([seed, 0, 2])
    training, held_out = target.split(rng)
    is_plain = not (fixed or init or target.dense is None or is_tree(net))
    compressed = compress(target, net, rng) if is_plain else None
    return Task(target, training, held_out, compressed, net, fixed, init, tol, deadline, seed)


class _Record:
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
        if held_out is not None:
            running = replace(
                running, validation_error=held_out.error(self._task.net, running.arrays)
            )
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


def _best_attempt(task: Task, record: _Record, restarts: int | None, executor: Any) -> Outcome:
    best = record.add(attempt(task, record.observe, 0), was_observed=True)
    if (
        _is_final(task, best)
        or restarts == 0
        or (restarts is None and not _may_be_stuck(task, best))
    ):
        return best
    sweep_cost = task.sweep_cost()
    spent, scores = sweep_cost * len(best.history), [best.score]
    numbers = range(1, 1 + (restarts or min(_MOST_RESTARTS, int(_RESTART_TIME / spent))))
    observe = record.observe if executor is None else None
    with closing(parallel_map(executor, attempt, numbers, (task, observe))) as outcomes:  # type: ignore[type-var]
        for outcome in outcomes:
            best = record.add(outcome, was_observed=executor is None)
            if outcome.reason == "time_limit" and best.reason != "tol":
                return replace(best, reason="time_limit")
            spent += sweep_cost * len(outcome.history)
            scores.append(outcome.score)
            if _is_final(task, best) or (
                restarts is None and _is_enough(task, best, scores, spent)
            ):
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


def _is_enough(task: Task, best: Outcome, scores: list[float], spent: float) -> bool:
    if spent > _RESTART_TIME:
        return True
    is_cheap = task.target.is_squared and spent < _CHEAP_TIME and len(scores) <= _CHEAP_RESTARTS
    if task.tol is not None or is_cheap:
        return False
    margin = _AGREEMENT * abs(best.score) + EXACT**2 * abs(best.history[0].error)
    return sum(score <= best.score + margin for score in scores) >= _AGREEING
