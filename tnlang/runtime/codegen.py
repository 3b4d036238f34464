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
from tnlang.planning.plan import Plan
from tnlang.planning.steps import Step
from tnlang.runtime.calls import Call, View, to_call
from tnlang.runtime.interpreter import LARGEST_DOT_RESULT, scatter
from tnlang.runtime.ranges import check_bound, witnesses

Values = Any  # arrays by slot, in a list or a dict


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


class _Writer:
    def __init__(self, plan: Plan, dtype: np.dtype[Any], fixed: Mapping[int, NDArray[Any]]) -> None:
        self.plan = plan
        self.lines: list[str] = []
        self.names: dict[str, Any] = {
            "check_bound": check_bound,
            "dtype": dtype,
            "einsum": np.einsum,
            "empty": np.empty,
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
        for step in steps:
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

    def emit(self, line: str) -> None:
        self.lines.append(f"    {line}")

    def check(self, slots: Sequence[int]) -> None:
        self.emit(f"check_bound({', '.join(map(self.whole, slots))})")

    def statement(self, step: Step, call: Call) -> str:
        kind, views, result, equation = call.operation
        if kind == "copy" and (gather := self.gather(step, call)):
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

    def gather(self, step: Step, call: Call) -> str | None:
        """A permutation with short runs as `take` with stored indices, if that is quicker."""
        source, result = step.operands[0].layout, step.result.layout
        if len(source) != len(result):
            return None
        copy_time, gather_time = costs.copy_times(self.plan.piece, source, result)
        shape, axes = call.operation.operands[0]
        if copy_time <= gather_time or axes is None:
            return None
        start, stop = int(axes[0] == 0), len(axes) - (axes[-1] == len(axes) - 1)
        moved = shape[start:stop]
        indices = np.arange(math.prod(moved)).reshape(moved)
        indices = indices.transpose([axis - start for axis in axes[start:stop]]).ravel()
        view = View((math.prod(shape[:start]), len(indices), math.prod(shape[stop:])))
        array, out = self.view(call.operands[0], view), self.view(call.result, view)
        return f"{array}.take({self.constant(indices)}, 1, {out}, 'clip')"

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
