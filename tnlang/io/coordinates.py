"""A list of a tensor's entries, as a file gives it."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from tnlang.errors import DataError
from tnlang.io.guards import check_fits_memory


class Coordinates(NamedTuple):
    """`indices` has shape (count, order) and counts from 0.

    `unlisted` is what the file says of the other entries, if anything. Unless `is_sized`, it
    gives no shape either.
    """

    indices: np.ndarray
    values: np.ndarray
    shape: tuple[int, ...]
    unlisted: Literal["zero"] | None = None
    is_sized: bool = True

    @property
    def is_complete(self) -> bool:
        """Whether every position is listed, and listed once."""
        count = len(self.values)
        return count == math.prod(self.shape) and count == len(np.unique(self._flat()))

    def _flat(self) -> np.ndarray:
        return np.ravel_multi_index(tuple(self.indices.T), self.shape)

    def to_dense(self) -> np.ndarray:
        """The array that is zero at every other position."""
        check_fits_memory(self.shape, self.values.itemsize)
        dense = np.zeros(self.shape, self.values.dtype)
        flat = self._flat()
        _, first, counts = np.unique(flat, return_index=True, return_counts=True)
        if counts.max(initial=0) > 1:
            position = (self.indices[first[counts.argmax()]] + 1).tolist()
            raise DataError(
                f"position {tuple(position)}, counting from 1, is listed {counts.max()} times"
            )
        dense.reshape(-1)[flat] = self.values
        return dense
