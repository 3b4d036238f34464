"""Putting each named network in the place of the node that holds it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tnlang import ir
from tnlang.errors import Problem, Span
from tnlang.ir.draft import Draft
from tnlang.ir.expressions import replace_names
from tnlang.ir.joining import meet
from tnlang.ir.renaming import conjugate_content, conjugate_factor, is_conjugated, renamed
from tnlang.syntax.instances import Body


class Origin(NamedTuple):
    """Where a part of the flat graph comes from, if not from the spec's own statements."""

    node: str  # of the spec's own, which holds the network
    body: Body
    name: str  # in that body


class Flat(NamedTuple):
    net: ir.Network
    origins: Mapping[str, Origin] = {}
    problems: tuple[Problem, ...] = ()


def flattened(top: Body) -> Flat:
    return _Flattening(top).result() if top.instances else Flat(top.net)


class _Copy(NamedTuple):
    """One occurrence of a body."""

    body: Body
    prefix: str
    original: str  # the prefix of the occurrence that has the arrays
    conjugate: bool
    holder: str
    span: Span | None


class _Flattening:
    """Names each part once, from the top down, so that the time is linear at any depth."""

    def __init__(self, top: Body) -> None:
        self.top, self.names = top, ir.Names(top.net.names)
        self.sizes, self.indices = list(top.net.sizes), list(top.net.indices)
        self.nodes: list[ir.Node] = []
        self.scale = list(top.net.scale)
        self.joins: list[tuple[tuple[str, ...], tuple[str, ...]]] = []
        self.origins: dict[str, Origin] = {}
        self.problems: dict[Span | None, Problem] = {}
        self.size_names: dict[str, dict[str, Any]] = {"": {}}  # for each prefix
        self.mirrored: set[str] = set()  # constants that hold the conjugate of what was written

    def result(self) -> Flat:
        self._add_nodes(_Copy(self.top, "", "", False, "", None), self.top.net)
        if self.problems:
            return Flat(self.top.net, {}, tuple(self.problems.values()))
        output = self.top.net.output
        parts = tuple(self.sizes), tuple(self.indices), tuple(self.nodes)
        draft = Draft(ir.Network(*parts, output, tuple(self.scale)))
        for axis, legs in self.joins:
            if len(legs) == 1:  # which holds whatever values the sizes may take
                draft.successors[legs[0]] = draft.resolve(axis)
            else:
                meet(draft, (axis,), (legs,), ())
        return Flat(draft.finish(output), self.origins)

    def _add_nodes(self, copy: _Copy, net: ir.Network) -> None:
        """`net` is the body under its names in the flat graph."""
        for written, node in zip(copy.body.net.nodes, net.nodes, strict=True):
            is_tie = isinstance(written.content, ir.Tie)
            source = written.content.target if is_tie else written.name  # type: ignore[union-attr]
            conjugate = copy.conjugate != is_conjugated(written.content)
            if instance := copy.body.instances.get(source):
                inner = _Copy(
                    instance.body,
                    f"{node.name}_",
                    f"{copy.original}{source}_",
                    conjugate != instance.conjugate,
                    copy.holder or node.name,
                    node.span,
                )
                outside = self.size_names[copy.original]
                sizes = {name: replace_names(s, outside) for name, s in instance.sizes.items()}
                self._add_copy(inner, sizes, node.axes)
                continue
            content = node.content
            if is_tie or copy.prefix != copy.original:
                target = copy.original + source
                content = ir.Tie(target, conjugate != (target in self.mirrored))
            elif copy.conjugate:
                content = conjugate_content(content)
                if not isinstance(content, ir.Input):
                    self.mirrored.add(node.name)
            span = node.span if copy.body.definition or not copy.prefix else copy.span
            self.nodes.append(ir.Node(node.name, node.axes, content, span))

    def _add_copy(self, copy: _Copy, given: dict[str, Any], axes: ir.Axes) -> None:
        written, is_original = copy.body.net, copy.prefix == copy.original
        own = [size.name for size in written.sizes if size.name not in given] * is_original
        names = self.names.claim_all(
            [*written.node_by_name, *own, *written.index_by_name], copy.prefix
        )
        for name in written.node_by_name:
            if names[name] != copy.prefix + name:
                message = (
                    f"a node of this network would be named '{copy.prefix}{name}', which is taken"
                )
                self.problems.setdefault(copy.span, Problem(message, copy.span))
                return
        self.origins |= {new: Origin(copy.holder, copy.body, old) for old, new in names.items()}
        if is_original:
            self.size_names[copy.prefix] = given | {name: names[name] for name in own}
        if copy.conjugate and written.scale:
            scale = tuple([conjugate_factor(factor, written) for factor in written.scale])
            written = replace(written, scale=scale)
        net = renamed(written, self.size_names.get(copy.original, {}) | names)
        self.sizes += [
            new for old, new in zip(written.sizes, net.sizes, strict=True) if old.name in names
        ]
        self.indices += net.indices
        self.scale += net.scale
        self.joins += zip(axes, net.output, strict=True)
        self._add_nodes(copy, net)
