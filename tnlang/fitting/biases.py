"""The plain completion: the mean plus a bias for each slice, as the arrays of a given network."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.losses import Loss
from tnlang.ir import Network
from tnlang.model.entries import places_of, slice_numbers
from tnlang.model.simple_form import legs_of
from tnlang.model.tensor import Arrays, squared_norm

_MOST_ROUNDS, _STALL = 100, 1e-3
# A step in log-odds or log rates is cut to this length.
_REWEIGHTINGS, _LONGEST_STEP = 12, 1.5


class Biases(NamedTuple):
    mean: complex
    by_leg: Arrays
    # The root mean squares of the data around the mean, and around the biases too.
    spread: float
    noise: float
    # How many of the biases the data determine.
    freedom: float
    # Whether they add up to the logarithms of rates.
    are_logarithms: bool = False

    def at(self, net: Network, coordinates: np.ndarray) -> np.ndarray:
        rows = {leg: slice_numbers(coordinates, places_of(net, [leg])) for leg in self.by_leg}
        start = np.full(coordinates.shape[1], self.mean)
        return sum([bias[rows[leg]] for leg, bias in self.by_leg.items()], start)


def fit_biases(data: EntriesData, net: Network, loss: Loss | None = None) -> Biases:
    """Under a loss, by reweighted least squares."""
    weights = np.ones(len(data.values)) if data.roots is None else data.roots**2
    weights = weights if data.weights is None else data.weights
    values = data.values if data.roots is None else data.values / data.roots
    if not (loss and loss.linearised and loss.constant):
        return _least_squares(data, net, values, weights)
    predicted, longest = loss.constant(values), math.inf if loss.name == "huber" else _LONGEST_STEP
    predicted = np.log(predicted + 1e-100) if loss.name == "poisson" else predicted
    for _ in range(_REWEIGHTINGS):
        working, factors = loss.linearised(predicted, values)
        biases = _least_squares(data, net, working, weights * factors / np.mean(weights * factors))
        step = biases.at(net, data.coordinates) - predicted
        predicted = predicted + np.clip(step, -longest, longest)
        if squared_norm(step) <= _STALL * biases.noise**2 * len(step) / 10:
            break
    return biases._replace(are_logarithms=loss.name == "poisson")


def _least_squares(
    data: EntriesData, net: Network, values: np.ndarray, weights: np.ndarray
) -> Biases:
    """Each leg's biases are shrunk by the ratio of the noise to their own variance."""
    rows = {leg: data.numbers(places_of(net, [leg])) for leg in legs_of(net)}
    counts = {leg: np.bincount(at, weights, net.extents[leg]) for leg, at in rows.items()}
    mean = np.average(values, weights=weights)
    rest = values - mean
    spread = noise = np.average(abs(rest) ** 2, weights=weights)
    biases = {leg: np.zeros(net.extents[leg], values.dtype) for leg in rows}
    variances, freedom = dict.fromkeys(rows, spread), 0.0
    for number in range(_MOST_ROUNDS):
        if noise <= 1e-30 * (spread + abs(mean) ** 2):
            break
        freedom = 0.0
        for leg, at in rows.items():
            sums = counts[leg] * biases[leg]
            np.add.at(sums, at, weights * rest)
            precisions = counts[leg] + noise / variances[leg]
            # The common part of the biases belongs to the mean, which is not shrunk.
            shift = np.sum(sums / precisions) / np.sum(counts[leg] / precisions)
            new = (sums - shift * counts[leg]) / precisions
            rest -= (new - biases[leg] + shift)[at]
            biases[leg], mean = new, mean + shift
            determined = np.sum(counts[leg] / precisions)
            variances[leg] = max(squared_norm(new) / determined, 1e-12 * noise)
            freedom += determined
        before = noise
        noise = np.vdot(rest, weights * rest).real / max(len(rest) - freedom, 1)
        if number >= 3 and abs(before - noise) < _STALL * noise:
            break
    return Biases(mean, biases, math.sqrt(spread), math.sqrt(noise), 1 + freedom)


class Embedding(NamedTuple):
    """Arrays for a simple network, and how many values of each bond they use."""

    arrays: Arrays
    used: dict[str, int]
    # The end of a bond that is nearer to the first node, where that is not simply its first end.
    uppers: dict[str, str]


def as_sum(net: Network, biases: Biases) -> Embedding | None:
    """The biases exactly, if some tree of bonds has the ranks for that.

    Seen from its parent, each subtree offers two tensors: all ones, and the sum of its biases. A
    bond's first value asks all the subtrees on it for ones, and each further value asks one of
    them for its sum.
    """
    root, used = net.nodes[0].name, {i: 1 for i in net.extents if i not in biases.by_leg}
    parents: dict[str, tuple[str, int] | None] = {root: None}
    uppers, queue = dict[str, str](), [root]
    for name in queue:
        for bond in net.node_by_name[name].indices:
            children = [end for end in net.ends[bond] if end not in parents and bond in used]
            for child in children[: net.extents[bond] - used.get(bond, 0)]:
                if uppers.setdefault(bond, name) == name:
                    parents[child], used[bond] = (bond, used[bond]), used[bond] + 1
                    queue.append(child)
    if len(queue) < len(net.nodes):
        return None
    unit, arrays = biases.spread or 1.0, {}
    for node in net.nodes:
        own = sum(_along(net, node.name, leg, b) for leg, b in _own_biases(net, node.name, biases))
        # How many of its children each entry asks for their sums, and which entries are in use.
        asked, is_used = np.zeros((), int), np.ones(net.shape_of(node.axes), bool)
        for bond in used.keys() & node.indices:
            values = _along(net, node.name, bond, np.arange(net.extents[bond]))
            is_used &= values < used[bond]
            asked = asked + (values > 0) * (uppers.get(bond) == node.name)
        if (parent := parents[node.name]) is None:
            array = (asked == 0) * (own + biases.mean) + (asked == 1) * unit
        else:
            is_sum = _along(
                net, node.name, parent[0], np.arange(net.extents[parent[0]]) == parent[1]
            )
            array = np.where(is_sum, (asked == 0) * own / unit + (asked == 1), asked == 0)
        arrays[node.name] = np.asarray(array * is_used, np.result_type(biases.mean, float))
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
