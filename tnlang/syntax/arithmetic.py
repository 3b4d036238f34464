"""Operators and functions on numbers, formulas and lists, with errors at their places."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import accumulate, chain, repeat
from operator import mul
from typing import Any

from tnlang.errors import Span
from tnlang.ir import Expression, Formula, apply
from tnlang.ir.expressions import IntegerTooLargeError
from tnlang.syntax.limits import MAX_FORMULA_TERMS, Allowance, Fault, Refusal

Value = Expression | list[Any]


def operate(symbol: str, operands: list[Any], span: Span, work: Allowance) -> Value:
    """An operation, entry by entry if there are lists among its operands."""
    for operand in operands:
        if isinstance(operand, list):
            return _entry_by_entry(symbol, operands, span, work)
        if isinstance(operand, Formula):
            work.spend(len(operand.terms), span)
            if len(operand.terms) > MAX_FORMULA_TERMS:
                raise Refusal(f"a formula is limited to {MAX_FORMULA_TERMS:,} terms", span)
    return computed(span, apply, symbol, *operands)


def _entry_by_entry(symbol: str, operands: list[Any], span: Span, work: Allowance) -> Value:
    flat = [
        flatten(rows, span, work) if isinstance(rows, list) else (repeat(rows), ())
        for rows in operands
    ]
    shape, *others = dict.fromkeys(shape for _, shape in flat if shape)
    if others:
        raise Fault(f"these lists differ in shape: {shape} and {others[0]}", span)
    columns = zip(*[entries for entries, _ in flat], strict=False)
    rows: list[Any] = [operate(symbol, list(column), span, work) for column in columns]
    for depth in reversed(range(1, len(shape))):
        length = shape[depth]
        rows = [rows[n * length : (n + 1) * length] for n in range(math.prod(shape[:depth]))]
    return rows


def computed(span: Span, function: Callable[..., Any], *arguments: Any) -> Any:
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


def flatten(
    rows: list[Any], span: Span, work: Allowance
) -> tuple[list[Expression], tuple[int, ...]]:
    """The entries of a nested list, row-major, and its shape."""
    shape = []
    first: Any = rows
    while isinstance(first, list):
        shape.append(len(first))
        first = first[0] if first else 0
    work.spend(sum(accumulate(shape, mul)), span)
    ragged = Fault("the rows of this list differ in length or depth", span)
    for length in shape[1:]:
        if set(map(type, rows)) != {list} or set(map(len, rows)) != {length}:
            raise ragged
        rows = list(chain.from_iterable(rows))
    if list in set(map(type, rows)):
        raise ragged
    return rows, tuple(shape)
