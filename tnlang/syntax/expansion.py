"""Running the statements of one namespace: a spec's own, or the body of a named network."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tnlang import ir
from tnlang.errors import Problem, Span
from tnlang.ir.graph import Content
from tnlang.ir.names import family_of
from tnlang.syntax import tree
from tnlang.syntax.arithmetic import Value, flatten
from tnlang.syntax.contents import Contents, Use
from tnlang.syntax.definitions import bad_definition
from tnlang.syntax.evaluation import Evaluator, length_of
from tnlang.syntax.limits import MAX_PROBLEMS, Budget, Fault
from tnlang.syntax.loop_counting import refuse_if_vast
from tnlang.syntax.scope import INDEX_KINDS, SIZE_KINDS, Scope
from tnlang.syntax.shape_matching import require_shape


class Expansion:
    """The parts that some statements declare, and the mistakes met on the way.

    A mistake spoils as little as it can, so that one run finds the others too. A node that holds
    a named network is an input here, with an entry in `uses`.
    """

    def __init__(
        self,
        networks: Mapping[str, tree.NamedNetwork],
        budget: Budget,
        outside: Container[str] = (),
    ) -> None:
        self.networks, self.budget = networks, budget
        self.scope = Scope(networks, outside)
        self.evaluator = Evaluator(self.scope, budget)
        self.sizes: list[ir.Size] = []
        self.indices: dict[str, ir.Index] = {}
        self.nodes: dict[str, ir.Node] = {}
        self.uses: dict[str, Use] = {}
        self.arrays: dict[str, list[ir.Expression]] = {}  # their sizes
        # The first node tied to each array, as written. In `nodes` it has the array's name.
        self.heirs: dict[str, ir.Node] = {}
        self.unused_arrays: set[str] = set()
        self.scale: list[ir.Expression] = []
        self.seed = 0
        self.output: ir.Axes | None = None
        self.output_span: Span | None = None
        self.turns: dict[str, int] = {}  # the loop variables in force
        self.turns_of: dict[str, dict[str, int]] = {}  # for each size, where it was declared
        self.misspelt: set[str] = set()  # families named by axes that were left out
        self.is_partial = False  # whether axes were lost that could have named any index
        self.spoiled: set[str] = set()  # indices and nodes whose shape is not the one meant
        self._lets: list[str] = []  # of the turns in progress

    def network(self) -> ir.Network:
        pinned = self.scope.pinned
        sizes = [replace(s, pinned=True) if s.name in pinned else s for s in self.sizes]
        indices = tuple(self.indices.values())
        legs = tuple((index.name,) for index in indices if index.kind == "leg")
        output = legs if self.output is None else self.output
        nodes = tuple(self.nodes.values())
        return ir.Network(tuple(sizes), indices, nodes, output, tuple(self.scale))

    def sizes_of(self, axes: ir.Axes) -> list[list[ir.Expression]]:
        return [[self.indices[index].size for index in axis] for axis in axes]

    def where(self) -> str:
        turns = ", ".join(f"{name} = {at}" for name, at in self.turns.items())
        return turns and f" (where {turns})"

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
                inside = tree.walk([statement])
                self._abandon(fault, [p for inner in inside for p in tree.declared_by(inner)])

    def _abandon(self, fault: Fault, patterns: Sequence[tree.Pattern]) -> None:
        self.report(fault)
        self.is_partial = True
        self._give_up(patterns)

    def _execute(self, statement: tree.Statement) -> None:
        match statement:
            case tree.NodeStatement():
                self._add_node(statement)
            case tree.Indices():
                self._add_indices(statement)
            case tree.Definition(keyword, bindings):
                for binding in bindings:
                    if not self.attempt(self._bind, keyword, binding):
                        self._give_up([binding.pattern])
            case tree.Loop():
                self._repeat(statement)
            case tree.Choice():
                self.run(self.evaluator.chosen(statement))
            case tree.Arrays(arrays):
                for array in arrays:
                    if not self.attempt(self._add_array, array):
                        self._give_up([array.pattern])
            case tree.NamedNetwork(name) if self.networks.get(name.name) is not statement:
                self.report(bad_definition(statement, self.networks))
            case tree.Setting():
                self.attempt(self._set, statement)
            case tree.Output():
                self.attempt(self._set_output, statement)

    def attempt(self, action: Callable[..., Any], *arguments: Any) -> bool:
        try:
            action(*arguments)
        except Fault as fault:
            self.report(fault)
            return False
        return True

    def report(self, fault: Fault) -> None:
        message, span, notes = fault.problem
        if message and span not in self.scope.problems:
            self.scope.problems[span] = Problem(message + self.where(), span, notes)
            if len(self.scope.problems) >= MAX_PROBLEMS:
                raise TooManyProblems

    def _give_up(self, patterns: Sequence[tree.Pattern]) -> None:
        self.scope.broken.update(family_of(pattern.name) for pattern in patterns)

    def _repeat(self, loop: tree.Loop) -> None:
        scope, (name, _, span) = self.scope, loop.variable
        if loop.variable.is_member:
            raise Fault("a loop variable takes no subscripts", span)
        if not self.turns:
            refuse_if_vast(loop, self.evaluator)
        turns = self.evaluator.range_of(loop.bounds)
        self.budget.steps.spend(length_of(turns), loop.span)
        scope.declare(name, "loop variable", span)
        outer = len(self._lets)
        for turn in turns:
            scope.values[name] = self.turns[name] = turn
            self.run(loop.body)
            scope.expired.update(self._lets[outer:])
            del self._lets[outer:]
        for table in (scope.declared, scope.values, self.turns):
            table.pop(name, None)

    def _new_names(self, pattern: tree.Pattern, kind: str) -> list[str]:
        names = self.evaluator.members(pattern)
        self.budget.steps.spend(len(names), pattern.span)
        return [
            name for name in names if self.attempt(self.scope.declare, name, kind, pattern.span)
        ]

    def _bind(self, keyword: str, binding: tree.Binding) -> None:
        pattern, code, span = binding
        if code is None and keyword != "dim":
            raise Fault(f"{keyword} '{pattern.name}' needs a value", pattern.span)
        self.define(keyword, pattern, None if code is None else self.evaluator.value(code), span)

    def define(self, kind: Any, pattern: tree.Pattern, value: Value | None, span: Span) -> None:
        """Declare a let, a parameter, a dim or a rank, or a family of them."""
        members = self.evaluator.members(pattern)
        self.budget.definitions.spend(len(members), pattern.span)
        values = self.evaluator.spread(kind, pattern, value, len(members), span)
        for name, each in zip(members, values, strict=True):
            self.scope.define(name, kind, pattern.span, name if kind in SIZE_KINDS else each)
            if kind in SIZE_KINDS:
                self.add_size(ir.Size(name, kind, each, pattern.span))
            elif self.turns:
                self._lets.append(name)

    def add_size(self, size: ir.Size) -> None:
        self.sizes.append(size)
        self.turns_of[size.name] = dict(self.turns)
        if size.value is None:
            self.scope.sizes[size.name] = None
            return
        # A size with no sound value is left out here, and the verifier says what is wrong.
        with suppress(Fault, KeyError):
            value = self.evaluator.present_value(size.value, size.span)
            if isinstance(value, int) and value >= 1:
                self.scope.sizes[size.name] = value

    def _add_indices(self, statement: tree.Indices) -> None:
        keyword, patterns, code, _ = statement
        declared: list[tuple[str, Span]] = []
        for pattern in patterns:
            try:
                declared += [(name, pattern.span) for name in self._new_names(pattern, keyword)]
            except Fault as fault:
                self._abandon(fault, [pattern])
        if not declared:
            return
        try:
            size = self.evaluator.scalar(code)
        except Fault as fault:
            self.report(fault)
            self.spoiled.update(name for name, _ in declared)
            size = 1
        if isinstance(size, ir.Formula):
            self.budget.operations.spend(len(size.terms) * len(declared), code.span)
            with suppress(Fault, KeyError):  # but a limit is refused here
                self.evaluator.present_value(size, code.span)
        for name, span in declared:
            self.indices[name] = ir.Index(name, keyword, size, span)

    def _add_array(self, array: tree.Array) -> None:
        rows: Any = self.evaluator.value(array.sizes)
        runs = [row if isinstance(row, list) else [row] for row in rows]
        sizes = [size for run in runs for size in flatten(run, array.span, self.evaluator.work)[0]]
        for name in self._new_names(array.pattern, "array"):
            self.arrays[name] = sizes
            self.unused_arrays.add(name)
            self.nodes[name] = ir.Node(name, (), span=array.pattern.span)  # holds its place

    def _add_node(self, statement: tree.NodeStatement) -> None:
        pattern, group, code, is_random, _ = statement
        if pattern.is_range:
            raise Fault("a node's name takes no range; declare a family in a loop", pattern.span)
        (name,) = self.evaluator.members(pattern)
        axes, is_whole = self._axes(group.axes)
        is_sound = is_whole and not (self.spoiled and any(map(self.spoiled.intersection, axes)))
        content: Content | Use = ir.Input()
        if code is not None:
            try:
                reader = Contents(self)
                content = reader.random(code) if is_random else reader.given(name, axes, code)
                if is_sound and isinstance(content, ir.Tie) and content.target in self.arrays:
                    is_sound = self.attempt(self._fit_array, name, axes, content.target, code.span)
            except Fault as fault:
                if is_whole:  # or else the content may name an axis that was left out
                    self.report(fault)
        self.budget.steps.spend(1, pattern.span)
        self.scope.declare(name, "node", pattern.span)
        if not is_sound:
            self.spoiled.add(name)
            content = ir.Input()
        elif isinstance(content, Use):
            self.uses[name], content = content, ir.Input()
        elif isinstance(content, ir.Tie) and content.target in self.unused_arrays:
            self.unused_arrays.remove(content.target)
            self.heirs[name] = ir.Node(name, axes, content, pattern.span)
            name, content = content.target, ir.Input(content.conjugate)
        self.nodes[name] = ir.Node(name, axes, content, pattern.span)

    def _fit_array(self, node: str, axes: ir.Axes, array: str, span: Span) -> None:
        note = (f"'{array}' is declared here", self.scope.declared[array].span)
        wanted = [[size] for size in self.arrays[array]]
        require_shape(
            self.evaluator, node, self.sizes_of(axes), f"the array '{array}'", wanted, span, note
        )

    def _axes(self, written: Sequence[tree.Axis]) -> tuple[ir.Axes, bool]:
        """The axes that are present, and whether none was left out for a mistake."""
        axes: list[tuple[str, ...]] = []
        is_whole = True
        for target, condition in written:
            try:
                if condition is not None and not self.evaluator.holds(condition):
                    continue
                if isinstance(target, tree.Pattern):
                    axes += [
                        self._axis(name, target.span) for name in self.evaluator.members(target)
                    ]
                    continue
                inner, is_inner_whole = self._axes(target.axes)
                is_whole &= is_inner_whole
                if inner:
                    axes.append(tuple(name for axis in inner for name in axis))
            except Fault as fault:
                self.report(fault)
                is_whole = False
                if isinstance(target, tree.Pattern):
                    self.misspelt.add(family_of(target.name))
                else:
                    self.is_partial = True
        return tuple(axes), is_whole

    def _axis(self, name: str, span: Span) -> tuple[str]:
        if name not in self.indices:
            raise self.scope.unknown(name, "an index", INDEX_KINDS, span)
        return (name,)

    def _set(self, setting: tree.Setting) -> None:
        if setting.keyword == "seed":
            self.seed = self.evaluator.integer(setting.value)
        else:
            self.scale.append(Contents(self).factor(setting.value))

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
