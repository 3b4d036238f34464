"""The books of a search: the best model so far, the history, and the effort spent."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tnlang.fitting.starts import random_start
from tnlang.ir import Network
from tnlang.model.model import Step
from tnlang.runtime.executors import parallel_map
from tnlang.search.candidate import Candidate
from tnlang.search.goal import judged_error
from tnlang.search.task import COOLING, Sweeps, Task


class OutOfTime(Exception):
    """The deadline passed before a branch began."""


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
        self.task, self.rng, self.effort, self.observer = task, rng, effort, observer
        self.history: list[Step] = []
        self.spent = 0.0
        self._executor = executor
        self._best: Candidate | None = None

    @property
    def best(self) -> Candidate:
        assert self._best is not None, "no model has been recorded"
        return self._best

    @property
    def is_late(self) -> bool:
        return time.time() >= self.task.deadline

    @property
    def may_go_on(self) -> bool:
        return self.spent < self.effort and not self.is_late

    def fit(self, candidate: Candidate, sweeps: Sweeps) -> Candidate:
        return self.fit_all([candidate], sweeps)[0]

    def fit_all(self, candidates: Sequence[Candidate], sweeps: Sweeps) -> list[Candidate]:
        """Improve the arrays of each candidate, and give it its errors, while there is time."""
        executor = self._executor if len(candidates) > 1 else None
        starts = zip(candidates, self.rng.spawn(len(candidates)), strict=True)
        results = []
        for result in parallel_map(executor, Task.fit, starts, (self.task, sweeps)):
            results.append(result)
            if self.is_late:
                break
        self.spent += sum(effort for _, effort in results)
        return [candidate for candidate, _ in results]

    def record(self, candidate: Candidate) -> Candidate:
        self.history.append(Step(candidate.parameters, judged_error(candidate), candidate.change))
        self._consider(candidate)
        return candidate

    def favour(self, candidate: Candidate) -> None:
        """Let a model that was recorded win a tie with the best."""
        self._best = min(candidate, self.best, key=self.task.goal.rank)

    def fit_random(self, net: Network, change: str, sweeps: int = 30) -> Candidate:
        """Fit a network from random arrays."""
        candidate = Candidate(net, random_start(self.task.target, net, self.rng).arrays, change)
        return self.fit(candidate, Sweeps(sweeps, 1e-3, self.task.goal.tol, COOLING, hot=50))

    def start(self, net: Network, change: str, sweeps: int = 30) -> Candidate:
        return self.record(self.fit_random(net, change, sweeps))

    def aside(self, task: Task) -> Run:
        """A run on another task, which keeps books of its own."""
        return Run(task, self.rng, executor=self._executor, observer=self.observer)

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
        if self._best is None or self.task.goal.prefers(candidate, self._best):
            self._best = candidate
        if self.observer:
            self.observer(candidate)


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
    return branch(run), run._best, run.history, run.spent
