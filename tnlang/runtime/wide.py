"""Arrays with exponents of any size, for runs that leave the range of floats.

An array is split into bands, each of entries so close in size that no product of two can overflow
or underflow. Every step is linear in each operand, so it runs on each pair of bands and adds up.
Most arrays are a single band, and then this is the usual running exponent.
"""

from __future__ import annotations

import decimal
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from tnlang.errors import LimitError
from tnlang.runtime.calls import Operation
from tnlang.runtime.inputs import namespace_of
from tnlang.runtime.interpreter import Array, apply
from tnlang.runtime.ranges import largest

_NO_EXPONENT = -(2**30)  # that of a zero


@dataclass(frozen=True)
class Wide:
    """mantissa * 2**exponent, with one exponent for all entries or an integer array of them."""

    mantissa: Array
    exponent: Any = 0

    @property
    def xp(self) -> Any:
        return namespace_of(self.mantissa)

    def __add__(self, other: Wide) -> Wide:
        xp = self.xp
        top = xp.maximum(self._entry_exponents(), other._entry_exponents())
        # Zeros keep a usable exponent, which their derivatives under autograd depend on.
        stored = xp.maximum(xp.zeros_like(top) + self.exponent, xp.zeros_like(top) + other.exponent)
        top = xp.where(top == _NO_EXPONENT, stored, top)
        return Wide(self._relative_to(top) + other._relative_to(top), top)

    def __getitem__(self, window: Any) -> Wide:
        shared = isinstance(self.exponent, int)
        return Wide(self.mantissa[window], self.exponent if shared else self.exponent[window])

    def reshape(self, shape: tuple[int, ...]) -> Wide:
        shared = isinstance(self.exponent, int)
        exponent = self.exponent if shared else self.exponent.reshape(shape)
        return Wide(self.mantissa.reshape(shape), exponent)

    @staticmethod
    def concatenate(parts: Sequence[Wide], axis: int) -> Wide:
        xp = parts[0].xp
        exponents = [xp.zeros_like(part._entry_exponents()) + part.exponent for part in parts]
        mantissa = xp.concat([part.mantissa for part in parts], axis=axis)
        return Wide(mantissa, xp.concat(exponents, axis=axis))

    def bands(self) -> Iterator[tuple[Array, int]]:
        """Arrays with entries of at most about 1, and their exponents; they sum to this one."""
        xp = self.xp
        limits = xp.finfo(self.mantissa.dtype)
        width = int(math.log2(limits.eps / limits.smallest_normal)) // 2
        if isinstance(self.exponent, int):
            sizes = xp.abs(self.mantissa)
            largest = xp.max(sizes)
            top = math.frexp(largest.item())[1]
            if top - math.frexp(xp.min(xp.where(sizes > 0, sizes, largest)).item())[1] < width:
                yield self._relative_to(self.exponent + top), self.exponent + top
                return
        exponents = self._entry_exponents()
        top = int(xp.max(exponents))
        depths = xp.where(exponents == _NO_EXPONENT, 0, (top - exponents) // width)
        top = 0 if top == _NO_EXPONENT else top
        for depth in xp.unique_values(depths).tolist():
            part = Wide(xp.where(depths == depth, self.mantissa, 0), self.exponent)
            yield part._relative_to(top - depth * width), top - depth * width

    def by_entry(self) -> tuple[Array, Array]:
        """Mantissas of about 1, and an exponent for each."""
        exponents = self._entry_exponents()
        exponents = self.xp.where(exponents == _NO_EXPONENT, 0, exponents)
        return self._relative_to(exponents), exponents

    def rounded(self, dtype: Any) -> Array:
        return self.xp.astype(self._relative_to(0), dtype, copy=False)

    def to_array(self, dtype: Any) -> Array:
        """The plain array, or a `LimitError` if its largest entry is out of range."""
        xp = self.xp
        array = self.rounded(dtype)
        if xp.all(xp.isfinite(array)) and (xp.any(array != 0) or not xp.any(self.mantissa != 0)):
            return array
        _, exponent = self.to_decimal(dtype)
        name = getattr(dtype, "__name__", dtype)
        raise LimitError(
            f"the result is about 1e{exponent:+}, outside the range of {name}; "
            "get it as a mantissa and an exponent from scaled(), or with --log10"
        )

    def to_decimal(self, dtype: Any) -> tuple[Array, int]:
        """A mantissa whose largest part is from 1 to 10, and a power of ten. It uses up `self`."""
        xp = self.xp
        if isinstance(self.exponent, int):
            shared, top = self.mantissa, self.exponent
        else:
            top = int(xp.max(self._entry_exponents()))
            top = 0 if top == _NO_EXPONENT else top
            shared = self._relative_to(top)
        size = largest(shared)
        if not size:
            return xp.astype(shared, dtype), 0
        with decimal.localcontext(prec=30, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN):
            value = decimal.Decimal(2) ** top * decimal.Decimal(size)
            leading = float(value.scaleb(-value.adjusted()))
        shared = np.divide(shared, size, out=shared) if xp is np else shared / size
        shared *= leading
        return xp.astype(shared, dtype, copy=False), value.adjusted()

    def _entry_exponents(self) -> Array:
        xp = self.xp
        sizes = xp.abs(self.mantissa)
        own = xp.astype(xp.ceil(xp.log2(xp.where(sizes > 0, sizes, 1))), xp.int32)
        return xp.where(sizes > 0, own + self.exponent, _NO_EXPONENT)

    def _relative_to(self, exponent: Any) -> Array:
        """The entries divided by 2**exponent."""
        xp, shift = self.xp, self.exponent - exponent
        # The factor may be out of range where the product is not, so it goes in thirds.
        most = 3 * (int(math.log2(xp.finfo(self.mantissa.dtype).max)) - 4)
        if isinstance(shift, int):
            if abs(shift) <= most // 3:
                return self.mantissa * 2.0**shift
            shift = max(-most, min(shift, most))
            third, rest = 2.0 ** (shift // 3), 2.0 ** (shift - 2 * (shift // 3))
        else:
            shift, real = xp.clip(shift, -most, most), xp.real(self.mantissa).dtype
            third = xp.exp2(xp.astype(shift // 3, real))
            rest = xp.exp2(xp.astype(shift - 2 * (shift // 3), real))
        return self.mantissa * third * third * rest


def apply_wide(operation: Operation, operands: Sequence[Wide], xp: Any) -> Wide:
    total = None
    for bands in product(*[operand.bands() for operand in operands]):
        arrays, exponents = zip(*bands, strict=True)
        term = Wide(apply(operation, arrays, xp).reshape(-1), sum(exponents))
        total = term if total is None else total + term
    assert total is not None
    return total
