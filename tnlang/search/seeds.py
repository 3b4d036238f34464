"""Networks to start from, over the legs of a given one."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tnlang.ir import Index, Network, Node, verify
from tnlang.model.simple_form import legs_of, separate
from tnlang.transforms import moves

_LARGEST_START = 12


def of_shape(shape: Sequence[int]) -> Network:
    """One node that holds a tensor of that shape."""
    legs = [Index(f"i[{number}]", "leg", length) for number, length in enumerate(shape, 1)]
    axes = separate(leg.name for leg in legs)
    return verify(Network((), tuple(legs), (Node("G[1]", axes),), axes))


def dense(net: Network) -> Network:
    return _with_nodes(net, [legs_of(net)])


def rank_one(net: Network) -> Network:
    """A vector for each leg. Legs of size 1 need no node of their own."""
    legs = legs_of(net)
    groups = [[leg] for leg in legs if net.extents[leg] > 1] or [[]]
    groups[0] += [leg for leg in legs if net.extents[leg] == 1]
    return _with_nodes(net, groups)


def cp(net: Network, rank: int) -> Network:
    result = rank_one(net)
    return moves.add_hyperedge(result, list(result.node_by_name), rank)


def tucker(net: Network, rank: int) -> Network:
    result = dense(net)
    for leg in legs_of(net):
        if net.extents[leg] > rank:
            result = moves.split_node(result, result.nodes[0].name, [leg], rank)
    return result


def lattice(net: Network, size: float) -> Network:
    """A ring of the coarsest factors of all axes, with a chain of finer ones hanging from each.

    Rungs join the chains of the two axes that are most alike in length: for an image, its rows
    and columns. All edges have the largest rank, from 2 up, that stays within `size` parameters.
    """
    bare = rank_one(net)
    chains = [[bare.ends[leg][0] for leg in axis if net.extents[leg] > 1] for axis in net.output]
    ring = [chain[0] for chain in chains if chain]
    pairs = list(itertools.pairwise(ring + ring[:1] * (len(ring) > 2)))
    pairs += [pair for chain in chains for pair in itertools.pairwise(chain)]
    factored_axes = [axis for axis, chain in enumerate(chains) if len(chain) > 1]
    if len(factored_axes) > 1:
        first, second = min(
            itertools.combinations(factored_axes, 2),
            key=lambda axes: abs(math.log(net.shape[axes[0]] / net.shape[axes[1]])),
        )
        pairs += zip(chains[first][1:], chains[second][1:], strict=False)

    def parameters(rank: int) -> int:
        degrees = Counter(itertools.chain(*pairs))
        return sum(math.prod(shape) * rank ** degrees[node] for node, shape in bare.inputs.items())

    rank = max(
        [2] + [rank for rank in range(3, _LARGEST_START) if parameters(rank) <= size < math.inf]
    )
    for ends in pairs:
        bare = moves.add_edge(bare, *ends, rank)
    return bare


def _with_nodes(net: Network, groups: Sequence[Sequence[str]]) -> Network:
    """The network's legs, on new nodes that hold a group each."""
    legs = [Index(leg, "leg", net.extents[leg]) for leg in legs_of(net)]
    result = Network((), tuple(legs), (), net.output)
    for group in groups:
        node = Node(moves.fresh_name(result, "G"), separate(group))
        result = replace(result, nodes=(*result.nodes, node))
    return verify(result)
