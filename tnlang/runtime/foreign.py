"""Running on PyTorch, JAX or CuPy arrays, with that library's own operations and autograd."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tnlang.planning.backend import OTHER_LIBRARY
from tnlang.planning.planner import Request
from tnlang.runtime.engines import CallEngine
from tnlang.runtime.executable import Executable
from tnlang.runtime.inputs import is_foreign
from tnlang.runtime.interpreter import Array, interpret
from tnlang.runtime.job import Job
from tnlang.runtime.ranges import DoubtError, bounding_step, looks_in_range
from tnlang.runtime.slices import sliced_value
from tnlang.runtime.wide import Wide

_SINGLE = {"float64": "float32", "complex128": "complex64"}


class ForeignExecutable(Executable):
    def __init__(self, job: Job, dtype: str, xp: Any, device: Any) -> None:
        if dtype not in xp.__array_namespace_info__().dtypes():  # as in JAX by default
            dtype = _SINGLE[dtype]
        # Nothing is stored as the library's arrays: any made while it traces would go stale.
        dynamic = job.request.contraction._replace(static=frozenset())
        super().__init__(
            job, dtype, replace(job.request, contraction=dynamic, backend=OTHER_LIBRARY)
        )
        self.xp, self.dtype, self.device = xp, getattr(xp, dtype), device
        self._engine = CallEngine(self.plan, self._convert, xp)
        self._bounding = bounding_step(self.plan)

    def run(self, arguments: Sequence[Array]) -> Array:
        operands, calls, bounding = self.operands(arguments), self._engine.calls, self._bounding
        factors = []
        if not self.plan.is_single_pass:
            value = sliced_value(self._engine, operands, None, self.job.options.progress)
        else:
            values = self._engine.slice_values(0, operands.__getitem__)
            if bounding is not None:
                values = interpret(calls[:bounding], values, self.xp)
                factors = [values[slot] for slot in calls[bounding].operands]
            value = interpret(calls[bounding:], values, self.xp)[calls[-1].result]
        if len(operands) == 1:
            value = value + 0  # never a view of the input
        if value.shape != self.shape:
            value = value.reshape(self.shape)
        try:
            in_range = looks_in_range(factors or [value], self.limits, self.xp)
        except (RuntimeError, TypeError):  # it is being traced, and has no values to look at
            return value
        if not in_range:
            raise DoubtError(value)
        return value

    def wide_engine(self, request: Request) -> CallEngine:
        return CallEngine(self.wide_plan(request, self.itemsize), self._widen, self.xp, wide=True)

    def _convert(self, slot: int, array: Array) -> Array:
        if not is_foreign(array):
            array = self._from_numpy(array, self.dtype)
        elif array.dtype != self.dtype:
            array = self.xp.astype(array, self.dtype)
        return array.conj() if slot in self.conjugated else array

    def _widen(self, slot: int, array: Array) -> Array | Wide:
        """Convert, keeping the exponents of constants that the library's dtype cannot hold."""
        if is_foreign(array):
            return self._convert(slot, array)
        mantissa, exponents = Wide(array.reshape(-1) * np.float64(1)).by_entry()
        return Wide(self._convert(slot, mantissa), self._from_numpy(exponents, self.xp.int32))

    def _from_numpy(self, array: Array, dtype: Any) -> Array:
        # A copy, as the libraries dislike read-only and reversed arrays.
        with np.errstate(all="ignore"):
            return self.xp.asarray(np.array(array, order="C"), dtype=dtype, device=self.device)
