"""The rank that each cut of a tensor needs within a tolerance, against what a network offers.

A network offers a cut the product of the sizes along its cheapest way to separate those legs.
With less than a cut needs, no arrays can meet the tolerance. A network with generic arrays needs
all that it offers, so one that offers more is not the one that made the data.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.search.spectra import Spectra, cut_cost, rank_within
from tnlang.search.tuning import TUNING

_MOST_LEGS, _MOST_NODES, _SHARP = 8, 14, 0.1
# The order of the Renyi entropies. A low one sees the small singular values, as a rank does.
_ENTROPY_ORDER = 0.25


class CutRanks:
    """All ranks are held as their logarithms."""

    def __init__(self, spectra: Spectra, legs: Sequence[str], tol: float) -> None:
        cuts = range(1 << spectra.order)
        self.legs = list(legs)
        self.leg_sizes = np.log(
            [spectra.size(1 << axis) for axis in range(spectra.order)], dtype="f"
        )
        ranks = [rank_within(spectra.tails(cut), tol**2) for cut in cuts]
        self.needed = np.log(ranks, dtype="f")
        coarse = np.log([rank_within(spectra.tails(cut), 4 * tol**2) for cut in cuts])
        is_full = ranks == [len(spectra.tails(cut)) - 1 for cut in cuts]
        # Ranks tell of a graph only if some fall short, and they hardly depend on the tolerance.
        self.is_telling = not is_full and (self.needed - coarse).mean() < _SHARP
        squares = [-np.diff(spectra.tails(cut))[: ranks[cut]] for cut in cuts]
        self._entropies = np.log([(each**_ENTROPY_ORDER).sum() + 1e-300 for each in squares])

    def mutual_information(self, first: int, second: int) -> float:
        """That of two legs, given a set of the others, in the mean over all such sets."""
        cuts = np.arange(len(self.needed))
        is_apart = (cuts >> first ^ cuts >> second) & 1
        return float((self._entropies * (2 * is_apart - 1)).mean())

    def excess(self, crossing: np.ndarray) -> np.ndarray:
        """What graphs offer beyond each cut's need, from the bonds across it: cut by graph."""
        count = crossing.shape[1]
        for axis, size in enumerate(self.leg_sizes):  # the cut may go through a leg instead
            crossing = crossing.reshape(-1, 2, count << axis)
            crossing = np.minimum(crossing, crossing[:, ::-1] + size)
        return crossing.reshape(-1, count) - self.needed[:, None]

    def mismatch_of(self, net: Network) -> float:
        """Its mean square for one network, if that is small and has each of these legs once."""
        legs = {index.name for index in net.indices if index.kind == "leg"}
        is_plain = legs == {*self.legs} and all(len(net.ends[leg]) == 1 for leg in legs)
        if not is_plain or len(net.nodes) > _MOST_NODES:
            return math.inf
        bit = {node.name: 1 << number for number, node in enumerate(net.nodes)}
        sides = np.arange(1 << len(bit))
        cuts, crossing = np.zeros(len(sides), int), np.zeros(len(sides), "f")
        for name, nodes in net.ends.items():
            ends = sum({bit[node] for node in nodes})
            if name in legs:
                cuts[sides & ends > 0] += 1 << self.legs.index(name)
            else:
                crossing[(sides & ends > 0) & (sides & ends < ends)] += math.log(net.extents[name])
        least = np.full(len(self.needed), np.inf, "f")
        np.minimum.at(least, cuts, crossing)
        return float((self.excess(least[:, None]) ** 2).mean())


def cut_ranks(array: np.ndarray, spec: Network, tol: float) -> CutRanks | None:
    """None unless the legs are few enough, and the tensor small enough, to try every cut."""
    cost = 2**array.ndim / 4 * cut_cost(array.size, int(array.size**0.5 / 2))
    if not 2 < array.ndim <= _MOST_LEGS or 1 in array.shape or cost > TUNING.spectra_effort:
        return None
    return CutRanks(Spectra(array, tol / 4), legs_of(spec), tol)
