"""A network ready to run on arguments of one signature, with right values at any magnitude.

It checks each plain run, and if that is in doubt, runs again on extended arrays.
"""

from __future__ import annotations

import contextvars
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tnlang.backends.base import Array, Backend, Functions, Values
from tnlang.backends.libraries import NUMPY, TracedError
from tnlang.runtime.assembly import Assembly
from tnlang.runtime.guard.extended import Extended
from tnlang.runtime.guard.readings import Readings
from tnlang.runtime.sized import SizedNetwork

# Memory is freed for an extended run if there is more than this for each step, whose code must then
# be generated again.
_BYTES_WORTH_A_STEP = 2**16

# Running in a copy of this is ten times as quick as `np.errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


class Executable:
    def __init__(self, sized: SizedNetwork, given: Sequence[Array], reverses: bool = False) -> None:
        self.assembly = assembly = Assembly(sized, given, reverses)
        self.shape, self.dtype, self.operands = sized.shape, assembly.dtype, assembly.operands
        self.plain, self.kept_bytes = assembly.plain, assembly.plain.kept_bytes
        self.stored, self._quietly = assembly.stored, assembly.quietly
        self._quick_check, self._check = assembly.value_checks()
        # The caller's own context variables may matter to a callback or an executor.
        self._needs_context = assembly.plan.slices > 1
        self._autocast = assembly.library.autocast_test(assembly.device)
        self._may_be_view = assembly.library is not NUMPY and len(assembly.plan.whole.operands) == 1

    def value(self, arguments: Sequence[Array]) -> Array:
        if self._needs_context or (self._autocast and self._autocast()):
            value = self._quietly(self._value, arguments, False)
        else:
            value = _QUIET.copy().run(self._value, arguments, False)
        return value.reshape(self.shape) if type(value) is np.ndarray else self.finished(value)

    def scaled(self, arguments: Sequence[Array]) -> tuple[Array, int]:
        value = Extended.of(self._quietly(self._value, arguments, True))
        mantissa, exponent = self._quietly(value.to_decimal, self.dtype)
        return mantissa.reshape(self.shape), exponent

    def log(self, arguments: Sequence[Array]) -> tuple[Array, Array]:
        value = Extended.of(self._quietly(self._value, arguments, True))
        sign, log = self._quietly(value.to_log, self.dtype)
        return sign.reshape(self.shape), log.reshape(self.shape)

    def finished(self, value: Any) -> Array:
        if type(value) is Extended:
            value = self._quietly(value.to_array, self.dtype)
        if value.shape != self.shape:
            value = value.reshape(self.shape)
        return value + 0 if self._may_be_view else value

    def is_right(
        self, operands: Values, pool: Array, seen: Readings, value: Array, exact: bool
    ) -> bool:
        """With `exact`, not even entries too small for a float may have been rounded."""
        try:
            return self._check.holds(operands, pool, seen, [value], exact)
        except TracedError:
            return not exact

    def extended_run(self, operands: Values) -> tuple[Extended, Functions]:
        """The value, and the functions that a reverse pass can go on with."""
        if self.kept_bytes > _BYTES_WORTH_A_STEP * len(self.plain.plan.steps):
            self.plain.free()
        functions = self._extended.functions()
        return functions.forward(operands, Readings()), functions

    def _value(self, arguments: Sequence[Array], exact: bool) -> Array | Extended:
        operands, functions = self.operands(arguments), self.plain.take()
        seen = self.stored.copy() if self._check.has_checkpoints else self.stored
        value, pool = functions.forward(operands, seen), functions.pool
        is_right = self._quick_check(operands, pool, value)
        is_right = is_right or self.is_right(operands, pool, seen, value, exact)
        self.plain.give_back(functions)
        if is_right:
            return value
        del functions, value
        return self.extended_run(operands)[0]

    @cached_property
    def _extended(self) -> Backend:
        return self.assembly.extended()
