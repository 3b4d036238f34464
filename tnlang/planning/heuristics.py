"""Orders that greedy search tends to miss: sweeps along chains and lattices, and elimination."""

from __future__ import annotations

import heapq
import random
from collections.abc import Iterable

from tnlang.planning.contraction import Contraction
from tnlang.planning.tree import Order, Tree

_MOST_HOLDERS = 16  # a label on more tensors is a batch index, and makes no neighbours
_WIDEST_ELIMINATION = 48


def _tensors_by_label(tree: Tree) -> list[set[int]]:
    holders: list[set[int]] = [set() for _ in tree.contraction.sizes]
    for tensor, labels in enumerate(tree.labels):
        for label in labels:
            holders[label].add(tensor)
    return holders


def multiply_smallest_first(tree: Tree, tensors: Iterable[int]) -> int:
    heap = sorted((tree.size(tensor), tensor) for tensor in tensors)
    while len(heap) > 1:
        product = tree.multiply(heapq.heappop(heap)[1], heapq.heappop(heap)[1])
        heapq.heappush(heap, (tree.size(product), product))
    return heap[0][1]


def sweep(contraction: Contraction, start: int) -> Order:
    """Grow one tensor from `start`, always by the neighbour that leaves it the fewest labels."""
    tree = Tree(contraction)
    holders = [held if len(held) <= _MOST_HOLDERS else set() for held in _tensors_by_label(tree)]
    for label in contraction.output:
        holders[label] = set()
    count = len(contraction.operands)
    waiting = dict.fromkeys([*range(start, count), *range(start)])
    seen: dict[int, int] = {}  # when each tensor first became a neighbour

    def rank(front: int, tensor: int) -> tuple[bool, int, int, int, int]:
        # Counting labels before sizes keeps the two rails of a ladder in step.
        kept = tree.kept_by(front, tensor)
        only_adds = kept >= tree.labels[tensor] and kept != tree.labels[front]
        age = seen.setdefault(tensor, len(tree.pairs))
        return only_adds, len(kept), contraction.size(kept), age, tensor

    pieces = []
    while waiting:
        front = next(iter(waiting))
        del waiting[front]
        while near := {t for x in tree.labels[front] for t in holders[x] if t in waiting}:
            *_, nearest = min(rank(front, tensor) for tensor in near)
            del waiting[nearest]
            front = tree.multiply(front, nearest)
        pieces.append(front)
    multiply_smallest_first(tree, pieces)
    return tuple(tree.pairs)


def elimination(contraction: Contraction, rng: random.Random) -> Order | None:
    """Sum one label at a time, the one that joins the fewest strangers first (min-fill).

    Gives up, with None, on networks so tangled that no order could run.
    """
    tree = Tree(contraction)
    holders = _tensors_by_label(tree)
    near: list[set[int]] = [set() for _ in contraction.sizes]
    for labels in tree.labels:
        for label in labels:
            near[label] |= labels - {label}

    def rank(label: int) -> tuple[float, int, float, int]:
        around = near[label]
        if len(around) > _WIDEST_ELIMINATION:
            return float("inf"), 0, 0, label
        strangers = sum([len(around - near[other]) - 1 for other in around])
        return strangers, contraction.size(around), rng.random(), label

    output = set(contraction.output)
    ranks = {x: rank(x) for x, held in enumerate(holders) if held and x not in output}
    heap = sorted(ranks.values())
    unused = set(range(len(contraction.operands)))
    while heap:
        entry = heapq.heappop(heap)
        label = entry[-1]
        if ranks.get(label) != entry:
            continue
        if entry[0] == float("inf"):
            return None
        del ranks[label]
        if bucket := holders[label] & unused:
            product = multiply_smallest_first(tree, bucket)
            unused -= bucket
            unused.add(product)
            for other in tree.labels[product]:
                holders[other].add(product)
        around = near[label]
        for other in around:
            near[other] |= around
            near[other] -= {other, label}
        # Joining strangers also changes the count for whatever neighbours both of them.
        affected = around.union(*[near[other] for other in around if entry[0] and other in ranks])
        for other in sorted(affected):
            if other in ranks and (other in around or len(near[other] & around) > 1):
                ranks[other] = rank(other)
                heapq.heappush(heap, ranks[other])
    multiply_smallest_first(tree, unused)
    return tuple(tree.pairs)
