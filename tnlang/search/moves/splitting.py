"""Splitting a node into two that are smaller together."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from tnlang.ir import Network
from tnlang.model.tensor import Tensor, squared_norm
from tnlang.model.unfolding import fold, others, size_of
from tnlang.search.moves import carrying
from tnlang.search.moves.move import Move
from tnlang.search.moves.truncating import NO_LOSS
from tnlang.search.moves.whitening import Metric, Whitening
from tnlang.search.spectra import tails

_MOST_INDICES_ALL_SPLITS = 7
_SPLITS_PER_NODE = 2


class _Partition(NamedTuple):
    """A node's indices: a hyperedge for both halves or none, and the halves."""

    shared: tuple[str, ...]
    moved: tuple[str, ...]
    kept: tuple[str, ...]


def splits(metric: Metric, node: str) -> list[Move]:
    """The few splits that lose least for each parameter that they save."""
    net = metric.tensor.network
    edges = [index for index in net.node_by_name[node].indices if _is_edge(net, index)]
    whitenings = {edge: metric.whitening(node, [edge]) for edge in edges}
    white = _whitened(metric.tensor, node, whitenings)
    energy, found = squared_norm(white.arrays[node]) or 1.0, []
    for partition in _partitions(net, node):
        blocks, rows, columns = (size_of(net, group) for group in partition)
        ranks = np.arange(1, (rows * columns - 1) // (rows + columns) + 1)
        if len(ranks):
            losses = tails(carrying.unfolded(white, node, partition), 1.0)[ranks] / energy
            saved = blocks * (rows * columns - ranks * (rows + columns))
            prices = (losses + NO_LOSS) / saved
            best = prices.argmin()
            split = partial(_split, node, partition, int(ranks[best]), whitenings)
            found.append(Move("split a node", [node], int(saved[best]), prices[best], split))
    return sorted(found, key=lambda move: move.price)[:_SPLITS_PER_NODE]


def _split(
    node: str, partition: _Partition, rank: int, whitenings: Mapping[str, Whitening], model: Tensor
) -> Tensor:
    shared, moved, _ = partition
    model = carrying.split_node(_whitened(model, node, whitenings), node, moved, rank, shared)
    for edge, whitening in whitenings.items():
        holder = model.network.nodes[-1].name if edge in moved else node
        model = _along(model, holder, edge, whitening.undo)
    return model


def _whitened(model: Tensor, node: str, whitenings: Mapping[str, Whitening]) -> Tensor:
    for edge, whitening in whitenings.items():
        model = _along(model, node, edge, whitening.apply)
    return model


def _along(
    model: Tensor, node: str, index: str, linear_map: Callable[[np.ndarray], np.ndarray]
) -> Tensor:
    net, groups = model.network, [(), [index], others(model.network, node, [index])]
    array = fold(net, node, linear_map(carrying.unfolded(model, node, groups)), groups)
    return Tensor(net, model.arrays | {node: array})


def _is_edge(net: Network, index: str) -> bool:
    return net.index_by_name[index].kind != "leg" and len(net.ends[index]) == 2


def _partitions(net: Network, node: str) -> Iterator[_Partition]:
    indices = net.node_by_name[node].indices
    for shared in [(), *((index,) for index in indices if len(net.ends[index]) > 2)]:
        rest = others(net, node, shared)
        largest = len(rest) // 2 if len(rest) <= _MOST_INDICES_ALL_SPLITS else 2
        for count in range(1, largest + 1):
            for moved in itertools.combinations(rest, count):
                kept = tuple([index for index in rest if index not in moved])
                is_mirrored = len(moved) == len(kept) and rest[0] in moved
                # Splitting a lone edge off would only truncate it.
                is_edge = any(len(half) == 1 and _is_edge(net, half[0]) for half in (moved, kept))
                if not is_mirrored and not is_edge:
                    yield _Partition(shared, moved, kept)
