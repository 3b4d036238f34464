"""Searching on the smooth tensor that best explains the observations, as for an image."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tnlang.fitting.data import Data
from tnlang.fitting.data.array import ArrayData
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.driver import Fit
from tnlang.fitting.objective import Objective
from tnlang.fitting.smoothing import Smoothed
from tnlang.model.simple_form import scaled
from tnlang.search.goal import Goal
from tnlang.search.run import Run, labelled

# The copy is dense, so it is tried only where memory stays in proportion to the observations.
_MOST_ENTRIES, _MOST_ENTRIES_PER_OBSERVATION = 1 << 23, 100
_SHORTEST_AXIS, _FEWEST_PAIRS = 8, 20
_CHANGE = "compress the smoothed data"


def is_smoothed(fit: Fit) -> bool:
    return fit.history[0].change == _CHANGE


def smooth_axes(data: Data) -> tuple[int, ...]:
    """The axes along which neighbouring entries differ much less than distant ones."""
    limit = min(_MOST_ENTRIES, _MOST_ENTRIES_PER_OBSERVATION * data.observations)
    if not isinstance(data, EntriesData) or data.is_complete or math.prod(data.shape) > limit:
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


def compress_copy(run: Run, copy: Smoothed, method: Callable[[Run], None]) -> None:
    """Run a method on the copy, and record its model. The errors of the two add in squares."""
    task, error, norm = run.task, copy.held_out_error, copy.whole.reference
    # A third of the copy's own error costs about 5%.
    tol = max(error / 3, 0.9 * math.sqrt(max(task.goal.tol**2 - error**2, 0)), task.goal.tol / 10)
    assert copy.whole.dense is not None
    objective = Objective(ArrayData(copy.whole.dense / norm), fixed=task.objective.fixed)
    inner = run.aside(replace(task, objective=objective, goal=Goal(tol, task.goal.budget)))
    try:
        method(inner)
    finally:
        if inner.history:
            best, both = inner.best, math.hypot(error, inner.best.error)
            arrays = scaled(best.network, best.arrays, objective.free(best.network), norm)
            fit = replace(best, arrays=arrays, error=both, held_out_error=both)
            run.record(labelled(fit, _CHANGE))
