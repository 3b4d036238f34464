"""Operands as their steps need them: in the working dtype and library, and conjugated."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tnlang.backends.base import Array, Backend, Functions, Values, Visit
from tnlang.backends.libraries import NUMPY, Library, TracedError, library_of
from tnlang.runtime.guard.extended import Extended


class Conversion(NamedTuple):
    library: Library
    dtype: Any  # the library's own
    device: Any = None
    conjugated: frozenset[int] = frozenset()
    extends: bool = False

    def __call__(self, values: Values, slots: Iterable[int]) -> list[Array]:
        """The values with these slots converted. An array used many times is converted once."""
        converted = list(values)
        done: dict[tuple[int, bool], Array] = {}
        for slot in slots:
            key = id(values[slot]), slot in self.conjugated
            if key not in done:
                done[key] = self.one(values[slot], key[1])
            converted[slot] = done[key]
        return converted

    def one(self, array: Array, conjugate: bool = False) -> Array:
        library = self.library
        if isinstance(array, Extended):
            return array
        if self.extends and library is not library_of(array):
            # Keep the exponents of constants that the library's dtype cannot hold.
            double = Extended(array.reshape(-1) * np.float64(1)).by_entry()
            mantissa = self._plain(double.mantissa, conjugate)
            exponent = library.converted(double.exponent, library.xp.int32, self.device)
            return Extended(mantissa, exponent).tightened()
        array = self._plain(array, conjugate)
        return Extended(array.reshape(-1)).tightened() if self.extends else array

    def _plain(self, array: Array, conjugate: bool) -> Array:
        if conjugate and self.library is NUMPY:
            return np.conjugate(array, dtype=self.dtype, order="C")[...]
        array = self.library.converted(array, self.dtype, self.device)
        return array.conj() if conjugate else array


class Converting(Backend):
    """A back end some of whose operands are converted first; with `once`, for all calls."""

    def __init__(
        self, inner: Backend, convert: Conversion, slots: Iterable[int], once: bool = False
    ) -> None:
        super().__init__(inner.plan, inner.kept_bytes, inner.reusable)
        self.inner, self.pooled = inner, inner.pooled
        self.convert, self.slots, self.once = convert, list(slots), once
        self._kept: dict[int, Array] = {}

    def functions(self) -> Functions:
        inner = self.inner.functions()

        def forward(values: Values, look: Visit) -> Array:
            return inner.forward(self._converted(values), look)

        def backward(values: Values, cotangent: Array, look: Visit, add: Visit) -> None:
            inner.backward(self._converted(values), self.convert.one(cotangent), look, add)

        return inner._replace(forward=forward, backward=backward)

    def _converted(self, values: Values) -> Values:
        if self._kept:
            return [self._kept.get(slot, array) for slot, array in enumerate(values)]
        values = self.convert(values, self.slots)
        if self.once:
            with suppress(TracedError):  # a trace's arrays would go stale
                self.convert.library.readable([values[slot] for slot in self.slots])
                self._kept = {slot: values[slot] for slot in self.slots}
        return values
