"""Choosing labels to cut into chunks: to fit a memory limit, or to stay in cache."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tnlang.planning import costs
from tnlang.planning.contraction import Contraction
from tnlang.planning.tree import Order, Tree

Floats = NDArray[np.float64]

_MOST_CANDIDATES = 64


def chunk_size(size: int, most: int) -> int:
    """The size of equal chunks of at most `most`; a divisor if one is near, to need no padding."""
    fewest = -(-size // most)
    for count in range(fewest, min(size, fewest + min(fewest // 2, 1000)) + 1):
        if size % count == 0:
            return size // count
    return -(-size // fewest)


def finer_cuts(whole: Contraction, piece: Tree) -> Iterator[tuple[tuple[int, ...], float]]:
    """The piece's sizes and then ever smaller ones, each with log2 of the largest product.

    Each cut halves the label that shrinks the large tensors most for the work that it repeats.
    """
    sizes, count = list(piece.contraction.sizes), len(whole.operands)
    logs = np.array([math.log2(size) for size in sizes])
    tensors = _Groups([*map(set, piece.contraction.operands), *piece.labels[count:]])
    products = _Groups([piece.labels[left] | piece.labels[right] for left, right in piece.pairs])

    def merit(label: int) -> tuple[float, int]:
        ratio = sizes[label] / halved[label]
        gain = -math.log(1 - (1 - ratio**-2) * shrunk[label])
        loss = math.log(1 + (ratio - 1) * (1 - spared[label]))
        return gain / (loss + 0.02 * math.log(ratio)), sizes[label]

    while True:
        log_sizes = tensors.log_sizes(logs)
        yield tuple(sizes), log_sizes[count:].max(initial=0)
        # Squared sizes let the largest tensors lead, while the next largest still count.
        weights = 2 * log_sizes
        weights[:count] -= 2  # operands take no memory of the plan's, unless they are cut or drawn
        shrunk = tensors.share_by_label(weights, len(logs)) * (logs > 0)
        spared = products.share_by_label(products.log_sizes(logs), len(logs))
        likely = np.argsort(shrunk / (spared - 1.02), kind="stable")[:_MOST_CANDIDATES]
        halved = {
            label: chunk_size(whole.sizes[label], -(-sizes[label] // 2))
            for label in sorted(likely[shrunk[likely] > 0].tolist())
        }
        if not halved:
            return
        best = max(halved, key=merit)
        sizes[best], logs[best] = halved[best], math.log2(halved[best])


class _Groups:
    """Sets of labels, as two arrays that pair each label with its set."""

    def __init__(self, groups: list[set[int]]) -> None:
        self.count = len(groups)
        self.labels = np.fromiter(chain.from_iterable(groups), np.intp)
        self.owners = np.repeat(np.arange(self.count), np.fromiter(map(len, groups), np.intp))

    def log_sizes(self, logs: Floats) -> Floats:
        return np.bincount(self.owners, logs[self.labels], self.count).astype(float)

    def share_by_label(self, log_weights: Floats, labels: int) -> Floats:
        """For each label, the share of the total weight in the groups that hold it."""
        weights = np.exp2(np.maximum(log_weights - log_weights.max(initial=0), -200))
        shares = np.bincount(self.labels, weights[self.owners], labels) / (weights.sum() or 1)
        return shares.round(12)  # so that ties fall alike on every machine


def cache_blockings(contraction: Contraction, order: Order) -> Iterator[tuple[int, ...]]:
    """Chunk sizes that cut one label, so that a block passes through all the steps in cache."""
    tree = Tree(contraction, order)
    large = [
        (tree.sizes[product], tree.labels[product])
        for product, _, _ in tree.products()
        if tree.sizes[product] > costs.CACHED_ELEMENTS and not tree.static[product]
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
