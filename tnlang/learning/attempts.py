"""One attempt at a fit, from its start to its end. It is a pure function of the task's seed."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tnlang.ir import Network
from tnlang.learning.model import Step
from tnlang.learning.plain import Arrays
from tnlang.learning.posterior import explore
from tnlang.learning.refining import Refined, refine
from tnlang.learning.starts import first_start, later_start
from tnlang.learning.targets import Target

EXACT = 1e-7
_STALL, _FINAL_STALL = 1e-3, 2e-5
_MOST_SWEEPS = 1000
# The hot stage of sampling takes about this long, in modelled nanoseconds, within these sweeps.
_HOT_TIME, _HOT_SWEEPS = 0.3e9, (8, 100)


@dataclass(frozen=True)
class Task:
    target: Target
    training: Target
    held_out: Target | None
    net: Network
    fixed: Arrays
    init: Arrays
    tol: float | None
    deadline: float
    seed: int

    @property
    def free(self) -> list[str]:
        return [name for name in self.net.inputs if name not in self.fixed]


@dataclass(frozen=True)
class Outcome:
    """Where an attempt stands. `error` is on the data that it was fitted to."""

    arrays: Arrays
    error: float
    validation_error: float | None = None
    reason: str = "interrupted"
    history: list[Step] = field(default_factory=list)
    # Fitting these arrays further makes them worse on held-out data.
    is_regularised: bool = False

    @property
    def score(self) -> float:
        return self.error if self.validation_error is None else self.validation_error


Observer = Callable[[Outcome], None]


def attempt(task: Task, observe: Observer | None, number: int) -> Outcome:
    """Fit the training data from start number `number`."""
    rng = np.random.default_rng([task.seed, number])
    if number:
        arrays = later_start(task.training, task.net, rng, task.fixed)
    else:
        arrays = first_start(task.training, task.net, rng, task.init | task.fixed)
    stages = _Stages(task, task.training, observe, Outcome(arrays, math.inf))
    if not task.target.is_partial:
        return stages.refine(_STALL)
    sweeps = round(_HOT_TIME / task.training.sweep_cost(task.net))
    cautious = stages.explore(rng, int(np.clip(sweeps, *_HOT_SWEEPS)))
    return cautious if cautious.reason != "converged" else stages.refine_while_it_helps()


def polish(task: Task, observe: Observer | None, best: Outcome) -> Outcome:
    """Finish the best attempt, on all the data and in the way that held-out data preferred."""
    stages = _Stages(replace(task, held_out=None), task.target, observe, best)
    if best.is_regularised:
        return stages.explore(np.random.default_rng([task.seed, 0, 1]), hot_sweeps=0)
    return stages.refine(_FINAL_STALL)


class _Stages:
    """Runs solvers one after another, and keeps the history of the arrays that they pass on."""

    def __init__(
        self, task: Task, target: Target, observe: Observer | None, outcome: Outcome
    ) -> None:
        self._task, self._target, self._observe = task, target, observe
        self._history = list(outcome.history)
        self._parameters = task.net.num_parameters or 0
        self._options: dict[str, Any] = {
            "free": task.free,
            "tol": task.tol,
            "deadline": task.deadline,
        }
        self._outcome = outcome
        if observe is not None:
            observe(outcome)

    def explore(self, rng: np.random.Generator, hot_sweeps: int) -> Outcome:
        def on_sweep(arrays: Arrays, error: float) -> None:
            self._note(arrays, error, "sample")

        found = explore(
            self._target,
            self._task.net,
            self._outcome.arrays,
            rng,
            hot_sweeps=hot_sweeps,
            on_sweep=on_sweep,
            **self._options,
        )
        if not self._history or self._history[-1].error != found.error:
            self._note(found.arrays, found.error, "mean" if found.sweeps else "start")
        self._outcome = replace(self._judged(found), is_regularised=found.error > 10 * EXACT)
        return self._outcome

    def refine(self, stall: float) -> Outcome:
        return self._judged(self._refined(stall, lambda *_: None))

    def refine_while_it_helps(self) -> Outcome:
        """Refine, but go back to where the held-out error was least if it ends much higher."""
        best = self._outcome

        def judge(arrays: Arrays, error: float) -> None:
            nonlocal best
            outcome = self._judged(Refined(arrays, error, 0, "converged"))
            if outcome.score < best.score:
                best = replace(outcome, is_regularised=True)
            elif (
                outcome.score > _OVERFITTED * best.score
                and len(self._history) > len(best.history) + _PATIENCE
            ):
                raise _OverfittingError

        try:
            last = self._judged(self._refined(_STALL, judge))
        except _OverfittingError:
            return best
        return last if last.score <= _OVERFITTED * best.score or last.score < EXACT else best

    def _refined(self, stall: float, judge: Callable[[Arrays, float], None]) -> Refined:
        def on_sweep(arrays: Arrays, error: float) -> None:
            self._note(arrays, error, "sweep")
            judge(arrays, error)

        # With a tolerance, slow progress is worth having as long as it would get there.
        has_goal = self._task.tol is not None and stall == _STALL
        return refine(
            self._target,
            self._task.net,
            self._outcome.arrays,
            sweeps=_MOST_SWEEPS,
            stall=_FINAL_STALL if has_goal else stall,
            give_up=has_goal,
            on_sweep=on_sweep,
            **self._options,
        )

    def _note(self, arrays: Arrays, error: float, change: str) -> None:
        self._history.append(Step(self._parameters, error, change))
        if self._observe is not None:
            self._observe(Outcome(arrays, error, history=self._history))

    def _judged(self, found: Refined) -> Outcome:
        held_out = self._task.held_out
        validation_error = self._outcome.validation_error
        if held_out is not None:
            validation_error = held_out.error(self._task.net, found.arrays)
        return Outcome(
            found.arrays, found.error, validation_error, found.reason, list(self._history)
        )


_OVERFITTED, _PATIENCE = 1.005, 5


class _OverfittingError(Exception):
    pass
