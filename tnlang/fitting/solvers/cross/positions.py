"""Positions as sums of parts.

A position is a row with a number for each axis. The part of it that some legs make is a row of
the same kind, with zeros for the other legs, so parts are joined by adding them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tnlang.ir import Network
from tnlang.model.entries import places_of
from tnlang.model.simple_form import legs_of

# From positions of shape (..., order) to values of shape (...).
Oracle = Callable[[np.ndarray], np.ndarray]


class Legs:
    """A network's legs as digits of positions."""

    def __init__(self, net: Network) -> None:
        names = legs_of(net)
        self.numbers, self.shape = {leg: n for n, leg in enumerate(names)}, net.shape
        self._axes, self._strides, self.sizes = np.array(places_of(net, names)).T
        # The part that each leg makes when its digit is 1.
        self.units = np.zeros((len(names), len(self.shape)), np.intp)
        self.units[np.arange(len(names)), self._axes] = self._strides

    def digits(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray(positions[..., self._axes] // self._strides % self.sizes)

    def parts(self, leg: str) -> np.ndarray:
        """One for each digit."""
        return np.outer(np.arange(self.sizes[self.numbers[leg]]), self.units[self.numbers[leg]])

    def grid(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Each sum of one row from every array, in row-major order."""
        sums = np.zeros((1, len(self.shape)), np.intp)
        for rows in parts:
            sums = (sums[:, None] + rows).reshape(-1, len(self.shape))
        return sums

    def steps(self, position: np.ndarray, rng: np.random.Generator, count: int = 1) -> np.ndarray:
        """In shape (legs, count, order): what to add to give one leg another digit.

        A leg's steps differ for as long as it has other digits.
        """
        digits, others = self.digits(position)[:, None], np.maximum(self.sizes - 1, 1)[:, None]
        spacing = np.maximum(others // count, 1)
        shifts = 1 + (rng.integers(others) + np.arange(count) * spacing) % others
        changes = (digits + shifts) % self.sizes[:, None] - digits
        return np.asarray(changes[:, :, None] * self.units[:, None])
