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

    def without_dense(self) -> Curve:
        return Curve(self.sizes[:-1], self.harms[:-1])

    def only_dense(self) -> Curve:
        return Curve(self.sizes[-1:], self.harms[-1:])


def share(curves: Sequence[Curve], budget: int) -> list[int]:
    """The size of each weight: the least total harm, at the one price that meets the budget."""
    sizes = _at_one_price(curves, budget)
    # A weight that just fails to stay dense leaves much of the budget unused.
    settled = [
        curve.only_dense() if size == curve.sizes[-1] else curve.without_dense()
        for curve, size in zip(curves, sizes, strict=True)
    ]
    return _at_one_price(settled, budget)


def _at_one_price(curves: Sequence[Curve], budget: int) -> list[int]:
    highest = math.log10(max([curve.harms.max() for curve in curves]) or 1)
    low, high = highest - _DECADES, highest + 1
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_over = sum([curve.size_at(10**middle) for curve in curves]) > budget
        low, high = (middle, high) if is_over else (low, middle)
    return [curve.size_at(10**high) for curve in curves]
