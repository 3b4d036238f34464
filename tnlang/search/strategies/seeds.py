"""Networks to start from, over the legs of a given one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from tnlang.ir import Index, Names, Network, Node, verify
from tnlang.model.simple_form import legs_of, separate
from tnlang.model.unfolding import size_of
from tnlang.transforms import moves


def of_shape(shape: Sequence[int]) -> Network:
    """One node that holds a tensor of that shape."""
    legs = [Index(f"i[{number}]", "leg", length) for number, length in enumerate(shape, 1)]
    axes = separate(leg.name for leg in legs)
    return verify(Network((), tuple(legs), (Node("G[1]", axes),), axes))


def long_legs(net: Network) -> list[str]:
    """The legs that need a node of their own: all but those of size 1."""
    return [leg for leg in legs_of(net) if net.extents[leg] > 1]


def graph(net: Network, bonds: Iterable[tuple[Sequence[int], int]] = ()) -> Network:
    """A node for each long leg, and bonds as (ends, rank). Ends past those nodes are internal."""
    bonds = list(bonds)
    groups = [[leg] for leg in long_legs(net)] or [[]]
    groups[0] += [leg for leg in legs_of(net) if net.extents[leg] == 1]
    groups += [[] for _ in range(len(groups), max([max(ends) + 1 for ends, _ in bonds], default=0))]
    return _joined(net, groups, bonds)


def dense(net: Network) -> Network:
    return _joined(net, [legs_of(net)], [])


def cp(net: Network, rank: int) -> Network:
    return graph(net, [(range(len(long_legs(net))), rank)])


def train(net: Network, rank: int) -> Network:
    legs = long_legs(net)
    sides = [min(size_of(net, legs[:n]), size_of(net, legs[n:])) for n in range(1, len(legs))]
    return graph(net, [((n, n + 1), min(rank, side)) for n, side in enumerate(sides)])


def interleaved(net: Network, rank: int) -> Network:
    """A train whose first node holds the coarsest factor of every axis, and so on to the finest."""
    groups = [list(filter(None, level)) for level in itertools.zip_longest(*net.output)]
    return _joined(net, groups, [((n - 1, n), rank) for n in range(1, len(groups))])


def tucker(net: Network, rank: int) -> Network:
    result = dense(net)
    for leg in legs_of(net):
        if net.extents[leg] > rank:
            result = moves.split_node(result, result.nodes[0].name, [leg], rank)
    return result


def lattice(net: Network, is_deep: bool) -> Network:
    """A hyperedge on the coarsest factors of all axes, with the finer ones hanging from it.

    The two axes that are most alike in length, such as an image's rows and columns, go down
    together: each factor shares a hyperedge with both of the next level. The others are chains.
    If it `is_deep`, the top two levels share one more. With one factored axis, there are no bonds.
    """
    legs = long_legs(net)
    chains = [[legs.index(leg) for leg in axis if leg in legs] for axis in net.output]
    factored_axes = [axis for axis, chain in enumerate(chains) if len(chain) > 1]
    if len(factored_axes) < 2:
        return graph(net)
    pair = min(
        itertools.combinations(factored_axes, 2),
        key=lambda axes: abs(math.log(net.shape[axes[0]] / net.shape[axes[1]])),
    )
    levels = list(zip(chains[pair[0]], chains[pair[1]], strict=False))
    top = tuple([chain[0] for chain in chains if chain])
    bonds = [top, top + levels[1]] if is_deep else [top]
    bonds += [(node, *lower) for upper, lower in itertools.pairwise(levels) for node in upper]
    for axis, chain in enumerate(chains):
        bonds += itertools.pairwise(chain[len(levels) - 1 :] if axis in pair else chain)
    return graph(net, [(ends, 2) for ends in bonds])


def _joined(
    net: Network, groups: Sequence[Sequence[str]], bonds: Sequence[tuple[Sequence[int], int]]
) -> Network:
    """The network's legs, on new nodes that hold a group each, and the bonds between those."""
    indices = [Index(leg, "leg", net.extents[leg]) for leg in legs_of(net)]
    names, held = Names(legs_of(net)), [list(group) for group in groups]
    for ends, rank in bonds:
        name = names.claim_member("r" if len(ends) == 2 else "h")
        indices.append(Index(name, "edge" if len(ends) == 2 else "hyperedge", rank))
        for end in ends:
            held[end].append(name)
    nodes = [Node(names.claim_member("G"), separate(group)) for group in held]
    return verify(Network((), tuple(indices), tuple(nodes), net.output))
