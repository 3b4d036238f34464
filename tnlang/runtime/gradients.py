"""Values and logarithms with their pullbacks, which reuse the forward pass's intermediates."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tnlang.backends.base import Array, Functions
from tnlang.backends.libraries import is_foreign
from tnlang.errors import DataError, LimitError
from tnlang.runtime.executable import Executable
from tnlang.runtime.guard.extended import NO_EXPONENT, Extended
from tnlang.runtime.guard.readings import Readings
from tnlang.runtime.inputs import as_array
from tnlang.runtime.sized import SizedNetwork

Pullback = Callable[[Any], dict[str, Array]]


class Differentiator:
    """Differentiates a network by all its arguments, which have one signature."""

    def __init__(self, sized: SizedNetwork, given: Sequence[Array]) -> None:
        if any(map(is_foreign, [*given, *sized.operands.bound.values()])):
            raise DataError("vjp takes NumPy arrays; for others, use their library's autograd")
        self.executable = executable = Executable(sized, given, reverses=True)
        self.kept_bytes = executable.kept_bytes
        self.names, self.argument_of = sized.operands.arguments, sized.operands.argument_of
        self.check = executable.assembly.gradient_check() if given else None

    @np.errstate(all="ignore")
    def vjp(self, arguments: Sequence[Array]) -> tuple[Array, Pullback]:
        tape = _Tape(self, arguments)
        value = self.executable.finished(tape.forward(exact=False))
        return value, lambda cotangent: tape.pull(self._checked(cotangent))

    @np.errstate(all="ignore")
    def log_vjp(self, arguments: Sequence[Array]) -> tuple[Array, Pullback]:
        tape, executable = _Tape(self, arguments), self.executable
        value = Extended.of(tape.forward(exact=True))
        _, log = value.to_log(executable.dtype)

        @np.errstate(all="ignore")
        def pullback(cotangent: Any) -> dict[str, Array]:
            weights = self._checked(cotangent).real.reshape(-1)
            if np.any((value.mantissa == 0) & (weights != 0)):
                raise DataError(
                    "the logarithm of an entry that is 0 has no gradient; give it a cotangent of 0"
                )
            top, bottom = Extended(weights * np.float64(1)).by_entry(), value.by_entry()
            ratio = np.where(weights == 0, 0, top.mantissa / bottom.mantissa)
            return tape.pull(Extended(ratio, top.exponent - bottom.exponent))

        return log.reshape(executable.shape), pullback

    def _checked(self, cotangent: Any) -> Array:
        """The cotangent as the steps take it.

        They conjugate nothing: conj(g) * b is the conjugate of the wanted g * conj(b).
        """
        cotangent, shape = as_array("the cotangent", cotangent), self.executable.shape
        if is_foreign(cotangent):
            raise DataError("the cotangent must be a NumPy array, like the value")
        if cotangent.shape != shape:
            raise DataError(f"the cotangent has shape {cotangent.shape}, but the value has {shape}")
        if cotangent.dtype.kind != "c":
            return cotangent if cotangent.dtype.kind == "f" else cotangent.astype(float)
        return np.asarray(cotangent.conj() if self.executable.dtype.kind == "c" else cotangent.real)


class _Tape:
    """One forward pass, with the functions that hold its intermediates."""

    def __init__(self, owner: Differentiator, arguments: Sequence[Array]) -> None:
        self.owner, self.arguments, self.executable = owner, arguments, owner.executable
        self.operands = self.executable.operands(arguments)
        self.seen = self.executable.stored.copy()
        self.plain: Functions | None = None
        self.extended: Functions | None = None
        self.lock = threading.Lock()

    def forward(self, exact: bool) -> Array | Extended:
        executable = self.executable
        functions = executable.plain.take()
        value = functions.forward(self.operands, self.seen)
        if executable.is_right(self.operands, functions.pool, self.seen, value, exact):
            self.plain = functions  # free again once the pullback is gone
            weakref.finalize(self, executable.plain.give_back, functions).atexit = False
            return value
        executable.plain.give_back(functions)
        del functions, value
        value, self.extended = executable.extended_run(self.operands)
        return value

    @np.errstate(all="ignore")
    def pull(self, cotangent: Array | Extended) -> dict[str, Array]:
        if not self.arguments:
            return {}
        with self.lock:
            gradients = self._plain_gradients(cotangent) or self._extended_gradients(cotangent)
        pairs = zip(gradients, self.arguments, strict=True)
        return dict(zip(self.owner.names, [g.reshape(a.shape) for g, a in pairs], strict=True))

    def _plain_gradients(self, cotangent: Array | Extended) -> list[Array] | None:
        check, dtype = self.owner.check, self.executable.dtype
        if self.plain is None or check is None:
            return None
        if isinstance(cotangent, Extended) or not np.can_cast(cotangent.dtype, dtype):
            sizes = Extended.of(cotangent).sizes
            if np.any((sizes < check.range.low) & (sizes != NO_EXPONENT)):
                return None
        if isinstance(cotangent, Extended):
            cotangent = cotangent.over(0)
        seen, cotangent = self.seen.copy(), cotangent.astype(dtype, copy=False)
        gradients = self._summed(self.plain, cotangent, seen)
        operands = [*self.operands, cotangent]
        is_right = check.holds(operands, self.plain.pool, seen, gradients, False)
        return gradients if is_right else None

    def _extended_gradients(self, cotangent: Array | Extended) -> list[Array]:
        if self.extended is None:
            _, self.extended = self.executable.extended_run(self.operands)
        totals, dtype = self._summed(self.extended, cotangent, Readings()), self.executable.dtype
        gradients = [
            total.rounded(dtype if argument.dtype.kind == "c" else dtype.char.lower())
            for total, argument in zip(totals, self.arguments, strict=True)
        ]
        all_vanish = not any(map(np.any, gradients))
        for name, total, gradient in zip(self.owner.names, totals, gradients, strict=True):
            if total.overflows(gradient) or (all_vanish and total.mantissa.any()):
                raise LimitError(
                    f"the gradient for '{name}' is outside the range of {dtype}; "
                    "scale the cotangent"
                )
        return gradients

    def _summed(self, functions: Functions, cotangent: Any, seen: Readings) -> list[Any]:
        """Each argument's dL/dRe + i dL/dIm, summed over its uses as they come."""
        arguments, argument_of = self.arguments, self.owner.argument_of
        is_complex = self.executable.dtype.kind == "c"
        conjugated = self.executable.assembly.conjugated
        totals: list[Any] = [None] * len(arguments)

        def add(slot: int, term: Any) -> None:
            position = argument_of[slot]
            if is_complex and arguments[position].dtype.kind != "c":
                term = term.real.copy()
            elif is_complex and slot not in conjugated:
                term = np.conjugate(term, out=term) if type(term) is np.ndarray else term.conj()
            if totals[position] is None:
                totals[position] = term
            else:
                totals[position] += term.reshape(totals[position].shape)

        functions.backward(self.operands, cotangent, seen, add)
        return totals
