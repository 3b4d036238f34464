"""Regression: the outputs are a dense target for the network with the inputs attached."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tnlang.ir import Network
from tnlang.learning.plain import plain_form, with_samples
from tnlang.learning.targets.base import Target, held_out_mask, squared_norm, unit_of
from tnlang.learning.targets.full import DenseProblem


class SamplesTarget(Target):
    is_partial = True

    def __init__(
        self, inputs: np.ndarray, outputs: np.ndarray, unit: float, reference: float = 1.0
    ) -> None:
        self.inputs, self.outputs, self.unit, self._reference = inputs, outputs, unit, reference
        self.shape = inputs.shape[1:] + outputs.shape[1:]
        self.dtype, self.observations = np.result_type(inputs, outputs), outputs.size

    def problem(self, net: Network) -> DenseProblem:
        applied, energy = with_samples(plain_form(net), self.inputs), squared_norm(self.outputs)
        # A learnt prior does not keep the Kronecker structure of a Gram matrix.
        return DenseProblem(applied, self.outputs, energy, self._reference, factored=False)

    def residual(self, net: Network, arrays: Mapping[str, np.ndarray]) -> Target:
        problem = self.problem(net)
        residual = problem.residual(problem.plain.spread(arrays))
        return SamplesTarget(self.inputs, residual, self.unit, self._reference)

    def split(self, rng: np.random.Generator) -> tuple[Target, Target | None]:
        held = held_out_mask(len(self.inputs), rng)
        return (self, None) if held is None else (self._part(~held), self._part(held))

    def _part(self, chosen: np.ndarray) -> SamplesTarget:
        outputs = self.outputs[chosen]
        return SamplesTarget(self.inputs[chosen], outputs, self.unit, unit_of(outputs))
