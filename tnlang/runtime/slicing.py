"""Running any back end slice by slice, here or on an executor, and putting the slices together."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import groupby
from operator import add, itemgetter
from typing import Any

import numpy as np

from tnlang.backends.base import Array, Backend, Functions, Values, Visit
from tnlang.backends.interpreter import fold
from tnlang.backends.libraries import NUMPY, library_of
from tnlang.planning.contraction import Layout
from tnlang.planning.plan import Plan
from tnlang.progress import Progress, ProgressCallback
from tnlang.runtime.constants import Stream
from tnlang.runtime.conversion import Conversion
from tnlang.runtime.executors import parallel_map
from tnlang.runtime.guard.extended import Extended
from tnlang.runtime.guard.readings import Readings

Chunks = tuple[int, ...]  # which chunk a block is along each of a tensor's axes
Part = tuple[Chunks, Array]

_SHORTEST_TASK = 0.2e9  # nanoseconds; sending a task costs milliseconds
_MOST_TASKS = 256


class Sliced(Backend):
    """A back end for whole operands, from one for a slice of them.

    `first_use` gives each slot the first that holds the same array; their derivatives are summed.
    """

    def __init__(
        self,
        inner: Backend,
        convert: Conversion,
        first_use: Mapping[int, int],
        executor: Any = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        super().__init__(inner.plan, inner.kept_bytes)
        self.inner, self.convert, self.first_use = inner, convert, first_use
        self.executor, self.progress = executor, progress
        self.stored: list[dict[int, Array]] = []  # by slice
        plan = self.plan
        # Runs of slices. They depend on the plan alone, so that sums do not depend on the workers.
        count = max(1, min(plan.slices, _MOST_TASKS, int(plan.time / _SHORTEST_TASK)))
        ends = [plan.slices * n // count for n in range(count + 1)]
        self.tasks = list(map(range, ends, ends[1:]))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"executor": None, "progress": None}

    def store(self, operands: Values, watched: frozenset[int], look: Visit) -> None:
        """Do the work on static operands, for each slice."""
        blocks = self._blocks(operands, self.plan.whole.static, range(self.plan.slices))
        self.stored = [fold(self.plan, values, watched, look) for _, values in blocks]

    def free(self) -> None:
        self.inner.free()

    def functions(self) -> Functions:
        return Functions(lambda values, look: None, self._value, self._derivatives)

    def _value(self, operands: Values, seen: Any) -> Array:
        results: Iterable[Iterable[Part]]
        if self.executor is None or len(self.tasks) == 1:
            results = self._parts_by_task(operands, seen, self.tasks)
        else:
            results = self._shared_out(self._parts_of_task, seen, operands)
        parts = (part for result in self._reporting(results) for part in result)
        return self._assemble(_sum_neighbours(parts))

    def _derivatives(self, operands: Values, cotangent: Array, seen: Any, add: Visit) -> None:
        results = self._shared_out(self._derivatives_of_task, seen, operands, cotangent)
        for totals in self._reporting(results):
            while totals:
                add(*totals.popitem())

    def _shared_out(self, task: Any, seen: Readings, *shared: Any) -> Iterator[Any]:
        executor = self.executor if len(self.tasks) > 1 else None
        for result, readings in parallel_map(executor, _on_worker, self.tasks, (task, shared)):
            seen.update(readings)
            yield result

    def _reporting(self, results: Iterable[Any]) -> Iterator[Any]:
        for result, task in zip(results, self.tasks, strict=True):
            yield result
            if self.progress and len(self.tasks) > 1:
                self.progress(Progress(task.stop, self.plan.slices))

    def _parts_by_task(
        self, operands: Values, look: Visit, tasks: list[range]
    ) -> Iterator[Iterator[Part]]:
        output, first = self.plan.whole.output, tasks[0].start
        functions = self.inner.take()
        blocks = self._dynamic_blocks(operands, range(first, tasks[-1].stop))

        def part(number: int) -> Part:
            chunks, values = next(blocks)
            if number == first:
                functions.prepare(values, look)
            return _along(output, chunks), functions.forward(values, look)

        yield from (_sum_neighbours(map(part, task)) for task in tasks)
        self.inner.give_back(functions)

    def _parts_of_task(self, operands: Values, look: Visit, task: range) -> list[Part]:
        return [part for parts in self._parts_by_task(operands, look, [task]) for part in parts]

    def _derivatives_of_task(
        self, operands: Values, cotangent: Array, look: Visit, task: range
    ) -> dict[int, Array]:
        whole, convert = self.plan.whole, self.convert
        cotangent = cotangent.reshape(self._shape(whole.output))
        totals: dict[int, Array] = {}

        def add_block(chunks: dict[int, int], slot: int, block: Array) -> None:
            layout, first = whole.operands[slot], self.first_use[slot]
            if first not in totals:
                zeros: Any = Extended.zeros if convert.extends else np.zeros
                totals[first] = zeros(whole.size(layout), convert.dtype)
            window, block = self._fitted(layout, _along(layout, chunks), block)
            totals[first].reshape(self._shape(layout))[window] += block

        functions = self.inner.take()
        for chunks, values in self._dynamic_blocks(operands, task):
            functions.forward(values, look)
            block = convert.one(self._cut(cotangent, whole.output, chunks))
            functions.backward(values, block, look, partial(add_block, chunks))
        self.inner.give_back(functions)
        return totals

    def _dynamic_blocks(
        self, operands: Values, numbers: range
    ) -> Iterator[tuple[dict[int, int], list[Array]]]:
        plan = self.plan
        slots = set(range(len(plan.whole.operands))) - plan.whole.static
        blocks = self._blocks(operands, slots, numbers)
        for number, (chunks, values) in zip(numbers, blocks, strict=True):
            if self.stored:
                values += [None] * len(plan.steps)
                for slot, array in self.stored[number].items():
                    values[slot] = array
            yield chunks, values

    def _blocks(
        self, operands: Values, slots: Iterable[int], numbers: range
    ) -> Iterator[tuple[dict[int, int], list[Array]]]:
        """For each of these slices, its chunks, and the operands with `slots` cut and converted."""
        plan, slots = self.plan, set(slots)
        layouts, streams = plan.whole.operands, {n for n in slots if type(operands[n]) is Stream}
        cut = slots.intersection(plan.sliced_operands) | streams
        whole = self.convert(operands, slots - cut)
        for slot in cut - streams:
            whole[slot] = whole[slot].reshape(self._shape(layouts[slot]))
        for number in numbers:
            chunks, values = _chunks_of(plan, number), list(whole)
            for slot in cut:
                block = self._cut(whole[slot], layouts[slot], chunks)
                values[slot] = self.convert.one(block, slot in self.convert.conjugated)
            yield chunks, values

    def _shape(self, layout: Layout) -> tuple[int, ...]:
        return tuple([self.plan.whole.sizes[label] for label in layout]) or (1,)

    def _window(self, layout: Layout, chunks: Chunks) -> tuple[slice, ...]:
        lengths = [self.plan.piece.sizes[label] for label in layout]
        return tuple(
            [slice(n * size, (n + 1) * size) for n, size in zip(chunks, lengths, strict=True)]
        )

    def _cut(self, array: Array, layout: Layout, chunks: dict[int, int]) -> Array:
        """One block of an array. A short last chunk is padded with zeros, which add nothing."""
        if isinstance(array, Extended):
            return array.moved(lambda part: self._cut(part, layout, chunks))
        block = array[self._window(layout, _along(layout, chunks))]
        for axis, label in enumerate(layout):
            if missing := self.plan.piece.sizes[label] - block.shape[axis]:
                xp, device = library_of(block).xp, getattr(block, "device", None)
                shape = (*block.shape[:axis], missing, *block.shape[axis + 1 :])
                zeros = xp.zeros(shape, dtype=block.dtype, device=device)
                block = xp.concat([block, zeros], axis=axis)
        return block

    def _fitted(self, layout: Layout, chunks: Chunks, block: Array) -> tuple[Any, Array]:
        """Where a block lies in the whole, and the block without its padding."""
        window, sizes = self._window(layout, chunks), self.plan.whole.sizes
        block = block.reshape(tuple([cut.stop - cut.start for cut in window]) or (1,))
        kept = [slice(sizes[x] - cut.start) for x, cut in zip(layout, window, strict=True)]
        return window, block[tuple(kept)]

    def _assemble(self, parts: Iterable[Part]) -> Array:
        plan, layout, convert = self.plan, self.plan.whole.output, self.convert
        counts = [plan.chunk_counts.get(label, 1) for label in layout]
        if math.prod(counts) == 1:
            ((_, block),) = parts
            return block
        if convert.library is NUMPY:
            empty: Any = Extended.zeros if convert.extends else np.empty
            result = empty(plan.whole.size(layout), convert.dtype).reshape(self._shape(layout))
            for chunks, block in parts:
                window, block = self._fitted(layout, chunks, block)
                result[window] = block
            return result
        # Other libraries' arrays may be immutable or carry gradients, so these are joined instead.
        concat = Extended.concat if convert.extends else convert.library.xp.concat
        by_chunks = {chunks: self._fitted(layout, chunks, block)[1] for chunks, block in parts}
        level = [by_chunks[chunks] for chunks in np.ndindex(*counts)]
        for axis, count in reversed(list(enumerate(counts))):
            if count > 1:
                level = [
                    concat(level[n : n + count], axis=axis) for n in range(0, len(level), count)
                ]
        return level[0]


def _on_worker(task: Any, shared: Sequence[Any], numbers: range) -> tuple[Any, Readings]:
    seen = Readings()
    return NUMPY.call(None, task, *shared, seen, numbers), seen


def _chunks_of(plan: Plan, number: int) -> dict[int, int]:
    chunks = {}
    for label, count in reversed(plan.chunk_counts.items()):
        number, chunks[label] = divmod(number, count)
    return chunks


def _along(layout: Layout, chunks: dict[int, int]) -> Chunks:
    return tuple([chunks.get(label, 0) for label in layout])


def _sum_neighbours(parts: Iterable[Part]) -> Iterator[Part]:
    for chunks, group in groupby(parts, itemgetter(0)):
        yield chunks, reduce(add, map(itemgetter(1), group))
