"""The plain answer as a fit of any network: a candidate, and a start."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from tnlang.fitting.biases import Biases
from tnlang.fitting.data.base import ObservedProblem
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.samples import SamplesData
from tnlang.fitting.driver import Fit, Schedule, favoured, improve, judge
from tnlang.fitting.embedding import Sums, as_product, as_sum, with_spare_values_drawn
from tnlang.fitting.objective import Objective
from tnlang.fitting.starts import drawn_arrays, random_start
from tnlang.ir import Network
from tnlang.model.simple_form import simple_form
from tnlang.model.tensor import Arrays, Tensor

BIASES = "mean and biases"
_ENTRIES_PER_PARAMETER, _SWEEPS = 10, 20


def plain_fit(objective: Objective, net: Network, biases: Biases, deadline: float) -> Fit | None:
    """Its score lets it win unless the data show that another fit is better."""
    tensor = holding(objective, net, biases)
    if tensor is None and objective.nonnegative:
        return None
    fit = judge(objective, tensor or _nearest(objective, net, biases, deadline), BIASES)
    fit, count = replace(fit, is_plain_answer=True), objective.data.observations
    if objective.held_out is not None:
        return favoured(objective, fit)
    # Others are ranked by their own error, which their freedom makes less than the true one.
    theirs, ours = count - _freedom(objective, net), count - biases.freedom
    return replace(fit, score=fit.score * theirs / ours) if min(theirs, ours) > 0 else fit


def is_clearly_better(objective: Objective, fit: Fit, plain: Fit) -> bool:
    """Under a loss, whether a fit gains more on held-out data than its standard error."""
    loss, held_out = objective.loss, objective.held_out
    if loss is None or held_out is None or fit.reason == "tol":
        return True
    problem = held_out.problem(fit.network)
    assert isinstance(problem, ObservedProblem)
    new, old = (problem.predict(problem.form.spread(each.arrays)) for each in (fit, plain))
    (after, new_slopes), (before, old_slopes) = (
        loss.evaluate(predicted, problem.values, held_out.weights) for predicted in (new, old)
    )
    # Each observation's share of the gain, by the trapezoidal rule.
    gains = ((new_slopes + old_slopes) / 2 * (old - new)).reshape(len(new), -1).sum(1)
    return bool(before - after > gains.std() * math.sqrt(len(gains)))


def or_zero(objective: Objective, fit: Fit) -> Fit:
    """Zero, the mean of centred outputs, in place of a regression that predicts worse than that."""
    is_regression = isinstance(objective.data, SamplesData) and objective.loss is None
    if not (is_regression and objective.prior.is_learnt and (fit.held_out_error or 0) > 1):
        return fit
    zeros = {name: np.zeros_like(fit.arrays[name]) for name in objective.free(fit.network)}
    zero = judge(objective, Tensor(fit.network, fit.arrays | zeros), "zero")
    return fit if fit.reason == "tol" else replace(zero, reason=fit.reason)


def holding(
    objective: Objective, net: Network, biases: Biases, rng: np.random.Generator | None = None
) -> Tensor | None:
    """The biases, written into a network of free inputs. With `rng`, spare ranks are drawn."""
    if not can_hold(objective, net):
        return None
    form = simple_form(net)
    is_positive = bool(objective.nonnegative)
    if is_positive and math.prod(form.constants.values()) < 0:
        return None
    embedding = None if is_positive else as_sum(form.network, Sums.of(biases))
    embedding = embedding or as_product(form.network, biases, is_positive)
    arrays = embedding.arrays
    if rng is not None:
        drawn = form.spread(drawn_arrays(objective, net, rng, {}))
        arrays = with_spare_values_drawn(form.network, embedding, biases, drawn)
    return from_simple(net, arrays)


def can_hold(objective: Objective, net: Network) -> bool:
    """Whether each node has a free array of its own, so that any can be written into it."""
    form = simple_form(net)
    is_free = len(form.sources) <= len(objective.free(net))
    return is_free and not any(map(np.ndim, form.constants.values()))


def from_simple(net: Network, arrays: Arrays) -> Tensor:
    """The tensor that the arrays of its simple form make without the network's scale."""
    form = simple_form(net)
    first, scale = form.network.nodes[0].name, math.prod(form.constants.values())
    return Tensor(net, form.collect(arrays | {first: arrays[first] / scale}, form.sources))


def _nearest(objective: Objective, net: Network, biases: Biases, deadline: float) -> Tensor:
    """A network with ties or given arrays, fitted to the biases all over the tensor."""
    rng, shapes = np.random.default_rng(0), net.inputs
    count = _ENTRIES_PER_PARAMETER * sum([math.prod(shapes[name]) for name in objective.free(net)])
    coordinates = np.array([rng.integers(length, size=count) for length in net.shape])
    made_up = EntriesData(coordinates, biases.at(simple_form(net).network, coordinates), net.shape)
    stand_in = Objective(made_up, fixed=objective.fixed)
    start = random_start(stand_in, net, rng, is_positive=True)
    return improve(stand_in, start, Schedule(_SWEEPS, deadline=deadline))


def _freedom(objective: Objective, net: Network) -> int:
    """The free parameters, less those that a change of gauge takes."""
    free, shapes = set(objective.free(net)), net.inputs
    count = sum([math.prod(shapes[name]) for name in free])
    for index in net.indices:
        ends, rank = net.ends[index.name], net.extents[index.name]
        if index.kind != "leg" and free.issuperset(ends):
            count -= rank**2 if len(ends) == 2 else rank * (len(ends) - 1)
    return count
