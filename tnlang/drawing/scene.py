"""A diagram whose parts all have their places."""

from __future__ import annotations

import math
from typing import NamedTuple

from tnlang.drawing.clashes import Box, Points
from tnlang.drawing.diagram import Vertex

_PART_GAP = 24.0


class Scene(NamedTuple):
    """All that is painted, in points, within `bounds`."""

    vertices: list[tuple[Vertex, Box]]
    lines: list[Points]
    labels: list[tuple[str, Box]]
    bounds: Box


def side_by_side(scenes: list[Scene]) -> Scene:
    """Set loose parts in rows, like words on a page."""
    sizes = [2 * scene.bounds.half + _PART_GAP * (1 + 1j) for scene in scenes]
    area = sum(size.real * size.imag for size in sizes)
    page_width = max(500, 1.5 * math.sqrt(area), *(size.real for size in sizes))
    rows: list[list[int]] = [[]]
    for number, size in enumerate(sizes):
        if sum(sizes[other].real for other in rows[-1]) + size.real > page_width:
            rows.append([])
        rows[-1].append(number)

    vertices, lines, labels = [], [], []
    right = top = 0.0
    for row in rows:
        left, height = 0.0, max(sizes[number].imag for number in row)
        for number in row:
            scene = scenes[number]
            shift = complex(left + sizes[number].real / 2, top - height / 2) - scene.bounds.centre
            vertices += [(vertex, Box(at + shift, half)) for vertex, (at, half) in scene.vertices]
            labels += [(text, Box(at + shift, half)) for text, (at, half) in scene.labels]
            lines += [line + shift for line in scene.lines]
            left += sizes[number].real
        right, top = max(right, left), top - height
    return Scene(vertices, lines, labels, Box(complex(right, top) / 2, complex(right, -top) / 2))
