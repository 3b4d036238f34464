"""Cutting a plan into stretches short enough for bounds on the sizes of entries to tell something.

A stretch leads from operands and earlier checkpoints to a checkpoint or a result.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

from tnlang.planning.contraction import Contraction
from tnlang.planning.plan import Plan
from tnlang.planning.steps import Step, Value
from tnlang.runtime.guard.magnitudes import range_of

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
    large = {
        slot: size(layout)
        for slot, layout in enumerate(plan.piece.operands)
        if size(layout) > _QUICK_LOOK / 4 and slot not in plan.whole.static
    }

    def is_worth_a_look(step: Step, own: Value, other: Value) -> bool:
        length, sibling = len(made[own.slot].factors), made[other.slot]
        if length >= longest and (length >= 2 * longest or size(own.layout) <= _QUICK_LOOK):
            return True
        if length == 1:
            return False
        if step is last and 2 * (length + len(sibling.factors)) >= longest:
            factors = size(own.layout) + size(other.layout)
            if size(step.result.layout) > 4 * factors + _QUICK_LOOK:
                return True  # to spare the look at a large result
        # Or to spare those at large operands, which would become its amplifiers.
        spared = (large.keys() & sibling.factors).difference(sibling.amplifiers) if large else ()
        return bool(spared) and sum([large[slot] for slot in spared]) > 4 * size(own.layout)

    for step in (*plan.steps, *(reverse.steps if reverse else ())):
        if len(step.operands) == 1:
            stretch = made[step.operands[0].slot]
            more = growth(plan.whole, step)
            made[step.result.slot] = stretch._replace(growth=stretch.growth + more)
            continue
        left, right = step.operands
        for own, other in ((left, right), (right, left)):
            if is_worth_a_look(step, own, other):
                checkpoints[own.slot], made[own.slot] = made[own.slot], Stretch((own.slot,))
        made[step.result.slot] = made[left.slot].times(made[right.slot])
    # A result adds up its slices, and a gradient the uses of its input.
    slots = [plan.steps[-1].result.slot, *(reverse.derivatives.values() if reverse else ())]
    more = math.log2(plan.slices * len(slots))
    value, *derivatives = [made[n]._replace(growth=made[n].growth + more) for n in slots]
    return Stretches(checkpoints, value, derivatives)


def growth(contraction: Contraction, step: Step) -> float:
    """The binary logarithm of how far a step can raise a norm past the product of its operands'."""
    if len(step.operands) == 2:
        return 0.0
    summed_or_repeated = set(step.operands[0].layout) ^ set(step.result.layout)
    return math.log2(contraction.size(summed_or_repeated)) / 2
