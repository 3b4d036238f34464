"""Keeping an array's scale apart from it, so that long products stay in the range of floats.

A magnitude is a `Fraction`, which has no range to leave. Arrays are scaled by powers of two,
which round nothing.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from tnlang.errors import LimitError
from tnlang.model.tensor import Arrays, squared_norm

# Dozens of arrays with norms within this power of two of 1 can be multiplied, and squared.
_MODERATE = 12
_LEAST_SQUARE, _MOST_SQUARE = 4.0**-_MODERATE, 4.0**_MODERATE


def exponent_of(array: np.ndarray) -> int:
    """The power of two that takes the array's norm to between 1/2 and 1; or 0 for zeros."""
    exponent = 0
    if not 1e-30 < (square := squared_norm(array)) < 1e30:
        exponent = math.frexp(max(abs(array.real).max(), abs(array.imag).max()))[1]
        square = squared_norm(shifted(array, -exponent))
    return exponent + math.frexp(math.sqrt(square))[1]


def moderate(array: np.ndarray) -> tuple[np.ndarray, int]:
    """An array whose norm is near 1, or zero, and the power of two that restores it."""
    if _LEAST_SQUARE < squared_norm(array.ravel("K")) < _MOST_SQUARE:
        return array, 0
    exponent = exponent_of(array)
    return shifted(array, -exponent), exponent


def shifted(array: np.ndarray, exponent: int | np.ndarray) -> np.ndarray:
    """The array times 2**exponent, a factor that may itself be out of range."""
    if isinstance(exponent, int) and abs(exponent) <= 100:
        return np.asarray(array * 2.0**exponent) if exponent else array
    with np.errstate(over="ignore"):
        if array.dtype.kind != "c":
            return np.asarray(np.ldexp(array, exponent))
        parts = np.stack([array.real, array.imag], -1)
        return np.ldexp(parts, np.expand_dims(exponent, -1)).view(array.dtype)[..., 0]


def times(
    arrays: Arrays, factor: complex | Fraction, centre: str | None = None, evenly: bool = False
) -> Arrays:
    """Arrays whose product is `factor` times as large. One takes it, unless it is extreme."""
    mantissa, exponent = _split(factor)
    centre = next(iter(arrays)) if centre is None else centre
    limits, own = np.finfo(arrays[centre].dtype), exponent_of(arrays[centre])
    if (
        not evenly
        and 8 * abs(exponent) < limits.maxexp
        and abs(exponent + own) < 0.8 * limits.maxexp
    ):
        return arrays | {centre: np.asarray(shifted(arrays[centre], exponent) * mantissa)}
    exponents = {name: exponent_of(array) for name, array in arrays.items()}
    total, count = exponent + sum(exponents.values()), len(arrays)
    shared = {
        name: shifted(array, total * (n + 1) // count - total * n // count - exponents[name])
        for n, (name, array) in enumerate(arrays.items())
    }
    with np.errstate(all="ignore"):
        shared[centre] = np.asarray(shared[centre] * mantissa)
    if mantissa and not _is_in_range(total / count, limits):
        for name, array in shared.items():
            if not np.isfinite(array).all() or array.any() != arrays[name].any():
                raise LimitError(f"the result's arrays would pass the range of {array.dtype}")
    return shared


def have_room(arrays: Arrays, factor: complex | Fraction) -> bool:
    """Whether the arrays can share the factor among them, and lose no digit."""
    total = _split(factor)[1] + sum(map(exponent_of, arrays.values()))
    return all(_is_in_range(total / len(arrays), np.finfo(a.dtype)) for a in arrays.values())


def _is_in_range(exponent: float, limits: np.finfo[Any]) -> bool:
    return limits.minexp + _MODERATE < exponent < limits.maxexp - _MODERATE


def magnitude(mantissa: float, exponent: int) -> Fraction:
    """mantissa * 2**exponent"""
    return Fraction(mantissa) * Fraction(2) ** exponent


def reciprocal(number: complex) -> complex | Fraction:
    if not number:
        raise ZeroDivisionError("a model cannot be divided by zero")
    return 1 / number if isinstance(number, complex) else 1 / Fraction(number)


def square_root(value: Fraction) -> Fraction:
    mantissa, exponent = _split(value)
    return magnitude(math.sqrt(mantissa.real * 2 ** (exponent % 2)), exponent // 2)


def root(value: float | Fraction, degree: int) -> float:
    """The root of a positive number, or a `LimitError` if no float holds it."""
    if isinstance(value, float):
        return value ** (1 / degree)
    mantissa, exponent = _split(value)
    whole, rest = divmod(exponent, degree)
    near_one = mantissa.real ** (1 / degree) * 2 ** (rest / degree)
    return as_float(magnitude(near_one, whole), "the size of each array")


def as_float(value: Fraction, what: str) -> float:
    """The nearest float, or a `LimitError` that names `what` if there is none."""
    mantissa, exponent = _split(value)
    if value and not -1073 <= exponent <= 1024 - (abs(mantissa) >= 1):
        decades = round(exponent * math.log10(2))
        raise LimitError(f"{what} is about 1e{decades:+}, outside the range of floats")
    return float(value)


def _split(value: complex | Fraction) -> tuple[complex, int]:
    """A number near 1, or zero, and the power of two that restores it."""
    if isinstance(value, int | Fraction):
        exponent = value.numerator.bit_length() - value.denominator.bit_length()
        return float(value / Fraction(2) ** exponent), exponent
    exponent = math.frexp(max(abs(value.real), abs(value.imag)))[1]
    return shifted(np.array(value), -exponent).item(), exponent
