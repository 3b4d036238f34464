"""The stages that a fit of one network goes through, from a start to its last sweeps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tnlang.fitting.biases import Biases, fit_biases
from tnlang.fitting.compression import Compressed, compress
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.model import ModelData
from tnlang.fitting.data.sparse import SparseData
from tnlang.fitting.driver import Fit, Observer, Schedule, improve
from tnlang.fitting.objective import Objective
from tnlang.fitting.plain_answer import holding, plain_fit
from tnlang.fitting.solvers.bayesian import Sampling
from tnlang.fitting.solvers.least_squares import LEAST_INFERRED_ERROR
from tnlang.fitting.starts import random_start, spectral_start
from tnlang.ir import Network
from tnlang.model.model import Step
from tnlang.model.simple_form import is_tree, simple_form
from tnlang.model.tensor import Arrays, Tensor
from tnlang.model.tree_svd import tree_of_array, tree_of_tensor

STALL, FINAL_STALL, _ROUNDING = 1e-3, 5e-5, 1e-13
# The hot stage of sampling is longer where observations are scarce, and sweeps are cheap.
_HOT_SWEEPS_PER_SCARCITY, _HOT_NANOSECONDS, _HOT_SWEEPS = 700, 1e9, (5, 100)
# From this many nodes on, every second start is positive.
MANY_NODES = 8
# A larger tree keeps its SVD, since the time of a sweep grows as the square of the nodes.
_MOST_SWEPT = 100
# Biases are worth starting from if they leave less than this share of the data.
_EXPLAINED_BY_BIASES = 0.95


@dataclass(frozen=True)
class Stages:
    """Each start is a pure function of its number and `seed`."""

    objective: Objective
    net: Network
    init: Arrays = field(default_factory=dict)
    tol: float | None = None
    deadline: float = math.inf
    seed: int = 0

    @cached_property
    def free(self) -> list[str]:
        return self.objective.free(self.net)

    @cached_property
    def is_linear(self) -> bool:
        nodes = simple_form(self.net).occurrences(self.free)
        return self.objective.loss is None and len(nodes) == 1

    @cached_property
    def is_free_tree(self) -> bool:
        return self.objective.loss is None and not self.objective.fixed and is_tree(self.net)

    @property
    def scarcity(self) -> float:
        """Parameters for each observation."""
        shapes = self.net.inputs
        return (
            sum([math.prod(shapes[name]) for name in self.free]) / self.objective.data.observations
        )

    @cached_property
    def sweep_cost(self) -> float:
        small = self._compressed if self.tol is None else None
        return (small or self).objective.sweep_cost((small or self).net)

    def plain_answer(self) -> Fit | None:
        """The mean and biases, as far as the network can hold them, where the prior is learnt."""
        if self._biases is None or not self.objective.prior.is_learnt:
            return None
        plain = plain_fit(self.objective, self.net, self._biases, self.deadline)
        is_met = plain and self.tol and plain.error <= self.tol
        return replace(plain, reason="tol") if plain and is_met else plain

    def from_start(self, observe: Observer | None, number: int) -> Fit:
        """Fit the training data from start number `number`."""
        objective, rng = self.objective, np.random.default_rng([self.seed, number])
        given, history = {} if number else self.init, tuple[Step, ...]()
        start: Tensor
        if self.is_free_tree and not (number or given) and (by_svd := self._by_svd(rng)):
            if objective.data.is_complete:
                return self._swept_if_that_gains(by_svd, observe)
            start = by_svd
        elif (small := self._compressed) is not None:
            draw = random_start if number else spectral_start
            start = self._shortened(
                small, draw(small.objective, small.net, rng, {}), STALL, observe
            )
            is_met = start.reason == "tol" and start.error > LEAST_INFERRED_ERROR
            if self.tol is None or (is_met and objective.data.is_complete):
                return start
            history = start.history
        else:
            start = self._start(number, rng, given)
        schedule = self._schedule(STALL)
        if objective.prior.is_learnt:
            hot = min(_HOT_SWEEPS_PER_SCARCITY * self.scarcity, _HOT_NANOSECONDS / self.sweep_cost)
            hot_sweeps = 0 if self.is_linear else int(np.clip(hot, *_HOT_SWEEPS))
            schedule = schedule._replace(sampling=Sampling(hot_sweeps))
        return _continuing(history, lambda o: improve(objective, start, schedule, rng, o), observe)

    def finished(self, best: Fit, observe: Observer | None) -> Fit:
        """The best start taken to its end: on all the data, in the way that held-out data chose."""
        objective, schedule = self.objective, self._schedule(FINAL_STALL)
        if best.reason == "time_limit" or (objective.held_out is None and self._is_done(best)):
            return best
        if self._compressed is not None and self.tol is None:
            small = self._compressed
            best = self._shortened(small, small.shorten(best), FINAL_STALL, observe, best.history)
            schedule = schedule._replace(stall=5 * FINAL_STALL)
        if not objective.prior.is_learnt:
            best = continued(objective, best, schedule, observe)
        if objective.prior.is_learnt or (objective.held_out and best.reason != "time_limit"):
            return self._on_all_data(best, observe)
        return best

    def _on_all_data(self, best: Fit, observe: Observer | None) -> Fit:
        # Held-out data vouch for no more convergence than the start had.
        schedule = self._schedule(STALL if self.objective.held_out else FINAL_STALL)
        whole, rng = self.objective.on_all_data(), np.random.default_rng([self.seed, 0, 1])
        if best.is_plain_answer:
            final = replace(self, objective=whole).plain_answer() or best
        else:
            if best.least_noise is None:
                whole = replace(whole, prior=whole.prior._replace(is_learnt=False))
            else:
                schedule = schedule._replace(sweeps=0, sampling=Sampling(0, best.least_noise))
            final = continued(whole, best, schedule, observe, rng)
        return replace(final, held_out_error=best.held_out_error)

    def _is_done(self, fit: Fit) -> bool:
        is_solved = self.is_linear and fit.reason == "converged"
        return is_solved or fit.reason in ("tol", "boundary") or fit.history[0].change == "svd"

    def _schedule(self, stall: float) -> Schedule:
        # With a tolerance, slow progress is worth having as long as it would get there.
        has_goal = self.tol is not None and stall == STALL
        stall = FINAL_STALL if has_goal else stall
        return Schedule(stall=stall, tol=self.tol, give_up=has_goal, deadline=self.deadline)

    def _start(self, number: int, rng: np.random.Generator, given: Arrays) -> Tensor:
        objective, net, biases = self.objective, self.net, self._biases
        if self.is_linear and not given:
            start, (name,) = random_start(objective, net, rng), self.free
            return Tensor(net, start.arrays | {name: np.zeros_like(start.arrays[name])})
        if from_biases := self._from_biases(number, rng):
            return from_biases
        if biases is None and len(net.nodes) >= MANY_NODES and number % 2:
            return random_start(objective, net, rng, given, is_positive=True)
        if number and not isinstance(objective.data, EntriesData):
            return random_start(objective, net, rng, given)
        return spectral_start(objective, net, rng, given)

    def _from_biases(self, number: int, rng: np.random.Generator) -> Tensor | None:
        """Every second start, if the biases explain something."""
        objective, net, biases = self.objective, self.net, self._biases
        if biases is None or number % 2 or (self.init and not number):
            return None
        if biases.noise > _EXPLAINED_BY_BIASES * math.hypot(abs(biases.mean), biases.spread):
            return None
        held = holding(objective, net, biases, rng)
        return held or random_start(objective, net, rng, is_positive=True)

    def _by_svd(self, rng: np.random.Generator) -> Fit | None:
        """A tree by QR and SVD, with its true error on an array or a model."""
        data, form, found = self.objective.data, simple_form(self.net), None
        if data.dense is not None:
            found = tree_of_array(form.network, data.dense, rng)
        elif isinstance(data, ModelData) and len(data.terms) == 1:
            found = tree_of_tensor(form.network, data.terms[0], rng)
        elif isinstance(data, SparseData):
            found = data.truncated(form.network, rng, self.deadline)
        if found is None:
            return None
        arrays, error = form.collect(found[0].arrays, form.sources), found[1]
        reason = "tol" if self.tol is not None and error <= self.tol else "converged"
        history = (Step(self.net.num_parameters or 0, error, "svd"),)
        return Fit(self.net, arrays, error, None, error, reason, history)

    def _swept_if_that_gains(self, by_svd: Fit, observe: Observer | None) -> Fit:
        """Sweeps work on Gram matrices, which have only half the digits."""
        objective, is_array = self.objective, self.objective.data.dense is not None
        if observe is not None:
            observe(by_svd.error, lambda: by_svd)
        least = _ROUNDING if is_array else LEAST_INFERRED_ERROR
        is_final = by_svd.error <= least or isinstance(objective.data, SparseData)
        is_final |= len(self.free) > _MOST_SWEPT
        if (by_svd.reason == "tol" or is_final) and not objective.prior.ridge_root:
            return by_svd
        swept = continued(objective, by_svd, self._schedule(FINAL_STALL), observe)
        error = swept.error if is_array else objective.error(swept)
        is_better = objective.prior.ridge_root or error <= by_svd.error
        return swept if is_better else replace(by_svd, reason=swept.reason)

    def _shortened(
        self,
        small: Compressed,
        start: Tensor,
        stall: float,
        observe: Observer | None,
        history: tuple[Step, ...] = (),
    ) -> Fit:
        """Sweep on the compressed data, and give fits of the whole network."""
        parameters = self.net.num_parameters or 0

        def lengthened(fit: Fit) -> Fit:
            steps = [step._replace(parameters=parameters) for step in fit.history]
            arrays = small.lengthen(fit).arrays
            return replace(fit, network=self.net, arrays=arrays, history=(*history, *steps))

        schedule = self._schedule(stall)
        return _seen_as(
            lengthened, lambda o: improve(small.objective, start, schedule, None, o), observe
        )

    @cached_property
    def _biases(self) -> Biases | None:
        data, loss = self.objective.data, self.objective.loss
        if isinstance(data, EntriesData) and data.shape and not (loss and loss.name == "softmax"):
            return fit_biases(data, simple_form(self.net).network, loss)
        return None

    @cached_property
    def _compressed(self) -> Compressed | None:
        objective = self.objective
        if (
            objective.loss
            or objective.fixed
            or any(objective.prior)
            or self.init
            or self.is_free_tree
        ):
            return None
        return compress(objective.data, self.net, np.random.default_rng([self.seed, 0, 3]))


def continued(
    objective: Objective,
    fit: Fit,
    schedule: Schedule,
    observe: Observer | None,
    rng: np.random.Generator | None = None,
) -> Fit:
    return _continuing(fit.history, lambda o: improve(objective, fit, schedule, rng, o), observe)


def _continuing(
    history: tuple[Step, ...], stage: Callable[[Observer | None], Fit], observe: Observer | None
) -> Fit:
    return _seen_as(lambda fit: replace(fit, history=history + fit.history), stage, observe)


def _seen_as(
    view: Callable[[Fit], Fit], stage: Callable[[Observer | None], Fit], observe: Observer | None
) -> Fit:
    """Run a stage. Its result goes through `view`, as do the fits that the observer asks for."""
    return view(stage(observe and (lambda error, now: observe(error, lambda: view(now())))))
