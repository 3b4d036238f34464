"""A loss on some data, as a function of a network's arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tnlang.fitting.data.base import Data, ObservedProblem, Problem, time_of
from tnlang.fitting.data.entries import EntriesProblem
from tnlang.fitting.data.under_loss import SparseCounts
from tnlang.fitting.losses import Criterion
from tnlang.ir import Node
from tnlang.model.environments import Overlap, overlap, two_layers
from tnlang.model.simple_form import legs_of, network_of
from tnlang.model.tensor import Arrays
from tnlang.runtime import Memo, kernel

_NANOSECONDS_PER_LOSS = 20


def risk_of(loss: Criterion | None, data: Data, problem: Problem) -> Risk:
    """With no `loss`, that of least squares."""
    if loss is None:
        return Risk(problem)
    if isinstance(data, SparseCounts):
        return SparsePoissonRisk(problem, data)
    assert isinstance(problem, ObservedProblem)
    return ObservedRisk(problem, loss, data.weights)


class Risk:
    """The squared residual. Arrays are those of the problem's form."""

    negligible = -math.inf

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def error(self, arrays: Arrays) -> float:
        return self.problem.error(arrays)

    def error_of(self, value: float) -> float:
        """The error at a value that `gradients` gives."""
        return self.problem.error_of(value)

    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        return self.problem.gradients(arrays, names)

    def exposures(self, arrays: Arrays, names: Sequence[str]) -> Arrays | None:
        """For nonnegative nodes, up to a factor: the Hessian applied to the node's own array.

        Dividing by it turns a gradient step into a multiplicative update.
        """
        if not isinstance(problem := self.problem, ObservedProblem):
            return None
        return _pulled_back(problem, abs(problem.predict(arrays)), arrays, names)

    def error_of_constant(self) -> float:
        """That of predicting one value for everything; infinite if that value is not known."""
        return math.inf

    def judging(self, fitted: Risk, arrays: Arrays) -> Risk:
        """This risk of held-out data, for arrays that were fitted under another."""
        return self

    def cost(self, names: Sequence[str]) -> float:
        """Roughly the nanoseconds of `gradients`."""
        raise NotImplementedError


class ObservedRisk(Risk):
    """The mean loss of a prediction for each observation."""

    problem: ObservedProblem

    def __init__(
        self, problem: ObservedProblem, loss: Criterion, weights: np.ndarray | None
    ) -> None:
        self.problem, self._loss, self._weights = problem, loss, weights
        self.negligible = loss.negligible

    def error(self, arrays: Arrays) -> float:
        return self._evaluate(self.problem.predict(arrays))[0]

    def error_of(self, value: float) -> float:
        return value

    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        value, slopes = self._evaluate(self.problem.predict(arrays))
        return value, _pulled_back(self.problem, slopes, arrays, names)

    def exposures(self, arrays: Arrays, names: Sequence[str]) -> Arrays | None:
        if self._loss.name != "poisson":
            return super().exposures(arrays, names)
        weights = np.ones(self.problem.values.shape) if self._weights is None else self._weights
        return _pulled_back(self.problem, weights, arrays, names)

    def judging(self, fitted: Risk, arrays: Arrays) -> Risk:
        if self._loss.settled is None or not isinstance(problem := fitted.problem, ObservedProblem):
            return self
        loss = self._loss.settled(problem.predict(arrays), problem.values)
        return ObservedRisk(self.problem, loss, self._weights)

    def error_of_constant(self) -> float:
        if self._loss.constant is None:
            return math.inf
        return self._evaluate(self._loss.constant(self.problem.values))[0]

    def cost(self, names: Sequence[str]) -> float:
        problem = self.problem
        if isinstance(problem, EntriesProblem):
            flops = 5 * sum(map(problem.flops_of_a_pass, names))
        else:
            flops = 6 * kernel(problem.form.network, calls=2).flops
        return time_of(flops, 4 + len(names)) + _NANOSECONDS_PER_LOSS * problem.values.size

    def _evaluate(self, predicted: np.ndarray) -> tuple[float, np.ndarray]:
        return self._loss.evaluate(predicted, self.problem.values, self._weights)


class SparsePoissonRisk(Risk):
    """The zeros enter only through the sum of all the rates, which is a contraction."""

    def __init__(self, problem: Problem, data: SparseCounts) -> None:
        self.problem, self._listed = problem, data.listed.problem(problem.form.original)
        self._size, net = float(data.observations), problem.form.network
        self._perfect = data.perfect
        self._ones = {leg: np.ones(net.extents[leg]) for leg in legs_of(net)}

    def error(self, arrays: Arrays) -> float:
        return self.gradients(arrays, ())[0]

    def error_of(self, value: float) -> float:
        return value

    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        counts, rates = self._listed.values, self._listed.predict(arrays)
        if not rates.min() > 0:
            return math.inf, {}
        ratios, total = counts / rates, self._total.value(two_layers(arrays, self._ones))
        value = float(total - counts.sum() + self._perfect - counts @ np.log(rates))
        gains, exposures = (
            _pulled_back(self._listed, ratios, arrays, names),
            self.exposures(arrays, names),
        )
        return value / self._size, {n: (exposures[n] - gains[n]) / self._size for n in names}

    def exposures(self, arrays: Arrays, names: Sequence[str]) -> Arrays:
        layers, memo = two_layers(arrays, self._ones), Memo()
        return {name: self._total.without(name)(layers, memo) for name in names}

    def error_of_constant(self) -> float:
        total = float(self._listed.values.sum())
        return (self._perfect - total * math.log(total / self._size)) / self._size

    def cost(self, names: Sequence[str]) -> float:
        return time_of(5 * sum(map(self._listed.flops_of_a_pass, names)), 6 + 2 * len(names))

    @cached_property
    def _total(self) -> Overlap:
        net = self.problem.form.network
        ones = [Node(leg, ((leg,),)) for leg in self._ones]
        return overlap(net, network_of(ones, net.output, net.extents))


def _pulled_back(
    problem: ObservedProblem, cotangent: np.ndarray, arrays: Arrays, names: Sequence[str]
) -> Arrays:
    memo = Memo()
    return {name: problem.pull_back(cotangent, arrays, name, memo) for name in names}
