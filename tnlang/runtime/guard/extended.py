"""Arrays with exponents of any size, for runs that leave the range of floats."""

from __future__ import annotations

import decimal
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tnlang.backends.base import Array
from tnlang.backends.libraries import TracedError, dtype_name, library_of
from tnlang.errors import RangeError
from tnlang.runtime.guard.magnitudes import is_complex, largest, log2, norm, range_of, smallest

NO_EXPONENT = -(2**30)  # that of a zero, an inf or a NaN
_NEAR_ONE = 8  # a norm within so many bits of 1 is not worth a copy to scale


class Extended:
    """mantissa * 2**exponent, with one exponent for all entries or an integer array of them.

    `low` and `high` are binary logarithms that bound the finite mantissas: the least nonzero entry
    from below, and the norm from above. While they leave room, no step needs to read the entries.
    """

    def __init__(
        self, mantissa: Array, exponent: Any = 0, low: float = -math.inf, high: float = math.inf
    ) -> None:
        self.mantissa, self.exponent, self.low, self.high = mantissa, exponent, low, high
        self.shares_exponent = type(exponent) is int
        self._is_tight = False

    @classmethod
    def of(cls, value: Array | Extended) -> Extended:
        """Either kind of array as a flat extended one."""
        return (value if isinstance(value, Extended) else cls(value)).reshape((-1,))

    @classmethod
    def zeros(cls, size: int, dtype: Any) -> Extended:
        """NumPy zeros, parts of which can be assigned."""
        return cls(np.zeros(size, dtype), np.zeros(size, np.int32))

    @property
    def xp(self) -> Any:
        return library_of(self.mantissa).xp

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mantissa.shape

    @property
    def real(self) -> Extended:
        return Extended(self.mantissa.real, self.exponent, high=self.high)

    @property
    def width(self) -> int:
        """The spread of sizes, in bits, within which any two entries can be multiplied."""
        return int(-range_of(self.mantissa.dtype).low) // 2

    @property
    def exponents(self) -> Array:
        """`exponent`, for each entry."""
        if not self.shares_exponent:
            return self.exponent
        return self.xp.full_like(self.mantissa, self.exponent, dtype=self.xp.int32)

    @cached_property
    def sizes(self) -> Array:
        """For each entry, the exponent that would leave a mantissa from 1/2 to 1."""
        xp, mantissa = self.xp, self.mantissa
        if is_complex(mantissa):
            mantissa = xp.maximum(abs(mantissa.real), abs(mantissa.imag))
        is_regular = xp.isfinite(mantissa) & (mantissa != 0)
        return xp.where(is_regular, xp.frexp(mantissa)[1] + self.exponent, NO_EXPONENT)

    def moved(self, move: Callable[[Array], Array]) -> Extended:
        """The result of a function that only picks and arranges entries, or adds zeros."""
        exponent = self.exponent if self.shares_exponent else move(self.exponent)
        return Extended(move(self.mantissa), exponent, self.low, self.high)

    def conj(self) -> Extended:
        return Extended(self.mantissa.conj(), self.exponent, self.low, self.high)

    def copy(self) -> Extended:
        return self.moved(np.copy)

    def reshape(self, shape: tuple[int, ...]) -> Extended:
        return self if self.shape == shape else self.moved(lambda array: array.reshape(shape))

    def __getitem__(self, window: Any) -> Extended:
        return self.moved(lambda array: array[window])

    def __setitem__(self, window: Any, part: Extended) -> None:
        self.mantissa[window], self.exponent[window] = part.mantissa, part.exponent

    @staticmethod
    def concat(parts: Sequence[Extended], axis: int) -> Extended:
        concat = parts[0].xp.concat
        mantissa = concat([part.mantissa for part in parts], axis=axis)
        return Extended(mantissa, concat([part.exponents for part in parts], axis=axis))

    def __add__(self, other: Extended) -> Extended:
        total = self._sum_with_one_exponent(other)
        if total is None and self.shares_exponent and other.shares_exponent:
            total = self.tightened()._sum_with_one_exponent(other.tightened())
        if total is not None:
            return total
        xp = self.xp
        top = xp.maximum(self.sizes, other.sizes)
        top = xp.where(top == NO_EXPONENT, xp.maximum(self.exponents, other.exponents), top)
        return Extended(self.under(top) + other.under(top), top)

    def _sum_with_one_exponent(self, other: Extended) -> Extended | None:
        if not (self.shares_exponent and other.shares_exponent):
            return None
        if self.exponent < other.exponent:
            self, other = other, self
        shift, limits = other.exponent - self.exponent, range_of(self.mantissa.dtype)
        low = min(self.low, other.low + shift)
        high = float(np.logaddexp2(self.high, other.high + shift))
        if not limits.low <= low <= high + 1 <= limits.high:
            return None
        return Extended(self.mantissa + other.over(self.exponent), self.exponent, low, high)

    def tightened(self) -> Extended:
        """The same numbers with true bounds, near 1, and with one exponent if that loses none."""
        if self._is_tight:
            return self
        try:
            tight = self._rescaled() or self._with_one_exponent() or self
        except TracedError:
            tight = self
        tight._is_tight = True
        return tight

    def _rescaled(self) -> Extended | None:
        if not self.shares_exponent:
            return None
        (array,) = library_of(self.mantissa).readable([self.mantissa])
        low, high = log2(smallest([array])[1]), log2(norm(array))
        if low == math.inf and high < math.inf:  # all are zero
            return Extended(self.mantissa, self.exponent, 0.0, 0.0)
        if not low - high >= range_of(array.dtype).low:
            return None
        shift = round(high) if abs(high) > _NEAR_ONE else 0
        exponent = self.exponent + shift
        return Extended(self.over(exponent), exponent, low - shift, high - shift)

    def _with_one_exponent(self) -> Extended | None:
        (sizes,) = library_of(self.mantissa).readable([self.sizes])
        top = int(sizes.max())
        bottom = int(library_of(sizes).xp.where(sizes == NO_EXPONENT, top, sizes).min())
        if top - bottom >= self.width:
            return None
        low, high = bottom - top - 1, math.log2(2 * math.prod(sizes.shape)) / 2
        top = 0 if top == NO_EXPONENT else top
        return Extended(self.over(top), top, low, high)

    def by_entry(self) -> Extended:
        """The same numbers with mantissas of about 1, and an exponent for each."""
        exponent = self.xp.where(self.sizes == NO_EXPONENT, self.exponents, self.sizes)
        return Extended(self.over(exponent), exponent)

    def over(self, exponent: Any) -> Array:
        """The entries divided by 2**exponent."""
        return _shifted(self.mantissa, self.exponent - exponent)

    def under(self, exponent: Array) -> Array:
        """The same, where zeros may have far larger exponents. Autograd would make NaN of those."""
        xp, shift = self.xp, self.exponent - exponent
        if xp is not np:
            shift = xp.where((self.sizes == NO_EXPONENT) & (shift > self.width), self.width, shift)
        return _shifted(self.mantissa, shift)

    def rounded(self, dtype: Any) -> Array:
        return self.xp.astype(self.over(0), dtype, copy=False)

    def overflows(self, rounded: Array) -> bool:
        return bool((self.xp.isfinite(self.mantissa) & ~self.xp.isfinite(rounded)).any())

    def to_array(self, dtype: Any) -> Array:
        """The plain array, or a `RangeError` if its largest entry is out of range."""
        array = self.rounded(dtype)
        if not self.overflows(array) and ((array != 0).any() or not (self.mantissa != 0).any()):
            return array
        _, exponent = self.to_decimal(dtype)
        raise RangeError(
            f"the result is about 1e{exponent:+}, outside the range of {dtype_name(dtype)}",
            "get it from a compiled program's scaled() or log(), or from tnlang run --log10",
        )

    def to_decimal(self, dtype: Any) -> tuple[Array, int]:
        """A mantissa whose largest part is from 1 to 10, and a power of ten. It uses up `self`."""
        xp, readable = self.xp, library_of(self.mantissa).readable
        top = self.exponent if self.shares_exponent else int(readable([self.sizes])[0].max())
        shared = self.over(0 if top == NO_EXPONENT else top)
        size = largest(*readable([shared]))
        if not math.isfinite(size):
            size = largest(*readable([xp.where(xp.isfinite(shared), shared, 0)]))
        if not size:
            return xp.astype(shared, dtype), 0
        with decimal.localcontext(prec=30, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN):
            value = decimal.Decimal(2) ** top * decimal.Decimal(size)
            leading = float(value.scaleb(-value.adjusted()))
        shared = np.divide(shared, size, out=shared) if xp is np else shared / size
        shared *= leading
        return xp.astype(shared, dtype, copy=False), value.adjusted()

    def to_log(self, dtype: Any) -> tuple[Array, Array]:
        """Each entry's sign, or phase, and the natural logarithm of its size."""
        xp = self.xp
        near_one = self if self.shares_exponent and not self.exponent else self.by_entry()
        sizes = abs(near_one.mantissa)
        is_zero = sizes == 0
        sizes = xp.where(is_zero, 1, sizes)  # so that autograd meets no 0 / 0
        logs = xp.log(sizes)
        if not near_one.shares_exponent:
            logs = logs + xp.astype(near_one.exponent, logs.dtype) * math.log(2)
        sign = xp.astype(near_one.mantissa / sizes, dtype, copy=False)
        return sign, xp.astype(xp.where(is_zero, -math.inf, logs), sign.real.dtype, copy=False)


def _shifted(array: Array, shift: Any) -> Array:
    """array * 2**shift, even where the factor is out of range."""
    xp, most = library_of(array).xp, int(range_of(array.dtype).high) - 2
    if type(shift) is int:
        if abs(shift) <= most:
            return array * 2.0**shift if shift else array
        shift = max(-3 * most, min(shift, 3 * most))
        third, rest = 2.0 ** (shift // 3), 2.0 ** (shift - 2 * (shift // 3))
    elif xp is np and array.dtype.kind == "f":
        return np.ldexp(array, shift)
    else:
        shift, real = xp.clip(shift, -3 * most, 3 * most), array.real.dtype
        third, rest = [2.0 ** xp.astype(n, real) for n in (shift // 3, shift - 2 * (shift // 3))]
    return array * third * third * rest
