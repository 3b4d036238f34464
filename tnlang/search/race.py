"""Choosing the seeds of a search, and taking each of them to the goal."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

from tnlang.fitting.data.model import ModelData
from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.model.tensor import Tensor
from tnlang.search import carry, seeds
from tnlang.search.candidate import Candidate
from tnlang.search.climbing import Sites, annealed, grow, settle, shrink, trimmed
from tnlang.search.factoring import Factoring, even_factorings, factored, sharp_factoring
from tnlang.search.goal import Goal
from tnlang.search.growth import Site, all_sites, bond_sites
from tnlang.search.run import Run
from tnlang.search.trees import tree_at, tree_for_goal

# A lattice starts at about this share of the size that the model is expected to have.
_LATTICE_SHARE = 0.3
# No seed grows past this many times that size.
_MOST_GROWTH = 1.5
# Shrinking at these multiples of the error on the way up lets nodes split while they are small.
_RUNGS = (1.6, 1.25)
_RESTARTS = 3
# A factoring gets seeds if its tree is within this factor of the best.
_NEARLY_BEST = 1.25


class Seed(NamedTuple):
    """A network or a model to start from, and the way that it may change."""

    start: Network | Candidate
    name: str = ""
    sites: Sites = all_sites
    with_splits: bool = True


def choose_seeds(
    run: Run, spec: Network, start: Candidate | None, may_factor: bool
) -> tuple[list[Seed], float]:
    """The seeds, and the size that they should stay within.

    `start` is the author's spec, fitted. It is the only seed if anything in it is frozen.
    """
    target, goal = run.task.target, run.task.goal
    factorings = even_factorings(spec) if may_factor else []
    size = min(
        goal.budget, target.data.observations / _MOST_GROWTH if target.prior.is_learnt else math.inf
    )
    field = []
    if not any(run.task.frozen):
        known = []
        if target.data.dense is not None:
            tree, factorings = _best_tree(run, spec, factorings, may_factor)
            known, size = [tree], min(size, goal.size_needed(tree))
        elif isinstance(target.data, ModelData):
            known = _own_network(run, target.data, spec, may_factor and start is None)
            size = min([size] + [model.parameters for model in known])
        field = [Seed(model) for model in known] + _from_scratch(run, spec, factorings, size)
    if start is not None:
        starts = [start] + [carry.factor_legs(start, factoring) for factoring in factorings[:1]]
        field = [Seed(model) for model in starts] + field
    return field or [Seed(run.best)], _MOST_GROWTH * size


def _best_tree(
    run: Run, spec: Network, factorings: list[Factoring], may_factor: bool
) -> tuple[Candidate, list[Factoring]]:
    """The best tree over any factoring, and the factorings that make a better tree than none."""
    whole, threshold = tree_for_goal(run, spec)
    level = Goal(max(whole.error, run.task.goal.tol))
    if may_factor and run.task.target.data.dense is not None:
        sharp = sharp_factoring(spec, run.task.target.data.dense, level.tol)
        factorings = factorings if sharp in [{}, *factorings] else [*factorings, sharp]
    nets = [factored(spec, factoring) for factoring in factorings]
    trees = run.branch_out([partial(tree_at, net=n, threshold=threshold) for n in nets], math.inf)
    best = min([whole, *trees], key=level.size_needed)
    limit = min(level.size_needed(whole), _NEARLY_BEST * level.size_needed(best))
    return best, [f for f, t in zip(factorings, trees, strict=True) if level.size_needed(t) < limit]


def _own_network(run: Run, target: ModelData, spec: Network, may_factor: bool) -> list[Candidate]:
    """The model to recompress, if its legs are the spec's or may stand for factors of them."""
    net, arrays = target.terms[0].network, target.terms[0].arrays
    lengths = [[each.extents[leg] for leg in legs_of(each)] for each in (net, spec)]
    if lengths[0] != lengths[1] and not (may_factor and 1 not in lengths[0]):
        return []
    error = target.error(Tensor(net, arrays))
    return [run.record(Candidate(net, arrays, "start from the given model", error))]


def _from_scratch(run: Run, spec: Network, factorings: list[Factoring], size: float) -> list[Seed]:
    goal, cuts = run.task.goal, run.task.cuts
    fine = [factored(spec, factoring) for factoring in factorings]
    options = [
        (seeds.lattice(net, _LATTICE_SHARE * size), "a lattice", bond_sites, False) for net in fine
    ]
    # Free growth is dear with many nodes, so it gets the factoring with the fewest.
    for net in sorted(fine, key=lambda net: len(net.indices))[:1]:
        options.append((seeds.rank_one(net), "rank one", all_sites, True))
    order = len(seeds.rank_one(spec).nodes)
    if order > 2 or run.task.target.data.dense is None:
        options.append((seeds.rank_one(spec), "rank one", _sites_with_room, True))
    if order > 3 and not fine and _may_be_lossy(goal):
        options.append((seeds.lattice(spec, _LATTICE_SHARE * size), "a ring", all_sites, False))
    if order > 2:
        rank = cuts.largest if cuts and goal.budget == math.inf else 2
        options.append((seeds.cp(spec, rank), "CP", bond_sites, False))
        if run.task.target.data.dense is None:
            options.append((seeds.tucker(spec, 2), "a Tucker core", bond_sites, True))
    limit = min(goal.budget, _MOST_GROWTH * size)
    return [Seed(*option) for option in options if (option[0].num_parameters or 0) <= limit]


def _may_be_lossy(goal: Goal) -> bool:
    return goal.budget < math.inf or not goal.is_exact


def _sites_with_room(run: Run, net: Network) -> list[Site]:
    """For exact data, the ranks of its cuts rule out most wrong increments."""
    cuts = run.task.cuts
    return [site for site in all_sites(run, net) if cuts is None or cuts.has_room(net, site)]


def climb(run: Run, seed: Seed, size: float) -> Candidate:
    """Take a seed to the goal, or as near as `size` parameters allow."""
    goal, cuts = run.task.goal, run.task.cuts
    if isinstance(seed.start, Candidate):
        return settle(run, trimmed(run, seed.start), goal)

    capped, model = goal.capped(size), run.start(seed.start, f"start from {seed.name}")
    if seed.with_splits and _may_be_lossy(goal):
        for factor in _RUNGS:
            model = settle(run, model, goal.scaled(factor).capped(size), seed.sites)
    model = grow(run, model, capped, seed.sites)
    # A network that matches the ranks of all cuts is likely right, and only its arrays are stuck.
    for _ in range(_RESTARTS):
        if cuts and not goal.is_reached(model) and cuts.matches(model.net):
            model = min(model, run.start(model.net, "start again", 100), key=goal.rank)
    if goal.is_exact and goal.is_reached(model):
        return shrink(run, model, goal, seed.with_splits)
    return annealed(run, model)
