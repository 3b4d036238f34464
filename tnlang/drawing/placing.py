"""Giving every line and label of a diagram a place where it touches nothing else.

Nodes and text have fixed sizes. Each line and label takes the first clear place from a short list,
and while some find none, the layout is stretched.
"""

from __future__ import annotations

import cmath
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from tnlang.drawing.clashes import Box, Points, Sheet, first_clear
from tnlang.drawing.diagram import Diagram, Link, Stub, Vertex
from tnlang.drawing.layout import Arrangement, connected_parts, lay_out
from tnlang.drawing.scene import Scene, side_by_side

NODE_FONT_SIZE = 10
LABEL_FONT_SIZE = 8

# Gives half the width and height of a text at a font size.
Measure = Callable[[str, float], complex]
T = TypeVar("T")

_NODE_RADIUS = 13.0
_DOT_RADIUS = 3.0
_FREE_LINK_LENGTH = 28.0
_LEG_LENGTH = 16.0
_LOOP_LENGTH = 24.0
_PARALLEL_GAP = 16.0
_STRETCH = 1.18
_MOST_STRETCHES = 12
_WIRES_PER_EFFORT = 3_000
_HOPELESS_CLASHES = 1_000
_CURVE = np.linspace(0, 1, 21)
_PLACES_ALONG_LINK = (0.5, 0.4, 0.6, 0.3, 0.7, 0.45, 0.55, 0.35, 0.65, 0.25, 0.75, 0.2, 0.8)
_ROW_DIRECTIONS = (-1j, 1j, *(cmath.rect(1, math.radians(a)) for a in (-135, 45, -45, 135)))


def place(diagram: Diagram, measure: Measure) -> Scene:
    effort = _WIRES_PER_EFFORT // (len(diagram.links) + len(diagram.stubs) + 1)
    attempts = min(max(effort, 2), _MOST_STRETCHES)
    return side_by_side([_place_part(part, measure, attempts) for part in connected_parts(diagram)])


def _place_part(diagram: Diagram, measure: Measure, attempts: int) -> Scene:
    layout = lay_out(diagram)
    halves = [_half_size(vertex, measure) for vertex in diagram.vertices]
    unit = _least_unit(diagram, layout.points, halves, measure)
    growth = max(_STRETCH, 2 ** (1 / attempts))  # few attempts take longer strides

    def drafts() -> Iterator[_Draft]:
        for attempt in range(attempts):
            yield (draft := _Draft(diagram, layout, halves, measure, unit, growth**attempt))
            if draft.clashes > _HOPELESS_CLASHES:
                return

    return first_clear(drafts(), lambda draft: draft.clashes)[0].scene()


def _half_size(vertex: Vertex, measure: Measure) -> complex:
    if vertex.kind == "dot":
        return _DOT_RADIUS * (1 + 1j)
    text = measure(vertex.text, NODE_FONT_SIZE)
    height = max(text.imag + 4, _NODE_RADIUS)
    return complex(max(text.real + height / 2 - 2, height), height)


def _least_unit(diagram: Diagram, points: Points, halves: list[complex], measure: Measure) -> float:
    """The scale at which no two vertices touch, and most links have room for their labels."""
    apart = points[:, None] - points
    needed = np.add.outer(halves, halves) + (8 + 8j)
    closeness = np.maximum(abs(apart.real) / needed.real, abs(apart.imag) / needed.imag)
    np.fill_diagonal(closeness, np.inf)
    units = []
    for start, end, text in diagram.links:
        step = complex(apart[start, end])
        taken = halves[start] + halves[end] + 2 * measure(text, LABEL_FONT_SIZE)
        units.append((Box(0, taken).reach(step / abs(step)) + _FREE_LINK_LENGTH) / abs(step))
    return max(1 / closeness.min(), float(np.quantile(units or [0], 0.9)))


