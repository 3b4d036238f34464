"""Two ways to compute one slice of a plan: on reused NumPy buffers, or call by call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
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
Convert = Callable[[int, Array], Array]  # makes an operand, or a block of it, ready for its steps

_LARGEST_KEPT_WORKSPACE = 2**28  # bytes


@dataclass(frozen=True)
class ToNumpy:
    """The `Convert` for NumPy."""

    dtype: np.dtype[Any]
    conjugated: frozenset[int] = frozenset()

    def __call__(self, slot: int, array: Array) -> Array:
        if slot in self.conjugated:
            return np.conjugate(array, dtype=self.dtype, order="C")[...]
        return array if array.dtype == self.dtype else array.astype(self.dtype, order="C")


class BufferEngine:
    """Runs generated code. It keeps a workspace for each thread that is in it at one time."""

    def __init__(self, plan: Plan, convert: ToNumpy, static: Mapping[int, Array]) -> None:
        self.plan, self.convert, self.dtype = plan, convert, convert.dtype
        self.static = {slot: static[slot] for slot in plan.whole.static if plan.slices == 1}
        self.folding_was_flagged = False
        self.fixed = self._fold(self.static)
        self._folded_slices: dict[int, Values] = {}
        self._idle: list[Workspace] = []
        size = plan.buffers[1] * self.dtype.itemsize
        self.kept_bytes = size if size <= _LARGEST_KEPT_WORKSPACE else 0
        self._keeps_workspaces = size <= _LARGEST_KEPT_WORKSPACE

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferEngine, (self.plan, self.convert, self.static)

    def take(self) -> Workspace:
        try:
            return self._idle.pop()
        except IndexError:
            return generate(self.plan, self.dtype, self.fixed)

    def give_back(self, workspace: Workspace) -> None:
        if self._keeps_workspaces:
            self._idle.append(workspace)

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        workspace = self.take()
        yield workspace
        self.repeat_flags()
        self.give_back(workspace)

    def repeat_flags(self) -> None:
        """Raise what folding would, were it done in this call."""
        if self.folding_was_flagged and np.geterr()["under"] == "raise":
            raise FloatingPointError("the stored work left the range of floats")

    def slice_values(self, number: int, cut: Callable[[int], Array]) -> Values:
        """What a workspace needs for one slice, given a function that cuts each operand."""
        static = self.plan.whole.static
        if static and self.plan.slices > 1 and number not in self._folded_slices:
            self._folded_slices[number] = self._fold({slot: cut(slot) for slot in static})
        slots = [slot for slot in range(len(self.plan.whole.operands)) if slot not in static]
        values = {slot: self.convert(slot, cut(slot)) for slot in slots}
        return values | self._folded_slices.get(number, {})

    def _fold(self, static: Mapping[int, Array]) -> Values:
        """Do the work that is the same in every call."""
        calls = [to_call(self.plan.piece, step) for step in self.plan.phases[0] if static]

        def fold() -> Values:
            values = interpret(calls, {slot: self.convert(slot, static[slot]) for slot in static})
            return {slot: np.ascontiguousarray(array) for slot, array in values.items()}

        try:
            return np.errstate(**RAISE)(fold)()
        except FloatingPointError:
            self.folding_was_flagged = True
            return np.errstate(**IGNORE)(fold)()


class CallEngine:
    """Interprets the plan, on any library's arrays; with `wide`, beyond the range of floats."""

    def __init__(self, plan: Plan, convert: Convert, xp: Any = None, wide: bool = False) -> None:
        self.plan, self.convert, self.wide = plan, convert, wide
        self._xp = xp  # None for NumPy, as a module cannot be sent to a worker

    @property
    def xp(self) -> Any:
        return self._xp or np

    @cached_property
    def calls(self) -> list[Call]:
        return [to_call(self.plan.piece, step) for step in self.plan.steps]

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        yield Workspace(lambda _: [], self._forward, self._backward, lambda _: [])

    def slice_values(self, number: int, cut: Callable[[int], Array]) -> Values:
        return {n: self.convert(n, cut(n)) for n in range(len(self.plan.whole.operands))}

    def _forward(self, values: Values) -> Array:
        run = apply_wide if self.wide else apply
        return interpret(self.calls, self._lifted(values), self.xp, run)[self.calls[-1].result]

    def _backward(self, values: Values) -> list[Array]:
        reverse = self.plan.reverse
        assert reverse is not None
        run = apply_wide if self.wide else apply
        known = self._lifted(values)
        backward = [to_call(self.plan.piece, step) for step in reverse.steps]
        for operation, slots, result in (*self.calls, *backward):
            known[result] = run(operation, [known[slot] for slot in slots], self.xp)
        return [known[slot] for slot in reverse.derivatives.values()]

    def _lifted(self, values: Values) -> Values:
        if not self.wide:
            return dict(values)
        return {
            n: (a if isinstance(a, Wide) else Wide(a)).reshape((-1,)) for n, a in values.items()
        }


Engine = BufferEngine | CallEngine
