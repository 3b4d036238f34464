"""A network with its arrays, and views of those arrays as matrices."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tnlang.ir import Network

# Runs of indices. An array is unfolded to have one axis for each run.
Groups = Sequence[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model that the search looks at. Its error is infinite until it has been fitted."""

    net: Network
    arrays: dict[str, np.ndarray]
    change: str = ""
    error: float = math.inf
    held_out_error: float | None = None

    @cached_property
    def parameters(self) -> int:
        return sum(array.size for array in self.arrays.values())

    def unfolded(self, node: str, groups: Groups) -> np.ndarray:
        return unfold(self.net, node, self.arrays[node], groups)


def size_of(net: Network, indices: Iterable[str]) -> int:
    return math.prod([net.extents[index] for index in indices])


def unfold(net: Network, node: str, array: np.ndarray, groups: Groups) -> np.ndarray:
    """An array of the node's shape, rearranged to have an axis for each group of its indices."""
    indices = net.node_by_name[node].indices
    order = [indices.index(index) for group in groups for index in group]
    separate = array.reshape([net.extents[index] for index in indices])
    return separate.transpose(order).reshape([size_of(net, group) for group in groups])


def fold(net: Network, node: str, array: np.ndarray, groups: Groups) -> np.ndarray:
    """The inverse of `unfold`."""
    target = net.node_by_name[node]
    listed = [index for group in groups for index in group]
    separate = array.reshape([net.extents[index] for index in listed])
    ordered = separate.transpose([listed.index(index) for index in target.indices])
    return np.asarray(ordered.reshape(net.shape_of(target.axes)), order="C")


def others(net: Network, node: str, excluded: Sequence[str]) -> tuple[str, ...]:
    """The node's indices but for some."""
    return tuple([index for index in net.node_by_name[node].indices if index not in excluded])


def common(net: Network, first: str, second: str) -> tuple[str, ...]:
    """The indices that two nodes both hold."""
    held = net.node_by_name[second].indices
    return tuple([index for index in net.node_by_name[first].indices if index in held])


def is_leg(net: Network, index: str) -> bool:
    return net.index_by_name[index].kind == "leg"
