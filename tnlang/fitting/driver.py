"""Improving one network's arrays on a schedule: the step that fits and searches are made of."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tnlang.fitting.data.base import ObservedProblem
from tnlang.fitting.data.samples import SamplesData
from tnlang.fitting.objective import Objective
from tnlang.fitting.priors import Ridge
from tnlang.fitting.risks import Risk, risk_of
from tnlang.fitting.solvers.bayesian import NO_NOISE, Chain, Sampling, posterior_mean
from tnlang.fitting.solvers.descent import descend
from tnlang.fitting.solvers.iterative import solve_linear
from tnlang.fitting.solvers.landscape import Landscape
from tnlang.fitting.solvers.least_squares import LEAST_INFERRED_ERROR, alternate
from tnlang.fitting.stopping import EXACT, OutOfTime, Watch, until
from tnlang.model.magnitudes import as_float, root
from tnlang.model.model import Step
from tnlang.model.tensor import Arrays, Tensor, squared_norm

# A fit overfits once its held-out error has been this far above its least for so many sweeps.
_WORSE, _PATIENCE = 1.005, 3
# With a held-out error this many times the training one, noise levels between the two are tried.
_GAP, _CAUTION = 1.5, (0.5, 0.7, 0.85, 1.0)
_USUAL_OVERSHOOT = 1.5
_SWEEPS_AFTER_EXACT_SAMPLES = 100
_ROUNDS_OF_RIDGE, _SWEEPS_OF_RIDGE = 3, 10
# However late it is, a start gets this long to become a model.
_SECONDS_FOR_A_FIRST_SWEEP = 0.2


@dataclass(frozen=True, eq=False)
class Fit(Tensor):
    """A tensor, how well it meets an objective, and how it got there."""

    error: float = math.inf
    held_out_error: float | None = None
    # What fits of one network are ranked by: the held-out error if the prior is learnt, with a
    # charge for spikes between the observations; otherwise the objective.
    score: float = math.inf
    reason: str = "interrupted"
    history: tuple[Step, ...] = ()
    # Set if held-out data preferred a posterior mean: the least noise that it assumed.
    least_noise: float | None = None
    # That of the schedule which led here.
    shrinkage: Ridge | None = None
    is_plain_answer: bool = False
    # Set if held-out data preferred to stop minibatches early: after this many passes.
    passes: int = 0


class Schedule(NamedTuple):
    """Up to `sweeps` sweeps, ending once the error is within `tol` or one gains less than `stall`.

    With `give_up` they also end when `tol` is out of reach at this rate. Before them come the
    stages of `cooling`: each a ridge of at most 1, which fades with the error and keeps arrays from
    growing and cancelling, and a number of sweeps. Under a learnt prior `sampling` comes first
    instead, and held-out data choose between its mean and the sweeps; with none, the mean stands.
    """

    sweeps: int = 1000
    stall: float = 1e-3
    tol: float | None = None
    give_up: bool = False
    cooling: Sequence[tuple[float, int]] = ()
    sampling: Sampling | None = None
    # The inputs to improve: by default, all that the objective does not fix.
    free: Sequence[str] | None = None
    # A `time.time()`. It acts inside a sweep too.
    deadline: float = math.inf
    # A ridge that stands in for a learnt prior.
    shrinkage: Ridge | None = None


# It is called after each sweep with the error, and a function that gives the fit as it stands.
Observer = Callable[[float, Callable[[], Fit]], None]


def improve(
    objective: Objective,
    start: Tensor,
    schedule: Schedule,
    rng: np.random.Generator | None = None,
    observe: Observer | None = None,
) -> Fit:
    """Fit a tensor's arrays, from where they are. Only sampling needs `rng`."""
    run = _Run(objective, start, schedule, observe)
    try:
        with until(max(schedule.deadline, time.time() + _SECONDS_FOR_A_FIRST_SWEEP)):
            return run.follow(rng)
    except OutOfTime:
        return replace(run.best_so_far(), reason="time_limit")


def judge(objective: Objective, tensor: Tensor, change: str) -> Fit:
    """A tensor as a fit, with one row of history."""
    fit = _Run(objective, tensor, Schedule(), None).best_so_far()
    return replace(fit, reason="converged", history=(Step(fit.parameters, fit.error, change),))


def favoured(objective: Objective, plain: Fit) -> Fit:
    """A plain answer, which loses only by more than the held-out error is uncertain."""
    if (held_out := objective.held_out) is None:
        return plain
    if objective.loss is not None:
        return replace(plain, score=plain.score - objective.luck(plain.score))
    return replace(plain, score=plain.score / (1 + held_out.groups**-0.5))


class _Overfitting(Exception):
    """Ends a solver from within its callback."""


