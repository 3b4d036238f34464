"""Painting a diagram with matplotlib, one unit of the axes to a point."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch, Patch, Polygon, Rectangle
from matplotlib.textpath import text_to_path

from tnlang.drawing.clashes import Box
from tnlang.drawing.diagram import Diagram, Kind, Vertex
from tnlang.drawing.picture import Picture
from tnlang.drawing.placing import LABEL_FONT_SIZE, NODE_FONT_SIZE, place
from tnlang.drawing.scene import Scene

_INK = "#22262b"
_PAPER = "white"
_FILLS = {"input": "#bcd9f5", "constant": "#dcdcdc", "random": "#fcd29f", "dot": _INK}
_POINTS_PER_INCH = 72
_LINE_SPACING = 1.2
_KEY_HEIGHT = 20


def paint(diagram: Diagram) -> Picture:
    scene = _with_key(place(diagram, _measure), diagram)
    low, high = scene.bounds.centre - scene.bounds.half, scene.bounds.centre + scene.bounds.half
    inches = (high - low) / _POINTS_PER_INCH
    picture = Picture(figsize=(inches.real, inches.imag), facecolor=_PAPER)
    picture.set_layout_engine("none")
    axes = picture.add_axes((0, 0, 1, 1), xlim=(low.real, high.real), ylim=(low.imag, high.imag))
    axes.set_axis_off()
    lines = [np.column_stack([line.real, line.imag]) for line in scene.lines]
    # Lines run from centre to centre; labels and vertices cover them.
    layers = {
        "lines": LineCollection(lines, colors=_INK, linewidths=1.1),
        "gaps": PatchCollection(
            [_rectangle(Box(at, half + 1.5)) for _, (at, half) in scene.labels],
            facecolors=_PAPER,
            linewidths=0,
        ),
        "vertices": PatchCollection(
            [_outline(vertex.kind, box) for vertex, box in scene.vertices],
            facecolors=[_FILLS[vertex.kind] for vertex, _ in scene.vertices],
            linestyles=["dashed" if vertex.is_tied else "solid" for vertex, _ in scene.vertices],
            edgecolors=_INK,
            linewidths=1.1,
        ),
    }
    for name, layer in layers.items():
        layer.set(gid=name, zorder=1, clip_on=False)
        axes.add_collection(layer, autolim=False)
    for vertex, box in scene.vertices:
        _write(axes, vertex.text, box, NODE_FONT_SIZE)
    for text, box in scene.labels:
        _write(axes, text, box, LABEL_FONT_SIZE)
    return picture


@lru_cache
def _font(size: float) -> FontProperties:
    return FontProperties(
        family=["DejaVu Sans", "sans-serif"], style="normal", weight="normal", size=size
    )


@lru_cache(maxsize=4096)
def _measure(text: str, size: float) -> complex:
    lines = text.split("\n")
    extent = text_to_path.get_text_width_height_descent
    width = max(extent(line, _font(size), ismath=False)[0] for line in lines)
    return complex(width, size * (1 + _LINE_SPACING * (len(lines) - 1))) / 2


def _write(axes: Axes, text: str, box: Box, size: float) -> None:
    lines = text.splitlines()
    for number, line in enumerate(lines):
        # Placing by the baseline keeps digits and brackets level with each other.
        rise = size * (_LINE_SPACING * ((len(lines) - 1) / 2 - number) - 0.33)
        axes.text(
            box.centre.real,
            box.centre.imag + rise,
            line,
            fontproperties=_font(size),
            color=_INK,
            horizontalalignment="center",
            verticalalignment="baseline",
            parse_math=False,
            usetex=False,
        )


def _rectangle(box: Box) -> Patch:
    corner = box.centre - box.half
    return Rectangle((corner.real, corner.imag), 2 * box.half.real, 2 * box.half.imag)


def _outline(kind: Kind, box: Box) -> Patch:
    """Shapes tell the kinds apart in black and white too: round, square and hexagonal."""
    x, y, width, height = box.centre.real, box.centre.imag, box.half.real, box.half.imag
    if kind == "constant":
        return _rectangle(box)
    if kind == "random":
        top = width - height / 2
        corners = [(width, 0), (top, height), (-top, height)]
        return Polygon([(x + s * right, y + s * up) for s in (1, -1) for right, up in corners])
    return FancyBboxPatch((x - width + height, y), 2 * (width - height), 0, f"round,pad={height}")


def _with_key(scene: Scene, diagram: Diagram) -> Scene:
    """Add a line below that names the kinds of node, unless all are inputs, and gives the scale."""
    used = {vertex.kind for vertex in diagram.vertices} - {"dot"}
    kinds: list[Kind] = [kind for kind in ("input", "constant", "random") if kind in used]
    entries: list[tuple[Kind | None, str]] = [(kind, kind) for kind in kinds if used != {"input"}]
    if diagram.caption:
        entries.append((None, diagram.caption))
    if not entries:
        return scene
    low, high = scene.bounds.centre - scene.bounds.half, scene.bounds.centre + scene.bounds.half
    vertices, labels = list(scene.vertices), list(scene.labels)
    cursor = low + complex(12, -_KEY_HEIGHT / 4)
    for kind, text in entries:
        if kind:
            vertices.append((Vertex(kind), Box(cursor + 4, 4 + 4j)))
            cursor += 12
        half = _measure(text, LABEL_FONT_SIZE)
        labels.append((text, Box(cursor + half.real, half)))
        cursor += 2 * half.real + 12
    low, high = low - 1j * _KEY_HEIGHT, complex(max(high.real, cursor.real), high.imag)
    return Scene(vertices, scene.lines, labels, Box((low + high) / 2, (high - low) / 2))
