"""Choosing a back end for arguments of one signature, and wrapping it as its plan needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tnlang.backends.base import Array, Backend, Values
from tnlang.backends.generated import Generated
from tnlang.backends.interpreter import Interpreter, fold, plain_arithmetic
from tnlang.backends.libraries import NUMPY, dtype_name, is_foreign, library_of, shared_library
from tnlang.errors import LimitError
from tnlang.runtime.conversion import Conversion, Converting
from tnlang.runtime.guard.extended_steps import extended_arithmetic
from tnlang.runtime.guard.quick_checks import QuickCheck, no_quick_check, quick_check
from tnlang.runtime.guard.range_check import RangeCheck
from tnlang.runtime.guard.readings import Readings, Sources
from tnlang.runtime.guard.stretches import COTANGENT, stretches_of
from tnlang.runtime.inputs import working_dtype
from tnlang.runtime.signatures import LARGE_ARRAY
from tnlang.runtime.sized import SizedNetwork
from tnlang.runtime.slicing import Sliced

_EXTENDED_COPIES = 6  # bands and exponents make an extended run hold about so many of each tensor
_SINGLE = {"float64": "float32", "complex128": "complex64"}


class Assembly:
    """With `reverses`, its back ends have a reverse pass for all the arguments."""

    def __init__(self, sized: SizedNetwork, given: Sequence[Array], reverses: bool) -> None:
        self.sized, origins = sized, sized.operands
        arrays = [*given, *origins.bound.values()]
        self.library = library = shared_library(arrays)
        self.device = getattr(next(filter(is_foreign, arrays), None), "device", None)
        name = working_dtype([array.dtype for array in arrays], origins.has_complex_constants)
        if library is not NUMPY and name not in library.xp.__array_namespace_info__().dtypes():
            name = _SINGLE[name]  # as in JAX by default
        self.dtype = np.dtype(name) if library is NUMPY else getattr(library.xp, name)
        self.conjugated = frozenset(origins.conjugated if name.startswith("complex") else ())
        self._static = origins.static_arrays(sized.streamed, single=name not in _SINGLE)
        self.operands = origins.picker(self._static)
        self._first_use = origins.first_uses(self.conjugated)

        operands = self.operands(given)
        self._unfit = {n for n, array in enumerate(operands) if self._needs_converting(n, array)}
        copied = [
            slot
            for slot in (origins.argument_of if library is NUMPY else ())
            if operands[slot].size > LARGE_ARRAY
            and (slot in self._unfit or not operands[slot].flags.c_contiguous)
        ]
        self._request = replace(
            sized.request(library, name),
            derivatives=tuple(origins.argument_of) if reverses else None,
            copied=origins.few_uses(copied),
        )
        self.plan = sized.plan_for_call(self._request, np.dtype(name).itemsize)
        doubles = {slot for slot in self._unfit if dtype_name(operands[slot].dtype) in _SINGLE}
        self._stretches = stretches_of(self.plan, name, () if name in _SINGLE else doubles)
        self.stored = Readings(library)  # of the work that is done once for all calls
        self.plain: Backend = self.quietly(self._generated if library is NUMPY else self._foreign)

    def quietly(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.library.call(self.device, function, *arguments)

    def value_checks(self) -> tuple[QuickCheck, RangeCheck]:
        checkpoints, to_value, _ = self._stretches
        whole, last = self.plan.whole, self.plan.steps[-1].result.slot
        forward = {slot: stretch for slot, stretch in checkpoints.items() if slot < last}
        facts = whole.size(whole.output), self.dtype, self._sources()
        quick = no_quick_check if forward else quick_check(to_value, *facts)
        return quick, RangeCheck(forward, [to_value], *facts)

    def gradient_check(self) -> RangeCheck:
        checkpoints, _, to_derivatives = self._stretches
        whole, sources = self.plan.whole, self._sources()
        inputs = {self._first_use[slot] for slot in self.sized.operands.argument_of}
        size = sum([sources.sizes[slot] for slot in inputs])
        sources = sources._replace(sizes={**sources.sizes, COTANGENT: whole.size(whole.output)})
        return RangeCheck(checkpoints, to_derivatives, size, self.dtype, sources)

    def extended(self) -> Backend:
        """The back end for runs that leave the range of floats."""
        dtype = np.result_type(self.dtype, np.float64) if self.library is NUMPY else self.dtype
        itemsize = _EXTENDED_COPIES * np.dtype(dtype_name(dtype)).itemsize
        whole = self._request.contraction._replace(static=frozenset())
        slots = range(len(whole.operands))
        copied = self.sized.operands.few_uses(slots)
        request = replace(self._request, contraction=whole, copied=copied)
        try:
            plan = self.sized.plan_for_call(request, itemsize)
        except LimitError as error:
            raise LimitError(
                f"the run left the range of floats, and with exponents {error}"
            ) from None
        convert = Conversion(self.library, dtype, self.device, self.conjugated, extends=True)
        interpreter = Interpreter(plan, partial(extended_arithmetic, self.library))
        return self._wrapped(interpreter, convert, set(slots))

    def _generated(self) -> Backend:
        plan, watched = self.plan, frozenset(self._stretches.to_checkpoints)
        convert, folded = Conversion(NUMPY, self.dtype, None, self.conjugated), plan.whole.static
        static: Values = [self._static[n] if n in folded else None for n in self._first_use]
        fixed = None
        if folded and plan.slices == 1:
            fixed = fold(plan, convert(static, folded), watched, self.stored)
        generated = Generated(plan, self.dtype, watched, fixed)
        backend = self._wrapped(generated, convert, self._unfit - folded)
        if folded and isinstance(backend, Sliced):
            backend.store(static, watched, self.stored)
        return backend

    def _foreign(self) -> Backend:
        watched = frozenset(self._stretches.to_checkpoints)
        interpreter = Interpreter(self.plan, partial(plain_arithmetic, self.library), watched)
        convert = Conversion(self.library, self.dtype, self.device)
        constants = {n for n, array in self._static.items() if isinstance(array, np.ndarray)}
        unfit = (self._unfit - constants) | self.conjugated
        backend = self._wrapped(interpreter, convert._replace(conjugated=self.conjugated), unfit)
        # Constants go to the device just once: a CUDA graph could not capture the copy.
        return Converting(backend, convert, constants, once=True) if constants else backend

    def _wrapped(self, backend: Backend, convert: Conversion, unfit: set[int]) -> Backend:
        options = self.sized.options
        if backend.plan.slices > 1 or self.sized.streamed:
            executor = options.executor if self.library is NUMPY else None
            return Sliced(backend, convert, self._first_use, executor, options.progress)
        return Converting(backend, convert, unfit) if unfit else backend

    def _needs_converting(self, slot: int, array: Array) -> bool:
        is_native = library_of(array) is self.library and array.dtype == self.dtype
        return slot in self.conjugated or not is_native

    def _sources(self) -> Sources:
        whole, arguments = self.plan.whole, self.sized.operands.argument_of
        sizes = dict(enumerate(map(whole.size, whole.operands)))
        are_plain = not self._request.copied and self._unfit.isdisjoint(arguments)
        return Sources(
            self.library, sizes, self._static, self.plain.pooled, self._first_use, are_plain
        )
