"""The books of a search: the best model so far, the history, and the effort spent."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tnlang.fitting.driver import Fit, Schedule, improve, judge
from tnlang.fitting.minibatch_stages import stages_for
from tnlang.fitting.objective import Objective
from tnlang.fitting.restarts import Restarts
from tnlang.fitting.solvers.bayesian import Sampling
from tnlang.fitting.stopping import OutOfTime, until
from tnlang.ir import Network
from tnlang.model.model import Step
from tnlang.model.simple_form import is_tree, legs_of
from tnlang.model.tensor import Arrays, Tensor
from tnlang.runtime.executors import parallel_map
from tnlang.search.goal import Goal, judged_error
from tnlang.search.moves.move import Frozen
from tnlang.search.padding import padded
from tnlang.search.tuning import TUNING

_FINISHING_SWEEPS = 150


@dataclass(frozen=True)
class Task:
    """What all the branches of a search have in common."""

    objective: Objective
    goal: Goal
    frozen: Frozen
    deadline: float = math.inf

    def objective_for(self, model: Tensor | Network) -> Objective:
        """A model of another shape is of the padded data. Its error compares with any other."""
        return self.objective if model.shape == self.objective.data.shape else self._padded

    @cached_property
    def _padded(self) -> Objective:
        return padded(self.objective)

    def array_over(self, net: Network) -> np.ndarray:
        """Data that are an array, with an axis for each of a network's legs."""
        array = self.objective_for(net).data.dense
        assert array is not None
        return array.reshape([net.extents[leg] for leg in legs_of(net)])

    def effort_of(self, net: Network, sweeps: int) -> float:
        count = len(net.nodes)
        compiling = count * (4e5 + 2.5e4 * count * min(count, 16))
        return compiling + sweeps * self.objective_for(net).sweep_cost(net)

    def fit(self, schedule: Schedule, start: tuple[Tensor, np.random.Generator]) -> Fit:
        """Follow a schedule as far as it suits the data, the network and the cost of a sweep."""
        (tensor, rng), net = start, start[0].network
        objective, goal = self.objective_for(tensor), self.goal
        # Held-out errors run higher than those of the fit, which must therefore go further.
        tol = schedule.tol and schedule.tol / (10 if objective.held_out and not goal.is_loss else 1)
        may_give_up = schedule.give_up and objective.held_out is None and not goal.is_loss
        schedule = schedule._replace(tol=tol, give_up=may_give_up, deadline=self.deadline)
        if objective.prior.is_learnt and schedule.cooling:  # there, sampling does the cooling
            suited = schedule._replace(sweeps=0, sampling=Sampling())
        else:
            cooling = () if not objective.loss and is_tree(net) else schedule.cooling
            sweeps = schedule.sweeps + sum(count for _, count in cooling)
            if objective.loss:  # a descent has no use for a fading ridge, but needs the steps
                cooling, schedule = (), schedule._replace(sweeps=sweeps)
            share = min(1, TUNING.longest_fit / (sweeps * objective.sweep_cost(net)))
            suited = schedule._replace(
                sweeps=math.ceil(share * schedule.sweeps),
                cooling=[(ridge, math.ceil(share * count)) for ridge, count in cooling],
            )
        fit = improve(objective, tensor, suited, rng)
        is_cut_short = fit.reason == "max_sweeps" or not suited.sweeps
        if is_cut_short and not goal.is_loss and 0 < (tol or 0) < fit.error < TUNING.nearly_exact:
            last = schedule._replace(sweeps=_FINISHING_SWEEPS, cooling=(), give_up=True)
            finished = improve(objective, fit, last)
            fit = replace(finished, history=fit.history + finished.history)
        return fit


# A line of search that can go on by itself. It returns the model that it ended on.
Branch = Callable[["Run"], Fit]


