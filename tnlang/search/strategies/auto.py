"""The default search: the fixed formats, then graphs with loops, then a walk from the best."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from tnlang.fitting.data.model import ModelData
from tnlang.fitting.driver import Fit
from tnlang.fitting.starts import random_start
from tnlang.fitting.stopping import EXACT
from tnlang.ir import Network
from tnlang.model.rounding import ROUNDING
from tnlang.search.cuts import cut_ranks
from tnlang.search.goal import Goal
from tnlang.search.padding import is_plain_array, padded_shape
from tnlang.search.run import Run
from tnlang.search.strategies import seeds
from tnlang.search.strategies.copies import compress_known, is_known, is_smoothed
from tnlang.search.strategies.explaining import explain
from tnlang.search.strategies.factoring import even_factorings, factored, sharp_factoring
from tnlang.search.strategies.floor import floor_of_array, floor_stages
from tnlang.search.strategies.ranks import move_each
from tnlang.search.strategies.settling import all_sites, bond_sites, polished, settle, walk
from tnlang.search.strategies.trees import tree_for_goal
from tnlang.search.tuning import TUNING


def auto(
    run: Run, spec: Network, may_factor: bool, start: Fit | None = None, may_pad: bool = False
) -> None:
    """Search over the legs of `spec`. `start` is the spec itself, fitted, if a person wrote it."""
    goal, share = run.task.goal, math.prod(spec.shape) / TUNING.usual_entries
    effort = TUNING.effort * min(max(math.sqrt(share), 0.05), 1)
    models, is_array = [], is_plain_array(run.task.objective)
    if start is not None:  # it goes first, so that it is not rewritten for one merely as good
        own = partial(settle, model=_with_factored_legs(start, may_factor), goal=goal)
        ends = run.branch_out([partial(own, sites=bond_sites), own], effort / 5)
        models.append(min(ends, key=goal.rank))
    if is_free := not any(run.task.frozen):
        legs = (spec, may_factor, effort)
        models += _of_array(run, *legs, may_pad) if is_array else _by_fitting(run, *legs)
    may_copy = is_free and not is_array
    if models and not is_smoothed(run.best) and not (may_copy and is_known(run)):
        run.effort = run.spent + effort / 2
        walk(run, min(models, key=goal.promise))
        # Effort limits the hunt for a better model, but not the way to a first one that will do.
        if goal.has_tol and not goal.is_reached(run.best):
            run.effort = math.inf
            settle(run, run.best, goal)
    if may_copy and is_known(run):
        compress_known(run, partial(auto, spec=spec, may_factor=may_factor))


def among_formats(run: Run, spec: Network) -> None:
    """For objectives that allow no SVD: the best format, with each of its bonds tuned."""
    for stage in floor_stages(run.task.objective, spec, may_factor=False):
        run.effort = run.spent + TUNING.effort / 4
        stage(run)
    run.effort, bonds = run.spent + TUNING.effort / 4, run.task.frozen.free_bonds(run.best.network)
    move_each(run, run.best, {bond: [bond] for bond in bonds})


def _by_fitting(run: Run, spec: Network, may_factor: bool, effort: float) -> list[Fit]:
    """Incomplete data grow a graph first, since an exact model spares the formats' ladders."""
    goal, fits = run.task.goal, list[Fit]()
    stages = floor_stages(run.task.objective, spec, may_factor)
    growth = partial(_grown, seeds.graph(spec))
    if not is_smoothed(run.best):
        stages.insert(0 if goal.is_validated else len(stages), growth)
    if goal.is_lossy and may_factor and (factorings := even_factorings(spec)):
        stages.append(partial(_grown, seeds.lattice(factored(spec, factorings[0]), True)))
    for stage in stages:
        run.effort = run.spent + effort / (2 if stage is growth else 6)
        fits += filter(None, [stage(run)])
        if is_known(run):
            return []
    best = [] if is_smoothed(run.best) else sorted(fits, key=goal.promise)[:2]
    return run.branch_out([partial(_settled, fit) for fit in best], effort / 5)


