"""Expanding the named networks that nodes hold, once for each set of arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tnlang import ir
from tnlang.errors import Problem
from tnlang.ir.expressions import product, replace_names
from tnlang.ir.names import family_of
from tnlang.ir.printer import value_text
from tnlang.syntax import tree
from tnlang.syntax.arguments import Arguments
from tnlang.syntax.arithmetic import Value
from tnlang.syntax.contents import Use
from tnlang.syntax.definitions import standard_format
from tnlang.syntax.diagnosis import problems_of
from tnlang.syntax.expansion import Expansion, TooManyProblems
from tnlang.syntax.limits import MAX_BODIES, MAX_NESTING, Allowance, Fault, Refusal
from tnlang.syntax.shape_matching import require_shape


class Body(NamedTuple):
    """A namespace as a network of its own, in which a node that holds a network is an input."""

    expansion: Expansion
    net: ir.Network
    instances: dict[str, Instance]
    problems: Sequence[Problem] = ()
    cost: Sequence[int] = ()  # of one more copy, for each allowance of the budget
    depth: int = 0  # of the networks inside it
    call: str = ""  # the network and its arguments, as text
    definition: tree.NamedNetwork | None = None  # if it is in the spec's text


class Instance(NamedTuple):
    body: Body
    sizes: Mapping[str, ir.Expression]  # of the body, that stand for formulas in those outside
    conjugate: bool


class Instantiator:
    def __init__(self, top: Expansion) -> None:
        self.top, self.budget = top, top.budget
        self.bodies: dict[tuple[Any, ...], Body] = {}
        self._expansions = Allowance(MAX_BODIES, "uses of networks with different arguments")
        self._arguments = Arguments(top.budget.operations)
        self._own_names: dict[int, set[str]] = {}

    def instances_in(self, outer: Expansion, level: int = 1) -> dict[str, Instance]:
        """The nodes of `outer` that hold networks. Mistakes are reported there."""
        instances: dict[str, Instance] = {}
        for name, node in outer.nodes.items():
            if name in outer.uses:
                try:
                    instances[name] = self._instance(outer, node, level)
                except Fault as fault:
                    outer.report(fault)
            elif isinstance(node.content, ir.Tie) and node.content.target in instances:
                self._pay(instances[node.content.target].body, node.span)
        return instances

    def _instance(self, outer: Expansion, node: ir.Node, level: int) -> Instance:
        use, sizes = outer.uses[node.name], outer.sizes_of(node.axes)
        definition, arguments = _definition_and_arguments(use, len(sizes))
        note = f"in this use of '{use.network}', for node '{node.name}'{use.where}"
        try:
            body, imports = self._body(outer, use, definition, arguments, level)
        except Refusal as refusal:
            refusal.problem = _as_used(refusal.problem, use, note)
            raise
        for problem in body.problems:
            message, span, notes = _as_used(problem, use, note)
            outer.report(Fault(message, span, *notes))
        if body.problems:
            raise Fault
        pinned = [imports[s.name] for s in body.net.sizes if s.pinned and s.name in imports]
        outer.scope.pinned.update(pinned)
        given: dict[str, ir.Expression] = dict(imports)
        if use.definition is not None:
            wanted = _result_sizes(body, sizes, given)
            place = (f"'{use.network}' is defined here", definition.name.span)
            require_shape(outer.evaluator, node.name, sizes, body.call, wanted, use.span, place)
        return Instance(body, given, use.conjugate)

    def _body(
        self,
        outer: Expansion,
        use: Use,
        definition: tree.NamedNetwork,
        arguments: list[Value],
        level: int,
    ) -> tuple[Body, dict[str, str]]:
        """The body, and the name outside of each size that its arguments bring in."""
        arguments, key, imports, _ = self._arguments.passed(
            arguments, self._names_in(definition), use.span
        )
        if not all(name in outer.scope.sizes for name in imports.values()):
            raise Fault
        sizes = {inner: outer.scope.sizes[name] for inner, name in imports.items()}
        key = (id(definition), use.seed, key, *sizes.values())
        body = self.bodies.get(key)
        if level + (body.depth if body else 0) > MAX_NESTING:
            message = f"networks inside networks are limited to {MAX_NESTING} deep"
            raise Refusal(f"{message}; does the recursion end?", use.span)
        if body is None:
            self._expansions.spend(1, use.span)
            body = self.bodies[key] = self._expand(use, definition, arguments, sizes, level)
        elif not body.problems:
            self._pay(body, use.span)
        return body, imports

    def _expand(
        self,
        use: Use,
        definition: tree.NamedNetwork,
        arguments: list[Value],
        sizes: Mapping[str, int | None],
        level: int,
    ) -> Body:
        before = [allowance.left for allowance in self.budget]
        inner = Expansion(self.top.networks, self.budget, self.top.scope.declared)
        inner.seed = use.seed
        for name, value in sizes.items():
            inner.add_size(ir.Size(name, "dim", value))
        instances: dict[str, Instance] = {}
        with suppress(TooManyProblems):
            pairs = zip(definition.parameters, arguments, strict=True)
            if all(inner.attempt(inner.define, "parameter", p, v, p.span) for p, v in pairs):
                inner.run(definition.body)
                instances = self.instances_in(inner, level + 1)
        # The node outside fixes the length of each leg.
        legs = [index.size for index in inner.indices.values() if index.kind == "leg"]
        inner.scope.pinned.update({name for size in legs for name in ir.names_in(size)} - {*sizes})
        net = inner.network()
        problems = list(inner.scope.problems.values())
        if net.nodes or not problems:
            problems = problems_of(inner, net, definition.name.span)
        return Body(
            inner,
            net,
            instances,
            problems,
            [left - allowance.left for left, allowance in zip(before, self.budget, strict=True)],
            max((instance.body.depth + 1 for instance in instances.values()), default=0),
            call_text(use.network, arguments),
            use.definition,
        )

    def _pay(self, body: Body, span: Any) -> None:
        for allowance, amount in zip(self.budget, body.cost, strict=True):
            allowance.spend(amount, span)

    def _names_in(self, definition: tree.NamedNetwork) -> set[str]:
        """The families that a body puts in its graph."""
        if id(definition) not in self._own_names:
            self._own_names[id(definition)] = {
                family_of(pattern.name)
                for statement in tree.walk(definition.body)
                for pattern in tree.declared_by(statement)
            }
        return self._own_names[id(definition)]


def _definition_and_arguments(use: Use, order: int) -> tuple[tree.NamedNetwork, list[Value]]:
    if use.definition is None:
        if len(use.arguments) != 1:
            raise Fault(f"'{use.network}' takes one argument: a rank, or a list of them", use.span)
        if not order:
            raise Fault(f"'{use.network}' needs a node with at least one axis", use.span)
        # The node's axes take the place of the legs, so any size will do for those.
        return standard_format(use.network)[1], [order, 1, *use.arguments]
    names = [parameter.name for parameter in use.definition.parameters]
    if len(use.arguments) != len(names):
        raise Fault(
            f"{use.network}({', '.join(names)}) takes {len(names)} "
            f"argument{'s' * (len(names) != 1)}, not {len(use.arguments)}",
            use.span,
            ("it is defined here", use.definition.name.span),
        )
    return use.definition, use.arguments


def call_text(network: str, arguments: Sequence[Value]) -> str:
    def text(value: Value) -> str:
        is_long = isinstance(value, list) and (len(value) > 8 or list in map(type, value))
        return "[...]" if is_long else value_text(value)

    return f"{network}({', '.join(map(text, arguments))})"


def _as_used(problem: Problem, use: Use, note: str) -> Problem:
    """A problem in a body, as the spec's author is to see it."""
    if use.definition is None:
        return Problem(f"in '{use.network}', {problem.message}{use.where}", use.span)
    if use.span in (problem.span, *(span for _, span in problem.notes)):
        return problem  # a recursion passes one place many times
    return problem._replace(notes=(*problem.notes, (note, use.span)))


def _result_sizes(
    body: Body, node_sizes: list[list[ir.Expression]], given: dict[str, ir.Expression]
) -> list[list[ir.Expression]]:
    """The sizes on a body's result, in the names outside. The node gives open dims a value."""
    values: dict[str, Any] = body.net.size_values
    runs = body.expansion.sizes_of(body.net.output)
    known = {name: value for name, value in values.items() if value is not None} | given
    missing: list[list[ir.Expression]] = [[1]] * len(runs)  # so that a wrong order can be shown
    for run, outside in zip(runs, node_sizes + missing, strict=False):
        for place, size in enumerate(run):
            if isinstance(size, str) and size not in known:
                others = [replace_names(other, known) for other in run if other != size]
                rest = product(outside)
                if len(run) == len(outside):
                    rest = outside[place]
                elif others:
                    rest = ir.apply("//", rest, product(others))
                known[size] = given[size] = rest
    return [[replace_names(size, known) for size in run] for run in runs]
