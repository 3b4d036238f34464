"""Ways out of the structure that growing and shrinking settle on."""

from __future__ import annotations

from functools import partial

from tnlang.fitting.driver import Fit
from tnlang.ir import Network
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import size_of
from tnlang.search.goal import Goal
from tnlang.search.moves import carrying
from tnlang.search.moves.growing import Site
from tnlang.search.moves.move import Frozen
from tnlang.search.moves.splitting import splits
from tnlang.search.moves.tidying import balanced, tidied
from tnlang.search.moves.truncating import truncated, truncations_of
from tnlang.search.moves.whitening import Metric
from tnlang.search.run import Run
from tnlang.search.strategies.settling import (
    Sites,
    all_sites,
    annealed,
    grow,
    refitted,
    settle,
    shrink,
)
from tnlang.search.tuning import TUNING

_LARGEST_MERGE = 20_000
# The walk goes on from a model that is larger than the best by up to this share.
_SLACK = 0.02


def walk(run: Run, model: Fit) -> Fit:
    """Disturb the model at random and settle it again, until several tries in a row fail."""
    goal, best, failures = run.task.goal, model, 0
    while (
        failures < TUNING.walk_patience
        and run.may_go_on
        and run.task.frozen.free_bonds(model.network)
    ):
        is_exact = goal.is_exact and goal.is_reached(model)
        kicks = [_reroute, _reroute, _resplit] + ([] if is_exact else [_overshoot] * 3)
        trial = kicks[run.rng.integers(len(kicks))](run, model)
        if not is_exact and run.may_go_on:
            trial = shrink(run, annealed(run, trial), goal)
        is_near = goal.is_reached(trial) and trial.parameters <= (1 + _SLACK) * best.parameters
        model = trial if is_near or goal.prefers(trial, model) else model
        best, failures = (trial, 0) if goal.is_progress(trial, best) else (best, failures + 1)
    return best


def _overshoot(run: Run, model: Fit) -> Fit:
    """Grow past the goal and shrink back, seldom by the same way."""
    beyond = run.task.goal.scaled(run.rng.uniform(0.9, 0.97))
    larger = grow(run, model, beyond.capped(TUNING.detour * model.parameters))
    return settle(run, larger, _near(run, model))


def _reroute(run: Run, model: Fit) -> Fit:
    """Cut a bond, and make up for it anywhere else."""
    bonds = run.task.frozen.free_bonds(model.network)
    bond = bonds[run.rng.integers(len(bonds))]
    rank = max(1, int(model.network.extents[bond] * run.rng.uniform(0.5, 1)))
    start = balanced(model, run.task.frozen)
    if not (truncations := truncations_of(Metric(start), [bond])):
        return model
    elsewhere = partial(_all_but, tuple(model.network.ends[bond]))
    return _recovered(
        run, model, truncated(truncations, {bond: rank}, start), "cut a bond", elsewhere
    )


def _resplit(run: Run, model: Fit) -> Fit:
    """Merge two neighbours, and split them another way."""
    net, frozen = model.network, run.task.frozen
    bonds = frozen.free_bonds(net)
    first, second, *_ = net.ends[bonds[run.rng.integers(len(bonds))]]
    held = {*net.node_by_name[first].indices} ^ {*net.node_by_name[second].indices}
    if (
        carrying.summed_within(net, [first, second]) & frozen.bonds
        or size_of(net, held) > _LARGEST_MERGE
    ):
        return model
    merged = tidied(carrying.merge_nodes(model, first, second), frozen)
    options = (split.apply(merged) for split in splits(Metric(merged), first))
    other = next((option for option in options if _sizes(option) != _sizes(model)), merged)
    return _recovered(run, model, other, "merge two nodes and split them anew", all_sites)


def _sizes(model: Tensor) -> list[int]:
    return sorted(array.size for array in model.arrays.values())


def _recovered(run: Run, model: Fit, damaged: Tensor, change: str, sites: Sites) -> Fit:
    fit = run.record(refitted(run, damaged, change, run.task.goal))
    return settle(run, fit, _near(run, model), sites)


def _near(run: Run, model: Fit) -> Goal:
    return run.task.goal.capped(TUNING.detour * model.parameters)


def _all_but(barred: Site, frozen: Frozen, net: Network) -> list[Site]:
    return [site for site in all_sites(frozen, net) if site != barred]
