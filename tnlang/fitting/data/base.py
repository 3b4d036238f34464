"""What every kind of data offers to the solvers and to the search."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction
from types import MappingProxyType

import numpy as np

from tnlang.ir import Network
from tnlang.model.normal_equations import Equations
from tnlang.model.simple_form import SimpleForm
from tnlang.model.tensor import Arrays, Tensor, squared_norm
from tnlang.runtime import Memo

# A model's norm may be past the range of floats.
Unit = float | Fraction

_LARGEST_GRAM_ORDER, _LARGEST_GRAM_SIZE = 3000, 1 << 26


class Data(ABC):
    """Numbers that have been checked, and divided by `unit` to bring their norm near 1.

    A tensor passed to a method describes the divided numbers.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    unit: Unit = 1.0
    # The norm that errors are relative to.
    reference: float = 1.0
    # How many numbers were observed.
    observations: int
    # How many independent groups they form, for data that get held out.
    groups: int
    # Whether they state every entry of the tensor, so that nothing is left to predict.
    is_complete: bool = True
    # The whole tensor as an array, where one is at hand; any gaps hold a first guess.
    dense: np.ndarray | None = None
    # Under a loss other than the squared one: a weight for each observed value, with a mean of 1.
    weights: np.ndarray | None = None

    @abstractmethod
    def problem(self, net: Network, free: Collection[str] = ()) -> Problem:
        """Fitting one network. The inputs named in `free` may get units of their own there."""

    @abstractmethod
    def residual(self, tensor: Tensor) -> Data:
        """What a tensor leaves unexplained. Its errors stay relative to the norm of these data."""

    def split(self, rng: np.random.Generator) -> tuple[Data, Data | None]:
        """The data to fit and those held out to judge the fit, or None if there are too few."""
        return self, None

    def gaps(self) -> dict[int, str]:
        """Warnings about the parts of the tensor that the data say nothing of, by axis."""
        return {}

    def overshoot(self, tensor: Tensor) -> float:
        """The root mean square over the whole tensor, relative to that of the data."""
        return 1.0

    def misses(self, tensor: Tensor) -> np.ndarray:
        """The residuals, where the data are an array of values."""
        problem = self.problem(tensor.network)
        assert isinstance(problem, ObservedProblem)
        return problem.residual(problem.form.spread(tensor.arrays))

    def error_of_mean(self) -> float:
        """The error of predicting every observation by their mean, for data that get held out."""
        raise NotImplementedError

    def error(self, tensor: Tensor) -> float:
        """The relative residual."""
        problem = self.problem(tensor.network)
        return problem.error(problem.form.spread(tensor.arrays))


class Problem(ABC):
    """Least squares on some data, for one network. Arrays are those of `form`, constants too."""

    form: SimpleForm
    # The squared norm of the data, and the norm that errors are relative to.
    energy: float
    reference: float = 1.0
    # The arrays besides the network's that its kernels read.
    operands: Sequence[np.ndarray] = ()
    # The solvers see these inputs times these arrays, which frees them of the features' units.
    units: Mapping[str, np.ndarray] = MappingProxyType({})

    @abstractmethod
    def squared_residual(self, arrays: Arrays) -> float:
        """The objective, from the explicit residual wherever there is one."""

    @abstractmethod
    def rhs(self, arrays: Arrays, name: str, memo: Memo | None) -> np.ndarray:
        """The data contracted with the conjugate environment of a node, whose array is not read."""

    @abstractmethod
    def equations(self, arrays: Arrays, name: str, memo: Memo) -> Equations:
        """The normal equations of one node, given the others."""

    @abstractmethod
    def gram_shapes(self, name: str) -> list[tuple[int, int, int]]:
        """The shapes of the factors in the node's equations."""

    @abstractmethod
    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        """The squared residual, and its gradient for each of some nodes."""

    @abstractmethod
    def norm(self, arrays: Arrays) -> float:
        """The norm of the model where the data see it."""

    @abstractmethod
    def sweep_cost(self, names: Sequence[str]) -> float:
        """Roughly the nanoseconds that it takes to improve each of these nodes once."""

    def has_equations(self, name: str) -> bool:
        """Whether the node's normal equations are worth forming."""
        return all(
            shape[1] <= _LARGEST_GRAM_ORDER and math.prod(shape) <= _LARGEST_GRAM_SIZE
            for shape in self.gram_shapes(name)
        )

    def sweep_order(self, names: Sequence[str]) -> Sequence[str]:
        """Some nodes, in the order in which their equations share most work."""
        return names

    def begin_sweep(self, arrays: Arrays) -> None:  # noqa: B027
        """Let data whose gaps follow the model catch up with it."""

    def with_typical_slices(self, arrays: Arrays, names: Sequence[str]) -> Arrays:
        """The arrays, with a node's mean slice in place of each that no observation reads."""
        return arrays

    def error(self, arrays: Arrays) -> float:
        return self.error_of(self.squared_residual(arrays))

    def error_of(self, squared_residual: float) -> float:
        return math.sqrt(max(squared_residual, 0)) / self.reference

    def in_units(self, inputs: Arrays) -> Arrays:
        return inputs | {n: inputs[n] * unit for n, unit in self.units.items() if n in inputs}

    def out_of_units(self, inputs: Arrays) -> Arrays:
        return inputs | {name: inputs[name] / unit for name, unit in self.units.items()}


class ObservedProblem(Problem):
    """A problem whose data are an array of `values`, each of which the model predicts."""

    values: np.ndarray
    # The squared norm of a part of the data that `values` leaves out, and no model explains.
    lost: float = 0.0

    @abstractmethod
    def predict(self, arrays: Arrays) -> np.ndarray:
        """The model's counterpart of `values`."""

    @abstractmethod
    def pull_back(
        self, cotangent: np.ndarray, arrays: Arrays, name: str, memo: Memo | None
    ) -> np.ndarray:
        """The adjoint of `predict` as a linear map of one node, applied to `cotangent`."""

    def preconditioner(
        self, arrays: Arrays, name: str, ridge: float
    ) -> Callable[[np.ndarray], np.ndarray]:
        """A cheap stand-in for the inverse of the node's Gram matrix plus a ridge."""
        return lambda gradient: gradient

    def residual(self, arrays: Arrays) -> np.ndarray:
        return self.values - self.predict(arrays)

    def squared_residual(self, arrays: Arrays) -> float:
        return squared_norm(self.residual(arrays)) + self.lost

    def rhs(self, arrays: Arrays, name: str, memo: Memo | None) -> np.ndarray:
        return self.pull_back(self.values, arrays, name, memo)

    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        residual, memo = self.residual(arrays), Memo()
        gradients = {name: -2 * self.pull_back(residual, arrays, name, memo) for name in names}
        return squared_norm(residual) + self.lost, gradients

    def norm(self, arrays: Arrays) -> float:
        return math.sqrt(squared_norm(self.predict(arrays)))


def spread_of(values: np.ndarray, roots: np.ndarray | None) -> float:
    """The norm of what is left of weighted values without their mean along the first axis."""
    roots = np.ones(values.shape) if roots is None else roots
    mean = (roots * values).sum(0) / np.maximum((roots**2).sum(0), 1e-300)
    return math.sqrt(squared_norm(values - roots * mean))


def time_of(flops: float, calls: int) -> float:
    """Rough nanoseconds, for counting effort without a clock."""
    return 0.035 * flops + 40_000 * calls
