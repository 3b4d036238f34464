"""Networks compiled for inner loops: cheap to make, unchecked, and able to share their work."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from tnlang.ir import Input, Network
from tnlang.planning.contraction import Contraction, lower
from tnlang.planning.plan import Plan
from tnlang.planning.planner import quick_plan
from tnlang.runtime.calls import Call, Operation, to_call
from tnlang.runtime.constants import constant_array
from tnlang.runtime.interpreter import Array, apply
from tnlang.runtime.job import SURELY_AVAILABLE, Options, default_limit
from tnlang.runtime.program import Program


class Memo:
    """Partial results that kernels share. Arrays count as equal only if they are one object."""

    def __init__(self) -> None:
        # Each entry holds on to what its key names, so that their ids are not reused.
        self.results: dict[tuple[Any, ...], tuple[Array, list[Any]]] = {}

    def keep(self, arrays: Mapping[str, Array] | Iterable[Array]) -> None:
        """Forget whatever depends on arrays other than these."""
        alive = set(map(id, arrays.values() if isinstance(arrays, Mapping) else arrays))
        for key, (result, _) in list(self.results.items()):
            if alive.issuperset(key[1:]):
                alive.add(id(result))
            else:
                del self.results[key]

    def conjugate(self, array: Array) -> Array:
        key = ("conjugate", id(array))
        if key not in self.results:
            self.results[key] = array.conj(), [array]
        return self.results[key][0]


class Kernel:
    """Computes a network from arrays that are known to fit it. Never write to its result.

    One whose steps would not all fit in memory runs as a program: in slices, or not at all.
    """

    def __init__(self, net: Network, calls: int) -> None:
        lowered = lower(net)
        self._plan, self._calls, most_bytes = _compiled(lowered.contraction, calls)
        is_large = most_bytes > SURELY_AVAILABLE and most_bytes > default_limit()
        self._program = Program(net, Options(effort=calls)) if is_large else None
        self._shape = net.shape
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

    @property
    def time(self) -> float:
        """The time model's nanoseconds for one call."""
        return self._plan.time

    def __call__(self, arrays: Mapping[str, Array], memo: Memo | None = None) -> Array:
        if self._program:
            return self._program({name: arrays[name] for name in self._program.network.inputs})
        if self._constants:
            arrays = {**arrays, **self._constants}
        values = [arrays[name] for name in self._names]
        for slot in self._conjugated:
            if values[slot].dtype.kind == "c":
                values[slot] = memo.conjugate(values[slot]) if memo else np.conj(values[slot])
        for operation, slots, _ in self._calls:
            operands = [values[slot] for slot in slots]
            if memo is None:
                values.append(apply(operation, operands))
                for slot in slots:
                    values[slot] = None
                continue
            key = (id(operation), *map(id, operands))
            known = memo.results.get(key)
            if known is None:
                known = memo.results[key] = apply(operation, operands), [operation, *operands]
            values.append(known[0])
        return values[-1].reshape(self._shape)


def kernel(net: Network, calls: int = 20) -> Kernel:
    """Compile a network, whose sizes are all known, with the effort that so many calls repay."""
    return Kernel(net, calls)


@lru_cache(maxsize=8192)
def _compiled(contraction: Contraction, calls: int) -> tuple[Plan, list[Call], int]:
    """A plan, its calls, and the bytes of all their results if complex, as a memo holds them."""
    plan = quick_plan(contraction, calls)
    made = [to_call(contraction, step) for step in plan.steps]
    made = [Call(_interned(operation), reads, writes) for operation, reads, writes in made]
    return plan, made, 16 * sum([math.prod(call.operation.result.shape) for call in made])


@lru_cache(maxsize=2**16)
def _interned(operation: Operation) -> Operation:
    """One object for equal operations, which a memo can then look up by identity."""
    return operation
