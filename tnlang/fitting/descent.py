"""L-BFGS on compiled gradients, for ties, general losses and nodes too large to solve for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.stopping import Watch
from tnlang.fitting.targets.base import Problem
from tnlang.model.tensor import Arrays, unit_of

# This many iterations gain about as much as a sweep of least squares, and count as one.
ITERATIONS_PER_SWEEP = 10
_CORRECTIONS = 20
_BOTTOMLESS = 1e60


class Objective:
    """The problem as a function of one real vector, which holds all the free inputs."""

    def __init__(self, problem: Problem, inputs: Arrays, free: Sequence[str]) -> None:
        self._problem, self._inputs, self._free = problem, inputs, free
        self._nodes = problem.plain.occurrences(free)
        self._dtype = np.result_type(*{inputs[name].dtype for name in free})
        self._cuts = np.cumsum([inputs[name].size for name in free])[:-1]
        self._highest = 0.0
        # L-BFGS begins with a step of length 1, which this unit makes a tenth of the way to zero.
        self._unit = unit_of(self._flat(inputs)) / 10

    def pack(self, inputs: Arrays) -> np.ndarray:
        return self._flat(inputs) / self._unit

    def unpack(self, vector: np.ndarray) -> Arrays:
        parts = np.split((vector * self._unit).view(self._dtype), self._cuts)
        pairs = zip(self._free, parts, strict=True)
        return self._inputs | {name: part.reshape(self._inputs[name].shape) for name, part in pairs}

    def _flat(self, inputs: Arrays) -> np.ndarray:
        parts = [np.ravel(inputs[name]) for name in self._free]
        if self._dtype.kind != "c":
            return np.concatenate(parts).real
        return np.concatenate(parts, dtype=complex).view(float)

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        plain = self._problem.plain
        value, by_node = self._problem.gradients(plain.spread(self.unpack(vector)), self._nodes)
        if value < -_BOTTOMLESS:
            raise DataError(f"the loss has no minimum: it fell to {value:.3g}")
        if not math.isfinite(value):
            # The line search backs away from a high wall, but gives up at an infinite one.
            return 2 * self._highest, np.zeros_like(vector)
        self._highest = max(self._highest, abs(value))
        gradients: Arrays = {}
        for node, gradient in by_node.items():
            source = plain.sources[node][0]
            gradients[source] = gradients.get(source, 0) + plain.restore(node, gradient)
        return value, self._flat(gradients) * self._unit


def descend(problem: Problem, inputs: Arrays, free: Sequence[str], watch: Watch) -> Arrays:
    """Improve the free inputs of the original network until the watch says to stop."""
    from scipy.optimize import minimize

    objective = Objective(problem, inputs, free)
    start, iterations = objective.pack(inputs), 0
    # SciPy bounds its first step in absolute terms, so the objective gets a slope of 1.
    slope = unit_of(objective(start)[1])

    def scaled(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(vector)
        return value / slope, gradient / slope

    def follow(intermediate_result: Any) -> None:
        nonlocal iterations
        iterations += 1
        error = problem.error_of(intermediate_result.fun * slope)
        if iterations % ITERATIONS_PER_SWEEP == 0 or watch.is_met(error) or watch.is_late():
            watch.record(objective.unpack(intermediate_result.x), error)
        if watch.reason is not None:
            raise StopIteration

    # The watch is the only judge: SciPy's own tests depend on the scale of the loss.
    options: Any = {"ftol": 0, "gtol": 0, "maxiter": 2**30, "maxfun": 2**30, "maxcor": _CORRECTIONS}
    result = minimize(scaled, start, jac=True, method="L-BFGS-B", callback=follow, options=options)
    inputs = objective.unpack(result.x)
    if watch.reason is None:
        watch.record(inputs, problem.error(problem.plain.spread(inputs)))
        watch.reason = watch.reason or "converged"
    return inputs
