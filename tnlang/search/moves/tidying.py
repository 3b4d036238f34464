"""Changes that keep a model's value, and leave it no larger and easier to fit."""

from __future__ import annotations

import itertools

from tnlang.model.gauges import balanced_along
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import size_of
from tnlang.search.moves import carrying
from tnlang.search.moves.move import Frozen
from tnlang.transforms.moves import remove_edge


def tidied(tensor: Tensor, frozen: Frozen) -> Tensor:
    """Remove the bonds of rank one, and fuse those that join the same nodes."""
    net, seen = tensor.network, dict[tuple[str, ...], str]()
    for bond in frozen.free_bonds(net):
        if net.extents[bond] == 1:
            cut = remove_edge(tensor.network, bond)
            tensor = Tensor(cut, {n: a.reshape(cut.inputs[n]) for n, a in tensor.arrays.items()})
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
    held = {index for node in pair for index in net.node_by_name[node].indices}
    summed = {i for i in held if net.index_by_name[i].kind != "leg" and {*net.ends[i]} <= {*pair}}
    saved = sum([tensor.arrays[node].size for node in pair]) - size_of(net, held - summed)
    return 0 if summed & frozen.bonds else saved


def balanced(tensor: Tensor, frozen: Frozen) -> Tensor:
    return balanced_along(tensor, frozen.free_bonds(tensor.network))
