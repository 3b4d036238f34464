"""A tree that a heuristic is building, and that is dropped once it is too wide or too slow."""

from __future__ import annotations

import heapq
from collections.abc import Iterable

from tnlang.planning.budget import Meter
from tnlang.planning.contraction import Contraction
from tnlang.planning.tree import Tree

# The work of making a product and estimating its time, and what each of its labels adds.
_PRODUCT_WORK = 3000
_LABEL_WORK = 40


def pass_work(tree: Tree) -> float:
    """The work of building this tree, which is the unit for other passes over it."""
    return _PRODUCT_WORK * len(tree.pairs) + _LABEL_WORK * tree.labels_held


class GaveUp(Exception):
    """A trial will not come to a useful order."""


class Trial(Tree):
    def __init__(
        self, contraction: Contraction, meter: Meter, most_work: float, most_labels: int
    ) -> None:
        super().__init__(contraction)
        self._meter, self._most_work, self._most_labels = meter, most_work, most_labels

    def spend(self, work: float) -> None:
        self._meter.spend(work)
        if self._meter.spent > self._most_work:
            raise GaveUp

    def multiply(self, left: int, right: int) -> int:
        product = super().multiply(left, right)
        if len(self.labels[product]) > self._most_labels:
            raise GaveUp
        self.spend(_PRODUCT_WORK + _LABEL_WORK * len(self.labels[product]))
        return product

    def multiply_smallest_first(self, tensors: Iterable[int]) -> int:
        """Make one tensor of several. Those with the same labels meet before others of a size."""

        def entry(tensor: int) -> tuple[int, list[int], int]:
            return self.sizes[tensor], sorted(self.labels[tensor]), tensor

        heap = sorted(map(entry, tensors))
        while len(heap) > 1:
            product = self.multiply(heapq.heappop(heap)[-1], heapq.heappop(heap)[-1])
            heapq.heappush(heap, entry(product))
        return heap[0][-1]

    def operands_by_label(self) -> list[set[int]]:
        holders: list[set[int]] = [set() for _ in self.contraction.sizes]
        for tensor in range(len(self.contraction.operands)):
            for label in self.labels[tensor]:
                holders[label].add(tensor)
        return holders
