"""The fourth moment of a random map, as networks.

E |f(x)|^4 holds four copies of each core. Their mean is a sum over the core's *states*: the three
ways to pair the copies, and for Rademacher cores also "all four equal", which weighs -2. The state
says which copies of each of the core's indices are equal. Summing a bond or a row index over its
copies then leaves a number, and the modes join x, conj(x), x and conj(x).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from tnlang.ir import Identity, Index, Network, Node, Random, Table
from tnlang.ir.draft import Draft
from tnlang.ir.joining import join
from tnlang.ir.renaming import tied_copies
from tnlang.transforms.composing import contract

# State s below ALL_EQUAL pairs copy 0 with copy s + 1, and the other two with each other.
ALL_EQUAL = 3
_COPIES = range(4)

# A way to contract a network: multiply each group of nodes, given by position, and take it into a
# running product. A planner finds these sweeps only after a long search.
Groups = list[list[int]]


class Mode(NamedTuple):
    """A factor of a projected axis, and the cores that hold it, by their position in the map."""

    axis: int
    size: int
    cores: tuple[int, ...]
    node: int  # the position of a node of the input that holds it


def count_states(random_map: Network) -> int:
    law = random_map.nodes[0].content
    return ALL_EQUAL + (isinstance(law, Random) and law.law == "rademacher")


def state_weights(random_map: Network) -> Network:
    """The weight of each choice of states: a constant network with a leg for each core."""
    count = count_states(random_map)
    states = [f"state[{n}]" for n in range(len(random_map.nodes))]
    indices = [Index(state, "leg", count) for state in states]
    own = Table((1, 1, 1, -2)[:count], (count,))
    nodes = [Node(f"weight[{n}]", ((state,),), own) for n, state in enumerate(states)]
    for n, (cores, (apart, together)) in enumerate(_summed_indices(random_map).items()):
        # Term 0 weighs any states; term s + 1 adds the rest when every core is in state s.
        factors = [apart] + [weight - apart for weight in together if weight > apart]
        if factors == [1]:
            continue
        indices.append(Index(f"term[{n}]", "hyperedge", len(factors)))
        for core in cores:
            values = [
                (factor if core == cores[0] else 1) * (term in (0, state + 1))
                for term, factor in enumerate(factors)
                for state in range(count)
            ]
            table = Table(tuple(values), (len(factors), count))
            nodes.append(Node(f"agree[{n},{core}]", ((f"term[{n}]",), (states[core],)), table))
    return Network((), tuple(indices), tuple(nodes), tuple(zip(states)))


def worst_moment(random_map: Network) -> tuple[Network, Groups]:
    """The largest E |f(x)|^4 over unit inputs, as a constant network, and a sweep over the cores.

    A basis vector attains it for normal cores, and the uniform vector for Rademacher ones. A
    Rademacher core that shares a mode with another counts as normal, which gives a bound.
    """
    draft = Draft(state_weights(random_map))
    if count_states(random_map) > ALL_EQUAL:
        legs = {leg for axis in random_map.output[1:] for leg in axis}
        for at, core in enumerate(random_map.nodes):
            own = legs.intersection(core.indices)
            is_alone = all(set(random_map.ends[leg]) == {core.name} for leg in own)
            excess = -2 * is_alone / math.prod(random_map.extents[leg] for leg in own)
            draft.nodes[at] = replace(draft.nodes[at], content=Table((1, 1, 1, excess), (4,)))
    groups: dict[str, list[int]] = {}
    for at, node in enumerate(draft.nodes):
        groups.setdefault(node.indices[-1], []).append(at)
    return draft.finish(()), list(groups.values())


def modes_of(random_map: Network, net: Network, axes: Sequence[int]) -> list[Mode]:
    """The projected axes, factored as in the input wherever the map treats an axis as a whole."""
    cores, nodes = _holders(random_map), _holders(net)
    modes = []
    for axis, legs in zip(axes, random_map.output[1:], strict=True):
        own = net.output[axis]
        if len({cores[leg] for leg in legs}) == 1:
            modes += [Mode(axis, net.extents[leg], cores[legs[0]], nodes[leg][0]) for leg in own]
        else:
            node = nodes[own[0]][0]
            modes += [Mode(axis, random_map.extents[leg], cores[leg], node) for leg in legs]
    return modes


def moment_term(net: Network, modes: Sequence[Mode], states: Sequence[int]) -> Network:
    """One unweighted term of E |f(x)|^4: each core is in the given state."""
    nodes: list[Node] = []
    for n, mode in enumerate(modes):
        for core in mode.cores:
            paired = set(_COPIES) if states[core] == ALL_EQUAL else {0, states[core] + 1}
            for equal in filter(None, (paired, set(_COPIES) - paired)):
                held = tuple([(f"copy[{n},{copy}]",) for copy in sorted(equal)])
                nodes.append(Node(f"equal[{len(nodes)}]", held, Identity()))
    return _on_four_copies(net, modes, [], nodes)


def fourth_moment(
    random_map: Network, net: Network, modes: Sequence[Mode]
) -> tuple[Network, Groups]:
    """E |f(x)|^4 for the value x of a network, with the same inputs, and a sweep over x."""
    weights, count = state_weights(random_map), count_states(random_map)
    indices, nodes = list(weights.indices), list(weights.nodes)
    first_constant = 4 * len(net.nodes)
    groups = [[[copy * len(net.nodes) + at] for copy in _COPIES] for at in range(len(net.nodes))]
    for n, mode in enumerate(modes):
        for core in mode.cores:
            # The state makes each later copy equal either copy 0 or a spare index. One node for
            # all four copies would need the fourth power of the mode's size.
            spare = f"spare[{n},{core}]"
            indices.append(Index(spare, "hyperedge", mode.size))
            for copy in _COPIES[1:]:
                to_first = tuple([state in (copy - 1, ALL_EQUAL) for state in range(count)])
                to_spare = tuple([state != copy - 1 for state in range(count)])
                for other, when in ((f"copy[{n},0]", to_first), (spare, to_spare)):
                    groups[mode.node][copy].append(first_constant + len(nodes))
                    held = (weights.output[core], (f"copy[{n},{copy}]",), (other,))
                    nodes.append(Node(f"gate[{len(nodes)}]", held, _gate(when, mode.size)))
    position = {node.name: first_constant + at for at, node in enumerate(weights.nodes)}
    for core, (state,) in enumerate(weights.output):
        places = [mode.node for mode in modes if core in mode.cores] or [len(groups) - 1]
        # Weights that continue an earlier core's terms go before this core's modes.
        own = [weights.node_by_name[name] for name in weights.ends[state]]
        early = [node for node in own if weights.ends[node.indices[0]][0] != node.name]
        groups[min(places)].insert(0, [position[node.name] for node in early])
        groups[max(places)].append([position[node.name] for node in own if node not in early])
    moment = _on_four_copies(net, modes, indices, nodes)
    reshapes = [[at] for at in range(first_constant + len(nodes), len(moment.nodes))]
    return moment, [group for around in groups for group in around if group] + reshapes


def _holders(net: Network) -> dict[str, tuple[int, ...]]:
    """The positions of the nodes on each index."""
    position = {node.name: at for at, node in enumerate(net.nodes)}
    return {index: tuple(sorted({position[n] for n in names})) for index, names in net.ends.items()}


def _summed_indices(random_map: Network) -> dict[tuple[int, ...], tuple[float, list[float]]]:
    """For each set of cores that share bonds or row indices, the weight that those give.

    First comes the weight when the cores' states differ, then one for each pairing that they may
    agree on. An index weighs 1 if two of its copies stay free, and otherwise 1 / size. The norm
    has paired the copies of a row index already, so only pairing 0 leaves two of them free.
    """
    weights: dict[tuple[int, ...], tuple[float, list[float]]] = {}
    rows, holders = random_map.output[0], _holders(random_map)
    for index in random_map.indices:
        if index.kind == "leg" and index.name not in rows:
            continue
        share = 1 / random_map.extents[index.name]
        apart, together = weights.get(holders[index.name], (1.0, [1.0] * ALL_EQUAL))
        if index.name in rows:
            together = [together[0], *[share * weight for weight in together[1:]]]
        weights[holders[index.name]] = share * apart, together
    return weights


@lru_cache(maxsize=24)
def _gate(when: tuple[bool, ...], size: int) -> Table:
    """The identity matrix in some states, and all ones in the others."""
    identity = ((1,) + (0,) * size) * (size - 1) + (1,)
    values = sum([identity if is_closed else (1,) * size**2 for is_closed in when], ())
    return Table(values, (len(when), size, size))


def _on_four_copies(
    net: Network, modes: Sequence[Mode], indices: list[Index], nodes: list[Node]
) -> Network:
    """Join nodes that hold copies of the modes to x, conj(x), x and conj(x)."""
    order = len(net.output)
    legs: dict[int, tuple[str, ...]] = {}  # by the axis of the four copies that they meet
    for copy in _COPIES:
        for n, (axis, size, *_) in enumerate(modes):
            indices.append(Index(f"copy[{n},{copy}]", "leg", size))
            legs[copy * order + axis] = (*legs.get(copy * order + axis, ()), indices[-1].name)
    moment = Network((), tuple(indices), tuple(nodes), tuple(legs.values()))
    joined = contract(tied_copies(net, [False, True, False, True]), list(legs), moment)
    # The norm pairs the axes that the map leaves alone.
    draft, count = Draft(joined), len(joined.output) // 4
    for at in (*range(count), *range(2 * count, 3 * count)):
        join(draft, joined.output[at], joined.output[at + count])
    return draft.finish(())
