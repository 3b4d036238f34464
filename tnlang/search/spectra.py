"""The singular values of a tensor's unfoldings, and what they say of a network for it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tnlang.ir import Network
from tnlang.model.simple_form import legs_of

# Squared singular values from a Gram matrix are noise below this share of their sum.
_GRAM_NOISE = 1e-14
# Higher ranks often come out a little short, as the least singular values sink below a tolerance.
_LARGEST_SURE_RANK = 40
_MOST_NODES_CUT = 12
_MOST_LEGS_CUT = 8
_MOST_ENTRIES_CUT = 1 << 17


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


class Spectra:
    """The errors of cutting a tensor of unit norm in two, each computed when first asked for."""

    def __init__(self, tensor: np.ndarray, accuracy: float) -> None:
        self.order = tensor.ndim
        self.work = 0.0
        self._tensor = tensor
        self._accuracy = accuracy
        self._tails: dict[int, np.ndarray] = {}

    def size(self, mask: int) -> int:
        return math.prod([n for axis, n in enumerate(self._tensor.shape) if mask >> axis & 1])

    def tails(self, mask: int) -> np.ndarray:
        """The squared error at each rank between the axes in a bit mask and the others."""
        mask = min(mask, (1 << self.order) - 1 - mask)
        if mask not in self._tails:
            rows = self.size(mask)
            inside = rows * rows <= self._tensor.size
            order = sorted(range(self.order), key=lambda axis: (mask >> axis & 1) != inside)
            side = rows if inside else self._tensor.size // rows
            matrix = self._tensor.transpose(order).reshape(1, side, -1)
            self._tails[mask] = tails(matrix, self._accuracy)
            self.work += cut_cost(self._tensor.size, side)
        return self._tails[mask]

    def rank_above(self, mask: int, threshold: float) -> int:
        """How many squared singular values of a cut exceed a threshold, but at least 1."""
        return max(1, int(np.count_nonzero(-np.diff(self.tails(mask)) > threshold)))


class CutRanks:
    """The rank that each cut of a tensor needs within a tolerance, against what a network offers.

    A network offers a cut the product of the sizes along its cheapest way to separate those legs.
    With less than a cut needs, no arrays can meet the tolerance. A network with generic arrays
    needs all that it offers, so one that offers more is not the one that made the data.
    """

    def __init__(self, tensor: np.ndarray, legs: Sequence[str], tol: float) -> None:
        spectra = Spectra(tensor, tol)
        self._bits = {leg: 1 << axis for axis, leg in enumerate(legs)}
        self._masks = np.arange(1 << tensor.ndim)
        self._sizes = np.array([spectra.size(mask) for mask in self._masks.tolist()], float)
        inner = [rank_within(spectra.tails(mask), tol**2) for mask in self._masks[1:-1].tolist()]
        self._needed = np.array([1, *inner, 1])[: len(self._masks)]
        self._most = np.where(self._needed <= _LARGEST_SURE_RANK, self._needed, math.inf)
        self.largest = int(self._needed.max())

    def falls_short(self, net: Network) -> bool:
        return self._applies(net) and bool((self._offered(net) < self._needed).any())

    def matches(self, net: Network) -> bool:
        if not self._applies(net):
            return False
        offered = self._offered(net)
        return bool(((self._needed <= offered) & (offered <= self._most)).all())

    def has_room(self, net: Network, site: Sequence[str]) -> bool:
        """Whether one more slice between some nodes offers no cut more than it needs."""
        return not self._applies(net) or bool((self._offered(net, site) <= self._most).all())

    def _applies(self, net: Network) -> bool:
        is_plain = all(len(net.ends.get(leg, ())) == 1 for leg in self._bits)
        return is_plain and len(net.nodes) <= _MOST_NODES_CUT

    def _offered(self, net: Network, grown: Sequence[str] = ()) -> np.ndarray:
        bit = {node.name: 1 << number for number, node in enumerate(net.nodes)}
        sides = np.arange(1 << len(bit))
        legs, ranks = np.zeros(len(sides), int), dict[int, int]()
        for name, nodes in net.ends.items():
            ends = sum({bit[node] for node in nodes})
            if name in self._bits:
                legs[sides & ends > 0] += self._bits[name]
            else:
                ranks[ends] = ranks.get(ends, 1) * net.extents[name]
        if ends := sum(bit[node] for node in grown):
            ranks[ends] = ranks.get(ends, 1) + 1
        crossing = np.ones(len(sides))
        for ends, rank in ranks.items():
            crossing[(sides & ends > 0) & (sides & ends < ends)] *= rank
        # A leg whose node lies on the wrong side is cut itself.
        return (crossing[:, None] * self._sizes[legs[:, None] ^ self._masks]).min(axis=0)


def cut_ranks(tensor: np.ndarray | None, net: Network, tol: float) -> CutRanks | None:
    """The ranks of the cuts between a network's legs, for a tensor small enough to try them all."""
    legs = legs_of(net)
    if tensor is None or len(legs) > _MOST_LEGS_CUT or tensor.size > _MOST_ENTRIES_CUT:
        return None
    return CutRanks(tensor.reshape([net.extents[leg] for leg in legs]), legs, tol)


def cut_cost(size: int, side: int) -> float:
    """Rough nanoseconds for the spectrum of an unfolding whose shorter side is given."""
    return 5e4 + size * (3 + 0.02 * side) + 0.15 * side**3
