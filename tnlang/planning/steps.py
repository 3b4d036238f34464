"""The steps of a plan. They are pure: each reads one or two tensors and makes a new one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tnlang.planning.contraction import Contraction, Layout


class Value(NamedTuple):
    """A value and its layout. The first slots hold the contraction's operands."""

    slot: int
    layout: Layout


class Matrices(NamedTuple):
    """A product as (rows x inner) times (inner x columns), looping over its other labels."""

    rows: Layout
    inner: Layout
    columns: Layout


class Step(NamedTuple):
    """The product of `operands`, summed over the labels that `result` lacks.

    With `matrices` it goes to BLAS; without, it runs entry by entry.
    """

    operands: tuple[Value, ...]
    result: Value
    matrices: Matrices | None = None

    @property
    def labels(self) -> set[int]:
        return {label for tensor in (*self.operands, self.result) for label in tensor.layout}


class StepList:
    """Collects steps, and gives each result the next slot."""

    def __init__(self, first_slot: int) -> None:
        self.steps: list[Step] = []
        self._first_slot = first_slot

    def add(
        self, operands: tuple[Value, ...], layout: Layout, matrices: Matrices | None = None
    ) -> Value:
        result = Value(self._first_slot + len(self.steps), layout)
        self.steps.append(Step(operands, result, matrices))
        return result

    def arrange(self, tensor: Value, layout: Layout) -> Value:
        """The tensor in this layout, by copies and sums if it is not so already."""
        # Sums are quickest over one run of labels at a time, with the others left in place.
        while not set(layout).issuperset(source := tensor.layout):
            kept = tuple([label for label in dict.fromkeys(source) if label in layout])
            if len(set(source)) == len(source):
                run = max([r for r in fuse_runs(source, [kept]) if r[0] not in kept], key=len)
                kept = tuple([label for label in source if label not in run])
            tensor = self.add((tensor,), kept)
        return tensor if tensor.layout == layout else self.add((tensor,), layout)

    def present(self, tensor: Value, reduced: Layout, layout: Layout) -> Value:
        """The same by way of its `reduced` layout, which a mere diagonal can pass over."""
        if tensor.layout != reduced and {*tensor.layout} != {*layout}:
            tensor = self.arrange(tensor, reduced)
        return self.arrange(tensor, layout)

    def finish(self, tensor: Value, contraction: Contraction) -> tuple[Step, ...]:
        """End on a step that makes the output, so that the result is never a view of an input."""
        tensor = self.arrange(tensor, contraction.output)
        if not self.steps:
            self.add((tensor,), contraction.output)
        return tuple(self.steps)


def split_steps(
    steps: Iterable[Step], varying: Iterable[int]
) -> tuple[tuple[Step, ...], tuple[Step, ...]]:
    """The steps that do not depend on the varying slots, then those that do."""
    changes = set(varying)
    steady, rest = [], []
    for step in steps:
        if any(operand.slot in changes for operand in step.operands):
            changes.add(step.result.slot)
            rest.append(step)
        else:
            steady.append(step)
    return tuple(steady), tuple(rest)


def fuse_runs(labels: Sequence[int], layouts: Sequence[Layout]) -> list[Layout]:
    """Group the labels into runs that each layout either lacks or holds side by side.

    >>> fuse_runs((0, 1, 2, 3), [(2, 3, 0, 1), (2, 3)])
    [(0, 1), (2, 3)]
    """
    runs: list[Layout] = []
    previous = -1
    for label in labels:
        joined = bool(runs)
        for layout in layouts:
            if not joined:
                break
            if label in layout:
                at = layout.index(label)
                joined = at > 0 and layout[at - 1] == previous
            else:
                joined = previous not in layout
        if joined:
            runs[-1] += (label,)
        else:
            runs.append((label,))
        previous = label
    return runs


def run_of(layout: Layout, labels: set[int]) -> slice | None:
    """Where the labels stand in the layout, if they are side by side."""
    for start, label in enumerate(layout):
        if label in labels:
            run = slice(start, start + len(labels))
            return run if labels.issuperset(layout[run]) else None
    return None
