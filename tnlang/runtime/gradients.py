"""Values with their pullbacks: the reverse pass of a plan, run on the forward pass's buffers."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tnlang.errors import DataError
from tnlang.runtime.codegen import Workspace
from tnlang.runtime.engines import BufferEngine
from tnlang.runtime.executable import NumpyExecutable
from tnlang.runtime.inputs import as_array
from tnlang.runtime.interpreter import Array
from tnlang.runtime.ranges import IGNORE, RAISE, check_each, needs_check
from tnlang.runtime.slices import sliced_derivatives

Pullback = Callable[[Any], dict[str, Array]]


class _Saved(NamedTuple):
    """A forward pass's intermediates, and the operands that it read."""

    workspace: Workspace
    values: dict[int, Array]
    lock: threading.Lock


class Differentiator:
    """Differentiates an executable by all its arguments."""

    def __init__(self, executable: NumpyExecutable) -> None:
        self.executable = executable
        self.names = [node.name for node in executable.job.operands.nodes]
        self.argument_of = executable.job.operands.argument_of
        self.slots = tuple(self.argument_of)
        self.input_names = [self.names[slot] for slot in self.slots]
        self.plan = executable.job.plan(executable.dtype.itemsize, derivatives=self.slots)
        self.is_single_pass = self.plan.slices == 1 and not self.plan.streamed
        self.needs_check = needs_check(self.plan)

    @cached_property
    def engine(self) -> BufferEngine:
        return self.executable.buffer_engine(self.plan)

    def __call__(
        self, given: Sequence[Array], arguments: Sequence[Array]
    ) -> tuple[Array, Pullback]:
        """`given` are the caller's arrays, and `arguments` the same in the working dtype."""
        saved = None
        try:
            value, saved = self._forward(arguments)
        except FloatingPointError:
            value = self.executable(arguments)

        def pullback(cotangent: Any) -> dict[str, Array]:
            cotangent = as_array("the cotangent", cotangent)
            if cotangent.shape != value.shape:
                raise DataError(
                    f"the cotangent has shape {cotangent.shape}, but the value has {value.shape}"
                )
            return self._gradients(given, self._derivatives(arguments, cotangent, saved))

        if saved is not None:  # the workspace is free again once the pullback is gone
            weakref.finalize(pullback, self.engine.give_back, saved.workspace).atexit = False
        return value, pullback

    @np.errstate(**RAISE)
    def _forward(self, arguments: Sequence[Array]) -> tuple[Array, _Saved | None]:
        executable = self.executable
        if not self.is_single_pass:
            return executable.run(arguments), None
        operands = executable.operands(executable.static, arguments)
        workspace = self.engine.take()
        value = workspace.forward(operands).reshape(executable.shape)
        return value, _Saved(workspace, dict(enumerate(operands)), threading.Lock())

    def _derivatives(
        self, arguments: Sequence[Array], cotangent: Array, saved: _Saved | None
    ) -> list[Array]:
        executable, options = self.executable, self.executable.job.options
        # The steps conjugate nothing: conj(g) * b is the conjugate of the wanted g * conj(b).
        cotangent = cotangent.conj() if executable.dtype.kind == "c" else cotangent.real
        try:
            with np.errstate(**RAISE):
                derivatives = self._backward(arguments, executable.convert(cotangent), saved)
                if self.needs_check:
                    check_each(derivatives)
                return derivatives
        except FloatingPointError:
            pass
        wide = executable.all_finite([*arguments, cotangent])
        engine = executable.careful_engine(wide, derivatives=self.slots)
        operands = executable.careful_operands(engine.plan, arguments)
        with np.errstate(**IGNORE):
            found = sliced_derivatives(
                engine, operands, engine.convert(cotangent), options.executor, options.progress
            )
            return [executable.narrowed(derivative, (-1,)) for derivative in found]

    def _backward(
        self, arguments: Sequence[Array], cotangent: Array, saved: _Saved | None
    ) -> list[Array]:
        executable, options = self.executable, self.executable.job.options
        assert self.plan.reverse is not None
        if saved is None:
            operands = executable.operands(executable.static, arguments)
            return sliced_derivatives(
                self.engine, operands, cotangent, options.executor, options.progress
            )
        workspace, values, lock = saved
        with lock:
            values[self.plan.reverse.cotangent] = cotangent
            return workspace.backward(values)

    def _gradients(self, given: Sequence[Array], derivatives: list[Array]) -> dict[str, Array]:
        """Add up the occurrences of each input, as dL/dRe + i dL/dIm."""
        is_complex = self.executable.dtype.kind == "c"
        if not is_complex and len(given) == len(derivatives):  # each input occurs once
            shaped = [d.reshape(a.shape) for d, a in zip(derivatives, given, strict=True)]
            return dict(zip(self.input_names, shaped, strict=True))
        conjugated = set(self.executable.conjugated)
        gradients: dict[str, Array] = {}
        for (slot, position), derivative in zip(self.argument_of.items(), derivatives, strict=True):
            name, array = self.names[slot], given[position]
            term = derivative.reshape(array.shape)
            if is_complex and array.dtype.kind != "c":
                term = term.real.copy()
            elif is_complex and slot not in conjugated:
                np.conjugate(term, out=term)
            if name in gradients:
                gradients[name] += term
            else:
                gradients[name] = term
        return gradients
