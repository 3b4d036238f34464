"""The one value type for a network with its arrays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tnlang.ir import Index, Network, Node

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A network whose sizes are all known, and an array for each input. Nothing writes to them."""

    network: Network
    arrays: Arrays

    @property
    def shape(self) -> tuple[int, ...]:
        return self.network.shape

    @property
    def parameters(self) -> int:
        return sum([array.size for array in self.arrays.values()])


def dense_tensor(name: str, array: np.ndarray) -> Tensor:
    """An array as a network of one node."""
    return Tensor(one_node(name, tuple(array.shape)), {name: array})


@lru_cache(maxsize=64)
def one_node(name: str, shape: tuple[int, ...]) -> Network:
    legs = tuple([Index(f"axis[{n}]", "leg", size) for n, size in enumerate(shape)])
    axes = tuple([(leg.name,) for leg in legs])
    return Network((), legs, (Node(name, axes),), axes)


def copied(tensor: Tensor) -> Tensor:
    return Tensor(tensor.network, {name: array.copy() for name, array in tensor.arrays.items()})


def in_double(tensor: Tensor) -> Tensor:
    """With any arrays of single precision made double."""
    return Tensor(tensor.network, {name: as_double(a) for name, a in tensor.arrays.items()})


def as_double(array: np.ndarray) -> np.ndarray:
    return array if array.dtype.char in "dD" else array.astype(np.promote_types(array.dtype, float))


def squared_norm(array: np.ndarray) -> float:
    return float(np.vdot(array, array).real)


def unit_of(array: np.ndarray) -> float:
    """The array's norm, at any scale; 1 for zeros, whose errors are absolute."""
    if 1e-200 < (squared := squared_norm(array)) < 1e200:
        return math.sqrt(squared)
    largest = float(abs(array).max())
    return largest * math.sqrt(squared_norm(array / largest)) if largest else 1.0
