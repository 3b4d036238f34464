"""A contraction tree, built one pair at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

from tnlang.errors import LimitError
from tnlang.planning.contraction import Contraction

# Pairs of tensors to multiply. Operands count from 0, and each product takes the next number.
Order = tuple[tuple[int, int], ...]

_MOST_LABELS = 1024  # past this, not even a float holds a tensor's size
_MOST_LABELS_GAINED = 1_500_000  # by all the products together, over the operands


class Tree:
    """The labels that each operand and product keeps, and those that each product sums."""

    def __init__(self, contraction: Contraction, order: Iterable[tuple[int, int]] = ()) -> None:
        self.contraction = contraction
        self.pairs: list[tuple[int, int]] = []
        self.summed: list[set[int]] = []
        self.flops: list[int] = []  # of each pair
        self.labels_held = 0  # by all the products; later work grows with this
        holders, labels, sizes, static = _leaves(contraction)
        # How many unmultiplied tensors hold each label, with the output as one more.
        self.holders, self.labels = list(holders), list(labels)
        self.sizes, self.static = list(sizes), list(static)
        self._most_labels_held = sum(holders) + _MOST_LABELS_GAINED
        for left, right in order:
            self.multiply(left, right)

    def size_of_product(self, left: int, right: int) -> int:
        """The size that the product of two tensors would have."""
        extents, holders, shrink = self.contraction.sizes, self.holders, 1
        for label in self.labels[left] & self.labels[right]:
            shrink *= extents[label] if holders[label] > 2 else extents[label] ** 2
        return self.sizes[left] * self.sizes[right] // shrink

    def multiply(self, left: int, right: int) -> int:
        labels, holders, extents = self.labels, self.holders, self.contraction.sizes
        kept = labels[left] ^ labels[right]
        summed: set[int] = set()
        shared = inner = 1
        for label in labels[left] & labels[right]:
            shared *= extents[label]
            holders[label] -= 1
            if holders[label] > 1:
                kept.add(label)
            else:
                summed.add(label)
                inner *= extents[label]
        self.labels_held += len(kept)
        if len(kept) > _MOST_LABELS or self.labels_held > self._most_labels_held:
            raise LimitError(
                f"the order is too wide to plan: an intermediate may have {_MOST_LABELS:,} "
                f"indices, and all of them together {self._most_labels_held:,}"
            )
        flops = self.sizes[left] * self.sizes[right] // shared
        self.pairs.append((left, right))
        self.summed.append(summed)
        self.flops.append(flops)
        self.sizes.append(flops // inner)
        self.static.append(self.static[left] and self.static[right])
        labels.append(kept)
        return len(labels) - 1

    def stays_small(self) -> bool:
        """Whether no product outgrows the operands, which leaves little for a search to gain."""
        return max(self.sizes) == max(self.sizes[: len(self.contraction.operands)])

    def products(self) -> Iterable[tuple[int, tuple[int, int], set[int]]]:
        """Each product's number, its two factors and the labels that it sums."""
        numbers = range(len(self.contraction.operands), len(self.labels))
        return zip(numbers, self.pairs, self.summed, strict=True)


@lru_cache(maxsize=2)  # a search builds many trees over one contraction
def _leaves(contraction: Contraction) -> tuple[list[int], list[set[int]], list[int], list[bool]]:
    holders = [0] * len(contraction.sizes)
    distinct = list(map(set, contraction.operands))
    if (widest := max(map(len, distinct))) > _MOST_LABELS:
        raise LimitError(f"a node has {widest:,} indices, and so more entries than any array")
    for labels in (*distinct, contraction.output):
        for label in labels:
            holders[label] += 1
    if 1 in holders:  # a label on one operand alone is summed before any product
        distinct = [{x for x in labels if holders[x] > 1} for labels in distinct]
    static = list(map(contraction.static.__contains__, range(len(distinct))))
    return holders, distinct, list(map(contraction.size, distinct)), static


def depth_first(tree: Tree) -> Order:
    """The tree's order, with the branch that needs more memory finished first at each fork."""
    count = len(tree.contraction.operands)
    held, peak = [0] * count + tree.sizes[count:], [0] * count
    forks = {}
    for product, (first, second), _ in tree.products():
        if held[second] - peak[second] < held[first] - peak[first]:
            first, second = second, first
        forks[product] = first, second
        both = held[first] + held[second] + held[product]
        peak.append(max(peak[first], held[first] + peak[second], both))
    return order_of(forks, count)


def order_of(forks: dict[int, tuple[int, int]], count: int) -> Order:
    """The order that makes each product from its two factors, the first one's branch first.

    The root has the highest number; the other products may be numbered in any way.
    """
    visits, stack = [], [count + len(forks) - 1]
    while stack:
        if (tensor := stack.pop()) >= count:
            visits.append(tensor)
            stack += forks[tensor]
    visits.reverse()
    number = list(range(count + len(forks)))
    for new, old in enumerate(visits, count):
        number[old] = new
    return tuple([(number[left], number[right]) for left, right in map(forks.__getitem__, visits)])


def order_from_path(path: Iterable[Sequence[int]], count: int) -> Order:
    """Pairs from a path whose steps may also take one tensor, or more than two."""
    numbers = list(range(count))
    pairs: list[tuple[int, int]] = []
    for step in path:
        product, *rest = [numbers[tensor] for tensor in step]
        for other in rest:
            pairs.append((product, other))
            product = count + len(pairs) - 1
        numbers.append(product)
    return tuple(pairs)
