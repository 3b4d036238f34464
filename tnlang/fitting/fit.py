"""`fit`: the best arrays for a given network."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tnlang.checks import whole_number
from tnlang.errors import DataError
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.filled import FilledData
from tnlang.fitting.driver import Fit, Schedule, improve, judge
from tnlang.fitting.functions import FunctionJob, fit_function, refuse_options
from tnlang.fitting.intake import as_array_if_small, as_entries, check_target, objective_for
from tnlang.fitting.loss_intake import with_signs
from tnlang.fitting.minibatch_stages import stages_for
from tnlang.fitting.objective import Objective
from tnlang.fitting.options import (
    as_axes,
    check_magnitudes,
    check_options,
    check_size,
    given_arrays,
    within_memory,
)
from tnlang.fitting.plain_answer import or_zero
from tnlang.fitting.restarts import Restarts
from tnlang.fitting.results import finish, warn_of_gaps
from tnlang.fitting.smoothing import smoothed
from tnlang.fitting.stages import Stages
from tnlang.fitting.starts import near_the_data
from tnlang.fitting.stopping import EXACT
from tnlang.fitting.targets import Function, Loss
from tnlang.ir import Network
from tnlang.model.intake import check_number
from tnlang.model.model import Model, with_shapes
from tnlang.model.simple_form import scaled, simple_form
from tnlang.model.tensor import Arrays, squared_norm
from tnlang.progress import ProgressCallback
from tnlang.syntax import NetworkLike, as_network

# Least squares on an array with gaps stands unless its held-out error is this many times its own,
# or this many times that of the first guess at the gaps.
_OVERFITTED, _WORSE_THAN_GUESSING = 2, 1.05
# With `smooth`, a fit without it is tried too if one of its sweeps takes at most these nanoseconds.
_LONGEST_ROUGH_SWEEP, _SWEEPS_ON_ALL_DATA = 1e8, 10
_ERROR_ACCURACY = 1e-6
_SLOW_NODES = 300


def fit(
    target: Any,
    net: NetworkLike,
    *,
    fixed: Mapping[str, Any] | None = None,
    init: Model | Mapping[str, Any] | None = None,
    loss: str | Callable[[np.ndarray, np.ndarray], Any] = "squared",
    nonnegative: bool | str | Sequence[str] = False,
    weights: ArrayLike | None = None,
    ridge: float | None = None,
    smooth: int | Sequence[int] | None = None,
    tol: float | None = None,
    restarts: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    executor: Any = None,
    progress: ProgressCallback | None = None,
) -> Model:
    """Find the arrays that bring a network closest to a target.

    `target` is an array, in which NaN or masked entries are missing, or else `Entries`, `Samples`,
    a `Model`, a `Loss` or a `Function`. Inputs named in `fixed` keep those arrays, and those in
    `init` start from them. `weights` multiply each observation's loss. Where data are missing, a
    prior is learnt, unless `ridge` gives a fixed penalty; `smooth` names axes along which
    neighbours are alike.

    `loss` is "squared", "huber", "poisson", "logistic", "softmax", or a function of the model's
    values and the data's that returns each entry's loss and derivative; with any but the first, the
    error is the mean loss. `nonnegative` is True, or names the inputs that have no negative entry.

    The fit stops early once the error is at most `tol`, or after `time_limit` seconds. It
    tries up to `restarts` further starts, on `executor` if there is one; by default, as many as the
    problem seems to need.

    >>> from tnlang.formats import cp
    >>> model = fit(np.arange(24).reshape(3, 4, 2), cp((3, 4, 2), rank=3), tol=1e-3)
    >>> model.stop_reason, model.arrays["U[1]"].shape
    ('tol', (3, 3))
    """
    check_number("tol", tol, -math.inf if isinstance(target, Loss) or callable(loss) else 0)
    restarts = None if restarts is None else whole_number("restarts", restarts, least=0)
    if isinstance(target, Function):
        refuse_options(weights=weights, ridge=ridge, smooth=smooth)
        refuse_options(loss=None if loss == "squared" else loss, nonnegative=nonnegative or None)
        job = FunctionJob(target, tol, time_limit, seed, executor, progress)
        return fit_function(job, net, fixed, init, restarts, fit)
    seed, deadline = check_options(seed, time_limit, executor, progress)
    with within_memory():
        objective, net, start = _prepared(target, net, fixed, init, weights, ridge, loss)
        objective = with_signs(objective, nonnegative, net, start)
        axes = as_axes(smooth, len(net.shape))
        if axes and objective.has_loss_per_entry:
            raise DataError("smooth works with the squared loss only")
        warn_of_gaps(objective, axes)
        rng = np.random.default_rng([seed, 0, 2])
        if axes:
            objective = as_entries(objective, is_learnt=ridge is None)
        if axes or not objective.data.is_complete:
            objective = objective.validated(rng)
        stages = stages_for(objective)(objective, net, start, tol, deadline, seed)
        if len(net.nodes) > _SLOW_NODES and not (
            stages.is_free_tree and objective.data.is_complete
        ):
            slow = f"a sweep over {len(net.nodes)} nodes is slow: its time grows as their square"
            warnings.warn(slow, stacklevel=2)
        starts = Restarts(restarts, executor, progress)
        try:
            best = _fitted_smoothly(stages, starts, axes) if axes else starts.finished(stages)
            if ridge is None and _needs_a_prior(objective, best):
                objective = as_entries(objective, is_learnt=True).validated(rng)
                best = starts.finished(replace(stages, objective=objective))
        except KeyboardInterrupt:
            if (so_far := starts.best_so_far()) is None:
                raise
            best = replace(so_far, reason="interrupted")
        best = or_zero(objective, best)
        if doubt := starts.doubt(best):
            warnings.warn(doubt, stacklevel=2)
        return finish(objective, best, tol, _known_error(objective, best))


def _prepared(
    target: Any,
    spec: NetworkLike,
    fixed: Any,
    init: Any,
    weights: Any,
    ridge: float | None,
    loss: Any,
) -> tuple[Objective, Network, Arrays]:
    """The objective, the network with all its sizes, and the start in the objective's units."""
    check_target(target)
    net = as_network(spec)
    size = net.num_parameters or math.inf
    objective = objective_for(
        target, weights=weights, ridge=ridge, loss=loss, parameters=size, may_share=True
    )
    data = objective.data
    fixed, init = given_arrays(net, fixed, init)
    net = with_shapes(net, init | fixed, data.shape)
    if len(fixed) == len(net.inputs):
        cause = "all its inputs are fixed" if fixed else "all its nodes are constant or random"
        raise DataError(f"the network has nothing to fit: {cause}")
    check_size(net)
    check_magnitudes(net, fixed)
    objective = replace(as_array_if_small(objective), fixed=fixed)
    # Zeros are a saddle that no solver leaves, so they count as no start.
    init = {name: array for name, array in init.items() if array.any()}
    if init:
        dtype = np.result_type(data.dtype, *{array.dtype for array in (fixed | init).values()})
        init = scaled(net, {n: a.astype(dtype) for n, a in init.items()}, init, 1 / data.unit)
        init = near_the_data(objective, net, init)
    return objective, net, init


