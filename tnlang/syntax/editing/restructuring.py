"""Taking out the statements of a spec that no longer hold, and writing in what replaces them.

A declaration has a place: `2k + 1` is that of top-level statement `k`, and `2k` the gap before it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tnlang.errors import Span
from tnlang.ir import (
    Computed,
    Index,
    Input,
    Names,
    Network,
    Node,
    Random,
    Size,
    Tie,
    names_in,
    printer,
    sizes_in,
)
from tnlang.ir.graph import Part
from tnlang.syntax import tree
from tnlang.syntax.checking import Spec
from tnlang.syntax.editing.edits import COMMENT, Edit, edited, line_end_of
from tnlang.syntax.editing.links import Links, parts_of
from tnlang.syntax.expansion import Expansion
from tnlang.syntax.limits import Budget

_SEPARATOR = re.compile(r"[^\S\r\n]*(;[^\S\r\n]*)?")
_REST_OF_LINE = re.compile(r"([^\S\r\n]|;)*(#[^\r\n]*)?(?![^\r\n])")
_END_OF_LINE = re.compile(r"\r\n?|\n|\Z")


def differences(old: Network, new: Network) -> set[str]:
    """The names whose declarations differ, with "output" and "scale" if those do."""
    before = {**parts_of(old), "output": old.output, "scale": old.scale}
    after = {**parts_of(new), "output": new.output, "scale": new.scale}
    return {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}


def restructured(spec: Spec, net: Network, changed: set[str]) -> str:
    """The spec with each statement that declares a changed name replaced by the parts of `net`."""
    links = Links(spec)
    while True:
        restructuring = _Restructuring(spec, links, net, changed)
        needed = {
            name for loose in restructuring.loose for name in _needs(restructuring.new[loose])
        }
        if (more := links.dragged(restructuring.moved | changed, needed)) <= changed:
            return restructuring.text()
        changed = changed | more


def _needs(part: Part) -> list[str]:
    """The names that must be declared before this part."""
    match part:
        case Size(value=size) | Index(size=size):
            return [] if size is None else names_in(size)
        case Node(content=Tie(target)):
            return [*part.indices, target]
    return [*part.indices, *sizes_in(part.content)]


class _Restructuring:
    def __init__(self, spec: Spec, links: Links, net: Network, changed: set[str]) -> None:
        self.spec, self.net, self.changed = spec, net, changed
        self.old, self.new = parts_of(links.net), parts_of(net)
        self.names_at = links.names_at
        self.line_end = line_end_of(spec.text)
        self.variables = printer.loop_variables(Names([*self.new, *spec.expansion.scope.declared]))
        self.dropped: set[Span] = set()  # of the statements that go
        self.moved: set[str] = set()  # what those declared
        self.places: dict[str, int] = {}
        self.added = self.new.keys() - (self.old.keys() - (changed & links.made_by_joining))
        self.loose = set(self.added)  # parts that no kept statement declares
        self.contents: dict[str, str] = {}  # what the author wrote after the axes of loose nodes
        for number, statement in enumerate(spec.statements):
            self._take_apart(statement, 2 * number + 1)
        self._place_new_parts()

    def _names(self, statement: tree.Statement) -> list[str]:
        if isinstance(statement, tree.Output):
            return ["output"]
        if isinstance(statement, tree.Setting):
            return [statement.keyword] if statement.keyword == "scale" else []
        return [name for p in tree.declared_by(statement) for name in self.names_at[p.span]]

    def _take_apart(self, top: tree.Statement, place: int) -> None:
        """Drop what has changed. Its sizes and indices then go before a loop, its nodes after."""
        inside = list(tree.walk([top]))
        declared = {name for statement in inside for name in self._names(statement)}
        moved: set[str] = set()
        moving = declared & self.changed
        while moving:
            for statement in inside:
                if not moving.isdisjoint(names := self._names(statement)):
                    self.dropped.add(statement.span)
                    self._keep_content(statement, inside)
                    moved.update(names)
            moving = {name for name in self._dragged(declared, moved) if name in declared} - moved
        for statement in reversed(inside):
            body = tree.inside(statement)
            if body and all(inner.span in self.dropped for inner in body):
                self.dropped.add(statement.span)
        self.moved |= moved
        self.loose |= moved & self.new.keys()
        for name in declared & self.new.keys():
            stays = name not in moved or top.span in self.dropped
            self.places[name] = place + (0 if stays else 1 if name in self.net.node_by_name else -1)

    def _dragged(self, declared: set[str], moved: set[str]) -> Iterator[str]:
        """What has to leave a loop too, in order to stay on the right side of `moved`."""
        for name in declared & self.new.keys():
            part = self.new[name]
            if not isinstance(part, Node) and name in moved:
                yield from _needs(part)
            elif isinstance(part, Node) and getattr(part.content, "target", None) in moved:
                yield name

    def _keep_content(self, statement: tree.Statement, inside: Sequence[tree.Statement]) -> None:
        """Note a node's constant or law as it is written, if that holds outside its loops too."""
        if not isinstance(statement, tree.NodeStatement) or statement.content is None:
            return
        span = statement.content.span
        written = self.spec.text[span.start : span.end]
        local = {loop.variable.name for loop in inside if isinstance(loop, tree.Loop)}
        lets = [s for s in inside if isinstance(s, tree.Definition) and s.keyword == "let"]
        local.update(pattern.name for let in lets for pattern in tree.declared_by(let))
        if "#" in written or not local.isdisjoint(re.findall(r"\w+", written)):
            return
        text = f" {'~' if statement.is_random else '='} {written}"
        for name in self._names(statement):
            old, new = self.spec.expansion.nodes.get(name), self.net.node_by_name.get(name)
            if old is None or new is None or isinstance(old.content, Input | Tie):
                continue
            if old == new if isinstance(old.content, Computed) else old.content == new.content:
                self.contents[name] = re.sub(r"\r\n?", "\n", text)

    def _place_new_parts(self) -> None:
        """Put each new part after the one before it, then move parts to where their uses allow."""
        first = 2 * len(self.spec.statements)
        for kind in (self.net.nodes, self.net.indices, self.net.sizes):
            known = next((part.name for part in kind if part.name in self.places), None)
            place = first = (
                self.places[known] - (known not in self.loose) if known else first // 2 * 2
            )
            for part in kind:
                place = self.places.setdefault(part.name, place) + (part.name not in self.loose)
        for part in reversed(self.new.values()):
            for name in self.added.intersection(_needs(part)):
                self.places[name] = min(self.places[name], self.places[part.name] // 2 * 2)
        for name, part in self.new.items():
            for need in _needs(part) if name in self.loose else ():
                earliest = self.places[need] + (need not in self.loose)
                self.places[name] = max(self.places[name], earliest)

    def text(self) -> str:
        statements = self.spec.statements
        by_place = defaultdict(list)
        for name, part in self.new.items():
            if name in self.loose:
                by_place[self.places[name]].append(part)
        lines = defaultdict(list, {at: self._lines(parts, at) for at, parts in by_place.items()})
        self._add_settings(lines)
        start = statements[0].span.start
        edits = [Edit(start, start, self._joined([*lines[0], ""]))]
        for number, statement in enumerate(statements):
            edits += self._edits(statement, lines[2 * number + 1], lines[2 * number + 2])
        return edited(self.spec.text, edits)

    def _lines(self, parts: Sequence[Part], place: int) -> list[str]:
        nodes = [part for part in parts if isinstance(part, Node)]
        seeds = [node.content.seed for node in nodes if isinstance(node.content, Random)]
        seed = self._seed_at(place) if seeds else 0
        contents = {
            node.name: self.contents.get(node.name) or printer.content_text(node, self.net)
            for node in nodes
        }
        return [
            *printer.size_lines([part for part in parts if isinstance(part, Size)]),
            *printer.index_lines(
                [part for part in parts if isinstance(part, Index)], self.variables
            ),
            *printer.node_lines(nodes, self.variables, contents, seed),
            *([f"seed {seed}"] if seeds and seeds[-1] != seed else []),
        ]

    def _seed_at(self, place: int) -> int:
        expansion = Expansion(self.spec.expansion.networks, Budget.full())
        expansion.run(self.spec.statements[: place // 2])
        return expansion.seed

    def _add_settings(self, lines: dict[int, list[str]]) -> None:
        """Write a changed scale or output last, where all that it names is declared."""
        end = 2 * len(self.spec.statements)
        if "scale" in self.changed:
            lines[end] += [f"scale {printer.expression_text(factor)}" for factor in self.net.scale]
        if "output" in self.changed and self.net.output:
            lines[end].append(f"output {printer.axes_text(self.net.output)}")

    def _edits(self, statement: tree.Statement, here: list[str], after: list[str]) -> list[Edit]:
        """Write the lines that take a statement's place, and those that follow it."""
        text, (_, _, start, end) = self.spec.text, statement.span
        if statement.span not in self.dropped:
            body = tree.inside(statement)
            edits = [edit for inner in body for edit in self._edits(inner, [], [])]
        elif lines := here + after:
            # A comment at the end of the line stays with the first of the new statements.
            first, *after = lines
            edits = [Edit(start, end, self._joined([*COMMENT.findall(text, start, end), first]))]
        else:
            return [self._removal(statement.span)]
        if after:
            rest = _REST_OF_LINE.match(text, end)
            at = rest.end() if rest else end
            edits.append(Edit(at, at, self._joined(["", *after])))
        return edits

    def _removal(self, span: Span) -> Edit:
        """Take a statement out, but for its comments, and its line too if that is left empty."""
        text = self.spec.text
        comments = COMMENT.findall(text, span.start, span.end)
        end = _SEPARATOR.match(text, span.end).end()  # type: ignore[union-attr]
        line_start = span.start - span.column + 1
        line_end = _END_OF_LINE.match(text, end)
        if line_end and not comments and not text[line_start : span.start].strip():
            return Edit(line_start, line_end.end(), "")
        return Edit(span.start, end, self._joined([*comments, ""]))

    def _joined(self, lines: Sequence[str]) -> str:
        return "\n".join(lines).replace("\n", self.line_end)
