"""Plans as straight-line Python: bare NumPy calls on views made once.

The generated text holds only numbers and names made up here, never anything from a spec.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnlang.backends.base import Backend, Functions
from tnlang.backends.instructions import LARGEST_DOT_RESULT, Call, View, to_call
from tnlang.backends.interpreter import function_for
from tnlang.backends.libraries import NUMPY, scatter
from tnlang.planning import costs
from tnlang.planning.buffers import ALIGNMENT
from tnlang.planning.contraction import Layout
from tnlang.planning.plan import Plan
from tnlang.planning.steps import Step, Value, fuse_runs, run_of

_LARGEST_FLAT_GATHER = 256
_SMALLEST_LOOPED_SUM = 12  # elements in each turn
_MOST_ONES = 2**14
_LARGEST_KEPT_BLOCK = 2**28  # bytes


class Generated(Backend):
    """Each set of functions works in a block of memory of its own, which later calls reuse.

    Tensors that are neither `fixed` nor made by a step are read from the functions' values.
    """

    def __init__(
        self,
        plan: Plan,
        dtype: np.dtype[Any],
        watched: frozenset[int] = frozenset(),
        fixed: Mapping[int, NDArray[Any]] | None = None,
    ) -> None:
        size = plan.buffers[1] * dtype.itemsize
        super().__init__(plan, size, reusable=size <= _LARGEST_KEPT_BLOCK)
        self.dtype, self.watched, self.fixed = dtype, watched, fixed or {}
        self.pooled = frozenset(plan.packed if plan.slices == 1 else ())

    def functions(self) -> Functions:
        return _Writer(self).functions()


class _Writer:
    def __init__(self, backend: Generated) -> None:
        plan, dtype = backend.plan, backend.dtype
        self.plan, self.watched = plan, backend.watched
        self.lines: list[str] = []
        self.names: dict[str, Any] = {
            "dtype": dtype,
            "einsum": np.einsum,
            "empty": np.empty,
            "concatenate": np.concatenate,
            "matmul": np.matmul,
            "multiply": np.multiply,
            "scatter": scatter,
        }
        offsets, size = plan.buffers
        block = np.empty(size + ALIGNMENT, dtype)
        block = block[-block.ctypes.data % 64 // dtype.itemsize :]
        self.arrays = dict(backend.fixed)
        for step in (*plan.steps, *(plan.reverse.steps if plan.reverse else ())):
            slot, layout = step.result
            if slot in offsets:
                self.arrays[slot] = block[offsets[slot] :][: plan.piece.size(layout)]
        self.fresh: dict[int, tuple[int, ...] | None] = {}  # the shapes of local variables
        self.pool: NDArray[Any] | None = None

    def functions(self) -> Functions:
        plan, result = self.plan, self.plan.steps[-1].result.slot
        self.function("prepare(v, look)", plan.phases[1], {})
        self.function("forward(v, look)", plan.phases[2], {result: "return r{made}"})
        if reverse := plan.reverse:
            handed = {
                made: f"add({slot}, r{{made}}); del r{{made}}"
                for slot, made in reverse.derivatives.items()
            }
            self.fresh[reverse.cotangent] = None
            self.function(f"backward(v, r{reverse.cotangent}, look, add)", reverse.steps, handed)
        exec("\n".join(self.lines), self.names)
        prepare, forward = self.names.pop("prepare"), self.names.pop("forward")
        return Functions(prepare, forward, self.names.pop("backward", None), self.pool)

    def function(self, signature: str, steps: Sequence[Step], results: dict[int, str]) -> None:
        """Write the steps. Each of `results` is a new array, and comes with its next line."""
        self.lines += [f"def {signature}:", "    pass"]
        for step in self.pack(steps):
            call = to_call(self.plan.piece, step)
            made, shape = call.result, call.instruction.result.shape
            if made in results:
                self.fresh[made] = shape
                self.emit(f"r{made} = empty({shape}, dtype)")
            self.emit(self.statement(step, call))
            if made in self.watched:
                self.emit(f"look({made}, {self.whole(made)})")
            if made in results:
                self.emit(results[made].format(made=made))

    def pack(self, steps: Sequence[Step]) -> list[Step]:
        """Join the steps' small arguments and make their copies. Return the steps still to run."""
        plan = self.plan
        tensors = [tensor for step in steps for tensor in step.operands]
        sizes = {
            slot: plan.piece.size(layout)
            for slot, layout in tensors
            if slot in plan.packed and slot not in self.arrays
        }
        if not sizes:
            return list(steps)
        joined, starts = self.buffer_for(sizes)
        self.pool = joined
        arguments = "".join(f"v[{slot}], " for slot in sizes)
        out, out_bytes = self.constant(joined), self.constant(joined.view(np.uint8).data)
        # Joining bytes is eight times as quick as `concatenate`, but needs contiguous arrays.
        self.emit(f"try: {out_bytes}[:] = b''.join(({arguments}))")
        self.emit("except (TypeError, BufferError, ValueError):")
        self.emit(f"    concatenate([v[n] for n in {self.constant(list(sizes))}], None, {out})")
        indices = {
            made: starts[slot] + self.positions(source, layout)
            for step in steps
            if plan.is_packed_copy(step) and step is not plan.steps[-1]
            for (slot, source), (made, layout) in [(step.operands[0], step.result)]
            if slot in starts
        }
        if indices:
            copies, _ = self.buffer_for({slot: len(order) for slot, order in indices.items()})
            index = self.constant(np.concatenate(list(indices.values())))
            self.emit(f"{out}.take({index}, None, {self.constant(copies)}, 'clip')")
        return [step for step in steps if step.result.slot not in indices]

    def buffer_for(self, sizes: dict[int, int]) -> tuple[NDArray[Any], dict[int, int]]:
        """A new buffer that holds these slots in turn, and where each starts."""
        buffer = np.empty(sum(sizes.values()), self.names["dtype"])
        starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        self.arrays |= {slot: buffer[start : start + sizes[slot]] for slot, start in starts.items()}
        return buffer, starts

    def positions(self, source: Layout, result: Layout) -> NDArray[np.intp]:
        """Where each entry of a copy comes from."""
        call = to_call(self.plan.piece, Step((Value(0, source),), Value(1, result)))
        entries = np.arange(self.plan.piece.size(source))
        return function_for(call.instruction, NUMPY)(entries, entries).reshape(-1)

    def emit(self, line: str) -> None:
        self.lines.append(f"    {line}")

    def statement(self, step: Step, call: Call) -> str:
        kind, views, result, equation = call.instruction
        only_moves = len(views) == 1 and step.labels == set(step.result.layout)
        if only_moves and kind != "scatter" and (gather := self.gather(step)):
            return gather
        if kind == "einsum" and (summation := self.summation(step)):
            return summation
        operands = [self.view(*pair) for pair in zip(call.operands, views, strict=True)]
        listed, out = ", ".join(operands), self.view(call.result, result)
        if kind == "dot" and math.prod(result.shape) <= LARGEST_DOT_RESULT:
            return f"{operands[0]}.dot({operands[1]}, {out})"
        if kind in ("dot", "matmul"):
            return f"matmul({listed}, {out})"
        if kind == "multiply":
            return f"multiply({listed}, {out})"
        if kind == "einsum":
            return f"einsum({equation!r}, {listed}, out={out})"
        if kind == "scatter":
            return f"scatter({equation!r}, {listed}, {out})"
        return f"{out}[...] = {listed}"

    def gather(self, step: Step) -> str | None:
        """A diagonal, or a copy with short runs, as `take` with stored indices, if quicker."""
        (slot, source), (made, result) = step.operands[0], step.result
        size = self.plan.piece.size
        copy_time, gather_time = costs.copy_times(self.plan.piece, source, result)
        if copy_time <= gather_time:
            return None
        if size(result) <= _LARGEST_FLAT_GATHER or len(set(source)) < len(source):
            indices, out = self.positions(source, result), self.view(made, View((size(result),)))
            return f"{self.whole(slot)}.take({self.constant(indices)}, None, {out}, 'clip')"
        runs = fuse_runs(result, [source])
        head = runs[0] if result[:1] == source[:1] else ()
        tail = runs[-1] if result[-1:] == source[-1:] else ()
        moved = [layout[len(head) : len(layout) - len(tail)] for layout in (source, result)]
        array, out = [
            self.view(number, View((size(head), size(layout), size(tail))))
            for number, layout in zip((slot, made), moved, strict=True)
        ]
        return f"{array}.take({self.constant(self.positions(*moved))}, 1, {out}, 'clip')"

    def summation(self, step: Step) -> str | None:
        """A sum over one run of labels as a product with ones, which BLAS does far quicker."""
        (slot, source), (made, result) = step.operands[0], step.result
        run, size = run_of(source, set(source) - set(result)), self.plan.piece.size
        if len(step.operands) > 1 or run is None or len(set(source)) < len(source):
            return None
        before, terms, after = (
            size(source[: run.start]),
            size(source[run]),
            size(source[run.stop :]),
        )
        is_slow_loop = before > 1 < after and terms * after < _SMALLEST_LOOPED_SUM
        if result != source[: run.start] + source[run.stop :] or terms > _MOST_ONES or is_slow_loop:
            return None
        ones = self.constant(np.ones(terms, self.names["dtype"]))
        if after == 1:
            array, out = self.view(slot, View((before, terms))), self.view(made, View((before,)))
            return f"{array}.dot({ones}, {out})"
        array = self.view(slot, View((before, terms, after)))
        return f"matmul({ones}, {array}, {self.view(made, View((before, after)))})"

    def constant(self, value: Any) -> str:
        name = f"k{len(self.names)}"
        self.names[name] = value
        return name

    def whole(self, slot: int) -> str:
        if slot in self.arrays:
            return self.constant(self.arrays[slot])
        return f"r{slot}" if slot in self.fresh else f"v[{slot}]"

    def view(self, slot: int, view: View) -> str:
        shape, axes = view
        if slot in self.arrays:
            return self.constant(
                self.arrays[slot].reshape(shape).transpose(axes or range(len(shape)))
            )
        text = self.whole(slot) + ("" if self.fresh.get(slot) == shape else f".reshape{shape}")
        return text + (".T" if axes == (1, 0) else f".transpose{axes}" if axes else "")
