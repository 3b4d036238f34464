"""The values of expressions, ranges and patterns in a scope."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

from tnlang.errors import Span, suggestion
from tnlang.ir import Expression, Formula, Number, Table, apply, evaluate, names_in
from tnlang.ir.expressions import axes_in
from tnlang.ir.names import FORMATS, FUNCTIONS, LAWS, member_name, split_name
from tnlang.ir.verifier import whole_hint
from tnlang.syntax.arithmetic import Value, computed, flatten, operate
from tnlang.syntax.limits import MAX_STEPS, Budget, Fault
from tnlang.syntax.scope import SIZE_KINDS, VALUE_KINDS, Scope
from tnlang.syntax.tree import Choice, Code, Pattern, Range, Statement, Term


def length_of(turns: range) -> int:
    return max(0, -((turns.start - turns.stop) // turns.step))  # len() stops at 63 bits


class Evaluator:
    def __init__(self, scope: Scope, budget: Budget) -> None:
        self.scope, self.steps, self.work = scope, budget.steps, budget.operations
        # Within a node's content: what its indices stand for, and its axes by number.
        self.positions: Mapping[Any, Expression] = {}
        self._tables: dict[int, tuple[list[Any], Table]] = {}

    def members(self, pattern: Pattern) -> list[str]:
        """The names that a pattern stands for, last subscript fastest."""
        if not pattern.subscripts:
            self.work.spend(1, pattern.span)
            return [pattern.name]
        if pattern.name.endswith("]"):
            raise Fault("subscripts go in one pair of brackets, as in h[1, 2]", pattern.span)
        sides = [self.range_of(subscript) for subscript in pattern.subscripts]
        count = math.prod(map(length_of, sides))
        if count > MAX_STEPS:
            self.steps.require(count, pattern.span)
        self.work.spend(count, pattern.span)
        return [member_name(pattern.name, at) for at in product(*sides)] if count else []

    def count(self, pattern: Pattern) -> int:
        """How many names a pattern stands for."""
        return math.prod(length_of(self.range_of(subscript)) for subscript in pattern.subscripts)

    def range_of(self, bounds: Range) -> range:
        if bounds.last is None:
            return range(first := self.integer(bounds.first), first + 1)
        return _range(bounds.codes[-1].span, *map(self.integer, bounds.codes))

    def integer(self, code: Code) -> int:
        return self.whole(self.value(code, concrete=True), code.span)

    def holds(self, condition: Code | None) -> bool:
        return condition is None or bool(self.scalar(condition, concrete=True))

    def chosen(self, choice: Choice) -> Sequence[Statement]:
        """The statements of the first branch whose condition holds."""
        return next((body for condition, body in choice.branches if self.holds(condition)), ())

    def scalar(self, code: Code, concrete: bool = False) -> Expression:
        value = self.value(code, concrete)
        if isinstance(value, list):
            action, name, arity, span = code.terms[-1]
            if (
                action == "name"
                and not arity
                and name in self.scope.families.keys() - self.scope.values
            ):
                raise self.scope.unknown(name, "a number", VALUE_KINDS, span)
            raise Fault("one number is needed here, not a list", code.span)
        return value

    def value(self, code: Code, concrete: bool = False) -> Value:
        """What an expression stands for. Unless `concrete`, sizes stay names."""
        self.work.spend(len(code.terms), code.span)
        stack: list[Any] = []
        terms = iter(code.terms)
        for term in terms:
            action, argument, arity, span = term
            if action == "value":
                stack.append(argument)
            elif action == "skip":
                if isinstance(stack[-1], Number) and bool(stack[-1]) == argument:
                    for _ in range(arity):
                        next(terms)
            else:
                start = len(stack) - arity
                result = self._perform(term, stack[start:], concrete)
                if concrete and isinstance(result, str | Formula):
                    result = self.number(result, span)
                stack[start:] = [result]
        return stack[0]

    def operands(self, code: Code) -> list[Value]:
        """The values that an expression's last term takes: arguments, or subscripts."""
        last = code.terms[-1]._replace(action="list")
        return self.value(Code((*code.terms[:-1], last), code.span))  # type: ignore[return-value]

    def number(self, expression: Expression, span: Span) -> Number:
        """The value of an expression under the present sizes, which it then depends on."""
        if self.positions and axes_in(expression):
            raise Fault("a list or a range cannot depend on a position; pick its entry: x[i]", span)
        names, sizes = names_in(expression), self.scope.sizes
        self.work.spend(len(names), span)
        self.scope.pinned.update(names)
        for name in names:
            if name not in sizes:
                raise Fault
            if sizes[name] is None:
                raise Fault(
                    f"dim '{name}' has no value, so it can only be used as an index's whole size, "
                    "in a scale, in a standard deviation or in a formula for entries",
                    span,
                )
        return computed(span, evaluate, expression, sizes)

    def present_value(self, expression: Expression, span: Any) -> Any:
        """The value of what stays symbolic: None for an open dim, KeyError for an unsound size."""
        if isinstance(expression, Formula):
            self.work.spend(len(expression.terms), span)
        return computed(span, evaluate, expression, self.scope.sizes)

    def whole(self, value: Value, span: Span) -> int:
        if isinstance(value, str | Formula):
            value = self.number(value, span)
        if not isinstance(value, int):
            shown = "a list" if isinstance(value, list) else value
            raise Fault(f"a whole number is needed here, not {shown}{whole_hint(value)}", span)
        return value

    def constant(self, expression: Expression, span: Span) -> Number:
        """A number that an array can hold."""
        value = expression if isinstance(expression, Number) else self.number(expression, span)
        computed(span, complex, value)
        return value

    def table(self, rows: list[Any], span: Span) -> Table:
        """The constant that a list gives. Nodes that share a list share its table."""
        if id(rows) not in self._tables:
            entries, shape = flatten(rows, span, self.work)
            if not set(map(type, entries)) <= {float, complex}:
                entries = [self.constant(entry, span) for entry in entries]
            self._tables[id(rows)] = rows, Table(tuple(entries), shape)  # type: ignore[arg-type]
        return self._tables[id(rows)][1]

    def spread(
        self, kind: str, pattern: Pattern, value: Value | None, count: int, span: Span
    ) -> Sequence[Any]:
        """The value of each member of a family."""
        if not isinstance(value, list) or (kind not in SIZE_KINDS and not pattern.is_range):
            return [value] * count
        if not pattern.is_member:
            raise Fault(f"{kind} '{pattern.name}' takes one number, not a list", span)
        if kind in SIZE_KINDS or len(value) != count:
            value = flatten(value, span, self.work)[0]
        if len(value) != count:
            raise Fault(
                f"'{pattern.name}' has {count} member{'s' * (count != 1)} here, "
                f"but the list has {len(value)} value{'s' * (len(value) != 1)}",
                span,
            )
        return value

    def _perform(self, term: Term, operands: list[Any], concrete: bool) -> Any:
        action, argument, _, span = term
        if action == "name":
            if not operands:
                return self._look_up(argument, operands, span)
            return self._sliced(self._look_up, argument, operands, span)
        if action == "operator":
            return operate(argument, operands, span, self.work)
        if action == "list":
            return operands
        if action == "subscript":
            return self._sliced(self._entry, operands[0], operands[1:], span)
        if action == "range":
            return _range(span, *[self.whole(bound, span) for bound in operands])
        if action == "each":
            return self._each(argument[0], argument[1], operands[0], concrete)
        if action == "call":
            return self._call(argument, operands, span)
        result = operate(argument[0], operands[:2], span, self.work)
        for at, symbol in enumerate(argument[1:], 1):
            link = operate(symbol, operands[at : at + 2], span, self.work)
            result = operate("and", [result, link], span, self.work)
        return result

    def _each(self, variable: Pattern, entry: Code, turns: range, concrete: bool) -> list[Value]:
        values, (name, _, span) = self.scope.values, variable
        if variable.is_member:
            raise Fault("a loop variable takes no subscripts", span)
        self.steps.spend(length_of(turns), span)
        hidden = {name: values[name]} if name in values else {}
        try:
            entries = []
            for values[name] in turns:
                entries.append(self.value(entry, concrete))
            return entries
        finally:
            values.pop(name, None)
            values.update(hidden)

    def _call(self, function: str, operands: list[Any], span: Span) -> Value:
        if function in LAWS:
            raise Fault(f"a random node is written 'node A(i) ~ {function}(s)'", span)
        if function in self.scope.networks or function in FORMATS:
            raise Fault(f"the network '{function}' can only be the whole content of a node", span)
        if function not in FUNCTIONS:
            hint = suggestion(function, [*FUNCTIONS, *self.scope.networks, *FORMATS])
            hint = hint or f"; the functions are {', '.join(FUNCTIONS)}"
            raise Fault(f"'{function}' is not a function or a network{hint}", span)
        if function in ("min", "max") and len(operands) == 1 and isinstance(operands[0], list):
            operands = list(flatten(operands[0], span, self.work)[0])
        if len(operands) != 1 and not (operands and function in ("min", "max")):
            raise Fault(f"{function} cannot take {len(operands)} arguments", span)
        if function == "len":
            if not isinstance(operands[0], list):
                raise Fault("len takes a list, not a number", span)
            return len(operands[0])
        if function == "position":
            if (axis := self.whole(operands[0], span)) not in self.positions:
                raise Fault(f"position({axis}) needs a node that has an axis {axis}", span)
            return self.positions[axis]
        return operate(function, operands, span, self.work)

    def _sliced(
        self, pick: Callable[..., Value], source: Any, subscripts: list[Any], span: Span
    ) -> Value:
        """What `pick` gives, in a list for each subscript that is a range."""
        for at, turns in enumerate(subscripts):
            if isinstance(turns, range):
                self.steps.spend(length_of(turns), span)
                before, after = subscripts[:at], subscripts[at + 1 :]
                return [self._sliced(pick, source, [*before, n, *after], span) for n in turns]
        return pick(source, subscripts, span)

    def _look_up(self, name: str, subscripts: list[Any], span: Span) -> Value:
        values, families = self.scope.values, self.scope.families
        if self.positions and any(map(axes_in, subscripts)):
            members = [] if name in values else list(families.get(name, ()))
            if members != [member_name(name, [n + 1]) for n in range(len(members))]:
                raise Fault("a position picks only from a list, or from a family 1..N", span)
            return self._entry(self._look_up(name, [], span), subscripts, span)
        if subscripts:
            name = member_name(name, [self.whole(subscript, span) for subscript in subscripts])
        if name in values:
            return values[name]
        family, at = split_name(name)
        if isinstance(values.get(family), list):
            return self._entry(values[family], at, span)
        if name == "pi":
            return math.pi
        if name in self.positions:
            return self.positions[name]
        if name in families and name not in self.scope.declared:
            self.work.spend(len(families[name]), span)
            return [values[member] for member in families[name]]
        raise self.scope.unknown(name, "a number", VALUE_KINDS, span)

    def _entry(self, rows: Value, subscripts: Sequence[Any], span: Span) -> Value:
        for done, subscript in enumerate(subscripts):
            if not isinstance(rows, list):
                raise Fault("only a list or a family takes subscripts", span)
            if self.positions and axes_in(subscript):
                return self._entry_at_position(self.table(rows, span), subscripts[done:], span)
            if not 1 <= (at := self.whole(subscript, span)) <= len(rows):
                raise Fault(f"the list has entries 1 to {len(rows)}, and no entry {at}", span)
            rows = rows[at - 1]
        return rows

    def _entry_at_position(self, table: Table, subscripts: Sequence[Any], span: Span) -> Value:
        if not table.values:
            raise Fault("the list is empty", span)
        if len(subscripts) != len(table.shape):
            raise Fault(
                f"a position picks one number, so a list of shape {table.shape} needs "
                f"{len(table.shape)} subscripts in one pair of brackets",
                span,
            )
        return apply(
            "entry", table, *[s if axes_in(s) else self.whole(s, span) for s in subscripts]
        )


def _range(span: Span, first: int, last: int, step: int = 1) -> range:
    if step == 0:
        raise Fault("a range's step cannot be 0", span)
    return range(first, last + (1 if step > 0 else -1), step)
