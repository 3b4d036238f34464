"""Running steps one by one, each into a new array. It serves any array library."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from tnlang.backends.base import Array, Backend, Functions, Values, Visit
from tnlang.backends.instructions import Instruction, to_call
from tnlang.backends.libraries import NUMPY, Library, Product
from tnlang.planning.contraction import Contraction
from tnlang.planning.plan import Plan
from tnlang.planning.steps import Step

# A function, the two slots that it reads, the one that it writes, and those no longer needed.
Line = tuple[Product, int, int, int, tuple[int, ...]]
# A step's function, and the slots of its operands in the order in which it takes them.
Arithmetic = Callable[[Contraction, Step], tuple[Product, tuple[int, ...]]]


def function_for(instruction: Instruction, library: Library, fixed_shapes: bool = True) -> Product:
    """An instruction as a function of two arrays. One of a single operand takes it twice."""
    product, permute = library.product(instruction), library.permute
    is_binary = len(instruction.operands) == 2
    (left_shape, left_axes), (right_shape, right_axes) = (instruction.operands * 2)[:2]
    axes = instruction.result.axes
    back = None if axes is None else [axes.index(axis) for axis in range(len(axes))]

    # A view costs more than a tiny product does, so none is made without need.
    def function(left: Array, right: Array) -> Array:
        if not fixed_shapes or left.shape != left_shape:
            left = left.reshape(*left_shape)
        if left_axes:
            left = left.T if left_axes == (1, 0) else permute(left, *left_axes)
        if is_binary:
            if not fixed_shapes or right.shape != right_shape:
                right = right.reshape(*right_shape)
            if right_axes:
                right = right.T if right_axes == (1, 0) else permute(right, *right_axes)
        return permute(product(left, right), *back) if back else product(left, right)

    return function


def plain_arithmetic(
    library: Library, contraction: Contraction, step: Step
) -> tuple[Product, tuple[int, ...]]:
    instruction, slots, _ = to_call(contraction, step)
    return function_for(instruction, library), slots


def interpret(
    lines: Sequence[Line], known: Any, shown: Collection[int] = (), visit: Any = None
) -> None:
    """Run the lines on the values `known` by slot, and `visit` the results that are `shown`."""
    for function, left, right, result, spent in lines:
        known[result] = function(known[left], known[right])
        if result in shown:
            visit(result, known[result])
        for slot in spent:
            known[slot] = None


class Interpreter(Backend):
    def __init__(
        self, plan: Plan, arithmetic: Arithmetic, watched: frozenset[int] = frozenset()
    ) -> None:
        # Functions that keep tensors from one phase to the next must not outlive their call.
        super().__init__(plan, reusable=plan.slices == 1 and not plan.reverse)
        self.arithmetic, self.watched = arithmetic, watched
        self._phases: list[list[Line]] | None = None

    def functions(self) -> Functions:
        plan, watched = self.plan, self.watched
        per_call, per_slice, reverse = self._lines_by_phase()
        result = plan.steps[-1].result.slot
        made: dict[int, Array] = {}  # what one phase leaves for the next

        def run(lines: Sequence[Line], values: Values, look: Visit) -> dict[int, Array]:
            known = dict(enumerate(values)) | made
            interpret(lines, known, watched, look)
            return known

        def prepare(values: Values, look: Visit) -> None:
            made.clear()
            known = run(per_call, values, look)
            made.update({slot: known[slot] for _, _, _, slot, _ in per_call})

        def forward(values: Values, look: Visit) -> Array:
            if not reverse:
                return run(per_slice, values, look)[result]
            made.clear()
            made.update(run(per_slice, values, look))
            return made.pop(result)

        def backward(values: Values, cotangent: Array, look: Visit, add: Visit) -> None:
            assert plan.reverse is not None
            known = made | {plan.reverse.cotangent: cotangent}
            operand_of = {slot: operand for operand, slot in plan.reverse.derivatives.items()}

            def visit(slot: int, array: Array) -> None:
                if slot in operand_of:
                    add(operand_of[slot], known.pop(slot))
                else:
                    look(slot, array)

            interpret(reverse, known, watched.union(operand_of), visit)

        return Functions(prepare, forward, backward)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_phases": None}

    def _lines_by_phase(self) -> list[list[Line]]:
        if self._phases is None:
            plan = self.plan
            lines = partial(_lines, self.arithmetic, plan.piece)
            self._phases = [
                lines(plan.phases[1], frees=True),
                lines(plan.phases[2], frees=not plan.reverse),
                lines(plan.reverse.steps if plan.reverse else (), frees=True),
            ]
        return self._phases


def fold(plan: Plan, static: Values, watched: Collection[int], look: Visit) -> dict[int, Array]:
    """Do the work that is the same in every call, on NumPy. Return what the rest reads of it."""
    known = dict(enumerate(static))
    lines = _lines(partial(plain_arithmetic, NUMPY), plan.piece, plan.phases[0], frees=True)
    interpret(lines, known, watched, look)
    return {slot: np.ascontiguousarray(a) for slot, a in known.items() if a is not None}


def _lines(
    arithmetic: Arithmetic, contraction: Contraction, steps: Sequence[Step], frees: bool
) -> list[Line]:
    last_use = {slot: step.result.slot for step in steps for slot, _ in step.operands}
    lines = []
    for step in steps:
        function, slots = arithmetic(contraction, step)
        result = step.result.slot
        spent = tuple([slot for slot in slots if frees and last_use[slot] == result])
        lines.append((function, slots[0], slots[-1], result, spent))
    return lines
