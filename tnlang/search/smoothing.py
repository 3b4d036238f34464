"""Filling in missing entries from their neighbours, for data that vary smoothly along their axes.

A network knows nothing of the order of an axis's positions. Where that order matters, as in an
image, a network fitted to a smoothed copy of the observations predicts better than one fitted to
the observations themselves. Held-out entries decide.
"""

from __future__ import annotations

import math

import numpy as np

from tnlang.fitting.targets import Target
from tnlang.fitting.targets.entries import EntriesTarget

# The standard deviation of the Gaussian kernel along each axis, in positions.
Widths = tuple[float, ...]

_WIDTHS = (0.3, 0.6, 1.0, 1.5, 2.2, 3.3, 5.0)
_MOST_ENTRIES = 1 << 21
# The copy is dense, so it is made only where memory stays in proportion to the observations.
_MOST_ENTRIES_PER_OBSERVATION = 100


def best_widths(training: Target, held_out: Target | None) -> tuple[Widths, float]:
    """The widths that predict held-out entries best, and their error: infinite if none apply."""
    if not (isinstance(training, EntriesTarget) and isinstance(held_out, EntriesTarget)):
        return (), math.inf
    limit = min(_MOST_ENTRIES, _MOST_ENTRIES_PER_OBSERVATION * len(training.values))
    if math.prod(training.shape) > limit:
        return (), math.inf

    def error(widths: Widths) -> float:
        predicted = smoothed(training, widths)[tuple(held_out.coordinates)]
        return float(np.linalg.norm(predicted - held_out.values)) / held_out.reference

    best = min([(width,) * len(training.shape) for width in _WIDTHS], key=error)
    for axis in range(len(best)):
        best = min([(*best[:axis], width, *best[axis + 1 :]) for width in _WIDTHS], key=error)
    return best, error(best)


def smoothed(target: Target, widths: Widths) -> np.ndarray:
    """The weighted mean of the observations around each position, or of all if none is near."""
    from scipy.ndimage import gaussian_filter

    assert isinstance(target, EntriesTarget)
    sums, counts = np.zeros(target.shape, target.dtype), np.zeros(target.shape)
    np.add.at(sums, tuple(target.coordinates), target.values)
    np.add.at(counts, tuple(target.coordinates), 1)
    sums, counts = (gaussian_filter(array, widths, truncate=6.0) for array in (sums, counts))
    return (sums + 1e-9 * target.values.mean()) / (counts + 1e-9)
