"""Ways out of the structure that greedy growth settles on."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tnlang.ir import Network
from tnlang.search import carry
from tnlang.search.candidate import Candidate, size_of
from tnlang.search.climbing import (
    Sites,
    affordable,
    annealed,
    grow,
    refitted,
    settle,
    shrink,
)
from tnlang.search.goal import Goal, judged_error
from tnlang.search.growth import Site, all_sites, bond_sites, increments
from tnlang.search.metric import Metric
from tnlang.search.run import Run
from tnlang.search.shrinking import splits, truncation
from tnlang.search.task import COOLING, Sweeps
from tnlang.search.tidying import balanced, tidied

_BEAM_WIDTH = 3
_CHILDREN = 2
_NEW_HYPEREDGES = 3
_LARGEST_MERGE = 20_000
# A detour may pass through models this many times the size of the one it set out from.
_DETOUR = 1.6
# The walk goes on from a model that is worse than the best by up to this share.
_SLACK = 0.02

Kick = Callable[[Run, Candidate], Candidate]


def beam(run: Run, net: Network, goal: Goal) -> Candidate:
    """Grow a few models side by side, so that one wrong increment is not final."""
    models = [run.start(net, "start a beam")]
    while not any(map(goal.is_reached, models)) and run.may_go_on:
        children: dict[object, Candidate] = {}
        for parent in models:
            options = increments(run, parent, goal, all_sites(run, parent.net))
            for option in affordable(run, options, _CHILDREN):
                if (structure := _structure(option.candidate.net)) not in children:
                    children[structure] = refitted(run, parent, option, goal)
        if not children:
            break
        models = sorted(children.values(), key=lambda m: judged_error(m) ** 2 * m.parameters)
        models = models[:_BEAM_WIDTH]
        run.record(models[0])
    return shrink(run, min(models, key=goal.rank), goal)


def _structure(net: Network) -> object:
    return frozenset((tuple(ends), net.extents[index]) for index, ends in net.ends.items())


def wander(run: Run, model: Candidate, patience: int) -> Candidate:
    """Disturb the model at random and settle it again, until `patience` tries in a row fail."""
    goal = run.task.goal
    kicks: list[Kick] = [_swap, _swap, _resplit]
    if not goal.is_exact or not goal.is_reached(model):
        kicks += [_overshoot, _overshoot]
        model = settle(run, model, goal, bond_sites)
    best, failures = model, 0
    while failures < patience and run.may_go_on:
        trial = kicks[run.rng.integers(len(kicks))](run, model)
        failures += 1
        if _is_near(goal, trial, best):
            model = trial
        if goal.is_progress(trial, best):
            best, failures = trial, 0
    return best


def _is_near(goal: Goal, trial: Candidate, best: Candidate) -> bool:
    if goal.is_reached(best):
        return goal.is_reached(trial) and trial.parameters <= (1 + _SLACK) * best.parameters
    is_close = judged_error(trial) <= judged_error(best) + _SLACK / 2 * abs(best.error)
    return is_close and trial.parameters <= goal.budget


def _polish(run: Run, model: Candidate) -> Candidate:
    return shrink(run, annealed(run, model), run.task.goal) if run.may_go_on else model


def _overshoot(run: Run, model: Candidate) -> Candidate:
    """Grow past the goal and shrink back, seldom by the same way."""
    goal = run.task.goal
    beyond = goal.scaled(run.rng.uniform(0.88, 0.97)).capped(_DETOUR * model.parameters)
    larger = grow(run, model, beyond, _with_hyperedges)
    return _polish(run, settle(run, larger, goal.capped(_DETOUR * model.parameters)))


def _swap(run: Run, model: Candidate) -> Candidate:
    """Cut a bond, and make up for it anywhere else."""
    bonds = run.task.frozen.free_bonds(model.net)
    if not bonds:
        return model
    bond = bonds[run.rng.integers(len(bonds))]
    rank = max(1, int(model.net.extents[bond] * run.rng.uniform(0.5, 1)))
    start = balanced(model, run.task.frozen)
    cut = truncation(start, Metric(start), bond, rank).candidate
    return _recover(run, model, cut, partial(_elsewhere, tuple(model.net.ends[bond])))


def _resplit(run: Run, model: Candidate) -> Candidate:
    """Merge two neighbours, and split them another way."""
    net, frozen = model.net, run.task.frozen
    edges = [bond for bond in frozen.free_bonds(net) if len(net.ends[bond]) == 2]
    if not edges:
        return model
    first, second = net.ends[edges[run.rng.integers(len(edges))]]
    held = {*net.node_by_name[first].indices} ^ {*net.node_by_name[second].indices}
    closed = [bond for bond in frozen.bonds if set(net.ends[bond]) <= {first, second}]
    if closed or size_of(net, held) > _LARGEST_MERGE:
        return model
    merged = tidied(carry.merge_nodes(model, first, second), frozen)
    options = [split.candidate for split in splits(merged, Metric(merged), first)]
    others = [option for option in options if _sizes(option) != _sizes(model)] or [merged]
    return _recover(run, model, others[0], _with_hyperedges)


def _sizes(model: Candidate) -> list[int]:
    return sorted(array.size for array in model.arrays.values())


def _recover(run: Run, model: Candidate, damaged: Candidate, sites: Sites) -> Candidate:
    goal = run.task.goal
    fitted = run.fit(tidied(damaged, run.task.frozen), Sweeps(10, 1e-3, goal.tol, COOLING))
    run.record(fitted)
    settled = settle(run, fitted, goal.capped(_DETOUR * model.parameters), sites)
    return settled if goal.is_exact and goal.is_reached(model) else _polish(run, settled)


def _with_hyperedges(run: Run, net: Network) -> list[Site]:
    return all_sites(run, net, _NEW_HYPEREDGES)


def _elsewhere(barred: Site, run: Run, net: Network) -> list[Site]:
    return [site for site in _with_hyperedges(run, net) if site != barred]