class _Draft:
    """One attempt to place a connected diagram at a given scale."""

    def __init__(
        self,
        diagram: Diagram,
        layout: Arrangement,
        halves: list[complex],
        measure: Measure,
        unit: float,
        stretch: float,
    ) -> None:
        self.diagram = diagram
        self.measure = measure
        self.sheet = Sheet()
        self.texts: list[str] = []
        self.clashes = 0
        # The directions in which lines leave each vertex.
        self.taken: list[list[complex]] = [[] for _ in diagram.vertices]
        for point, half in zip((layout.points * unit * stretch).tolist(), halves, strict=True):
            self.sheet.add_box(Box(point, half))

        bundles = defaultdict(list)
        for link in diagram.links:
            bundles[min(link.start, link.end), max(link.start, link.end)].append(link)
        for (start, end), bundle in bundles.items():
            self._add_bundle(start, end, len(bundle), math.sqrt(stretch))
        self._add_stubs(layout.has_rows, stretch)
        for line, link in enumerate(link for bundle in bundles.values() for link in bundle):
            if link.text:
                self._add_link_label(line, link)

    def scene(self) -> Scene:
        boxes, count = self.sheet.boxes, len(self.diagram.vertices)
        vertices = list(zip(self.diagram.vertices, boxes[:count], strict=True))
        labels = list(zip(self.texts, boxes[count:], strict=True))
        return Scene(vertices, self.sheet.lines, labels, self.sheet.bounds())

    def _is_dot(self, vertex: int) -> bool:
        return self.diagram.vertices[vertex].kind == "dot"

    def _choose(self, options: Iterable[T], clashes: Callable[[T], int]) -> T:
        option, count = first_clear(options, clashes)
        self.clashes += count
        return option

    def _add_label(self, text: str, box: Box) -> None:
        self.texts.append(text)
        self.sheet.add_box(box)

    def _add_bundle(self, start: int, end: int, count: int, stretch: float) -> None:
        """Draw the links between two vertices, bent around whatever stands in their way."""
        tail, head = self.sheet.boxes[start].centre, self.sheet.boxes[end].centre
        offsets = [_PARALLEL_GAP * stretch * (n - (count - 1) / 2) for n in range(count)]
        step = max(_PARALLEL_GAP, abs(head - tail) / 16)
        lines = self._choose(
            (
                [_arc(tail, head, offset + bend * step) for offset in offsets]
                for bend in (0, 1, -1, 2, -2, 3, -3)
            ),
            lambda lines: sum(self.sheet.clashes_of_line(line, {start, end}) for line in lines),
        )
        for line in lines:
            self.sheet.add_line(line)
            self.taken[start].append(_unit(line[1] - tail))
            self.taken[end].append(_unit(line[-2] - head))

    def _add_link_label(self, line: int, link: Link) -> None:
        points = self.sheet.lines[line]
        half = self.measure(link.text, LABEL_FONT_SIZE)
        along = np.interp(_PLACES_ALONG_LINK, np.linspace(0, 1, len(points)), points)
        boxes = (Box(centre, half) for centre in along.tolist())
        self._add_label(
            link.text,
            self._choose(boxes, lambda box: self.sheet.clashes_of_box(box, own_line=line)),
        )

    def _add_stubs(self, has_rows: bool, stretch: float) -> None:
        by_vertex = defaultdict(list)
        for stub in self.diagram.stubs:
            by_vertex[stub.vertex].append(stub)
        nodes = [v for v in by_vertex if not self._is_dot(v)]
        shared = sorted(
            _ROW_DIRECTIONS if has_rows else (),
            key=lambda way: sum(not _is_free(way, self.taken[vertex]) for vertex in nodes),
        )
        for vertex, stubs in by_vertex.items():
            directions = [way for way in shared if _is_free(way, self.taken[vertex])]
            if len(directions) < len(stubs) or self._is_dot(vertex):
                directions = _fill_gaps(self.taken[vertex], len(stubs))
            # More room between the vertices does not help a crowd on one of them.
            lengthening = max(1, len(stubs) / 4 * stretch) if len(stubs) > 2 else 1
            for stub, direction in zip(stubs, directions, strict=False):
                self._add_stub(stub, direction, lengthening)

    def _add_stub(self, stub: Stub, direction: complex, lengthening: float) -> None:
        def clashes(option: tuple[Points | None, Box]) -> int:
            line, box = option
            crossed = 0 if line is None else self.sheet.clashes_of_line(line, {stub.vertex})
            return crossed + self.sheet.clashes_of_box(box, own_box=stub.vertex)

        line, box = self._choose(self._stub_options(stub, direction, lengthening), clashes)
        if line is not None:
            self.sheet.add_line(line)
            self.taken[stub.vertex].append(_unit(box.centre - line[0]))
        self._add_label(stub.text, box)

    def _stub_options(
        self, stub: Stub, direction: complex, lengthening: float
    ) -> Iterator[tuple[Points | None, Box]]:
        vertex = self.sheet.boxes[stub.vertex]
        half = self.measure(stub.text, LABEL_FONT_SIZE)
        length = {"leg": _LEG_LENGTH, "loop": _LOOP_LENGTH, "label": 1.0}[stub.kind] * lengthening
        turned = [direction * cmath.rect(1, math.radians(a)) for a in (20, -20, 45, -45)]
        for way in [direction, *(w for w in turned if _is_free(w, self.taken[stub.vertex]))]:
            for extra in (0, 6, 14, 24) if self._is_dot(stub.vertex) else (0,):
                tip = vertex.centre + way * (vertex.reach(way) + length + extra)
                label = Box(tip + way * Box(0, half + (3 + 3j)).reach(way), half)
                if stub.kind == "loop":
                    yield _loop(vertex.centre, tip), label
                else:
                    yield np.array([vertex.centre, tip]) if stub.kind == "leg" else None, label


def _unit(vector: complex) -> complex:
    return complex(vector / abs(vector))


def _is_free(direction: complex, taken: list[complex]) -> bool:
    return all(abs(direction - other) > 0.5 for other in taken)


def _fill_gaps(taken: list[complex], count: int) -> list[complex]:
    """Directions for more lines from a vertex, spread over the widest gaps between its others."""
    if not taken:
        first = -1j if count % 2 else -1
        return [first * cmath.rect(1, -math.tau * n / count) for n in range(count)]
    starts = sorted(cmath.phase(direction) for direction in taken)
    widths = np.diff([*starts, starts[0] + math.tau]).round(3).tolist()
    shares = [0] * len(starts)
    for _ in range(count):
        shares[max(range(len(starts)), key=lambda gap: widths[gap] / (shares[gap] + 2))] += 1
    return [
        cmath.rect(1, start + width * (share - n) / (share + 1))
        for start, width, share in zip(starts, widths, shares, strict=True)
        for n in range(share)
    ]


def _arc(tail: complex, head: complex, bulge: float) -> Points:
    if bulge == 0:
        return np.array([tail, head])
    sideways = 1j * _unit(head - tail) * bulge
    return tail + (head - tail) * _CURVE + 4 * _CURVE * (1 - _CURVE) * sideways


def _loop(centre: complex, tip: complex) -> Points:
    """A petal from the centre of a vertex out to `tip` and back."""
    angles = np.linspace(0, math.pi, 41)
    width = 0.45 * _LOOP_LENGTH * _unit(tip - centre)
    return centre + (tip - centre) * np.sin(angles) + 1j * width * np.sin(2 * angles)
