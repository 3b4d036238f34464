"""Fitting the graphs that the ranks of the cuts suggest, until one accounts for the data."""

from __future__ import annotations

from collections import Counter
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


def explain(run: Run, spec: Network, cuts: CutRanks) -> tuple[list[Fit], bool]:
    """The best graphs that miss the goal, and whether the best model of all explains the cuts.

    Even the right graph is fitted well from only some starts. So each gets tries in inverse
    proportion to its place among the proposals, and more if it comes close for its size.
    """
    goal, graphs = run.task.goal, Graphs(cuts, run.rng)
    fits, tries = dict[Network, Fit](), Counter[Network]()
    for descents, patience in TUNING.graph_rounds:
        proposals = graphs.proposals(spec, descents, patience)
        run.spent += graphs.work
        first, mismatch = next(iter(proposals.items()))
        if mismatch > TUNING.explained:  # the data have no such structure
            return [], False
        if goal.is_exact:
            run.effort = max(run.effort, TUNING.effort)

        # Before the last round, a better graph may still be waiting to be proposed.
        is_last = patience == TUNING.graph_rounds[-1][1] or not goal.is_exact
        is_explained = partial(_is_explained, run, cuts, fits, first, mismatch * is_last)
        while run.may_go_on:
            most, is_done = min(size_to_beat(run) * 1.1, goal.budget), is_explained()
            most = run.best.parameters - 1 if is_done else most
            usual = min(map(_shortfall, fits.values()), default=1)
            waits = {
                net: (place + 2)
                * (tries[net] + 1)
                * (min(_shortfall(fits[net]) / usual, 2) / 2 if net in fits else 1)
                for place, net in enumerate(proposals)
                if (net.num_parameters or 0) <= most
                and not (net in fits and goal.is_reached(fits[net]))
            }
            net = min(waits, key=waits.__getitem__, default=first)
            if not waits or waits[net] > (TUNING.graph_rounds[0][1] if is_done else patience):
                break
            tries[net] += 1
            fit = _tried(run, net, fits.get(net))
            fits[net] = min(fit, fits.get(net, fit), key=lambda each: each.error)
            if goal.is_reached(fit):
                shrink(run, fit, goal)
        if is_explained() or is_last:
            break
    missing = [fit for fit in fits.values() if not goal.is_reached(fit)]
    return sorted(missing, key=_shortfall)[:3], is_explained()


def _is_explained(
    run: Run, cuts: CutRanks, fits: dict[Network, Fit], first: Network, mismatch: float
) -> bool:
    """Whether some model meets the goal, and is as small and as good a match as the first graph."""
    return any(
        run.task.goal.is_reached(fit)
        and fit.parameters <= 1.25 * (first.num_parameters or 0)
        and cuts.mismatch_of(fit.network) <= mismatch + TUNING.explained / 30
        for fit in (run.best, *fits.values())
    )


def _tried(run: Run, net: Network, earlier: Fit | None) -> Fit:
    task = run.task
    start = (
        shaken(earlier, task.frozen, run.rng)
        if earlier
        else random_start(task.objective, net, run.rng)
    )
    schedule = TUNING.quenching._replace(tol=task.goal.tol)
    return run.record(run.fit(start, "fit a graph that suits the cuts", schedule))


def _shortfall(fit: Fit) -> float:
    return max(fit.error, TUNING.nearly_exact) * fit.parameters**2
