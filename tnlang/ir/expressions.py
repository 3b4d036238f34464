"""Arithmetic over a network's dims and ranks.

An expression is a number, the name of a size, or a formula. `apply` folds whatever holds no name,
so that an expression has one form and survives printing and parsing unchanged.

The formula for a node's entries has two more operations, which `evaluate` does not take: "position"
along the axis of that number, and "entry" of a table at some subscripts. All count from 1.
"""

from __future__ import annotations

import cmath
import math
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

MAX_INTEGER_BITS = 4096

Number = int | float | complex


@dataclass(frozen=True, slots=True)
class HoldsNumbers:
    """Python takes 1 and 1 + 0j to be equal, but what holds them gives arrays of two types."""

    has_complex: bool = field(init=False, repr=False)

    def _note_types(self, values: Iterable[object]) -> None:
        found = any(issubclass(kind, complex) for kind in set(map(type, values)))
        object.__setattr__(self, "has_complex", found)


@dataclass(frozen=True, slots=True)
class Table(HoldsNumbers):
    """Listed numbers, row-major."""

    values: tuple[Number, ...]
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        self._note_types(self.values)


class Operation(NamedTuple):
    """A symbol, applied to the `arity` values before it."""

    symbol: str
    arity: int


Term = Number | str | Table | Operation


@dataclass(frozen=True, slots=True)
class Formula(HoldsNumbers):
    """Terms in postfix order, so that no walk over them recurses."""

    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        self._note_types(self.terms)


Expression = Number | str | Formula


class IntegerTooLargeError(OverflowError):
    def __init__(self) -> None:
        super().__init__(f"integers are limited to {MAX_INTEGER_BITS:,} bits")


class Underflow:
    """Marks a result too small for a float. An entry may be one, but not a whole factor."""


class _TinyReal(Underflow, float): ...


class _TinyComplex(Underflow, complex): ...


def underflowed(number: float | complex) -> Number:
    return _TinyComplex(number) if isinstance(number, complex) else _TinyReal(number)


def _power(base: Any, exponent: Any) -> Number:
    whole = isinstance(base, int) and isinstance(exponent, int)
    if whole and (abs(base).bit_length() - 1) * max(exponent, 0) > MAX_INTEGER_BITS:
        raise IntegerTooLargeError
    return base**exponent


def _real_or_complex(name: str) -> Callable[[Number], Number]:
    return lambda x: getattr(cmath if isinstance(x, complex) else math, name)(x)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "^": _power,
    "neg": operator.neg,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": lambda a, b: a and b,
    "or": lambda a, b: a or b,
    "not": operator.not_,
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "abs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "conj": lambda x: x.conjugate(),
    "log2": lambda x: cmath.log(x, 2) if isinstance(x, complex) else math.log2(x),
    **{
        name: _real_or_complex(name)
        for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
REAL_ONLY = ("<", "<=", ">", ">=", "//", "%", "min", "max", "floor", "ceil")
_POSITION = Operation("position", 1)


def _compute(symbol: str, values: list[Any]) -> Number:
    result = OPERATIONS[symbol](*values)
    if isinstance(result, int):
        if result.bit_length() > MAX_INTEGER_BITS:
            raise IntegerTooLargeError
        return int(result)  # not a bool
    if not cmath.isfinite(result):
        raise OverflowError("the result is too large for a float")
    is_tiny = max(abs(result.real), abs(result.imag)) < sys.float_info.min
    return underflowed(result) if is_tiny and _has_underflowed(symbol, values) else result


def _has_underflowed(symbol: str, values: list[Any]) -> bool:
    """Whether a result of about zero stands for a number that is not zero."""
    if symbol in ("*", "/", "^", "exp"):
        return all(value or isinstance(value, Underflow) for value in values)
    return any(isinstance(value, Underflow) for value in values)


def apply(symbol: str, *operands: Expression | Table) -> Expression:
    """Build an operation; on plain numbers, compute it, with Python's own arithmetic errors.

    >>> apply("*", 2, 3), evaluate(apply("*", 2, "R"), {"R": 5})
    (6, 10)
    """
    if symbol in OPERATIONS and not any(isinstance(each, str | Formula) for each in operands):
        return _compute(symbol, list(operands))
    terms = [term for operand in operands for term in _terms(operand)]
    return Formula((*terms, Operation(symbol, len(operands))))


def position(axis: int, sizes: Sequence[Expression] = (1,), place: int = 0) -> Formula:
    """An entry's position along a node's axis, or in one of the indices of `sizes` fused there."""
    at: Any = Formula((axis, _POSITION))
    if len(sizes) == 1:
        return at
    at = apply("-", at, 1)
    if later := sizes[place + 1 :]:
        at = apply("//", at, product(later))
    return apply("+", apply("%", at, sizes[place]) if place else at, 1)  # type: ignore[return-value]


def product(factors: Iterable[Expression]) -> Expression:
    first, *rest = [factor for factor in factors if factor != 1] or [1]
    return reduce(partial(apply, "*"), rest, first)


def axes_in(expression: object) -> list[Any]:
    """The numbers of the axes whose positions a value depends on."""
    terms = expression.terms if isinstance(expression, Formula) else ()
    return [axis for axis, term in pairwise(terms) if term == _POSITION]


def without_negative_zeros(term: Any) -> Any:
    if isinstance(term, Table):
        return Table(tuple(map(without_negative_zeros, term.values)), term.shape)
    return term + type(term)() if isinstance(term, float | complex) else term


def _terms(expression: Expression | Table) -> tuple[Term, ...]:
    return expression.terms if isinstance(expression, Formula) else (expression,)


def names_in(expression: Expression) -> list[str]:
    """The sizes that an expression mentions."""
    return [term for term in _terms(expression) if isinstance(term, str)]


def replace_names(expression: Expression, replacements: Mapping[str, Expression]) -> Expression:
    """Put other expressions in the place of some names."""
    stack: list[Any] = []
    for term in _terms(expression):
        if isinstance(term, Operation):
            stack[-term.arity :] = [apply(term.symbol, *stack[-term.arity :])]
        else:
            stack.append(replacements.get(term, term) if isinstance(term, str) else term)
    return stack[0]


def evaluate(expression: Expression, sizes: Mapping[str, int | None]) -> Any:
    """The number that an expression stands for, or None while one of its sizes is unknown."""
    if isinstance(expression, str):
        return sizes[expression]
    if not isinstance(expression, Formula):
        return expression
    stack: list[Any] = []
    for term in expression.terms:
        if isinstance(term, Operation):
            operands = stack[-term.arity :]
            stack[-term.arity :] = [None if None in operands else _compute(term.symbol, operands)]
        else:
            stack.append(sizes[term] if isinstance(term, str) else term)
    return stack[0]
