"""Fitting a `Function`: a cross on a tree, then the model that the caller asked for."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.data.function import Calls, OutOfCalls
from tnlang.fitting.options import check_options, check_size, given_arrays, within_memory
from tnlang.fitting.results import CAUSES, judged_against
from tnlang.fitting.solvers.cross.candidates import Candidates, centred
from tnlang.fitting.solvers.cross.checks import large_entries
from tnlang.fitting.solvers.cross.refinement import Estimate
from tnlang.fitting.solvers.cross.run import CrossRun
from tnlang.fitting.stopping import OutOfTime
from tnlang.fitting.targets import Function
from tnlang.ir import Network
from tnlang.model.model import Model, Step, with_shapes
from tnlang.model.rounding import rounded
from tnlang.model.tensor import Tensor
from tnlang.model.tree_svd import tree_of_tensor
from tnlang.model.trees import Tree, as_tree
from tnlang.progress import ProgressCallback
from tnlang.syntax import NetworkLike, as_network

# The ordinary `fit` or `search`, given a model as its target, and `tol` and `time_limit`.
Refit = Callable[..., Model]

# A tree that stands in for the function has this share of the tolerance, or else the least error;
# at most this share of the time; and at most this many times the spec's parameters.
_SHARE_OF_TOL, _LEAST_ERROR, _SHARE_OF_TIME, _MOST_TIMES_LARGER = 0.2, 1e-9, 0.6, 100
# For a spec's own tree, a node may grow this many times before it is cut to the spec's ranks;
# and by two ranks while it stays this small.
_OVERSAMPLING, _SMALL_NODE = 2.5, 5000
# After an interrupt, a spec is still fitted to the tree for this many seconds.
_GRACE = 1.0


class Method(NamedTuple):
    """`explore` calls the function. `conclude` gives the model and its error, with no calls."""

    explore: Callable[[CrossRun], str]
    conclude: Callable[[Estimate], tuple[Tensor, float]]
    # The error that the cross aims at, and the parameters at which it stops short of that.
    aim: float
    enough: float = math.inf
    share_of_time: float = 1.0


def refuse_options(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise DataError(f"{name} does not apply to a Function")


@dataclass
class FunctionJob:
    """A function, with the options that `fit` and `search` share."""

    function: Function
    tol: float | None
    time_limit: float | None
    seed: int
    executor: Any
    progress: ProgressCallback | None
    # The stop reason if there is no tolerance, and no limit is reached.
    usual_reason: str = "converged"

    def __post_init__(self) -> None:
        seed, self._deadline = check_options(
            self.seed, self.time_limit, self.executor, self.progress
        )
        self.rng, self.seeds = np.random.default_rng(seed), self.function.positions

    def run(self, method: Method) -> Model:
        now = time.time()
        deadline = now + method.share_of_time * (self._deadline - now)
        calls = Calls(self.function, deadline, self.executor, self.progress)
        run = CrossRun(calls, self.seeds, method.aim, method.enough, self.rng)
        with within_memory():
            try:
                reason = _explored(run, method)
            except (Exception, KeyboardInterrupt) as error:
                if not run.has_model:
                    raise
                reason, self._deadline = "interrupted", min(self._deadline, time.time() + _GRACE)
                if isinstance(error, Exception):
                    with warnings.catch_warnings(action="ignore"):
                        model = self._finish(run, method, reason)
                    error.add_note(f"The Function's `model` is the one so far: {model}")
                    raise
            return self._finish(run, method, reason)

    def _finish(self, run: CrossRun, method: Method, reason: str) -> Model:
        tensor, error = method.conclude(run.best)
        if reason not in CAUSES and isinstance(tensor, Model):
            reason = tensor.stop_reason or reason
        if reason not in CAUSES:
            reason = self.usual_reason if self.tol is None else "tol"
        reason, met_goal, doubts = judged_against(self.tol, error, reason)
        self.function.model = Model(
            tensor.network,
            tensor.arrays,
            error=error,
            validation_error=error,
            stop_reason=reason,
            met_goal=met_goal,
            history=[*run.history, Step(tensor.parameters, error, "keep the best")],
        )
        for doubt in doubts + run.doubts():
            warnings.warn(doubt, stacklevel=5)
        return self.function.model

    def through_a_tree(self, net: Network, refit: Refit, size: float) -> Method:
        """Find a tree over the network's legs, and let it stand in for the function."""

        def refitted(tensor: Tensor, tol: float | None, seconds: float) -> Model:
            limit = None if seconds == math.inf else max(seconds, 0)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                return refit(Model(tensor.network, tensor.arrays), tol=tol, time_limit=limit)

        def conclude(best: Estimate) -> tuple[Tensor, float]:
            tree = rounded(best.tensor, aim / 2, None)[0]
            tol = self.tol and self.tol * (1 - _SHARE_OF_TOL)
            model = refitted(tree, tol, self._deadline - time.time())
            return model, best.sample.error(model)

        # A trial with no time finds any fault in the options before a call is spent.
        ones = Candidates(net, may_factor=True).first.network
        refitted(Tensor(ones, {name: np.ones(shape) for name, shape in ones.inputs.items()}), 1, 0)
        aim = _LEAST_ERROR if self.tol is None else _SHARE_OF_TOL * self.tol
        explore = partial(CrossRun.on_any_tree, net=net, may_factor=True)
        return Method(explore, conclude, aim, _MOST_TIMES_LARGER * size, _SHARE_OF_TIME)


