"""One namespace: the names that a spec or a network's body has declared so far."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from typing import NamedTuple

from tnlang.errors import Problem, Span, suggestion
from tnlang.ir.names import BUILT_INS, family_of
from tnlang.syntax.arithmetic import Value
from tnlang.syntax.limits import Fault

SIZE_KINDS = ("dim", "rank")
VALUE_KINDS = ("let", *SIZE_KINDS, "parameter", "loop variable")
INDEX_KINDS = ("leg", "edge", "hyperedge")
_WITH_ARTICLE = {"let": "a value", "edge": "an edge", "array": "an array"}


class Declared(NamedTuple):
    kind: str
    span: Span


class Scope:
    def __init__(self, networks: Collection[str], outside: Container[str] = ()) -> None:
        """The names of `networks`, and those `outside` a body, only serve to explain mistakes."""
        self.networks, self.outside = networks, outside
        self.declared: dict[str, Declared] = {}
        self.values: dict[str, Value] = {}  # a size stands for itself, and so stays symbolic
        self.families: dict[str, dict[str, None]] = defaultdict(dict)  # of values, in order
        self.sizes: dict[str, int | None] = {}
        self.pinned: set[str] = set()  # sizes whose values have been taken
        self.expired: set[str] = set()  # lets from past turns of loops, which may be declared anew
        self.problems: dict[Span | None, Problem] = {}  # the first at each place
        self.broken: set[str] = set()  # families whose declaration failed

    def declare(self, name: str, kind: str, span: Span) -> None:
        if name in self.expired:
            self.expired.remove(name)
            del self.values[name]
            self.families.get(family_of(name), {}).pop(name, None)
        elif name in self.declared:
            first = self.declared[name].span
            if first == span:
                message = f"'{name}' is declared on every turn of a loop; give it a subscript"
                raise Fault(message, span)
            raise Fault(f"'{name}' is declared twice", span, ("it is first declared here", first))
        self.declared[name] = Declared(kind, span)

    def define(self, name: str, kind: str, span: Span, value: Value) -> None:
        self.declare(name, kind, span)
        self.values[name] = value
        if name.endswith("]"):
            self.families[family_of(name)][name] = None

    def unknown(self, name: str, wanted: str, kinds: Sequence[str], span: Span) -> Fault:
        """Why `name` is not one of `kinds`, which a message calls `wanted`."""
        family = family_of(name)
        if family in self.broken or span in self.problems:
            return Fault()
        if name in self.declared:
            kind, place = self.declared[name]
            what = _WITH_ARTICLE.get(kind, f"a {kind}")
            message = f"'{name}' is {what}, but {wanted} is needed here"
            if kind in INDEX_KINDS and "let" in kinds:
                message += "; an index is a position only in the content of a node that has it"
            return Fault(message, span, ("it is declared here", place))
        fitting = [other for other, found in self.declared.items() if found.kind in kinds]
        if family in fitting:
            return Fault(f"'{family}' takes no subscripts: it is not a family", span)
        if members := [other for other in fitting if family_of(other) == family]:
            has = f"runs from {members[0]} to {members[-1]}" if members[1:] else f"is {members[0]}"
            note = ("it is declared here", self.declared[members[0]].span)
            return Fault(f"'{name}' is not declared; the family '{family}' {has}", span, note)
        if name in self.networks:
            return Fault(f"'{name}' is a network, which a node takes as '= {name}(...)'", span)
        if family in self.outside:
            advice = "a body sees only its parameters and its own names"
            return Fault(f"'{name}' is not declared in this network; {advice}", span)
        known = [family_of(other) for other in fitting]
        hint = suggestion(family, [*known, *(BUILT_INS if "let" in kinds else ())])
        return Fault(f"'{name}' is not declared{hint or ' before this use'}", span)
