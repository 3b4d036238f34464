"""Solving the normal equations of one node."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

# Each solve is pulled this weakly towards the old array. So a rank that is too high leaves some
# directions where they were, and no update raises the loss.
_DAMPING = 1e-12
_LEAST_DIAGONAL = 1e-10
_TINY = 1e-290


def solve(gram: np.ndarray, rhs: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Solve `gram @ x = rhs` for a stack of positive semidefinite matrices.

    >>> solve(np.diag([2.0, 0.0])[None], np.array([[[6.0], [0.0]]]), np.ones((1, 2, 1))).ravel()
    array([3., 1.])
    """
    damped = gram.copy()
    diagonal = damped.reshape(len(gram), -1)[:, :: gram.shape[-1] + 1]
    damping = _DAMPING * _weights(diagonal)
    diagonal += damping
    return np.linalg.solve(damped, rhs + damping[..., None] * old)


def solve_kronecker(grams: Sequence[np.ndarray], rhs: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Like `solve`, for the Kronecker product of several stacks, which is never formed."""
    if len(grams) == 1:
        return solve(grams[0], rhs, old)
    # Diagonalise every factor, so that the damping can act on the product's own spectrum.
    bases, spectrum = [], np.ones((1, 1))
    for gram in grams:
        scale = _weights(gram.diagonal(0, 1, 2))[..., None] ** -0.5
        values, vectors = np.linalg.eigh(scale * gram * scale.mT)
        bases.append(scale * vectors)
        spectrum = spectrum[:, :, None] * abs(values[:, None, :])
        spectrum = spectrum.reshape(len(spectrum), -1)
    step = _apply([basis.mT.conj() for basis in bases], rhs - _apply(grams, old))
    return old + _apply(bases, step / (spectrum[..., None] + _DAMPING))


def _weights(diagonal: np.ndarray) -> np.ndarray:
    """The scale of each unknown, kept above zero."""
    return diagonal.real + (_LEAST_DIAGONAL * abs(diagonal.sum()) / diagonal.size + _TINY)


def _apply(factors: Sequence[np.ndarray], x: np.ndarray) -> np.ndarray:
    """Multiply by a Kronecker product: each factor acts on the leading axis and moves it last."""
    count, _, columns = x.shape
    for factor in factors:
        x = x.reshape(count, factor.shape[-1], -1).mT @ factor.mT
    return x.reshape(count, columns, -1).mT
