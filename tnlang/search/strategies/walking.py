"""Ways out of the structure that growing and shrinking settle on."""

from __future__ import annotations

from functools import partial

from tnlang.fitting.driver import Fit
from tnlang.ir import Network
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import size_of
from tnlang.search.moves import carrying
from tnlang.search.moves.growing import Site
from tnlang.search.moves.move import Frozen, Move
from tnlang.search.moves.splitting import splits
from tnlang.search.moves.tidying import balanced, tidied
from tnlang.search.moves.whitening import Metric
from tnlang.search.run import Run
from tnlang.search.strategies.settling import (
    all_sites,
    annealed,
    bond_sites,
    decrements,
    refitted,
    settle,
)
from tnlang.search.tuning import TUNING

_LARGEST_MERGE = 20_000


def walk(run: Run, model: Fit) -> Fit:
    """Damage the model at random and make up for it elsewhere, until many tries in a row fail."""
    goal, frozen, best, failures = run.task.goal, run.task.frozen, model, 0
    patience = TUNING.walk_patience if goal.is_lossy else TUNING.exact_walk_patience
    while failures < patience and run.may_go_on:
        failures += 1
        start = balanced(model, frozen)
        if run.rng.random() < TUNING.resplit_share:
            moves = _resplits(run, start)
        else:
            moves = decrements(run, start)[1]
        if not moves:
            continue
        move = moves[(run.rng.geometric(TUNING.greed) - 1) % len(moves)]
        damaged = run.record(refitted(run, move.apply(start), move.change, goal, is_near=True))
        is_open = goal.is_exact or run.rng.random() < TUNING.new_edge_share
        sites = partial(_elsewhere, tuple(move.nodes), is_open)
        most = (1 + TUNING.least_step * 2 if goal.is_lossy else TUNING.detour) * model.parameters
        trial = settle(run, damaged, goal.capped(most), sites)
        if goal.is_lossy and goal.is_near(trial, best) and run.rng.random() < TUNING.anneal_share:
            trial = settle(run, annealed(run, trial), goal, bond_sites)
        model = trial if goal.is_near(trial, best) else model
        if goal.promise(trial) < goal.promise(best):
            best, failures = trial, failures * (not goal.is_progress(trial, best))
    return best


def _elsewhere(barred: Site, is_open: bool, frozen: Frozen, net: Network) -> list[Site]:
    return [site for site in (all_sites if is_open else bond_sites)(frozen, net) if site != barred]


def _resplits(run: Run, model: Tensor) -> list[Move]:
    """Ways to merge two neighbours, taken at random, and split them otherwise."""
    net, frozen = model.network, run.task.frozen
    if not (bonds := frozen.free_bonds(net)):
        return []
    pair = net.ends[bonds[run.rng.integers(len(bonds))]][:2]
    summed = carrying.summed_within(net, pair)
    held = {index for node in pair for index in net.node_by_name[node].indices} - summed
    if len(pair) < 2 or summed & frozen.bonds or size_of(net, held) > _LARGEST_MERGE:
        return []
    merged = tidied(carrying.merge_nodes(model, *pair), frozen)
    options = [split.apply(merged) for split in splits(Metric(merged), pair[0])]
    other = next((option for option in options if option.parameters != model.parameters), merged)
    return [Move("merge two nodes and split them anew", (), 0, 0, lambda _: other)]
