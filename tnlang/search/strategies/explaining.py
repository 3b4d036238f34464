"""Fitting the graphs that the ranks of the cuts suggest, until one accounts for the data."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from functools import partial

from tnlang.fitting.driver import Fit
from tnlang.fitting.starts import random_start
from tnlang.ir import Network
from tnlang.search.cuts import CutRanks
from tnlang.search.moves.tidying import shaken
from tnlang.search.run import Run
from tnlang.search.strategies.floor import size_to_beat
from tnlang.search.strategies.graphs import Graphs
from tnlang.search.strategies.settling import shrink
from tnlang.search.tuning import TUNING

# Mismatches that differ by less count as equal.
_MARGIN = 0.001


def explain(run: Run, spec: Network, cuts: CutRanks) -> tuple[list[Fit], bool]:
    """The best graphs that miss the goal, and whether one that meets it explains the cuts."""
    goal, graphs, trials = run.task.goal, Graphs(cuts, run.rng), _Trials(run)
    rounds = TUNING.graph_rounds if goal.is_exact else TUNING.graph_rounds[:1]
    for descents, patience in rounds:
        proposals = graphs.proposals(spec, descents, patience)
        run.spent += graphs.work
        first, mismatch = next(iter(proposals.items()))
        is_explained = partial(
            trials.is_explained, cuts, first, mismatch, patience == rounds[-1][1]
        )
        if mismatch > TUNING.explained:  # none has the data's structure
            continue
        run.effort = max(run.effort, TUNING.effort * goal.is_exact)
        while run.spent < TUNING.stage_share * run.effort and not run.is_late:
            most, limit = min(TUNING.contending * size_to_beat(run), goal.budget), patience
            graphs_left = list(proposals)
            if is_explained():
                most, limit = run.best.parameters - 1, rounds[0][1]
                graphs_left = [net for net in proposals if proposals[net] <= mismatch + _MARGIN]
            waits = trials.waits(graphs_left, most)
            if min(waits.values(), default=math.inf) > limit:
                break
            trials.try_out(min(waits, key=waits.__getitem__))
        if is_explained():
            break
    missing = [fit for fit in trials.fits.values() if not goal.is_reached(fit)]
    return sorted(missing, key=_shortfall)[:3], is_explained()


class _Trials:
    """The best fit of each graph. Even the right graph is fitted well from only some starts."""

    def __init__(self, run: Run) -> None:
        self._run, self._goal = run, run.task.goal
        self.fits, self._tries = dict[Network, Fit](), Counter[Network]()

    def waits(self, proposals: Iterable[Network], most: float) -> dict[Network, float]:
        """A graph is tried in inverse proportion to its place, and more if it comes close."""
        least, waits = min(map(_shortfall, self.fits.values()), default=1), {}
        for place, net in enumerate(proposals, 2):
            fit = self.fits.get(net)
            if (net.num_parameters or 0) <= most and not (fit and self._goal.is_reached(fit)):
                share = min(_shortfall(fit) / least / 2, 1) if fit else 1
                waits[net] = place * (self._tries[net] + 1) * share
        return waits

    def try_out(self, net: Network) -> None:
        run, earlier = self._run, self.fits.get(net)
        start = random_start(run.task.objective, net, run.rng)
        start = shaken(earlier, run.task.frozen, run.rng) if earlier else start
        schedule = TUNING.quenching._replace(tol=self._goal.tol)
        fit = run.record(run.fit(start, "fit a graph that suits the cuts", schedule))
        self._tries[net] += 1
        self.fits[net] = min(fit, earlier or fit, key=lambda each: each.error)
        if self._goal.is_reached(fit):
            shrink(run, fit, self._goal)

    def is_explained(self, cuts: CutRanks, first: Network, mismatch: float, is_last: bool) -> bool:
        """Whether a model meets the goal, and matches better than the first graph, or as well at
        about its size. Before the last round, a better graph may be still to come."""
        for fit in filter(self._goal.is_reached, (self._run.best, *self.fits.values())):
            own = cuts.mismatch_of(fit.network)
            is_small = fit.parameters <= TUNING.small_enough * (first.num_parameters or 0)
            is_better = is_last and 2 * own + _MARGIN / 10 < min(mismatch, TUNING.explained)
            if is_better or (
                is_small and own <= is_last * min(mismatch, TUNING.explained) + _MARGIN
            ):
                return True
        return False


def _shortfall(fit: Fit) -> float:
    return max(fit.error, TUNING.nearly_exact) * fit.parameters**2