def _of_array(run: Run, spec: Network, may_factor: bool, effort: float, may_pad: bool) -> list[Fit]:
    """Models to walk on from; or none, if nothing promises a gain."""
    goal, whole = run.task.goal, tree_for_goal(run, spec, "the best tree")
    assert whole is not None
    finer = _finer_trees(run, spec, whole, may_pad) if may_factor else {}
    if len(seeds.long_legs(spec)) <= 2 and not finer:  # the SVD is the best that a matrix can have
        return []
    models = [_with_factored_legs(floor_of_array(run, spec, whole), may_factor)]
    models += sorted(finer.values(), key=goal.promise)[:1]
    run.effort, cuts = run.spent + effort, cut_ranks(run.task.array_over(spec), spec, goal.tol)
    if cuts is not None and cuts.is_telling:
        graphs, is_explained = explain(run, spec, cuts)
        if is_explained:
            return []
        models += graphs
    elif not finer and goal.tol >= EXACT and whole.error < ROUNDING:
        # The tree is the array, and sweeps on it need not read every entry.
        run.task = replace(run.task, objective=replace(run.task.objective, data=ModelData([whole])))
    lattices = [seeds.lattice(net, is_deep) for is_deep in (True, False) for net in finer or [spec]]
    first, *later = dict.fromkeys(lattices if goal.is_lossy else map(seeds.graph, finer or [spec]))
    # The first lattice is seen through, and shows whether the others are affordable.
    ends = run.branch_out([partial(_grown, first)], effort * (2 if goal.is_lossy else 0.5))
    branches = [partial(_grown, net) for net in later if run.may_go_on]
    return ends + run.branch_out(branches + [partial(_settled, fit) for fit in models], effort / 3)


def _finer_trees(run: Run, spec: Network, whole: Fit, may_pad: bool) -> dict[Network, Fit]:
    """The factorings whose best tree keeps the factors apart, and is about as good as `whole`."""
    level, found = Goal(max(whole.error, run.task.goal.tol)), {}
    # Loops gain much on a tree, except in a matrix that its SVD hardly compresses.
    is_hopeful = len(spec.shape) > 2 or 5 * whole.parameters < math.prod(spec.shape)
    margin = TUNING.detour if run.task.goal.is_lossy and is_hopeful else TUNING.contending
    longer = seeds.of_shape(padded_shape(spec.shape)) if may_pad else spec
    sharp = sharp_factoring(spec, run.task.array_over(spec), level.tol)
    for legs, factorings in ((longer, even_factorings(longer)), (spec, filter(None, [sharp]))):
        for net in map(partial(factored, legs), factorings):
            tree = tree_for_goal(run, net, "the best tree", margin * whole.parameters)
            if not tree or level.size_needed(tree) > margin * level.size_needed(whole):
                break  # other grains would do no better
            if any(len({tree.network.ends[leg][0] for leg in axis}) > 1 for axis in net.output):
                found[net] = tree
    return found


def _with_factored_legs(model: Fit, may_factor: bool) -> Fit:
    """That changes no array, but lets splits take the factors apart."""
    factorings = even_factorings(model.network) if may_factor else []
    return replace(model, network=factored(model.network, factorings[-1])) if factorings else model


def _grown(net: Network, run: Run) -> Fit:
    """A lattice keeps its graph while it grows. Rank one may take any."""
    goal = run.task.goal.capped(TUNING.detour * run.size_to_beat)
    if (net.num_parameters or 0) > goal.budget:
        return run.best
    is_lattice = bool(run.task.frozen.free_bonds(net))
    change = "start from a lattice" if is_lattice else "start from rank one"
    start = random_start(run.task.objective_for(net), net, run.rng)
    model = run.record(run.fit(start, change, TUNING.far))
    return polished(run, model, goal, TUNING.aim, bond_sites if is_lattice else all_sites)


def _settled(model: Fit, run: Run) -> Fit:
    """A model that is far behind is left as it is."""
    goal = run.task.goal.capped(TUNING.detour * run.size_to_beat)
    return model if model.parameters > goal.budget else settle(run, model, goal)
