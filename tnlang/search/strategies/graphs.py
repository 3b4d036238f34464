"""Finding the graphs that would explain the ranks of a tensor's cuts, with no fitting.

A graph is a vector with a rank for each site: two legs' nodes, or three or four around a junction.
Thousands of graphs are scored in the time that one takes to fit.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tnlang.fitting.stopping import check_time
from tnlang.ir import Network
from tnlang.search.cuts import CutRanks
from tnlang.search.strategies import seeds

_LEAST_EVIDENCE = 256
_STEPS_UPHILL, _MOST_STEPS, _KEPT_PER_STEP = 4, 60, 10


class Graphs:
    def __init__(self, cuts: CutRanks, rng: np.random.Generator) -> None:
        order, self._cuts, self._rng = len(cuts.legs), cuts, rng
        self._met = dict[bytes, tuple[float, float, np.ndarray]]()
        self._sites = [site for n in (2, 3, 4) for site in itertools.combinations(range(order), n)]
        self._number = {frozenset(site): number for number, site in enumerate(self._sites)}
        self._holds = np.array([[leg in site for leg in range(order)] for site in self._sites], "f")
        self._degrees = self._holds.sum(axis=1)
        inside = (np.arange(1 << order)[:, None] >> np.arange(order) & 1) @ self._holds.T
        self._crossings = np.minimum(inside, self._degrees - inside).astype("f")
        self._common = self._holds @ self._holds.T
        self._units = np.eye(len(self._sites), dtype=np.int32)

        pairs = list(itertools.combinations(range(order), 2))
        self._information = np.zeros((order, order))
        for pair in pairs:
            self._information[pair] = self._information[pair[::-1]] = cuts.mutual_information(*pair)
        self._information /= abs(self._information).max() or 1.0
        sums = ((self._holds @ self._information) * self._holds).sum(axis=1)
        self._affinities = sums / (self._degrees * (self._degrees - 1))
        self._exchanges = np.array([self._renumbered({a: b, b: a}) for a, b in pairs])

    def proposals(self, spec: Network, descents: int, count: int) -> dict[Network, float]:
        """The best graphs met after some more descents, in order, each with its mismatch."""
        for number in range(descents):
            ranks = self._ring() if number % 2 else self._likeliest_edges(0.25 * bool(self._met))
            if number % 4 < 3:  # junctions explain much at once, and can mislead a first descent
                ranks = self._descended(ranks, self._degrees == 2)
            self._descended(ranks, self._degrees > 0)
        found = {}
        for _, mismatch, ranks in sorted(self._met.values(), key=lambda each: each[0])[:count]:
            bonds = [(self._sites[site], int(ranks[site])) for site in np.flatnonzero(ranks > 1)]
            for most_ends in (3, 2):  # three ends may share a hyperedge, or meet at a node
                found[_network(spec, bonds, most_ends)] = mismatch
        return found

    def _scores(self, graphs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A graph is likely if it explains the cuts, is small, and joins legs that share much."""
        logs = np.log(graphs, dtype="f")
        mismatch = (self._cuts.excess(self._crossings @ logs.T) ** 2).sum(axis=0)
        junctions = (graphs.astype("f") ** 4 * (graphs > 1)) @ (self._degrees == 4)
        size = np.exp(logs @ self._holds + self._cuts.leg_sizes).sum(axis=1) + junctions
        surprise = logs @ ((self._degrees - 1) * (1 - self._affinities))
        weight = max(2, _LEAST_EVIDENCE / len(self._crossings))  # few legs have few cuts to tell
        return weight * mismatch + np.log(size) + surprise, mismatch / len(self._crossings)

    def _descended(self, ranks: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Step to the best neighbour not yet visited, until a few steps bring nothing better."""
        best, least, failures, visited = ranks, np.inf, 0, set[bytes]()
        while failures < _STEPS_UPHILL and len(visited) < _MOST_STEPS:
            check_time()
            graphs = np.concatenate([ranks[None], *self._neighbours(ranks, allowed)])
            scores, mismatches = self._scores(graphs)
            order = np.argsort(scores, kind="stable")
            for n in order[:_KEPT_PER_STEP]:
                self._met[graphs[n].tobytes()] = scores[n], mismatches[n], graphs[n].copy()
            n = next((n for n in order if graphs[n].tobytes() not in visited), order[0])
            ranks, failures = graphs[n], failures + 1
            visited.add(ranks.tobytes())
            if scores[n] < least - 1e-4:
                best, least, failures = ranks, scores[n], 0
        return best

    def _neighbours(self, ranks: np.ndarray, allowed: np.ndarray) -> Iterator[np.ndarray]:
        units, degrees, used = self._units, self._degrees, np.flatnonzero(ranks > 1)
        yield ranks + units[allowed]
        yield ranks - units[used]
        yield ranks[self._exchanges]
        # Put a junction in the place of the edges between its ends.
        within = (self._common == 2) & (degrees == 2)
        yield (np.maximum(ranks - within, 1) + units)[allowed & (degrees > 2)]
        for site in used:  # move one end of a slice, or of the whole bond
            is_near = self._common[site] >= np.maximum(degrees, degrees[site]) - 1
            targets = units[allowed & (is_near | (ranks > 1))]
            yield ranks - units[site] + targets
            if (extra := ranks[site] - 1) > 1:
                yield (ranks - extra * units[site]) * (1 + extra * targets)
        for pair in itertools.combinations(used[degrees[used] == 2], 2):  # let two edges trade ends
            (a, b), (c, d) = (self._sites[site] for site in pair)
            for new in [({a, c}, {b, d}), ({a, d}, {b, c})] * (len({a, b, c, d}) == 4):
                traded = ranks.copy()
                traded[[*pair]] = 1
                traded[[self._number[frozenset(ends)] for ends in new]] *= ranks[[*pair]]
                yield traded[None]

    def _likeliest_edges(self, noise: float) -> np.ndarray:
        """As many edges as legs, where the mutual information is highest."""
        draws = self._affinities + noise * self._rng.standard_normal(len(self._sites))
        edges = np.argsort(np.where(self._degrees == 2, -draws, np.inf))[: len(self._cuts.legs)]
        return 1 + self._units[edges].sum(axis=0, dtype=np.int32)

    def _ring(self) -> np.ndarray:
        """A ring in which each leg follows one that it shares much with."""
        information = self._information + 0.15 * self._rng.standard_normal(self._information.shape)
        left = self._rng.permutation(len(information)).tolist()
        tour = [left.pop()]
        while left:
            tour.append(left.pop(int(information[tour[-1], left].argmax())))
        edges = [self._number[frozenset(pair)] for pair in itertools.pairwise([*tour, tour[0]])]
        return 1 + self._units[edges].sum(axis=0, dtype=np.int32) * int(self._rng.integers(1, 4))

    def _renumbered(self, legs: dict[int, int]) -> list[int]:
        return [self._number[frozenset(legs.get(leg, leg) for leg in site)] for site in self._sites]


def _network(spec: Network, bonds: Sequence[tuple[Sequence[int], int]], most_ends: int) -> Network:
    """A site with more ends than a bond may have becomes an internal node."""
    junctions, joined = itertools.count(len(seeds.long_legs(spec))), []
    for ends, rank in bonds:
        if len(ends) <= most_ends:
            joined.append((ends, rank))
        else:
            junction = next(junctions)
            joined += [((end, junction), rank) for end in ends]
    return seeds.graph(spec, joined)
