"""Coordinate lists (.tns): one entry a line, its positions counted from 1 and then its value."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tnlang.errors import DataError
from tnlang.io.guards import check_fits_memory

_LAST_POSITION = 2**53 - 1  # positions are read as floats
_ENCODING = "utf-8-sig"


class Coordinates(NamedTuple):
    """Some entries of a tensor. `indices` has shape (count, order) and counts from 0."""

    indices: np.ndarray
    values: np.ndarray
    shape: tuple[int, ...]

    def to_dense(self) -> np.ndarray:
        """The array that is zero at every other position."""
        check_fits_memory(self.shape, self.values.itemsize)
        dense = np.zeros(self.shape)
        flat = np.ravel_multi_index(tuple(self.indices.T), self.shape)
        _, first, counts = np.unique(flat, return_index=True, return_counts=True)
        if counts.max() > 1:
            position = (self.indices[first[counts.argmax()]] + 1).tolist()
            raise DataError(f"position {tuple(position)} is listed {counts.max()} times")
        dense.reshape(-1)[flat] = self.values
        return dense


def read_tns(path: Path, wanted: Sequence[int | None] | None) -> Coordinates:
    """The file gives no shape: a size is the wanted one, or the last position if that is more."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about a file with no entries
            table = np.loadtxt(path, ndmin=2, encoding=_ENCODING)
    except ValueError:
        raise DataError(_first_fault(path)) from None
    positions = table[:, :-1]
    in_range = positions.size and positions.min() >= 1 and positions.max() <= _LAST_POSITION
    if not in_range or (np.rint(positions) != positions).any() or not np.isfinite(table).all():
        raise DataError(_first_fault(path))
    indices = positions.astype(np.int64) - 1
    shape = (indices.max(axis=0) + 1).tolist()
    if wanted is not None and len(wanted) == len(shape):
        shape = [max(size, want or 0) for size, want in zip(shape, wanted, strict=True)]
    return Coordinates(indices, table[:, -1].copy(), tuple(shape))


def _first_fault(path: Path) -> str:
    """Go through a file that failed, slowly, for the line to blame."""
    first = None
    for number, words in _entries(path):
        first = first or (number, len(words))
        if fault := _entry_fault(words):
            return f"line {number}: {fault}"
        if len(words) != first[1]:
            return f"line {number} has {len(words)} numbers, but line {first[0]} has {first[1]}"
    return "it has no entries" if first is None else "it is not a list of plain numbers"


def _entries(path: Path) -> Iterator[tuple[int, list[str]]]:
    with path.open(encoding=_ENCODING) as file:
        for number, line in enumerate(file, 1):
            if words := line.partition("#")[0].split():
                yield number, words


def _entry_fault(words: list[str]) -> str | None:
    numbers = []
    for word in words:
        try:
            numbers.append(float(word))
        except ValueError:
            return f"{word[:40]!r} is not a number; spaces or tabs separate the numbers of an entry"
    if len(numbers) < 2:
        return "an entry needs its positions and then its value"
    for word, position in zip(words[:-1], numbers, strict=False):
        if not 1 <= position <= _LAST_POSITION or position != math.floor(position):
            return f"positions are whole numbers that count from 1, not {word[:40]}"
    return None if math.isfinite(numbers[-1]) else f"the value {words[-1][:40]} is not finite"
