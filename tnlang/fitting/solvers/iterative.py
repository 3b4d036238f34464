"""One node's least squares by conjugate gradients, on residuals and not on a Gram matrix.

So a node of any size can be solved for, and a linear problem as accurately as by QR.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tnlang.fitting.data.base import ObservedProblem
from tnlang.fitting.stopping import Watch, check_time
from tnlang.model.normal_equations import inverse
from tnlang.model.tensor import Arrays, squared_norm
from tnlang.runtime import Memo

_STEPS_IN_A_SWEEP, _STEPS_TO_SOLVE = 8, 2000
# A step that promises a smaller share of the squared residual than this is not taken.
_SWEEP_GAIN, _SOLVING_GAIN = 1e-5, 1e-14
_ROUNDING = 1e-31


def improve_node(
    problem: ObservedProblem,
    arrays: Arrays,
    name: str,
    ridge: float,
    centre: np.ndarray | float = 0.0,
    disturbance: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, float]:
    """A few steps towards the best array for the data plus `disturbance`; its squared residual.

    The penalty is `ridge` times the squared distance from `centre`.
    """
    precondition = problem.preconditioner(arrays, name, ridge)
    descent = _ConjugateGradients(problem, arrays, name, ridge, centre, disturbance, precondition)
    for _ in range(_STEPS_IN_A_SWEEP):
        if not descent.step(_SWEEP_GAIN):
            break
    return descent.array, squared_norm(descent.residual - disturbance) + problem.lost


def solve_linear(
    problem: ObservedProblem, arrays: Arrays, name: str, watch: Watch, ridge: float
) -> None:
    """Solve for the only free node. That counts as one sweep."""
    if problem.has_equations(name):
        layout, factors, _ = problem.equations(arrays, name, Memo())
        solve = inverse(factors, ridge)

        def precondition(gradient: np.ndarray) -> np.ndarray:
            return layout.unfold(solve(layout.fold(gradient)))
    else:
        precondition = problem.preconditioner(arrays, name, ridge)  # type: ignore[assignment]
    descent = _ConjugateGradients(problem, arrays, name, ridge, 0.0, 0.0, precondition)
    try:
        is_solved = any(not descent.step(_SOLVING_GAIN) for _ in range(_STEPS_TO_SOLVE))
    finally:
        solved = arrays | {name: descent.array}
        watch.record(solved, error := problem.error(solved), error)
    if watch.reason != "tol":
        watch.reason = "converged" if is_solved else "max_sweeps"


class _ConjugateGradients:
    def __init__(
        self,
        problem: ObservedProblem,
        arrays: Arrays,
        name: str,
        ridge: float,
        centre: np.ndarray | float,
        disturbance: np.ndarray | float,
        precondition: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self._problem, self._arrays, self._name = problem, arrays, name
        self._ridge, self._centre, self._precondition = ridge, centre, precondition
        self.array, self.residual = arrays[name], problem.residual(arrays) + disturbance
        self._direction, self._size = np.zeros(()), 1.0

    def step(self, least_gain: float) -> bool:
        """Move, and say whether that gained the share `least_gain` of the squared residual."""
        check_time()
        problem, name, ridge = self._problem, self._name, self._ridge
        downhill = problem.pull_back(self.residual, self._arrays, name, None)
        downhill = downhill - ridge * (self.array - self._centre)
        preconditioned = self._precondition(downhill)
        size = np.vdot(downhill, preconditioned).real
        direction = np.asarray(preconditioned + size / self._size * self._direction)
        image = problem.predict(self._arrays | {name: direction})
        curvature = squared_norm(image) + ridge * squared_norm(direction)
        slope = np.vdot(downhill, direction).real
        enough = least_gain * squared_norm(self.residual) + _ROUNDING * problem.energy
        if not (curvature and size and slope * (slope / curvature) > enough):
            return False
        self.array = np.asarray(self.array + slope / curvature * direction)
        self.residual = self.residual - slope / curvature * image
        self._direction, self._size = direction, size
        return True
