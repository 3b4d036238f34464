"""Fitting the graphs that the ranks of the cuts suggest, until one accounts for the data."""

from __future__ import annotations

from collections import Counter

from tnlang.fitting.driver import Fit
from tnlang.fitting.starts import random_start
from tnlang.ir import Network
from tnlang.search.cuts import CutRanks
from tnlang.search.run import Run
from tnlang.search.strategies.graphs import Graphs
from tnlang.search.strategies.settling import shrink
from tnlang.search.tuning import TUNING

# Mismatches that differ by less count as equal.
_MARGIN = 0.001


def explain(run: Run, spec: Network, cuts: CutRanks) -> tuple[list[Fit], bool]:
    """The best graphs that miss the goal, and whether the best model explains the cuts."""
    goal, graphs, tries, misses = run.task.goal, Graphs(cuts, run.rng), Counter[Network](), []
    rounds = TUNING.graph_rounds if goal.is_exact else TUNING.graph_rounds[:1]
    end = run.spent + TUNING.graph_share * (TUNING.effort if goal.is_exact else run.effort)
    for descents, patience in rounds:
        proposals = graphs.proposals(spec, descents, patience)
        is_last, least = patience == rounds[-1][1], next(iter(proposals.values()))
        # With a larger mismatch, none of them has the data's structure.
        while least <= TUNING.explained and run.spent < end and not run.is_late:
            most, nets = TUNING.contending * run.size_to_beat, list(proposals)
            if _is_explained(run, cuts, proposals, is_last):  # only its smaller equals are left
                most = run.size_to_beat
                nets = [net for net in nets if proposals[net] <= least + _MARGIN]
            # Even the right graph is fitted well from only some starts, so the likely get several.
            waits = {net: place * (tries[net] + 1) for place, net in enumerate(nets, 2)}
            due = [n for n in nets if waits[n] <= patience and (n.num_parameters or 0) <= most]
            if not due:
                break
            net = min(due, key=waits.__getitem__)
            start = random_start(run.task.objective, net, run.rng)
            schedule = TUNING.quenching._replace(tol=goal.tol)
            fit = run.record(run.fit(start, "fit a graph that suits the cuts", schedule))
            tries[net] += rounds[-1][1] if goal.is_reached(fit) else 1
            if goal.is_reached(fit):
                shrink(run, fit, goal)
            else:
                misses.append(fit)
        if _is_explained(run, cuts, proposals, is_last):
            return [], True
    return sorted(misses, key=lambda fit: fit.error * fit.parameters**2)[:3], False


def _is_explained(run: Run, cuts: CutRanks, proposals: dict[Network, float], is_last: bool) -> bool:
    """Whether the best model matches better than the first graph, or as well at about its size.

    Before the last round, a better graph may be still to come.
    """
    first, mismatch = next(iter(proposals.items()))
    own, rival = cuts.mismatch_of(run.best.network), is_last * min(mismatch, TUNING.explained)
    leeway = TUNING.small_enough if is_last else 1
    is_small = run.best.parameters <= leeway * (first.num_parameters or 0)
    is_match = 2 * own + _MARGIN / 10 < rival or (is_small and own <= rival + _MARGIN)
    return is_match and run.task.goal.is_reached(run.best)