class _Run:
    """Takes the arrays of a problem's simple form through one solver after another."""

    def __init__(
        self, objective: Objective, start: Tensor, schedule: Schedule, observe: Observer | None
    ) -> None:
        self._objective, self._start, self._schedule = objective, start, schedule
        self._observe, self._parameters = observe, start.parameters
        net, data = start.network, objective.data
        self._free = list(objective.free(net) if schedule.free is None else schedule.free)
        # A fixed ridge acts on the arrays in the caller's units.
        self._problem = data.problem(net, () if objective.prior.ridge_root else self._free)
        self._nodes = self._problem.form.occurrences(self._free)
        self._risk = risk_of(objective.loss, data, self._problem)
        self._nonnegative = self._problem.form.occurrences(objective.nonnegative_inputs(net))
        self._ridge = 0.0
        if objective.prior.ridge_root:
            count = len(self._problem.form.occurrences(objective.free(net)))
            self._ridge = as_float(
                (objective.prior.ridge_root * Fraction(root(data.unit, count))) ** 2,
                "the ridge, beside the data,",
            )
        self._arrays = self._problem.form.spread(self._problem.in_units(start.arrays))
        self._error: float | None = None
        self._history: list[Step] = []
        # The best fit of the stages that are over, while another is being tried against it.
        self._kept: Fit | None = None
        self._scores: list[float] = []

    def follow(self, rng: np.random.Generator | None) -> Fit:
        schedule, objective = self._schedule, self._objective
        if schedule.sampling is None or not objective.prior.is_learnt:
            energy = self._problem.reference**2
            is_fading = objective.prior.is_learnt and objective.is_plain
            noise = energy / objective.data.observations if is_fading else 0.0
            size = sum([self._start.arrays[name].size for name in self._free])
            for strength, sweeps in schedule.cooling:
                self._sweep(sweeps, max(noise, min(strength, 1) * energy / size), give_up=False)
            return self._judged(self._sweep(schedule.sweeps, noise, schedule.give_up))
        assert rng is not None
        fit = self._sample(schedule.sampling, rng)
        if fit.reason == "tol" and fit.error > LEAST_INFERRED_ERROR:
            return fit
        if fit.error <= NO_NOISE:
            sweeps = schedule.sweeps or _SWEEPS_AFTER_EXACT_SAMPLES
            return self._judged(self._sweep(sweeps, 0.0, schedule.give_up))
        if not schedule.sweeps:
            return fit
        return self._regularise_while_it_helps(self._sweep_while_it_helps(fit), rng)

    def best_so_far(self) -> Fit:
        now = self._judged("interrupted")
        return min(self._kept or now, now, key=lambda fit: fit.score)

    def _sweep(self, sweeps: int, fading: float, give_up: bool) -> str:
        """Run the solver that suits the problem, and give the reason why it stopped."""
        problem, nodes, is_plain = self._problem, self._nodes, self._objective.is_plain
        tol, stall = self._schedule.tol, self._schedule.stall
        watch = Watch(sweeps, tol, stall, give_up, self._on_sweep)
        is_linear = len(self._objective.free(self._start.network)) == 1 and not fading
        is_centred = self._objective.prior.is_learnt and is_plain
        ridge = self._schedule.shrinkage or Ridge(self._ridge, fading, is_centred)
        if not self._is_least_squares:
            signless = self._nonnegative
            descend(
                Landscape(self._risk, self._arrays, nodes, ridge, signless, not is_plain), watch
            )
        elif is_linear and is_plain and isinstance(problem, ObservedProblem):
            solve_linear(problem, self._arrays, nodes[0], watch, self._ridge)
        else:
            alternate(problem, self._arrays, nodes, watch, ridge, self._nonnegative)
        return str(watch.reason)

    def _sample(self, sampling: Sampling, rng: np.random.Generator) -> Fit:
        problem, tol = self._problem, self._schedule.tol
        if self._is_least_squares and isinstance(problem, ObservedProblem):
            observations = self._objective.data.observations
            chain = Chain(problem, observations, self._arrays, self._nodes, rng)
            note = partial(self._note, change="sample")
            arrays = posterior_mean(chain, sampling, max(tol or 0, NO_NOISE), note)
            self._note(arrays, problem.error(arrays), "mean")
        else:
            self._descend_with_a_prior(sampling.least_noise)
        fit = self._judged("converged")
        if tol is not None and fit.error <= tol:
            return replace(fit, reason="tol")
        return replace(fit, least_noise=sampling.least_noise)

    def _descend_with_a_prior(self, least_noise: float) -> None:
        """Tied inputs cannot be drawn. They get the ridge that their size and the noise imply."""
        problem, tol, observations = (
            self._problem,
            self._schedule.tol,
            self._objective.data.observations,
        )
        for _ in range(_ROUNDS_OF_RIDGE):
            # A model that explains nothing yet would only be shrunk to zero.
            unexplained = max(min(problem.error(self._arrays) ** 2, 0.1), least_noise**2)
            inputs = problem.form.collect(self._arrays, self._nodes).values()
            variance = sum(map(squared_norm, inputs)) / sum([array.size for array in inputs])
            ridge = unexplained * problem.reference**2 / observations / (variance or 1)
            watch = Watch(
                _SWEEPS_OF_RIDGE,
                tol,
                self._schedule.stall,
                False,
                partial(self._note, change="sweep"),
            )
            descend(Landscape(self._risk, self._arrays, self._nodes, Ridge(ridge)), watch)

    def _sweep_while_it_helps(self, fit: Fit) -> Fit:
        """Plain sweeps, which are undone if they do worse on held-out data."""
        self._kept, self._scores = fit, []
        try:
            reason = self._sweep(self._schedule.sweeps, 0.0, self._schedule.give_up)
        except _Overfitting:
            return self._kept
        swept = self._as_swept(reason)
        return swept if swept.score <= max(_WORSE * self._kept.score, EXACT) else self._kept

    def _as_swept(self, reason: str) -> Fit:
        """For samples, least squares is the plain answer."""
        fit = self._judged(reason)
        return (
            favoured(self._objective, fit) if isinstance(self._objective.data, SamplesData) else fit
        )

    def _regularise_while_it_helps(self, best: Fit, rng: np.random.Generator) -> Fit:
        """Real residuals are not Gaussian, so the chain may think the noise lower than it is."""
        fitted, held_out = best.error, best.held_out_error or 0
        if best.reason == "tol" or held_out < max(_GAP * fitted, LEAST_INFERRED_ERROR):
            return best
        self._arrays = self._problem.form.spread(self._problem.in_units(best.arrays))
        self._history = list(best.history)
        for share in _CAUTION:
            self._kept = best
            fit = self._sample(Sampling(0, fitted ** (1 - share) * held_out**share), rng)
            if fit.score >= best.score:
                break
            best = fit
        return best

    def _on_sweep(self, arrays: Arrays, error: float) -> None:
        self._note(arrays, error, "sweep")
        if self._kept is None:
            return
        now = self._as_swept("converged")
        self._scores.append(now.score)
        is_stale = len(self._scores) > _PATIENCE and now.score >= min(self._scores[:-_PATIENCE])
        if is_stale and now.score > _WORSE * self._kept.score:
            raise _Overfitting

    def _note(self, arrays: Arrays, error: float, change: str) -> None:
        self._arrays, self._error = arrays, error
        self._history.append(Step(self._parameters, error, change))
        if self._observe is not None:
            self._observe(error, self.best_so_far)
        tol = self._schedule.tol
        if time.time() >= self._schedule.deadline and (tol is None or error > tol):
            raise OutOfTime

    def _judged(self, reason: str) -> Fit:
        """The arrays as they stand, as a fit of the original network."""
        objective, problem, arrays = self._objective, self._problem, self._arrays
        if self._history and not self._ridge:
            arrays = problem.with_typical_slices(arrays, self._nodes)
        elif self._ridge and problem.norm(arrays) < math.ulp(problem.reference):
            # An overwhelming ridge only ever approaches zero, which ends below the range of floats.
            arrays = arrays | {name: np.zeros_like(arrays[name]) for name in self._nodes}
        inputs = problem.out_of_units(problem.form.collect(arrays, self._nodes))
        tensor = Tensor(self._start.network, self._start.arrays | inputs)
        score = error = objective.error(tensor) if self._error is None else self._error
        held_out_error = None
        if (held_out := self._held_out_risk) is not None:
            held_out = held_out.judging(self._risk, arrays)
            held_out_error = held_out.error(held_out.problem.form.spread(tensor.arrays))
        if objective.prior.is_learnt:
            score = error if held_out_error is None else held_out_error
            if objective.loss is None:
                score *= max(1.0, objective.data.overshoot(tensor) / _USUAL_OVERSHOOT)
        elif self._ridge:
            penalty = self._ridge * sum(map(squared_norm, inputs.values()))
            score = (
                error + penalty if objective.loss else math.hypot(error, problem.error_of(penalty))
            )
        record = error, held_out_error, score, reason, tuple(self._history)
        return Fit(tensor.network, tensor.arrays, *record, shrinkage=self._schedule.shrinkage)

    @cached_property
    def _is_least_squares(self) -> bool:
        """Whether each free input is the unknown of a least-squares problem that can be solved."""
        problem = self._problem
        can_iterate = isinstance(problem, ObservedProblem) and not self._nonnegative
        return (
            self._objective.loss is None
            and len(self._nodes) == len(self._free)
            and (can_iterate or all(map(problem.has_equations, self._nodes)))
        )

    @cached_property
    def _held_out_risk(self) -> Risk | None:
        loss, held_out = self._objective.loss, self._objective.held_out
        if held_out is None:
            return None
        return risk_of(loss, held_out, held_out.problem(self._start.network))
