"""The books of a search: the best model so far, the history, and the effort spent."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tnlang.ir import Network
from tnlang.learning.model import Step
from tnlang.learning.posterior import explore
from tnlang.learning.refining import refine
from tnlang.learning.search.candidate import Candidate
from tnlang.learning.search.freedom import Frozen
from tnlang.learning.search.goal import Goal, judged_error
from tnlang.learning.search.spectra import CutRanks
from tnlang.learning.starts import is_tree, random_start
from tnlang.learning.targets import Target
from tnlang.runtime.executors import parallel_map

# Effort is an estimate of nanoseconds made from sizes alone, so that no result depends on a clock.
SECOND = 1e9

# Stages of a fit, each a ridge and a number of sweeps. Without a ridge, the nodes on a loop drift
# towards huge arrays that cancel, where sweeps crawl and truncation does great harm.
Cooling = Sequence[tuple[float, int]]
COOLING = ((0.3, 25),)

# The effort that one fit may take.
_LONGEST_FIT = 2 * SECOND
# With fewer observations, the prior of sampling outweighs the data.
_FEWEST_SAMPLED = 20
# A fit that has come this far is likely exact, and gets this many sweeps to become so.
_NO_NOISE, _FINISHING_SWEEPS = 1e-3, 100


def setup_cost(net: Network) -> float:
    """The effort of compiling what one node of a new network needs."""
    return 4e5 + 2.5e4 * len(net.nodes) * min(len(net.nodes), 16)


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
    """How long to fit: `most` sweeps, or until one gains less than the share `stall`.

    Before those, a network with loops goes through the stages of `cooling`. On partial data, any
    cooling is done by sampling instead, with `hot` sweeps to find the model.
    """

    most: int
    stall: float
    tol: float | None
    give_up: bool = False
    cooling: Cooling = ()
    hot: int = 0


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
        """Improve the arrays of each candidate, and give it its errors."""
        executor = self._executor if len(candidates) > 1 else None
        starts = zip(candidates, self.rng.spawn(len(candidates)), strict=True)
        results = list(parallel_map(executor, _fit, starts, (self.task, sweeps)))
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
        candidate = Candidate(net, random_start(self.task.target, net, self.rng), change)
        return self.fit(candidate, Sweeps(sweeps, 1e-3, self.task.goal.tol, False, COOLING, 50))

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


def _fit(
    task: Task, sweeps: Sweeps, start: tuple[Candidate, np.random.Generator]
) -> tuple[Candidate, float]:
    (candidate, rng), target = start, task.target
    net, arrays = candidate.net, candidate.arrays
    # Held-out errors run higher than those of the fit, which must therefore go further.
    tol = sweeps.tol and sweeps.tol / (1 if task.held_out is None else 10)
    improve = partial(refine, target, net, tol=tol, stall=sweeps.stall, deadline=task.deadline)
    cost = target.sweep_cost(net)
    cooling = () if is_tree(net) else sweeps.cooling
    share = min(1, _LONGEST_FIT / cost / (sweeps.most + sum(count for _, count in cooling)))
    stages = [(ridge, math.ceil(share * count)) for ridge, count in (*cooling, (0, sweeps.most))]
    error, done = math.inf, 0
    if sweeps.cooling and target.is_partial and target.observations >= _FEWEST_SAMPLED:
        arrays, error, done, _ = explore(
            target, net, arrays, rng, hot_sweeps=sweeps.hot, deadline=task.deadline
        )
        # Plain sweeps would overfit again, unless there is no noise to fit.
        stages = stages[-1:] if error < _NO_NOISE or not done else []
    for ridge, count in stages:
        give_up = sweeps.give_up and not ridge and task.held_out is None
        arrays, error, count, reason = improve(arrays, sweeps=count, ridge=ridge, give_up=give_up)
        done += count
        if (
            reason == "max_sweeps"
            and tol
            and 0 < tol < error < _NO_NOISE
            and sweeps.cooling
            and not ridge
        ):
            arrays, error, count, _ = improve(arrays, sweeps=_FINISHING_SWEEPS, give_up=True)
            done += count
    if error <= task.goal.tol:  # sweeps only estimate it
        error = target.error(net, arrays)
    held_out_error = task.held_out.error(net, arrays) if task.held_out else None
    effort = setup_cost(net) * len(net.nodes) + (done + 1) * cost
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
    return branch(run), run._best, run.history, run.spent
