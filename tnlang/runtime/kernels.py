"""Networks compiled for inner loops: cheap to make, unchecked, and able to share their work."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tnlang.backends.base import Array
from tnlang.backends.instructions import Instruction, to_call
from tnlang.backends.interpreter import Line, function_for, interpret
from tnlang.backends.libraries import NUMPY, Product
from tnlang.ir import Input, Network
from tnlang.memory import SURELY_AVAILABLE, default_limit
from tnlang.planning.contraction import Contraction, lower
from tnlang.planning.plan import Plan
from tnlang.planning.planner import quick_plan
from tnlang.runtime.constants import constant_array
from tnlang.runtime.program import Program
from tnlang.runtime.sized import Options


class Memo:
    """Partial results that kernels share. Arrays count as equal only if they are one object."""

    def __init__(self) -> None:
        # By a function and its operands' ids. An entry holds the operands, so no id is reused.
        self.results: dict[tuple[Any, int, int], tuple[Array, Any]] = {}
        # For whoever runs many kernels on one set of arrays, to spare looking each result up.
        self.notes: dict[object, Any] = {}

    def keep(self, arrays: Mapping[str, Array] | Iterable[Array]) -> None:
        """Forget whatever depends on arrays other than these."""
        alive = set(map(id, arrays.values() if isinstance(arrays, Mapping) else arrays))
        kept = {}
        for key, entry in self.results.items():
            if key[1] in alive and key[2] in alive:
                alive.add(id(entry[0]))
                kept[key] = entry
        self.results = kept

    def conjugate(self, array: Array) -> Array:
        values = [array, None]
        self.interpret([(_conjugate, 0, 0, 1, ())], values)
        return values[1]

    def interpret(self, lines: Sequence[Line], values: list[Array]) -> None:
        """As the interpreter does, but never the same thing twice."""
        results = self.results
        for function, first, second, result, _ in lines:
            left, right = values[first], values[second]
            key = function, id(left), id(right)
            entry = results.get(key)
            if entry is None:
                entry = results[key] = function(left, right), (left, right)
            values[result] = entry[0]


def _conjugate(array: Array, _: Array) -> Array:
    return array.conj()


class Kernel:
    """Computes a network from arrays that are known to fit it. Never write to its result.

    One whose steps would not all fit in memory runs as a program: in slices, or not at all.
    """

    def __init__(self, net: Network, calls: int) -> None:
        lowered = lower(net)
        self._plan, self._lines, most_bytes = _compiled(lowered.contraction, calls)
        is_large = most_bytes > SURELY_AVAILABLE and most_bytes > default_limit()
        self._program = Program(net, Options(effort=calls)) if is_large else None
        self._shape, self._blanks = net.shape, [None] * len(self._lines)
        self._names = [node.name for node, _ in lowered.sources]
        self._conjugated = [n for n, source in enumerate(lowered.sources) if source.conjugate]
        self._constants = {
            node.name: constant_array(lowered.network, node)
            for node, _ in lowered.sources
            if not (is_large or isinstance(node.content, Input))
        }

    @property
    def flops(self) -> int:
        return self._plan.flops

    def __call__(self, arrays: Mapping[str, Array], memo: Memo | None = None) -> Array:
        if self._program:
            return self._program({name: arrays[name] for name in self._program.network.inputs})
        if self._constants:
            arrays = {**arrays, **self._constants}
        return self.run(map(arrays.__getitem__, self._names), memo)

    def run(self, operands: Iterable[Array], memo: Memo | None = None) -> Array:
        """The same from an array for each node in turn, where all the nodes are inputs."""
        if self._program:
            shapes = self._program.network.inputs.items()
            return self(
                {n: a.reshape(shape) for (n, shape), a in zip(shapes, operands, strict=True)}
            )
        values: list[Array] = [*operands, *self._blanks]
        for slot in self._conjugated:
            if values[slot].dtype.kind == "c":
                values[slot] = memo.conjugate(values[slot]) if memo else np.conj(values[slot])
        (memo.interpret if memo else interpret)(self._lines, values)
        return values[-1].reshape(self._shape)


def kernel(net: Network, calls: int = 20) -> Kernel:
    """Compile a network, whose sizes are all known, with the effort that so many calls repay."""
    return Kernel(net, calls)


@lru_cache(maxsize=8192)
def _compiled(contraction: Contraction, calls: int) -> tuple[Plan, list[Line], int]:
    """A plan, its lines, and the bytes of all their results if complex, as a memo holds them."""
    plan, elements = quick_plan(contraction, calls), 0
    lines: list[Line] = []
    for step in plan.steps:
        instruction, slots, result = to_call(contraction, step)
        lines.append((_function(instruction), slots[0], slots[-1], result, slots))
        elements += math.prod(instruction.result.shape)
    return plan, lines, 16 * elements


@lru_cache(maxsize=2**16)
def _function(instruction: Instruction) -> Product:
    """One function for equal instructions, by which a memo then knows them."""
    return function_for(instruction, NUMPY)
