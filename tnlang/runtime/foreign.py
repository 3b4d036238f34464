"""Running on PyTorch, JAX or CuPy arrays, with that library's own operations and autograd."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tnlang.planning.backend import OTHER_LIBRARY
from tnlang.planning.plan import Plan
from tnlang.runtime.constants import Stream
from tnlang.runtime.engines import CallEngine
from tnlang.runtime.executable import WIDE_COPIES, Executable
from tnlang.runtime.inputs import is_foreign
from tnlang.runtime.interpreter import Array, interpret
from tnlang.runtime.job import Job
from tnlang.runtime.ranges import bounding_step
from tnlang.runtime.slices import sliced_value


class ForeignExecutable(Executable):
    def __init__(self, job: Job, xp: Any, dtype: str, device: Any) -> None:
        super().__init__(job, getattr(xp, dtype), dtype.startswith("complex"))
        self.xp, self.device, self.itemsize = xp, device, np.dtype(dtype).itemsize
        self.limits = float(np.finfo(dtype).tiny), float(np.finfo(dtype).max)
        self.engine = CallEngine(self._plan(self.itemsize), self.convert, xp, wide=False)
        bounding = bounding_step(self.engine.plan)
        self._bounding = len(self.engine.calls) if bounding is None else bounding

    def _plan(self, itemsize: int) -> Plan:
        dynamic = self.job.request.contraction._replace(static=frozenset())
        return self.job.plan(itemsize, contraction=dynamic, backend=OTHER_LIBRARY)

    def convert(self, array: Array) -> Array:
        if not is_foreign(array):  # a copy, as the libraries dislike read-only or reversed arrays
            return self.xp.asarray(np.array(array, order="C"), dtype=self.dtype, device=self.device)
        return array if array.dtype == self.dtype else self.xp.astype(array, self.dtype)

    def static(self) -> dict[int, Array]:
        # Not kept as the library's arrays: those made while it traces or infers would be stale.
        return {n: a if isinstance(a, Stream) else self.convert(a) for n, a in self._static.items()}

    @cached_property
    def _static(self) -> dict[int, Array]:
        return self.job.operands.static_arrays(self.engine.plan.streamed)

    def run(self, arguments: Sequence[Array]) -> Array:
        plan, calls, bounding = self.engine.plan, self.engine.calls, self._bounding
        operands = self.operands(self.static(), arguments)
        if plan.slices > 1 or plan.streamed:
            value = sliced_value(self.engine, operands, None, self.job.options.progress)
            checked = [value]
        else:
            values = interpret(calls[:bounding], dict(enumerate(operands)), self.xp)
            checked = (
                [values[slot] for slot in calls[bounding].operands] if bounding < len(calls) else []
            )
            value = interpret(calls[bounding:], values, self.xp)[calls[-1].result]
        if len(operands) == 1:
            value = value * 1  # never a view of the input
        if not self._in_range(checked or [value]):
            raise FloatingPointError("the result may be out of range")
        return value if value.shape == self.shape else value.reshape(self.shape)

    def _in_range(self, arrays: list[Array]) -> bool:
        """These libraries raise no flags, so the size of the result or its factors must tell."""
        low, high = self.limits
        try:
            # A sum is the quickest look at a result; only entries that cancel need a second one.
            if len(arrays) == 1 and low < abs(arrays[0].sum().item()) < high:
                return True
            bound = math.prod([abs(array).max().item() for array in arrays])
            terms = 1 if len(arrays) == 1 else math.prod(arrays[0].shape)
            return bool(low < bound <= high / terms)
        except (RuntimeError, TypeError):  # it is being traced, and has no values to look at
            return True

    def careful_engine(self, wide: bool, **changes: Any) -> CallEngine:
        return CallEngine(self._plan(WIDE_COPIES * self.itemsize), self.convert, self.xp, wide)
