"""A job ready to run on one kind of array: fast where floats suffice, and right where not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from tnlang.errors import LimitError
from tnlang.planning.plan import Plan
from tnlang.runtime.constants import Stream
from tnlang.runtime.engines import BufferEngine, CallEngine
from tnlang.runtime.inputs import namespace_of
from tnlang.runtime.interpreter import Array
from tnlang.runtime.job import Job
from tnlang.runtime.ranges import IGNORE, RAISE, check_bound, needs_check
from tnlang.runtime.slices import sliced_value
from tnlang.runtime.wide import Wide

# Bands and exponents make a wide run hold about this many copies of its largest tensors.
WIDE_COPIES = 4


class Executable:
    """What NumPy and the other libraries have in common. Arguments come already converted."""

    xp: Any = np

    def __init__(self, job: Job, dtype: Any, is_complex: bool) -> None:
        self.job, self.dtype, self.shape = job, dtype, job.shape
        self.conjugated = job.operands.conjugated if is_complex else []

    def run(self, arguments: Sequence[Array]) -> Array:
        """The value, or a `FloatingPointError` if it may have left the range of floats."""
        raise NotImplementedError

    def careful_engine(self, wide: bool, **changes: Any) -> CallEngine:
        raise NotImplementedError

    def __call__(self, arguments: Sequence[Array]) -> Array:
        try:
            return self.run(arguments)
        except FloatingPointError:
            pass
        with np.errstate(**IGNORE):
            value = self._run_carefully(arguments)
            return self.narrowed(value, self.shape)

    def scaled(self, arguments: Sequence[Array]) -> tuple[Array, int]:
        try:
            value = Wide(self.run(arguments).reshape(-1))
        except FloatingPointError:
            value = None
        with np.errstate(**IGNORE):
            if value is None or not self.xp.all(self.xp.isfinite(value.mantissa)):
                value = self._run_carefully(arguments)
            if not isinstance(value, Wide):
                return self.narrowed(value, self.shape), 0
            mantissa, exponent = value.to_decimal(self.dtype)
        return mantissa.reshape(self.shape), exponent

    def narrowed(self, value: Wide | Array, shape: tuple[int, ...]) -> Array:
        if isinstance(value, Wide):
            return value.to_array(self.dtype).reshape(shape)
        return self.xp.astype(value, self.dtype).reshape(shape)

    def operands(self, static: dict[int, Array], arguments: Sequence[Array]) -> list[Array]:
        """Every operand by slot, conjugated where the network says so."""
        by_slot = static | {n: arguments[at] for n, at in self.job.operands.argument_of.items()}
        for slot in self.conjugated:
            if not isinstance(by_slot[slot], Stream):
                by_slot[slot] = by_slot[slot].conj()
        return [by_slot[slot] for slot in range(len(by_slot))]

    def all_finite(self, arrays: Sequence[Array]) -> bool:
        """With an inf or a NaN among the inputs, plain arithmetic gives the right answer."""
        bound = self.job.operands.bound.values()
        return all(_is_finite(array) for array in (*arrays, *bound))

    def careful_operands(self, plan: Plan, arguments: Sequence[Array]) -> list[Array]:
        return self.operands(self.job.operands.static_arrays(plan.streamed), arguments)

    def _run_carefully(self, arguments: Sequence[Array]) -> Wide | Array:
        engine = self.careful_engine(wide=self.all_finite(arguments))
        executor = self.job.options.executor if self.xp is np else None
        operands = self.careful_operands(engine.plan, arguments)
        return sliced_value(engine, operands, executor, self.job.options.progress)


class NumpyExecutable(Executable):
    def __init__(self, job: Job, dtype: np.dtype[Any]) -> None:
        super().__init__(job, dtype, dtype.kind == "c")
        self.plan = job.plan(dtype.itemsize)
        positions = job.operands.argument_of
        # Generated code reads the operands by slot, and holds the static ones itself.
        self._arguments_are_operands = (
            not self.conjugated
            and all(slot == at for slot, at in positions.items())
            and len(self.plan.whole.static) == len(job.operands.static)
        )

    def convert(self, array: Array) -> Array:
        return array.astype(self.dtype, copy=False)

    @cached_property
    def static(self) -> dict[int, Array]:
        arrays = self.job.operands.static_arrays(self.plan.streamed)
        return {n: a if isinstance(a, Stream) else self.convert(a) for n, a in arrays.items()}

    def buffer_engine(self, plan: Plan) -> BufferEngine:
        static = {slot: self.static[slot] for slot in plan.whole.static}
        static |= {slot: static[slot].conj() for slot in self.conjugated if slot in static}
        return BufferEngine(plan, self.dtype, static if plan.slices == 1 else {})

    @cached_property
    def engine(self) -> BufferEngine:
        return self.buffer_engine(self.plan)

    @cached_property
    def _is_single_pass(self) -> bool:
        return self.plan.slices == 1 and not self.plan.streamed

    @cached_property
    def _needs_check(self) -> bool:
        return needs_check(self.plan)

    @np.errstate(**RAISE)
    def run(self, arguments: Sequence[Array]) -> Array:
        engine = self.engine
        if self._is_single_pass:
            if not self._arguments_are_operands:
                arguments = self.operands(self.static, arguments)
            workspace = engine.take()
            try:
                return workspace.forward(arguments).reshape(self.shape)
            finally:
                engine.give_back(workspace)
        options = self.job.options
        operands = self.operands(self.static, arguments)
        value = sliced_value(engine, operands, options.executor, options.progress)
        if self._needs_check:
            check_bound(value)
        return value.reshape(self.shape)

    def careful_engine(self, wide: bool, **changes: Any) -> CallEngine:
        double = np.result_type(self.dtype, np.float64)
        try:
            plan = self.job.plan(WIDE_COPIES * double.itemsize, **changes)
        except LimitError:  # better over the limit than no answer
            plan = self.job.plan(self.dtype.itemsize, **changes)
        convert: Callable[[Array], Array] = partial(np.asarray, dtype=double)
        return CallEngine(plan, convert, np, wide)


def _is_finite(array: Array) -> bool:
    xp = namespace_of(array)
    return bool(xp.all(xp.isfinite(array)))
