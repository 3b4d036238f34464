"""The default search: the fixed formats, then seeds with loops, then a walk from the best."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tnlang.fitting.driver import Fit
from tnlang.fitting.starts import random_start
from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.search.cuts import CutRanks
from tnlang.search.goal import Goal, judged_error
from tnlang.search.moves.growing import Site
from tnlang.search.moves.move import Frozen
from tnlang.search.padding import is_plain_array, padded_shape
from tnlang.search.run import Run
from tnlang.search.spectra import all_cuts_cost
from tnlang.search.strategies import seeds
from tnlang.search.strategies.explaining import explain
from tnlang.search.strategies.factoring import even_factorings, factored, sharp_factoring
from tnlang.search.strategies.floor import floor_by_fitting, floor_of_array
from tnlang.search.strategies.settling import (
    Sites,
    all_sites,
    annealed,
    bond_sites,
    grow,
    settle,
)
from tnlang.search.strategies.trees import MOST_AXES, Trees
from tnlang.search.strategies.walking import walk
from tnlang.search.tuning import TUNING


def auto(
    run: Run, spec: Network, start: Fit | None, may_factor: bool, rival: float = math.inf
) -> None:
    """Search over the legs of `spec`. `start` is the spec itself, fitted, if a person wrote it.

    It ends early if the fixed formats lose to a `rival` error that some other way can reach.
    """
    goal, objective = run.task.goal, run.task.objective
    share = min(math.prod(spec.shape), TUNING.usual_entries) / TUNING.usual_entries
    run.effort = run.spent + TUNING.effort * max(math.sqrt(share), 0.05)
    nets: list[Network] = []
    if any(run.task.frozen):
        models = [start or run.best]
    elif is_plain_array(objective):
        models, nets = _seeds_of_array(run, spec, start, may_factor)
    else:
        fits = floor_by_fitting(run, spec, may_factor and start is None, rival == math.inf)
        if rival < judged_error(run.best):
            return
        factorings = even_factorings(spec) if may_factor else []
        nets = [spec, *[factored(spec, factoring) for factoring in factorings]]
        models = sorted(fits, key=goal.promise)[:2] or [run.best]
        models += [] if start is None else [_settled_spec(run, start, may_factor)]
    if not models:
        return

    branches = [partial(_grown, *start) for start in _starts(run, nets)]
    branches += [partial(_settled, model) for model in models]
    ends = run.branch_out(branches, (run.effort - run.spent) / max(len(branches), 4))
    walk(run, min(ends, key=goal.promise))
    # Effort limits the hunt for a better model, but not the way to a first one that will do.
    if goal.has_tol and not goal.is_reached(run.best):
        run.effort = math.inf
        settle(run, run.best, goal)


def _seeds_of_array(
    run: Run, spec: Network, start: Fit | None, may_factor: bool
) -> tuple[list[Fit], list[Network]]:
    """Models to improve and legs to grow new ones over; or neither, if nothing promises a gain."""
    trees, order = Trees(run, spec), len(seeds.long_legs(spec))
    fits, goal = floor_of_array(run, spec, trees), run.task.goal
    finer = _finer_trees(run, spec, trees, fits[0], start is None) if may_factor else []
    models = [_with_factored_legs(min(fits, key=goal.promise), may_factor)]
    models += sorted([tree for _, tree in finer], key=goal.promise)[:1]
    cost = all_cuts_cost(order, math.prod(spec.shape))
    if 2 < order == len(legs_of(spec)) <= MOST_AXES and cost <= TUNING.spectra_effort:
        run.task = replace(run.task, cuts=CutRanks(trees.spectra, legs_of(spec), run.task.goal.tol))
    if start is not None:
        models.append(_settled_spec(run, start, may_factor))
    if order <= 2 and not finer:  # the SVD is the best that a matrix can have
        return [], []
    nets = [net for net, _ in finer] or [spec]
    if (cuts := run.task.cuts) is not None and cuts.is_telling:
        graphs, is_explained = explain(run, spec, cuts)
        if is_explained:
            return [], []
        models += graphs
    return models, nets


def _finer_trees(
    run: Run, spec: Network, trees: Trees, whole: Fit, may_pad: bool
) -> list[tuple[Network, Fit]]:
    """The factorings of the legs that give a better tree than none, with those trees."""
    goal, array = run.task.goal, run.task.objective.data.dense
    assert array is not None
    level = Goal(max(whole.error, goal.tol))
    sharp = sharp_factoring(spec, array, level.tol)
    base = seeds.of_shape(padded_shape(spec.shape)) if may_pad else spec
    even = [factored(base, factoring) for factoring in even_factorings(base)]
    found = []
    for nets in (even, [factored(spec, sharp)] if sharp else []):
        for net in nets:
            tree = Trees(run, net, trees.threshold).for_goal(
                "the best tree", 1.2 * whole.parameters
            )
            if tree is None or level.size_needed(tree) > 1.1 * level.size_needed(whole):
                break  # other grains would do no better
            if all(len({tree.network.ends[leg][0] for leg in axis}) == 1 for axis in net.output):
                break
            found.append((net, tree))
    return found


def _settled_spec(run: Run, start: Fit, may_factor: bool) -> Fit:
    """The author's network at the goal. It is not rewritten for a model that is merely as good."""
    goal, start = run.task.goal, _with_factored_legs(start, may_factor)
    own = partial(_only, bond_sites(run.task.frozen, start.network))
    branches = [partial(settle, model=start, goal=goal, sites=sites) for sites in (own, all_sites)]
    end = min(run.branch_out(branches, (run.effort - run.spent) / 5), key=goal.rank)
    run.favour(end)
    return end


