"""Finding which legs belong together, from the entries that differ from a few in two legs.

Around one position, change each leg alone and each pair of legs. However the legs are then cut
in two, the entries that change one leg on each side are a block of that unfolding. So one set of
calls shows something of the rank of every cut, and the search for a tree needs no more.

A set of legs is a bit mask, and a binary tree is the set of the clusters below its edges.
"""

from __future__ import annotations

import math
from itertools import accumulate, combinations
from operator import or_

import numpy as np

from tnlang.fitting.solvers.cross.positions import Legs, Oracle
from tnlang.fitting.stopping import check_time

Clusters = frozenset[int]

# So many positions are looked around, with so many other digits for each leg.
ANCHORS, _STEPS = 2, 2
# No more cuts than this are looked at to improve a tree, and no higher ranks are told apart.
_MOST_CUTS, _HIGHEST_RANK = 12_000, 16


def chain(parts: list[int]) -> Clusters:
    """Each part joins all those before it."""
    return frozenset([*parts, *accumulate(parts, or_)])


def halves(clusters: Clusters) -> dict[int, tuple[int, int]]:
    """The two that make each cluster of several legs, from the smallest up."""
    tops, found = dict[int, int](), {}
    for cluster in sorted(clusters, key=lambda cluster: (cluster.bit_count(), cluster)):
        if first := tops.get(lowest := cluster & -cluster):
            found[cluster] = first, cluster ^ first
        tops[lowest] = cluster
    return found


def steps_for(legs: Legs) -> int:
    return int(min(_STEPS, legs.sizes.max() - 1))


def calls_for(legs: Legs) -> int:
    return ANCHORS * int(np.minimum(legs.sizes - 1, steps_for(legs)).sum()) ** 2 // 2


class Cuts:
    """The rank that each cut shows, averaged over the tolerances from 1 down to `tol`."""

    def __init__(
        self, entries: Oracle, legs: Legs, anchors: np.ndarray, tol: float, rng: np.random.Generator
    ) -> None:
        self._count, self._tol, count = len(legs.sizes), tol, steps_for(legs)
        owners = np.repeat(np.arange(self._count), count)
        is_new = np.tile(np.arange(count), self._count) < legs.sizes[owners] - 1
        self._owners = owners[is_new]
        steps = [legs.steps(at, rng, count).reshape(len(owners), -1)[is_new] for at in anchors]
        self._blocks = np.array(
            [self._couplings(entries, *each) for each in zip(anchors, steps, strict=True)]
        )
        self._sketch = rng.standard_normal((_HIGHEST_RANK, len(self._owners))) / 4
        self.whole = (1 << self._count) - 1
        self._ranks = {0: 1.0}

    @property
    def is_spent(self) -> bool:
        return len(self._ranks) > _MOST_CUTS

    def rank(self, cluster: int) -> float:
        side = min(cluster, self.whole ^ cluster, key=lambda side: (side.bit_count(), side))
        if side not in self._ranks:
            check_time()
            bits = np.frombuffer(side.to_bytes(self._count // 8 + 1, "little"), np.uint8)
            inside = np.unpackbits(bits, bitorder="little").view(bool)[self._owners]
            block = self._blocks[:, inside][:, :, ~inside]
            if block.shape[1] > _HIGHEST_RANK:
                block = self._sketch[:, inside] @ block
            values = np.linalg.svd(block, compute_uv=False).clip(self._tol, 1)
            shares = values.size - np.log(values).sum() / math.log(self._tol)
            self._ranks[side] = 1 + float(shares) / len(block)
        return self._ranks[side]

    def cost(self, clusters: Clusters) -> float:
        """In proportion to the parameters, as far as these ranks can tell."""
        return sum([self.volume(*pair) for pair in halves(clusters).values()])

    def volume(self, first: int, second: int) -> float:
        return self.rank(first) * self.rank(second) * self.rank(first | second)

    def _couplings(self, entries: Oracle, anchor: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """What pairs of steps do, beyond the product of what each does alone."""
        singles = entries(anchor + np.vstack([0 * anchor, steps]))
        first, second = np.nonzero(self._owners[:, None] < self._owners)
        values = entries(anchor + steps[first] + steps[second])
        pairs = np.zeros((len(steps), len(steps)), np.result_type(values, singles))
        pairs[first, second] = pairs[second, first] = values
        unit = singles[0] or 1
        pairs, singles = pairs / unit, singles[1:] / unit
        scales = np.maximum(np.sqrt(abs(pairs).max(axis=0)), abs(singles)).clip(1e-100)
        return np.asarray((pairs - np.outer(singles, singles)) / np.outer(scales, scales))


def best_tree(cuts: Cuts, given: Clusters) -> Clusters:
    """The better of two trees, each improved: one that is grown from pairs, and the given one."""
    starts = sorted([_grown(cuts), given], key=cuts.cost)
    return min([_regrafted(cuts, start) for start in starts], key=cuts.cost)


def _grown(cuts: Cuts) -> Clusters:
    """Again and again, join the two clusters that have the least rank together."""
    tops = [1 << leg for leg in range(cuts.whole.bit_length())]
    clusters, prices = set(tops), {pair: cuts.rank(sum(pair)) for pair in combinations(tops, 2)}
    while prices:
        clusters.add(joined := sum(min(prices, key=prices.__getitem__)))
        tops = [top for top in tops if not top & joined]
        prices = {pair: p for pair, p in prices.items() if not sum(pair) & joined}
        prices |= {(top, joined): cuts.rank(top | joined) for top in tops}
        tops.append(joined)
    return frozenset(clusters)


def _regrafted(cuts: Cuts, clusters: Clusters) -> Clusters:
    """Move each branch to its best place, until none has a better one."""
    before = math.inf
    while (cost := cuts.cost(clusters)) < 0.99 * before:
        before = cost
        for branch in sorted(clusters - {cuts.whole}, key=lambda c: (c.bit_count(), c)):
            if branch in clusters and not cuts.is_spent:
                clusters = _moved(cuts, clusters, branch)
    return clusters


def _moved(cuts: Cuts, clusters: Clusters, branch: int) -> Clusters:
    rest = frozenset([cluster & ~branch for cluster in clusters]) - {0}
    # What the branch adds to the nodes that it passes on its way down to each cluster.
    added = {cuts.whole ^ branch: 0.0}
    for cluster, pair in reversed(halves(rest).items()):
        for near, far in (pair, pair[::-1]):
            added[near] = added[cluster] + cuts.volume(near | branch, far) - cuts.volume(near, far)
    place = min(added, key=lambda cluster: added[cluster] + cuts.volume(cluster, branch))
    above = [cluster | branch if cluster & place == place else cluster for cluster in rest]
    return frozenset([*above, place, *[c for c in clusters if c & branch == c]])
