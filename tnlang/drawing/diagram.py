"""What the diagram of a network shows, before anything has a place."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Literal, NamedTuple

from tnlang.errors import LimitError
from tnlang.ir import Input, Network, Node, Random, Tie, evaluate
from tnlang.ir.printer import expression_text

_MOST_VERTICES = 2_000
_MOST_WIRES = 5_000
_LONGEST_TEXT = 40

Kind = Literal["input", "constant", "random", "dot"]


class Vertex(NamedTuple):
    """A node, or the dot where the ends of a hyperedge or of a shared leg meet."""

    kind: Kind
    text: str = ""
    is_tied: bool = False


class Link(NamedTuple):
    """A line between two vertices, given by number."""

    start: int
    end: int
    text: str = ""


class Stub(NamedTuple):
    """What hangs on one vertex: a leg, the loop of a trace, or the bare label of a hyperedge."""

    vertex: int
    kind: Literal["leg", "loop", "label"]
    text: str


class Diagram(NamedTuple):
    vertices: list[Vertex]
    links: list[Link]
    stubs: list[Stub]
    caption: str = ""


def diagram_of(net: Network) -> Diagram:
    number = {node.name: position for position, node in enumerate(net.nodes)}
    vertices = [_vertex(net, node) for node in net.nodes]
    links: list[Link] = []
    stubs: list[Stub] = []
    for index in net.indices:
        ends = [number[name] for name in net.ends[index.name]]
        size = _shortened(str(net.extents[index.name] or index.size))
        text = f"{_shortened(index.name)}: {size}"
        if index.kind == "edge" and ends[0] == ends[1]:
            stubs.append(Stub(ends[0], "loop", size))
        elif index.kind == "edge":
            links.append(Link(ends[0], ends[1], size))
        elif index.kind == "leg" and len(ends) == 1:
            stubs.append(Stub(ends[0], "leg", text))
        else:
            links += [Link(end, len(vertices)) for end in ends]
            stubs.append(Stub(len(vertices), "leg" if index.kind == "leg" else "label", text))
            vertices.append(Vertex("dot"))
    wires = len(links) + sum(stub.kind != "label" for stub in stubs)
    if len(vertices) > _MOST_VERTICES or wires > _MOST_WIRES:
        raise LimitError(
            f"a diagram holds at most {_MOST_VERTICES:,} nodes and dots and {_MOST_WIRES:,} lines, "
            f"but this one needs {len(vertices):,} and {wires:,}"
        )
    return Diagram(vertices, links, stubs, _scale_caption(net))


def _vertex(net: Network, node: Node) -> Vertex:
    name, content = _shortened(node.name), node.content
    if isinstance(content, Tie):
        kind = _vertex(net, net.node_by_name[content.target]).kind
        target = _shortened(content.target)
        source = f"conj({target})" if content.conjugate else target
        return Vertex(kind, f"{name}\n= {source}", is_tied=True)
    if isinstance(content, Input):
        return Vertex("input", f"conj({name})" if content.conjugate else name)
    return Vertex("random" if isinstance(content, Random) else "constant", name)


def _shortened(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}…{text[-half:]}"


def _scale_caption(net: Network) -> str:
    """The scale's value, or its factors as written where no float holds that."""
    factors = [evaluate(factor, net.size_values) for factor in net.scale]
    if None not in factors:
        with suppress(OverflowError):
            scale = math.prod(factors, start=1.0)
            if 0 < abs(scale) < math.inf:
                return "" if scale == 1 else f"scale {scale:.4g}"
    return _shortened("; ".join(f"scale {expression_text(factor)}" for factor in net.scale))
