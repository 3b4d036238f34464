"""Interpolating a tensor on a given tree.

Each node but the root stands for a matrix. Its rows join a digit of each of the node's legs with
a chosen row of each child; its columns are positions of all the other legs. The node's array is
the weights that make every row from a few chosen ones, and the root's is the entries themselves.
So the rows are nested, while any position in the tensor can serve as a column of every node.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tnlang.fitting.solvers.cross.positions import Legs, Oracle
from tnlang.fitting.solvers.cross.skeleton import Skeleton
from tnlang.model.blocks import Block, Blocks, contract, with_ranks_of
from tnlang.model.tensor import Tensor
from tnlang.model.trees import Tree

_PROBES_PER_RANK, _MIXED_SHARE = 3, 0.3


class Cross:
    """The chosen rows and columns at each edge of a tree, which each sweep improves."""

    def __init__(self, entries: Oracle, tree: Tree, start: np.ndarray, rng: np.random.Generator):
        self.tree, self.legs = tree, Legs(tree.network)
        self._entries, self._start, self._rng = entries, start, rng
        below = self._parts_below(start[None])
        self._rows = {edge: below[node] for node, edge in tree.up.items()}
        self._columns = {edge: start - rows for edge, rows in self._rows.items()}
        self._hashes = rng.integers(2**63, size=len(start))

    def sweep(
        self,
        most: Mapping[str, int],
        threshold: float,
        floor: float,
        suspects: np.ndarray,
        hints: np.ndarray,
    ) -> tuple[Tensor, set[str]]:
        """A new interpolant, and the edges at which `most` was too low a rank for the threshold.

        Each node reads its columns through the `suspects` whole, and probes those through `hints`.
        """
        tree, blocks, short = self.tree, {}, set()
        points = np.vstack([suspects, hints])
        below = self._parts_below(points)
        for node in tree.order[:-1]:
            edge, (indices, shape, rows) = tree.up[node], self._grid(node, tree.up[node])
            # The parent needs these columns anyway, at the rows that are chosen here.
            near = self._grid(tree.parent(node), edge)[2]
            probes = _PROBES_PER_RANK * (1 + min(most[edge], len(rows)))
            near = near[self._rng.permutation(len(near))[:probes]]
            columns = np.vstack([self._columns[edge], points - below[node], near])
            read = len(self._columns[edge]) + len(suspects)
            is_familiar = np.isin(rows @ self._hashes, self._rows[edge] @ self._hashes)
            skeleton = Skeleton(self._entries, rows, columns, is_familiar, floor)
            is_short = skeleton.read(np.arange(read), threshold, most[edge])
            free = np.setdiff1d(np.arange(len(rows)), skeleton.chosen_rows)
            if len(free) and not is_short:
                at = np.resize(self._rng.permutation(free), len(hints) + probes)
                probed = np.resize(np.arange(read, len(columns)), len(at))
                is_short = skeleton.probe(at, probed, threshold, most[edge])
            if is_short:
                short.add(edge)
            self._rows[edge] = rows[skeleton.chosen_rows]
            self._columns[edge] = columns[skeleton.chosen_columns]
            blocks[node] = Block((*indices, edge), skeleton.weights.reshape(*shape, -1))
        indices, shape, rows = self._grid(tree.root, None)
        blocks[tree.root] = Block(indices, self._entries(rows).reshape(shape))
        return self._tensor(blocks), short

    def near_pivots(self, count: int) -> np.ndarray:
        """Pivots with some digits from another pivot, and about one at random.

        Pivots gather where the tensor is hard, such as along a kink that few random entries reach.
        """
        legs, rng = self.legs, self._rng
        pivots = [self._rows[edge] + self._columns[edge] for edge in self._rows]
        digits = legs.digits(np.vstack([self._start, *pivots]))
        first, second = digits[rng.integers(len(digits), size=(2, count))]
        mixed = np.where(rng.random(first.shape) < _MIXED_SHARE, second, first)
        is_random = rng.random(first.shape) < 1 / len(legs.sizes)
        return np.where(is_random, rng.integers(legs.sizes, size=first.shape), mixed) @ legs.units

    def _grid(self, node: str, but: str | None) -> tuple[tuple[str, ...], list[int], np.ndarray]:
        """The node's indices but one, their sizes, and the part of a position for each entry."""
        indices = tuple([i for i in self.tree.network.node_by_name[node].indices if i != but])
        parts = [
            self.legs.parts(index)
            if index in self.legs.numbers
            else (self._columns if index == self.tree.up.get(node) else self._rows)[index]
            for index in indices
        ]
        return indices, list(map(len, parts)), self.legs.grid(parts)

    def _parts_below(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """For each node, the part of each position that the legs of its subtree make."""
        tree, legs, digits = self.tree, self.legs, self.legs.digits(positions)
        below = {node: np.zeros_like(positions) for node in tree.order}
        for leg, number in legs.numbers.items():
            below[tree.network.ends[leg][0]] += np.outer(digits[:, number], legs.units[number])
        for node in tree.order[:-1]:
            below[tree.parent(node)] += below[node]
        return below

    def _tensor(self, blocks: Blocks) -> Tensor:
        net = self.tree.network
        ordered = {
            n.name: Block(n.indices, contract([blocks[n.name]], n.indices).copy())
            for n in net.nodes
        }
        return with_ranks_of(ordered, net)
