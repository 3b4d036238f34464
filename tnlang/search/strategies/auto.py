"""The default search: the fixed formats, then graphs with loops, then a walk from the best."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from tnlang.fitting.driver import Fit
from tnlang.fitting.starts import random_start
from tnlang.ir import Network
from tnlang.search.cuts import cut_ranks
from tnlang.search.goal import Goal
from tnlang.search.moves.growing import Site
from tnlang.search.moves.move import Frozen
from tnlang.search.padding import is_plain_array, padded_shape
from tnlang.search.run import Branch, Run
from tnlang.search.strategies import seeds
from tnlang.search.strategies.explaining import explain
from tnlang.search.strategies.factoring import even_factorings, factored, sharp_factoring
from tnlang.search.strategies.floor import floor_by_fitting, floor_of_array
from tnlang.search.strategies.settling import Sites, all_sites, annealed, bond_sites, grow, settle
from tnlang.search.strategies.smoothing import is_smoothed
from tnlang.search.strategies.trees import Trees
from tnlang.search.strategies.walking import walk
from tnlang.search.tuning import TUNING


def auto(run: Run, spec: Network, start: Fit | None, may_factor: bool) -> None:
    """Search over the legs of `spec`. `start` is the spec itself, fitted, if a person wrote it."""
    goal, run.effort = run.task.goal, run.spent + _effort_for(spec)
    # The spec goes first, so that it is not rewritten for a model that is merely as good.
    own = [] if start is None else [_settled_spec(run, _with_factored_legs(start, may_factor))]
    if any(run.task.frozen):
        models, nets = own, list[Network]()
    elif is_plain_array(run.task.objective):
        models, nets = _seeds_of_array(run, spec, may_factor, may_pad=start is None)
    else:
        models = sorted(floor_by_fitting(run, spec, may_factor), key=goal.promise)[:2] or [run.best]
        _keep_effort_after_floor(run, spec)
        nets = [spec, *[factored(spec, each) for each in even_factorings(spec) * may_factor]]
    if not models or is_smoothed(run.best):
        return

    # The first branch shows how many others are affordable.
    settled: list[Branch] = [partial(_settled, model, run.best.parameters) for model in models]
    first, *others = _from_scratch(run, nets) + settled
    before = run.spent
    ends = run.branch_out([first], (run.effort - run.spent) / 2)
    left = run.effort - run.spent
    count = max(1, int(TUNING.stage_share * left / max(run.spent - before, 1)))
    others = others[: -len(models)][:count] + others[-len(models) :]
    ends += run.branch_out(others, left / max(len(others) - 1, 2))
    walk(run, min(own + ends, key=goal.promise))
    # Effort limits the hunt for a better model, but not the way to a first one that will do.
    if goal.has_tol and not goal.is_reached(run.best):
        run.effort = math.inf
        settle(run, run.best, goal)


def _effort_for(spec: Network) -> float:
    share = min(math.prod(spec.shape) / TUNING.usual_entries, 1)
    return TUNING.effort * max(math.sqrt(share), 0.05)


def _keep_effort_after_floor(run: Run, spec: Network) -> None:
    """On large or incomplete data, the fixed formats alone can take it all."""
    run.effort = max(run.effort, run.spent + TUNING.share_after_floor * _effort_for(spec))


def _settled_spec(run: Run, start: Fit) -> Fit:
    """The author's network at the goal, by its own bonds alone unless others do better."""
    goal, own = run.task.goal, partial(_among, bond_sites(run.task.frozen, start.network))
    branches = [partial(settle, model=start, goal=goal, sites=sites) for sites in (own, all_sites)]
    return min(run.branch_out(branches, (run.effort - run.spent) / 5), key=goal.rank)


