"""What a search is given, and how it fits one candidate to that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tnlang.fitting.data import Data
from tnlang.fitting.driver import Schedule, improve
from tnlang.fitting.objective import Objective
from tnlang.fitting.solvers.bayesian import Sampling
from tnlang.ir import Network
from tnlang.model.simple_form import is_tree
from tnlang.model.tensor import Tensor
from tnlang.search.candidate import Candidate
from tnlang.search.freedom import Frozen
from tnlang.search.goal import Goal
from tnlang.search.spectra import CutRanks

# Effort is an estimate of nanoseconds made from sizes alone, so that no result depends on a clock.
SECOND = 1e9
_LONGEST_FIT = 2 * SECOND

# Stages of a fit, each a ridge and a number of sweeps. Without a ridge, the nodes on a loop drift
# towards huge arrays that cancel, where sweeps crawl and truncation does great harm.
Cooling = Sequence[tuple[float, int]]
COOLING = ((0.3, 25),)

# With fewer observations, the prior of sampling outweighs the data.
_FEWEST_SAMPLED = 20
# A fit that has come this far is likely exact, and gets this many sweeps to become so.
_NO_NOISE, _FINISHING_SWEEPS = 1e-3, 100


def setup_cost(net: Network) -> float:
    """The effort of compiling what one node of a new network needs."""
    return 4e5 + 2.5e4 * len(net.nodes) * min(len(net.nodes), 16)


class Sweeps(NamedTuple):
    """How long to fit: `most` sweeps, or until one gains less than the share `stall`.

    Before those, a network with loops goes through the stages of `cooling`. On partial data, any
    cooling is done by sampling instead, with `hot` sweeps to find the model.
    """

    most: int
    stall: float
    tol: float | None
    cooling: Cooling = ()
    hot: int = 0
    give_up: bool = False


@dataclass(frozen=True)
class Task:
    """What all the branches of a search have in common."""

    target: Objective
    held_out: Data | None
    goal: Goal
    frozen: Frozen
    # The effort of a sweep over the smallest model.
    least_sweep: float
    deadline: float = math.inf
    cuts: CutRanks | None = None

    def fit(
        self, sweeps: Sweeps, start: tuple[Candidate, np.random.Generator]
    ) -> tuple[Candidate, float]:
        """The candidate with better arrays and their errors, and the effort that this took."""
        (candidate, rng), net = start, start[0].net
        cost = self.target.sweep_cost(net)
        share = min(1, _LONGEST_FIT / cost / (sweeps.most + sum(n for _, n in sweeps.cooling)))
        target, is_learnt = self.target, self.target.prior.is_learnt
        # Held-out errors run higher than those of the fit, which must therefore go further.
        tol = sweeps.tol and sweeps.tol / (1 if self.held_out is None else 10)
        give_up = sweeps.give_up and self.held_out is None
        schedule = Schedule(
            math.ceil(share * sweeps.most), sweeps.stall, tol, give_up, deadline=self.deadline
        )
        if sweeps.cooling and is_learnt and target.data.observations >= _FEWEST_SAMPLED:
            schedule = schedule._replace(sweeps=0, sampling=Sampling(sweeps.hot))
        elif not (is_learnt or is_tree(net)):
            schedule = schedule._replace(
                cooling=[(r, math.ceil(share * n)) for r, n in sweeps.cooling]
            )
        fit = improve(target, Tensor(net, candidate.arrays), schedule, rng)
        count = len(fit.history)
        if sweeps.cooling and 0 < (tol or 0) < fit.error < _NO_NOISE:
            last = Schedule(_FINISHING_SWEEPS, sweeps.stall, tol, True, deadline=self.deadline)
            fit = improve(target, fit, last)
            count += len(fit.history)
        error = target.error(fit) if fit.error <= self.goal.tol else fit.error
        effort = setup_cost(net) * len(net.nodes) + (1 + count) * cost
        return replace(
            candidate, arrays=fit.arrays, error=error, held_out_error=fit.held_out_error
        ), effort
