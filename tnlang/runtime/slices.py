"""Running a plan slice by slice, here or on an executor, and putting the slices together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import groupby
from operator import add, itemgetter
from typing import Any

import numpy as np

from tnlang.planning.contraction import Layout
from tnlang.planning.plan import Plan
from tnlang.progress import Progress, ProgressCallback
from tnlang.runtime.constants import Stream
from tnlang.runtime.engines import BufferEngine, Engine
from tnlang.runtime.executors import parallel_map
from tnlang.runtime.inputs import namespace_of
from tnlang.runtime.interpreter import Array
from tnlang.runtime.wide import Wide

Chunks = tuple[int, ...]  # which chunk a block is along each of a tensor's axes
Part = tuple[Chunks, Array]

_SHORTEST_TASK = 0.2e9  # nanoseconds; sending a task costs milliseconds
_MOST_TASKS = 256


def sliced_value(
    engine: Engine, operands: Sequence[Array], executor: Any, progress: ProgressCallback | None
) -> Array:
    plan = engine.plan
    shared = (engine, _with_label_axes(plan, operands))
    tasks = _tasks(plan)
    if executor is None or len(tasks) == 1:
        results: Iterable[Iterable[Part]] = _values_of_tasks(*shared, tasks)
    else:
        results = parallel_map(executor, _values_of_task, tasks, (np.geterr(), *shared))
    parts = (part for result in _reporting(results, tasks, progress) for part in result)
    return _assemble(engine, plan.whole.output, _sum_neighbours(parts))


def sliced_derivatives(
    engine: Engine,
    operands: Sequence[Array],
    cotangent: Array,
    executor: Any,
    progress: ProgressCallback | None,
) -> list[Array]:
    plan = engine.plan
    assert plan.reverse is not None
    cotangent = cotangent.reshape([plan.whole.sizes[label] for label in plan.whole.output])
    shared = (np.geterr(), engine, _with_label_axes(plan, operands), cotangent)
    tasks = _tasks(plan)
    results = parallel_map(
        executor if len(tasks) > 1 else None, _derivatives_of_task, tasks, shared
    )
    totals: dict[int, dict[Chunks, Array]] = {slot: {} for slot in plan.reverse.derivatives}
    for result in _reporting(results, tasks, progress):
        for slot, blocks in result.items():
            _accumulate(totals[slot], blocks.items())
    return [_assemble(engine, plan.whole.operands[n], totals.pop(n).items()) for n in list(totals)]


def _tasks(plan: Plan) -> list[range]:
    """Runs of slices. They depend on the plan alone, so that sums do not depend on the workers."""
    count = max(1, min(plan.slices, _MOST_TASKS, int(plan.time / _SHORTEST_TASK)))
    return [range(plan.slices * n // count, plan.slices * (n + 1) // count) for n in range(count)]


def _reporting(
    results: Iterable[Any], tasks: list[range], progress: ProgressCallback | None
) -> Iterator[Any]:
    for result, task in zip(results, tasks, strict=True):
        yield result
        if progress and len(tasks) > 1:
            progress(Progress(task.stop, tasks[-1].stop))


def _values_of_tasks(
    engine: Engine, operands: Sequence[Array], tasks: list[range]
) -> Iterator[Iterator[Part]]:
    plan = engine.plan

    def value(number: int) -> Part:
        chunks = _chunks_of(plan, number)
        inputs = engine.slice_values(number, partial(_cut_operand, plan, operands, chunks))
        if number == tasks[0].start:
            workspace.prepare(inputs)
        return _along(plan.whole.output, chunks), workspace.forward(inputs)

    with engine.workspace() as workspace:
        yield from (_sum_neighbours(map(value, task)) for task in tasks)


def _values_of_task(
    float_errors: Any, engine: Engine, operands: Sequence[Array], task: range
) -> list[Part]:
    with np.errstate(**float_errors):  # a worker does not inherit the caller's
        return [part for parts in _values_of_tasks(engine, operands, [task]) for part in parts]


def _derivatives_of_task(
    float_errors: Any, engine: Engine, operands: Sequence[Array], cotangent: Array, task: range
) -> dict[int, dict[Chunks, Array]]:
    plan = engine.plan
    reverse = plan.reverse
    assert reverse is not None
    totals: dict[int, dict[Chunks, Array]] = {slot: {} for slot in reverse.derivatives}
    with np.errstate(**float_errors), engine.workspace() as workspace:
        for number in task:
            chunks = _chunks_of(plan, number)
            inputs = engine.slice_values(number, partial(_cut_operand, plan, operands, chunks))
            inputs[reverse.cotangent] = _cut(plan, cotangent, plan.whole.output, chunks)
            workspace.forward(inputs)
            for slot, block in zip(totals, workspace.backward(inputs), strict=True):
                _accumulate(totals[slot], [(_along(plan.whole.operands[slot], chunks), block)])
    return totals


def _with_label_axes(plan: Plan, operands: Sequence[Array]) -> list[Array]:
    shapes = [tuple([plan.whole.sizes[x] for x in layout]) for layout in plan.whole.operands]
    return [
        operand if isinstance(operand, Stream) else operand.reshape(shape or (1,))
        for operand, shape in zip(operands, shapes, strict=True)
    ]


def _chunks_of(plan: Plan, number: int) -> dict[int, int]:
    chunks = {}
    for label, count in reversed(plan.chunk_counts.items()):
        number, chunks[label] = divmod(number, count)
    return chunks


def _along(layout: Layout, chunks: dict[int, int]) -> Chunks:
    return tuple([chunks.get(label, 0) for label in layout])


def _window(plan: Plan, layout: Layout, chunks: Chunks) -> tuple[slice, ...]:
    lengths = [plan.piece.sizes[label] for label in layout]
    return tuple([slice(n * size, (n + 1) * size) for n, size in zip(chunks, lengths, strict=True)])


def _cut_operand(plan: Plan, operands: Sequence[Array], chunks: dict[int, int], slot: int) -> Array:
    return _cut(plan, operands[slot], plan.whole.operands[slot], chunks)


def _cut(plan: Plan, array: Array, layout: Layout, chunks: dict[int, int]) -> Array:
    """One block of an array. A short last chunk is padded with zeros, which add nothing."""
    if chunks.keys().isdisjoint(layout) and not isinstance(array, Stream):
        return array
    block = array[_window(plan, layout, _along(layout, chunks))]
    for axis, label in enumerate(layout):
        if missing := plan.piece.sizes[label] - block.shape[axis]:
            xp = namespace_of(block)
            shape = (*block.shape[:axis], missing, *block.shape[axis + 1 :])
            padding = xp.zeros(shape, dtype=block.dtype, device=block.device)
            block = xp.concat([block, padding], axis=axis)
    return block


def _sum_neighbours(parts: Iterable[Part]) -> Iterator[Part]:
    for chunks, group in groupby(parts, itemgetter(0)):
        yield chunks, reduce(add, map(itemgetter(1), group))


def _accumulate(totals: dict[Chunks, Array], parts: Iterable[Part]) -> None:
    for chunks, block in parts:
        totals[chunks] = totals[chunks] + block if chunks in totals else block


def _assemble(engine: Engine, layout: Layout, parts: Iterable[Part]) -> Array:
    """An array from its blocks. Blocks that are not given lie off a diagonal, and are zero."""
    plan = engine.plan
    shape = tuple([plan.whole.sizes[label] for label in layout])
    block_shape = tuple([plan.piece.sizes[label] for label in layout])
    if shape == block_shape:
        ((_, block),) = parts
        return block
    if isinstance(engine, BufferEngine):
        result = (np.empty if len(set(layout)) == len(layout) else np.zeros)(shape, engine.dtype)
        for chunks, block in parts:
            target = result[_window(plan, layout, chunks)]
            target[...] = block.reshape(block_shape)[tuple(map(slice, target.shape))]
        return result
    # Other libraries' arrays may be immutable or carry gradients, so these are joined instead.
    blocks = {chunks: block.reshape(block_shape) for chunks, block in parts}
    sample = next(iter(blocks.values()))
    wide = isinstance(sample, Wide)
    zero = Wide(0 * sample.mantissa) if wide else 0 * sample
    join = Wide.concatenate if wide else engine.xp.concat
    counts = [plan.chunk_counts.get(label, 1) for label in layout]
    level = [blocks.get(chunks, zero) for chunks in np.ndindex(*counts)]
    for axis, count in reversed(list(enumerate(counts))):
        if count > 1:
            level = [join(level[n : n + count], axis=axis) for n in range(0, len(level), count)]
    return level[0][tuple(map(slice, shape))]
