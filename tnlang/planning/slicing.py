"""Choosing labels to cut into chunks: to fit a memory limit, or to stay in cache."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from tnlang.planning import costs
from tnlang.planning.contraction import Contraction
from tnlang.planning.tree import Order, Tree


def chunk_size(size: int, most: int) -> int:
    """The size of equal chunks of at most `most`; a divisor if one is near, to need no padding."""
    fewest = -(-size // most)
    for count in range(fewest, min(size, fewest + min(fewest // 2, 1000)) + 1):
        if size % count == 0:
            return size // count
    return -(-size // fewest)


def cut_finer(whole: Contraction, piece: Tree) -> tuple[int, ...] | None:
    """Halve the chunks of the label that shrinks the large tensors most for the work it repeats."""
    sizes, size = piece.contraction.sizes, piece.contraction.size
    count = len(whole.operands)
    tensors = [*map(set, piece.contraction.operands), *piece.labels[count:]]
    # Operands take no memory of the plan's, unless they are cut or drawn.
    weights = [size(labels) ** 2 // (1 if n >= count else 4) for n, labels in enumerate(tensors)]
    products = [piece.labels[left] | piece.labels[right] for left, right in piece.pairs]
    work = [size(labels) for labels in products]
    # Squared sizes let the largest tensors lead, while the next largest still count.
    shrunk, spared = _share_by_label(tensors, weights), _share_by_label(products, work)

    def merit(label: int) -> tuple[float, int]:
        ratio = sizes[label] / halved[label]
        gain = -math.log(1 - (1 - ratio**-2) * shrunk[label])
        loss = math.log(1 + (ratio - 1) * (1 - spared.get(label, 0)))
        return gain / (loss + 0.02 * math.log(ratio)), sizes[label]

    halved = {x: chunk_size(whole.sizes[x], -(-sizes[x] // 2)) for x in sorted(shrunk)}
    if not halved:
        return None
    best = max(halved, key=merit)
    return (*sizes[:best], halved[best], *sizes[best + 1 :])


def _share_by_label(groups: list[set[int]], weights: list[int]) -> dict[int, float]:
    """For each label, the share of the total weight in the groups that hold it."""
    held: Counter[int] = Counter()
    for labels, weight in zip(groups, weights, strict=True):
        held.update(dict.fromkeys(labels, weight))
    total = sum(weights) or 1
    return {label: weight / total for label, weight in held.items()}


def cache_blockings(contraction: Contraction, order: Order) -> Iterator[tuple[int, ...]]:
    """Chunk sizes that cut one label, so that a block passes through all the steps in cache."""
    tree = Tree(contraction, order)
    large = [
        (tree.size(product), tree.labels[product])
        for product, _, _ in tree.products()
        if tree.size(product) > costs.CACHED_ELEMENTS and not tree.static[product]
    ]
    held: dict[int, int] = {}
    for size, labels in large:
        for label in labels:
            held[label] = held.get(label, 0) + size
    total = sum(size for size, _ in large)
    ranked = sorted(held, key=lambda x: (-held[x], -contraction.sizes[x], x))
    for label in ranked[:3]:
        if held[label] < 0.7 * total:
            return
        whole = contraction.sizes[label]
        largest = max(size for size, labels in large if label in labels)
        targets = (costs.CACHED_ELEMENTS, 8 * costs.CACHED_ELEMENTS)
        for most in dict.fromkeys(max(1, whole * target // largest) for target in targets):
            if most < whole:
                sizes = list(contraction.sizes)
                sizes[label] = chunk_size(whole, most)
                yield tuple(sizes)
