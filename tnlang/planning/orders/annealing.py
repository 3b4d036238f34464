"""Improving a tree by simulated annealing, with (ab)c to (ac)b as the one move.

A set of labels is an integer in which each label has a run of bits as long as the logarithm of
its size. So a move costs a few bitwise operations, and a size is a count of bits.
"""

from __future__ import annotations

import heapq
import math
import random
from collections.abc import Iterator

from tnlang.planning.orders.trials import Trial, pass_work
from tnlang.planning.tree import Tree, order_of

_MOST_PRODUCTS = 3000
_MOST_BITS = 4000
# Multiply-adds for each element written. Small networks spend more of their time moving data.
_WRITE_COST, _SMALL_WRITE_COST = 6, 32
_SMALL_FLOPS = 2**24  # in all
_MOVE_WORK = 330
_BIT_WORK = 0.2
_LARGEST_LOG = 900  # keeps costs within the range of floats
_TEMPERATURES = 32
_HOTTEST, _COLDEST = 3.0, 0.12
_SPARE_DRAWS = 128


def anneal(trial: Trial, tree: Tree, work: float, rng: random.Random) -> None:
    """Build the best variant of `tree` met in so much work, by flops and elements written."""
    count, total = len(tree.contraction.operands), len(tree.labels)
    products = sorted(_costliest_products(tree))
    left, right, parent = [0] * total, [0] * total, [-1] * total
    for product in products:
        left[product], right[product] = a, b = tree.pairs[product - count]
        parent[a] = parent[b] = product
    movable = [product for product in products if parent[product] >= 0]
    masks, sizes = _encode(tree, [t for p in products for t in (p, left[p], right[p])])
    write_cost = _SMALL_WRITE_COST if sum(tree.flops) < _SMALL_FLOPS else _WRITE_COST
    writes = [write_cost * size for size in sizes]
    flops, written = [0.0] * total, [0.0] * total
    for product in products:
        flops[product] = sizes[(masks[left[product]] | masks[right[product]]).bit_count()]
        written[product] = writes[masks[product].bit_count()]
    trial.spend(pass_work(tree))

    sweep_work = (len(movable) + 8) * (_MOVE_WORK + _BIT_WORK * len(sizes))
    sweeps = max(1, int(work / sweep_work))
    # A short run cannot rebuild what much heat would melt.
    hottest = min(max(math.sqrt(sweeps) / 16, _COLDEST), _HOTTEST)
    steps = min(_TEMPERATURES, -(-sweeps // 4))
    least, best = math.inf, dict(enumerate(tree.pairs, count))
    for step in range(1, steps + 1):
        coldness = 1 / hottest + (1 / _COLDEST - 1 / hottest) * (step / steps) ** 2
        # A move stands if it multiplies the cost of its two products by less than a draw.
        draws = [(1 - rng.random()) ** (-1 / coldness) for _ in range(len(movable) + _SPARE_DRAWS)]
        for _ in range(sweeps // steps):
            for low, draw in zip(movable, draws[int(rng.random() * _SPARE_DRAWS) :], strict=False):
                high, a, b = parent[low], left[low], right[low]
                c = left[high] + right[high] - low
                joined = masks[a] | masks[c]
                kept = joined & (masks[b] | masks[high])
                first, write = sizes[joined.bit_count()], writes[kept.bit_count()]
                second = sizes[(kept | masks[b]).bit_count()]
                if first + write + second <= draw * (flops[low] + written[low] + flops[high]):
                    masks[low], written[low] = kept, write
                    flops[low], flops[high] = first, second
                    left[low], right[low], parent[c] = c, a, low
                    left[high], right[high], parent[b] = b, low, high
                else:  # the other factor stays next time
                    left[low], right[low] = b, a
            trial.spend(sweep_work)
        if (cost := math.fsum([flops[p] + written[p] for p in products])) < least:
            least = cost
            best.update({product: (left[product], right[product]) for product in products})
    for pair in order_of({product: (min(x), max(x)) for product, x in best.items()}, count):
        trial.multiply(*pair)


def _costliest_products(tree: Tree) -> Iterator[int]:
    """Those to move: as many as keep sweeps, and the integers for their labels, short."""
    count, extents = len(tree.contraction.operands), tree.contraction.sizes
    seen: set[int] = set()
    bits = 0.0
    for number in heapq.nlargest(_MOST_PRODUCTS, range(count - 1), key=tree.flops.__getitem__):
        new = (tree.labels[count + number] | tree.summed[number]) - seen
        seen |= new
        bits += sum([math.log2(extents[label]) for label in new])
        if bits > _MOST_BITS:
            return
        yield count + number


def _encode(tree: Tree, tensors: list[int]) -> tuple[list[int], list[float]]:
    """These tensors' labels as bits, and the size that each count of bits stands for."""
    labels = sorted(set().union(*[tree.labels[tensor] for tensor in tensors]))
    logs = [math.log2(tree.contraction.sizes[label]) for label in labels]
    # The longest unit that measures every logarithm to within an eighth keeps integers short.
    unit = min(logs, default=1)
    while any(abs(math.remainder(log, unit)) > 0.125 for log in set(logs)):
        unit /= 2
    runs, length = {}, 0
    for label, log in zip(labels, logs, strict=True):
        runs[label] = (1 << round(log / unit)) - 1 << length
        length += round(log / unit)
    masks = [0] * len(tree.labels)
    for tensor in set(tensors):
        masks[tensor] = sum(map(runs.__getitem__, tree.labels[tensor]))
    return masks, [2 ** min(bits * unit, _LARGEST_LOG) for bits in range(length + 1)]
