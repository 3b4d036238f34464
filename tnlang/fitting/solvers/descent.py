"""L-BFGS on compiled gradients, for ties and for losses other than the squared one."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from itertools import count

import numpy as np

from tnlang.fitting.solvers.landscape import Landscape, Linear
from tnlang.fitting.stopping import OutOfTime, Watch, check_time
from tnlang.model.tensor import unit_of

# This many iterations gain about as much as a sweep of least squares, and count as one.
ITERATIONS_PER_SWEEP = 10
_CORRECTIONS = 20
# The metric is renewed in each of the first iterations, and then once in so many.
_RENEWALS, _STEADY_RENEWALS = (5, 5), (2, 20)
# The first step goes this share of the way to zero.
_FIRST_STEP = 0.1
# Wolfe's conditions: the least share of the promised fall, and the most of the slope that remains.
_FALL, _SLOPE, _MOST_TRIALS = 1e-4, 0.9, 25
# A descent has ended at a wall if it met one this few evaluations ago, and the ground still slopes.
_NEAR_WALL, _LEVEL = 3 * _MOST_TRIALS, 1e-4

Point = tuple[np.ndarray, float, np.ndarray]


def descend(landscape: Landscape, watch: Watch) -> None:
    """Go downhill until the watch says to stop."""
    point, (value, gradient) = landscape.start, landscape(landscape.start)
    slope, iterations = unit_of(gradient), 0

    def record() -> None:
        watch.record(landscape.unpack(point), *landscape.errors(point, value))

    try:
        for reached in _iterates(landscape, (point, value, gradient)):
            (point, value, gradient), iterations = reached, iterations + 1
            is_met = watch.tol is not None and watch.is_met(landscape.errors(point, value)[0])
            is_over = watch.tol is None and value < landscape.negligible
            if is_met or is_over or iterations % ITERATIONS_PER_SWEEP == 0:
                record()
            if is_over or watch.reason is not None:
                break
        else:
            record()
    except OutOfTime:
        if iterations % ITERATIONS_PER_SWEEP:
            record()
        raise
    watch.reason = watch.reason or "converged"
    is_near_wall = watch.reason == "converged" and landscape.evaluations_since_wall < _NEAR_WALL
    if is_near_wall and unit_of(gradient) > _LEVEL * slope:
        watch.reason = "boundary"


def _iterates(landscape: Landscape, now: Point) -> Iterator[Point]:
    """Ever lower points, until not even a step down the gradient gains."""
    pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_CORRECTIONS)
    # The length of a step that suits the metric: one over the curvature that it leaves.
    length = 0.0
    first, period = _STEADY_RENEWALS if landscape.is_steady else _RENEWALS
    for iteration in count():
        point, _, gradient = now
        if iteration < first or not iteration % period:
            metric = landscape.metric(point, length)
        if not pairs:
            length = _FIRST_STEP * unit_of(point) / unit_of(metric(gradient))
        if (
            found := _line_search(landscape, now, _direction(gradient, pairs, metric, length))
        ) is None:
            if not pairs:
                return
            pairs.clear()
            continue
        step, change = found[0] - point, found[2] - gradient
        if (curvature := float(step @ change)) > 0:
            pairs.append((step, change, curvature))
            size = unit_of(change)
            length = curvature / size / float(change / size @ metric(change))
        yield (now := found)


def _direction(
    gradient: np.ndarray,
    pairs: deque[tuple[np.ndarray, np.ndarray, float]],
    metric: Linear,
    length: float,
) -> np.ndarray:
    """The two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, curvature in reversed(pairs):
        shares.append(step @ direction / curvature)
        direction -= shares[-1] * change
    direction = length * metric(direction)
    for step, change, curvature in pairs:
        direction += (shares.pop() - change @ direction / curvature) * step
    return direction


def _line_search(landscape: Landscape, start: Point, direction: np.ndarray) -> Point | None:
    """A point that meets Wolfe's weak conditions, which suit kinks too; or else a lower one."""
    point, value, gradient = start
    slope, short, long, length, lower = float(gradient @ direction), 0.0, math.inf, 1.0, None
    for _ in range(_MOST_TRIALS):
        if not -slope * length > math.ulp(value):
            break
        check_time()
        trial = point + length * direction
        reached, gradient = landscape(trial)
        if not reached < value + _FALL * length * slope:
            long = length
        else:
            short, lower = length, (trial, reached, gradient)
            if gradient @ direction >= _SLOPE * slope:
                break
        length = 4 * length if long == math.inf else (short + long) / 2 if short else long / 4
    return lower
