"""One attempt at a fit, from its start to its end. It is a pure function of the task's seed."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from tnlang.fitting.alternating import LEAST_INFERRED_ERROR
from tnlang.fitting.compression import Compressed
from tnlang.fitting.posterior import explore
from tnlang.fitting.refining import Refined, refine
from tnlang.fitting.starts import good_start
from tnlang.fitting.stopping import EXACT
from tnlang.fitting.targets import Target
from tnlang.ir import Network
from tnlang.model.conversion import tree_of_array
from tnlang.model.model import Step
from tnlang.model.simple_form import is_tree, simple_form
from tnlang.model.tensor import Arrays

_STALL, _FINAL_STALL = 1e-3, 5e-5
_MOST_SWEEPS = 1000
# The hot stage of sampling is longer where observations are scarce, and sweeps are cheap.
_HOT_SWEEPS_PER_SCARCITY, _HOT_NANOSECONDS, _HOT_SWEEPS = 700, 1e9, (5, 100)
# A fit overfits once its held-out error has been this far above its least for so many sweeps.
_OVERFITTED, _PATIENCE = 1.005, 5
# With a held-out error this many times the training one, noise levels between the two are tried.
_GAP, _CAUTION = 1.5, (0.5, 0.7, 0.85, 1.0)
_USUAL_OVERSHOOT = 1.5


@dataclass(frozen=True)
class Task:
    target: Target
    training: Target
    held_out: Target | None
    compressed: Compressed | None
    net: Network
    fixed: Arrays
    init: Arrays
    tol: float | None
    deadline: float
    seed: int

    @property
    def free(self) -> list[str]:
        return [name for name in self.net.inputs if name not in self.fixed]

    @property
    def scarcity(self) -> float:
        """Parameters for each observation of a partial target."""
        return (self.net.num_parameters or 0) / self.training.observations

    def sweep_cost(self) -> float:
        if self.compressed is not None and self.tol is None:
            return self.compressed.target.sweep_cost(self.compressed.net)
        return self.training.sweep_cost(self.net)


@dataclass(frozen=True)
class Outcome:
    """Where an attempt stands. `error` is on the data that it was fitted to."""

    arrays: Arrays
    error: float = math.inf
    validation_error: float | None = None
    reason: str = "interrupted"
    history: list[Step] = field(default_factory=list)
    # Set where fitting further did worse on held-out data: the least noise to assume instead.
    caution: float | None = None
    overshoot: float = 1.0

    @property
    def score(self) -> float:
        """What attempts are ranked by. Spikes between all the observed entries count against it."""
        error = self.error if self.validation_error is None else self.validation_error
        return error * max(1.0, self.overshoot / _USUAL_OVERSHOOT)


Observer = Callable[[Outcome], None]


def attempt(task: Task, observe: Observer | None, number: int) -> Outcome:
    """Fit the training data from start number `number`."""
    rng = np.random.default_rng([task.seed, number])
    run, small = _Run(task, task.training, observe), task.compressed
    given = task.fixed if number else task.init | task.fixed
    if task.target.dense is not None and not (number or given) and is_tree(task.net):
        run.start_by_svd(task.target.dense, rng)
    elif small is not None:
        run.start(small.lengthen(good_start(small.target, small.net, rng, {}, not number)))
        run.refine(_STALL, small)
        if task.tol is None:
            return run.outcome
    else:
        run.start(good_start(task.training, task.net, rng, given, not number))
    if task.target.is_partial:
        sweeps = min(_HOT_SWEEPS_PER_SCARCITY * task.scarcity, _HOT_NANOSECONDS / task.sweep_cost())
        run.explore(rng, int(np.clip(sweeps, *_HOT_SWEEPS)))
        if not run.is_over():
            run.refine_while_it_helps()
            run.regularise_while_it_helps(rng)
    elif not run.is_over():
        run.refine(_STALL)
    return run.outcome


def polish(task: Task, observe: Observer | None, best: Outcome) -> Outcome:
    """Finish the best attempt, on all the data and in the way that held-out data preferred."""
    run = _Run(replace(task, held_out=None), task.target, observe)
    run.resume(best)
    if best.caution is not None:
        run.explore(np.random.default_rng([task.seed, 0, 1]), 0, best.caution)
    elif task.compressed is not None and task.tol is None:
        run.refine(_FINAL_STALL, task.compressed)
        run.refine(5 * _FINAL_STALL)
    else:
        # Held-out data vouch for no more convergence than the attempt had.
        run.refine(_STALL if task.held_out else _FINAL_STALL)
    return run.outcome


class _OverfittingError(Exception):
    """Ends a solver from within its callback."""


class _Run:
    """Takes arrays through one solver after another, and keeps their history."""

    outcome: Outcome

    def __init__(self, task: Task, target: Target, observe: Observer | None) -> None:
        self._task, self._target, self._observe = task, target, observe or (lambda _: None)
        self._parameters = task.net.num_parameters or 0

    def resume(self, outcome: Outcome) -> None:
        self.outcome, self._history = outcome, list(outcome.history)
        self._observe(outcome)

    def start(self, arrays: Arrays) -> None:
        self.resume(Outcome(arrays))

    def start_by_svd(self, tensor: np.ndarray, rng: np.random.Generator) -> None:
        plain, tol = simple_form(self._task.net), self._task.tol
        peeled, error = tree_of_array(plain.network, tensor, rng)
        arrays = plain.collect(peeled.arrays, plain.sources)
        self.start(arrays)
        if error > LEAST_INFERRED_ERROR:
            self._note(arrays, error, "svd")
            reason = "tol" if tol is not None and error <= tol else "converged"
            self.outcome = self._judged(Refined(arrays, error, 0, reason))

    def is_over(self) -> bool:
        """Whether the time is up or the tolerance surely met."""
        is_met = self.outcome.reason == "tol" and self.outcome.error > LEAST_INFERRED_ERROR
        return is_met or self.outcome.reason == "time_limit"

    def explore(self, rng: np.random.Generator, hot_sweeps: int, least_noise: float = 0.0) -> None:
        task = self._task
        found = explore(
            self._target,
            task.net,
            self.outcome.arrays,
            rng,
            free=task.free,
            hot_sweeps=hot_sweeps,
            least_noise=least_noise,
            tol=task.tol,
            deadline=task.deadline,
            on_sweep=lambda arrays, error: self._note(arrays, error, "sample"),
        )
        if not self._history or self._history[-1].error != found.error:
            self._note(found.arrays, found.error, "mean" if found.sweeps else "start")
        is_regularised = found.error > 10 * EXACT and found.reason != "tol"
        self.outcome = replace(self._judged(found), caution=least_noise if is_regularised else None)

    def refine(
        self,
        stall: float,
        small: Compressed | None = None,
        judge: Callable[[Arrays, float], None] = lambda *_: None,
    ) -> None:
        task = self._task
        lengthen = small.lengthen if small else dict

        def on_sweep(arrays: Arrays, error: float) -> None:
            self._note(lengthen(arrays), error, "sweep")
            judge(arrays, error)

        # With a tolerance, slow progress is worth having as long as it would get there.
        has_goal = task.tol is not None and stall == _STALL
        found = refine(
            small.target if small else self._target,
            small.net if small else task.net,
            small.shorten(self.outcome.arrays) if small else self.outcome.arrays,
            free=task.free,
            sweeps=_MOST_SWEEPS,
            tol=task.tol,
            stall=_FINAL_STALL if has_goal else stall,
            give_up=has_goal,
            deadline=task.deadline,
            on_sweep=on_sweep,
        )
        self.outcome = self._judged(found._replace(arrays=lengthen(found.arrays)))

    def refine_while_it_helps(self) -> None:
        """Refine, but go back to where the held-out error was least if it ends higher."""
        best = self.outcome

        def judge(arrays: Arrays, error: float) -> None:
            nonlocal best
            now = self._judged(Refined(arrays, error, 0, "converged"))
            is_stale = len(now.history) > len(best.history) + _PATIENCE
            if now.score < best.score:
                best = replace(now, caution=0.0)
            elif is_stale and now.score > _OVERFITTED * best.score:
                raise _OverfittingError

        try:
            self.refine(_STALL, judge=judge)
        except _OverfittingError:
            self.outcome = best
        if self.outcome.score > max(_OVERFITTED * best.score, EXACT):
            self.outcome = best

    def regularise_while_it_helps(self, rng: np.random.Generator) -> None:
        """Real residuals are not Gaussian, so the chain may think the noise lower than it is."""
        best = self.outcome
        self._history = list(best.history)
        fitted, held_out = best.error, best.validation_error or 0
        for share in _CAUTION:
            if held_out < max(_GAP * fitted, LEAST_INFERRED_ERROR) or self.is_over():
                break
            self.explore(rng, 0, fitted ** (1 - share) * held_out**share)
            if self.outcome.score >= best.score:
                break
            best = self.outcome
        self.outcome = best

    def _note(self, arrays: Arrays, error: float, change: str) -> None:
        self._history.append(Step(self._parameters, error, change))
        # Once the held-out data are fitted too, only their earlier error means anything.
        earlier = self.outcome.validation_error if self._task.held_out is None else None
        self._observe(Outcome(arrays, error, earlier, history=self._history))

    def _judged(self, found: Refined) -> Outcome:
        held_out, validation_error = self._task.held_out, self.outcome.validation_error
        if held_out is not None:
            validation_error = held_out.error(self._task.net, found.arrays)
        outcome = Outcome(
            found.arrays, found.error, validation_error, found.reason, [*self._history]
        )
        return replace(outcome, overshoot=self._target.overshoot(self._task.net, found.arrays))
