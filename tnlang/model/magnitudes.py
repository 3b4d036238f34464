"""Keeping an array's scale apart from it, so that long products stay in the range of floats.

A magnitude is a `Fraction`, which has no range to leave. Arrays are scaled by powers of two,
which round nothing.
"""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from tnlang.errors import LimitError
from tnlang.model.tensor import Arrays, squared_norm

# Dozens of arrays with norms within this power of two of 1 can be multiplied, and squared.
_MODERATE = 12
_LEAST_SQUARE, _MOST_SQUARE = 4.0**-_MODERATE, 4.0**_MODERATE


def moderate(array: np.ndarray) -> tuple[np.ndarray, int]:
    """An array whose norm is near 1, or zero, and the power of two that restores it."""
    flat = array.ravel("K")
    is_moderate = _LEAST_SQUARE < np.vdot(flat, flat).real < _MOST_SQUARE
    return (array, 0) if is_moderate else near_one(array)


def near_one(array: np.ndarray) -> tuple[np.ndarray, int]:
    """The same, with a norm from 1/2 to 1."""
    exponent = 0
    if not 1e-30 < (square := squared_norm(array)) < 1e30:
        exponent = math.frexp(max(abs(array.real).max(), abs(array.imag).max()))[1]
        square = squared_norm(shifted(array, -exponent))
    exponent += math.frexp(math.sqrt(square))[1]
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
    array = arrays[centre]
    limits = np.finfo(array.dtype)
    is_mild = 8 * abs(exponent) < limits.maxexp
    if is_mild and abs(exponent + moderate(array)[1]) < 0.8 * limits.maxexp and not evenly:
        return arrays | {centre: shifted(np.asarray(array * mantissa), exponent)}
    parts = {name: near_one(array) for name, array in arrays.items()}
    parts[centre] = np.asarray(parts[centre][0] * mantissa), parts[centre][1]
    total, count = exponent + sum([shift for _, shift in parts.values()]), len(parts)
    shared = {
        name: shifted(array, total * (n + 1) // count - total * n // count)
        for n, (name, (array, _)) in enumerate(parts.items())
    }
    if mantissa and not limits.minexp + _MODERATE < total / count < limits.maxexp - _MODERATE:
        for name, array in shared.items():
            if not np.isfinite(array).all() or array.any() != parts[name][0].any():
                raise LimitError(f"the result's arrays would pass the range of {array.dtype}")
    return shared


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
