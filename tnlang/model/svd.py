"""The QR and singular value decompositions, whole and truncated, at the least cost that is exact.

A Gram matrix is quicker than either, but resolves only the squares that are above its rounding.
It is used where what is thrown away is well above that.
"""

from __future__ import annotations

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tnlang.model.lapack import lapack
from tnlang.model.tensor import squared_norm

_OVERSAMPLING = 4
# Subspace iteration has settled once a step leaves this share of what the span lost before.
_SETTLED, _MOST_ITERATIONS, _NOISE = 0.85, 4, 1e-9
_LARGE_SIDE = 300
# A difference of squared norms that is this share of them has six digits left.
_LEAST_RESOLVED_SHARE = 1e-10
# A Gram matrix tells which directions hold less than this share of the squared norm.
_LEAST_GRAM_SHARE = 4e-15
# Its eigenvectors lose a share far below this, divided by the least share that they keep.
_GRAM_BLUR = 1e-29
# A column this close to the span of the others is in it, as far as QR's own rounding can tell.
_DEPENDENT = 2e-15
# Singular values are kept above this share of the largest, so that none is divided by zero.
_FLOOR = 1e-14
# With columns of norm 1, the least squared singular values at which Cholesky serves for QR: with
# eight digits left, and with all but two.
_LEAST_ROUGH_SQUARE, _LEAST_EXACT_SQUARE = 1e-8, 0.01
_TINY = 1e-290
_FEW_NUMBERS, _PANEL = 5000, 8


class Split(NamedTuple):
    """A matrix is `basis @ coefficients`, but for a part whose squared norm is `lost`."""

    basis: np.ndarray
    coefficients: np.ndarray
    lost: float


