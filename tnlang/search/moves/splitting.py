"""Splitting a node into two that are smaller together."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from tnlang.ir import Network
from tnlang.model.tensor import Tensor, squared_norm
from tnlang.model.unfolding import Groups, others
from tnlang.search.moves import carrying
from tnlang.search.moves.move import Move
from tnlang.search.moves.truncating import NO_LOSS
from tnlang.search.spectra import tails
from tnlang.transforms.moves import fresh_name

_MOST_INDICES_ALL_SPLITS = 7
_SPLITS_PER_NODE = 2


def splits(model: Tensor, node: str) -> list[Move]:
    """The few splits of a balanced model's node that lose least for each parameter saved."""
    energy, found = squared_norm(model.arrays[node]) or 1.0, []
    halves = node, fresh_name(model.network, "G")
    for shared, moved, kept in _partitions(model.network, node):
        matrices = carrying.unfolded(model, node, [shared, moved, kept])
        blocks, rows, columns = matrices.shape
        ranks = np.arange(1, (rows * columns - 1) // (rows + columns) + 1)
        if len(ranks):
            saved = blocks * (rows * columns - ranks * (rows + columns))
            prices = (tails(matrices, 1.0)[ranks] / energy + NO_LOSS) / saved
            best = int(prices.argmin())
            split = partial(
                carrying.split_node, node=node, moved=moved, rank=best + 1, shared=shared
            )
            found.append(Move("split a node", halves, int(saved[best]), prices[best], split))
    return sorted(found, key=lambda move: move.price)[:_SPLITS_PER_NODE]


def _partitions(net: Network, node: str) -> Iterator[Groups]:
    """A node's indices as a hyperedge for both halves or none, and the halves."""
    indices = net.node_by_name[node].indices
    edges = [(i,) for i in indices if net.index_by_name[i].kind != "leg" and len(net.ends[i]) == 2]
    for shared in [(), *((index,) for index in indices if len(net.ends[index]) > 2)]:
        rest = others(net, node, shared)
        largest = len(rest) // 2 if len(rest) <= _MOST_INDICES_ALL_SPLITS else 2
        for count in range(1, largest + 1):
            for moved in itertools.combinations(rest, count):
                kept = tuple([index for index in rest if index not in moved])
                is_mirrored = len(moved) == len(kept) and rest[0] in moved
                # Splitting a lone edge off would only truncate it.
                if not is_mirrored and moved not in edges and kept not in edges:
                    yield shared, moved, kept
