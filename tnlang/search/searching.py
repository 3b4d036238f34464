"""`search`: checking the options, running a method, and making a model of the best candidate."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.driver import Fit
from tnlang.fitting.intake import objective_for
from tnlang.fitting.objective import Objective
from tnlang.fitting.options import check_magnitudes, check_options, check_size
from tnlang.fitting.results import finish, warn_of_gaps
from tnlang.ir import Network, bind_shapes, evaluate
from tnlang.ir.resizing import own_inputs, resizable_ranks
from tnlang.model.model import Model, Step
from tnlang.model.simple_form import is_tree
from tnlang.progress import Progress, ProgressCallback
from tnlang.search import seeds
from tnlang.search.auto import auto
from tnlang.search.candidate import Candidate
from tnlang.search.goal import judged_error
from tnlang.search.greedy import greedy
from tnlang.search.naming import restated
from tnlang.search.options import Outset, goal_for
from tnlang.search.ranks import tune_ranks
from tnlang.search.run import OutOfTime, Run
from tnlang.search.spectra import cut_ranks
from tnlang.search.task import COOLING, Sweeps, Task
from tnlang.search.tidying import tidied
from tnlang.syntax import NetworkLike, as_network, parse, rewrite

_FINAL_SWEEPS = 30
_SPEC_SWEEPS, _SPEC_RESTARTS = 100, 5


def search(
    target: Any,
    net: NetworkLike | None = None,
    *,
    tol: float | None = None,
    budget: int | None = None,
    method: str = "auto",
    factor_legs: bool | None = None,
    time_limit: float | None = None,
    executor: Any = None,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> Model:
    """Find the network with the fewest parameters within `tol`, or the least error in `budget`.

    `target` is anything that `fit` takes. Completion and regression need neither goal, since they
    are judged on held-out data. The search starts from `net` if there is one, and the model's
    `source` is then that spec, rewritten. Long legs are factored if `factor_legs` is true, which
    by default it is for the method "auto" without a spec.

    >>> data = np.multiply.outer(np.eye(4), np.eye(4))
    >>> search(data, tol=1e-6).network.num_parameters
    32
    """
    seed, deadline = check_options(seed, time_limit, executor, progress)
    data = objective_for(target)
    goal = goal_for(data, tol, budget)
    authored = None if net is None else as_network(net)
    spec = (
        seeds.of_shape(data.data.shape)
        if authored is None
        else bind_shapes(authored, {}, data.data.shape)
    )
    outset = Outset(spec, authored is not None, method, factor_legs)
    if (least := outset.smallest.num_parameters or 0) > goal.budget:
        raise DataError(
            f"a budget of {budget:,} is too small: "
            f"the smallest model that this search can build has {least:,} parameters"
        )
    check_size(outset.first if outset.is_authored else outset.smallest)
    check_magnitudes(outset.first, {})
    warn_of_gaps(data)

    rng = np.random.default_rng(seed)
    training = data if data.data.is_complete else data.validated(rng)
    held_out = training.held_out
    cuts = (
        cut_ranks(data.data.dense, spec, goal.tol) if goal.is_exact and method == "auto" else None
    )
    least_sweep = training.sweep_cost(outset.smallest)
    task = Task(training, held_out, goal, outset.frozen, least_sweep, deadline, cuts)
    run = Run(task, rng, executor=executor)
    if progress is not None:
        run.observer = partial(_report, progress, run)
    # Whenever the search is stopped after this, it has a model within the budget.
    best = run.fit_random(outset.smallest, "start from the smallest model")
    try:
        stop_reason = _follow_method(run, outset, run.record(best))
        best = run.best if held_out is None else _fitted_to_all(run, data)
    except KeyboardInterrupt:
        best, stop_reason = run.best, "interrupted"

    best = _in_the_authors_terms(best, outset, authored)
    history = (*run.history, Step(best.parameters, judged_error(best), "keep the best"))
    fit = Fit(
        best.net, best.arrays, best.error, best.held_out_error, reason=stop_reason, history=history
    )
    return finish(training, fit, tol)


def _report(progress: ProgressCallback, run: Run, latest: Candidate) -> None:
    best = run.best
    progress(Progress(len(run.history), None, best.parameters, judged_error(best), latest.change))


def _follow_method(run: Run, outset: Outset, smallest: Candidate) -> str:
    """Run the search, and give the reason why it stopped."""
    goal, first, start = run.task.goal, outset.first, smallest
    can_start = outset.method != "greedy" or (first.num_parameters or 0) <= goal.budget
    if not goal.is_reached(smallest) and outset.is_authored and can_start and first != smallest.net:
        start = _fitted_spec(run, first, restart=outset.method != "auto")
    if not goal.is_reached(smallest) and not run.is_late:
        if outset.method == "ranks":
            tune_ranks(run, start, resizable_ranks(outset.spec))
        elif outset.method == "greedy":
            greedy(run, start)
        else:
            with contextlib.suppress(OutOfTime):
                own = tidied(start, outset.frozen) if outset.is_authored else None
                auto(run, outset.spec, own, outset.may_factor)
    if run.is_late:
        return "time_limit"
    if goal.is_reached(run.best):
        return "tol"
    return "budget" if run.task.held_out is None and goal.budget < math.inf else "converged"


def _fitted_spec(run: Run, net: Network, restart: bool) -> Candidate:
    """Fit the author's network, however late it is. Loops can trap a start, so try a few."""
    goal, model = run.task.goal, run.start(net, "start from the spec", _SPEC_SWEEPS)
    for _ in range(_SPEC_RESTARTS if restart and goal.is_exact and not is_tree(net) else 0):
        if not (goal.is_reached(model) or run.is_late):
            model = min(model, run.start(net, "start again", _SPEC_SWEEPS), key=goal.rank)
    return model


def _fitted_to_all(run: Run, data: Objective) -> Candidate:
    """The best model, refitted now that no data need be held out."""
    best, task = run.best, run.task
    whole = run.aside(replace(task, target=data, held_out=None))
    final = whole.fit(best, Sweeps(_FINAL_SWEEPS, 1e-4, task.goal.tol / 10, cooling=COOLING))
    # Sampling is noisy, and must not lose a tolerance that was met.
    is_lost = task.goal.is_reached(best) and not task.goal.is_reached(final)
    return best if is_lost else replace(best, arrays=final.arrays)


def _in_the_authors_terms(best: Candidate, outset: Outset, authored: Network | None) -> Candidate:
    """The model with the spec's names, scale and text."""
    spec, frozen = outset.spec, outset.frozen
    if outset.method == "ranks":
        stated = replace(best, net=replace(best.net, scale=spec.scale))
    else:
        stated = restated(tidied(best, frozen), spec, frozen, outset.is_authored)
    net, arrays = stated.net, dict(stated.arrays)
    if (before := _scale_of(best.net)) != (after := _scale_of(net)):
        name = own_inputs(net)[0]
        arrays[name] = arrays[name] * (before / after)
    if authored is not None and authored.source is not None:
        # A dim that the author left open stays so, if the arrays give its value back.
        held = {net.index_by_name[i].size for n in net.inputs for i in net.node_by_name[n].indices}
        open_dims = held.intersection(authored.open_dims)
        sizes = [replace(s, value=None) if s.name in open_dims else s for s in net.sizes]
        source = rewrite(authored.source, replace(net, sizes=tuple(sizes)))
        net = replace(bind_shapes(parse(source), {}, spec.shape), source=source)
    return replace(stated, net=net, arrays=arrays)


def _scale_of(net: Network) -> complex:
    return math.prod([evaluate(factor, net.size_values) for factor in net.scale])
