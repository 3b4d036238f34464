"""A contraction tree, built one pair at a time."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from tnlang.planning.contraction import Contraction, Layout

# Pairs of tensors to multiply. Operands count from 0, and each product takes the next number.
Order = tuple[tuple[int, int], ...]


class Tree:
    """The labels that each operand and product keeps, and those that each product sums."""

    def __init__(self, contraction: Contraction, order: Iterable[tuple[int, int]] = ()) -> None:
        self.contraction = contraction
        self.pairs: list[tuple[int, int]] = []
        self.summed: list[set[int]] = []
        holders, labels = _leaves(contraction.operands, contraction.output, len(contraction.sizes))
        # How many unmultiplied tensors hold each label, with the output as one more.
        self.holders, self.labels = list(holders), list(labels)
        self.static = [n in contraction.static for n in range(len(labels))]
        for left, right in order:
            self.multiply(left, right)

    def kept_by(self, left: int, right: int) -> set[int]:
        """The labels that the product of two tensors would have."""
        a, b, holders = self.labels[left], self.labels[right], self.holders
        return (a ^ b) | {label for label in a & b if holders[label] > 2}

    def multiply(self, left: int, right: int) -> int:
        kept = self.labels[left] ^ self.labels[right]
        summed: set[int] = set()
        for label in self.labels[left] & self.labels[right]:
            self.holders[label] -= 1
            (kept if self.holders[label] > 1 else summed).add(label)
        self.pairs.append((left, right))
        self.summed.append(summed)
        self.labels.append(kept)
        self.static.append(self.static[left] and self.static[right])
        return len(self.labels) - 1

    def size(self, tensor: int) -> int:
        return self.contraction.size(self.labels[tensor])

    def products(self) -> Iterable[tuple[int, tuple[int, int], set[int]]]:
        """Each product's number, its two factors and the labels that it sums."""
        numbers = range(len(self.contraction.operands), len(self.labels))
        return zip(numbers, self.pairs, self.summed, strict=True)


@lru_cache(maxsize=4)  # a search builds many trees over one contraction
def _leaves(
    operands: tuple[Layout, ...], output: Layout, count: int
) -> tuple[list[int], list[set[int]]]:
    holders = [0] * count
    distinct = [set(operand) for operand in operands]
    for labels in (*distinct, output):
        for label in labels:
            holders[label] += 1
    # A label on one operand alone is summed before any product.
    return holders, [{x for x in labels if holders[x] > 1} for labels in distinct]


def depth_first(contraction: Contraction, order: Order) -> Order:
    """The same tree, with the branch that needs more memory finished first at each fork."""
    tree, count = Tree(contraction, order), len(contraction.operands)
    held, peak = [0] * count, [0] * count
    forks = {}
    for product, pair, _ in tree.products():
        first, second = forks[product] = sorted(pair, key=lambda t: held[t] - peak[t])
        held.append(tree.size(product))
        peak.append(
            max(peak[first], held[first] + peak[second], held[first] + held[second] + held[-1])
        )
    visits, stack = [], [len(held) - 1]
    while stack:
        tensor = stack.pop()
        if tensor in forks:
            visits.append(tensor)
            stack += forks[tensor]
    visits.reverse()
    number = {old: new for new, old in enumerate([*range(count), *visits])}
    return tuple([(number[forks[t][0]], number[forks[t][1]]) for t in visits])
