"""Writing a sum or a product of one term for each leg into the arrays of a given network."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tnlang.fitting.biases import Biases
from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.model.tensor import Arrays, squared_norm


class Embedding(NamedTuple):
    """Arrays for a simple network, and how many values of each bond they use."""

    arrays: Arrays
    used: dict[str, int]
    # The end of a bond that is nearer to the first node, where that is not simply its first end.
    uppers: dict[str, str]


class Sums(NamedTuple):
    """Several sums at once. The last axis of `means`, of each term and of `readout` counts them."""

    means: np.ndarray
    terms: Arrays
    # For each leg with a term, the vector that stands for 1.
    ones: Arrays
    # How the sums make up the outputs, which lie along the leg with no term if there is one.
    readout: np.ndarray
    # The size of the terms.
    unit: float = 1.0

    @staticmethod
    def of(biases: Biases) -> Sums:
        terms = {leg: bias[:, None] for leg, bias in biases.by_leg.items()}
        ones = {leg: np.ones(len(term)) for leg, term in terms.items()}
        return Sums(np.array([biases.mean]), terms, ones, np.ones((1, 1)), biases.spread or 1.0)


def as_sum(net: Network, sums: Sums) -> Embedding | None:
    """The sums exactly, if some tree of bonds has the ranks for that.

    Seen from its parent, each subtree offers all ones, or the sums of its terms. A bond's first
    value asks all the subtrees on it for ones, and each further value asks one for one of its sums.
    """
    legs, count = legs_of(net), len(sums.means)
    output = next((leg for leg in legs if leg not in sums.terms), "")
    root = net.ends[output][0] if output else net.nodes[0].name
    used = {index: 1 for index in net.extents if index not in legs}
    # A child's bond, and the first of its values there.
    parents: dict[str, tuple[str, int] | None] = {root: None}
    uppers, queue = dict[str, str](), [root]
    for name in queue:
        for bond in net.node_by_name[name].indices:
            children = [end for end in net.ends[bond] if end not in parents and bond in used]
            for child in children[: (net.extents[bond] - used.get(bond, 0)) // count]:
                if uppers.setdefault(bond, name) == name:
                    parents[child], used[bond] = (bond, used[bond]), used[bond] + count
                    queue.append(child)
    if len(queue) < len(net.nodes):
        return None
    arrays = {}
    for node in net.nodes:

        def along(index: str, array: np.ndarray, name: str = node.name) -> np.ndarray:
            """With a last axis for the sums."""
            return array.reshape(*_along(net, name, index, np.zeros(len(array))).shape, -1)

        one, own = np.ones((1,) * len(node.indices) + (1,)), np.zeros(count)
        for leg in [i for i in node.indices if i in sums.terms and net.ends[i][0] == node.name]:
            ones = along(leg, sums.ones[leg])
            one, own = one * ones, own * ones + one * along(leg, sums.terms[leg])
        # How many children each entry asks for a sum, for which, and whether it is in use at all.
        asked, which, is_used = np.zeros((), int), np.zeros((), int), np.ones((), bool)
        for bond in used.keys() & node.indices:
            values = along(bond, np.arange(net.extents[bond]))
            is_used = is_used & (values < used[bond])
            if uppers.get(bond) == node.name:
                asked, which = asked + (values > 0), which + (values > 0) * ((values - 1) % count)
        passed_on = (asked == 1) * (which == np.arange(count)) * one
        if (parent := parents[node.name]) is None:
            offered = (asked == 0) * (own + sums.means * one) + passed_on * sums.unit
            parts = offered * (along(output, sums.readout) if output else sums.readout[0])
        else:
            wanted = along(parent[0], np.arange(net.extents[parent[0]]) - parent[1])
            is_ones = ((wanted < 0) | (wanted >= count)) * (asked == 0) / count
            offered = (asked == 0) * own / sums.unit + passed_on
            parts = (wanted == np.arange(count)) * offered + is_ones * one
        array = (parts * is_used).sum(-1)
        arrays[node.name] = np.array(np.broadcast_to(array, net.shape_of(node.axes)))
    return Embedding(arrays, used, uppers)


def as_product(net: Network, biases: Biases, is_positive: bool = False) -> Embedding:
    """At rank one: the mean times a factor for each slice, or alone if the biases outweigh it."""
    used = {i: 1 for i in net.extents if i not in biases.by_leg}
    mean = np.exp(biases.mean) if biases.are_logarithms else biases.mean
    arrays: Arrays = {}
    for node in net.nodes:
        array = np.ones(net.shape_of(node.axes), np.result_type(mean, float))
        for bond in used.keys() & node.indices:
            array *= _along(net, node.name, bond, np.arange(net.extents[bond]) == 0)
        for leg, bias in _own_biases(net, node.name, biases):
            if biases.are_logarithms:
                array *= _along(net, node.name, leg, np.exp(bias))
            elif squared_norm(bias) / len(bias) < abs(mean) ** 2:
                array *= _along(net, node.name, leg, 1 + bias / mean)
        array = array * (1 if arrays else mean)
        arrays[node.name] = np.asarray(np.maximum(array, 0) if is_positive else array)
    return Embedding(arrays, used, {})


def with_spare_values_drawn(
    net: Network, embedding: Embedding, biases: Biases, drawn: Arrays
) -> Arrays:
    """The embedding with `drawn`, whose tensor has entries near 1, on the bonds' unused values.

    Each bond's upper end scales those down, so that they add no more than the noise.
    """
    spare = {bond for bond, count in embedding.used.items() if count < net.extents[bond]}
    relative = biases.noise / (math.hypot(abs(biases.mean), biases.spread) or 1.0)
    arrays: Arrays = {}
    for node in net.nodes:
        small = relative / math.sqrt(len(net.nodes)) if arrays else biases.noise
        size = np.zeros(())
        for bond in spare.intersection(node.indices):
            is_spare = np.arange(net.extents[bond]) >= embedding.used[bond]
            is_upper = embedding.uppers.get(bond, net.ends[bond][0]) == node.name
            size = np.maximum(
                size, _along(net, node.name, bond, is_spare) * (small if is_upper else 1)
            )
        arrays[node.name] = np.asarray(embedding.arrays[node.name] + size * drawn[node.name])
    return arrays


def _own_biases(net: Network, name: str, biases: Biases) -> list[tuple[str, np.ndarray]]:
    """A leg's biases go to its first node."""
    legs = [index for index in net.node_by_name[name].indices if index in biases.by_leg]
    return [(leg, biases.by_leg[leg]) for leg in legs if net.ends[leg][0] == name]


def _along(net: Network, name: str, index: str, vector: np.ndarray) -> np.ndarray:
    """A vector that broadcasts along one axis of a node."""
    return vector.reshape([-1 if i == index else 1 for i in net.node_by_name[name].indices])