def _explored(run: CrossRun, method: Method) -> str:
    try:
        reason = method.explore(run)
    except OutOfCalls:
        reason = "max_calls"
    except OutOfTime:
        reason = "time_limit"
    run.measure()
    return reason


def fit_function(
    job: FunctionJob, spec: NetworkLike, fixed: Any, init: Any, restarts: int | None, fit: Refit
) -> Model:
    """A tree of free inputs is interpolated directly. `fit` is for every other network."""
    net = as_network(spec)
    fixed, init = given_arrays(net, fixed, init)
    given = init | fixed
    net = with_shapes(net, given, job.function.shape)
    check_size(net)
    is_tree = net.is_plain and not fixed and as_tree(net) is not None
    tree = centred(net) if is_tree else Candidates(net, may_factor=False).first
    if given.keys() == net.inputs.keys():
        job.seeds = np.vstack([job.seeds, large_entries(Tensor(net, given), tree, job.rng)])
    elif is_tree and given:
        raise DataError("init tells where a Function is large, so it needs an array for each input")
    if not is_tree:
        options = {"restarts": restarts, "seed": job.seed, "executor": job.executor}
        refit = partial(fit, net=net, fixed=fixed, init=init, **options)
        return job.run(job.through_a_tree(net, refit, net.num_parameters or 0))
    if restarts:
        raise DataError(
            "restarts does not apply to a Function on a tree, which has no random start"
        )

    def conclude(best: Estimate) -> tuple[Tensor, float]:
        cut = tree_of_tensor(net, best.tensor, job.rng)
        assert cut is not None, "a tensor always lies on its own tree"
        return cut[0], best.sample.error(cut[0])

    explore = partial(CrossRun.on_tree, tree=tree, limits=_rank_limits(tree))
    return job.run(Method(explore, conclude, (job.tol or 0) / 2))


def _rank_limits(tree: Tree) -> dict[str, int]:
    """A cross of higher ranks, truncated, is much closer to the best than one of the same ranks."""
    limits = {}
    for node, edge in tree.up.items():
        degree = max([len(tree.neighbours[end]) for end in (node, tree.parent(node))] + [2])
        rank = tree.network.extents[edge]
        limits[edge] = max(
            int(rank * _OVERSAMPLING ** (1 / degree)),
            min(rank + 2, int(_SMALL_NODE ** (1 / degree))),
        )
    return limits
