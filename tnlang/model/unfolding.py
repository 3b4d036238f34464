"""A node's array seen as a matrix, or a stack of them, and back."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence

import numpy as np

from tnlang.ir import Network

# Runs of indices. An array is unfolded to have one axis for each run.
Groups = Sequence[Sequence[str]]


def size_of(net: Network, indices: Iterable[str]) -> int:
    return math.prod([net.extents[index] for index in indices])


def others(net: Network, node: str, excluded: Container[str]) -> tuple[str, ...]:
    """The node's indices but for some."""
    return tuple([index for index in net.node_by_name[node].indices if index not in excluded])


def common(net: Network, first: str, second: str) -> tuple[str, ...]:
    """The indices that two nodes both hold."""
    held = net.node_by_name[second].indices
    return tuple([index for index in net.node_by_name[first].indices if index in held])


def own_legs(net: Network, name: str) -> list[str]:
    """The legs that touch this node and no other."""
    indices = net.node_by_name[name].indices
    return [i for i in indices if net.index_by_name[i].kind == "leg" and len(net.ends[i]) == 1]


def unfolding(tensor: np.ndarray, indices: Sequence[str], rows: Sequence[str]) -> np.ndarray:
    """A tensor with an axis for each index, as a matrix with some of them along its rows."""
    first = [indices.index(index) for index in rows]
    order = first + [axis for axis in range(len(indices)) if axis not in first]
    return tensor.transpose(order).reshape(math.prod([tensor.shape[axis] for axis in first]), -1)


def unfold(net: Network, node: str, array: np.ndarray, groups: Groups) -> np.ndarray:
    """An array of the node's shape, rearranged to have an axis for each group of its indices."""
    indices = net.node_by_name[node].indices
    separate = array.reshape([net.extents[index] for index in indices])
    matrix = unfolding(separate, indices, [index for group in groups for index in group])
    return matrix.reshape([size_of(net, group) for group in groups])


def fold(net: Network, node: str, array: np.ndarray, groups: Groups) -> np.ndarray:
    """The inverse of `unfold`."""
    target, listed = net.node_by_name[node], [index for group in groups for index in group]
    separate = array.reshape([net.extents[index] for index in listed])
    ordered = unfolding(separate, listed, target.indices)
    return np.asarray(ordered.reshape(net.shape_of(target.axes)), order="C")
