"""Starts from the leading singular vectors of the data's unfoldings."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.model.tensor import Arrays, squared_norm

_OVERSAMPLING = 4


def own_legs(net: Network, name: str) -> list[str]:
    """The legs that touch this node and no other."""
    indices = net.node_by_name[name].indices
    return [i for i in indices if net.index_by_name[i].kind == "leg" and len(net.ends[i]) == 1]


def unfolding(tensor: np.ndarray, indices: Sequence[str], rows: Sequence[str]) -> np.ndarray:
    """A tensor with an axis for each index, as a matrix with some of them along its rows."""
    first = [indices.index(index) for index in rows]
    order = first + [axis for axis in range(len(indices)) if axis not in first]
    return tensor.transpose(order).reshape(math.prod([tensor.shape[axis] for axis in first]), -1)


def peel(net: Network, tensor: np.ndarray, rng: np.random.Generator) -> tuple[Arrays, float]:
    """Split a plain tree off a tensor, leaf by leaf, by truncated SVDs. Returns the error too."""
    held = legs_of(net)
    rest = tensor.reshape([net.extents[leg] for leg in held])
    waiting = {node.name: node.indices for node in net.nodes}
    arrays = {}

    def sizes(indices: list[str]) -> list[int]:
        return [net.extents[index] for index in indices]

    def priority(name: str) -> tuple[bool, float]:
        """Leaves come first, and among them the one that shrinks the rest most."""
        known = [index for index in waiting[name] if index in held]
        bonds = [index for index in waiting[name] if index not in held]
        return len(bonds) > 1, math.prod(sizes(bonds)) / math.prod(sizes(known))

    while waiting:
        name = min(waiting, key=priority)
        indices = waiting.pop(name)
        known = [index for index in held if index in indices]
        bonds = [index for index in indices if index not in held]
        matrix = unfolding(rest, held, known)
        if waiting:
            rank = math.prod(sizes(bonds))
            matrix, rest = leading_part(matrix, rank, rng, iterations=2)
            if excess := rank - len(rest):
                matrix = np.pad(matrix, [(0, 0), (0, excess)])
                rest = np.pad(rest, [(0, excess), (0, 0)])
            held = bonds + [index for index in held if index not in indices]
            rest = rest.reshape(sizes(held))
        arrays[name] = unfolding(matrix.reshape(sizes(known + bonds)), known + bonds, indices)
        arrays[name] = arrays[name].reshape(sizes(list(indices)))
    return arrays, math.sqrt(max(squared_norm(tensor) - squared_norm(rest), 0))


def leading_part(
    matrix: np.ndarray, rank: int, rng: np.random.Generator, iterations: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `rank` left singular vectors, and the coefficients of the columns along them."""
    rows, columns = matrix.shape
    width = rank + max(_OVERSAMPLING, (iterations - 1) * rank // 3)
    if rows > 3 * width and columns > width:
        # Few vectors of many come from subspace iteration, begun on a sample of columns.
        sample = matrix[:, rng.choice(columns, min(columns, 8 * width), replace=False)]
        basis = sample @ (sample.conj().T @ rng.standard_normal((rows, width)))
        basis = np.linalg.qr(basis).Q
        for _ in range(iterations):
            basis = np.linalg.qr(matrix @ (basis.conj().T @ matrix).conj().T).Q
    elif rows > columns:
        basis = np.linalg.qr(matrix).Q
    else:
        basis = leading_vectors(matrix, rank)
        return basis, basis.conj().T @ matrix
    coefficients = basis.conj().T @ matrix
    rotation = leading_vectors(coefficients, rank)
    return basis @ rotation, rotation.conj().T @ coefficients


def leading_vectors(wide: np.ndarray, count: int) -> np.ndarray:
    return np.linalg.eigh(wide @ wide.conj().T).eigenvectors[:, ::-1][:, :count].copy()
