"""The QR and singular value decompositions, whole and truncated, at the least cost that is exact.

A Gram matrix is quicker than either, but resolves only the squares that are above its rounding.
It is used where what is thrown away is well above that.
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from tnlang.model.tensor import squared_norm

_OVERSAMPLING = 4
_LARGE_SIDE = 300
# A difference of squared norms that is this share of them has six digits left.
_LEAST_RESOLVED_SHARE = 1e-9
# A Gram matrix tells which directions hold less than this share of the squared norm.
_LEAST_GRAM_SHARE = 4e-15
# A column this close to the span of the others is in it, as far as QR's own rounding can tell.
_DEPENDENT = 2e-15
# Singular values are kept above this share of the largest, so that none is divided by zero.
_FLOOR = 1e-14
_PANEL = 8


class Split(NamedTuple):
    """A matrix is `basis @ coefficients`, but for a part whose squared norm is `lost`."""

    basis: np.ndarray
    coefficients: np.ndarray
    lost: float


def leading_part(
    matrix: np.ndarray,
    rank: int,
    rng: np.random.Generator,
    iterations: int = 1,
    square: float | None = None,
) -> Split:
    """Up to `rank` left singular vectors. `square` is the matrix's squared norm, if known."""
    rows, columns = matrix.shape
    width = rank + max(_OVERSAMPLING, (iterations - 1) * rank // 3)
    square = squared_norm(matrix) if square is None else square
    span, inside = None, matrix
    is_sampled = rows > 3 * width and columns > width
    if is_sampled:
        # Few vectors of many come from subspace iteration, begun on a sample of columns.
        sample = matrix[:, rng.choice(columns, min(columns, 8 * width), replace=False)]
        span = np.linalg.qr(sample @ (sample.conj().T @ rng.standard_normal((rows, width)))).Q
        for _ in range(iterations):
            span = np.linalg.qr(matrix @ (span.conj().T @ matrix).conj().T).Q
        inside = span.conj().T @ matrix
    elif rows > columns:
        span, inside = np.linalg.qr(matrix)
    squares, vectors = np.linalg.eigh(inside @ inside.conj().T)
    vectors, lost = vectors[:, : -rank - 1 : -1].copy(), square - squares[-rank:].sum()
    is_resolved = lost > _LEAST_RESOLVED_SHARE * square or (rank >= len(inside) and not is_sampled)
    if not is_resolved:
        if is_sampled:
            span = np.linalg.qr(matrix @ np.linalg.qr(inside.conj().T).Q).Q
            inside = span.conj().T @ matrix
        vectors = _singular_vectors(inside)[:, :rank]
    basis, coefficients = vectors if span is None else span @ vectors, vectors.conj().T @ inside
    if not is_resolved:
        return Split(basis, coefficients, squared_norm(basis @ coefficients - matrix))
    return Split(basis, coefficients, float(lost) if rank < len(inside) else 0.0)


def leading_vectors(matrices: np.ndarray, count: int) -> np.ndarray:
    """The first left singular vectors of each matrix in a stack."""
    rows, columns = matrices.shape[-2:]
    if _LARGE_SIDE <= rows <= columns:
        squares, vectors = np.linalg.eigh(matrices @ matrices.mT.conj())
        if (squares[..., -count] > _LEAST_RESOLVED_SHARE * squares[..., -1]).all():
            return vectors[..., : -count - 1 : -1]
    return _singular_vectors(matrices)[..., :count]


def _singular_vectors(matrices: np.ndarray) -> np.ndarray:
    if matrices.shape[-1] > 2 * matrices.shape[-2]:
        matrices = triangular_factor(matrices.mT).mT  # the same vectors, from a square matrix
    return np.linalg.svd(matrices, full_matrices=False).U


def triangular_factor(matrices: np.ndarray) -> np.ndarray:
    """The R of each matrix's QR decomposition."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def balanced_pair(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """Stacks with the same `first @ second.mT`, and orthogonal columns of like, falling norms."""
    (q_first, r_first), (q_second, r_second) = np.linalg.qr(first), np.linalg.qr(second)
    u, values, vh = np.linalg.svd(r_first @ r_second.mT, full_matrices=False)
    roots = np.sqrt(np.maximum(values, _FLOOR * values.max()))[..., None, :]
    return [q_first @ (u * roots), q_second @ (vh.mT * roots)]


def row_factor(matrix: np.ndarray) -> np.ndarray:
    """F with `matrix = Q @ F` for orthonormal Q, and as few rows as rounding allows."""
    rows, columns = matrix.shape
    if rows > columns:
        packed = _lapack("geqrt", matrix.dtype)(min(_PANEL, columns), matrix)[0]
        matrix = packed[:columns] * _upper(columns, columns)
    # Each column is judged by its own size: a small one may meet a large partner.
    sizes = abs(matrix).max(axis=0)
    if rows > columns and (abs(matrix.diagonal()) > 1e3 * _DEPENDENT * sizes).all():
        return matrix
    sizes[sizes == 0] = 1
    packed, pivots, *_ = _lapack("geqp3", matrix.dtype)(matrix / sizes)
    rank = max(1, int(np.count_nonzero(abs(packed.diagonal()) > _DEPENDENT)))
    return (packed[:rank] * _upper(rank, columns)).take(pivots.argsort(), 1) * sizes


def orthonormal(matrix: np.ndarray) -> np.ndarray:
    """The Q of a matrix that is no wider than it is tall."""
    rows, columns = matrix.shape
    packed, panels, _ = _lapack("geqrt", matrix.dtype)(min(2 * _PANEL, columns), matrix)
    start = np.eye(rows, columns, dtype=matrix.dtype, order="F")
    return np.asarray(_lapack("gemqrt", matrix.dtype)(packed, panels, start, overwrite_c=True)[0])


def truncated_basis(matrix: np.ndarray, share: float, most: int) -> tuple[np.ndarray, float]:
    """The fewest orthonormal columns, up to `most`, that lose at most a share of the squared norm.

    The share that they do lose is returned too.
    """
    is_tall = matrix.shape[0] > matrix.shape[1]
    tall = matrix if is_tall else matrix.conj().T
    side, gram = tall.shape[1], tall.conj().T @ tall
    total = float(gram.trace().real) or 1.0
    if side <= most and _is_above(gram, (share + side * _LEAST_GRAM_SHARE) * total):
        return orthonormal(matrix) if is_tall else np.eye(side, dtype=matrix.dtype), 0.0
    rank = 0
    if share > _LEAST_GRAM_SHARE or side > most:
        squares, vectors = np.linalg.eigh(gram)
        if squares[-1 - min(most, side - 1)] > _LEAST_RESOLVED_SHARE * total * (side > most) > 0:
            rank = _rank(squares, share * total, most)
        elif share > _LEAST_GRAM_SHARE:
            turned = tall @ vectors  # its columns' norms hold, however the eigenvalues were rounded
            rank = _rank(np.vecdot(turned.T, turned.T).real, share * total, most)
        vectors = vectors[:, ::-1]
    if not rank:
        factor = row_factor(tall) if len(tall) > 1.5 * side else tall
        _, values, adjoint = np.linalg.svd(factor, full_matrices=False)
        rank, vectors = _rank(values[::-1] ** 2, share * total, most), adjoint.conj().T
    basis = orthonormal(matrix @ vectors[:, :rank]) if is_tall else vectors[:, :rank]
    return basis, squared_norm(basis @ (basis.conj().T @ matrix) - matrix) / total


def _rank(rising: np.ndarray, allowed: float, most: int) -> int:
    dropped = int(rising.cumsum().searchsorted(allowed, "right"))
    return max(1, min(len(rising) - dropped, most))


def _is_above(gram: np.ndarray, level: float) -> bool:
    """Whether every eigenvalue is, which Cholesky tells far sooner than they can be found."""
    lowered = gram.copy()
    lowered.reshape(-1)[:: len(gram) + 1] -= level
    return not _lapack("potrf", gram.dtype)(lowered.T, clean=False, overwrite_a=True)[1]


@cache
def _lapack(name: str, dtype: np.dtype) -> Any:
    """NumPy has no blocked or pivoted QR, and its checks cost more than a small matrix does."""
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


@lru_cache(maxsize=256)
def _upper(rows: int, columns: int) -> np.ndarray:
    return np.tri(columns, rows, dtype=bool).T
