"""The names that a spec has declared so far, and the values of its expressions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, product
from operator import mul
from typing import Any, NamedTuple

from tnlang.errors import Problem, Span, suggestion
from tnlang.ir import Expression, Formula, Number, Table, apply, evaluate, names_in
from tnlang.ir.expressions import IntegerTooLargeError
from tnlang.ir.names import BUILT_INS, FUNCTIONS, LAWS, member_name, split_name
from tnlang.syntax.limits import MAX_FORMULA_TERMS, MAX_OPERATIONS, MAX_STEPS, Allowance, Refusal
from tnlang.syntax.tree import Code, Pattern, Range, Term

VALUE_KINDS = ("let", "dim", "rank", "loop variable")

Value = Expression | list[Any]


class Fault(Exception):
    """A mistake in a spec. With no message, it follows from one that is already reported."""

    def __init__(
        self, message: str = "", span: Span | None = None, *notes: tuple[str, Span | None]
    ) -> None:
        self.problem = Problem(message, span, notes)


class Declared(NamedTuple):
    kind: str
    span: Span


def with_article(kind: str) -> str:
    return {"let": "a value", "edge": "an edge"}.get(kind, f"a {kind}")


def length_of(turns: range) -> int:
    return max(0, turns.stop - turns.start)  # len() stops at 63 bits


class Scope:
    def __init__(self) -> None:
        self.declared: dict[str, Declared] = {}
        self.values: dict[str, Value] = {}  # a size stands for itself, and so stays symbolic
        self.sizes: dict[str, int | None] = {}
        self.pinned: set[str] = set()  # sizes whose values have been taken
        self.problems: dict[Span | None, Problem] = {}  # the first at each place
        self.broken: set[str] = set()  # families whose declaration failed
        self.steps = Allowance(MAX_STEPS, "steps of expansion (loop turns, nodes and indices)")
        self.definitions = Allowance(MAX_STEPS, "lets, dims and ranks")
        self.operations = Allowance(MAX_OPERATIONS, "terms (of expressions, axes and constants)")
        self._tables: dict[int, tuple[list[Any], Table]] = {}

    def declare(self, name: str, kind: str, span: Span) -> None:
        if name in self.declared:
            first = self.declared[name].span
            if first == span:
                message = f"'{name}' is declared on every turn of a loop; give it a subscript"
                raise Fault(message, span)
            raise Fault(f"'{name}' is declared twice", span, ("it is first declared here", first))
        self.declared[name] = Declared(kind, span)

    def unknown(self, name: str, wanted: str, kinds: Sequence[str], span: Span) -> Fault:
        """Why `name` is not one of `kinds`, which a message calls `wanted`."""
        family = split_name(name)[0]
        if family in self.broken or span in self.problems:
            return Fault()
        if name in self.declared:
            kind, place = self.declared[name]
            message = f"'{name}' is {with_article(kind)}, but {wanted} is needed here"
            return Fault(message, span, ("it is declared here", place))
        fitting = [other for other, found in self.declared.items() if found.kind in kinds]
        if family in fitting:
            return Fault(f"'{family}' takes no subscripts: it is not a family", span)
        if members := [other for other in fitting if split_name(other)[0] == family]:
            has = f"runs from {members[0]} to {members[-1]}" if members[1:] else f"is {members[0]}"
            note = ("it is declared here", self.declared[members[0]].span)
            return Fault(f"'{name}' is not declared; the family '{family}' {has}", span, note)
        known = [split_name(other)[0] for other in fitting]
        hint = suggestion(family, [*known, *(BUILT_INS if "let" in kinds else ())])
        return Fault(f"'{name}' is not declared{hint or ' before this use'}", span)

    def members(self, pattern: Pattern) -> list[str]:
        """The names that a pattern stands for, last subscript fastest."""
        if not pattern.subscripts:
            self.operations.spend(1, pattern.span)
            return [pattern.name]
        if pattern.name.endswith("]"):
            raise Fault("subscripts go in one pair of brackets, as in h[1, 2]", pattern.span)
        sides = [self.range_of(subscript) for subscript in pattern.subscripts]
        count = math.prod(map(length_of, sides))
        if count > MAX_STEPS:
            self.steps.require(count, pattern.span)
        self.operations.spend(count, pattern.span)
        return [member_name(pattern.name, at) for at in product(*sides)] if count else []

    def count(self, pattern: Pattern) -> int:
        """How many names a pattern stands for."""
        return math.prod(length_of(self.range_of(subscript)) for subscript in pattern.subscripts)

    def range_of(self, bounds: Range) -> range:
        first = self.integer(bounds.first)
        return range(first, 1 + (first if bounds.last is None else self.integer(bounds.last)))

    def integer(self, code: Code) -> int:
        return self.whole(self.value(code, concrete=True), code.span)

    def holds(self, condition: Code) -> bool:
        return bool(self.scalar(condition, concrete=True))

    def scalar(self, code: Code, concrete: bool = False) -> Expression:
        value = self.value(code, concrete)
        if isinstance(value, list):
            raise Fault("one number is needed here, not a list", code.span)
        return value

    def value(self, code: Code, concrete: bool = False) -> Value:
        """What an expression stands for. Unless `concrete`, sizes stay names."""
        self.operations.spend(len(code.terms), code.span)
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
                result = self._perform(term, stack[start:])
                if concrete and isinstance(result, str | Formula):
                    result = self.number(result, span)
                stack[start:] = [result]
        return stack[0]

    def number(self, expression: Expression, span: Span) -> Number:
        """The value of an expression under the present sizes, which it then depends on."""
        names = names_in(expression)
        self.operations.spend(len(names), span)
        self.pinned.update(names)
        for name in names:
            if name not in self.sizes:
                raise Fault
            if self.sizes[name] is None:
                raise Fault(
                    f"dim '{name}' has no value, so it can only be used as an index's whole size, "
                    "in a scale or in a standard deviation",
                    span,
                )
        return self.computed(span, evaluate, expression, self.sizes)

    def computed(self, span: Span, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function that does the spec's arithmetic, and blame its errors on `span`."""
        try:
            return function(*arguments)
        except IntegerTooLargeError as error:
            raise Refusal(str(error), span) from None
        except ZeroDivisionError:
            raise Fault("division by zero", span) from None
        except OverflowError:
            raise Fault("the result is too large for a float", span) from None
        except ValueError:
            raise Fault("the argument is outside this function's domain", span) from None
        except TypeError:
            raise Fault("this operation does not take complex numbers", span) from None

    def flatten(self, rows: list[Any], span: Span) -> tuple[list[Expression], tuple[int, ...]]:
        """The entries of a nested list, row-major, and its shape."""
        shape = []
        first: Any = rows
        while isinstance(first, list):
            shape.append(len(first))
            first = first[0] if first else 0
        self.operations.spend(sum(accumulate(shape, mul)), span)
        ragged = Fault("the rows of this list differ in length or depth", span)
        for length in shape[1:]:
            if set(map(type, rows)) != {list} or set(map(len, rows)) != {length}:
                raise ragged
            rows = list(chain.from_iterable(rows))
        if list in set(map(type, rows)):
            raise ragged
        return rows, tuple(shape)

    def table(self, rows: list[Any], span: Span) -> Table:
        """The constant that a list gives. Nodes that share a list share its table."""
        if id(rows) not in self._tables:
            entries, shape = self.flatten(rows, span)
            if not set(map(type, entries)) <= {float, complex}:
                entries = [self.constant(entry, span) for entry in entries]
            self._tables[id(rows)] = rows, Table(tuple(entries), shape)  # type: ignore[arg-type]
        return self._tables[id(rows)][1]

    def constant(self, expression: Expression, span: Span) -> Number:
        """A number that an array can hold."""
        value = expression if isinstance(expression, Number) else self.number(expression, span)
        self.computed(span, complex, value)
        return value

    def _perform(self, term: Term, operands: list[Any]) -> Value:
        action, argument, _, span = term
        if action == "name":
            return self._look_up(argument, operands, span)
        if action == "list":
            return operands
        if action == "subscript":
            return self._entry(operands[0], operands[1:], span)
        if action == "call":
            self._check_call(argument, len(operands), span)
        if action != "compare":
            return self._apply(argument, operands, span)
        result = self._apply(argument[0], operands[:2], span)
        for at, symbol in enumerate(argument[1:], 1):
            link = self._apply(symbol, operands[at : at + 2], span)
            result = self._apply("and", [result, link], span)
        return result

    def _apply(self, symbol: str, operands: list[Any], span: Span) -> Expression:
        for operand in operands:
            if isinstance(operand, list):
                raise Fault("arithmetic takes numbers, not lists; write it in each entry", span)
            if isinstance(operand, Formula):
                self.operations.spend(len(operand.terms), span)
                if len(operand.terms) > MAX_FORMULA_TERMS:
                    raise Refusal(
                        f"a formula in dims and ranks is limited to {MAX_FORMULA_TERMS:,} terms",
                        span,
                    )
        return self.computed(span, apply, symbol, *operands)

    def _check_call(self, function: str, count: int, span: Span) -> None:
        if function in LAWS:
            raise Fault(f"a random node is written 'node A(i) ~ {function}(s)'", span)
        if function not in FUNCTIONS:
            hint = suggestion(function, FUNCTIONS) or f"; there are {', '.join(FUNCTIONS)}"
            raise Fault(f"'{function}' is not a function{hint}", span)
        if count != 1 and not (count and function in ("min", "max")):
            raise Fault(f"{function} cannot take {count} arguments", span)

    def _look_up(self, name: str, subscripts: list[Any], span: Span) -> Value:
        if subscripts:
            name = member_name(name, [self.whole(subscript, span) for subscript in subscripts])
        if name in self.values:
            return self.values[name]
        family, at = split_name(name)
        if isinstance(self.values.get(family), list):
            return self._entry(self.values[family], at, span)
        if name == "pi":
            return math.pi
        raise self.unknown(name, "a number", VALUE_KINDS, span)

    def _entry(self, rows: Value, subscripts: Sequence[Value], span: Span) -> Value:
        for subscript in subscripts:
            at = self.whole(subscript, span)
            if not isinstance(rows, list):
                raise Fault("only a list or a family takes subscripts", span)
            if not 1 <= at <= len(rows):
                raise Fault(f"the list has entries 1 to {len(rows)}, and no entry {at}", span)
            rows = rows[at - 1]
        return rows

    def whole(self, value: Value, span: Span) -> int:
        if isinstance(value, str | Formula):
            value = self.number(value, span)
        if not isinstance(value, int):
            shown = "a list" if isinstance(value, list) else value
            hint = "; '//' divides whole numbers" if isinstance(value, float) else ""
            raise Fault(f"a whole number is needed here, not {shown}{hint}", span)
        return value
