"""The singular values of a tensor's unfoldings. A cut is a bit mask of the axes on one side."""

from __future__ import annotations

import math

import numpy as np

from tnlang.fitting.stopping import check_time

# Squared singular values from a Gram matrix are noise below this share of their sum.
_GRAM_NOISE = 1e-14
# A sample of columns stands for an unfolding that has this many times as many.
_SAMPLE_ENTRIES, _SAMPLE_WIDTH, _LEAST_SAVING = 1 << 17, 32, 8


def tails(matrices: np.ndarray, accuracy: float) -> np.ndarray:
    """For each rank from 0 up, the squared error of the best approximation of a stack of matrices.

    >>> tails(np.diag([3.0, 2.0, 1.0])[None], 0.1)
    array([14.,  5.,  1.,  0.])
    """
    if matrices.shape[-2] > matrices.shape[-1]:
        matrices = matrices.mT
    if accuracy**2 > 10 * _GRAM_NOISE:
        squares = np.linalg.eigvalsh(matrices @ matrices.mT.conj()).clip(min=0)
    else:
        squares = np.linalg.svd(matrices, compute_uv=False)[:, ::-1] ** 2
    return np.append(np.cumsum(squares.sum(axis=0))[::-1], 0.0)


def rank_within(errors: np.ndarray, allowed: float) -> int:
    """The least rank, of at least 1, whose squared error is allowed."""
    return max(1, int(np.count_nonzero(errors > allowed)))


def cut_cost(size: int, side: int) -> float:
    """Rough nanoseconds for the spectrum of an unfolding whose shorter side is given."""
    return 5e4 + size * (3 + 0.02 * side) + 0.15 * side**3


class Spectra:
    """The errors of cutting a tensor in two, each computed when first asked for."""

    def __init__(self, tensor: np.ndarray, accuracy: float) -> None:
        self.order, self._tensor, self._accuracy = tensor.ndim, tensor, accuracy
        self._tails: dict[tuple[int, bool], np.ndarray] = {}

    def size(self, cut: int) -> int:
        return math.prod([n for axis, n in enumerate(self._tensor.shape) if cut >> axis & 1])

    def tails(self, cut: int, may_sample: bool = False) -> np.ndarray:
        """The squared error at each rank. A sample is enough to compare cuts, not to make one."""
        tensor, other = self._tensor, (1 << self.order) - 1 - cut
        rows, cut = min((self.size(cut), cut), (self.size(other), other))
        count = max(_SAMPLE_ENTRIES // rows, _SAMPLE_WIDTH * rows)
        is_sampled = may_sample and _LEAST_SAVING * count * rows <= tensor.size
        if (cut, is_sampled) not in self._tails:
            check_time()
            inside = [axis for axis in range(self.order) if cut >> axis & 1]
            tensor = np.moveaxis(tensor, inside, range(len(inside)))
            if is_sampled:
                rng = np.random.default_rng(cut)
                columns = [rng.integers(n, size=count) for n in tensor.shape[len(inside) :]]
                tensor = tensor[(slice(None),) * len(inside) + tuple(columns)]
            errors = tails(tensor.reshape(1, rows, -1), self._accuracy)
            self._tails[cut, is_sampled] = errors * (self._tensor.size / tensor.size)
        return self._tails[cut, is_sampled]

    def rank_above(self, cut: int, threshold: float, may_sample: bool = False) -> int:
        """How many squared singular values of a cut exceed a threshold, but at least 1."""
        return max(1, int(np.count_nonzero(-np.diff(self.tails(cut, may_sample)) > threshold)))
