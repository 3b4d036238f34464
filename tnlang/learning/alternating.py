"""Alternating least squares."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tnlang.learning.plain import Arrays
from tnlang.learning.stopping import Watch
from tnlang.learning.targets.base import LeastSquares, squared_norm
from tnlang.runtime import Memo

# An update knows the squared error only to rounding, so smaller errors need the residual itself.
_LEAST_ESTIMATED_ERROR = 1e-5
# Once a sweep leaves this share of the error, steps are stretched. Below 2, that raises no loss.
_SLOW, _RELAXATION = 0.6, 1.3
# With more numbers than this, stale partial results are dropped at once, not sweep by sweep.
_LARGE = 200_000


def alternate(
    problem: LeastSquares, arrays: Arrays, free: Sequence[str], watch: Watch, noise: float
) -> Arrays:
    """Sweep until the watch says to stop. Slow sweeps start a little beyond the last one's end."""
    memo = Memo()
    arrays = balanced(arrays, free)
    error = problem.error(arrays) if noise else math.inf
    previous, momentum, is_slow = arrays, 0.5, False
    while watch.reason is None:
        # A model that explains nothing yet would only be shrunk to zero.
        level = noise and noise * min(error**2, 0.1) * max(1 - error**2, 0)
        swept = None
        if is_slow and len(watch.errors) > 2:
            ahead = {n: arrays[n] + momentum * (arrays[n] - previous[n]) for n in free}
            swept = sweep(problem, arrays | ahead, free, memo, level, _RELAXATION)
            if swept[1] <= error:
                momentum = min(1.2 * momentum + 0.02, 1.0)
            else:
                swept, momentum = None, momentum / 2
        previous, before = arrays, error
        arrays, error = swept or sweep(
            problem, arrays, free, memo, level, _RELAXATION if is_slow else 1
        )
        is_slow = error > _SLOW * before
        watch.record(arrays, error)
    return arrays


def sweep(
    problem: LeastSquares,
    arrays: Arrays,
    free: Sequence[str],
    memo: Memo,
    noise: float = 0.0,
    relaxation: float = 1.0,
) -> tuple[Arrays, float]:
    """Move each free node in turn to its best array, or past it. Returns the new error too."""
    arrays = dict(arrays)
    is_large = sum([array.size for array in (*arrays.values(), *problem.data)]) > _LARGE
    for name in free:
        if is_large or name == free[0]:
            memo.keep([*arrays.values(), *problem.data])
        equations = problem.equations(arrays, name, memo)
        old = equations.layout.fold(arrays[name])
        new = equations.solve(old, noise and noise * old.size / (squared_norm(old) or 1.0))
        if relaxation != 1:
            new += (relaxation - 1) * (new - old)
        arrays[name] = equations.layout.unfold(new)
    error = problem.error_of(problem.energy - equations.gain(new))
    return arrays, error if error > _LEAST_ESTIMATED_ERROR else problem.error(arrays)


def balanced(arrays: Arrays, free: Sequence[str]) -> Arrays:
    """The same value from free arrays of equal norms."""
    norms = [math.sqrt(squared_norm(arrays[name])) for name in free]
    if not all(norms):
        return arrays
    mean = math.exp(sum(map(math.log, norms)) / len(norms))
    return arrays | {n: arrays[n] * (mean / norm) for n, norm in zip(free, norms, strict=True)}