class Run:
    """One line of search. It records each model that it is shown, and keeps the best.

    The history of a fit that it hands out is one row, which names the change that led there.
    """

    def __init__(
        self,
        task: Task,
        rng: np.random.Generator,
        effort: float = math.inf,
        executor: Any = None,
        observer: Callable[[Fit], Any] | None = None,
        best: Fit | None = None,
    ) -> None:
        self.task, self.rng, self.effort, self.observer = task, rng, effort, observer
        self.history: list[Step] = []
        self.spent = 0.0
        self.executor, self._best = executor, best

    @property
    def best(self) -> Fit:
        assert self._best is not None, "no model has been recorded"
        return self._best

    @property
    def size_to_beat(self) -> float:
        """No larger model can be the answer."""
        goal, best = self.task.goal, self.best
        return min(best.parameters - 1, goal.budget) if goal.is_reached(best) else goal.budget

    @property
    def is_late(self) -> bool:
        return time.time() >= self.task.deadline

    @property
    def may_go_on(self) -> bool:
        return self.spent < self.effort and not self.is_late

    def fit(self, tensor: Tensor, change: str, schedule: Schedule) -> Fit:
        return self.fit_all([(tensor, change)], schedule)[0]

    def fit_all(self, trials: Sequence[tuple[Tensor, str]], schedule: Schedule) -> list[Fit]:
        """Improve the arrays of each tensor, while there is time."""
        executor = self.executor if len(trials) > 1 else None
        starts = zip([tensor for tensor, _ in trials], self.rng.spawn(len(trials)), strict=True)
        fits, found = [], parallel_map(executor, Task.fit, starts, (self.task, schedule))
        for fit, (_, change) in zip(found, trials, strict=True):
            fits.append(self._accounted(fit, change, len(fit.history)))
            if self.is_late:
                break
        return fits

    def fit_afresh(
        self, net: Network, change: str, restarts: int = 0, init: Arrays | None = None
    ) -> Fit:
        """Fit a network as `tn.fit` does, from its starts or from `init`."""
        task, starts = self.task, Restarts(restarts)
        objective, seed = task.objective_for(net), int(self.rng.integers(2**32))
        is_aimed = task.goal.is_loss or task.goal.has_tol
        tol = task.goal.tol if is_aimed and objective.held_out is None else None
        stages = stages_for(objective)(objective, net, init or {}, tol, task.deadline, seed)
        return self._accounted(starts.best(stages), change, starts.sweeps)

    def judge(self, tensor: Tensor, change: str) -> Fit:
        """A tensor as it is, with its errors."""
        return labelled(judge(self.task.objective_for(tensor), tensor, change), change)

    def record(self, fit: Fit) -> Fit:
        self.history += fit.history
        self._consider(fit)
        return fit

    def branch_out(self, branches: Sequence[Branch], effort: float) -> list[Fit]:
        """Follow branches that know nothing of each other, each with that much effort.

        The outcome is the same with any executor. Without one, each step shows up here at once.
        Branches that run out of time give their best models, but no end.
        """
        observer = self.record if self.executor is None else None
        starts = zip(branches, self.rng.spawn(len(branches)), strict=True)
        ends = []
        for end, best, history, spent in parallel_map(
            self.executor, _follow, starts, (self.task, effort, observer, self.best)
        ):
            self.spent += spent
            ends.append(end)
            if not observer:
                self.history += history
                self._consider(best)
        if None in ends:
            raise OutOfTime
        return list(filter(None, ends))

    def _accounted(self, fit: Fit, change: str, sweeps: int) -> Fit:
        self.spent += self.task.effort_of(fit.network, 1 + sweeps)
        if fit.error <= self.task.goal.tol:  # sweeps only estimate it
            fit = replace(fit, error=self.task.objective_for(fit).error(fit))
        return labelled(fit, change)

    def _consider(self, fit: Fit) -> None:
        if self._best is None or self.task.goal.prefers(fit, self._best):
            self._best = fit
        if self.observer:
            self.observer(fit)


def labelled(fit: Fit, change: str) -> Fit:
    return replace(fit, history=(Step(fit.parameters, judged_error(fit), change),))


def _follow(
    task: Task,
    effort: float,
    observer: Callable[[Fit], Any] | None,
    best: Fit,
    start: tuple[Branch, np.random.Generator],
) -> tuple[Fit | None, Fit, list[Step], float]:
    (branch, rng), end = start, None
    run = Run(task, rng, effort, observer=observer, best=best)
    with suppress(OutOfTime), until(task.deadline):
        end = None if run.is_late else branch(run)
    return end, run.best, run.history, run.spent
