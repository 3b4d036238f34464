"""The plain regression on products of features: one term for each factor, by ridge regression."""

from __future__ import annotations

import math

import numpy as np

from tnlang.fitting.biases import Biases, as_sum
from tnlang.fitting.data.base import ObservedProblem
from tnlang.fitting.data.factored import WEIGHTS, feature_matrices
from tnlang.fitting.neutral_start import constant_parts
from tnlang.fitting.objective import Objective
from tnlang.fitting.plain_answer import can_hold, from_simple
from tnlang.ir import Network
from tnlang.model.blocks import Block, contract
from tnlang.model.simple_form import legs_of, network_of, simple_form
from tnlang.model.tensor import Tensor

ADDITIVE = "one term for each feature"
_MOST_FLOPS = 1e10
# As shares of the largest squared singular value.
_RIDGES = np.logspace(-14, 2, 65)


def additive_tensor(objective: Objective, net: Network) -> Tensor | None:
    """None unless there is one output, and the network has the ranks and freedom to hold a sum."""
    problem, host = objective.data.problem(net), simple_form(net).network
    assert isinstance(problem, ObservedProblem)
    form, constants = problem.form, constant_parts(problem.form)
    if not can_hold(objective, net) or not constants or set(constants) != set(legs_of(host)):
        return None
    design = np.hstack([form.constants[name] for name in feature_matrices(form)])
    if design.size * min(design.shape) > _MOST_FLOPS:
        return None
    roots = form.constants.get(WEIGHTS, np.ones(len(design))).ravel()
    mean, slopes = _ridge_regression(design, roots, problem.values.ravel())
    terms = np.split(slopes, np.cumsum(list(map(len, constants.values())))[:-1])
    # First on legs of size 2, whose second value switches a factor's term on.
    switches = dict.fromkeys(constants, np.arange(2.0))
    small = network_of(host.nodes, host.output, host.extents | dict.fromkeys(constants, 2))
    if (embedding := as_sum(small, Biases(mean, switches, 1.0, 0.0, 0.0))) is None:
        return None
    bases = {
        leg: Block((f"<{leg}>", leg), np.stack([constant - term, term]))
        for (leg, constant), term in zip(constants.items(), terms, strict=True)
    }
    arrays = {}
    for node in host.nodes:
        switched = tuple([f"<{i}>" if i in bases else i for i in node.indices])
        own = [bases[index] for index in node.indices if index in bases]
        arrays[node.name] = contract(
            [Block(switched, embedding.arrays[node.name]), *own], node.indices
        )
    return from_simple(net, arrays)


def _ridge_regression(
    design: np.ndarray, roots: np.ndarray, values: np.ndarray
) -> tuple[complex, np.ndarray]:
    """The intercept and the slopes, at the ridge that generalised cross-validation prefers.

    `values` have been multiplied by `roots`, those of the samples' weights.
    """
    centre, mean = roots**2 @ design / (roots @ roots), roots @ values / (roots @ roots)
    left, sizes, right = np.linalg.svd(roots[:, None] * (design - centre), full_matrices=False)
    centred = values - mean * roots
    along = left.conj().T @ centred
    gains = sizes / (sizes**2 + _RIDGES[:, None] * (sizes[0] ** 2 or 1))
    misses = (
        np.linalg.norm(centred - left @ along) ** 2 + (1 - gains * sizes) ** 2 @ abs(along) ** 2
    )
    room = len(values) - 1 - gains @ sizes
    scores = np.where(room > 1, misses / np.maximum(room, 1) ** 2, math.inf)
    slopes = right.conj().T @ (gains[scores.argmin()] * along)
    return mean - centre @ slopes, slopes
