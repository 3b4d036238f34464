"""`search`: checking the options, running a method, and making a model of the best fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tnlang.errors import DataError
from tnlang.fitting.data.filled import FilledData
from tnlang.fitting.driver import Fit
from tnlang.fitting.functions import FunctionJob, refuse_options
from tnlang.fitting.intake import as_entries, objective_for
from tnlang.fitting.loss_intake import with_signs
from tnlang.fitting.minibatch_stages import stages_for
from tnlang.fitting.objective import Objective
from tnlang.fitting.options import as_axes, check_options, within_memory
from tnlang.fitting.plain_answer import or_zero
from tnlang.fitting.results import finish, warn_of_gaps
from tnlang.fitting.smoothing import smoothed
from tnlang.fitting.stopping import OutOfTime, until
from tnlang.fitting.targets import Function
from tnlang.ir import Network, bind_shapes
from tnlang.ir.resizing import own_inputs
from tnlang.model.intake import input_arrays
from tnlang.model.model import Model
from tnlang.model.tensor import Tensor
from tnlang.planning.contraction import scale_factors
from tnlang.progress import Progress, ProgressCallback
from tnlang.search.functions import search_function
from tnlang.search.goal import judged_error
from tnlang.search.moves.tidying import tidied
from tnlang.search.outset import Outset, goal_for
from tnlang.search.padding import cropped, is_plain_array
from tnlang.search.restating import restated
from tnlang.search.run import Run, Task, labelled
from tnlang.search.strategies import seeds
from tnlang.search.strategies.auto import among_formats, auto
from tnlang.search.strategies.copies import compress_smoothed, is_smoothed, smooth_axes
from tnlang.search.strategies.greedy import greedy
from tnlang.search.strategies.ranks import tune_ranks
from tnlang.search.tuning import TUNING
from tnlang.syntax import NetworkLike, as_network, parse, rewrite

_RESTARTS = 5


def search(
    target: Any,
    net: NetworkLike | None = None,
    *,
    tol: float | None = None,
    budget: int | None = None,
    method: str = "auto",
    factor_legs: bool | None = None,
    fixed: Mapping[str, Any] | None = None,
    loss: str | Callable[[np.ndarray, np.ndarray], Any] = "squared",
    nonnegative: bool | str | Sequence[str] = False,
    weights: ArrayLike | None = None,
    ridge: float | None = None,
    smooth: int | Sequence[int] | None = None,
    time_limit: float | None = None,
    executor: Any = None,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> Model:
    """Find the network with the fewest parameters within `tol`, or the least error in `budget`.

    `target` is anything that `fit` takes, and the options that they share are as there. With
    neither goal, held-out data choose the model. The search starts from `net` if there is one, and
    the model's `source` is then that spec, rewritten. Long legs are factored, and padded if need
    be, if `factor_legs` is true, which by default it is for the method "auto" without a spec.

    >>> data = np.multiply.outer(np.eye(4), np.eye(4))
    >>> search(data, tol=1e-6).network.num_parameters
    32
    """
    if isinstance(target, Function):
        refuse_options(weights=weights, ridge=ridge, smooth=smooth)
        refuse_options(loss=None if loss == "squared" else loss, nonnegative=nonnegative or None)
        job = FunctionJob(target, tol, time_limit, seed, executor, progress)
        return search_function(job, net, budget, method, factor_legs, fixed, search)
    seed, deadline = check_options(seed, time_limit, executor, progress)
    with within_memory():
        objective = objective_for(target, weights=weights, ridge=ridge, loss=loss)
        shape, rng = objective.data.shape, np.random.default_rng(seed)
        authored = None if net is None else as_network(net)
        spec, given = _bound(authored, fixed, shape)
        has_goal, axes = tol is not None or budget is not None, as_axes(smooth, len(shape))
        objective = with_signs(replace(objective, fixed=given), nonnegative, authored and spec, {})
        if not objective.is_plain:
            method, factor_legs = _method_without_svd(method, factor_legs, axes, authored), False
        objective = _with_held_out(objective, has_goal, bool(axes), rng)
        goal, may_pad = goal_for(objective, tol, budget), is_plain_array(objective)
        outset = Outset(spec, authored is not None, method, factor_legs, given, may_pad)
        outset.check(goal.budget)
        warn_of_gaps(objective, axes)

        run = Run(Task(objective, goal, outset.frozen, deadline), rng, executor=executor)
        if progress is not None:
            run.observer = partial(_report, progress, run)
        try:
            with suppress(OutOfTime):
                _search_data_and_copy(run, outset, axes, may_smooth=smooth is None)
            reason, best = _stop_reason(run), _fitted_to_all(run)
        except KeyboardInterrupt:
            if not run.history:
                raise
            reason, best = "interrupted", run.best
        best = or_zero(objective, best)
        stated = _in_the_authors_terms(best, outset, authored, objective.is_plain)
        history = (*run.history, *labelled(best, "keep the best").history)
        best = replace(best, network=stated.network, arrays=stated.arrays, history=history)
        return finish(objective, replace(best, reason=reason), tol)


def _bound(
    authored: Network | None, fixed: Any, shape: tuple[int, ...]
) -> tuple[Network, dict[str, np.ndarray]]:
    """The spec with all its sizes, and the fixed arrays."""
    if authored is None:
        if fixed:
            raise DataError("fixed needs a spec, whose inputs it names")
        return seeds.of_shape(shape), {}
    given = input_arrays(authored, {} if fixed is None else fixed, "fixed")
    return bind_shapes(authored, {name: array.shape for name, array in given.items()}, shape), given


def _method_without_svd(
    method: str, factor_legs: bool | None, axes: Sequence[int], authored: Network | None
) -> str:
    """A spec keeps its graph."""
    asked = {"method='greedy'": method == "greedy", "factor_legs": factor_legs, "smooth": axes}
    if option := next(filter(asked.get, asked), None):
        raise DataError(
            f"a search with {option} takes no `loss` or `nonnegative`, nor samples given as a model"
        )
    return "ranks" if method == "auto" and authored is not None else method


def _with_held_out(
    objective: Objective, has_goal: bool, is_smooth: bool, rng: np.random.Generator
) -> Objective:
    """Full data with a goal need none held out. With no goal, those choose the model."""
    data = objective.data
    if is_smooth:
        return as_entries(objective, is_learnt=not objective.prior.ridge_root).validated(rng)
    if data.is_complete and has_goal:
        return objective
    if data.is_complete and data.dense is not None and objective.loss is None:
        objective = replace(objective, data=FilledData(data.dense, np.zeros(0, int), data.unit))
    objective = objective.validated(rng)
    if objective.held_out is None and data.is_complete:
        raise DataError("nothing can be held out, so the search needs a goal: a tol or a budget")
    return replace(objective, all_data=objective.all_data and data)


def _report(progress: ProgressCallback, run: Run, latest: Fit) -> None:
    best, change = run.best if run.history else latest, latest.history[0].change
    progress(Progress(len(run.history), None, best.parameters, judged_error(best), change))


def _search_data_and_copy(run: Run, outset: Outset, axes: Sequence[int], may_smooth: bool) -> None:
    """Search on a smooth copy, if asked to or if the data look smooth, and then on the data."""
    objective = run.task.objective
    may_smooth &= outset.method == "auto" and objective.is_plain
    is_tried = may_smooth and objective.held_out is not None
    if along := axes or (smooth_axes(objective.data) if is_tried else ()):
        copy = smoothed(objective, along, run.task.deadline)
        compress_smoothed(run, copy, partial(_follow_method, outset))
    _follow_method(outset, run)


def _follow_method(outset: Outset, run: Run) -> None:
    goal, first = run.task.goal, outset.first
    # However soon the search is stopped after this, it has a model within the budget.
    start = smallest = run.record(run.fit_afresh(outset.smallest, "start from the smallest model"))
    if goal.is_reached(smallest):
        return
    can_start = outset.method != "greedy" or (first.num_parameters or 0) <= goal.budget
    if outset.is_authored and can_start and first != smallest.network:
        is_exact = not goal.is_loss and goal.tol <= TUNING.nearly_exact
        restarts = _RESTARTS if is_exact and outset.method != "auto" else 0
        start = run.record(run.fit_afresh(first, "start from the spec", restarts))
    with until(run.task.deadline):
        if run.is_late:
            return
        if outset.method == "ranks":
            run.effort = math.inf if run.task.objective.is_plain else run.spent + TUNING.effort
            tune_ranks(run, first, start, outset.ranks)
        elif not run.task.objective.is_plain:
            among_formats(run, outset.spec)
        elif outset.method == "greedy":
            greedy(run, start)
        else:
            own = start if outset.is_authored else None
            auto(run, outset.spec, outset.may_factor, own, may_pad=not outset.is_authored)


def _stop_reason(run: Run) -> str:
    goal = run.task.goal
    if run.is_late:
        return "time_limit"
    if goal.is_reached(run.best):
        return "tol"
    return "budget" if goal.budget < math.inf and not goal.is_validated else "converged"


def _fitted_to_all(run: Run) -> Fit:
    """The best model, refitted now that no data need be held out."""
    best, task = run.best, run.task
    if task.objective.held_out is None or is_smoothed(best) or run.is_late:
        return best
    is_reached = task.goal.is_reached(best) and not task.goal.is_loss
    tol = task.goal.tol / 10 if is_reached else None
    stages = stages_for(task.objective)(task.objective, best.network, {}, tol, task.deadline)
    final = stages.finished(best, None)
    # Sampling is noisy, and must not lose a tolerance that was met.
    is_lost = is_reached and not task.goal.is_reached(final)
    return best if is_lost or run.is_late else replace(best, arrays=final.arrays)


def _in_the_authors_terms(
    best: Tensor, outset: Outset, authored: Network | None, may_tidy: bool
) -> Tensor:
    """The model with the spec's names, shape, scale and text."""
    spec, frozen = outset.spec, outset.frozen
    if outset.method == "ranks":
        stated = Tensor(replace(best.network, scale=spec.scale), best.arrays)
    elif authored is not None:
        stated = restated(tidied(best, frozen), spec, frozen, is_authored=True)
    else:
        legs, tidy = seeds.of_shape(best.shape), tidied(best, frozen) if may_tidy else best
        return cropped(restated(tidy, legs, frozen, is_authored=False), spec.shape)
    net, arrays = stated.network, dict(stated.arrays)
    before, after = (math.prod(scale_factors(each)) for each in (best.network, net))
    if before != after:
        name = next(name for name in own_inputs(net) if name not in outset.fixed)
        arrays[name] = arrays[name] * (before / after)
    if authored is not None and authored.source is not None:
        # A dim that the author left open stays so, if the arrays give its value back.
        held = {net.index_by_name[i].size for n in net.inputs for i in net.node_by_name[n].indices}
        open_dims = held.intersection(authored.open_dims)
        sizes = [replace(s, value=None) if s.name in open_dims else s for s in net.sizes]
        source = rewrite(authored.source, replace(net, sizes=tuple(sizes)))
        shapes = {name: array.shape for name, array in arrays.items()}
        net = replace(bind_shapes(parse(source), shapes, spec.shape), source=source)
    return Tensor(net, arrays)
