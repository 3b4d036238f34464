"""The default search: the fixed formats, then seeds with loops, then a walk from the best."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tnlang.fitting.data.array import ArrayData
from tnlang.fitting.driver import Fit
from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.search.cuts import CutRanks
from tnlang.search.goal import Goal, judged_error
from tnlang.search.moves.growing import Site
from tnlang.search.moves.move import Frozen
from tnlang.search.run import Branch, Run, labelled
from tnlang.search.spectra import all_cuts_cost
from tnlang.search.strategies import padding, seeds
from tnlang.search.strategies.factoring import even_factorings, factored, sharp_factoring
from tnlang.search.strategies.floor import floor_by_fitting, floor_of_array, size_to_beat
from tnlang.search.strategies.graphs import Graphs
from tnlang.search.strategies.settling import (
    Sites,
    all_sites,
    annealed,
    bond_sites,
    grow,
    settle,
    shrink,
)
from tnlang.search.strategies.trees import MOST_AXES, Trees
from tnlang.search.strategies.walking import walk
from tnlang.search.tuning import TUNING

# Below this mean squared logarithm of offered over needed ranks, a graph explains the cuts.
_EXPLAINED = 0.01


def auto(
    run: Run, spec: Network, start: Fit | None, may_factor: bool, rival: float = math.inf
) -> None:
    """Search over the legs of `spec`. `start` is the spec itself, fitted, if a person wrote it.

    It ends early if the fixed formats lose to a `rival` error that some other way can reach.
    """
    goal, objective = run.task.goal, run.task.objective
    share = min(math.prod(spec.shape), TUNING.usual_entries) / TUNING.usual_entries
    run.effort = run.spent + TUNING.effort * max(math.sqrt(share), 0.05)
    models, nets = [], list[Network]()
    if any(run.task.frozen):
        models = [start or run.best]
    elif isinstance(objective.data, ArrayData) and not (objective.loss or any(objective.prior)):
        models, nets = _seeds_of_array(run, spec, start, may_factor)
    else:
        models = floor_by_fitting(run, spec, may_factor and start is None, rival == math.inf)
        if rival < judged_error(run.best):
            return
        factorings = even_factorings(spec) if may_factor else []
        nets = [spec, *[factored(spec, factoring) for factoring in factorings[:2]]]
        models += [] if start is None else [_settled_spec(run, start, spec, may_factor)]
    if not models and not nets:
        return

    models = sorted(models + _grown_from_scratch(run, nets), key=goal.promise)
    leaders = _share_out(run, [partial(_polished, model=m) for m in _near_best(goal, models)], 0.4)
    walk(run, min(leaders, key=goal.promise))
    # Effort limits the hunt for a better model, but not the way to a first one that will do.
    if goal.has_tol and not goal.is_reached(run.best):
        run.effort = math.inf
        settle(run, run.best, goal)


def _seeds_of_array(
    run: Run, spec: Network, start: Fit | None, may_factor: bool
) -> tuple[list[Fit], list[Network]]:
    """Models to improve and legs to grow new ones over; or neither, if nothing promises a gain."""
    trees, order = Trees(run, spec), len(seeds.long_legs(spec))
    models = floor_of_array(run, spec, trees)
    finer = _finer_trees(run, spec, trees, models[0], start is None) if may_factor else []
    cost = all_cuts_cost(order, math.prod(spec.shape))
    if 2 < order == len(legs_of(spec)) <= MOST_AXES and cost <= TUNING.spectra_effort:
        run.task = replace(run.task, cuts=CutRanks(trees.spectra, legs_of(spec), run.task.goal.tol))
    if start is not None:
        models.append(_settled_spec(run, start, spec, may_factor))
    if order <= 2 and not finer:  # the SVD is the best that a matrix can have
        return [], []
    nets = [net for net, _ in finer] or [spec]
    if (cuts := run.task.cuts) is not None:
        graphs, is_explained = _from_the_cuts(run, spec, cuts)
        if is_explained:
            return [], []
        models += graphs
    return models + [tree for _, tree in finer], nets


def _finer_trees(
    run: Run, spec: Network, trees: Trees, whole: Fit, may_pad: bool
) -> list[tuple[Network, Fit]]:
    """The factorings of the legs that give a better tree than none, with those trees, best first."""
    goal, array = run.task.goal, run.task.objective.data.dense
    assert array is not None
    level = Goal(max(whole.error, goal.tol))
    sharp = sharp_factoring(spec, array, level.tol)
    base = spec
    if may_pad and (shape := padding.padded_shape(spec.shape)) != spec.shape:
        run.task = replace(run.task, padded=padding.padded(run.task.objective, shape))
        base = seeds.of_shape(shape)
    even = [factored(base, factoring) for factoring in even_factorings(base)]
    found = []
    for nets in ([factored(spec, sharp)] if sharp else [], even):
        for net in nets:
            tree = Trees(run, net, trees.threshold).for_goal(
                "the best tree", 1.2 * whole.parameters
            )
            if tree is None or level.size_needed(tree) > 0.98 * level.size_needed(whole):
                break  # other grains would do no better
            found.append((net, tree))
    found.sort(key=lambda each: level.size_needed(each[1]))
    return [
        each
        for each in found
        if level.size_needed(each[1]) <= 1.25 * level.size_needed(found[0][1])
    ]


def _from_the_cuts(run: Run, spec: Network, cuts: CutRanks) -> tuple[list[Fit], bool]:
    """Fit the graphs that the ranks of the cuts suggest. Also say if the best model explains them."""
    if cuts.is_full:
        return [], False
    goal, graphs, fits = run.task.goal, Graphs(cuts, run.rng), list[Fit]()
    first, *rest = itertools.islice(graphs.proposals(spec), TUNING.graphs_fitted)
    run.spent += graphs.work

    def is_explained() -> bool:
        excess = cuts.excess_of(run.best.network)
        is_small = run.best.parameters <= 1.25 * (first.network.num_parameters or 0)
        is_match = excess is not None and (excess**2).mean() <= first.mismatch + _EXPLAINED / 10
        return goal.is_reached(run.best) and is_small and is_match and first.mismatch <= _EXPLAINED

    if first.mismatch <= _EXPLAINED and goal.tol <= TUNING.nearly_exact:
        run.effort = max(run.effort, TUNING.effort)
    else:
        rest = rest[:1]
    for number, (net, _) in enumerate([first, *rest]):
        if (number > 1 and is_explained()) or run.spent > run.effort / 2 or run.is_late:
            break
        if (net.num_parameters or 0) < min(
            size_to_beat(run) * (1 if is_explained() else 1.2), goal.budget + 1
        ):
            fit = run.record(run.fit_afresh(net, "fit a graph that explains the cuts", 1))
            fits.append(shrink(run, fit, goal))
    return sorted(fits, key=goal.promise)[:2], is_explained()


def _settled_spec(run: Run, start: Fit, spec: Network, may_factor: bool) -> Fit:
    """The author's network at the goal. It is not rewritten for a model that is merely as good."""
    goal = run.task.goal
    if may_factor and (factorings := even_factorings(spec)):
        start = labelled(
            replace(start, network=factored(start.network, factorings[0])), "factor legs"
        )
    own = partial(_only, bond_sites(run.task.frozen, start.network))
    branches = [partial(settle, model=start, goal=goal, sites=sites) for sites in (own, all_sites)]
    end = min(_share_out(run, branches, 0.4), key=goal.rank)
    run.favour(end)
    return end


