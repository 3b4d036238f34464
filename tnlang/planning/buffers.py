"""Places in one block of memory for a plan's intermediates."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tnlang.planning.contraction import Contraction
from tnlang.planning.steps import Step

ALIGNMENT = 16  # elements


def assign_offsets(
    contraction: Contraction, phases: Sequence[Sequence[Step]], results: Collection[int]
) -> tuple[dict[int, int], int]:
    """The offset of each step's result but `results`, and the block's size, in elements.

    A phase may run many times, so what it reads from an earlier one is never overwritten.
    """
    last_use = {
        operand.slot: (phase, number)
        for phase, steps in enumerate(phases)
        for number, step in enumerate(steps)
        for operand in step.operands
    }
    block = _Block()
    offsets: dict[int, int] = {}
    for phase, steps in enumerate(phases):
        lengths: dict[int, int] = {}
        for number, step in enumerate(steps):
            slot, layout = step.result
            if slot not in results:
                size = contraction.size(layout)
                lengths[slot] = size + -size % ALIGNMENT
                offsets[slot] = block.take(lengths[slot])
            for slot, _ in step.operands:
                if slot in lengths and last_use[slot] == (phase, number):
                    block.give_back(offsets[slot], lengths.pop(slot))
    return offsets, block.size


class _Block:
    """Best-fit allocation from a block that grows when no gap will do."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: dict[int, int] = {}  # from start to stop

    def take(self, length: int) -> int:
        gaps = self._gaps
        fitting = [(stop - start, start) for start, stop in gaps.items() if stop - start >= length]
        if fitting:
            start = min(fitting)[1]
        else:
            start = next((start for start, stop in gaps.items() if stop == self.size), self.size)
            self.size = start + length
        stop = gaps.pop(start, start)
        if stop > start + length:
            gaps[start + length] = stop
        return start

    def give_back(self, offset: int, length: int) -> None:
        gaps = self._gaps
        start = next((start for start, stop in gaps.items() if stop == offset), offset)
        gaps[start] = gaps.pop(offset + length, offset + length)
