"""Sharing one budget of parameters among the weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_HALVINGS, _DECADES = 60, 80


class Curve(NamedTuple):
    """The sizes that a weight could have, rising to its dense size, and the harm that each does."""

    sizes: np.ndarray
    harms: np.ndarray

    def size_at(self, price: float) -> int:
        return int(self.sizes[np.argmin(self.harms + price * self.sizes)])

    def best_step(self, size: int, spare: int) -> tuple[float, int]:
        """The most harm that a larger size spares for each further parameter, and that size."""
        place, stop = np.searchsorted(self.sizes, [size, size + spare + 1])
        sizes, harms = self.sizes[place + 1 : stop], self.harms[place + 1 : stop]
        gains = (self.harms[place] - harms) / (sizes - size)
        return (gains.max(), int(sizes[gains.argmax()])) if len(gains) else (0.0, size)


def share(curves: Sequence[Curve], budget: int) -> list[int]:
    """The size of each weight: the least total harm, at the one price that meets the budget."""
    sizes = _at_one_price(curves, budget)
    # A weight that just fails to stay dense leaves much of the budget unused.
    while True:
        spare = budget - sum(sizes)
        steps = [curve.best_step(size, spare) for curve, size in zip(curves, sizes, strict=True)]
        gain, size = max(steps)
        if gain <= 0:
            return sizes
        sizes[steps.index((gain, size))] = size


def _at_one_price(curves: Sequence[Curve], budget: int) -> list[int]:
    highest = math.log10(max([curve.harms.max() for curve in curves]) or 1)
    low, high = highest - _DECADES, highest + 1
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_over = sum([curve.size_at(10**middle) for curve in curves]) > budget
        low, high = (middle, high) if is_over else (low, middle)
    return [curve.size_at(10**high) for curve in curves]
