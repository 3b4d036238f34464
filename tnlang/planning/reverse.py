"""The reverse pass of a plan, built from the same steps as the forward one."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tnlang.planning.steps import Matrices, Step, StepList, Value, split_steps


class Reverse(NamedTuple):
    """Steps from a cotangent to the derivatives by some operands. They conjugate nothing."""

    cotangent: int  # its slot
    steps: tuple[Step, ...]
    derivatives: dict[int, int]  # from an operand's slot to its derivative's


def reverse(forward: Sequence[Step], wanted: Collection[int]) -> Reverse:
    last = forward[-1].result
    cotangent = Value(last.slot + 1, last.layout)
    steps = StepList(cotangent.slot + 1)
    _, active_steps = split_steps(forward, wanted)
    active = {*wanted, *(step.result.slot for step in active_steps)}
    # A plan is a tree, so each tensor has one use and derivatives never add up.
    derivative = {last.slot: cotangent}
    for step in reversed(active_steps):
        for position, operand in enumerate(step.operands):
            if operand.slot in active:
                derivative[operand.slot] = _pull(
                    steps, step, position, derivative[step.result.slot]
                )
    return Reverse(cotangent.slot, tuple(steps.steps), {n: derivative[n].slot for n in wanted})


def _pull(steps: StepList, step: Step, position: int, cotangent: Value) -> Value:
    """Swap the step's result with one of its operands."""
    layout = step.operands[position].layout
    operands = (*step.operands[:position], cotangent, *step.operands[position + 1 :])
    if step.matrices is None:
        return steps.add(operands, layout)
    rows, inner, columns = step.matrices
    matrices = Matrices(rows, columns, inner) if position == 0 else Matrices(inner, rows, columns)
    # Where the forward product reused this operand in a loop, the loop's terms are summed.
    repeats = tuple(x for x in cotangent.layout if x not in layout and x not in matrices.inner)
    return steps.arrange(steps.add(operands, repeats + layout, matrices), layout)
