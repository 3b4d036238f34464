"""Arrays to start a fit from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import numpy as np

from tnlang.ir import Network
from tnlang.learning.plain import Arrays, plain_form
from tnlang.learning.targets.base import Target


def random_start(
    target: Target,
    net: Network,
    rng: np.random.Generator,
    given: Mapping[str, np.ndarray] | None = None,
) -> Arrays:
    """Random arrays for the inputs that are not given, so that the model's norm is the data's."""
    arrays, problem = dict(given or {}), target.problem(net)
    plain = problem.plain
    dtype = np.result_type(target.dtype, *{a.dtype for a in plain.spread(arrays).values()})
    drawn = [name for name in net.inputs if name not in arrays]
    for name in drawn:
        node = net.node_by_name[name]
        shape = net.shape_of(node.axes)
        arrays[name] = rng.standard_normal(shape)
        if dtype.kind == "c":
            arrays[name] = (arrays[name] + 1j * rng.standard_normal(shape)) / math.sqrt(2)
        # Each node takes its share of every index, which keeps long products near 1.
        shares = [net.extents[index] ** (1 / len(net.ends[index])) for index in node.indices]
        arrays[name] = np.asarray(arrays[name] / math.sqrt(math.prod(shares)))
    norm = problem.norm(plain.spread(arrays))
    return scaled(net, arrays, drawn, 1 / norm) if drawn and 0 < norm < math.inf else arrays


def scaled(net: Network, arrays: Arrays, free: Iterable[str], factor: float) -> Arrays:
    """Arrays whose value is a positive `factor` times as large. The free ones share the change."""
    names = list(free)
    share = factor ** (1 / len(plain_form(net).occurrences(names)))
    return arrays | {name: np.asarray(arrays[name] * share) for name in names}
