"""Orders that sum one label at a time, which suits hyperedges."""

from __future__ import annotations

import heapq
import math
import random
from collections.abc import Sequence

from tnlang.planning.orders.trials import GaveUp, Trial

_MOST_NEIGHBOURS = 64  # summing a label with more makes a tensor that no machine holds
_RANKING_WORK = 1500  # for each label ranked
_NEIGHBOUR_WORK = 100
_PAIR_WORK = 12


def neighbours_of_labels(tree: Trial) -> list[set[int]]:
    """For each label, those that share an operand with it."""
    near: list[set[int]] = [set() for _ in tree.contraction.sizes]
    for labels in tree.labels:
        tree.spend(_RANKING_WORK + _PAIR_WORK * len(labels) ** 2)
        for label in labels:
            near[label] |= labels
    for label, around in enumerate(near):
        around.discard(label)
    return near


def eliminate(tree: Trial, rng: random.Random, stages: Sequence[int] = ()) -> None:
    """Sum the label that joins the fewest strangers first (min-fill), stage by stage if given."""
    contraction = tree.contraction
    holders, near = tree.operands_by_label(), neighbours_of_labels(tree)

    def rank(label: int) -> tuple[float, int, int, float, int]:
        around = near[label]
        if len(around) > _MOST_NEIGHBOURS:
            return math.inf, 0, 0, 0, label
        tree.spend(_RANKING_WORK + len(around) * (_NEIGHBOUR_WORK + _PAIR_WORK * len(around)))
        strangers = sum([len(around - near[other]) - 1 for other in around])
        stage = stages[label] if stages and strangers else -math.inf
        return stage, strangers, contraction.size(around), rng.random(), label

    output = set(contraction.output)
    ranks = {x: rank(x) for x, held in enumerate(holders) if held and x not in output}
    heap = sorted(ranks.values())
    unused = set(range(len(contraction.operands)))
    while heap:
        entry = heapq.heappop(heap)
        stage, strangers, _, _, label = entry
        if ranks.get(label) != entry:
            continue
        if stage == math.inf:
            raise GaveUp
        del ranks[label]
        if bucket := holders[label] & unused:
            product = tree.multiply_smallest_first(bucket)
            unused -= bucket
            unused.add(product)
            for other in tree.labels[product]:
                holders[other].add(product)
        around = near[label]
        for other in around:
            near[other] |= around
            near[other] -= {other, label}
        # Joining strangers also changes the count for whatever neighbours both of them.
        beyond = [near[x] for x in around if strangers and len(near[x]) <= _MOST_NEIGHBOURS]
        affected = around.union(*beyond)
        tree.spend(len(affected) * (_NEIGHBOUR_WORK + _PAIR_WORK * len(around)))
        for other in sorted(affected):
            if other in ranks and (other in around or len(near[other] & around) > 1):
                ranks[other] = rank(other)
                heapq.heappush(heap, ranks[other])
    tree.multiply_smallest_first(unused)
