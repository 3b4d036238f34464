"""Plans as straight-line Python: bare NumPy calls on views made once.

The generated text holds only numbers and names made up here, never anything from a spec.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnlang.planning import costs
from tnlang.planning.buffers import ALIGNMENT
from tnlang.planning.contraction import Layout
from tnlang.planning.plan import Plan
from tnlang.planning.steps import Step, Tensor, fuse_runs
from tnlang.runtime.calls import Call, View, to_call
from tnlang.runtime.interpreter import LARGEST_DOT_RESULT, apply, scatter
from tnlang.runtime.ranges import check_bound, witnesses

Values = Any  # arrays by slot, in a list or a dict


_LARGEST_FLAT_GATHER = 256


class Workspace(NamedTuple):
    """A plan's phases as functions on one block of memory. One thread uses it at a time."""

    prepare: Callable[[Values], None]
    forward: Callable[[Values], NDArray[Any]]
    backward: Callable[[Values], list[NDArray[Any]]]


def generate(plan: Plan, dtype: np.dtype[Any], fixed: Mapping[int, NDArray[Any]]) -> Workspace:
    """Make a workspace. Tensors that are neither `fixed` nor made by a step are arguments."""
    writer = _Writer(plan, dtype, fixed)
    _, per_call, per_slice = plan.phases
    writer.function("prepare", per_call, [])
    writer.function("forward", per_slice, [plan.steps[-1].result.slot])
    if plan.reverse:
        writer.function("backward", plan.reverse.steps, list(plan.reverse.derivatives.values()))
    else:
        writer.function("backward", (), [])
    exec("\n".join(writer.lines), writer.names)
    return Workspace(*[writer.names.pop(name) for name in Workspace._fields])


def join(arrays: Sequence[NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The arrays' entries, one after another."""
    try:
        return np.frombuffer(b"".join(arrays), dtype)  # type: ignore[arg-type]  # 8x concatenate's speed
    except (TypeError, BufferError, ValueError):  # one is not contiguous
        return np.concatenate(arrays, axis=None)


def matcher(arrays: Sequence[tuple[Sequence[int], Any]]) -> Callable[[Sequence[Any]], bool]:
    """A quick test for NumPy arrays of just these shapes and dtypes."""
    names = {f"d{n}": dtype for n, (_, dtype) in enumerate(arrays)}
    lines = ["def matches(v):", f"    [{', '.join(f'x{n}' for n in range(len(arrays)))}] = v"]
    for n, (shape, _) in enumerate(arrays):
        differs = (
            f"type(x{n}) is not ndarray or x{n}.shape != {tuple(shape)} or x{n}.dtype is not d{n}"
        )
        lines.append(f"    if {differs}: return False")
    exec("\n".join([*lines, "    return True"]), scope := {"ndarray": np.ndarray, **names})
    return scope.pop("matches")


class _Writer:
    def __init__(self, plan: Plan, dtype: np.dtype[Any], fixed: Mapping[int, NDArray[Any]]) -> None:
        self.plan = plan
        self.lines: list[str] = []
        self.names: dict[str, Any] = {
            "check_bound": check_bound,
            "dtype": dtype,
            "einsum": np.einsum,
            "empty": np.empty,
            "join": join,
            "matmul": np.matmul,
            "multiply": np.multiply,
            "scatter": scatter,
        }
        offsets, size = plan.buffers
        block = np.empty(size + ALIGNMENT, dtype)
        block = block[-block.ctypes.data % 64 // dtype.itemsize :]
        self.arrays = dict(fixed)
        for step in (*plan.steps, *(plan.reverse.steps if plan.reverse else ())):
            slot, layout = step.result
            if slot in offsets:
                self.arrays[slot] = block[offsets[slot] :][: plan.piece.size(layout)]
        self.fresh: set[int] = set()

    def function(self, name: str, steps: Sequence[Step], results: list[int]) -> None:
        self.lines.append(f"def {name}(v):")
        checked = witnesses(self.plan) if name == "forward" else ()
        for step in self.pack(steps):
            call = to_call(self.plan.piece, step)
            if call.result in results:
                self.fresh.add(call.result)
                self.emit(f"r{call.result} = empty({call.operation.result.shape}, dtype)")
            if checked and call.operands in (checked, checked[::-1]):
                self.check(checked)
            self.emit(self.statement(step, call))
            if checked == (call.result,):
                self.check(checked)
        returned = [self.whole(slot) for slot in results]
        self.emit(f"return {returned[0] if name == 'forward' else '[' + ', '.join(returned) + ']'}")

    def pack(self, steps: Sequence[Step]) -> list[Step]:
        """Gather the steps' tiny arguments into one buffer, and return the steps still to run."""
        plan, size = self.plan, self.plan.piece.size
        sources: list[int] = []
        indices: dict[int, NDArray[np.intp]] = {}
        start, rest = 0, []
        for step in steps:
            is_copy = plan.is_packed_copy(step) and step is not plan.steps[-1]
            for slot, layout in step.operands:
                if slot in plan.packed and slot not in self.arrays:
                    made = step.result if is_copy else Tensor(slot, layout)
                    order = (
                        self.positions(layout, made.layout) if is_copy else np.arange(size(layout))
                    )
                    indices[made.slot] = start + order
                    sources.append(slot)
                    start += size(layout)
            if step.result.slot not in indices:
                rest.append(step)
        if sources:
            joined = np.concatenate(list(indices.values()))
            buffer = np.empty(len(joined), self.names["dtype"])
            stops = np.cumsum([len(order) for order in indices.values()])
            self.arrays.update(zip(indices, np.split(buffer, stops[:-1]), strict=True))
            arguments = "".join(f"v[{slot}], " for slot in sources)
            index, out = self.constant(joined), self.constant(buffer)
            self.emit(f"join(({arguments}), dtype).take({index}, None, {out}, 'clip')")
        return rest

    def positions(self, source: Layout, result: Layout) -> NDArray[np.intp]:
        """Where each entry of a copy comes from."""
        step = Step((Tensor(0, source),), Tensor(1, result))
        entries = np.arange(self.plan.piece.size(source))
        return apply(to_call(self.plan.piece, step).operation, [entries]).reshape(-1)

    def emit(self, line: str) -> None:
        self.lines.append(f"    {line}")

    def check(self, slots: Sequence[int]) -> None:
        self.emit(f"check_bound({', '.join(map(self.whole, slots))})")

    def statement(self, step: Step, call: Call) -> str:
        kind, views, result, equation = call.operation
        if kind == "copy" and (gather := self.gather(step)):
            return gather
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
        """A copy with short runs as `take` with stored indices, if that is quicker."""
        (slot, source), (made, result) = step.operands[0], step.result
        size = self.plan.piece.size
        copy_time, gather_time = costs.copy_times(self.plan.piece, source, result)
        if copy_time <= gather_time:
            return None
        if size(result) <= _LARGEST_FLAT_GATHER:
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
        text = self.whole(slot) + f".reshape{shape}"
        return text + (".T" if axes == (1, 0) else f".transpose{axes}" if axes else "")
