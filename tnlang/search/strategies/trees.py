"""Splitting an array into a tree by singular value decompositions: a train, Tucker, or the best."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal

from tnlang.fitting.driver import Fit
from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import size_of
from tnlang.search.moves import carrying
from tnlang.search.moves.tidying import balanced, merged_where_free, tidied
from tnlang.search.moves.truncating import trimmed_ranks, truncated, truncations_of
from tnlang.search.moves.whitening import Metric
from tnlang.search.run import Run
from tnlang.search.spectra import Spectra, cut_cost
from tnlang.search.strategies import seeds
from tnlang.search.tuning import TUNING

Kind = Literal["the best tree", "a train", "a Tucker core"]

_LEAST_THRESHOLD, _MOST_RETREATS = 1e-32, 4
# A tree this many times too large is not worth the time and memory of trimming it.
_MOST_TRIMMED = 100


class Trees:
    """Trees over one network's legs. Each keeps the squared singular values above a threshold."""

    def __init__(self, run: Run, net: Network, threshold: float | None = None) -> None:
        whole, goal = seeds.dense(net), run.task.goal
        array = run.task.objective_for(net).data.dense
        assert array is not None
        array = array.reshape([net.extents[leg] for leg in legs_of(net)])
        self._run, self._core = run, whole.nodes[0].name
        self._whole = Tensor(whole, {self._core: array})
        first = (goal.tol if goal.budget == math.inf else max(goal.tol, 0.2)) ** 2 / 4
        self.threshold = threshold or first
        self.spectra = Spectra(array, goal.tol / 4)

    def for_goal(self, kind: Kind, most: float = math.inf) -> Fit | None:
        """Lower the threshold until the goal's error or budget is passed, then trim the tree.

        It is None if that takes more than `most` parameters.
        """
        run, goal, threshold, retreats = self._run, self._run.task.goal, self.threshold, 0
        while (tensor := self._split_up(kind, threshold, most)) is not None:
            if tensor.parameters > _MOST_TRIMMED * most:
                break
            tree = run.record(run.judge(tensor, f"start from {kind}"))
            is_far_over = tree.parameters > TUNING.detour * goal.budget
            if kind == "the best tree" and is_far_over and retreats < _MOST_RETREATS:
                threshold, retreats = 1.5 * threshold, retreats + 1  # its cuts suit another size
                continue
            is_enough = goal.is_reached(tree) or tree.parameters > goal.budget or retreats
            if is_enough or threshold < _LEAST_THRESHOLD or run.is_late:
                self.threshold = threshold
                return trimmed(run, tree)
            if tree.parameters > most or (most < math.inf and not run.may_go_on):
                break
            shortfall = min((tree.error / goal.tol) ** 4, (goal.budget / tree.parameters) ** 2)
            threshold /= min(max(shortfall, 2), 6)
        return None

    def _split_up(self, kind: Kind, threshold: float, most: float) -> Tensor | None:
        model, core, spectra = self._whole, self._core, self.spectra
        count = spectra.order
        for turn in itertools.count():
            indices = model.network.node_by_name[core].indices
            if turn:
                spectra = Spectra(model.arrays[core], threshold**0.5)
            if kind == "a train":
                # The edge to the part that has been split off is the core's last axis.
                cuts, is_last = [1 | (turn > 0) << len(indices) - 1], turn >= count - 2
            elif kind == "a Tucker core":
                cuts, is_last = [1], turn >= count - 1
            else:
                is_last = len(indices) <= 3 or spectra.can_try_all
                cuts = (_best_cuts if is_last else _best_pairs)(spectra, threshold)
            model = self._split_off(model, indices, spectra, cuts, threshold)
            if is_last:
                break
            if model.parameters - model.arrays[core].size > most:
                return None
        return tidied(model, self._run.task.frozen)

    def _split_off(
        self,
        model: Tensor,
        indices: Sequence[str],
        spectra: Spectra,
        cuts: list[int],
        threshold: float,
    ) -> Tensor:
        # Each part that is split off leaves an edge on the core to stand for it.
        stand_ins = {1 << axis: index for axis, index in enumerate(indices)}
        for cut in cuts:
            moved = [stand_ins.pop(part) for part in list(stand_ins) if part & cut]
            side, size = size_of(model.network, moved), model.arrays[self._core].size
            rank = min(spectra.rank_above(cut, threshold), side, size // side)
            model = carrying.split_node(model, self._core, moved, rank)
            stand_ins[cut] = model.network.indices[-1].name
            self._run.spent += 3 * cut_cost(size, min(side, size // side))
        self._run.spent, spectra.work = self._run.spent + spectra.work, 0
        return model


def trimmed(run: Run, tree: Fit) -> Fit:
    """A tree with all the slices cut that the goal can spare. On a tree their losses just add."""
    goal, frozen = run.task.goal, run.task.frozen
    start = balanced(tree, frozen)
    truncations = truncations_of(Metric(start), frozen.free_bonds(tree.network))
    ranks = trimmed_ranks(start, truncations, goal.slack(tree), goal.budget)
    cut = merged_where_free(tidied(truncated(truncations, ranks, start), frozen), frozen)
    if cut.parameters == tree.parameters:
        return tree
    return min(run.record(run.judge(cut, "trim the tree")), tree, key=goal.rank)


def _best_pairs(spectra: Spectra, threshold: float) -> list[int]:
    """For a core too large to try all its cuts: the pairs of axes that compress best."""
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


def _best_cuts(spectra: Spectra, threshold: float) -> list[int]:
    """The cuts at the edges of the tree with the fewest parameters, leaves first."""
    everything = (1 << spectra.order) - 1
    ranks = [1] + [spectra.rank_above(cut, threshold) for cut in range(1, everything)] + [1]
    sizes = [spectra.size(cut) for cut in range(everything + 1)]
    # For each set of axes: the parameters of its best subtree, and the cuts within that.
    best: list[tuple[int, list[int]]] = []
    for subset, rank in enumerate(ranks[: everything + 1]):
        options: list[tuple[int, list[int]]] = [(sizes[subset] * rank, [])]
        for part, rest in _two_parts(subset):
            (part_cost, below_part), (rest_cost, below_rest) = best[part], best[rest]
            on_the_node = part_cost + ranks[part] * sizes[rest] * rank
            options.append((on_the_node, [*below_part, part]))
            if part < rest:
                both = part_cost + rest_cost + ranks[part] * ranks[rest] * rank
                options.append((both, [*below_part, part, *below_rest, rest]))
        best.append(min(options, key=lambda option: option[0]))
    return best[everything][1]


def _two_parts(subset: int) -> Iterator[tuple[int, int]]:
    part = (subset - 1) & subset
    while part:
        yield part, subset ^ part
        part = (part - 1) & subset
