"""A list of a tensor's entries, as a file gives it."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from tnlang.errors import DataError
from tnlang.io.guards import check_fits_memory


class Coordinates(NamedTuple):
    """`indices` has shape (count, order) and counts from 0.

    `unlisted` is what the file says of the other entries, if anything.
    """

    indices: np.ndarray
    values: np.ndarray
    shape: tuple[int, ...]
    unlisted: Literal["zero"] | None = None

    def to_dense(self) -> np.ndarray:
        """The array that is zero at every other position."""
        check_fits_memory(self.shape, self.values.itemsize)
        dense = np.zeros(self.shape, self.values.dtype)
        flat = np.ravel_multi_index(tuple(self.indices.T), self.shape)
        _, first, counts = np.unique(flat, return_index=True, return_counts=True)
        if counts.max(initial=0) > 1:
            position = (self.indices[first[counts.argmax()]] + 1).tolist()
            raise DataError(
                f"position {tuple(position)}, counting from 1, is listed {counts.max()} times"
            )
        dense.reshape(-1)[flat] = self.values
        return dense
