"""The normal equations of one node, and their solution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tnlang.ir import Network

# Each solve is pulled this weakly towards the old array. So a rank that is too high leaves some
# directions where they were, and no update raises the loss.
_DAMPING = 1e-12
_LEAST_DIAGONAL = 1e-10
_TINY = 1e-290


class Layout:
    """A node's array as (blocks, unknowns, columns). Each block has a Gram matrix of its own."""

    def __init__(
        self, net: Network, name: str, blocks: Sequence[str], unknowns: Sequence[str]
    ) -> None:
        indices = net.node_by_name[name].indices
        order = [*blocks, *unknowns, *[i for i in indices if i not in blocks and i not in unknowns]]
        self._permutation = [indices.index(index) for index in order]
        self._inverse = [order.index(index) for index in indices]
        self._permuted_shape = [net.extents[index] for index in order]
        self.links = tuple(unknowns)
        self.ranks = [net.extents[index] for index in unknowns]
        self.blocks = math.prod(self._permuted_shape[: len(blocks)])
        self.unknowns = math.prod(self.ranks)
        self.size = math.prod(self._permuted_shape)

    def fold(self, array: np.ndarray) -> np.ndarray:
        return array.transpose(self._permutation).reshape(self.blocks, self.unknowns, -1)

    def unfold(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(array.reshape(self._permuted_shape).transpose(self._inverse), order="C")


class Equations(NamedTuple):
    """`gram @ x = rhs` for a folded array x, with `gram` the Kronecker product of `factors`."""

    layout: Layout
    factors: list[np.ndarray]
    rhs: np.ndarray

    def solve(
        self, old: np.ndarray, ridge: float = 0.0, centre: np.ndarray | None = None
    ) -> np.ndarray:
        """The best folded array, with `ridge` times its squared distance from `centre` or 0."""
        rhs = self.rhs if centre is None else self.rhs + ridge * centre
        if len(self.factors) > 1:
            gradient = rhs - apply_factors(self.factors, old)
            return old + inverse(self.factors, ridge)(gradient - ridge * old if ridge else gradient)
        gram, damping = damped(self.factors[0], ridge)
        rhs = rhs + damping * old
        if old.shape[2] > 2 * old.shape[1]:  # for many columns, a product beats triangular solves
            return old + np.linalg.inv(gram) @ (rhs - gram @ old)
        return np.linalg.solve(gram, rhs)

    def gain(self, x: np.ndarray) -> float:
        """How much less the squared residual is with the folded array x than with zeros."""
        return np.vdot(x, 2 * self.rhs - apply_factors(self.factors, x)).real


def damped(gram: np.ndarray, ridge: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Semidefinite matrices made definite, and the damping that their diagonals got for that."""
    gram = gram.copy()
    diagonal = gram.reshape(len(gram), -1)[:, :: gram.shape[-1] + 1]
    damping = _DAMPING * scales_of_unknowns(diagonal)
    diagonal += damping + ridge if ridge else damping
    return gram, damping[..., None]


def inverse(grams: Sequence[np.ndarray], ridge: float) -> Callable[[np.ndarray], np.ndarray]:
    """The inverse of a Kronecker product plus a ridge, damped, as a function of folded arrays."""
    # Diagonalise every factor, so that the damping can act on the product's own spectrum.
    bases, spectrum = [], np.ones((1, 1))
    for gram in grams:
        # A unit diagonal keeps small directions accurate, but a ridge needs orthogonal bases.
        # An unknown that nothing reads gets no step, or it would get rounding over damping.
        diagonal = gram.diagonal(0, 1, 2)
        scale = (
            np.ones((1, 1))
            if ridge
            else ((diagonal != 0) / scales_of_unknowns(diagonal) ** 0.5)[..., None]
        )
        values, vectors = np.linalg.eigh(scale * gram * scale.mT)
        bases.append(scale * vectors)
        spectrum = spectrum[:, :, None] * abs(values[:, None, :])
        spectrum = spectrum.reshape(len(spectrum), -1)
    adjoints = [basis.mT.conj() for basis in bases]
    spectrum = spectrum[..., None] + (ridge + _DAMPING * (spectrum.mean() if ridge else 1))
    return lambda folded: apply_factors(bases, apply_factors(adjoints, folded) / spectrum)


def scales_of_unknowns(diagonal: np.ndarray) -> np.ndarray:
    """The scale of each unknown, kept above zero."""
    total = abs(np.add.reduce(diagonal, None).item())
    return diagonal.real + (_LEAST_DIAGONAL * total / diagonal.size + _TINY)


def apply_factors(factors: Sequence[np.ndarray], x: np.ndarray) -> np.ndarray:
    """Multiply by a Kronecker product: each factor acts on the leading axis and moves it last."""
    if len(factors) == 1:
        return factors[0] @ x
    count, _, columns = x.shape
    for factor in factors:
        x = x.reshape(count, factor.shape[-1], -1).mT @ factor.mT
    return x.reshape(count, columns, -1).mT
