"""Searching for a `Function`'s network: a cross on the best tree, cut down to the goal."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from tnlang.checks import whole_number
from tnlang.errors import DataError
from tnlang.fitting.functions import FunctionJob, Method, Refit
from tnlang.fitting.options import check_size
from tnlang.fitting.solvers.cross.candidates import Candidates, factorable
from tnlang.fitting.solvers.cross.refinement import Estimate
from tnlang.fitting.solvers.cross.run import CrossRun
from tnlang.fitting.stopping import EXACT
from tnlang.model.intake import check_number, input_arrays
from tnlang.model.model import Model, with_shapes
from tnlang.model.rounding import rounded
from tnlang.model.tensor import Tensor
from tnlang.search.moves.move import Frozen
from tnlang.search.moves.tidying import merged_where_free, tidied
from tnlang.search.outset import Outset, check_budget
from tnlang.search.padding import cropped
from tnlang.search.restating import restated
from tnlang.search.strategies import seeds
from tnlang.syntax import NetworkLike, as_network

# A cross with this many times the budget knows the function well enough to be cut down to it.
_TIMES_THE_BUDGET, _BISECTIONS = 6, 10
# Rounding takes these shares of what the tolerance leaves, until the measured error allows one.
_SHARES = (0.9, 0.6, 0.3, 0.1, 0.01, 0)


def search_function(
    job: FunctionJob,
    spec: NetworkLike | None,
    budget: int | None,
    method: str,
    factor_legs: bool | None,
    fixed: Any,
    search: Refit,
) -> Model:
    """The ordinary `search` rewrites a spec, with a tree in the function's place."""
    check_number("tol", job.tol)
    most, shape = math.inf if budget is None else whole_number("budget", budget), job.function.shape
    tol = EXACT if job.tol is None and budget is None else job.tol or 0
    job.tol, job.usual_reason = (tol, "tol") if budget is None else (job.tol, "budget")
    if spec is not None:
        net = as_network(spec)
        net = with_shapes(net, input_arrays(net, {} if fixed is None else fixed, "fixed"), shape)
        options = {"budget": budget, "method": method, "factor_legs": factor_legs, "fixed": fixed}
        refit = partial(search, net=spec, seed=job.seed, executor=job.executor, **options)
        return job.run(job.through_a_tree(net, refit, most))
    may_factor = Outset(seeds.of_shape(shape), False, method, factor_legs, {}, False).may_factor
    if method != "auto" or fixed:
        option = "fixed" if fixed else f"method={method!r}"
        raise DataError(f"{option} needs a spec, for a Function")
    legs = seeds.of_shape(list(map(factorable, shape)) if may_factor else shape)
    candidates = Candidates(legs, may_factor)
    check_size(candidates.first.network)
    check_budget(candidates.least_parameters, most)

    def conclude(best: Estimate) -> tuple[Tensor, float]:
        tensor = _within_tol(best, tol)
        if tensor.parameters > most:
            tensor = _within_budget(best.tensor, most)
        stated = restated(tensor, legs, Frozen(), is_authored=False)
        return cropped(stated, shape), best.sample.error(tensor)

    explore = partial(CrossRun.on_any_tree, net=legs, may_factor=may_factor)
    return job.run(Method(explore, conclude, tol / 2, _TIMES_THE_BUDGET * most))


def _within_tol(estimate: Estimate, tol: float) -> Tensor:
    """Where the tolerance was missed, only what is well below the error goes."""
    tensor, _, sample, error = estimate
    allowed = tol if error <= tol else 1.03 * error
    for share in _SHARES:
        lower = rounded(tensor, share * math.sqrt(allowed**2 - error**2), None)[0]
        if sample.error(lower) <= allowed:
            return _compact(lower)
    return _compact(tensor)


def _within_budget(tensor: Tensor, budget: float) -> Tensor:
    best, low, high = _compact(rounded(tensor, 0, 1)[0]), -16.0, 0.0
    for _ in range(_BISECTIONS):
        trial = _compact(rounded(tensor, 10 ** (middle := (low + high) / 2), None)[0])
        if trial.parameters <= budget:
            best, high = trial, middle
        else:
            low = middle
    return best


def _compact(tensor: Tensor) -> Tensor:
    return merged_where_free(tidied(tensor, Frozen()), Frozen())
