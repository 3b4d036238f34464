"""What a search is given, and how it fits one candidate to that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tnlang.fitting.posterior import explore
from tnlang.fitting.refining import Refined, refine
from tnlang.fitting.targets import Target
from tnlang.ir import Network
from tnlang.model.simple_form import is_tree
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

    target: Target
    held_out: Target | None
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
        fits = self._stages(candidate, sweeps, rng, _LONGEST_FIT / cost)
        arrays, error, *_ = fits[-1]
        if error <= self.goal.tol:  # sweeps only estimate it
            error = self.target.error(net, arrays)
        held_out_error = self.held_out.error(net, arrays) if self.held_out else None
        effort = setup_cost(net) * len(net.nodes) + (1 + sum(fit.sweeps for fit in fits)) * cost
        return replace(candidate, arrays=arrays, error=error, held_out_error=held_out_error), effort

    def _stages(
        self, candidate: Candidate, sweeps: Sweeps, rng: np.random.Generator, affordable: float
    ) -> list[Refined]:
        """The outcome of each stage of a fit, all shortened alike if they are too many sweeps."""
        target, net = self.target, candidate.net
        # Held-out errors run higher than those of the fit, which must therefore go further.
        tol = sweeps.tol and sweeps.tol / (1 if self.held_out is None else 10)
        improve = partial(refine, target, net, tol=tol, stall=sweeps.stall, deadline=self.deadline)
        cooling = () if target.is_partial or is_tree(net) else sweeps.cooling
        share = min(1, affordable / (sweeps.most + sum(count for _, count in cooling)))

        fits, arrays = [], candidate.arrays
        if sweeps.cooling and target.is_partial and target.observations >= _FEWEST_SAMPLED:
            fit = explore(target, net, arrays, rng, hot_sweeps=sweeps.hot, deadline=self.deadline)
            # Plain sweeps would overfit again, unless there is no noise to fit.
            if fit.sweeps and fit.error >= _NO_NOISE:
                return [fit]
            fits, arrays = [fit], fit.arrays
        for ridge, count in cooling:
            fits.append(improve(arrays, sweeps=math.ceil(share * count), ridge=ridge))
            arrays = fits[-1].arrays
        give_up = sweeps.give_up and self.held_out is None
        fits.append(last := improve(arrays, sweeps=math.ceil(share * sweeps.most), give_up=give_up))
        if (
            sweeps.cooling
            and last.reason == "max_sweeps"
            and 0 < (tol or 0) < last.error < _NO_NOISE
        ):
            fits.append(improve(last.arrays, sweeps=_FINISHING_SWEEPS, give_up=True))
        return fits
