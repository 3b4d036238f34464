"""Networks to start from, over the legs of a given one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from tnlang.ir import Index, Network, Node, verify
from tnlang.learning.plain import legs_of, separate
from tnlang.learning.search.factoring import Factoring
from tnlang.transforms import moves


def of_shape(shape: Sequence[int]) -> Network:
    """One node that holds a tensor of that shape."""
    legs = [Index(f"i[{number}]", "leg", length) for number, length in enumerate(shape, 1)]
    axes = separate(leg.name for leg in legs)
    return verify(Network((), tuple(legs), (Node("G[1]", axes),), axes))


def factored(net: Network, factoring: Factoring) -> Network:
    for leg, factors in factoring.items():
        net = moves.factor_leg(net, leg, factors)
    return net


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


def lattice(net: Network, rank: int) -> Network:
    """A chain along the factors of each axis, with rungs between factors of the same coarseness.

    The coarsest factors and the legs that are whole form a ring. For an image this is a ladder.
    """
    result = rank_one(net)
    chains = [
        [result.ends[leg][0] for leg in axis if net.extents[leg] > 1] for axis in result.output
    ]
    pairs = [pair for chain in chains for pair in itertools.pairwise(chain)]
    for depth, level in enumerate(itertools.zip_longest(*chains)):
        nodes = [node for node in level if node is not None]
        if depth == 0 and len(nodes) > 2:
            nodes.append(nodes[0])
        pairs += itertools.pairwise(nodes if depth == 0 else nodes[:2])
    for first, second in pairs:
        result = moves.add_edge(result, first, second, rank)
    return result


def _with_nodes(net: Network, groups: Sequence[Sequence[str]]) -> Network:
    """The network's legs, on new nodes that hold a group each."""
    legs = [Index(leg, "leg", net.extents[leg]) for leg in legs_of(net)]
    result = Network((), tuple(legs), (), net.output)
    for group in groups:
        node = Node(moves.fresh_name(result, "G"), separate(group))
        result = replace(result, nodes=(*result.nodes, node))
    return verify(result)
