"""Splitting an array into a tree by singular value decompositions: a train, Tucker, or the best."""

from __future__ import annotations

import itertools
import math
from typing import Literal

from tnlang.fitting.driver import Fit
from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.model.tensor import Tensor
from tnlang.search.moves import carrying
from tnlang.search.moves.shrinking import cuts_of, trimmed_ranks, truncated
from tnlang.search.moves.tidying import merged_where_free, tidied
from tnlang.search.run import Run
from tnlang.search.spectra import Spectra
from tnlang.search.strategies import seeds

Kind = Literal["the best tree", "a train", "a Tucker core"]

_LEAST_THRESHOLD, _ALWAYS_TRIMMED = 1e-32, 50_000
# Trimming seldom takes a tree down to less than this share of its size. It goes in steps.
_TRIMMED_SHARE, _TRIMMED_AT_ONCE = 0.25, 0.85


def tree_for_goal(run: Run, net: Network, kind: Kind, most: float = math.inf) -> Fit | None:
    """A tree over a network's legs; or None, if it would take far more than `most` parameters.

    It keeps the squared singular values above a threshold. That falls until the goal's error or
    budget is passed, and the tree is then trimmed.
    """
    goal, whole = run.task.goal, seeds.dense(net)
    dense = Tensor(whole, {whole.nodes[0].name: run.task.array_over(net)})
    kind = kind if len(seeds.long_legs(net)) > 2 else "a train"
    threshold = (goal.tol if goal.budget == math.inf else max(goal.tol, 0.6)) ** 2 / 4
    largest = max(most / _TRIMMED_SHARE, _ALWAYS_TRIMMED)
    while (tensor := _split_up(dense, kind, threshold, largest)) is not None:
        tree = run.record(run.judge(tidied(tensor, run.task.frozen), f"start from {kind}"))
        is_enough = goal.is_reached(tree) or tree.parameters > goal.budget
        if is_enough or threshold < _LEAST_THRESHOLD or run.is_late:
            return trimmed(run, tree)
        if tree.parameters > most:
            break
        shortfall = min((tree.error / goal.tol) ** 4, (goal.budget / tree.parameters) ** 2)
        threshold /= min(max(shortfall, 2), 6)
    return None


def trimmed(run: Run, tree: Fit) -> Fit:
    """A tree of singular vectors without the slices that the goal can spare."""
    goal, frozen = run.task.goal, run.task.frozen
    # A cut on one edge makes slices of the others worthless, so their losses are found anew.
    while True:
        cuts = cuts_of(tree, frozen.free_bonds(tree.network))
        most = max(goal.budget, _TRIMMED_AT_ONCE * tree.parameters)
        ranks = trimmed_ranks(tree, cuts, goal.slack(tree), most)
        cut = tidied(truncated(cuts, ranks, tree), frozen)
        cut = cut if ranks else merged_where_free(cut, frozen)
        if cut is tree or not goal.prefers(fit := run.judge(cut, "trim the tree"), tree):
            return tree
        tree = run.record(fit)


def _split_up(model: Tensor, kind: Kind, threshold: float, most: float) -> Tensor | None:
    """Split the legs off a core in turn. The best tree then pairs up what the core still holds."""
    core, legs = model.network.nodes[0].name, legs_of(model.network)

    def held() -> tuple[str, ...]:
        return model.network.node_by_name[core].indices

    def rank_of(moved: list[str], may_sample: bool = False) -> int:
        cut = sum([1 << held().index(index) for index in moved])
        return Spectra(model.arrays[core], threshold**0.5).rank_above(cut, threshold, may_sample)

    for leg in legs[:-1] if kind == "a train" else legs:
        moved = [index for index in held() if index not in legs and kind == "a train"] + [leg]
        is_due = kind == "a train" or (kind == "a Tucker core" and model.parameters <= most)
        if is_due or rank_of(moved, may_sample=True) < model.network.extents[leg]:
            model = carrying.split_node(model, core, moved, rank_of(moved))
        if model.parameters - model.arrays[core].size > most:
            return None
    while kind == "the best tree" and len(indices := held()) > 3:
        for pair in _best_pairs(Spectra(model.arrays[core], threshold**0.5), threshold):
            moved = [index for axis, index in enumerate(indices) if pair >> axis & 1]
            model = carrying.split_node(model, core, moved, rank_of(moved))
    return model if model.parameters <= most else None


def _best_pairs(spectra: Spectra, threshold: float) -> list[int]:
    """The pairs of axes that compress best."""
    count = spectra.order
    pairs = [1 << first | 1 << second for first, second in itertools.combinations(range(count), 2)]

    def kept_share(pair: int) -> tuple[float, float]:
        # Among pairs that keep their full rank, the one that is nearest to losing some.
        rank = spectra.rank_above(pair, threshold, may_sample=True)
        return rank / spectra.size(pair), spectra.tails(pair, may_sample=True)[rank - 1]

    chosen: list[int] = []
    for pair in sorted(pairs, key=kept_share):
        is_good = not chosen or kept_share(pair)[0] <= min(0.5, 1.5 * kept_share(chosen[0])[0])
        if is_good and not pair & sum(chosen) and count - len(chosen) > 3:
            chosen.append(pair)
    return chosen
