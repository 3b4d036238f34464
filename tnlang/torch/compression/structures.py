"""The networks that are tried for a weight, and fitting one of a given size."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tnlang.fitting.driver import Fit, Schedule, improve
from tnlang.fitting.intake import objective_for
from tnlang.fitting.starts import spectral_start
from tnlang.ir import Network
from tnlang.model.simple_form import is_tree, legs_of, scaled
from tnlang.model.tensor import Arrays, Tensor
from tnlang.syntax import parse
from tnlang.torch.compression.sensitivity import Metric

Shape = tuple[int, ...]

# A ridge keeps CP's terms from growing and cancelling, which would harm tuning.
_RIDGE, _STALL = 0.1, 1e-4


class Structure(NamedTuple):
    """Each leg is on one node, so that whitening a leg changes only that node's array."""

    name: str
    nodes: str
    # From the weight's shape and a rank.
    parameters: Callable[[Shape, int], int]

    def within(self, shape: Shape, budget: int) -> Network | None:
        """The network of the highest rank that has no more parameters, if there is one."""
        rank = bisect_right(range(1, budget + 1), budget, key=lambda r: self.parameters(shape, r))
        if not rank:
            return None
        lines = [f"leg {leg} : {size}" for leg, size in zip("oik", shape, strict=False)]
        nodes = self.nodes if len(shape) == 3 else self.nodes.replace(", k", "")
        return parse("\n".join([*lines, f"rank R = {rank}", nodes.format(S=_scaled(shape, rank))]))


def _scaled(shape: Shape, rank: int) -> int:
    """The rank that is to the inputs as this one is to the outputs."""
    return math.ceil(rank * shape[1] / shape[0])


TWO_FACTORS = Structure(
    "two factors",
    "edge r : R; node U(o, r); node V(r, i, k)",
    lambda shape, rank: rank * (shape[0] + math.prod(shape[1:])),
)
# For a kernel, the quickest to run first.
FOR_KERNELS = (
    TWO_FACTORS,
    Structure(
        "Tucker",
        "edge r : R; edge s : {S}; node U(o, r); node C(r, s, k); node V(s, i)",
        lambda shape, rank: rank * shape[0] + _scaled(shape, rank) * (shape[1] + rank * shape[2]),
    ),
    Structure(
        "CP",
        "hyperedge r : R; node U(o, r); node K(r, k); node V(r, i)",
        lambda shape, rank: rank * sum(shape),
    ),
)


def fitted(whitened: np.ndarray, net: Network, sweeps: int, seed: int, deadline: float) -> Fit:
    objective = objective_for(whitened)
    start = spectral_start(objective, net, np.random.default_rng(seed), {})
    schedule = Schedule(sweeps, _STALL, deadline=deadline)
    if not is_tree(net):
        schedule = schedule._replace(sweeps=1, cooling=[(_RIDGE, sweeps)])
    fit = improve(objective, start, schedule)
    return replace(fit, arrays=scaled(net, fit.arrays, fit.arrays, objective.data.unit))


def unwhitened(tensor: Tensor, metric: Metric) -> Arrays:
    """The weight's own arrays, with each slice of a bond equally large on all its nodes."""
    net, arrays = tensor.network, dict(tensor.arrays)

    def ends(index: str) -> list[tuple[str, int]]:
        return [(name, net.node_by_name[name].indices.index(index)) for name in net.ends[index]]

    for weight_axis, leg in enumerate(legs := legs_of(net)):
        ((name, axis),) = ends(leg)
        arrays[name] = metric.unwhitened(arrays[name], axis, weight_axis)
    for bond in [index for index in net.extents if index not in legs]:
        slices = {name: arrays[name].swapaxes(axis, -1) for name, axis in ends(bond)}
        sizes = [np.sqrt((s**2).reshape(-1, s.shape[-1]).mean(0)) for s in slices.values()]
        even = np.prod(sizes, 0) ** (1 / len(sizes))
        for (name, axis), size in zip(ends(bond), sizes, strict=True):
            arrays[name] = (slices[name] * (even / np.where(size, size, 1))).swapaxes(axis, -1)
    return arrays
