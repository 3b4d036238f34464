"""A job ready to run on one kind of array: fast where floats suffice, and right where not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tnlang.errors import LimitError
from tnlang.planning.plan import Plan
from tnlang.planning.planner import Request
from tnlang.runtime.engines import BufferEngine, CallEngine, ToNumpy
from tnlang.runtime.interpreter import Array
from tnlang.runtime.job import Job
from tnlang.runtime.ranges import (
    IGNORE,
    RAISE,
    DoubtError,
    Scales,
    any_is_huge,
    largest,
    limits_of,
    looks_in_range,
    needs_check,
)
from tnlang.runtime.slices import sliced_value
from tnlang.runtime.wide import Wide

LARGE_ARRAY = 2**16  # elements; a copy of a larger argument counts against the memory limit
_WIDE_COPIES = 6  # bands and exponents make a wide run hold about so many of each tensor
_LEAST_WIDE_LIMIT = 2**20  # bytes; less is not worth refusing a run for


class Executable:
    """What NumPy and the other libraries have in common."""

    dtype: Any  # the library's own
    executor: Any = None

    def __init__(self, job: Job, dtype: str, request: Request) -> None:
        self.job, self.shape, self.request = job, job.shape, request
        self.limits, self.itemsize = limits_of(dtype), np.dtype(dtype).itemsize
        is_complex = dtype.startswith("complex")
        self.conjugated = frozenset(job.operands.conjugated if is_complex else ())

    def run(self, arguments: Sequence[Array]) -> Array:
        """The value, or a `FloatingPointError` if it may have left the range of floats."""
        raise NotImplementedError

    def run_unflagged(self, arguments: Sequence[Array]) -> Array:
        """The same, whatever the processor's flags say."""
        raise NotImplementedError

    def wide_engine(self, request: Request) -> CallEngine:
        raise NotImplementedError

    def __call__(self, arguments: Sequence[Array]) -> Array:
        try:
            return self.run(arguments)
        except FloatingPointError as error:
            doubted = getattr(error, "value", None)
        with np.errstate(**IGNORE):
            value = self._make_sure(arguments, doubted)
            return value.to_array(self.dtype).reshape(self.shape) if type(value) is Wide else value

    def scaled(self, arguments: Sequence[Array]) -> tuple[Array, int]:
        try:
            value, is_sure = self.run(arguments), True
        except FloatingPointError as error:
            value, is_sure = getattr(error, "value", None), False
        with np.errstate(**IGNORE):
            if not is_sure:
                value = self._make_sure(arguments, value)
            if type(value) is not Wide:
                if not np.isfinite(largest(value)):
                    return value, 0
                value = Wide(value.reshape(-1))
            mantissa, exponent = value.to_decimal(self.dtype)
        return mantissa.reshape(self.shape), exponent

    @cached_property
    def plan(self) -> Plan:
        return self.job.plan(self.request, self.itemsize)

    @cached_property
    def static(self) -> dict[int, Array]:
        return self.job.operands.static_arrays(
            self.job.streamed, self.limits == limits_of("float32")
        )

    def operands(self, arguments: Sequence[Array]) -> list[Array]:
        """Every operand by slot, not yet converted."""
        by_slot = self.static | {
            n: arguments[at] for n, at in self.job.operands.argument_of.items()
        }
        return [by_slot[slot] for slot in range(len(by_slot))]

    def wide_plan(self, request: Request, itemsize: int) -> Plan:
        whole = request.contraction._replace(static=frozenset())
        request = replace(request, contraction=whole, copied=frozenset(range(len(whole.operands))))
        try:
            return self.job.plan(request, _WIDE_COPIES * itemsize, _LEAST_WIDE_LIMIT)
        except LimitError as error:
            raise LimitError(
                f"the run left the range of floats, and with exponents {error}"
            ) from None

    def _make_sure(self, arguments: Sequence[Array], value: Array | None) -> Array | Wide:
        """The plain value if what it lost cannot matter, else the value with wide exponents."""
        if value is None:
            value = self.run_unflagged(arguments)
        operands = self.operands(arguments)
        if Scales(operands, self.plan.flops, self.limits).vouch_for(value):
            return value
        del value
        engine = self.wide_engine(self.request)
        return sliced_value(engine, operands, self.executor, self.job.options.progress)


class NumpyExecutable(Executable):
    def __init__(self, job: Job, dtype: str, given: Sequence[Array]) -> None:
        request = job.request
        if dtype.startswith("complex"):  # BLAS repacks complex factors however small they are
            request = replace(request, backend=request.backend._replace(avx512=False))
        super().__init__(job, dtype, request)
        self.dtype, self.executor = np.dtype(dtype), job.options.executor
        self.convert = ToNumpy(self.dtype, self.conjugated)
        arguments = {slot: given[at] for slot, at in job.operands.argument_of.items()}
        converted = {n for n, a in arguments.items() if a.dtype != dtype or n in self.conjugated}
        copied = [
            slot
            for slot, array in arguments.items()
            if array.size > LARGE_ARRAY and (slot in converted or not array.flags.c_contiguous)
        ]
        self.request = replace(request, copied=frozenset(copied)) if copied else request
        # Generated code holds the static operands itself, and reads the others by slot.
        self._takes_arguments_as_given = (
            not converted
            and all(slot == at for slot, at in job.operands.argument_of.items())
            and len(self.plan.whole.static) == len(job.operands.static)
        )

    @cached_property
    def engine(self) -> BufferEngine:
        return BufferEngine(self.plan, self.convert, self.static)

    @cached_property
    def _needs_check(self) -> bool:
        return needs_check(self.plan)

    @np.errstate(**RAISE)
    def run(self, arguments: Sequence[Array]) -> Array:
        return self._run(arguments, self._needs_check)

    def run_unflagged(self, arguments: Sequence[Array]) -> Array:
        return self._run(arguments, check=False)

    def _run(self, arguments: Sequence[Array], check: bool) -> Array:
        engine = self.engine
        if not self.plan.is_single_pass:
            progress = self.job.options.progress
            value = sliced_value(engine, self.operands(arguments), self.executor, progress)
            value = value.reshape(self.shape)
            return self.checked(value, [], arguments) if check else value
        values = arguments if self._takes_arguments_as_given else self.values(engine, arguments)
        workspace = engine.take()
        try:
            value = workspace.forward(values).reshape(self.shape)
            if engine.folding_was_flagged:
                engine.repeat_flags()
            return self.checked(value, workspace.factors(values), arguments) if check else value
        finally:
            engine.give_back(workspace)

    def values(self, engine: BufferEngine, arguments: Sequence[Array]) -> dict[int, Array]:
        """What an unsliced plan's workspace reads."""
        return engine.slice_values(0, self.operands(arguments).__getitem__)

    def checked(self, value: Array, factors: list[Array], arguments: Sequence[Array]) -> Array:
        """Look for what the flags miss: in the value, or in its last factors if they are given."""
        if not looks_in_range(factors or [value], self.limits) or (
            not factors and not value.all() and any_is_huge(self.operands(arguments), self.limits)
        ):
            raise DoubtError(value)
        return value

    def wide_engine(self, request: Request) -> CallEngine:
        double = np.result_type(self.dtype, np.float64)
        plan = self.wide_plan(request, double.itemsize)
        return CallEngine(plan, ToNumpy(double, self.conjugated), wide=True)
