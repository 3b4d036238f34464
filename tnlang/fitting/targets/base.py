"""What every kind of data offers to the solvers and to the search."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from tnlang.ir import Network
from tnlang.model.normal_equations import Equations
from tnlang.model.simple_form import SimpleForm
from tnlang.model.tensor import Arrays
from tnlang.runtime import Memo

_HELD_OUT_SHARE = 0.1
_FEWEST_TO_SPLIT = 20
_MOST_HELD_OUT = 20_000


class Target(ABC):
    """Data that have been checked, and divided by `unit` so that their norm is 1.

    Arrays passed to a target describe the divided data. Nothing here writes to them.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    unit: float = 1.0
    # The whole tensor, where it was given as an array.
    dense: np.ndarray | None = None
    # The data leave the tensor undetermined, so a model can overfit their `observations` numbers.
    is_partial = False
    observations: int
    # The error is a relative residual, and so 0 at best.
    is_squared = True

    @abstractmethod
    def problem(self, net: Network) -> Problem:
        """The task of fitting one network to these data."""

    @abstractmethod
    def residual(self, net: Network, arrays: Mapping[str, np.ndarray]) -> Target:
        """What a model leaves unexplained. Its errors stay relative to the norm of these data."""

    def split(self, rng: np.random.Generator) -> tuple[Target, Target | None]:
        """The data to fit, and those held out to judge the fit, if the target needs any."""
        return self, None

    def gaps(self) -> list[str]:
        """Warnings about the parts of the tensor that the data say nothing of."""
        return []

    def overshoot(self, net: Network, arrays: Mapping[str, np.ndarray]) -> float:
        """The model's root mean square over the whole tensor, relative to that of the data."""
        return 1.0

    def error(self, net: Network, arrays: Mapping[str, np.ndarray]) -> float:
        problem = self.problem(net)
        return problem.error(problem.plain.spread(arrays))

    def rhs(
        self, net: Network, arrays: Mapping[str, np.ndarray], node: str, memo: Memo | None = None
    ) -> np.ndarray:
        """The data contracted with the conjugate environment of a node, whose array is not read."""
        problem = self.problem(net)
        return problem.plain.restore(node, problem.rhs(problem.plain.spread(arrays), node, memo))

    def sweep_cost(self, net: Network) -> float:
        """Roughly the nanoseconds of one sweep, from the sizes alone."""
        problem = self.problem(net)
        return problem.sweep_cost(list(problem.plain.sources))


class Problem(ABC):
    """A target and one network. Arrays are those of the plain form, constants included."""

    plain: SimpleForm

    @abstractmethod
    def error(self, arrays: Arrays) -> float:
        """The error, from the explicit residual wherever there is one."""

    @abstractmethod
    def rhs(self, arrays: Arrays, name: str, memo: Memo | None) -> np.ndarray:
        """The right-hand side of a node's normal equations."""

    @abstractmethod
    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        """The objective, and its gradient for each of some nodes."""

    @abstractmethod
    def error_of(self, objective: float) -> float:
        """The error at a value of the objective."""

    @abstractmethod
    def norm(self, arrays: Arrays) -> float:
        """The norm of the model where the data see it."""

    @abstractmethod
    def sweep_cost(self, names: Sequence[str]) -> float:
        """Roughly the nanoseconds that it takes to improve each of these nodes once."""


class LeastSquares(Problem):
    """A problem whose objective is a squared residual, so that each node has a best array."""

    # The squared norm of the data, and the norm that errors are relative to.
    energy: float
    reference: float
    # The arrays besides the network's that its kernels read.
    data: Sequence[np.ndarray] = ()

    @abstractmethod
    def equations(self, arrays: Arrays, name: str, memo: Memo) -> Equations:
        """The normal equations of one node, given the others."""

    @abstractmethod
    def gram_shapes(self, name: str) -> list[tuple[int, int, int]]:
        """The shapes of the factors in the node's equations."""

    def error_of(self, objective: float) -> float:
        return math.sqrt(max(objective, 0)) / self.reference


def held_out_mask(count: int, rng: np.random.Generator) -> np.ndarray | None:
    """Which of `count` observations to hold out; None when there are too few to spare any."""
    if count < _FEWEST_TO_SPLIT:
        return None
    mask = np.zeros(count, bool)
    held = min(round(count * _HELD_OUT_SHARE), _MOST_HELD_OUT)
    mask[rng.choice(count, held, replace=False)] = True
    return mask


def time_of(flops: float, calls: int) -> float:
    """Rough nanoseconds, for counting effort without a clock."""
    return 0.035 * flops + 40_000 * calls
