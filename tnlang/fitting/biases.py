"""The plain completion: the mean plus a bias for each slice, as the arrays of a given network."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.losses import Criterion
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


def fit_biases(data: EntriesData, net: Network, loss: Criterion | None = None) -> Biases:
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
