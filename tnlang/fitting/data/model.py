"""Data that are a sum of networks, and the equations of all data that cover the whole tensor."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from tnlang.fitting.data.base import Data, Problem, Unit, time_of
from tnlang.ir import Network
from tnlang.model.environments import DoubleLayer, Overlap, double_layer, overlap, two_layers
from tnlang.model.normal_equations import Equations
from tnlang.model.norms import distance
from tnlang.model.simple_form import SimpleForm, is_tree, simple_form
from tnlang.model.tensor import Arrays, Tensor
from tnlang.runtime import Memo

_MOST_IN_ANY_ORDER = 4


def inner_product(first: Tensor, second: Tensor) -> float:
    value = overlap(first.network, second.network).value
    return float(value(two_layers(first.arrays, second.arrays)).real)


def negated(tensor: Tensor) -> Tensor:
    """Minus the tensor, in simple form."""
    form = simple_form(tensor.network)
    arrays = form.spread(tensor.arrays)
    name = next(iter(arrays))
    return Tensor(form.network, arrays | {name: -arrays[name]})


class ModelData(Data):
    """Tensors in simple form that add up to one which is never formed."""

    def __init__(self, terms: Sequence[Tensor], unit: Unit = 1.0) -> None:
        self.terms, self.unit, self.shape = terms, unit, terms[0].shape
        self.dtype = np.result_type(*{a.dtype for term in terms for a in term.arrays.values()})
        self.observations = math.prod(self.shape)

    def problem(self, net: Network, free: Collection[str] = ()) -> OverlapProblem:
        return OverlapProblem(simple_form(net), self.terms, self._energy)

    def error(self, tensor: Tensor) -> float:
        """Through a tree or the dense tensor where that is affordable, and otherwise a bound."""
        return distance(self.terms[0], tensor)[0] if len(self.terms) == 1 else super().error(tensor)

    def residual(self, tensor: Tensor) -> Data:
        return ModelData([*self.terms, negated(tensor)], self.unit)

    @cached_property
    def _energy(self) -> float:
        return sum(inner_product(first, second) for first in self.terms for second in self.terms)


class OverlapProblem(Problem):
    """Fitting a sum of terms, of squared norm `energy`, by inner products alone."""

    # Whether Gram matrices stay as Kronecker factors.
    _is_factored = True

    def __init__(self, form: SimpleForm, terms: Sequence[Tensor], energy: float) -> None:
        self.form, self._terms, self.energy = form, terms, energy
        self.operands = [array for term in terms for array in term.arrays.values()]

    def squared_residual(self, arrays: Arrays) -> float:
        model = Tensor(self.form.network, arrays)
        own = inner_product(model, model)
        squared = self.energy - 2 * self._overlap_with(model) + own
        # The difference of squares cannot show an error below this.
        return max(squared, math.ulp(own))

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

    def gram_shapes(self, name: str) -> list[tuple[int, int, int]]:
        return [factor.shape for factor in self._double_layer.gram(name).factors]

    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        own, layers, memo = overlap(*[self.form.network] * 2), two_layers(arrays, arrays), Memo()
        return self.squared_residual(arrays), {
            name: 2 * (own.without(name)(layers, memo) - self.rhs(arrays, name, memo))
            for name in names
        }

    def norm(self, arrays: Arrays) -> float:
        model = Tensor(self.form.network, arrays)
        return math.sqrt(abs(inner_product(model, model)))

    def sweep_order(self, names: Sequence[str]) -> Sequence[str]:
        if len(names) <= _MOST_IN_ANY_ORDER or is_tree(self.form.network) or not self._terms:
            return names
        wanted = set(names)
        return [name for name in self._overlaps[0].sweep_order if name in wanted]

    def sweep_cost(self, names: Sequence[str]) -> float:
        flops, calls = 0.0, 0
        for name in names:
            gram = self._double_layer.gram(name)
            flops += sum(product.without(name).flops for product in self._overlaps)
            for factor in gram.factors:
                flops += factor.flops + 3 * math.prod(factor.shape) * factor.shape[1]
                flops += 4 * gram.layout.size * factor.shape[1]
            calls += 2 + 2 * len(gram.factors)
        return time_of(flops, calls)

    def _overlap_with(self, model: Tensor) -> float:
        return sum(inner_product(model, term) for term in self._terms)

    @cached_property
    def _overlaps(self) -> list[Overlap]:
        return [overlap(self.form.network, term.network) for term in self._terms]

    @cached_property
    def _double_layer(self) -> DoubleLayer:
        return double_layer(self.form.network, self._is_factored)
