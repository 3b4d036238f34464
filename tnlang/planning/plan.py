"""A plan, and what it costs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from tnlang.planning import costs
from tnlang.planning.backend_costs import BackendCosts
from tnlang.planning.buffers import assign_offsets
from tnlang.planning.contraction import Contraction
from tnlang.planning.reverse import Reverse
from tnlang.planning.steps import Step, split_steps
from tnlang.planning.tree import Order, Tree


@dataclass(frozen=True)
class Plan:
    """Steps that compute one slice of a contraction. An unsliced plan has a single slice."""

    whole: Contraction
    piece: Contraction  # one slice: `whole` with some labels cut into chunks
    order: Order
    steps: tuple[Step, ...]
    reverse: Reverse | None = None
    copied: frozenset[int] = frozenset()  # operands that are drawn or converted, a slice at a time
    backend: BackendCosts = BackendCosts()

    @cached_property
    def chunk_counts(self) -> dict[int, int]:
        """How many chunks each sliced label has. The output's labels come first."""
        whole, piece = self.whole.sizes, self.piece.sizes
        labels = dict.fromkeys([*self.whole.output, *range(len(whole))])
        return {x: -(-whole[x] // piece[x]) for x in labels if piece[x] < whole[x]}

    @cached_property
    def slices(self) -> int:
        return math.prod(self.chunk_counts.values())

    @cached_property
    def sliced_operands(self) -> list[int]:
        cut = self.chunk_counts.keys()
        return [n for n, layout in enumerate(self.whole.operands) if not cut.isdisjoint(layout)]

    @cached_property
    def phases(self) -> tuple[tuple[Step, ...], tuple[Step, ...], tuple[Step, ...]]:
        """The steps that run once for all calls, once in each call, and once for each slice."""
        *steps, last = self.steps
        dynamic = set(range(len(self.whole.operands))) - self.whole.static
        folded, rest = split_steps(steps, dynamic) if self.whole.static else ((), tuple(steps))
        if self.slices == 1 or self.reverse:
            return folded, (), (*rest, last)
        _, varying = split_steps(steps, self.sliced_operands)
        per_slice = {step.result.slot for step in varying}
        return (
            folded,
            tuple(step for step in rest if step.result.slot not in per_slice),
            (*(step for step in rest if step.result.slot in per_slice), last),
        )

    @cached_property
    def buffers(self) -> tuple[dict[int, int], int]:
        """Each intermediate's offset in the workspace, and the workspace's size."""
        phases = [*self.phases[1:]]
        results = {self.steps[-1].result.slot}
        if self.reverse:
            phases.append(self.reverse.steps)
            results.update(self.reverse.derivatives.values())
        return assign_offsets(self.piece, phases, results)

    def step_flops(self, step: Step) -> int:
        """Multiply-adds for one slice. Copies and sums over one tensor count as none."""
        return self.piece.size(step.labels) if len(step.operands) == 2 else 0

    @cached_property
    def flops(self) -> int:
        _, per_call, per_slice = (sum(map(self.step_flops, steps)) for steps in self.phases)
        return per_call + self.slices * per_slice

    @property
    def products(self) -> list[set[int]]:
        """For each product that an unsliced call would make, the labels that it loops over."""
        tree = Tree(self.whole, self.order)
        pairs = [pair for product, pair, _ in tree.products() if not tree.static[product]]
        return [tree.labels[left] | tree.labels[right] for left, right in pairs]

    @property
    def slicing_overhead(self) -> float:
        """The flops over those of the same order unsliced."""
        unsliced = sum(map(self.whole.size, self.products))
        return self.flops / unsliced if unsliced else 1.0

    @cached_property
    def packed(self) -> set[int]:
        """Tiny operands that a call joins, to permute them all at once."""
        return costs.packed_operands(self.piece, self.backend).difference(self.sliced_operands)

    def is_packed_copy(self, step: Step) -> bool:
        (slot, layout), *others = step.operands
        only_copies = not others and len(layout) == len({*layout} & {*step.result.layout})
        return only_copies and slot in self.packed

    def _step_time(self, step: Step) -> float:
        if self.is_packed_copy(step):
            return costs.packing_time(self.piece.size(step.result.layout))
        time = costs.step_time(self.piece, step, self.backend)
        if self._is_threaded(step):
            first = len(self.piece.operands)
            for slot, layout in step.operands:
                if 0 <= slot - first < len(self.steps) and not self._is_threaded(
                    self.steps[slot - first]
                ):
                    time += costs.handover_time(self.piece.size(layout))
        return time

    def _is_threaded(self, step: Step) -> bool:
        return costs.is_threaded(self.piece.size(sum(step.matrices or (), ())), self.backend)

    @cached_property
    def time(self) -> float:
        """The time model's nanoseconds for one call."""
        folded, per_call, per_slice = (sum(map(self._step_time, steps)) for steps in self.phases)
        if self.reverse:
            per_slice += sum(map(self._step_time, self.reverse.steps))
        if self.slices > 1:
            per_call += costs.SLICED_CALL_OPERAND * len(self.whole.operands)
            cut = [
                self.whole.operands[n] for n in self.sliced_operands if n not in self.whole.static
            ]
            for layout in (*cut, self.whole.output):
                per_slice += costs.slice_time(self.whole, self.piece, layout)
        return per_call + min(self.slices, costs.LARGEST) * (
            per_slice + costs.STATIC_SHARE * folded
        )

    @cached_property
    def peak(self) -> int:
        """The most elements held at once: intermediates, result, and copies of operands."""
        size, operands = self.piece.size, self.piece.operands
        peak = self.buffers[1] + self.whole.size(self.whole.output)
        peak += self.slices * sum(size(step.result.layout) for step in self.phases[0])
        cut = self.copied.union(self.sliced_operands)
        peak += sum(size(operands[n]) for n in cut)
        if self.slices > 1:
            peak += 2 * size(self.piece.output)  # a slice's result, and the sum of such
        if self.reverse and self.slices > 1:  # whole gradients are for the caller to count
            peak += max([size(operands[n]) for n in self.reverse.derivatives], default=0)
        return peak
