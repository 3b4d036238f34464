"""Regression: the outputs are a dense target for the network with the inputs attached."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from tnlang.fitting.targets.base import Target, held_out_mask
from tnlang.fitting.targets.full import DenseProblem
from tnlang.ir import Network
from tnlang.model.simple_form import simple_form, with_samples
from tnlang.model.tensor import squared_norm, unit_of

_SAMPLES_PER_FEATURE, _MOST_FEATURES = 3, 3000
_WORST_CONDITION = 1e8


class Features:
    """The inputs of a regression. Many samples give way to one made-up sample for each feature."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.matrix = array.reshape(len(array), -1)

    @cached_property
    def root(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Fewer samples with the same Gram matrix, and their inverse, where that pays."""
        count, features = self.matrix.shape
        if count < _SAMPLES_PER_FEATURE * features or features > _MOST_FEATURES:
            return None
        gram = self.matrix.conj().T @ self.matrix
        norms = np.sqrt(gram.diagonal().real)
        if not norms.all():
            return None
        values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
        if values[0] * _WORST_CONDITION < values[-1]:
            return None
        root = np.ascontiguousarray((norms[:, None] * vectors * values**0.5).conj().T)
        return root.reshape(-1, *self.array.shape[1:]), vectors / values**0.5 / norms[:, None]


class SamplesTarget(Target):
    is_partial = True

    def __init__(
        self, inputs: Features, outputs: np.ndarray, unit: float, reference: float = 1.0
    ) -> None:
        self._inputs, self._outputs, self.unit, self._reference = inputs, outputs, unit, reference
        self.shape = inputs.array.shape[1:] + outputs.shape[1:]
        self.dtype, self.observations = np.result_type(inputs.array, outputs), outputs.size

    def problem(self, net: Network) -> DenseProblem:
        return self._problem(net, *self._condensed)

    def error(self, net: Network, arrays: Mapping[str, np.ndarray]) -> float:
        problem = self._problem(net, self._inputs.array, self._outputs)
        return problem.error(problem.plain.spread(arrays))

    def residual(self, net: Network, arrays: Mapping[str, np.ndarray]) -> Target:
        problem = self._problem(net, self._inputs.array, self._outputs)
        residual = problem.residual(problem.plain.spread(arrays))
        return SamplesTarget(self._inputs, residual, self.unit, self._reference)

    def split(self, rng: np.random.Generator) -> tuple[Target, Target | None]:
        held = held_out_mask(len(self._outputs), rng)
        return (self, None) if held is None else (self._part(~held), self._part(held))

    def _part(self, chosen: np.ndarray) -> SamplesTarget:
        inputs, outputs = Features(self._inputs.array[chosen]), self._outputs[chosen]
        return SamplesTarget(inputs, outputs, self.unit, unit_of(outputs))

    @cached_property
    def _condensed(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Inputs and outputs with the same squared residuals, but for what no weight explains."""
        if self._inputs.root is None:
            return self._inputs.array, self._outputs, 0.0
        (root, inverse), matrix = self._inputs.root, self._inputs.matrix
        outputs = self._outputs.reshape(len(matrix), -1)
        condensed = (outputs.conj().T @ matrix @ inverse).conj().T
        lost = squared_norm(outputs - matrix @ (inverse @ condensed))
        return root, np.ascontiguousarray(condensed).reshape(-1, *self._outputs.shape[1:]), lost

    def _problem(
        self, net: Network, inputs: np.ndarray, outputs: np.ndarray, lost: float = 0.0
    ) -> DenseProblem:
        applied, energy = with_samples(simple_form(net), inputs), squared_norm(outputs) + lost
        # A learnt prior does not keep the Kronecker structure of a Gram matrix.
        return DenseProblem(applied, outputs, energy, self._reference, factored=False, lost=lost)
