"""The default search: a race between seeds, whose winners get the rest of the effort."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tnlang.ir import Network
from tnlang.learning.plain import legs_of
from tnlang.learning.search import seeds
from tnlang.learning.search.candidate import Candidate
from tnlang.learning.search.climbing import Sites, settle
from tnlang.learning.search.escaping import beam, wander
from tnlang.learning.search.factoring import Factoring, even_factorings, sharp_factoring
from tnlang.learning.search.goal import Goal
from tnlang.learning.search.growth import Site, all_sites, bond_sites
from tnlang.learning.search.run import SECOND, Branch, Run
from tnlang.learning.search.trees import tree_at, tree_for_goal

EFFORT = 20 * SECOND
# The seeds race to a goal this much easier, which takes about a third of the effort.
HEAT = 1.2
FINALISTS = 4
WINNERS = 2
_LOSSY_PATIENCE = 12
_EXACT_PATIENCE = 8
_EXACT_ROUNDS = 3
_RESTARTS = 3


class Seed(NamedTuple):
    """A network or a model to start from, and the way that it may change."""

    name: str
    start: Network | Candidate
    sites: Sites = all_sites
    with_splits: bool = True


def auto(run: Run, spec: Network, start: Candidate | None, may_factor: bool) -> None:
    """Search from `start`, the spec as fitted, and from other seeds if nothing in it is frozen."""
    goal = run.task.goal
    factorings = even_factorings(spec) if may_factor else []
    field: list[Seed] = []
    if not any(run.task.frozen):
        if run.task.target.dense is not None:
            tree, factorings = _best_tree(run, spec, factorings, may_factor)
            field.append(Seed("the best tree", tree))
        field = _seeds(run, spec, factorings) + field
    if start is not None:
        nets = [start.net] + [seeds.factored(start.net, factoring) for factoring in factorings[:1]]
        field += [Seed("the spec", replace(start, net=net)) for net in nets]

    leaders = _race(run, field)
    if goal.is_exact and goal.is_reached(leaders[0]):
        _find_smaller_exact(run, leaders[0], spec)
    else:
        for count, share in ((WINNERS, 0.5), (1, 1.0)):
            walks = [partial(wander, model=m, patience=_LOSSY_PATIENCE) for m in leaders[:count]]
            leaders = sorted(_share_out(run, walks, share), key=goal.rank)
    # Effort limits the hunt for a better model, but not the way to a first one that will do.
    if run.best and not goal.is_reached(run.best):
        settle(run, run.best, goal)


def _share_out(run: Run, branches: Sequence[Branch], share: float) -> list[Candidate]:
    """Follow branches with a share of the effort that is left."""
    return run.branch_out(branches, share * (EFFORT - run.spent) / len(branches))


def _best_tree(
    run: Run, spec: Network, factorings: list[Factoring], may_factor: bool
) -> tuple[Candidate, list[Factoring]]:
    """The best tree over any factoring, and the factorings that made a better tree than none."""
    whole, threshold = tree_for_goal(run, spec)
    tol = max(whole.error, run.task.goal.tol)
    if may_factor and run.task.target.dense is not None:
        sharp = sharp_factoring(spec, run.task.target.dense, tol)
        factorings = factorings + [sharp] * (sharp not in [{}, *factorings])
    branches = [
        partial(tree_at, net=seeds.factored(spec, f), threshold=threshold) for f in factorings
    ]
    trees = run.branch_out(branches, math.inf)

    def size_at_tol(tree: Candidate) -> float:
        return tree.parameters * max(tree.error / tol, 1) ** 2

    useful = [
        f for f, t in zip(factorings, trees, strict=True) if size_at_tol(t) < whole.parameters
    ]
    return min([whole, *trees], key=size_at_tol), useful


def _seeds(run: Run, spec: Network, factorings: list[Factoring]) -> list[Seed]:
    factored = [seeds.factored(spec, factoring) for factoring in factorings]
    field = [Seed("a lattice", seeds.lattice(net, 2), bond_sites, False) for net in factored]
    field += [Seed("rank one", seeds.rank_one(net)) for net in factored[:2]]
    field.append(Seed("rank one", seeds.rank_one(spec), _sites_with_room))
    if len(field[-1].start.nodes) > 2:
        rank = run.task.cuts.largest if run.task.cuts else 2
        field.append(Seed("CP", seeds.cp(spec, rank), bond_sites, False))
        if run.task.target.dense is None:
            field.append(Seed("a Tucker core", seeds.tucker(spec, 2), bond_sites))
    return field


def _sites_with_room(run: Run, net: Network) -> list[Site]:
    """For exact data, the ranks of its cuts rule out most wrong increments."""
    cuts = run.task.cuts
    return [site for site in all_sites(run, net) if cuts is None or cuts.has_room(net, site)]


def _race(run: Run, field: list[Seed]) -> list[Candidate]:
    """Take every seed to an easier goal and the best few to the real one. The best comes first."""
    goal = run.task.goal
    if run.best and goal.is_reached(run.best):
        goal = goal.capped(1.5 * run.best.parameters)
    heat = goal if goal.is_exact and run.task.goal.budget == math.inf else goal.scaled(HEAT)
    field = [seed for seed in field if not _is_too_large(seed, heat)] or field[-1:]
    models = _share_out(run, [partial(_climb, seed=seed, goal=heat) for seed in field], 0.4)
    if heat != goal:
        ranked = sorted(zip(models, field, strict=True), key=lambda entry: heat.rank(entry[0]))
        finalists = [seed._replace(start=model) for model, seed in ranked[:FINALISTS]]
        models = _share_out(run, [partial(_climb, seed=seed, goal=goal) for seed in finalists], 0.5)
    return sorted(models, key=run.task.goal.rank)


def _is_too_large(seed: Seed, goal: Goal) -> bool:
    return isinstance(seed.start, Network) and (seed.start.num_parameters or 0) > goal.budget


def _climb(run: Run, seed: Seed, goal: Goal) -> Candidate:
    model = seed.start
    if isinstance(model, Network):
        model = run.start(model, f"start from {seed.name}")
        # Shrinking on the way up lets nodes split while they are small.
        for factor in (1.6, 1.25) if seed.with_splits and not goal.is_exact else ():
            model = settle(run, model, goal.scaled(factor), seed.sites)
    model = settle(run, model, goal, seed.sites, seed.with_splits)
    # A network that fits the ranks of all cuts is likely right, and only its arrays are stuck.
    for _ in range(_RESTARTS):
        if run.task.cuts and not goal.is_reached(model) and run.task.cuts.matches(model.net):
            model = min(model, run.start(model.net, "start again", 100), key=goal.rank)
    return model


def _find_smaller_exact(run: Run, model: Candidate, spec: Network) -> None:
    """Try a beam and a walk, until the model accounts for the data or they find nothing better."""
    goal = run.task.goal
    for _ in range(_EXACT_ROUNDS):
        is_match = run.task.cuts is not None and run.task.cuts.matches(model.net)
        # The ranks of cuts do not show the structure that an internal node may have.
        if is_match and len(model.net.nodes) <= len(legs_of(model.net)):
            return
        branches: list[Branch] = [partial(wander, model=model, patience=_EXACT_PATIENCE)]
        if not any(run.task.frozen):
            branches.append(partial(_beam, net=spec, goal=goal.capped(1.3 * model.parameters)))
        found = min(_share_out(run, branches, 0.3), key=goal.rank)
        if not goal.prefers(found, model) and (is_match or run.task.cuts is None):
            return
        model = min(model, found, key=goal.rank)


def _beam(run: Run, net: Network, goal: Goal) -> Candidate:
    return beam(run, run.start(seeds.rank_one(net), "start from rank one"), goal)
