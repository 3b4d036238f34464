"""The books of a search: the best model so far, the history, and the effort spent."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tnlang.ir import Network
from tnlang.learning.model import Step
from tnlang.learning.refining import refine
from tnlang.learning.search.candidate import Candidate
from tnlang.learning.search.freedom import Frozen
from tnlang.learning.search.goal import Goal, judged_error
from tnlang.learning.search.spectra import CutRanks
from tnlang.learning.starts import random_start
from tnlang.learning.targets import Target
from tnlang.runtime.executors import parallel_map

# Effort is an estimate of nanoseconds made from sizes alone, so that no result depends on a clock.
SECOND = 1e9
# The effort of compiling what one node of a new network needs.
SETUP = 5e5


class OutOfTime(Exception):
    """The deadline passed before a branch began."""


@dataclass(frozen=True)
class Task:
    """What all the branches of a search have in common."""

    target: Target
    held_out: Target | None
    goal: Goal
    frozen: Frozen
    # The effort of a sweep over the smallest model.
    least_sweep: float
    deadline: float = math.inf
    cuts: CutRanks | None = None


class Sweeps(NamedTuple):
    """How long to fit: `count` sweeps at most, until one gains less than the share `stall`."""

    count: int
    stall: float
    tol: float | None
    give_up: bool = False


# A line of search that can go on by itself. It returns the model that it ended on.
Branch = Callable[["Run"], Candidate]


class Run:
    """One line of search. It records each model that it is shown, and keeps the best."""

    def __init__(
        self,
        task: Task,
        rng: np.random.Generator,
        effort: float = math.inf,
        executor: Any = None,
        observer: Callable[[Candidate], None] | None = None,
    ) -> None:
        self.task, self.rng, self.effort = task, rng, effort
        self.best: Candidate | None = None
        self.history: list[Step] = []
        self.spent = 0.0
        self._executor, self._observer = executor, observer

    @property
    def is_late(self) -> bool:
        return time.time() >= self.task.deadline

    @property
    def may_go_on(self) -> bool:
        return self.spent < self.effort and not self.is_late

    def fit(self, candidate: Candidate, sweeps: Sweeps) -> Candidate:
        return self.fit_all([candidate], sweeps)[0]

    def fit_all(self, candidates: Sequence[Candidate], sweeps: Sweeps) -> list[Candidate]:
        """Improve the arrays of each candidate, and give it its errors."""
        executor = self._executor if len(candidates) > 1 else None
        results = list(parallel_map(executor, _fit, candidates, (self.task, sweeps)))
        self.spent += sum(effort for _, effort in results)
        return [candidate for candidate, _ in results]

    def record(self, candidate: Candidate) -> Candidate:
        self.history.append(Step(candidate.parameters, judged_error(candidate), candidate.change))
        self._consider(candidate)
        return candidate

    def start(self, net: Network, change: str, sweeps: int = 30) -> Candidate:
        """Fit a network from random arrays."""
        arrays = random_start(self.task.target, net, self.rng)
        fitted = self.fit(Candidate(net, arrays, change), Sweeps(sweeps, 1e-3, self.task.goal.tol))
        return self.record(fitted)

    def branch_out(self, branches: Sequence[Branch], effort: float) -> list[Candidate]:
        """Follow branches that know nothing of each other, each with that much effort.

        The outcome is the same with any executor. Without one, each step shows up here at once.
        """
        observer = self.record if self._executor is None else None
        starts = zip(branches, self.rng.spawn(len(branches)), strict=True)
        ends = []
        for end, best, history, spent in parallel_map(
            self._executor, _follow, starts, (self.task, effort, observer)
        ):
            self.spent += spent
            ends.append(end)
            if best and not observer:
                self.history += history
                self._consider(best)
        return ends

    def _consider(self, candidate: Candidate) -> None:
        if self.best is None or self.task.goal.prefers(candidate, self.best):
            self.best = candidate
        if self._observer:
            self._observer(candidate)


def _fit(task: Task, sweeps: Sweeps, candidate: Candidate) -> tuple[Candidate, float]:
    net = candidate.net
    arrays, error, count, _ = refine(
        task.target,
        net,
        candidate.arrays,
        sweeps=sweeps.count,
        # Held-out errors run higher than those of the fit, which must therefore go further.
        tol=sweeps.tol and sweeps.tol / (1 if task.held_out is None else 10),
        stall=sweeps.stall,
        give_up=sweeps.give_up and task.held_out is None,
        deadline=task.deadline,
    )
    held_out_error = task.held_out and task.held_out.error(net, arrays)
    effort = SETUP * len(net.nodes) + (count + 1) * task.target.sweep_cost(net)
    return replace(candidate, arrays=arrays, error=error, held_out_error=held_out_error), effort


def _follow(
    task: Task,
    effort: float,
    observer: Callable[[Candidate], Any] | None,
    start: tuple[Branch, np.random.Generator],
) -> tuple[Candidate, Candidate | None, list[Step], float]:
    branch, rng = start
    run = Run(task, rng, effort, observer=observer)
    if run.is_late:
        raise OutOfTime
    return branch(run), run.best, run.history, run.spent