def _only(sites: list[Site], _: Frozen, net: Network) -> list[Site]:
    return [site for site in sites if all(node in net.node_by_name for node in site)]


def _grown_from_scratch(run: Run, nets: Sequence[Network]) -> list[Fit]:
    """Race a lattice over each of some sets of legs, and free growth from rank one over the first."""
    goal, data = run.task.goal, run.task.objective.data
    size = min(
        goal.size_needed(run.best) if data.is_complete else data.observations / 2, goal.budget
    )
    lattices = [net for net in nets if len(seeds.long_legs(net)) > 2]
    starts = [(seeds.lattice(net, 0.25 * size), "a lattice", bond_sites) for net in lattices]
    if nets and (goal.is_exact or goal.is_loss or not starts):
        starts.append((seeds.graph(nets[0]), "rank one", all_sites))
    easier = goal.scaled(TUNING.race_error).capped(TUNING.detour * size)
    race = [
        partial(_climbed, *start, easier)
        for start in starts
        if (start[0].num_parameters or 0) <= easier.budget
    ]
    ends = sorted(_share_out(run, race, 0.5), key=goal.promise)
    finals = [
        partial(grow, model=end, goal=goal.capped(TUNING.detour * size), sites=bond_sites)
        for end in ends[:1]
    ]
    return ends[1:] + _share_out(run, finals, 0.6)


def _climbed(net: Network, name: str, sites: Sites, goal: Goal, run: Run) -> Fit:
    return grow(run, run.record(run.fit_afresh(net, f"start from {name}")), goal, sites)


def _near_best(goal: Goal, models: list[Fit]) -> list[Fit]:
    if goal.is_exact:  # one that misses may be nearer to the structure than one that does not
        missing = [model for model in models if not goal.is_reached(model)]
        return [model for model in models if goal.is_reached(model)][:1] + missing[:3]
    return models[:1] + [
        m for m in models[1:2] if goal.promise(m)[0] <= 1.05 * goal.promise(models[0])[0]
    ]


def _polished(run: Run, model: Fit) -> Fit:
    goal = run.task.goal
    if goal.is_exact:
        return settle(run, model, goal.capped(TUNING.detour * model.parameters))
    return settle(run, annealed(run, model), goal)


def _share_out(run: Run, branches: Sequence[Branch], share: float) -> list[Fit]:
    """Follow branches with a share of the effort that is left."""
    return run.branch_out(branches, share * (run.effort - run.spent) / max(len(branches), 1))
