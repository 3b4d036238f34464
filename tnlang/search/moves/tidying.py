"""Changes that keep a model's value, and leave it no larger and easier to fit."""

from __future__ import annotations

import itertools

import numpy as np

from tnlang.model.gauges import balanced_along
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import others, size_of
from tnlang.search.moves import carrying
from tnlang.search.moves.move import Frozen
from tnlang.search.tuning import TUNING


def tidied(tensor: Tensor, frozen: Frozen) -> Tensor:
    """Remove the bonds of rank one, and fuse those that join the same nodes."""
    net, seen = tensor.network, dict[tuple[str, ...], str]()
    for bond in frozen.free_bonds(net):
        if net.extents[bond] == 1:
            tensor = carrying.remove_edge(tensor, bond)
        elif (parallel := seen.setdefault(tuple(net.ends[bond]), bond)) != bond:
            tensor = carrying.fuse_bonds(tensor, parallel, bond)
    return tensor


def merged_where_free(tensor: Tensor, frozen: Frozen) -> Tensor:
    """Merge nodes for as long as that saves parameters."""
    while True:
        net = tensor.network
        joined = (itertools.combinations(ends, 2) for ends in net.ends.values())
        pairs = [pair for pair in itertools.chain(*joined) if frozen.nodes.isdisjoint(pair)]
        free = frozen.free_nodes(net)
        pairs += itertools.pairwise(sorted(free, key=lambda node: tensor.arrays[node].size)[:2])
        savings = {pair: _merging_saves(tensor, frozen, pair) for pair in pairs}
        best = max(savings, key=savings.__getitem__, default=None)
        if best is None or savings[best] <= 0:
            return tensor
        tensor = tidied(carrying.merge_nodes(tensor, *sorted(best, key=free.index)), frozen)


def _merging_saves(tensor: Tensor, frozen: Frozen, pair: tuple[str, str]) -> int:
    net = tensor.network
    summed = carrying.summed_within(net, pair)
    if summed & frozen.bonds:
        return 0
    left = {index for node in pair for index in others(net, node, summed)}
    return sum([tensor.arrays[node].size for node in pair]) - size_of(net, left)


def balanced(tensor: Tensor, frozen: Frozen) -> Tensor:
    return balanced_along(tensor, frozen.free_bonds(tensor.network))


def shaken(tensor: Tensor, frozen: Frozen, rng: np.random.Generator) -> Tensor:
    """With so much noise on the arrays that a fit finds another minimum, though one nearby."""
    arrays = balanced(tensor, frozen).arrays
    for name in frozen.free_nodes(tensor.network):
        typical = np.sqrt(np.mean(abs(arrays[name]) ** 2))
        arrays[name] = arrays[name] + TUNING.shake * typical * rng.standard_normal(
            arrays[name].shape
        )
    return Tensor(tensor.network, arrays)
