"""Choosing labels to cut into chunks: to fit a memory limit, or to stay in cache."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from tnlang.planning import costs
from tnlang.planning.contraction import Contraction
from tnlang.planning.tree import Order, Tree

_CANDIDATE_TENSORS = 8


def chunk_size(size: int, most: int) -> int:
    """The size of equal chunks of at most `most`; a divisor if one is near, to need no padding."""
    fewest = -(-size // most)
    for count in range(fewest, min(size, fewest + min(fewest // 2, 1000)) + 1):
        if size % count == 0:
            return size // count
    return -(-size // fewest)


def ever_finer(contraction: Contraction, order: Order) -> Iterator[tuple[tuple[int, ...], float]]:
    """Chunk sizes, each halving one more label, with the size of the largest intermediate.

    Each cut is the one that shrinks the large tensors most for the work that it repeats.
    """
    tree = Tree(contraction, order)
    tensors = [set(layout) for layout in contraction.operands] + tree.labels[
        len(contraction.operands) :
    ]
    products = [tree.labels[left] | tree.labels[right] for left, right in order] or tensors
    sizes = list(contraction.sizes)
    log_size = np.array([math.log(contraction.size(labels)) for labels in tensors])
    log_work = np.array([math.log(contraction.size(labels)) for labels in products])
    while True:
        largest = np.argsort(-log_size, kind="stable")[:_CANDIDATE_TENSORS]
        labels = sorted({label for n in largest for label in tensors[n] if sizes[label] > 1})
        if not labels:
            return
        # Squares let the largest tensors lead, while the next largest still count.
        weight = np.exp(2 * (log_size - log_size.max()))
        work = np.exp(log_work - log_work.max())
        options = []
        for label in labels:
            chunk = chunk_size(contraction.sizes[label], -(-sizes[label] // 2))
            ratio = sizes[label] / chunk
            shrunk = np.array([label in held for held in tensors])
            repeated = np.array([label not in held for held in products])
            gain = -math.log(1 - (1 - ratio**-2) * weight[shrunk].sum() / weight.sum() + 1e-12)
            loss = math.log(1 + (ratio - 1) * work[repeated].sum() / work.sum())
            price = loss + 0.02 * math.log(ratio)
            options.append((gain / price, sizes[label], label, chunk, shrunk, repeated))
        *_, label, chunk, shrunk, repeated = max(options, key=lambda option: option[:3])
        log_size[shrunk] -= math.log(sizes[label] / chunk)
        log_work[repeated] += math.log(sizes[label] / chunk)
        sizes[label] = chunk
        yield tuple(sizes), math.exp(min(log_size[len(contraction.operands) :].max(initial=0), 700))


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
