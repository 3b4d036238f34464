"""The best order for a few operands, by dynamic programming over their subsets."""

from __future__ import annotations

from collections.abc import Iterator

from tnlang.planning.tree import Order, Tree

_SPLIT_WORK = 130
_SUBSET_WORK = 1500


def exhaustive_work(count: int) -> float:
    return _SPLIT_WORK * 3**count / 2 + _SUBSET_WORK * 2**count


def best_orders(tree: Tree, write_cost: int) -> Iterator[Order]:
    """The best order for each choice of the last product, the cheapest first.

    The cost is the flops plus `write_cost` for each element written. Outer products are allowed.
    """
    # Sets of operands, and sets of labels, are the bits of integers.
    touched = [0]
    for labels in tree.labels:
        own = sum([1 << label for label in labels])
        touched += [mask | own for mask in touched]
    output = sum([1 << label for label in tree.contraction.output])
    kept = [inner & (outer | output) for inner, outer in zip(touched, touched[::-1], strict=True)]
    size_of = _Sizes(tree.contraction.sizes)
    sizes = [size_of[mask] for mask in kept]
    costs, splits, everything = [0] * len(kept), [0] * len(kept), len(kept) - 1
    last_products = []
    for subset in range(3, everything + 1):
        right = others = subset & (subset - 1)  # the first operand stays on the left
        least = 0
        while right:
            left = subset ^ right
            cost = costs[left] + costs[right]
            if cost < least or not least or subset == everything:
                cost += sizes[left] * sizes[right] // size_of[kept[left] & kept[right]]
                if subset == everything:
                    last_products.append((cost, -right))
                elif cost < least or not least:
                    least, splits[subset] = cost, right
            right = (right - 1) & others
        if others:
            costs[subset] = least + write_cost * sizes[subset]
    for _, split in sorted(last_products):
        splits[everything] = -split
        yield _order(splits, len(tree.labels))


def _order(splits: list[int], count: int) -> Order:
    subsets = [len(splits) - 1]
    for subset in subsets:
        if right := splits[subset]:
            subsets += [right, subset ^ right]
    numbers = {1 << operand: operand for operand in range(count)}
    pairs = []
    for subset in reversed(subsets):
        if right := splits[subset]:
            pairs.append((numbers[subset ^ right], numbers[right]))
            numbers[subset] = len(numbers)
    return tuple(pairs)


class _Sizes(dict[int, int]):
    """The size of each set of labels, worked out when first asked for."""

    def __init__(self, extents: tuple[int, ...]) -> None:
        self._extents = extents

    def __missing__(self, mask: int) -> int:
        size, rest = 1, mask
        while rest:
            label = rest.bit_length() - 1
            size *= self._extents[label]
            rest ^= 1 << label
        self[mask] = size
        return size
