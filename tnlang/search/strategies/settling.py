"""The loops that grow a model towards a goal, and shrink it while the goal holds."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from tnlang.fitting.driver import Fit, Schedule
from tnlang.ir import Network
from tnlang.model.tensor import Tensor
from tnlang.search.goal import Goal
from tnlang.search.moves.growing import Site, increments
from tnlang.search.moves.move import Frozen, Move
from tnlang.search.moves.splitting import splits
from tnlang.search.moves.tidying import balanced, merged_where_free, tidied
from tnlang.search.moves.truncating import (
    one_slice_less,
    trimmed_ranks,
    truncated,
    truncations_of,
)
from tnlang.search.moves.whitening import Metric
from tnlang.search.run import Run, labelled
from tnlang.search.tuning import TUNING

Sites = Callable[[Frozen, Network], Iterable[Site]]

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


def refitted(run: Run, tensor: Tensor, change: str, goal: Goal) -> Fit:
    """A short fit after a move."""
    start = balanced(tidied(tensor, run.task.frozen), run.task.frozen)
    return run.fit(start, change, Schedule(6, 1e-3, goal.tol, cooling=TUNING.cooling))


def annealed(run: Run, model: Fit) -> Fit:
    """Fit at length. Networks with loops go on gaining for hundreds of sweeps."""
    schedule = Schedule(30, 2e-5, cooling=TUNING.annealing)
    refit = run.record(run.fit(balanced(model, run.task.frozen), "refit", schedule))
    return min(refit, model, key=lambda each: (run.task.goal.rank(each), each.error))


def settle(
    run: Run, model: Fit, goal: Goal, sites: Sites = all_sites, may_split: bool = True
) -> Fit:
    """Bring a model to the edge of the goal, from either side."""
    grown = grow(run, model, goal, sites)
    smaller = shrink(run, grown, goal, may_split)
    has_room = smaller is not grown and not goal.is_reached(smaller)
    return grow(run, smaller, goal, sites) if has_room else smaller


def grow(run: Run, model: Fit, goal: Goal, sites: Sites = all_sites) -> Fit:
    """Add the best slices and refit, until the goal is reached or nothing helps."""
    best, failures = model, 0
    while not goal.is_reached(model) and failures < TUNING.patience and run.may_go_on:
        room = goal.budget - model.parameters
        moves = increments(run, model, sites(run.task.frozen, model.network), room)
        if not moves:
            break
        # A structure is best found one move at a time; a compression can take several at once.
        is_lossy = goal.has_tol and not goal.is_exact and model.held_out_error is None
        wanted = goal.size_needed(model) - model.parameters if is_lossy else room
        is_careful = goal.is_exact or goal.is_loss or model.held_out_error is not None
        wanted = 0 if is_careful else min(wanted, room, TUNING.size_step * model.parameters)
        model = run.record(refitted(run, *_enlarged(run, model, moves, wanted), goal))
        best, failures = (model, 0) if goal.is_progress(model, best) else (best, failures + 1)
    return best


def _enlarged(run: Run, model: Tensor, moves: list[Move], wanted: float) -> tuple[Tensor, str]:
    """Make the best move that keeps sweeps quick, and nearly as good ones on other nodes."""
    task, made = run.task, list[Move]()
    limit = TUNING.longest_sweep + 30 * task.least_sweep
    for move in moves:
        is_apart = all({*move.nodes}.isdisjoint(other.nodes) for other in made)
        is_wanted = move.parameters <= wanted and move.price > 0.4 * moves[0].price
        if not made or (is_apart and is_wanted):
            larger = move.apply(model)
            is_new = len(larger.network.indices) > len(model.network.indices)
            if not is_new or task.objective_for(larger).sweep_cost(larger.network) <= limit:
                model, wanted = larger, wanted - move.parameters
                made.append(move)
    if not made:
        return moves[0].apply(model), moves[0].change
    return model, made[0].change if len(made) == 1 else f"grow {len(made)} bonds"


def shrink(run: Run, model: Fit, goal: Goal, may_split: bool = True) -> Fit:
    """Truncate, split and merge for as long as the goal prefers the result.

    Effort does not end it while the model is over the budget.
    """
    while run.may_go_on or (model.parameters > goal.budget and not run.is_late):
        if (smaller := _smaller(run, model, goal, may_split)) is None:
            merged = merged_where_free(model, run.task.frozen)
            if merged is model:
                break
            merged = replace(model, network=merged.network, arrays=merged.arrays)
            smaller = labelled(merged, "merge nodes")
        model = run.record(smaller)
    return model


def _smaller(run: Run, model: Fit, goal: Goal, may_split: bool) -> Fit | None:
    """The first of a few smaller models that the goal prefers once it is refitted."""
    task, is_over = run.task, model.parameters > goal.budget
    if not (is_over or goal.is_reached(model) or model.held_out_error is not None):
        return None
    run.spent += task.effort_of(model.network, 2)
    options = _decrements(
        balanced(model, task.frozen), task.frozen, goal, goal.slack(model), may_split
    )
    if is_over:
        return next((refitted(run, *option, goal) for option in options), None)
    if task.cuts is not None and goal.tol <= task.goal.tol:
        options = (option for option in options if not task.cuts.falls_short(option[0].network))
    schedule = Schedule(60, 1e-4, goal.tol, give_up=True, cooling=((0.1, 15),))
    for smaller, change in itertools.islice(options, 3 if goal.is_exact else 2):
        if run.may_go_on:
            fit = run.fit(tidied(smaller, task.frozen), change, schedule)
            if goal.prefers(fit, model):
                return fit
    return None


def _decrements(
    model: Tensor, frozen: Frozen, goal: Goal, slack: float, may_split: bool
) -> Iterator[tuple[Tensor, str]]:
    """Smaller models: the one with every slice gone that can be spared, then single moves."""
    metric, net = Metric(model), model.network
    truncations = truncations_of(metric, frozen.free_bonds(net))
    moves = one_slice_less(model, truncations)
    if may_split:
        moves += [split for node in frozen.free_nodes(net) for split in splits(metric, node)]
    moves.sort(key=lambda move: move.price)
    ranks = trimmed_ranks(model, truncations, slack, goal.budget)
    if sum([net.extents[bond] - rank for bond, rank in ranks.items()]) > 1:
        trimmed = truncated(truncations, ranks, model)
        if (
            moves[0].change != "split a node"
            or trimmed.parameters < model.parameters - moves[0].parameters
        ):
            yield trimmed, f"cut {len(ranks)} bonds" if len(ranks) > 1 else "cut a bond"
    for move in moves:
        yield move.apply(model), move.change
