"""Data that are an array with no missing entry."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tnlang.fitting.data.base import Data, ObservedProblem, Unit
from tnlang.fitting.data.model import OverlapProblem
from tnlang.ir import Network, Node
from tnlang.model.environments import two_layers
from tnlang.model.simple_form import SimpleForm, network_of, simple_form
from tnlang.model.tensor import Arrays, Tensor, squared_norm
from tnlang.runtime import Kernel, Memo, kernel

_DATA = "<data>"


class ArrayData(Data):
    """`lost` is the squared norm of a part of the data that the array leaves out."""

    def __init__(
        self, array: np.ndarray, unit: Unit = 1.0, lost: float = 0.0, reference: float = 1.0
    ) -> None:
        self.dense = self._values = array
        self.unit, self.shape, self.dtype = unit, array.shape, array.dtype
        self.observations, self._lost, self.reference = array.size, lost, reference

    def problem(self, net: Network, free: Collection[str] = ()) -> ArrayProblem:
        return ArrayProblem(simple_form(net), self._values, self.energy, self._lost, self.reference)

    def residual(self, tensor: Tensor) -> Data:
        return type(self)(self.misses(tensor), self.unit, self._lost, self.reference)

    @cached_property
    def energy(self) -> float:
        return squared_norm(self._values) + self._lost


class OriginData(ArrayData):
    """What a caller's `Loss` measures the network from: zeros, or minus a model that it adds to."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.dense = None


class ArrayProblem(ObservedProblem, OverlapProblem):
    """Fitting an array: a sum of one term, whose residual can be formed."""

    def __init__(
        self, form: SimpleForm, values: np.ndarray, energy: float, lost: float, reference: float
    ) -> None:
        self.form, self.energy, self.lost, self.reference = form, energy, lost, reference
        self._set_values(values)

    def predict(self, arrays: Arrays) -> np.ndarray:
        return self._value(arrays)

    def pull_back(
        self, cotangent: np.ndarray, arrays: Arrays, name: str, memo: Memo | None
    ) -> np.ndarray:
        return self._overlaps[0].without(name)(two_layers(arrays, {_DATA: cotangent}), memo)

    def residual(self, arrays: Arrays) -> np.ndarray:
        value = self.predict(arrays)
        # Without a memo, the product of several arrays is a new one, and can take the result.
        is_spare = len(self.form.network.nodes) > 1 and np.can_cast(self.values.dtype, value.dtype)
        return np.asarray(np.subtract(self.values, value, out=value if is_spare else None))

    def sweep_cost(self, names: Sequence[str]) -> float:
        return super().sweep_cost(names) + 1.5 * self.values.size

    def _set_values(self, values: np.ndarray) -> None:
        self.values, self.operands = values, [values]
        self._terms = [Tensor(self._one_node, {_DATA: values})]

    @cached_property
    def _one_node(self) -> Network:
        net = self.form.network
        return network_of([Node(_DATA, net.output)], net.output, net.extents)

    @cached_property
    def _value(self) -> Kernel:
        return kernel(self.form.network, calls=2)
