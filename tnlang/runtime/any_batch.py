"""A plan as plain calls that serve a batch of any size, for tracers that leave the size open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tnlang.backends.base import Array
from tnlang.backends.instructions import Call, View, to_call
from tnlang.backends.interpreter import Line, function_for, interpret
from tnlang.backends.libraries import Library
from tnlang.planning.planner import fastest_plan
from tnlang.runtime.sized import SizedNetwork


class AnyBatch(NamedTuple):
    """It reads no value and makes no plan, so it has neither a range guard nor a memory limit."""

    lines: tuple[Line, ...]
    places: tuple[int, ...]  # for each slot, its place among the arguments and then the constants
    conjugated: tuple[int, ...]
    time: float  # the time model's nanoseconds, at the batch that it was planned for

    def run(self, arrays: Sequence[Array]) -> Array:
        """The value's entries, from the arguments and the constants, all of one dtype."""
        values = [arrays[place] for place in self.places] + [None] * len(self.lines)
        for slot in self.conjugated:
            values[slot] = values[slot].conj()
        interpret(self.lines, values)
        return values[-1]


def for_any_batch(sized: SizedNetwork, library: Library) -> tuple[AnyBatch, list[Array]]:
    """The plan for a network's own batch, with that size left to `reshape`; and its constants."""
    plan, operands = fastest_plan(sized.request(library)), sized.operands
    # Every axis that holds the batch then comes out with a negative length.
    sizes = tuple([-1 if x == sized.batch else size for x, size in enumerate(plan.whole.sizes)])
    calls = [_opened(to_call(plan.whole._replace(sizes=sizes), step)) for step in plan.steps]
    lines = [
        (function_for(instruction, library, False), slots[0], slots[-1], result, slots)
        for instruction, slots, result in calls
    ]
    constants, count = operands.static_arrays(frozenset(), single=False), len(operands.arguments)
    places = operands.picker({slot: count + n for n, slot in enumerate(constants)})(range(count))
    opened = AnyBatch(tuple(lines), tuple(places), tuple(operands.conjugated), plan.time)
    return opened, [*constants.values()]


def _opened(call: Call) -> Call:
    def opened(view: View) -> View:
        return view._replace(shape=tuple([max(length, -1) for length in view.shape]))

    instruction = call.instruction
    views = tuple(map(opened, instruction.operands))
    return call._replace(instruction=instruction._replace(operands=views))
