"""The loops that grow a model towards a goal, shrink it while the goal holds, and walk on."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tnlang.fitting.driver import Fit
from tnlang.ir import Network
from tnlang.model.tensor import Tensor
from tnlang.search.goal import Goal
from tnlang.search.moves.growing import Site, increments
from tnlang.search.moves.move import Frozen, Move
from tnlang.search.moves.shrinking import (
    Cuts,
    cuts_of,
    one_slice_less,
    splits,
    trimmed_ranks,
    truncated,
)
from tnlang.search.moves.tidying import balanced, merged_where_free, tidied
from tnlang.search.run import Run, labelled
from tnlang.search.tuning import TUNING

Sites = Callable[[Frozen, Network], list[Site]]

_MOST_PAIRS = 120


def bond_sites(frozen: Frozen, net: Network) -> list[Site]:
    """The sites of the bonds that may change."""
    return list(dict.fromkeys(tuple(net.ends[bond]) for bond in frozen.free_bonds(net)))


def all_sites(frozen: Frozen, net: Network) -> list[Site]:
    """Those, and every pair of nodes. Among many nodes, only those declared near each other."""
    nodes = frozen.free_nodes(net)
    by_gap = (zip(nodes, nodes[gap:], strict=False) for gap in range(1, len(nodes)))
    pairs = itertools.islice(itertools.chain.from_iterable(by_gap), max(_MOST_PAIRS, len(nodes)))
    return list(dict.fromkeys([*pairs, *bond_sites(frozen, net)]))


def _refitted(run: Run, tensor: Tensor, change: str, goal: Goal, is_near: bool = False) -> Fit:
    """A fit after a move: short on the way to the goal, and longer near it."""
    start, schedule = balanced(tidied(tensor, run.task.frozen), run.task.frozen), TUNING.far
    if is_near:
        schedule = TUNING.near if run.task.goal.is_lossy else TUNING.near_exact
    # A compression goes on past its tolerance, since what it has to spare can be cut.
    return run.fit(start, change, schedule._replace(tol=None if goal.is_lossy else goal.tol))


def annealed(run: Run, model: Fit) -> Fit:
    """Fit at length. Networks with loops go on gaining for hundreds of sweeps."""
    refit = run.record(run.fit(balanced(model, run.task.frozen), "refit", TUNING.annealing))
    return min(refit, model, key=lambda each: (run.task.goal.rank(each), each.error))


def polished(run: Run, model: Fit, goal: Goal, aim: float, sites: Sites) -> Fit:
    """Settle a model. A compression grows to `aim` times the error, and annealing does the rest.

    It may end on a model that just misses the goal, if that is the better one to go on from.
    """
    if not run.task.goal.is_lossy:
        return settle(run, model, goal, sites)
    aimed = replace(goal, tol=aim * goal.tol)
    model = _grow(run, model, aimed, sites)
    if aimed.size_needed(model) > goal.size_needed(run.best):
        return model
    model = annealed(run, model)
    return min(settle(run, model, goal, sites), model, key=run.task.goal.promise)


def settle(run: Run, model: Fit, goal: Goal, sites: Sites = all_sites) -> Fit:
    """Bring a model to the edge of the goal, from either side."""
    grown = _grow(run, model, goal, sites)
    smaller = shrink(run, grown, goal)
    has_room = smaller is not grown and not goal.is_reached(smaller)
    return _grow(run, smaller, goal, sites) if has_room else smaller


def walk(run: Run, model: Fit) -> None:
    """Cut or split at random and make up for it elsewhere, until many tries in a row fail."""
    goal, failures = run.task.goal, 0
    patience = TUNING.walk_patience if goal.is_lossy else TUNING.exact_walk_patience
    while failures < patience and run.may_go_on:
        start = balanced(model, run.task.frozen)
        if not (moves := _decrements(run, start)[1]):
            return
        move = moves[(run.rng.geometric(TUNING.greed) - 1) % len(moves)]
        damaged = run.record(_refitted(run, move.apply(start), move.change, goal, is_near=True))
        is_open = goal.is_exact or run.rng.random() < TUNING.new_edge_share
        sites = partial(_elsewhere, tuple(move.nodes), all_sites if is_open else bond_sites)
        most = (1 + TUNING.size_step if goal.is_lossy else TUNING.detour) * model.parameters
        trial = polished(run, damaged, goal.capped(most), TUNING.walk_aim, sites)
        failures += 1
        if goal.promise(trial) <= goal.promise(model):
            model, failures = trial, failures * (not goal.is_progress(trial, model))


def _elsewhere(barred: Site, sites: Sites, frozen: Frozen, net: Network) -> list[Site]:
    return [site for site in sites(frozen, net) if site != barred]


def _grow(run: Run, model: Fit, goal: Goal, sites: Sites = all_sites) -> Fit:
    """Add the best slices and refit, until the goal is reached or nothing helps."""
    # Held-out errors are noisy, and one that was lucky is hard to beat.
    best, failures, patience = model, 0, TUNING.patience * (2 if goal.is_validated else 1)
    while not goal.is_reached(model) and failures < patience and run.may_go_on:
        room = goal.budget - model.parameters
        # A structure is best found one move at a time; a compression can take several at once.
        wanted = min(goal.size_needed(model) - model.parameters, room) if goal.is_lossy else 0
        is_near = 0 < wanted < TUNING.size_step * model.parameters
        most = min(room, max(2 * wanted, TUNING.least_step * model.parameters)) if is_near else room
        at = sites(run.task.frozen, model.network)
        if not (moves := increments(run, model, at, most) or increments(run, model, at, room)):
            break
        larger = _enlarged(run, model, moves, min(wanted, TUNING.size_step * model.parameters))
        model = run.record(_refitted(run, *larger, goal, is_near))
        best, failures = (model, 0) if goal.is_progress(model, best) else (best, failures + 1)
    return best


def _enlarged(run: Run, model: Tensor, moves: list[Move], wanted: float) -> tuple[Tensor, str]:
    """Make the best move that keeps sweeps quick, and nearly as good ones on other nodes."""
    task, made = run.task, list[Move]()
    limit = max(TUNING.longest_sweep, 2 * task.objective_for(model).sweep_cost(model.network))
    for move in moves:
        is_apart = all({*move.nodes}.isdisjoint(other.nodes) for other in made)
        is_wanted = move.parameters <= wanted and move.price > TUNING.fair_gain * moves[0].price
        if not made or (is_apart and is_wanted):
            larger = move.apply(model)
            is_new = len(larger.network.indices) > len(model.network.indices)
            if not is_new or task.objective_for(larger).sweep_cost(larger.network) <= limit:
                model, wanted = larger, wanted - move.parameters
                made.append(move)
    if not made:
        return moves[0].apply(model), moves[0].change
    return model, made[0].change if len(made) == 1 else f"grow {len(made)} bonds"


def shrink(run: Run, model: Fit, goal: Goal) -> Fit:
    """Truncate, split and merge for as long as the goal prefers the result.

    Effort does not end it while the model is over the budget.
    """
    while run.may_go_on or (model.parameters > goal.budget and not run.is_late):
        if (smaller := _smaller(run, model, goal)) is None:
            merged = merged_where_free(model, run.task.frozen)
            if merged is model:
                break
            merged = replace(model, network=merged.network, arrays=merged.arrays)
            smaller = labelled(merged, "merge nodes")
        model = run.record(smaller)
    return model


def _smaller(run: Run, model: Fit, goal: Goal) -> Fit | None:
    """The first of a few smaller models that the goal prefers once it is refitted."""
    if not goal.may_shrink(model):
        return None
    start, slack = balanced(model, run.task.frozen), goal.slack(model)
    cuts, moves = _decrements(run, start)
    ranks = trimmed_ranks(start, cuts, slack, goal.budget)
    if sum([start.network.extents[bond] - rank for bond, rank in ranks.items()]) > 1:
        trim = partial(truncated, cuts, ranks)
        saved = start.parameters - trim(start).parameters
        moves.insert(moves[0].parameters > saved, Move("cut several slices", (), saved, 0, trim))
    if goal.is_lossy and goal.is_reached(model):  # any other move would lose too much
        spare = TUNING.detour * (model.parameters - goal.size_needed(model))
        moves = [m for m in moves if m.parameters <= spare or m.price * m.parameters <= slack]
    for move in moves[: TUNING.patience]:
        if model.parameters > goal.budget or run.may_go_on:
            fit = _refitted(run, move.apply(start), move.change, goal, is_near=True)
            if goal.prefers(fit, model):
                return fit
    return None


def _decrements(run: Run, model: Tensor) -> tuple[Cuts, list[Move]]:
    """How a balanced model's bonds can be cut, and its single cuts and splits, cheapest first."""
    net, frozen = model.network, run.task.frozen
    run.spent += run.task.effort_of(net, 2) / 2
    cuts = cuts_of(model, frozen.free_bonds(net))
    moves = [split for node in frozen.free_nodes(net) for split in splits(model, node)]
    return cuts, sorted(moves + one_slice_less(model, cuts), key=lambda move: move.price)
