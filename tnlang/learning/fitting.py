"""`fit`: the best arrays for a given network."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.ir import bind_shapes
from tnlang.learning.checks import check_count, check_number, input_arrays
from tnlang.learning.model import Model, Step
from tnlang.learning.refining import refine
from tnlang.learning.results import finish
from tnlang.learning.starts import random_start, scaled
from tnlang.learning.targets import as_target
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
    """Find the arrays that bring a network closest to an array, or to any other kind of target."""
    check_number("tol", tol, -math.inf)
    check_number("time_limit", time_limit)
    check_count("seed", seed)
    deadline = math.inf if time_limit is None else time.time() + time_limit
    data, net = as_target(target), as_network(net)
    given = input_arrays(net, fixed or {}, "fixed")
    start = input_arrays(net, init.arrays if isinstance(init, Model) else init or {}, "init")
    net = bind_shapes(net, {n: a.shape for n, a in (start | given).items()}, data.shape)
    free = [name for name in net.inputs if name not in given]
    if not free:
        raise DataError("the network has no input left to fit")
    rng = np.random.default_rng(seed)
    if start := {n: a for n, a in start.items() if n in free}:
        start = scaled(net, start, start, 1 / data.unit)
    runs = []
    for _ in range(1 + (2 if restarts is None else restarts)):
        arrays = random_start(data, net, rng, start | given)
        runs.append(refine(data, net, arrays, free=free, sweeps=300, tol=tol, deadline=deadline))
        if runs[-1].reason in ("tol", "time_limit") or runs[-1].error < 1e-7:
            break
    best = min(runs, key=lambda run: run.error)
    history = [Step(net.num_parameters or 0, run.error, "start") for run in runs]
    return finish(
        data, net, best.arrays, stop_reason=best.reason, history=history, tol=tol, free=free
    )
