"""Running on PyTorch, JAX or CuPy arrays, with that library's own operations and autograd."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tnlang.runtime.constants import Stream
from tnlang.runtime.engines import CallEngine
from tnlang.runtime.executable import WIDE_COPIES, Executable
from tnlang.runtime.inputs import is_foreign
from tnlang.runtime.interpreter import Array
from tnlang.runtime.job import Job
from tnlang.runtime.slices import sliced_value


class ForeignExecutable(Executable):
    def __init__(self, job: Job, xp: Any, dtype: str, device: Any) -> None:
        super().__init__(job, getattr(xp, dtype), dtype.startswith("complex"))
        self.xp, self.device, self.itemsize = xp, device, np.dtype(dtype).itemsize
        self.smallest = float(np.finfo(dtype).tiny)
        self.engine = CallEngine(self._plan(self.itemsize), self.convert, xp, wide=False)

    def _plan(self, itemsize: int) -> Any:
        dynamic = self.job.request.contraction._replace(static=frozenset())
        return self.job.plan(itemsize, contraction=dynamic, for_numpy=False)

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
        plan = self.engine.plan
        operands = self.operands(self.static(), arguments)
        if plan.slices > 1 or plan.streamed:
            value = sliced_value(self.engine, operands, None, self.job.options.progress)
        else:
            value = self.engine.forward(dict(enumerate(operands)))
        if len(operands) == 1:
            value = value * 1  # never a view of the input
        self._check(value)
        return value.reshape(self.shape)

    def _check(self, value: Array) -> None:
        """These libraries raise no flags, so the result's size is the only sign of trouble."""
        try:
            # The sum is the quickest look, and only entries that cancel need a second one.
            in_range = bool(self.smallest < abs(value.sum().item()) < math.inf) or bool(
                self.smallest < abs(value).max().item() < math.inf
            )
        except (RuntimeError, TypeError):  # it is being traced, and has no values to look at
            return
        if not in_range:
            raise FloatingPointError("the result may be out of range")

    def careful_engine(self, wide: bool, **changes: Any) -> CallEngine:
        return CallEngine(self._plan(WIDE_COPIES * self.itemsize), self.convert, self.xp, wide)
