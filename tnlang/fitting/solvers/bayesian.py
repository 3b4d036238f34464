"""Fitting data that leave the tensor undetermined, by Gibbs sampling.

A sweep is one of least squares with a learnt Gaussian prior, but each node is drawn around its best
array, as widely as the present residual allows. That noise carries a fit out of the spurious minima
of sparse data, and vanishes by itself when the data are exact. When they are not, the mean of the
last samples keeps what the data determine, and the prior shrinks what they do not.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tnlang.fitting.data.base import ObservedProblem
from tnlang.fitting.priors import learnt_prior
from tnlang.fitting.solvers.iterative import improve_node
from tnlang.fitting.stopping import check_time
from tnlang.model.normal_equations import damped
from tnlang.model.simple_form import legs_of
from tnlang.model.tensor import Arrays, squared_norm
from tnlang.runtime import Memo

# Below this error there is nothing left to regularise, and plain sweeps converge faster.
NO_NOISE = 1e-6
_HEAT, _FEEDBACK = 2.5, 0.55
# A prior leaves room for this share of the residual, or a model could shrink to zero for good.
_FLOOR = 0.2
# Nor does its variance pass this many times the start's, or terms that cancel could grow for ever.
_MOST_GROWTH = 100
_COOLING_SWEEPS, _AVERAGED_SWEEPS, _MOST_SWEEPS = 6, 10, 400
# A stage goes on while its error falls by this factor in so many sweeps.
_PROGRESS, _WINDOW = 0.92, 5


class Sampling(NamedTuple):
    """The chain first runs hot, to find the model, for `hot_sweeps` or as long as it gains.

    It takes the data's relative noise to be at least `least_noise`; more makes it more cautious.
    """

    hot_sweeps: int = 0
    least_noise: float = 0.0


def posterior_mean(
    chain: Chain, sampling: Sampling, enough: float, on_sweep: Callable[[Arrays, float], None]
) -> Arrays:
    """The mean of the chain once it has settled, or its centre once the error is low `enough`."""
    errors: list[float] = []

    def step(heat: float) -> None:
        chain.sweep(heat, sampling.least_noise)
        errors.append(chain.error)
        on_sweep(chain.sample | chain.centres, chain.error)

    def is_gaining() -> bool:
        recent = errors[-1 - _WINDOW :]
        return len(errors) < _MOST_SWEEPS and bool(recent) and recent[-1] < _PROGRESS * recent[0]

    # The draws add `heat * scarcity` of the noise to the residual, and must not drown it.
    hot = min(max(_FEEDBACK / chain.scarcity, 1.0), _HEAT)
    cooling_sweeps = _COOLING_SWEEPS + sampling.hot_sweeps // 3
    for heat, least in ((hot, sampling.hot_sweeps), (1.0, cooling_sweeps)):
        end = len(errors) + least
        while chain.error > enough and (len(errors) < end or is_gaining()):
            step(heat)
    means: Arrays = {}
    for count in range(1, _AVERAGED_SWEEPS + 1):
        if chain.error <= enough:
            return chain.sample
        step(1.0)
        means = {n: (means.get(n, 0) * (count - 1) + c) / count for n, c in chain.centres.items()}
    return chain.sample | means


class Chain:
    """A Markov chain over the free nodes."""

    def __init__(
        self,
        problem: ObservedProblem,
        observations: int,
        arrays: Arrays,
        free: Sequence[str],
        rng: np.random.Generator,
    ) -> None:
        self._problem, self._observations, self._rng = problem, observations, rng
        self._free, self._memo = free, Memo()
        self._iterated = {name for name in free if not problem.has_equations(name)}
        self._legs = set(legs_of(problem.form.original))
        self.sample = dict(arrays)
        # The centre of the distribution that each node was last drawn from.
        self.centres: Arrays = {}
        self.error = problem.error(arrays)
        self._balance()
        sizes = [squared_norm(self.sample[name]) / self.sample[name].size for name in free]
        self._most_variance = _MOST_GROWTH * min(sizes) or math.inf
        self.scarcity = sum([arrays[name].size for name in free]) / observations

    def sweep(self, heat: float, least_noise: float) -> None:
        problem = self._problem
        self._balance()
        for name in self._free:
            check_time()
            self._memo.keep([*self.sample.values(), *problem.operands])
            unexplained = min(max(self.error, least_noise, NO_NOISE / 10) ** 2, 1)
            noise = min(heat * unexplained, 1) * problem.reference**2 / self._observations
            if name in self._iterated:
                self._draw_iteratively(name, noise)
            else:
                self._draw(name, noise, _FLOOR * unexplained * problem.reference**2)

    def _draw(self, name: str, noise: float, least_energy: float) -> None:
        problem = self._problem
        layout, (gram,), rhs = equations = problem.equations(self.sample, name, self._memo)
        old = layout.fold(self.sample[name])
        mean, precision = learnt_prior(
            old, gram, layout, self._legs, least_energy, self._most_variance
        )
        gram, damping = damped(gram + noise * precision)
        rhs = rhs + noise * precision @ mean + damping * old
        shake = np.linalg.cholesky(gram) @ standard_normal(self._rng, rhs.shape, rhs.dtype)
        both = np.linalg.solve(gram, np.concatenate([rhs, rhs + math.sqrt(noise) * shake], -1))
        centre, drawn = both[..., : rhs.shape[-1]], both[..., rhs.shape[-1] :]
        self.centres[name], self.sample[name] = layout.unfold(centre), layout.unfold(drawn)
        self.error = problem.error_of(problem.energy - equations.gain(drawn))

    def _draw_iteratively(self, name: str, noise: float) -> None:
        """The best array for disturbed data and a disturbed prior is a draw from the posterior."""
        problem, old = self._problem, self.sample[name]
        variance = squared_norm(old) / old.size or 1.0
        centre = math.sqrt(variance) * standard_normal(self._rng, old.shape, old.dtype)
        shake = math.sqrt(noise) * standard_normal(self._rng, problem.values.shape, old.dtype)
        drawn, squared = improve_node(problem, self.sample, name, noise / variance, centre, shake)
        self.centres[name] = self.sample[name] = drawn
        self.error = problem.error_of(squared)

    def _balance(self) -> None:
        """Stop scale from wandering between the nodes, which would spoil their means."""
        sizes = {n: squared_norm(self.sample[n]) / self.sample[n].size for n in self._free}
        if all(sizes.values()):
            mean = math.exp(sum(map(math.log, sizes.values())) / len(sizes))
            self.sample |= {n: self.sample[n] * math.sqrt(mean / size) for n, size in sizes.items()}


def standard_normal(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    if dtype.kind == "c":
        return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / math.sqrt(2)
    return rng.standard_normal(shape)
