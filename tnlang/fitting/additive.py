"""The plain regression on products of features: one term for each factor, by ridge regression."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from tnlang import formats
from tnlang.fitting.data.base import ObservedProblem
from tnlang.fitting.data.factored_samples import (
    WEIGHTS,
    FactoredSamples,
    feature_matrices,
    product_features,
)
from tnlang.fitting.driver import Fit, favoured, judge
from tnlang.fitting.embedding import Sums, as_sum
from tnlang.fitting.loss_stages import LossStages
from tnlang.fitting.neutral_start import constant_parts
from tnlang.fitting.objective import Objective
from tnlang.fitting.plain_answer import can_hold, from_simple
from tnlang.ir import Network
from tnlang.model.simple_form import legs_of, simple_form
from tnlang.model.tensor import Arrays

# A constant feature this large is all but spared by the ridge.
_INTERCEPT = 10.0
_MOST_FLOPS = 1e10
# As shares of the largest squared singular value.
_RIDGES = np.logspace(-14, 2, 65)


def additive_fit(objective: Objective, net: Network, deadline: float) -> Fit | None:
    """None unless the network has the ranks and the freedom to hold a sum for each output."""
    problem, host = objective.data.problem(net), simple_form(net).network
    assert isinstance(problem, ObservedProblem)
    form, constants = problem.form, constant_parts(problem.form)
    if not can_hold(objective, net) or not constants or len(legs_of(host)) > len(constants) + 1:
        return None
    design = np.hstack([form.constants[name] for name in feature_matrices(form)])
    values = problem.values.reshape(len(design), -1)
    # Only the differences of scores matter, which takes one sum less.
    is_softmax = objective.loss is not None and objective.loss.name == "softmax"
    readout = np.eye(values.shape[1])[:, int(is_softmax) :]

    def held(weight: np.ndarray) -> Arrays | None:
        """The weight's first row holds the intercepts."""
        weight = (weight - weight[:, :1] * is_softmax) @ readout
        cuts = np.cumsum(list(map(len, constants.values())))[:-1]
        terms = dict(zip(constants, np.split(weight[1:], cuts), strict=True))
        embedding = as_sum(host, Sums(weight[0], terms, constants, readout))
        return embedding and embedding.arrays

    zeros = np.zeros((1 + design.shape[1], values.shape[1]))
    if design.size * min(design.shape) * values.shape[1] > _MOST_FLOPS or held(zeros) is None:
        return None
    if objective.loss is None:
        roots = form.constants.get(WEIGHTS, np.ones(values.shape)).reshape(values.shape)
        weight = np.stack(list(map(partial(_ridge_regression, design), roots.T, values.T)), 1)
    else:
        weight = _under_loss(objective, design, values, deadline)
    fit = judge(objective, from_simple(net, held(weight) or {}), "one term for each feature")
    return favoured(objective, replace(fit, is_plain_answer=True))


def _under_loss(
    objective: Objective, design: np.ndarray, values: np.ndarray, deadline: float
) -> np.ndarray:
    """The intercepts and the slopes, from a fit of one matrix."""
    rows, weights = np.insert(design, 0, _INTERCEPT, axis=1), objective.data.weights
    weights = None if weights is None else weights.reshape(values.shape)
    data = FactoredSamples(product_features([rows]), values, 1.0, weights=weights)
    linear = Objective(data, objective.loss, objective.prior).validated(np.random.default_rng(1))
    stages = LossStages(linear, formats.dense(data.shape), deadline=deadline)
    (weight,) = stages.finished(stages.from_start(None, 0), None).arrays.values()
    return np.vstack([_INTERCEPT * weight[:1], weight[1:]])


def _ridge_regression(design: np.ndarray, roots: np.ndarray, values: np.ndarray) -> np.ndarray:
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
    return np.append(mean - centre @ slopes, slopes)
