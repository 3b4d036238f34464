"""The entries of a node that a formula states, computed with NumPy a block at a time."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnlang.errors import Problem, SpecError
from tnlang.ir import Computed, Network, Node, Table, apply
from tnlang.ir.expressions import COMPARISONS, OPERATIONS, REAL_ONLY, Operation, Term

Array = NDArray[Any]

_BLOCK = 1 << 16  # entries computed at once, so that the temporaries stay in cache
_UFUNCS: dict[str, Any] = {
    "not": np.logical_not,
    "^": np.power,
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    **{symbol: OPERATIONS[symbol] for symbol in ("+", "-", "*", "/", "//", "%", "neg")},
    **{symbol: OPERATIONS[symbol] for symbol in COMPARISONS},
}
_NEED_EVERY_DIGIT = frozenset(["//", "%", *COMPARISONS])
_KEEP_WHOLE = _NEED_EVERY_DIGIT | {"+", "-", "*", "^", "neg", "not", "abs", "min", "max", "conj"}


class _Value(NamedTuple):
    """A part of a formula. A fault counts only if no `and` or `or` passes over it."""

    entries: Array
    faults: Any = 0  # for each entry, the number of a term that failed, or 0


def formula_array(net: Network, node: Node) -> Array:
    """The float64 or complex128 array of a `Computed` node."""
    assert isinstance(node.content, Computed)
    terms, shape = node.content.formula.terms, net.shape_of(node.axes)
    steps = [term if isinstance(term, Operation) else _operand(term, net) for term in terms]
    exact = _needs_every_digit(terms)
    array = np.empty(shape, complex if node.content.has_complex else float)
    for window in _blocks(shape):
        positions = np.ix_(*[np.arange(cut.start, cut.stop) + 1 for cut in window])
        with np.errstate(all="ignore"):
            entries, faults = _run(steps, exact, positions)
            if entries.dtype == object:
                entries, faults = _checked(_inexact(entries), faults, len(terms))
        if np.any(faults):
            faults = np.broadcast_to(faults, array[window].shape)
            first = np.argwhere(faults)[0]
            at = [cut.start + int(n) + 1 for cut, n in zip(window, first, strict=True)]
            raise _failure(net, node, terms[faults[tuple(first)] - 1], at)
        array[window] = entries
    return array


def _failure(net: Network, node: Node, term: Any, at: list[int]) -> SpecError:
    reason = f"'{term.symbol}' has no finite result there"
    if term.symbol == "entry":
        reason = "the list has no such entry"
    message = f"the formula of node '{node.name}' fails at position {at}: {reason}"
    return SpecError([Problem(message, node.span)], net.source)


def _blocks(shape: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    cut = next(n for n in range(len(shape)) if math.prod(shape[n + 1 :]) <= _BLOCK)
    rows = _BLOCK // math.prod(shape[cut + 1 :])
    rest = [slice(0, length) for length in shape[cut + 1 :]]
    for at in np.ndindex(*shape[:cut]):
        for start in range(0, shape[cut], rows):
            stop = min(start + rows, shape[cut])
            yield (*[slice(n, n + 1) for n in at], slice(start, stop), *rest)


def _operand(term: Any, net: Network) -> _Value:
    if isinstance(term, Table):
        return _Value(_narrowed(np.array(term.values, object)).reshape(term.shape))
    return _Value(_narrowed(np.array([net.size_values.get(term, term)], object)))


def _needs_every_digit(terms: Sequence[Term]) -> list[bool]:
    """For each term, whether to round a large whole number there could change more than digits."""
    needs, pending = [], [False]
    for term in reversed(terms):
        needs.append(need := pending.pop())
        if isinstance(term, Operation):
            pending += [need or term.symbol in _NEED_EVERY_DIGIT] * term.arity
            if term.symbol == "^":
                pending[-1] = True  # the sign of a power follows the exponent's last digit
    return needs[::-1]


def _run(
    steps: Sequence[Operation | _Value], exact: Sequence[bool], positions: Sequence[Array]
) -> _Value:
    stack: list[_Value] = []
    for number, step in enumerate(steps, 1):
        if isinstance(step, _Value):
            stack.append(step)
            continue
        operands = stack[-step.arity :]
        arrays = [operand.entries for operand in operands]
        faults = reduce(np.maximum, [operand.faults for operand in operands])
        if step.symbol == "position":
            result = _Value(positions[arrays[0].item() - 1])
        elif step.symbol in ("and", "or"):
            stops = (arrays[0] != 0) == (step.symbol == "or")
            if np.any(faults):
                faults = np.where(stops, operands[0].faults, faults)
            result = _Value(np.where(stops, *arrays), faults)
        elif step.symbol == "entry":
            result = _entry(arrays[0], arrays[1:], faults, number)
        else:
            result = _compute(step.symbol, arrays, exact[number - 1], faults, number)
        stack[-step.arity :] = [result]
    return stack[0]


def _entry(table: Array, subscripts: Sequence[Array], faults: Any, number: int) -> _Value:
    places = []
    for at, length in zip(subscripts, table.shape, strict=True):
        is_valid = np.zeros(1, bool) if at.dtype.kind in "fc" else (at >= 1) & (at <= length)
        faults = _noted(faults, ~is_valid, number)
        places.append(np.where(is_valid, at.real, 1).astype(np.intp) - 1)
    return _Value(table[tuple(places)], faults)


def _compute(symbol: str, arrays: list[Array], exact: bool, faults: Any, number: int) -> _Value:
    """An operation as it is on single numbers, where whole ones never overflow."""
    kinds = {array.dtype.kind for array in arrays}
    if "c" in kinds and symbol in REAL_ONLY:
        return _Value(np.zeros(1), _noted(faults, True, number))
    ufunc = _UFUNCS.get(symbol) or getattr(np, symbol)
    if symbol in ("floor", "ceil"):
        if "O" in kinds or _largest(arrays[0]) >= 2**63:
            return _one_by_one(symbol, arrays, faults, number)
        return _Value(ufunc(arrays[0]).astype(np.int64), faults)
    if kinds <= {"i", "O"} and symbol in _KEEP_WHOLE:
        bits = math.inf if "O" in kinds else _most_bits(symbol, arrays)
        if bits < 63 and not (symbol == "^" and arrays[1].min() < 0):
            if symbol in ("//", "%"):
                faults = _noted(faults, arrays[1] == 0, number)
            return _Value(ufunc(*arrays).astype(np.int64, copy=False), faults)
        exact |= symbol in _NEED_EVERY_DIGIT or (symbol == "^" and _largest(arrays[1]) > 2**53)
        if bits > 53 and exact:
            return _one_by_one(symbol, arrays, faults, number)
    result = ufunc(*map(_inexact, arrays))
    if result.dtype == bool:
        return _Value(result.astype(np.int64), faults)
    return _checked(result, faults, number)


def _most_bits(symbol: str, arrays: Sequence[Array]) -> float:
    """A bound on the length of a result, from 64-bit operands."""
    if symbol == "^":
        return math.log2(_largest(arrays[0]) or 1) * max(int(arrays[1].max()), 0)
    if symbol in ("+", "-", "*"):
        return math.log2((math.prod if symbol == "*" else sum)(map(_largest, arrays)) or 1)
    return 0


def _largest(array: Array) -> int:
    return max(int(array.max()), -int(array.min()))


def _one_by_one(symbol: str, arrays: Sequence[Array], faults: Any, number: int) -> _Value:
    def attempt(*operands: Any) -> Any:
        try:
            return apply(symbol, *operands)
        except (ArithmeticError, TypeError, ValueError):
            return None

    results = np.frompyfunc(attempt, len(arrays), 1)(*arrays)
    failed = np.equal(results, np.array(None))
    return _Value(_narrowed(np.where(failed, 1, results)), _noted(faults, failed, number))


def _narrowed(numbers: Array) -> Array:
    """Python's numbers in a type of NumPy's, unless there are whole ones too large for that."""
    kinds = set(map(type, numbers.flat))
    if complex in kinds:
        return numbers.astype(complex)
    if int in kinds and np.abs(numbers).max() >= 2**63:
        return numbers
    return numbers.astype(np.int64 if kinds == {int} else float)


def _inexact(array: Array) -> Array:
    if array.dtype == object:
        array = _narrowed(np.where(np.abs(array) <= sys.float_info.max, array, math.inf))
    return array if array.dtype.kind in "fc" else array.astype(float)


def _checked(entries: Array, faults: Any, number: int) -> _Value:
    finite = np.isfinite(entries)
    if finite.all():
        return _Value(entries, faults)
    return _Value(np.where(finite, entries, 1), _noted(faults, ~finite, number))


def _noted(faults: Any, failed: Any, number: int) -> Any:
    return np.where(failed & (faults == 0), number, faults) if np.any(failed) else faults