def _known_error(objective: Objective, fit: Fit) -> float | None:
    """The solver's own error on a full array, if no cancelling terms can have spoilt it."""
    if objective.loss or objective.data.dense is None or not objective.data.is_complete:
        return None
    # The product of the arrays' norms bounds every term of the squared residual.
    arrays = simple_form(fit.network).spread(fit.arrays).values()
    rounding = math.prod(map(squared_norm, arrays), start=math.ulp(1))
    return (
        fit.error
        if 0 < rounding < _ERROR_ACCURACY * (objective.data.reference * fit.error) ** 2
        else None
    )


def _needs_a_prior(objective: Objective, fit: Fit) -> bool:
    """Whether held-out entries speak against least squares on an array whose gaps were filled."""
    data, held_out = objective.data, objective.held_out
    if not isinstance(data, FilledData) or fit.held_out_error is None or fit.reason == "time_limit":
        return False
    assert isinstance(held_out, EntriesData)
    guessed = data.dense[*held_out.coordinates] - held_out.values
    guessing = max(float(np.linalg.norm(guessed)) / held_out.reference, fit.error)
    return fit.held_out_error > max(
        min(_OVERFITTED * fit.error, _WORSE_THAN_GUESSING * guessing), 1e3 * EXACT
    )


def _fitted_smoothly(stages: Stages, starts: Restarts, axes: Sequence[int]) -> Fit:
    """The network fitted to a smooth extension of the data, unless it does better without."""
    objective = stages.objective
    copies = smoothed(objective, axes, stages.deadline)
    prior = objective.prior._replace(is_learnt=False)
    on_copy = replace(objective.on_all_data(), data=copies.training, prior=prior)
    fitted = starts.finished(replace(stages, objective=on_copy, tol=None))
    smooth = replace(judge(objective, fitted, "smooth"), reason=fitted.reason)
    if objective.held_out is None or smooth.reason == "time_limit":
        return smooth
    is_affordable = stages.sweep_cost <= _LONGEST_ROUGH_SWEEP
    rough = starts.best(stages, smooth) if is_affordable else stages.plain_answer() or smooth
    if rough.score < smooth.score:
        return stages.finished(rough, starts.observe)
    schedule = Schedule(_SWEEPS_ON_ALL_DATA, deadline=stages.deadline)
    final = improve(replace(on_copy, data=copies.whole), fitted, schedule)
    return replace(smooth, arrays=final.arrays, history=fitted.history + smooth.history)
