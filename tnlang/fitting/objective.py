"""What a network is fitted to: data, a loss, a prior, and held-out data to judge by."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from tnlang.fitting.data.base import Data, time_of
from tnlang.fitting.data.factored_samples import FactoredSamples
from tnlang.fitting.losses import Criterion
from tnlang.fitting.priors import Prior
from tnlang.fitting.risks import risk_of
from tnlang.fitting.solvers.descent import ITERATIONS_PER_SWEEP
from tnlang.ir import Network
from tnlang.model.tensor import Arrays, Tensor
from tnlang.runtime import kernel


@dataclass(frozen=True)
class Objective:
    """With no `loss` it is least squares, and errors are relative residuals."""

    data: Data
    loss: Criterion | None = None
    prior: Prior = field(default_factory=Prior)
    held_out: Data | None = None
    # The data before any were held out.
    all_data: Data | None = None
    # The inputs that keep these arrays.
    fixed: Arrays = field(default_factory=dict)
    # Whether all the free inputs have no negative entry, or else which do.
    nonnegative: bool | frozenset[str] = False

    @property
    def has_loss_per_entry(self) -> bool:
        return self.loss is not None and self.loss.name is not None

    @property
    def is_poisson(self) -> bool:
        return self.loss is not None and self.loss.name == "poisson"

    @property
    def has_labels(self) -> bool:
        return self.loss is not None and self.loss.name in ("logistic", "softmax")

    @property
    def is_plain(self) -> bool:
        """Whether SVDs, gauges and sampling may be used."""
        is_factored = isinstance(self.data, FactoredSamples)
        return not (self.nonnegative or self.has_loss_per_entry or is_factored)

    def luck(self, error: float) -> float:
        """About how far chance alone can lower a held-out error of that size."""
        # One unlucky label costs about 1, however well the others are predicted.
        return 2 * max(abs(error), self.has_labels) / (self.held_out or self.data).groups

    def nonnegative_inputs(self, net: Network) -> list[str]:
        chosen = self.nonnegative or ()
        return [name for name in self.free(net) if chosen is True or name in chosen]

    def validated(self, rng: np.random.Generator) -> Objective:
        """The same with some data held out, if there are enough."""
        training, held_out = self.data.split(rng)
        if held_out is None:
            return self
        # Under a loss, the likeliest arrays can be infinitely wrong about what they have not seen.
        is_unguarded = self.data.is_complete and self.loss is not None and not self.prior.ridge_root
        prior = Prior(is_learnt=True) if is_unguarded else self.prior
        return replace(self, data=training, prior=prior, held_out=held_out, all_data=self.data)

    def on_all_data(self) -> Objective:
        return replace(self, data=self.all_data or self.data, held_out=None, all_data=None)

    def residual(self, tensor: Tensor) -> Objective:
        """The objective of whatever is added to a tensor, with nothing held out."""
        return replace(self, data=self.data.residual(tensor), held_out=None, all_data=None)

    def free(self, net: Network) -> list[str]:
        return [name for name in net.inputs if name not in self.fixed]

    def error(self, tensor: Tensor) -> float:
        if self.loss is None:
            return self.data.error(tensor)
        problem = self.data.problem(tensor.network)
        return risk_of(self.loss, self.data, problem).error(problem.form.spread(tensor.arrays))

    def sweep_cost(self, net: Network) -> float:
        """Roughly the nanoseconds of one sweep, from the sizes alone."""
        problem = self.data.problem(net)
        nodes = problem.form.occurrences(self.free(net))
        if self.loss is None:
            # Ties take a descent, each of whose steps costs about half a sweep.
            is_tied = len(nodes) > len(self.free(net))
            return problem.sweep_cost(nodes) * (ITERATIONS_PER_SWEEP / 2 if is_tied else 1)
        if self.has_loss_per_entry:
            return 1.5 * ITERATIONS_PER_SWEEP * risk_of(self.loss, self.data, problem).cost(nodes)
        flops = 3 * kernel(problem.form.network, calls=2).flops + 50 * self.data.observations
        return time_of(flops, 8 + len(nodes))