def _seeds_of_array(
    run: Run, spec: Network, may_factor: bool, may_pad: bool
) -> tuple[list[Fit], list[Network]]:
    """Models to improve and legs to grow new ones over; or neither, if nothing promises a gain."""
    trees, goal = Trees(run, spec), run.task.goal
    whole, best = floor_of_array(run, spec, trees)
    _keep_effort_after_floor(run, spec)
    finer = _finer_trees(run, spec, trees.threshold, whole, may_pad) if may_factor else {}
    if len(seeds.long_legs(spec)) <= 2 and not finer:  # the SVD is the best that a matrix can have
        return [], []
    if goal.is_lossy and TUNING.detour * run.best.parameters < best.parameters:
        # Factoring has shown that there is much to gain, and a large model is slow to grow.
        times = min(run.best.parameters / TUNING.usual_parameters, TUNING.most_times_effort)
        run.effort = max(run.effort, times * _effort_for(spec))
    models = [_with_factored_legs(best, may_factor)]
    models += sorted(finer.values(), key=goal.promise)[:1]
    run.task = replace(run.task, cuts=cut_ranks(trees.spectra, spec, goal.tol))
    if run.task.cuts is not None and run.task.cuts.is_telling:
        graphs, is_explained = explain(run, spec, run.task.cuts)
        models = [] if is_explained else models + graphs
    return models, list(finer) or [spec]


def _finer_trees(
    run: Run, spec: Network, threshold: float, whole: Fit, may_pad: bool
) -> dict[Network, Fit]:
    """The factorings whose best tree keeps the factors apart, and is about as good as `whole`."""
    level, array = Goal(max(whole.error, run.task.goal.tol)), run.task.objective.data.dense
    assert array is not None
    longer = seeds.of_shape(padded_shape(spec.shape)) if may_pad else spec
    even = [factored(longer, factoring) for factoring in even_factorings(longer)]
    sharp, found = sharp_factoring(spec, array, level.tol), {}
    most = TUNING.contending**2 * whole.parameters
    for nets in (even, [factored(spec, sharp)] if sharp else []):
        for net in nets:
            tree = Trees(run, net, threshold).for_goal("the best tree", most)
            if tree is None or level.size_needed(tree) > TUNING.contending * level.size_needed(
                whole
            ):
                break  # other grains would do no better
            if any(len({tree.network.ends[leg][0] for leg in axis}) > 1 for axis in net.output):
                found[net] = tree
    return found


def _with_factored_legs(model: Fit, may_factor: bool) -> Fit:
    """That changes no array, but lets splits take the factors apart."""
    factorings = even_factorings(model.network) if may_factor else []
    return replace(model, network=factored(model.network, factorings[-1])) if factorings else model


def _from_scratch(run: Run, nets: list[Network]) -> list[Branch]:
    """Lattices over some sets of legs, and rank one over the first, as far as they could win."""
    goal, data = run.task.goal, run.task.objective.data
    size = goal.size_needed(run.best) if data.is_complete else data.observations / 2
    most = min(TUNING.detour * size, goal.budget)
    starts: dict[Network, tuple[str, Sites]] = {
        seeds.lattice(net, has_hub): ("a lattice", bond_sites)
        for net in nets
        for has_hub in (False, goal.is_lossy)
        if len(seeds.long_legs(net)) > 2
    }
    if nets and not goal.is_lossy:
        starts[seeds.graph(nets[0])] = "rank one", all_sites
    small = [net for net in starts if (net.num_parameters or 0) <= most]
    return [partial(_grown, net, *starts[net], goal.capped(most)) for net in small]


def _grown(net: Network, name: str, sites: Sites, goal: Goal, run: Run) -> Fit:
    if not run.task.goal.is_lossy:
        return settle(run, run.record(run.fit_afresh(net, f"start from {name}")), goal, sites)
    start = random_start(run.task.objective_for(net), net, run.rng)
    model = run.record(run.fit(start, f"start from {name}", TUNING.quenching._replace(sweeps=5)))
    model = grow(run, model, replace(goal, tol=TUNING.aim * goal.tol), sites)
    return settle(run, annealed(run, model), goal, sites)


def _settled(model: Fit, size_of_best: int, run: Run) -> Fit:
    """A small graph that misses an exact goal may have to grow far before it can shrink again."""
    most = max(TUNING.detour * model.parameters, size_of_best * run.task.goal.is_exact)
    return settle(run, model, run.task.goal.capped(most))


def _among(sites: list[Site], _: Frozen, net: Network) -> list[Site]:
    return [site for site in sites if all(node in net.node_by_name for node in site)]
