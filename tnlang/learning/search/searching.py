"""`search`: checking the options, running a method, and making a model of the best candidate."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from tnlang.errors import DataError, suggestion
from tnlang.ir import Network, bind_shapes, evaluate
from tnlang.learning.checks import check_count, check_number
from tnlang.learning.data import Loss
from tnlang.learning.model import Model, Step
from tnlang.learning.plain import legs_of
from tnlang.learning.refining import refine
from tnlang.learning.results import finish
from tnlang.learning.search import seeds
from tnlang.learning.search.auto import auto
from tnlang.learning.search.candidate import Candidate
from tnlang.learning.search.factoring import even_factorings
from tnlang.learning.search.freedom import Frozen, frozen_parts, resizable_ranks
from tnlang.learning.search.goal import EXACT, Goal, judged_error
from tnlang.learning.search.greedy import greedy
from tnlang.learning.search.naming import restated
from tnlang.learning.search.ranks import tune_ranks
from tnlang.learning.search.run import OutOfTime, Run, Task
from tnlang.learning.search.spectra import CutRanks
from tnlang.learning.search.tidying import tidied
from tnlang.learning.targets import Target, as_target
from tnlang.progress import Progress, ProgressCallback
from tnlang.runtime.executors import check_executor
from tnlang.syntax import NetworkLike, as_network, parse, rewrite
from tnlang.transforms import moves

METHODS = ("auto", "greedy", "ranks")
# Rounding alone leaves errors of about this size, so no tolerance below it can guide a search.
_LEAST_TOL = 1e-13
_MOST_BOUNDED = 8, 1 << 17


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
    _check_options(target, net, tol, budget, method, factor_legs, time_limit, executor, seed)
    deadline = math.inf if time_limit is None else time.time() + time_limit
    data = as_target(target)
    if tol is None and budget is None and not data.is_partial:
        raise DataError("a search on full data needs a goal: give a tol, a budget or both")
    authored = None if net is None else as_network(net)
    spec = seeds.of_shape(data.shape) if authored is None else bind_shapes(authored, {}, data.shape)
    if not spec.inputs:
        raise DataError("the network has no input to fit")
    may_factor = method == "auto" and net is None if factor_legs is None else bool(factor_legs)

    rng = np.random.default_rng(seed)
    training, held_out = data.split(rng)
    goal = _goal(tol, budget, isinstance(target, Loss))
    frozen = frozen_parts(spec)
    first = _first_network(spec, authored is not None, method, may_factor)
    smallest = _smallest_network(first, spec, frozen, method, may_factor)
    if (least := smallest.num_parameters or 0) > goal.budget:
        raise DataError(
            f"a budget of {budget:,} is too small: "
            f"the smallest model that this search can build has {least:,} parameters"
        )
    cuts = _cut_ranks(training, spec, goal)
    task = Task(training, held_out, goal, frozen, training.sweep_cost(smallest), deadline, cuts)

    def report(latest: Candidate) -> None:
        if progress is not None and run.best is not None:
            best = run.best
            progress(
                Progress(len(run.history), None, best.parameters, judged_error(best), latest.change)
            )

    run = Run(task, rng, executor=executor, observer=report)
    try:
        # Whenever the search is stopped after this, it has a model within the budget.
        start = run.start(smallest, "start from the smallest model")
        if (authored is not None and method != "greedy") or first.num_parameters <= goal.budget:
            start = start if first == smallest else run.start(first, "start from the spec", 100)
        if method == "ranks":
            tune_ranks(run, start, resizable_ranks(spec))
        elif method == "greedy":
            greedy(run, start)
        else:
            auto(run, spec, None if authored is None else tidied(start, frozen), may_factor)
        stop_reason = "time_limit" if run.is_late else _stop_reason(run)
    except OutOfTime:
        stop_reason = "time_limit"
    except KeyboardInterrupt:
        if run.best is None:
            raise
        stop_reason = "interrupted"

    best = run.best
    assert best is not None
    if held_out is not None and stop_reason != "interrupted":
        arrays, error, *_ = refine(
            data, best.net, best.arrays, sweeps=30, tol=goal.tol / 10, stall=1e-4, deadline=deadline
        )
        best = replace(best, arrays=arrays, error=error)
    best = _in_the_terms_of(best, spec, authored, frozen, method)
    history = [*run.history, Step(best.parameters, judged_error(best), "keep the best")]
    return finish(
        data,
        best.net,
        best.arrays,
        stop_reason=stop_reason,
        history=history,
        tol=tol,
        validation_error=best.held_out_error,
    )


def _check_options(target, net, tol, budget, method, factor_legs, time_limit, executor, seed):
    check_number("tol", tol, -math.inf if isinstance(target, Loss) else 0)
    check_number("time_limit", time_limit)
    check_count("seed", seed)
    check_executor(executor)
    if budget is not None:
        check_count("budget", budget, 1)
    if method not in METHODS:
        hint = suggestion(str(method), METHODS)
        raise DataError(f"method must be 'auto', 'greedy' or 'ranks', not {method!r}{hint}")
    if factor_legs not in (None, True, False):
        raise DataError(f"factor_legs must be True, False or None, not {factor_legs!r}")
    if method == "ranks" and net is None:
        raise DataError("the method 'ranks' needs a spec, whose ranks it changes")
    if method == "ranks" and factor_legs:
        raise DataError("the method 'ranks' changes nothing but ranks, so it cannot factor legs")


def _goal(tol: float | None, budget: int | None, is_loss: bool) -> Goal:
    if is_loss:
        return Goal(-math.inf if tol is None else tol, budget or math.inf)
    return Goal(EXACT if tol is None else max(tol, _LEAST_TOL), budget or math.inf)


def _first_network(spec: Network, is_authored: bool, method: str, may_factor: bool) -> Network:
    """The network to start from. Its scale is a number, so that no move changes it."""
    if is_authored:
        scale = tuple([evaluate(factor, spec.size_values) for factor in spec.scale])
        return replace(spec, scale=scale, source=None)
    factorings = even_factorings(spec) if may_factor and method == "greedy" else []
    return seeds.rank_one(seeds.factored(spec, factorings[0]) if factorings else spec)


def _smallest_network(
    first: Network, spec: Network, frozen: Frozen, method: str, may_factor: bool
) -> Network:
    if method == "auto" and not any(frozen):
        factorings = [{}, *(even_factorings(spec) if may_factor else [])]
        options = [seeds.rank_one(seeds.factored(spec, factoring)) for factoring in factorings]
        return min(options, key=lambda option: option.num_parameters or 0)
    for name in resizable_ranks(spec) if method == "ranks" else frozen.free_bonds(spec):
        first = moves.set_rank(first, name, 1)
    return first


def _cut_ranks(target: Target, spec: Network, goal: Goal) -> CutRanks | None:
    """Bounds from the spectra are tight only near exactness, and cheap only for small data."""
    legs, (most_legs, most_entries) = legs_of(spec), _MOST_BOUNDED
    if target.dense is None or not goal.is_exact:
        return None
    if len(legs) > most_legs or target.dense.size > most_entries:
        return None
    return CutRanks(target.dense.reshape([spec.extents[leg] for leg in legs]), legs, goal.tol)


def _stop_reason(run: Run) -> str:
    if run.best is not None and run.task.goal.is_reached(run.best):
        return "tol"
    return "budget" if run.task.held_out is None else "validation"


def _in_the_terms_of(
    best: Candidate, spec: Network, authored: Network | None, frozen: Frozen, method: str
) -> Candidate:
    """The model with the spec's names, scale and text."""
    if method == "ranks":
        stated = replace(best, net=replace(best.net, scale=spec.scale))
    else:
        stated = restated(tidied(best, frozen), spec, frozen, authored is not None)
    net, arrays = stated.net, dict(stated.arrays)
    if (before := _scale_of(best.net)) != (after := _scale_of(net)):
        name = frozen.free_nodes(net)[0]
        arrays[name] = arrays[name] * (before / after)
    if authored is not None and authored.source is not None:
        sizes = [replace(s, value=None) if s.name in authored.open_dims else s for s in net.sizes]
        net = parse(rewrite(authored.source, replace(net, sizes=tuple(sizes))))
    return replace(stated, net=net, arrays=arrays)


def _scale_of(net: Network) -> complex:
    return math.prod([evaluate(factor, net.size_values) for factor in net.scale])
