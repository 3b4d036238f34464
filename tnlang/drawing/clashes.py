"""A sheet of paper that knows what is on it, so that new lines and labels can keep clear.

Lengths are in points. A line is an array of the places that it runs through.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

# A place is a complex number, so that turning is multiplying.
Points = NDArray[np.complex128]
T = TypeVar("T")

_CLEARANCE = 2.5 + 2.5j
# Two labels side by side need more room, or they read as one.
_WORD_GAP = 7


class Box(NamedTuple):
    """An upright rectangle; `half` leads from its centre to its upper right corner."""

    centre: complex
    half: complex

    def reach(self, direction: complex) -> float:
        """The distance from the centre to the border, along a direction of length 1."""
        return 1 / max(abs(direction.real) / self.half.real, abs(direction.imag) / self.half.imag)


class _Rows:
    """Pairs of complex numbers in an array that grows cheaply."""

    def __init__(self) -> None:
        self._store = np.empty((2, 64), complex)
        self._count = 0

    def extend(self, first: Points | list[complex], second: Points | list[complex]) -> None:
        start, self._count = self._count, self._count + len(first)
        if self._count > self._store.shape[1]:
            self._store = np.pad(self._store, [(0, 0), (0, self._count)])
        self._store[:, start : self._count] = first, second

    def near(self, centre: complex, half: complex) -> NDArray[np.intp]:
        """The rows, read as centre and half diagonal, whose rectangles meet the given one."""
        centres, halves = self._store[:, : self._count]
        rows = np.flatnonzero(abs(centres.real - centre.real) <= abs(halves.real) + half.real)
        return rows[abs(centres.imag[rows] - centre.imag) <= abs(halves.imag[rows]) + half.imag]

    def __getitem__(self, rows: NDArray[np.intp]) -> Points:
        return self._store[:, rows]


class Sheet:
    """Boxes and lines, each numbered in the order of arrival."""

    def __init__(self) -> None:
        self.boxes: list[Box] = []
        self.lines: list[Points] = []
        self._boxes = _Rows()
        self._segments = _Rows()
        self._line_of_segment: list[int] = []

    def add_box(self, box: Box) -> None:
        self.boxes.append(box)
        self._boxes.extend([box.centre], [box.half])

    def add_line(self, line: Points) -> None:
        self._line_of_segment += [len(self.lines)] * (len(line) - 1)
        self.lines.append(line)
        self._segments.extend(*_segments(line))

    def clashes_of_box(
        self, box: Box, own_line: int | None = None, own_box: int | None = None
    ) -> int:
        """How many boxes and lines a new box would touch, other than the one that it labels."""
        half = box.half + _CLEARANCE
        rows = self._segments.near(box.centre, half)
        middles, arms = self._segments[rows]
        hit = rows[_passes_through(middles - box.centre, arms, half)]
        lines = {self._line_of_segment[row] for row in hit} - {own_line}
        boxes = set(self._boxes.near(box.centre, half + _WORD_GAP).tolist()) - {own_box}
        return len(boxes) + len(lines)

    def clashes_of_line(self, line: Points, own_boxes: set[int]) -> int:
        """How many boxes a new line would touch, other than those that it joins."""
        around = bounds(line)
        rows = self._boxes.near(around.centre, around.half + 2 * _CLEARANCE)
        centres, halves = self._boxes[rows][..., None]
        middles, arms = _segments(line)
        hit = _passes_through(middles - centres, arms, halves + 2 * _CLEARANCE).any(axis=1)
        return len(set(rows[hit].tolist()) - own_boxes)

    def bounds(self) -> Box:
        corners = [[box.centre - box.half, box.centre + box.half] for box in self.boxes]
        return bounds(np.concatenate([*corners, *self.lines]))


def first_clear(options: Iterable[T], clashes: Callable[[T], int]) -> tuple[T, int]:
    """The first option with no clash, or else the one with the fewest."""
    rated = []
    for option in options:
        rated.append((option, clashes(option)))
        if rated[-1][1] == 0:
            break
    return min(rated, key=lambda entry: entry[1])


def bounds(points: Points) -> Box:
    low = complex(points.real.min(), points.imag.min())
    high = complex(points.real.max(), points.imag.max())
    return Box((low + high) / 2, (high - low) / 2)


def _segments(line: Points) -> tuple[Points, Points]:
    """The middle of each segment, and the way from there to its end."""
    return (line[1:] + line[:-1]) / 2, (line[1:] - line[:-1]) / 2


def _passes_through(middles: Points, arms: Points, half: Points | complex) -> NDArray[np.bool_]:
    """Whether segments meet a box at the origin: no axis of either may separate the two."""
    width, height = abs(arms.real), abs(arms.imag)
    return (
        (abs(middles.real) <= half.real + width)
        & (abs(middles.imag) <= half.imag + height)
        & (abs((middles * arms.conj()).imag) <= half.real * height + half.imag * width)
    )
