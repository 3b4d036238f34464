"""L-BFGS on compiled gradients, for ties and for losses other than the squared one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.data.base import ObservedProblem, Problem
from tnlang.fitting.losses import Loss
from tnlang.fitting.stopping import OutOfTime, Watch, check_time
from tnlang.model.tensor import Arrays, squared_norm, unit_of
from tnlang.runtime import Memo

# This many iterations gain about as much as a sweep of least squares, and count as one.
_ITERATIONS_PER_SWEEP = 10
_CORRECTIONS = 20
_BOTTOMLESS = 1e60
# A descent has ended at a wall if it met one this few evaluations ago, and the ground still slopes.
_NEAR_WALL, _LEVEL = 50, 1e-4


class FlatObjective:
    """The objective as a function of one real vector, which holds the inputs of some nodes."""

    def __init__(
        self,
        problem: Problem,
        loss: Loss | None,
        arrays: Arrays,
        nodes: Sequence[str],
        ridge: float = 0.0,
    ) -> None:
        self._problem, self._loss, self._arrays, self._nodes = problem, loss, arrays, nodes
        self._inputs = problem.form.collect(arrays, nodes)
        self._dtype = np.result_type(*{array.dtype for array in self._inputs.values()})
        self._cuts = np.cumsum([array.size for array in self._inputs.values()])[:-1]
        # L-BFGS begins with a step of length 1, which this unit makes a tenth of the way to zero.
        self._unit = unit_of(self._flat(self._inputs)) / 10
        self._ridge, self._highest = ridge * self._unit**2, 0.0
        self.start = self._flat(self._inputs) / self._unit
        self.evaluations_since_wall = math.inf

    def unpack(self, vector: np.ndarray) -> Arrays:
        parts = np.split((vector * self._unit).view(self._dtype), self._cuts)
        pairs = zip(self._inputs.items(), parts, strict=True)
        inputs = {name: part.reshape(array.shape) for (name, array), part in pairs}
        return self._arrays | self._problem.form.spread(inputs)

    def errors(self, vector: np.ndarray, value: float) -> tuple[float, float]:
        """The error at a value of the objective, without the penalty and with it."""
        bare = value - self._ridge * squared_norm(vector)
        if self._loss is not None:
            return bare, value
        return self._problem.error_of(bare), self._problem.error_of(value)

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        form = self._problem.form
        value, by_node = self._gradients(self.unpack(vector))
        if value < -_BOTTOMLESS:
            raise DataError(f"the loss has no minimum: it fell to {value:.3g}")
        self.evaluations_since_wall += 1
        if not math.isfinite(value):
            # The line search backs away from a high wall, but gives up at an infinite one.
            self.evaluations_since_wall = 0
            return 2 * self._highest, np.zeros_like(vector)
        value += self._ridge * squared_norm(vector)
        self._highest = max(self._highest, abs(value))
        gradients: Arrays = {}
        for node, gradient in by_node.items():
            source = form.sources[node][0]
            gradients[source] = gradients.get(source, 0) + form.restore(node, gradient)
        return value, self._flat(gradients) * self._unit + 2 * self._ridge * vector

    def _gradients(self, arrays: Arrays) -> tuple[float, Arrays]:
        problem, memo = self._problem, Memo()
        if self._loss is None:
            return problem.gradients(arrays, self._nodes)
        assert isinstance(problem, ObservedProblem)
        value, slopes = self._loss.evaluate(problem.predict(arrays), problem.values)
        return value, {name: problem.pull_back(slopes, arrays, name, memo) for name in self._nodes}

    def _flat(self, inputs: Arrays) -> np.ndarray:
        parts = [np.ravel(inputs[name]) for name in self._inputs]
        if self._dtype.kind != "c":
            return np.concatenate(parts).real
        return np.concatenate(parts, dtype=complex).view(float)


def descend(objective: FlatObjective, watch: Watch) -> None:
    """Go downhill until the watch says to stop."""
    from scipy.optimize import minimize

    value, gradient = objective(objective.start)
    # SciPy bounds its first step in absolute terms, so the objective gets a slope of 1.
    slope, point, iterations = unit_of(gradient), objective.start, 0

    def scaled(vector: np.ndarray) -> tuple[float, np.ndarray]:
        check_time()
        value, gradient = objective(vector)
        return value / slope, gradient / slope

    def record() -> None:
        watch.record(objective.unpack(point), *objective.errors(point, value))

    def follow(intermediate_result: Any) -> None:
        nonlocal point, value, iterations
        point, value = intermediate_result.x.copy(), intermediate_result.fun * slope
        iterations += 1
        is_met = watch.is_met(objective.errors(point, value)[0])
        if is_met or iterations % _ITERATIONS_PER_SWEEP == 0:
            record()
        if watch.reason is not None:
            raise StopIteration

    # The watch is the only judge: SciPy's own tests depend on the scale of the loss.
    options: Any = {"ftol": 0, "gtol": 0, "maxiter": 2**30, "maxfun": 2**30, "maxcor": _CORRECTIONS}
    try:
        minimize(scaled, point, jac=True, method="L-BFGS-B", callback=follow, options=options)
    except OutOfTime:
        if iterations % _ITERATIONS_PER_SWEEP:
            record()
        raise
    if watch.reason is None:
        record()
    watch.reason = watch.reason or "converged"
    is_near_wall = watch.reason == "converged" and objective.evaluations_since_wall < _NEAR_WALL
    if is_near_wall and unit_of(objective(point)[1]) > _LEVEL * slope:
        watch.reason = "boundary"
