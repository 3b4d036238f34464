"""Two ways to compute one slice of a plan: on reused NumPy buffers, or call by call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from tnlang.planning.plan import Plan
from tnlang.runtime.calls import Call, to_call
from tnlang.runtime.codegen import Workspace, generate
from tnlang.runtime.interpreter import Array, apply, interpret
from tnlang.runtime.ranges import IGNORE, RAISE
from tnlang.runtime.wide import Wide, apply_wide

Values = dict[int, Array]  # by slot

_LARGEST_KEPT_WORKSPACE = 2**28  # bytes


class BufferEngine:
    """Runs generated code. It keeps a workspace for each thread that is in it at one time."""

    xp = np
    float_errors = RAISE

    def __init__(self, plan: Plan, dtype: np.dtype[Any], static: Values) -> None:
        self.plan, self.dtype, self.static = plan, dtype, static
        self.fixed = self.fold(static) if plan.slices == 1 else {}
        self.folded_slices: dict[int, Values] = {}
        self.idle: list[Workspace] = []
        self.keeps_workspaces = plan.buffers[1] * dtype.itemsize <= _LARGEST_KEPT_WORKSPACE

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferEngine, (self.plan, self.dtype, self.static)

    def fold(self, static: Values) -> Values:
        """Do the work that is the same in every call."""
        calls = [to_call(self.plan.piece, step) for step in self.plan.phases[0]]
        return {slot: np.ascontiguousarray(a) for slot, a in interpret(calls, static).items()}

    def take(self) -> Workspace:
        try:
            return self.idle.pop()
        except IndexError:
            return generate(self.plan, self.dtype, self.fixed)

    def give_back(self, workspace: Workspace) -> None:
        if self.keeps_workspaces:
            self.idle.append(workspace)

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        workspace = self.take()
        yield workspace
        self.give_back(workspace)

    def slice_values(self, number: int, cut: Callable[[int], Array]) -> Values:
        """What a workspace needs for one slice, given a function that cuts each operand."""
        static = self.plan.whole.static
        if static and self.plan.slices > 1 and number not in self.folded_slices:
            self.folded_slices[number] = self.fold({slot: cut(slot) for slot in static})
        slots = [slot for slot in range(len(self.plan.whole.operands)) if slot not in static]
        values = {slot: cut(slot).astype(self.dtype, copy=False) for slot in slots}
        return values | self.folded_slices.get(number, {})


class CallEngine:
    """Interprets the plan, on any library's arrays; with `wide`, beyond the range of floats."""

    float_errors = IGNORE

    def __init__(self, plan: Plan, convert: Callable[[Array], Array], xp: Any, wide: bool) -> None:
        self.plan, self.convert, self.xp, self.wide = plan, convert, xp, wide

    def __reduce__(self) -> tuple[Any, ...]:
        return _numpy_call_engine, (self.plan, self.convert, self.wide)

    @cached_property
    def calls(self) -> list[Call]:
        return [to_call(self.plan.piece, step) for step in self.plan.steps]

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        yield Workspace(lambda _: None, self.forward, self.backward)

    def slice_values(self, number: int, cut: Callable[[int], Array]) -> Values:
        return {slot: self.convert(cut(slot)) for slot in range(len(self.plan.whole.operands))}

    def forward(self, values: Mapping[int, Array]) -> Array:
        run = apply_wide if self.wide else apply
        return interpret(self.calls, self._lifted(values), self.xp, run)[self.calls[-1].result]

    def backward(self, values: Mapping[int, Array]) -> list[Array]:
        reverse = self.plan.reverse
        assert reverse is not None
        run = apply_wide if self.wide else apply
        known = self._lifted(values)
        for operation, slots, result in (
            *self.calls,
            *(to_call(self.plan.piece, step) for step in reverse.steps),
        ):
            known[result] = run(operation, [known[slot] for slot in slots], self.xp)
        return [known[slot] for slot in reverse.derivatives.values()]

    def _lifted(self, values: Mapping[int, Array]) -> Values:
        if not self.wide:
            return dict(values)
        return {slot: Wide(array.reshape(-1)) for slot, array in values.items()}


def _numpy_call_engine(plan: Plan, convert: Callable[[Array], Array], wide: bool) -> CallEngine:
    return CallEngine(plan, convert, np, wide)  # only NumPy work is sent to other processes


Engine = BufferEngine | CallEngine
