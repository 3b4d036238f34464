"""Fitting data that leave the tensor undetermined, by Gibbs sampling.

A sweep is one of least squares with a learnt Gaussian prior, but each node is drawn around its best
array, as widely as the present residual allows. That noise carries a fit out of the spurious minima
of sparse data, and vanishes by itself when the data are exact. When they are not, the mean of the
last samples keeps what the data determine, and the prior shrinks what they do not.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping
from functools import reduce

import numpy as np

from tnlang.fitting.refining import Refined, has_normal_equations
from tnlang.fitting.starts import random_start, standard_normal
from tnlang.fitting.targets.base import LeastSquares, Target
from tnlang.ir import Network
from tnlang.model.normal_equations import damped
from tnlang.model.tensor import Arrays, squared_norm
from tnlang.runtime import Memo

# Below this error there is nothing left to regularise, and plain sweeps converge faster.
_EXACT = 1e-6
_HEAT, _FEEDBACK = 2.5, 0.55
_COOLING_SWEEPS = 6
_AVERAGED_SWEEPS = 10
_MOST_SWEEPS = 400
# A stage goes on while its error falls by this factor in so many sweeps.
_PROGRESS, _WINDOW = 0.92, 5


class _Chain:
    """A Markov chain over the free nodes. `variances` are those of a model of the data's norm."""

    def __init__(
        self,
        problem: LeastSquares,
        observations: int,
        arrays: Arrays,
        variances: Mapping[str, float],
        rng: np.random.Generator,
    ) -> None:
        self._problem, self._observations, self._rng = problem, observations, rng
        self._variances, self._memo = variances, Memo()
        self.sample = dict(arrays)
        # The centre of the distribution that each node was last drawn from.
        self.centres: Arrays = {}
        self.error = problem.error(arrays)

    def sweep(self, heat: float, least_noise: float) -> None:
        problem = self._problem
        self._balance()
        for name, variance in self._variances.items():
            self._memo.keep([*self.sample.values(), *problem.data])
            equations = problem.equations(self.sample, name, self._memo)
            layout, unexplained = (
                equations.layout,
                min(max(self.error, least_noise, _EXACT / 10) ** 2, 1),
            )
            noise = min(heat * unexplained, 1) * problem.reference**2 / self._observations
            # Without a floor, a model that has found nothing yet could shrink to zero for good.
            prior = _precision(layout.fold(self.sample[name]), layout.ranks, unexplained * variance)
            gram, _ = damped(equations.factors[0] + noise * prior)
            rhs = equations.rhs
            shake = np.linalg.cholesky(gram) @ standard_normal(self._rng, rhs.shape, rhs.dtype)
            both = np.linalg.solve(gram, np.concatenate([rhs, rhs + math.sqrt(noise) * shake], -1))
            centre, drawn = both[..., : rhs.shape[-1]], both[..., rhs.shape[-1] :]
            self.centres[name], self.sample[name] = layout.unfold(centre), layout.unfold(drawn)
            self.error = problem.error_of(problem.energy - equations.gain(drawn))

    def _balance(self) -> None:
        """Stop scale from wandering between the nodes, which would spoil their means."""
        sizes = {n: _mean_square(self.sample[n]) / v for n, v in self._variances.items()}
        if all(sizes.values()):
            mean = math.exp(sum(map(math.log, sizes.values())) / len(sizes))
            self.sample |= {n: self.sample[n] * math.sqrt(mean / size) for n, size in sizes.items()}


def _precision(folded: np.ndarray, ranks: list[int], least_variance: float) -> np.ndarray:
    """The inverse covariance of a node's slices, as a product over its bonds.

    Each bond's covariance is estimated from the node itself, and pulled towards the identity.
    """
    variance = _mean_square(folded)
    if not (variance and ranks):
        return np.eye(folded.shape[1]) / max(variance, least_variance)
    tensor, factors = folded.reshape(len(folded), *ranks, -1), []
    for axis, rank in enumerate(ranks, start=1):
        fibres = tensor.swapaxes(0, axis).reshape(rank, -1)
        factors.append(np.linalg.inv(fibres @ fibres.conj().T + rank * variance * np.eye(rank)))
        factors[-1] *= variance
    precision = reduce(np.kron, factors)
    found = np.vdot(folded, precision @ folded).real / folded.size
    return precision * (min(1, variance / least_variance) / found)


def _mean_square(array: np.ndarray) -> float:
    return squared_norm(array) / array.size


def explore(
    target: Target,
    net: Network,
    arrays: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    *,
    free: Iterable[str] | None = None,
    hot_sweeps: int,
    least_noise: float = 0.0,
    tol: float | None = None,
    deadline: float = math.inf,
    on_sweep: Callable[[Arrays, float], None] | None = None,
) -> Refined:
    """The posterior mean of the `free` inputs, or a sample once it is exact or meets `tol`.

    The chain first runs hot, to find the model, for `hot_sweeps` or as long as it gains. It takes
    the data's relative noise to be at least `least_noise`; more gives a more cautious mean. A
    problem without normal equations gets its arrays back.
    """
    problem, inputs = target.problem(net), dict(arrays)
    plain, names = problem.plain, list(net.inputs if free is None else free)
    if not has_normal_equations(problem, names):
        return Refined(inputs, problem.error(plain.spread(inputs)), 0, "converged")
    nodes = plain.occurrences(names)
    fixed = {name: array for name, array in inputs.items() if name not in names}
    typical = plain.spread(random_start(target, net, rng, fixed))
    variances = {name: _mean_square(typical[name]) for name in nodes}
    chain = _Chain(problem, target.observations, plain.spread(inputs), variances, rng)
    errors: list[float] = []

    def stop_reason() -> str | None:
        if tol is not None and chain.error <= tol:
            return "tol"
        if chain.error <= _EXACT:
            return "converged"
        return "time_limit" if time.time() >= deadline else None

    def step(heat: float) -> None:
        chain.sweep(heat, least_noise)
        errors.append(chain.error)
        if on_sweep is not None:
            on_sweep(inputs | plain.collect(chain.sample, nodes), chain.error)

    def is_gaining() -> bool:
        recent = errors[-1 - _WINDOW :]
        return len(errors) < _MOST_SWEEPS and bool(recent) and recent[-1] < _PROGRESS * recent[0]

    # The draws add `heat * scarcity` of the noise to the residual, and must not drown it.
    scarcity = sum(typical[name].size for name in nodes) / target.observations
    hot = min(max(_FEEDBACK / scarcity, 1.0), _HEAT)
    for heat, least in ((hot, hot_sweeps), (1.0, _COOLING_SWEEPS + hot_sweeps // 3)):
        end = len(errors) + least
        while not stop_reason() and (len(errors) < end or is_gaining()):
            step(heat)
    means: Arrays = {}
    for count in range(1, _AVERAGED_SWEEPS + 1):
        if reason := stop_reason():
            return Refined(
                inputs | plain.collect(chain.sample, nodes), chain.error, len(errors), reason
            )
        step(1.0)
        means = {n: (means.get(n, 0) * (count - 1) + chain.centres[n]) / count for n in nodes}
    error = problem.error(chain.sample | means)
    return Refined(inputs | plain.collect(means, nodes), error, len(errors), "converged")
