"""`fit`: the best arrays for a given network."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tnlang.checks import whole_number
from tnlang.errors import DataError
from tnlang.fitting.attempts import Task, polish
from tnlang.fitting.compression import compress
from tnlang.fitting.given import Loss
from tnlang.fitting.options import check_magnitudes, check_memory, check_options
from tnlang.fitting.restarts import Record, best_attempt
from tnlang.fitting.results import finish, warn_of_gaps
from tnlang.fitting.targets import as_target
from tnlang.model.intake import check_number, input_arrays
from tnlang.model.model import Model, with_shapes
from tnlang.model.simple_form import is_tree, scaled
from tnlang.progress import ProgressCallback
from tnlang.syntax import NetworkLike, as_network


def fit(
    target: Any,
    net: NetworkLike,
    *,
    fixed: Mapping[str, Any] | None = None,
    init: Model | Mapping[str, Any] | None = None,
    tol: float | None = None,
    restarts: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    executor: Any = None,
    progress: ProgressCallback | None = None,
) -> Model:
    """Find the arrays that bring a network closest to a target.

    `target` is an array, in which NaN or masked entries are missing, or else `Entries`, `Samples`,
    a `Model` or a `Loss`. Inputs named in `fixed` keep those arrays, and those in `init` start from
    them. The fit stops early once the relative error is at most `tol`, or after `time_limit`
    seconds. It tries up to `restarts` further starts, on `executor` if there is one; by default, as
    many as the problem seems to need.

    >>> from tnlang.formats import cp
    >>> model = fit(np.arange(24).reshape(3, 4, 2), cp((3, 4, 2), rank=3), tol=1e-3)
    >>> model.stop_reason, model.arrays["U[1]"].shape
    ('tol', (3, 3))
    """
    check_number("tol", tol, -math.inf if isinstance(target, Loss) else 0)
    restarts = None if restarts is None else whole_number("restarts", restarts, least=0)
    seed, deadline = check_options(seed, time_limit, executor, progress)
    task = _task_for(target, net, fixed, init, tol, deadline, seed)
    warn_of_gaps(task.target)
    record = Record(task, progress)
    try:
        best = best_attempt(task, record, restarts, executor)
        if best.reason != "time_limit" and (best.reason != "tol" or task.held_out is not None):
            record.best = None
            best = polish(task, record.observe, best)
    except KeyboardInterrupt:
        best = record.best_so_far()
    return finish(
        task.target,
        task.net,
        best.arrays,
        stop_reason=best.reason,
        history=best.history,
        tol=tol,
        validation_error=best.validation_error,
        free=task.free,
    )


def _task_for(
    data: Any,
    spec: NetworkLike,
    fixed: Any,
    init: Any,
    tol: float | None,
    deadline: float,
    seed: int,
) -> Task:
    target, net = as_target(data), as_network(spec)
    fixed = input_arrays(net, {} if fixed is None else fixed, "fixed")
    init = init.arrays if isinstance(init, Model) else {} if init is None else init
    init = {n: array for n, array in input_arrays(net, init, "init").items() if n not in fixed}
    net = with_shapes(net, init | fixed, target.shape)
    if len(fixed) == len(net.inputs):
        cause = "all its inputs are fixed" if fixed else "all its nodes are constant or random"
        raise DataError(f"the network has nothing to fit: {cause}")
    check_memory(net)
    check_magnitudes(net, fixed)
    # Zeros are a saddle that no solver leaves, so they count as no start.
    init = {name: array for name, array in init.items() if array.any()}
    if init:
        dtype = np.result_type(target.dtype, *{array.dtype for array in (fixed | init).values()})
        init = scaled(net, {n: a.astype(dtype) for n, a in init.items()}, init, 1 / target.unit)
    rng = np.random.default_rng([seed, 0, 2])
    training, held_out = target.split(rng)
    is_plain = not (fixed or init or target.dense is None or is_tree(net))
    compressed = compress(target, net, rng) if is_plain else None
    return Task(target, training, held_out, compressed, net, fixed, init, tol, deadline, seed)