def _with_factored_legs(model: Fit, may_factor: bool) -> Fit:
    """That changes no array, but lets splits take the factors apart."""
    factorings = even_factorings(model.network) if may_factor else []
    return replace(model, network=factored(model.network, factorings[-1])) if factorings else model


def _only(sites: list[Site], _: Frozen, net: Network) -> list[Site]:
    return [site for site in sites if all(node in net.node_by_name for node in site)]


def _starts(run: Run, nets: Sequence[Network]) -> list[tuple[Network, str, Sites, float]]:
    """Lattices over some sets of legs, and rank one: each with where it may grow, and how far."""
    goal, data = run.task.goal, run.task.objective.data
    size = goal.size_needed(run.best) if data.is_complete else data.observations / 2
    size = min(size, goal.budget)
    starts: list[tuple[Network, str, Sites]] = [
        (seeds.lattice(net, has_hub), "a lattice", bond_sites)
        for net in nets
        for has_hub in ((False, True) if goal.is_lossy and net is nets[0] else (False,))
        if len(seeds.long_legs(net)) > 2
    ]
    if nets and not goal.is_lossy:
        starts.append((seeds.graph(nets[0]), "rank one", all_sites))
    most = min(TUNING.detour * size, goal.budget)
    return [
        (*start, most) for start in dict.fromkeys(starts) if (start[0].num_parameters or 0) <= most
    ]


def _grown(net: Network, name: str, sites: Sites, most: float, run: Run) -> Fit:
    goal, name = run.task.goal, f"start from {name}"
    if goal.is_lossy:
        start = random_start(run.task.objective_for(net), net, run.rng)
        model = run.record(run.fit(start, name, TUNING.quenching._replace(sweeps=5)))
        easier = replace(goal, tol=TUNING.aim * goal.tol)
        model = annealed(run, grow(run, model, easier.capped(most), sites))
    else:
        model = run.record(run.fit_afresh(net, name))
    return settle(run, model, goal.capped(most), sites)


def _settled(model: Fit, run: Run) -> Fit:
    goal = run.task.goal
    most = TUNING.detour * model.parameters if goal.is_exact else math.inf
    return settle(run, model, goal.capped(most))
