"""Splitting a dense tensor into the tree with the fewest parameters."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from tnlang.ir import Network
from tnlang.model.tensor import Tensor
from tnlang.search import carry, seeds
from tnlang.search.candidate import Candidate, size_of
from tnlang.search.run import Run
from tnlang.search.spectra import Spectra, cut_cost
from tnlang.search.tidying import merged_where_free, tidied

_LEAST_THRESHOLD = 1e-32
_MOST_AXES = 8
# The effort that the spectra of all of a core's unfoldings may take.
_MOST_EFFORT = 2e8


def tree_for_goal(run: Run, net: Network) -> tuple[Candidate, float]:
    """The first tree that reaches the goal's error or budget as the threshold falls, and that."""
    goal = run.task.goal
    threshold = (goal.tol if goal.budget == math.inf else max(goal.tol, 0.5)) ** 2 / 4
    while True:
        tree = tree_at(run, net, threshold)
        is_enough = goal.is_reached(tree) or tree.parameters > goal.budget
        if is_enough or threshold < _LEAST_THRESHOLD or run.is_late:
            return tree, threshold
        threshold /= min(max((tree.error / goal.tol) ** 4, 2), 4)


def tree_at(run: Run, net: Network, threshold: float) -> Candidate:
    """The best tree over a network's legs that keeps squared singular values above a threshold."""
    target, whole = run.task.target, seeds.dense(net)
    assert target.data.dense is not None
    arrays = {name: target.data.dense.reshape(shape) for name, shape in whole.inputs.items()}
    tree = tidied(_split_up(run, Candidate(whole, arrays), threshold), run.task.frozen)
    tree = merged_where_free(tree, run.task.frozen)
    error = target.error(Tensor(tree.net, tree.arrays))
    return run.record(replace(tree, error=error, change="start from the best tree"))


def _split_up(run: Run, dense: Candidate, threshold: float) -> Candidate:
    """While the core is too large to try all its cuts, split off the pairs that compress best."""
    (core,) = dense.arrays
    model = dense
    while not run.is_late:
        indices = model.net.node_by_name[core].indices
        spectra = Spectra(model.unfolded(core, [[index] for index in indices]), threshold**0.5)
        size = model.arrays[core].size
        is_small = 2 ** len(indices) / 4 * cut_cost(size, int(size**0.5 / 2)) <= _MOST_EFFORT
        is_last = len(indices) <= 3 or (len(indices) <= _MOST_AXES and is_small)
        subsets = _tree_cuts(spectra, threshold) if is_last else _leaf_cuts(run, spectra, threshold)
        run.spent += spectra.work
        # Each subset that is split off leaves an edge on the core to stand for it.
        stand_ins = {1 << axis: index for axis, index in enumerate(indices)}
        for subset, rank in subsets:
            moved = [stand_ins.pop(part) for part in list(stand_ins) if part & subset]
            side = size_of(model.net, moved)
            size = model.arrays[core].size
            model = carry.split_node(model, core, moved, min(rank, side, size // side))
            stand_ins[subset] = model.net.indices[-1].name
            run.spent += 3 * cut_cost(size, min(side, size // side))
        if is_last:
            break
    return model


def _leaf_cuts(run: Run, spectra: Spectra, threshold: float) -> list[tuple[int, int]]:
    """Pairs of axes that share none, with their ranks: the best, and those nearly as good."""
    count = spectra.order
    pairs = [1 << first | 1 << second for first, second in itertools.combinations(range(count), 2)]
    ranks = {pair: spectra.rank_above(pair, threshold) for pair in pairs if not run.is_late}

    def kept_share(pair: int) -> tuple[float, float]:
        # Among pairs that keep their full rank, the one that is nearest to losing some.
        return ranks[pair] / spectra.size(pair), spectra.tails(pair)[ranks[pair] - 1]

    chosen: list[int] = []
    for pair in sorted(ranks, key=kept_share):
        is_good = not chosen or kept_share(pair)[0] <= min(0.5, 1.5 * kept_share(chosen[0])[0])
        if is_good and not pair & sum(chosen) and count - len(chosen) > 3:
            chosen.append(pair)
    return [(pair, ranks[pair]) for pair in chosen]


def _tree_cuts(spectra: Spectra, threshold: float) -> list[tuple[int, int]]:
    """The subsets of axes below each edge of the best tree, leaves first, with their ranks."""
    everything = (1 << spectra.order) - 1
    ranks = [1] + [spectra.rank_above(s, threshold) for s in range(1, everything)] + [1]
    sizes = [spectra.size(subset) for subset in range(everything + 1)]
    # For each subset: the parameters of its best subtree, and the subsets below that one's edges.
    best: list[tuple[int, list[int]]] = []
    for subset, rank in enumerate(ranks):
        options: list[tuple[int, list[int]]] = [(sizes[subset] * rank, [])]
        for part, rest in _two_parts(subset):
            (part_cost, below_part), (rest_cost, below_rest) = best[part], best[rest]
            on_the_node = part_cost + ranks[part] * sizes[rest] * rank
            options.append((on_the_node, [*below_part, part]))
            if part < rest:
                both = part_cost + rest_cost + ranks[part] * ranks[rest] * rank
                options.append((both, [*below_part, part, *below_rest, rest]))
        best.append(min(options, key=lambda option: option[0]))
    return [(subset, ranks[subset]) for subset in best[everything][1]]


def _two_parts(subset: int) -> Iterator[tuple[int, int]]:
    part = (subset - 1) & subset
    while part:
        yield part, subset ^ part
        part = (part - 1) & subset
