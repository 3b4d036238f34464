"""Searching on an array that stands for other data: their smooth extension, or an exact model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tnlang.fitting.data import Data
from tnlang.fitting.data.array import ArrayData
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.driver import Fit, Schedule
from tnlang.fitting.objective import Objective
from tnlang.fitting.smoothing import Smoothed
from tnlang.model.simple_form import scaled
from tnlang.model.tensor import unit_of
from tnlang.runtime import kernel
from tnlang.search.goal import Goal
from tnlang.search.run import Run, labelled

# A copy is dense, so it is tried only where memory stays in proportion to the observations.
_MOST_ENTRIES, _MOST_ENTRIES_PER_OBSERVATION = 1 << 23, 100
_SHORTEST_AXIS, _FEWEST_PAIRS = 8, 20
_CHANGE = "compress the smoothed data"


def is_smoothed(fit: Fit) -> bool:
    return fit.history[0].change == _CHANGE


def smooth_axes(data: Data) -> tuple[int, ...]:
    """The axes along which neighbouring entries differ much less than distant ones."""
    if not isinstance(data, EntriesData) or data.is_complete or not _is_affordable(data):
        return ()
    array = np.full(data.shape, np.nan, data.dtype)
    array[*data.coordinates] = data.values if data.roots is None else data.values / data.roots

    def difference(axis: int, distance: int) -> float:
        rows = np.moveaxis(array, axis, 0)
        squares = abs(rows[distance:] - rows[:-distance]) ** 2
        seen = squares[~np.isnan(squares)]
        return float(seen.mean()) if len(seen) >= _FEWEST_PAIRS else math.nan

    lengths = [(axis, n) for axis, n in enumerate(data.shape) if n >= _SHORTEST_AXIS]
    return tuple(
        [axis for axis, n in lengths if difference(axis, 1) < difference(axis, n // 3) / 2]
    )


def compress_smoothed(run: Run, copy: Smoothed, method: Callable[[Run], None]) -> None:
    """The error of the copy and that of its compression add in squares."""
    tol, error = run.task.goal.tol, copy.held_out_error

    def judged(fit: Fit) -> Fit:
        both = math.hypot(error, fit.error)
        return labelled(replace(fit, error=both, held_out_error=both), _CHANGE)

    # A third of the copy's own error costs about 5%.
    tol = max(error / 3, 0.9 * math.sqrt(max(tol**2 - error**2, 0)), tol / 10)
    assert copy.whole.dense is not None
    _search_copy(run, copy.whole.dense, tol, method, judged)


def is_known(run: Run) -> bool:
    """Whether the best model tells every entry, and an array of them is affordable."""
    goal = run.task.goal
    return goal.is_exact and goal.is_reached(run.best) and _is_affordable(run.task.objective.data)


def compress_known(run: Run, method: Callable[[Run], None]) -> None:
    """An array shows its structure in the ranks of its cuts, as no other data do."""
    schedule = Schedule(tol=run.task.goal.tol, give_up=True)
    refitted = partial(run.fit, change="compress the exact model", schedule=schedule)
    array = kernel(run.best.network)(run.best.arrays)
    _search_copy(run, array, run.task.goal.tol, method, refitted)


def _search_copy(
    run: Run,
    array: np.ndarray,
    tol: float,
    method: Callable[[Run], None],
    on_the_data: Callable[[Fit], Fit],
) -> None:
    task, norm = run.task, unit_of(array)
    objective = Objective(ArrayData(array / norm), fixed=task.objective.fixed)
    task = replace(task, objective=objective, goal=Goal(tol, task.goal.budget))
    inner = Run(task, run.rng, executor=run.executor, observer=run.observer)
    try:
        method(inner)
    finally:
        if inner.history:
            net = inner.best.network
            arrays = scaled(net, inner.best.arrays, objective.free(net), norm)
            run.record(on_the_data(replace(inner.best, arrays=arrays)))


def _is_affordable(data: Data) -> bool:
    limit = min(_MOST_ENTRIES, _MOST_ENTRIES_PER_OBSERVATION * data.observations)
    return math.prod(data.shape) <= limit
