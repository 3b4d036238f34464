"""Arrays to start a fit from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import numpy as np

from tnlang.ir import Network
from tnlang.learning.equations import Layout
from tnlang.learning.plain import Arrays, legs_of, plain_form
from tnlang.learning.spectral import leading_part, own_legs, unfolding
from tnlang.learning.targets.base import Target


def first_start(target: Target, net: Network, rng: np.random.Generator, given: Arrays) -> Arrays:
    """The most promising arrays for the inputs that are not given."""
    plain = plain_form(net)
    if target.dense is None or len(plain.sources) > len(net.inputs):
        return later_start(target, net, rng, given)
    arrays, legs = _drawn(target, net, rng, given), legs_of(net)
    tensor = target.dense.reshape([net.extents[leg] for leg in legs])
    spread = plain.spread(arrays)
    nodes = [name for name in plain.sources if name not in given]
    for name in nodes:
        if own := own_legs(plain.network, name):
            layout = Layout(plain.network, name, own, ())
            columns = layout.fold(spread[name])[:, 0].copy()
            basis, _ = leading_part(unfolding(tensor, legs, own), columns.shape[1], rng)
            columns[:, : basis.shape[1]] = basis * np.linalg.norm(columns) / columns.shape[1] ** 0.5
            spread[name] = layout.unfold(columns)
    return arrays | plain.collect(spread, nodes)


def later_start(target: Target, net: Network, rng: np.random.Generator, given: Arrays) -> Arrays:
    return random_start(target, net, rng, given)


def random_start(
    target: Target,
    net: Network,
    rng: np.random.Generator,
    given: Mapping[str, np.ndarray] | None = None,
) -> Arrays:
    """Random arrays for the inputs that are not given, so that the model's norm is the data's."""
    arrays, problem = _drawn(target, net, rng, given or {}), target.problem(net)
    drawn = [name for name in net.inputs if name not in (given or {})]
    norm = problem.norm(problem.plain.spread(arrays)) if drawn else 0
    return scaled(net, arrays, drawn, 1 / norm) if 0 < norm < math.inf else arrays


def _drawn(
    target: Target, net: Network, rng: np.random.Generator, given: Mapping[str, np.ndarray]
) -> Arrays:
    arrays = dict(given)
    dtype = np.result_type(target.dtype, *{a.dtype for a in plain_form(net).spread(given).values()})
    for name, shape in net.inputs.items():
        if name not in given:
            # Each node takes its share of every index, which keeps long products near 1.
            indices = net.node_by_name[name].indices
            share = math.prod([net.extents[i] ** (1 / len(net.ends[i])) for i in indices])
            arrays[name] = np.asarray(standard_normal(rng, shape, dtype) / math.sqrt(share))
    return arrays


def standard_normal(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    if dtype.kind == "c":
        return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / math.sqrt(2)
    return rng.standard_normal(shape)


def scaled(net: Network, arrays: Arrays, free: Iterable[str], factor: float) -> Arrays:
    """Arrays whose value is a positive `factor` times as large. The free ones share the change."""
    names = list(free)
    share = factor ** (1 / len(plain_form(net).occurrences(names)))
    return arrays | {name: np.asarray(arrays[name] * share) for name in names}


def is_tree(net: Network) -> bool:
    """Whether it is all untied inputs, joined by edges with no loop, each leg on one node."""
    plain = plain_form(net)
    legs, parts = set(legs_of(net)), {name: {name} for name in plain.network.node_by_name}
    for index, ends in plain.network.ends.items():
        if len(ends) != (1 if index in legs else 2) or (ends[1:] and ends[1] in parts[ends[0]]):
            return False
        joined = parts[ends[0]] | parts[ends[-1]]
        parts |= dict.fromkeys(joined, joined)
    return len(plain.sources) == len(net.inputs) and not plain.constants
