"""Values with their pullbacks: the reverse pass of a plan, run on the forward pass's buffers."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tnlang.errors import DataError, LimitError
from tnlang.runtime.codegen import Workspace
from tnlang.runtime.engines import BufferEngine, Engine
from tnlang.runtime.executable import NumpyExecutable
from tnlang.runtime.inputs import as_array, is_foreign
from tnlang.runtime.interpreter import Array
from tnlang.runtime.ranges import (
    IGNORE,
    RAISE,
    SMALL_ARRAY,
    Scales,
    largest,
    looks_in_range,
    needs_check,
)
from tnlang.runtime.slices import sliced_derivatives
from tnlang.runtime.wide import Wide

Pullback = Callable[[Any], dict[str, Array]]


class _Saved(NamedTuple):
    """A forward pass's intermediates, and the operands that it read."""

    workspace: Workspace
    values: dict[int, Array]
    lock: threading.Lock


class Differentiator:
    """Differentiates an executable by all its arguments."""

    def __init__(self, executable: NumpyExecutable) -> None:
        self.executable, job = executable, executable.job
        self.argument_of = job.operands.argument_of
        self.names = [job.operands.nodes[slot].name for slot in self.argument_of]
        self.request = replace(executable.request, derivatives=tuple(self.argument_of))
        self.plan = job.plan(self.request, executable.itemsize)
        self.engine = BufferEngine(self.plan, executable.convert, executable.static)
        self.needs_check = needs_check(self.plan)

    def __call__(self, arguments: Sequence[Array]) -> tuple[Array, Pullback]:
        try:
            value, saved = self._forward(arguments)
        except FloatingPointError:
            value, saved = self.executable(arguments), None

        def pullback(cotangent: Any) -> dict[str, Array]:
            cotangent = as_array("the cotangent", cotangent)
            if is_foreign(cotangent):
                raise DataError("the cotangent must be a NumPy array, like the value")
            if cotangent.shape != value.shape:
                raise DataError(
                    f"the cotangent has shape {cotangent.shape}, but the value has {value.shape}"
                )
            return self._pull(arguments, cotangent, saved)

        if saved is not None:  # the workspace is free again once the pullback is gone
            weakref.finalize(pullback, self.engine.give_back, saved.workspace).atexit = False
        return value, pullback

    @np.errstate(**RAISE)
    def _forward(self, arguments: Sequence[Array]) -> tuple[Array, _Saved | None]:
        executable = self.executable
        if not self.plan.is_single_pass:
            return executable.run(arguments), None
        self.engine.repeat_flags()
        values, workspace = executable.values(self.engine, arguments), self.engine.take()
        value = workspace.forward(values).reshape(executable.shape)
        if self.needs_check:
            executable.checked(value, workspace.factors(values), arguments)
        return value, _Saved(workspace, values, threading.Lock())

    def _pull(
        self, arguments: Sequence[Array], cotangent: Array, saved: _Saved | None
    ) -> dict[str, Array]:
        # The steps conjugate nothing: conj(g) * b is the conjugate of the wanted g * conj(b).
        cotangent = cotangent.conj() if self.executable.dtype.kind == "c" else cotangent.real
        try:
            with np.errstate(**RAISE):
                derivatives = self._backward(self.engine, arguments, cotangent, saved)
                if not self.needs_check or self._look_in_range(derivatives):
                    return self._gradients(arguments, derivatives)
        except FloatingPointError:
            pass
        with np.errstate(**IGNORE):
            return self._make_sure(arguments, cotangent, saved)

    def _backward(
        self, engine: Engine, arguments: Sequence[Array], cotangent: Array, saved: _Saved | None
    ) -> list[Array]:
        executable = self.executable
        assert engine.plan.reverse is not None
        slot = engine.plan.reverse.cotangent
        cotangent = engine.convert(slot, np.asarray(cotangent))
        if saved is None:
            operands, progress = executable.operands(arguments), executable.job.options.progress
            return sliced_derivatives(engine, operands, cotangent, executable.executor, progress)
        with saved.lock:
            saved.values[slot] = cotangent
            return saved.workspace.backward(saved.values)

    def _look_in_range(self, derivatives: list[Array]) -> bool:
        """Check the large arrays one by one, and the small ones as one."""
        arrays = [array for array in derivatives if array.size > SMALL_ARRAY]
        if len(arrays) < len(derivatives):
            arrays.append(np.concatenate([d for d in derivatives if d.size <= SMALL_ARRAY], None))
        return all(looks_in_range([array], self.executable.limits) for array in arrays)

    def _make_sure(
        self, arguments: Sequence[Array], cotangent: Array, saved: _Saved | None
    ) -> dict[str, Array]:
        executable = self.executable
        operands = [*executable.operands(arguments), cotangent]
        scales = Scales(operands, 3 * self.plan.flops, executable.limits)
        derivatives = self._backward(self.engine, arguments, cotangent, saved)
        is_lost = False
        if not all(map(scales.vouch_for, derivatives, self.argument_of)):
            engine = executable.wide_engine(self.request)
            wide: list[Wide] = self._backward(engine, arguments, cotangent, None)
            derivatives = [derivative.rounded(executable.dtype) for derivative in wide]
            is_lost = any(w.mantissa.any() for w in wide) and not any(map(np.any, derivatives))
        gradients = self._gradients(arguments, derivatives)
        for name, gradient in gradients.items() if scales.are_finite else ():
            if is_lost or not math.isfinite(largest(gradient)):
                raise LimitError(
                    f"the gradient for '{name}' is outside the range of {executable.dtype}; "
                    "scale the cotangent"
                )
        return gradients

    def _gradients(self, arguments: Sequence[Array], derivatives: list[Array]) -> dict[str, Array]:
        """Add up the occurrences of each input, as dL/dRe + i dL/dIm."""
        is_complex = self.executable.dtype.kind == "c"
        if not is_complex and len(arguments) == len(derivatives):  # each input occurs once
            shaped = [d.reshape(a.shape) for d, a in zip(derivatives, arguments, strict=True)]
            return dict(zip(self.names, shaped, strict=True))
        gradients: dict[str, Array] = {}
        occurrences = zip(self.names, self.argument_of.items(), derivatives, strict=True)
        for name, (slot, position), derivative in occurrences:
            array = arguments[position]
            term = derivative.reshape(array.shape)
            if is_complex and array.dtype.kind != "c":
                term = term.real.copy()
            elif is_complex and slot not in self.executable.conjugated:
                np.conjugate(term, out=term)
            if name in gradients:
                gradients[name] += term
            else:
                gradients[name] = term
        return gradients
