"""The arrays of nodes that are not inputs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnlang.errors import LimitError
from tnlang.ir import Computed, Fill, Identity, Network, Node, Random, Table, evaluate, is_complex
from tnlang.memory import check_room
from tnlang.runtime.draws import draw
from tnlang.runtime.formulas import formula_array

_DRAWN_AT_ONCE = 2**15


def constant_bytes(net: Network, node: Node) -> int:
    return math.prod(net.shape_of(node.axes)) * (16 if is_complex(node.content) else 8)


def constant_array(net: Network, node: Node) -> NDArray[Any]:
    """The float64 or complex128 array of a constant or random node."""
    shape = net.shape_of(node.axes)
    check_room(f"node '{node.name}'", constant_bytes(net, node))
    match node.content:
        case Fill(value):
            return np.full(shape, _floats(node, value))
        case Table(values):
            return _floats(node, values).reshape(shape)
        case Computed():
            return formula_array(net, node)
        case Identity():
            array = np.zeros(shape)
            array[(np.arange(min(shape, default=1)),) * len(shape)] = 1
            return array
        case Random(law, deviation, seed):
            array = draw(law, seed, node.name, shape)
            array *= evaluate(deviation, net.size_values)
            return array
    raise TypeError(f"node '{node.name}' has no array of its own")


def _floats(node: Node, values: Any) -> NDArray[Any]:
    array = np.array(values)
    try:
        return array if array.dtype.kind in "fc" else array.astype(float)
    except OverflowError:
        raise LimitError(f"node '{node.name}' holds an integer too large for a float") from None


@dataclass(frozen=True)
class Stream:
    """A random node too large to hold, which draws whatever block is cut from it."""

    name: str
    law: Random
    deviation: float
    node_shape: tuple[int, ...]
    shape: tuple[int, ...]  # the same entries, with an axis for each label
    dtype: str

    def __getitem__(self, window: tuple[slice, ...]) -> NDArray[Any]:
        ranges = [range(size)[cut] for size, cut in zip(self.shape, window, strict=True)]
        block = np.empty([len(positions) for positions in ranges], self.dtype)
        # Entries are consecutive from the last axis that is cut onwards.
        last = max((n for n, size in enumerate(self.shape) if len(ranges[n]) < size), default=0)
        strides = [math.prod(self.shape[n + 1 :]) for n in range(last + 1)]
        rows = block.reshape(-1, math.prod(block.shape[last:]))
        for row, at in zip(rows, product(*ranges[:last], ranges[last][:1]), strict=True):
            start = sum(position * stride for position, stride in zip(at, strides, strict=True))
            for offset in range(0, len(row), _DRAWN_AT_ONCE):
                part = row[offset : offset + _DRAWN_AT_ONCE]
                first = start + offset
                law, seed = self.law.law, self.law.seed
                part[...] = draw(law, seed, self.name, self.node_shape, first, first + len(part))
        block *= self.deviation
        return block
