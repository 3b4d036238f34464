"""A loss that the caller computes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.given import Loss
from tnlang.fitting.targets.base import Problem, Target, time_of
from tnlang.fitting.targets.full import pull_back
from tnlang.ir import Network
from tnlang.model.intake import as_array, as_floats
from tnlang.model.simple_form import SimpleForm, simple_form
from tnlang.model.tensor import Arrays, squared_norm
from tnlang.runtime import Memo, kernel


class LossTarget(Target):
    """The loss of the model plus an `offset`. Its error is the loss itself."""

    is_squared = False

    def __init__(self, loss: Loss, offset: np.ndarray | float = 0.0) -> None:
        self._loss, self._offset = loss, offset
        self.shape, self.dtype = loss.shape, loss.dtype

    def problem(self, net: Network) -> LossProblem:
        return LossProblem(simple_form(net), self)

    def residual(self, net: Network, arrays: Mapping[str, np.ndarray]) -> Target:
        plain = simple_form(net)
        return LossTarget(self._loss, self._offset + kernel(plain.network)(plain.spread(arrays)))

    def evaluate(self, tensor: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss and its gradient. Outside the loss's domain they are infinity and zero."""
        returned = self._loss.function(np.asarray(tensor + self._offset))
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise DataError("the function of a Loss must return a pair: its value and its gradient")
        value = as_array(returned[0], "the value of the loss")
        if value.size != 1 or abs(value.imag) > 1e-8 * abs(value.real):
            raise DataError(f"the value of the loss must be one real number, not {returned[0]!r}")
        if not np.isfinite(value):
            return math.inf, np.zeros(self.shape)
        gradient = as_floats(returned[1], "the gradient of the loss")
        if gradient.shape != self.shape:
            raise DataError(
                f"the gradient of the loss has shape {gradient.shape}, but W has {self.shape}"
            )
        if np.iscomplexobj(gradient) and not np.iscomplexobj(tensor) and self.dtype.kind != "c":
            raise DataError("the gradient of the loss is complex; give the Loss dtype=complex")
        return value.real.item(), gradient


class LossProblem(Problem):
    def __init__(self, plain: SimpleForm, target: LossTarget) -> None:
        self.plain, self._target = plain, target
        self._value = kernel(plain.network)

    def error(self, arrays: Arrays) -> float:
        return self._target.evaluate(self._value(arrays))[0]

    def rhs(self, arrays: Arrays, name: str, memo: Memo | None) -> np.ndarray:
        _, gradient = self._target.evaluate(np.zeros(self._target.shape, self._target.dtype))
        return -pull_back(self.plain, gradient, arrays, [name])[name]

    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        value, gradient = self._target.evaluate(self._value(arrays))
        return value, pull_back(self.plain, gradient, arrays, names)

    def error_of(self, objective: float) -> float:
        return objective

    def norm(self, arrays: Arrays) -> float:
        return math.sqrt(squared_norm(self._value(arrays)))

    def sweep_cost(self, names: Sequence[str]) -> float:
        flops = 3 * self._value.flops + 50 * math.prod(self._target.shape)
        return time_of(flops, 8 + len(names))
