"""How much a change to a node's array changes the whole tensor.

A node's Gram matrix G turns a change x into its squared effect, x* G x. With G = L L*, the
whitened change L* x has that effect as its plain norm, so that a singular value decomposition
finds what matters most. Where only some of a node's indices are whitened, the others are traced
out of G: exact on trees, and a guide on networks with loops.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tnlang.model.environments import gram_factors
from tnlang.model.simple_form import simple_form
from tnlang.model.tensor import Tensor
from tnlang.runtime import Memo

_LEAST_DAMPING = 1e-11


class Whitening:
    """The map L* on the rows of a stack of matrices, whose rows run over `indices`."""

    def __init__(
        self, indices: Sequence[str], grams: Sequence[np.ndarray], damping: float, scale: float
    ) -> None:
        self.indices = tuple(indices)
        # The squared effect of a whitened change of norm 1.
        self.scale = scale
        self._roots = [_root(gram, damping) for gram in grams]

    def apply(self, matrices: np.ndarray) -> np.ndarray:
        return _multiply([root.T.conj() for root in self._roots], matrices)

    def undo(self, matrices: np.ndarray) -> np.ndarray:
        return _multiply([inverse.T.conj() for inverse in self._inverses], matrices)

    def apply_to_gradient(self, matrices: np.ndarray) -> np.ndarray:
        return _multiply(self._inverses, matrices)

    @cached_property
    def _inverses(self) -> list[np.ndarray]:
        return [np.linalg.inv(root) for root in self._roots]


class Metric:
    """The whitenings of one model's nodes, each computed when first asked for."""

    def __init__(self, tensor: Tensor, damping: float = _LEAST_DAMPING) -> None:
        self.tensor, self._damping = tensor, damping
        self._memo = Memo()
        self._grams: dict[str, list[tuple[tuple[str, ...], np.ndarray]]] = {}
        self._whitenings: dict[tuple[str, tuple[str, ...]], Whitening] = {}

    def whitening(self, node: str, indices: Sequence[str]) -> Whitening:
        """Whiten some of a node's indices. The result lists them in the order that it needs."""
        key = (node, tuple(indices))
        if key not in self._whitenings:
            self._whitenings[key] = self._build(node, indices)
        return self._whitenings[key]

    def _build(self, node: str, indices: Sequence[str]) -> Whitening:
        if node not in self._grams:
            self._grams[node] = gram_factors(self.tensor, node, self._memo)
        # The simple form also names the second axis of a repeated index.
        extents = simple_form(self.tensor.network).network.extents
        whitened: list[str] = []
        grams = []
        for links, gram in self._grams[node]:
            if kept := [axis for axis, link in enumerate(links) if link in indices]:
                whitened += [links[axis] for axis in kept]
                grams.append(_partial_trace(gram, [extents[link] for link in links], kept))
        trace = math.prod([gram.trace().real for _, gram in self._grams[node]])
        order = whitened + [index for index in indices if index not in whitened]
        return Whitening(order, grams, self._damping, trace / math.prod(map(len, grams)))


def _partial_trace(gram: np.ndarray, shape: list[int], kept: list[int]) -> np.ndarray:
    order = kept + [axis for axis in range(len(shape)) if axis not in kept]
    size = math.prod([shape[axis] for axis in kept])
    blocks = gram.reshape(shape * 2).transpose(order + [axis + len(shape) for axis in order])
    return blocks.reshape(size, len(gram) // size, size, -1).trace(axis1=1, axis2=3)


def _root(gram: np.ndarray, damping: float) -> np.ndarray:
    """A factor L of the matrix scaled to a mean eigenvalue of 1, damped to be invertible."""
    scale = gram.trace().real / len(gram)
    identity = np.eye(len(gram))
    if not scale > 0:
        return identity
    try:
        return np.linalg.cholesky(gram / scale + damping * identity)
    except np.linalg.LinAlgError:  # rounding has made it indefinite
        values, vectors = np.linalg.eigh(gram / scale)
        return vectors * np.sqrt(values.clip(min=damping))


def _multiply(factors: Sequence[np.ndarray], matrices: np.ndarray) -> np.ndarray:
    """Multiply each matrix by a Kronecker product, with the identity as its last factor."""
    shape, before = matrices.shape, len(matrices)
    for factor in factors:
        matrices = factor @ matrices.reshape(before, len(factor), -1)
        before *= len(factor)
    return matrices.reshape(shape)
