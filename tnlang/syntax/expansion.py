"""Running a spec's statements to make the flat graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tnlang import ir
from tnlang.errors import Problem, Span, suggestion
from tnlang.ir.graph import Content
from tnlang.ir.names import LAWS, member_name, split_name
from tnlang.syntax import tree
from tnlang.syntax.limits import MAX_PROBLEMS
from tnlang.syntax.loop_counting import refuse_if_vast
from tnlang.syntax.scope import Fault, Scope, Value, length_of

INDEX_KINDS = ("leg", "edge", "hyperedge")


class Expansion:
    """The parts that some statements declare, and the mistakes met on the way.

    A mistake spoils as little as it can, so that one run finds the others too.
    """

    def __init__(self) -> None:
        self.scope = Scope()
        self.sizes: list[ir.Size] = []
        self.indices: dict[str, ir.Index] = {}
        self.nodes: dict[str, ir.Node] = {}
        self.scale: list[ir.Expression] = []
        self.seed = 0
        self.output: ir.Axes | None = None
        self.output_span: Span | None = None
        self.turns: dict[str, int] = {}  # the loop variables in force
        self.turns_of: dict[str, dict[str, int]] = {}  # for each size, where it was declared
        self.misspelt: set[str] = set()  # families named by axes that were left out
        self.is_partial = False  # whether axes were lost that could have named any index
        self._spoiled: set[str] = set()  # indices and nodes whose shape is not the one meant

    def network(self) -> ir.Network:
        pinned = self.scope.pinned
        sizes = [replace(s, pinned=True) if s.name in pinned else s for s in self.sizes]
        indices = tuple(self.indices.values())
        legs = tuple((index.name,) for index in indices if index.kind == "leg")
        output = legs if self.output is None else self.output
        nodes = tuple(self.nodes.values())
        return ir.Network(tuple(sizes), indices, nodes, output, tuple(self.scale))

    def names_by_span(self) -> dict[Span, list[str]]:
        """What each pattern has declared, over all the turns of its loops."""
        names = defaultdict(list)
        for name, declared in self.scope.declared.items():
            names[declared.span].append(name)
        return names

    def run(self, statements: Sequence[tree.Statement]) -> None:
        for statement in statements:
            try:
                self._execute(statement)
            except Fault as fault:
                self._report(fault)
                self.is_partial = True
                for inner in tree.walk([statement]):
                    self._give_up(tree.declared_by(inner))

    def _execute(self, statement: tree.Statement) -> None:
        match statement:
            case tree.NodeStatement():
                self._add_node(statement)
            case tree.Indices():
                self._add_indices(statement)
            case tree.Definition(keyword, bindings):
                for binding in bindings:
                    if not self._attempt(self._define, keyword, binding):
                        self._give_up([binding.pattern])
            case tree.Loop():
                self._repeat(statement)
            case tree.Choice(condition, body):
                if self.scope.holds(condition):
                    self.run(body)
            case tree.Setting():
                self._attempt(self._set, statement)
            case tree.Output():
                self._attempt(self._set_output, statement)

    def _attempt(self, action: Callable[..., Any], *arguments: Any) -> bool:
        try:
            action(*arguments)
        except Fault as fault:
            self._report(fault)
            return False
        return True

    def _report(self, fault: Fault) -> None:
        message, span, notes = fault.problem
        if message and span not in self.scope.problems:
            if self.turns:
                message += f" (where {', '.join(f'{n} = {at}' for n, at in self.turns.items())})"
            self.scope.problems[span] = Problem(message, span, notes)
            if len(self.scope.problems) >= MAX_PROBLEMS:
                raise TooManyProblems

    def _give_up(self, patterns: Sequence[tree.Pattern]) -> None:
        self.scope.broken.update(split_name(pattern.name)[0] for pattern in patterns)

    def _repeat(self, loop: tree.Loop) -> None:
        scope, (name, _, span) = self.scope, loop.variable
        if loop.variable.is_member:
            raise Fault("a loop variable takes no subscripts", span)
        if not self.turns:
            refuse_if_vast(loop, scope)
        turns = scope.range_of(loop.bounds)
        scope.steps.spend(length_of(turns), loop.span)
        scope.declare(name, "loop variable", span)
        for turn in turns:
            scope.values[name] = self.turns[name] = turn
            self.run(loop.body)
        for table in (scope.declared, scope.values, self.turns):
            table.pop(name, None)

    def _new_names(self, pattern: tree.Pattern, kind: str) -> list[str]:
        names = self.scope.members(pattern)
        self.scope.steps.spend(len(names), pattern.span)
        return [
            name for name in names if self._attempt(self.scope.declare, name, kind, pattern.span)
        ]

    def _define(self, keyword: Any, binding: tree.Binding) -> None:
        pattern, code, _ = binding
        if code is None and keyword != "dim":
            raise Fault(f"{keyword} '{pattern.name}' needs a value", pattern.span)
        value = None if code is None else self.scope.value(code)
        members = self.scope.members(pattern)
        self.scope.definitions.spend(len(members), pattern.span)
        values = self._spread(keyword, binding, value, len(members))
        for name, value in zip(members, values, strict=True):
            self.scope.declare(name, keyword, pattern.span)
            self.scope.values[name] = value if keyword == "let" else name
            if keyword != "let":
                self._add_size(ir.Size(name, keyword, value, pattern.span))

    def _spread(
        self, keyword: str, binding: tree.Binding, value: Value | None, count: int
    ) -> Sequence[Any]:
        """The value of each member of a family."""
        pattern = binding.pattern
        if not isinstance(value, list) or (keyword == "let" and not pattern.is_range):
            return [value] * count
        if not pattern.is_member:
            raise Fault(f"{keyword} '{pattern.name}' takes one number, not a list", binding.span)
        if keyword != "let" or len(value) != count:
            value = self.scope.flatten(value, binding.span)[0]
        if len(value) != count:
            raise Fault(
                f"'{pattern.name}' has {count} member{'s' * (count != 1)} here, "
                f"but the list has {len(value)} value{'s' * (len(value) != 1)}",
                binding.span,
            )
        return value

    def _add_size(self, size: ir.Size) -> None:
        self.sizes.append(size)
        self.turns_of[size.name] = dict(self.turns)
        if size.value is None:
            self.scope.sizes[size.name] = None
            return
        # A size with no sound value is left out here, and the verifier says what is wrong.
        with suppress(Fault, KeyError):
            value = self._evaluate(size.value, size.span)
            if isinstance(value, int) and value >= 1:
                self.scope.sizes[size.name] = value

    def _evaluate(self, expression: ir.Expression, span: Any) -> Any:
        if isinstance(expression, ir.Formula):
            self.scope.operations.spend(len(expression.terms), span)
        return self.scope.computed(span, ir.evaluate, expression, self.scope.sizes)

    def _add_indices(self, statement: tree.Indices) -> None:
        keyword, patterns, code, _ = statement
        declared = [(name, p.span) for p in patterns for name in self._new_names(p, keyword)]
        if not declared:
            return
        try:
            size = self.scope.scalar(code)
        except Fault as fault:
            self._report(fault)
            self._spoiled.update(name for name, _ in declared)
            size = 1
        if isinstance(size, ir.Formula):
            self.scope.operations.spend(len(size.terms) * len(declared), code.span)
            with suppress(Fault, KeyError):  # but a limit is refused here
                self._evaluate(size, code.span)
        for name, span in declared:
            self.indices[name] = ir.Index(name, keyword, size, span)

    def _add_node(self, statement: tree.NodeStatement) -> None:
        pattern, group, code, is_random, _ = statement
        if pattern.is_range:
            raise Fault("a node's name takes no range; declare a family in a loop", pattern.span)
        (name,) = self.scope.members(pattern)
        axes, is_whole = self._axes(group.axes)
        content: Content = ir.Input()
        if code is not None:
            try:
                content = self._random(code) if is_random else self._constant_or_tie(name, code)
            except Fault as fault:
                self._report(fault)
        self.scope.steps.spend(1, pattern.span)
        self.scope.declare(name, "node", pattern.span)
        if not is_whole or (self._spoiled and any(map(self._spoiled.intersection, axes))):
            self._spoiled.add(name)
            content = ir.Input()
        self.nodes[name] = ir.Node(name, axes, content, pattern.span)

    def _axes(self, written: Sequence[tree.Axis]) -> tuple[ir.Axes, bool]:
        """The axes that are present, and whether none was left out for a mistake."""
        axes: list[tuple[str, ...]] = []
        is_whole = True
        for target, condition in written:
            try:
                if condition is not None and not self.scope.holds(condition):
                    continue
                if isinstance(target, tree.Pattern):
                    axes += [self._axis(name, target.span) for name in self.scope.members(target)]
                    continue
                inner, is_inner_whole = self._axes(target.axes)
                is_whole &= is_inner_whole
                if inner:
                    axes.append(tuple(name for axis in inner for name in axis))
            except Fault as fault:
                self._report(fault)
                is_whole = False
                if isinstance(target, tree.Pattern):
                    self.misspelt.add(split_name(target.name)[0])
                else:
                    self.is_partial = True
        return tuple(axes), is_whole

    def _axis(self, name: str, span: Span) -> tuple[str]:
        if name not in self.indices:
            raise self.scope.unknown(name, "an index", INDEX_KINDS, span)
        return (name,)

    def _random(self, code: tree.Code) -> ir.Random:
        action, law, arity, span = code.terms[-1]
        if (action, arity) not in (("call", 0), ("call", 1), ("name", 0)) or law not in LAWS:
            hint = suggestion(law, LAWS) if action in ("call", "name") else ""
            raise Fault(f"a random node is '~ normal(s)' or '~ rademacher(s)'{hint}", code.span)
        deviation = self._factor(tree.Code(code.terms[:-1], span)) if arity else 1
        return ir.Random(law, deviation, self.seed)

    def _constant_or_tie(self, node: str, code: tree.Code) -> Content:
        terms = code.terms
        if terms == (("name", "identity", 0, code.span),) and not self._is_let("identity"):
            return ir.Identity()
        conjugate = terms[-1][:3] == ("call", "conj", 1)
        if tie := self._tie(node, terms[:-1] if conjugate else terms, conjugate):
            return tie
        value = self.scope.value(code)
        if isinstance(value, list):
            return self.scope.table(value, code.span)
        return ir.Fill(self.scope.constant(value, code.span))

    def _is_let(self, name: str) -> bool:
        return name in self.scope.declared and self.scope.declared[name].kind == "let"

    def _tie(self, node: str, terms: tuple[tree.Term, ...], conjugate: bool) -> Content | None:
        """The tie that the terms give, or None if they are not the name of a node."""
        action, name, arity, span = terms[-1]
        if action != "name":
            return None
        if arity:
            listing = tree.Code((*terms[:-1], tree.Term("list", None, arity, span)), span)
            subscripts: Any = self.scope.value(listing, concrete=True)
            name = member_name(name, [self.scope.whole(at, span) for at in subscripts])
        if name == node and conjugate:
            return ir.Input(conjugate=True)
        if name in self._spoiled:
            raise Fault
        if name in self.nodes:
            content = self.nodes[name].content
            if isinstance(content, ir.Tie):
                return ir.Tie(content.target, content.conjugate != conjugate)
            return ir.Tie(name, conjugate)
        if name == "pi" or {name, split_name(name)[0]} & self.scope.values.keys():
            return None
        kinds = ("node", "let", "dim", "rank")
        raise self.scope.unknown(name, "a node or a constant", kinds, span)

    def _factor(self, code: tree.Code) -> ir.Expression:
        """A scale or standard deviation, which stays symbolic but must have a value."""
        factor = self.scope.scalar(code)
        with suppress(KeyError):
            self.scope.constant(self._evaluate(factor, code.span) or 0, code.span)
        return factor

    def _set(self, setting: tree.Setting) -> None:
        if setting.keyword == "seed":
            self.seed = self.scope.integer(setting.value)
        else:
            self.scale.append(self._factor(setting.value))

    def _set_output(self, statement: tree.Output) -> None:
        if self.output_span is not None:
            first = ("it is first given here", self.output_span)
            raise Fault("a spec has at most one 'output'", statement.span, first)
        self.output_span = statement.span
        axes, is_whole = self._axes(statement.axes)
        if is_whole:
            self.output = axes


class TooManyProblems(Exception):
    """There is no use in going on."""
