"""Targets that state the whole tensor: an array, or a sum of networks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from tnlang.fitting.targets.base import LeastSquares, Target, time_of
from tnlang.ir import Network, Node
from tnlang.model.environments import DoubleLayer, Overlap, double_layer, overlap, two_layers
from tnlang.model.normal_equations import Equations
from tnlang.model.simple_form import SimpleForm, network_of, simple_form
from tnlang.model.tensor import Arrays, Tensor, squared_norm
from tnlang.runtime import Kernel, Memo, kernel

_DATA = "<data>"


def dense_term(net: Network, array: np.ndarray) -> Tensor:
    """An array as a network of one node, with the legs of `net`."""
    data = network_of([Node(_DATA, net.output)], net.output, net.extents)
    return Tensor(data, {_DATA: array})


def inner_product(first: Tensor, second: Tensor) -> float:
    value = overlap(first.network, second.network).value
    return float(value(two_layers(first.arrays, second.arrays)).real)


class FullProblem(LeastSquares):
    """Fitting a sum of terms, of squared norm `energy`, by inner products alone."""

    def __init__(
        self,
        plain: SimpleForm,
        terms: Sequence[Tensor],
        energy: float,
        reference: float = 1.0,
        factored: bool = True,
    ) -> None:
        self.plain, self.reference = plain, reference
        self._terms, self.energy, self._factored = terms, energy, factored
        self.data = [array for term in terms for array in term.arrays.values()]

    def error(self, arrays: Arrays) -> float:
        return self.error_of(self._objective(arrays))

    def rhs(self, arrays: Arrays, name: str, memo: Memo | None) -> np.ndarray:
        first, *others = [
            product.without(name)(two_layers(arrays, term.arrays), memo)
            for product, term in zip(self._overlaps, self._terms, strict=True)
        ]
        return sum(others, first)

    def equations(self, arrays: Arrays, name: str, memo: Memo) -> Equations:
        gram = self._double_layer.gram(name)
        factors = gram.matrices(two_layers(arrays, arrays), memo)
        return Equations(gram.layout, factors, gram.layout.fold(self.rhs(arrays, name, memo)))

    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        own, layers, memo = overlap(*[self.plain.network] * 2), two_layers(arrays, arrays), Memo()
        return self._objective(arrays), {
            name: 2 * (own.without(name)(layers, memo) - self.rhs(arrays, name, memo))
            for name in names
        }

    def norm(self, arrays: Arrays) -> float:
        model = Tensor(self.plain.network, arrays)
        return math.sqrt(abs(inner_product(model, model)))

    def gram_shapes(self, name: str) -> list[tuple[int, int, int]]:
        return [factor.shape for factor in self._double_layer.gram(name).factors]

    def sweep_cost(self, names: Sequence[str]) -> float:
        flops, calls = 0.0, 0
        for name in names:
            gram = self._double_layer.gram(name)
            # Neighbouring nodes share about half of the work on their right-hand sides.
            flops += sum(product.without(name).flops for product in self._overlaps) / 2
            for factor in gram.factors:
                flops += factor.kernel.flops + 3 * math.prod(factor.shape) * factor.shape[1]
                flops += 4 * gram.layout.size * factor.shape[1]
            calls += 2 + 2 * len(gram.factors)
        return time_of(flops, calls)

    @cached_property
    def _overlaps(self) -> list[Overlap]:
        return [overlap(self.plain.network, term.network) for term in self._terms]

    @cached_property
    def _double_layer(self) -> DoubleLayer:
        return double_layer(self.plain.network, self._factored)

    def _objective(self, arrays: Arrays) -> float:
        model = Tensor(self.plain.network, arrays)
        own = inner_product(model, model)
        objective = self.energy - 2 * sum(inner_product(model, t) for t in self._terms) + own
        # The difference of squares cannot show an error below this.
        return max(objective, math.ulp(own))


class DenseProblem(FullProblem):
    """Fitting an array, whose residual can be formed."""

    def __init__(
        self,
        plain: SimpleForm,
        data: np.ndarray,
        energy: float,
        reference: float = 1.0,
        factored: bool = True,
        lost: float = 0.0,
    ) -> None:
        super().__init__(plain, [dense_term(plain.network, data)], energy, reference, factored)
        self._data, self._lost = data, lost

    @cached_property
    def value(self) -> Kernel:
        return kernel(self.plain.network, calls=2)

    def residual(self, arrays: Arrays) -> np.ndarray:
        value = self.value(arrays)
        # Without a memo, the product of several arrays is a new one, and can take the result.
        is_spare = len(self.plain.network.nodes) > 1 and np.can_cast(self._data.dtype, value.dtype)
        return np.asarray(np.subtract(self._data, value, out=value if is_spare else None))

    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        residual = self.residual(arrays)
        pulled = pull_back(self.plain, residual, arrays, names)
        return squared_norm(residual) + self._lost, {
            name: -2 * array for name, array in pulled.items()
        }

    def sweep_cost(self, names: Sequence[str]) -> float:
        return super().sweep_cost(names) + 1.5 * self._data.size

    def _objective(self, arrays: Arrays) -> float:
        return squared_norm(self.residual(arrays)) + self._lost


def pull_back(plain: SimpleForm, data: np.ndarray, arrays: Arrays, names: Sequence[str]) -> Arrays:
    """An array of the result's shape, contracted with the conjugate environment of each node."""
    term, memo = dense_term(plain.network, data), Memo()
    product, layers = overlap(plain.network, term.network), two_layers(arrays, term.arrays)
    return {name: product.without(name)(layers, memo) for name in names}


class DenseTarget(Target):
    """An array with no missing entry. `lost` is the squared norm of a part that it leaves out."""

    dense: np.ndarray

    def __init__(self, data: np.ndarray, unit: float, lost: float = 0.0) -> None:
        self.dense, self.unit, self.shape, self.dtype = data, unit, data.shape, data.dtype
        self._energy, self._lost = squared_norm(data) + lost, lost

    def problem(self, net: Network) -> DenseProblem:
        return DenseProblem(simple_form(net), self.dense, self._energy, lost=self._lost)

    def residual(self, net: Network, arrays: Mapping[str, np.ndarray]) -> Target:
        problem = self.problem(net)
        return DenseTarget(problem.residual(problem.plain.spread(arrays)), self.unit, self._lost)


class NetworkTarget(Target):
    """Networks that add up to a tensor which is never formed."""

    def __init__(self, terms: Sequence[Tensor], unit: float) -> None:
        self.terms, self.unit, self.shape = terms, unit, terms[0].network.shape
        self.dtype = np.result_type(*{a.dtype for term in terms for a in term.arrays.values()})
        self._energy = sum(inner_product(first, second) for first in terms for second in terms)

    def problem(self, net: Network) -> FullProblem:
        return FullProblem(simple_form(net), self.terms, self._energy)

    def residual(self, net: Network, arrays: Mapping[str, np.ndarray]) -> Target:
        plain = simple_form(net)
        negated = plain.spread(arrays)
        name = next(iter(negated))
        negated[name] = -negated[name]
        return NetworkTarget([*self.terms, Tensor(plain.network, negated)], self.unit)
