"""What the text after a node's axes means: a constant, a formula, a tie, a law or a network."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from tnlang import ir
from tnlang.errors import Span, suggestion
from tnlang.ir.expressions import Underflow, axes_in
from tnlang.ir.graph import Content
from tnlang.ir.names import FORMATS, LAWS, family_of, member_name
from tnlang.ir.verifier import TOO_SMALL
from tnlang.syntax import tree
from tnlang.syntax.arithmetic import Value
from tnlang.syntax.limits import Fault

if TYPE_CHECKING:
    from tnlang.syntax.expansion import Expansion


_along = cache(ir.position)


class Use(NamedTuple):
    """A named network as a node's content."""

    network: str
    definition: tree.NamedNetwork | None  # None for a standard format
    arguments: list[Value]
    conjugate: bool
    seed: int
    span: Span
    where: str  # the turns of the loops around it


class Contents:
    """Reads the contents of one expansion's nodes."""

    def __init__(self, expansion: Expansion) -> None:
        self.expansion, self.scope, self.evaluator = expansion, expansion.scope, expansion.evaluator

    def random(self, code: tree.Code) -> ir.Random:
        action, law, arity, span = code.terms[-1]
        if (action, arity) not in (("call", 0), ("call", 1), ("name", 0)) or law not in LAWS:
            hint = suggestion(law, LAWS) if action in ("call", "name") else ""
            raise Fault(f"a random node is '~ normal(s)' or '~ rademacher(s)'{hint}", code.span)
        deviation = self.factor(tree.Code(code.terms[:-1], span)) if arity else 1
        return ir.Random(law, deviation, self.expansion.seed)

    def factor(self, code: tree.Code) -> ir.Expression:
        """A scale or standard deviation, which stays symbolic but must have a value."""
        factor = self.evaluator.scalar(code)
        with suppress(KeyError):
            if (value := self.evaluator.present_value(factor, code.span)) is not None:
                self._coefficient(value, code.span)
        return factor

    def _coefficient(self, expression: ir.Expression, span: Span) -> ir.Number:
        """A number that multiplies the whole network, which an underflow would make zero."""
        value = self.evaluator.constant(expression, span)
        if isinstance(value, Underflow):
            raise Fault(f"this factor {TOO_SMALL}", span)
        return value

    def given(self, node: str, axes: ir.Axes, code: tree.Code) -> Content | Use:
        """What follows `=`."""
        if code.terms == (("name", "identity", 0, code.span),) and not self._hides_identity():
            return ir.Identity()
        conjugate = code.terms[-1][:3] == ("call", "conj", 1)
        inner = tree.Code(code.terms[:-1], code.span) if conjugate else code
        if use := self._use(inner, conjugate):
            return use
        sizes = self.expansion.sizes_of(axes)
        with self._at(self._positions(axes, sizes, code)):
            if tie := self._tie(node, inner, conjugate):
                return tie
            value = self.evaluator.value(code)
            if isinstance(value, list):
                return self.evaluator.table(value, code.span)
        if not axes_in(value):
            return ir.Fill(self._coefficient(value, code.span))
        assert isinstance(value, ir.Formula)
        with suppress(KeyError):
            self._try_corners(axes, sizes, code, ir.names_in(value))
        return ir.Computed(value)

    def _hides_identity(self) -> bool:
        declared = self.scope.declared.get("identity")
        return declared is not None and declared.kind in ("let", "parameter")

    def _use(self, code: tree.Code, conjugate: bool) -> Use | None:
        action, name, _, span = code.terms[-1]
        if action != "call":
            return None
        definition = self.expansion.networks.get(name)
        if definition is not None and definition.span.start > span.start:
            if name not in FORMATS:
                note = ("it is defined here", definition.name.span)
                raise Fault(f"the network '{name}' is not defined before this use", span, note)
            definition = None
        if definition is None and name not in FORMATS:
            return None
        arguments, expansion = self.evaluator.operands(code), self.expansion
        return Use(name, definition, arguments, conjugate, expansion.seed, span, expansion.where())

    def _tie(self, node: str, code: tree.Code, conjugate: bool) -> Content | None:
        """The tie that the code gives, or None if it is not the name of a node or an array."""
        action, name, arity, span = code.terms[-1]
        if action != "name":
            return None
        if arity:
            subscripts = self.evaluator.operands(code)
            if any(isinstance(at, range) or axes_in(at) for at in subscripts):
                return None
            name = member_name(name, [self.evaluator.whole(at, span) for at in subscripts])
        if name == node and conjugate:
            return ir.Input(conjugate=True)
        if name in self.expansion.spoiled:
            raise Fault
        if target := self.expansion.heirs.get(name) or self.expansion.nodes.get(name):
            if isinstance(target.content, ir.Tie):
                return ir.Tie(target.content.target, target.content.conjugate != conjugate)
            return ir.Tie(name, conjugate)
        is_value = {name, family_of(name)} & self.scope.values.keys()
        if (
            is_value
            or name == "pi"
            or name in self.evaluator.positions
            or name in self.scope.families
        ):
            return None
        kinds = ("node", "array", "let", "dim", "rank", "parameter")
        raise self.scope.unknown(name, "a node or a constant", kinds, span)

    def _positions(
        self, axes: ir.Axes, sizes: Sequence[Sequence[ir.Expression]], code: tree.Code
    ) -> dict[Any, ir.Expression]:
        named = {family_of(term.argument) for term in code.terms if term.action == "name"}
        positions: dict[Any, ir.Expression] = {}
        for number, (axis, run) in enumerate(zip(axes, sizes, strict=True), 1):
            positions[number] = _along(number)
            for place, index in enumerate(axis):
                if index not in positions and family_of(index) in named:
                    self.evaluator.work.spend(len(axis), code.span)
                    positions[index] = ir.position(number, run, place)
        return positions

    @contextmanager
    def _at(self, positions: Mapping[Any, ir.Expression]) -> Iterator[None]:
        self.evaluator.positions = positions
        try:
            yield
        finally:
            self.evaluator.positions = {}

    def _try_corners(
        self, axes: ir.Axes, sizes: list[list[ir.Expression]], code: tree.Code, names: list[str]
    ) -> None:
        """Compute the first and last entries. Most faulty formulas fail there, at a place."""
        extents = [[self.evaluator.present_value(size, code.span) for size in run] for run in sizes]
        known = [*(self.scope.sizes[name] for name in names), *(n for run in extents for n in run)]
        if not all(isinstance(n, int) and n > 0 for n in known):
            return
        pinned, self.scope.pinned = self.scope.pinned, set()
        try:
            for runs in ([[1] * len(run) for run in extents], extents):
                at = {
                    i: n
                    for axis, run in zip(axes, runs, strict=True)
                    for i, n in zip(axis, run, strict=True)
                }
                with self._at(at | dict(enumerate(map(math.prod, runs), 1))):
                    self.evaluator.constant(self.evaluator.scalar(code, concrete=True), code.span)
        except Fault as fault:
            place = ", ".join(f"{index} = {n}" for index, n in at.items())
            if fault.problem.message:
                raise Fault(f"{fault.problem.message} (at {place})", fault.problem.span) from None
        finally:
            self.scope.pinned = pinned
