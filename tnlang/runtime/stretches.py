"""Cutting a plan into stretches short enough for bounds on the sizes of entries to tell something.

A stretch leads from operands and earlier checkpoints to a checkpoint or a result.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

from tnlang.planning.contraction import Contraction
from tnlang.planning.plan import Plan
from tnlang.planning.steps import Step
from tnlang.runtime.magnitudes import range_of

COTANGENT = -1  # its place among the operands of a pullback

_BITS_PER_FACTOR = 10  # a stretch is as long as leaves each factor so much of the range
_QUICK_LOOK = 2**16  # elements; a larger checkpoint waits until its stretch is twice as long


class Stretch(NamedTuple):
    """The slots of the operands and checkpoints that a tensor was made from."""

    factors: tuple[int, ...]
    early: tuple[int, ...] = ()  # those in any product before the last
    amplifiers: tuple[int, ...] = ()  # those that multiply an earlier product
    growth: float = 0.0
    is_rounded: bool = False

    def times(self, other: Stretch) -> Stretch:
        return Stretch(
            self.factors + other.factors,
            self.factors * self.is_rounded + other.factors * other.is_rounded,
            (self.factors if other.is_rounded else self.amplifiers)
            + (other.factors if self.is_rounded else other.amplifiers),
            self.growth + other.growth,
            True,
        )


class Stretches(NamedTuple):
    to_checkpoints: dict[int, Stretch]
    to_value: Stretch
    to_derivatives: list[Stretch]


def stretches_of(plan: Plan, dtype: str, narrowed: Collection[int]) -> Stretches:
    """Choose the checkpoints. The `narrowed` operands may underflow as they are converted."""
    longest = int(-range_of(dtype).low) // _BITS_PER_FACTOR
    reverse, size = plan.reverse, plan.piece.size
    made = {n: Stretch((n,), is_rounded=n in narrowed) for n in range(len(plan.whole.operands))}
    if reverse:
        made[reverse.cotangent] = Stretch((COTANGENT,))
    checkpoints = {}
    last = next((step for step in reversed(plan.steps) if len(step.operands) == 2), None)
    for step in (*plan.steps, *(reverse.steps if reverse else ())):
        if len(step.operands) == 1:
            stretch = made[step.operands[0].slot]
            more = growth(plan.whole, step)
            made[step.result.slot] = stretch._replace(growth=stretch.growth + more)
            continue
        (left, left_layout), (right, right_layout) = step.operands
        # The factors of a large result are quicker to look at than it is.
        spares_result = (
            step is last
            and 2 * (len(made[left].factors) + len(made[right].factors)) >= longest
            and size(step.result.layout)
            > 4 * (size(left_layout) + size(right_layout)) + _QUICK_LOOK
        )
        for slot, layout in step.operands:
            length = len(made[slot].factors)
            is_long = length >= longest and (length >= 2 * longest or size(layout) <= _QUICK_LOOK)
            if is_long or (spares_result and length > 1):
                checkpoints[slot], made[slot] = made[slot], Stretch((slot,))
        made[step.result.slot] = made[left].times(made[right])
    derivatives = [made[slot] for slot in reverse.derivatives.values()] if reverse else []
    return Stretches(checkpoints, made[plan.steps[-1].result.slot], derivatives)


def growth(contraction: Contraction, step: Step) -> float:
    """The binary logarithm of how far a step can raise a norm past the product of its operands'."""
    if len(step.operands) == 2:
        return 0.0
    summed_or_repeated = set(step.operands[0].layout) ^ set(step.result.layout)
    return math.log2(contraction.size(summed_or_repeated)) / 2