def leading_part(
    matrix: np.ndarray,
    rank: int,
    rng: np.random.Generator,
    square: float | None = None,
) -> Split:
    """Up to `rank` left singular vectors. `square` is the matrix's squared norm, if known."""
    rows, columns = matrix.shape
    width = rank + max(_OVERSAMPLING, rank // 3)
    square = squared_norm(matrix) if square is None else square
    span, inside = None, matrix
    is_sampled = rows > 3 * width and columns > width
    if is_sampled:
        span, inside, _ = leading_span(matrix, width, rng, square)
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


def leading_span(matrix: np.ndarray, width: int, rng: np.random.Generator, square: float) -> Split:
    """Orthonormal columns near the leading left singular vectors, by subspace iteration.

    It begins on a sample of columns, with a little noise for directions that the sample lacks.
    """
    rows, columns = matrix.shape
    sample = matrix[:, rng.choice(columns, min(columns, 8 * width), replace=False)]
    draws = rng.standard_normal((rows, width))
    begun = sample @ (sample.conj().T @ draws)
    span = np.linalg.qr(begun + _NOISE * (abs(begun).max() or 1) * draws).Q
    lost = square - squared_norm(inside := span.conj().T @ matrix)
    for _ in range(_MOST_ITERATIONS):
        span, before = np.linalg.qr(matrix @ inside.conj().T).Q, lost
        lost = square - squared_norm(inside := span.conj().T @ matrix)
        if lost > _SETTLED * before or lost < _LEAST_RESOLVED_SHARE * square:
            break
    return Split(span, inside, lost)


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


def rough_row_factor(matrix: np.ndarray) -> np.ndarray | None:
    """`row_factor` to eight digits, from the Gram matrix; or None if that has not got them."""
    return _cholesky(matrix.conj().T @ matrix, _LEAST_ROUGH_SQUARE)


def row_factor(matrix: np.ndarray) -> np.ndarray:
    """F with `|F @ v| = |matrix @ v|` for every v, and as few rows as rounding allows."""
    rows, columns = matrix.shape
    is_large = rows > columns and matrix.size > _FEW_NUMBERS
    if is_large:
        packed = lapack("geqrt", matrix.dtype)(min(_PANEL, columns), matrix)[0]
        matrix = packed[:columns] * _upper(columns, columns)
    # Each column is judged by its own size: a small one may meet a large partner.
    sizes = np.maximum.reduce(abs(matrix), initial=_TINY)
    matrix = matrix / sizes
    if is_large:
        rank = int(np.count_nonzero(abs(matrix.diagonal()) > 1e3 * _DEPENDENT))
        if rank and abs(matrix[rank:]).max(initial=0) < _DEPENDENT:
            return matrix[:rank] * sizes
    packed, pivots, *_ = lapack("geqp3", matrix.dtype)(matrix)
    pivoted = abs(packed.diagonal())
    rank = max(1, int(np.count_nonzero(pivoted > _DEPENDENT * pivoted[0])))
    return (packed[:rank] * _upper(rank, columns)).take(pivots.argsort(), 1) * sizes


def orthonormal(matrix: np.ndarray, gram: np.ndarray | None = None) -> np.ndarray:
    """The Q of a matrix that is no wider than it is tall, whose Gram matrix may be at hand."""
    if matrix.size <= _FEW_NUMBERS / 2:
        packed, scales, *_ = lapack("geqrf", matrix.dtype)(matrix)
        return np.asarray(lapack("orgqr", matrix.dtype)(packed, scales, overwrite_a=True)[0])
    factor = _cholesky(matrix.conj().T @ matrix if gram is None else gram, _LEAST_EXACT_SQUARE)
    if factor is not None:
        return np.asarray(matrix @ lapack("trtri", factor.dtype)(factor, overwrite_c=True)[0])
    rows, columns = matrix.shape
    packed, panels, _ = lapack("geqrt", matrix.dtype)(min(2 * _PANEL, columns), matrix)
    start = np.eye(rows, columns, dtype=matrix.dtype, order="F")
    return np.asarray(lapack("gemqrt", matrix.dtype)(packed, panels, start, overwrite_c=True)[0])


def truncated_basis(matrix: np.ndarray, share: float, most: int) -> tuple[np.ndarray, float]:
    """The fewest orthonormal columns, up to `most`, that lose at most a share of the squared norm.

    The share that they do lose is returned too.
    """
    is_tall = matrix.shape[0] > matrix.shape[1]
    tall = matrix if is_tall else matrix.conj().T
    side, gram = tall.shape[1], tall.conj().T @ tall
    total = sum(diagonal := gram.diagonal().real.tolist()) or 1.0
    level = (share + side * _LEAST_GRAM_SHARE) * total
    if side <= most and min(diagonal) > level and _is_above(gram, level):
        return orthonormal(matrix, gram) if is_tall else np.eye(side, dtype=matrix.dtype), 0.0
    if share > _LEAST_GRAM_SHARE or side > most:
        squares, vectors = _eigenpairs(gram)
        cut, lost = _cut(squares, share, most, total)
        if lost > _LEAST_RESOLVED_SHARE:
            kept = vectors[:, : cut - 1 : -1]
            return matrix @ (kept / squares[: cut - 1 : -1] ** 0.5) if is_tall else kept, lost
        sure = lost if lost > _LEAST_GRAM_SHARE else 1e-25  # as good as nothing
        if share > _LEAST_GRAM_SHARE or squares[-most] * sure > _GRAM_BLUR * total:
            # The norms of these rows hold, however the eigenvalues were rounded.
            turned = vectors.T @ tall.T
            cut, lost = _cut(np.vecdot(turned, turned).real, share, most, total)
            if not is_tall:
                return vectors[:, cut:], lost
            basis, rest = orthonormal(turned[cut:].T), turned[:cut]
            return basis, squared_norm(rest - rest @ basis.conj() @ basis.T) / total
    factor = row_factor(tall) if len(tall) > 1.5 * side else tall
    _, values, adjoint = np.linalg.svd(factor, full_matrices=False)
    cut, lost = _cut(values[::-1] ** 2, share, most, total)
    kept = adjoint[: len(values) - cut].conj().T
    return orthonormal(matrix @ kept) if is_tall else kept, lost


def _eigenpairs(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Threads only slow a small matrix down, and NumPy's cannot be turned off for one call."""
    if len(gram) < _LARGE_SIDE:
        values, vectors, failed = lapack(
            "heevd" if gram.dtype.kind == "c" else "syevd", gram.dtype
        )(gram, lower=True)
        if not failed:
            return values, vectors
    return np.linalg.eigh(gram)


def _cut(rising: np.ndarray, share: float, most: int, total: float) -> tuple[int, float]:
    """How many squared singular values go, and their share of the total."""
    sums = [0.0, *accumulate(rising.tolist())]
    count = min(max(bisect_right(sums, share * total) - 1, len(rising) - most), len(rising) - 1)
    return count, sums[count] / total


def _cholesky(gram: np.ndarray, least: float) -> np.ndarray | None:
    """The upper factor, if with columns of norm 1 no squared singular value is below `least`."""
    if not _is_above(gram, least * gram.diagonal() + _TINY):
        return None
    return np.asarray(lapack("potrf", gram.dtype)(gram)[0])


def _is_above(gram: np.ndarray, level: float | np.ndarray) -> bool:
    """Whether every eigenvalue is, which Cholesky tells far sooner than they can be found."""
    lowered = gram.copy()
    diagonal = lowered.ravel()[:: len(gram) + 1]
    diagonal -= level
    return not lapack("potrf", gram.dtype)(lowered.T, clean=False, overwrite_a=True)[1]


@lru_cache(maxsize=256)
def _upper(rows: int, columns: int) -> np.ndarray:
    return np.tri(columns, rows, dtype=bool).T
