"""What a descent sees: a risk and its penalties as a function of one real vector."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.data.base import ObservedProblem
from tnlang.fitting.priors import Ridge
from tnlang.fitting.risks import Risk
from tnlang.model.normal_equations import inverse
from tnlang.model.tensor import Arrays, squared_norm
from tnlang.runtime import Memo

Linear = Callable[[np.ndarray], np.ndarray]

_BOTTOMLESS = 1e60
# All nodes move at once, so none may go far along a direction that the others barely support.
_DAMPING = 1e-3
# The square of an exact zero has no gradient, and could never grow.
_LEAST_SHARE = 1e-10


class Landscape:
    """The vector holds the inputs of some nodes: for `nonnegative` ones, their square roots."""

    def __init__(
        self,
        risk: Risk,
        arrays: Arrays,
        nodes: Sequence[str],
        ridge: Ridge,
        nonnegative: Collection[str] = (),
        has_metric: bool = False,
    ) -> None:
        self._risk, self._arrays, self._nodes, self._ridge = risk, arrays, nodes, ridge
        self._form = form = risk.problem.form
        # Of the nodes that are tied together, one stands for their input.
        self._own = list({form.sources[node][0]: node for node in nodes}.values())
        self._squared, self._has_metric = [n for n in self._own if n in nonnegative], has_metric
        self._dtype = np.result_type(*{arrays[node].dtype for node in nodes})
        self._cuts = np.cumsum([arrays[node].size for node in self._own])[:-1]
        roots = {
            node: np.sqrt(np.maximum(arrays[node], _LEAST_SHARE * arrays[node].mean()))
            for node in self._squared
        }
        self.start, self._memo = self._flat(arrays | roots), Memo()
        # A ridge keeps the curvature from changing quickly.
        self.is_steady = bool(ridge.fixed)
        self.evaluations_since_wall, self.negligible = math.inf, risk.negligible

    def unpack(self, vector: np.ndarray) -> Arrays:
        parts = self._parts(vector)
        parts |= {node: np.asarray(parts[node] ** 2) for node in self._squared}
        return self._arrays | self._form.spread(self._form.collect(parts, parts))

    def errors(self, vector: np.ndarray, value: float) -> tuple[float, float]:
        """The error at a value of the objective, without the penalty and with it."""
        penalty = self._ridge.fixed and self._ridge.penalty(self.unpack(vector), self._own)[0]
        return self._risk.error_of(value - penalty), self._risk.error_of(value)

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        form, arrays = self._form, self.unpack(vector)
        with np.errstate(over="ignore", invalid="ignore"):  # a trial may go far
            value, by_node = self._risk.gradients(arrays, self._nodes)
        self.evaluations_since_wall += 1
        if not math.isfinite(value):
            self.evaluations_since_wall = 0
            return math.inf, np.zeros_like(vector)
        if value < -_BOTTOMLESS:
            raise DataError(f"the loss has no minimum: it fell to {value:.3g}")
        penalty, pulls = self._ridge.penalty(arrays, self._own)
        by_input: Arrays = {}
        for node, gradient in [*by_node.items(), *pulls.items()]:
            source = form.sources[node][0]
            by_input[source] = by_input.get(source, 0) + form.restore(node, gradient)
        gradients, roots = form.spread(by_input), self._parts(vector)
        gradients |= {node: 2 * roots[node] * gradients[node] for node in self._squared}
        return value + penalty, self._flat(gradients)

    def metric(self, vector: np.ndarray, length: float) -> Linear:
        """A stand-in for the inverse Hessian, node by node, where steps of `length` suit it."""
        if not self._has_metric:
            return np.copy
        arrays = self.unpack(vector)
        self._memo.keep(self._form.constants)
        exposures = self._risk.exposures(arrays, self._squared) if self._squared else {}
        if exposures is None:
            return np.copy
        solvers: dict[str, Linear] = {}
        ridge = 2 * length * self._ridge.fixed
        for node in self._own:
            if node in exposures:
                stiffness = ridge * (0.5 if self._ridge.means else arrays[node])
                diagonal = 4 * (abs(exposures[node]) + stiffness)
                solvers[node] = (1 / (diagonal + (_DAMPING * diagonal.mean() or 1.0))).__mul__
            else:
                solvers[node] = self._inverse_gram(arrays, node, ridge)
        return lambda v: self._flat({n: solvers[n](part) for n, part in self._parts(v).items()})

    def _inverse_gram(self, arrays: Arrays, node: str, ridge: float) -> Linear:
        problem = self._risk.problem
        assert isinstance(problem, ObservedProblem)
        if not problem.has_equations(node):
            # The mean of the Gram matrix along the node's own array.
            size = squared_norm(problem.predict(arrays)) / (squared_norm(arrays[node]) or 1.0)
            return lambda part: part / (size + ridge or 1.0)
        layout, grams, _ = problem.equations(arrays, node, self._memo)
        mean = math.prod([gram.diagonal(0, 1, 2).mean() for gram in grams])
        shift = ridge + _DAMPING * mean or 1.0
        solve: Linear
        if len(grams) == 1:
            solve = np.linalg.inv(grams[0] + shift * np.eye(layout.unknowns)).__matmul__
        else:
            solve = inverse(grams, shift)
        return lambda part: layout.unfold(solve(layout.fold(part)))

    def _parts(self, vector: np.ndarray) -> Arrays:
        parts = zip(self._own, np.split(vector.view(self._dtype), self._cuts), strict=True)
        return {node: part.reshape(self._arrays[node].shape) for node, part in parts}

    def _flat(self, arrays: Arrays) -> np.ndarray:
        parts = [np.ravel(arrays[node]) for node in self._own]
        if self._dtype.kind != "c":
            return np.ascontiguousarray(np.concatenate(parts).real)
        return np.concatenate(parts, dtype=complex).view(float)
