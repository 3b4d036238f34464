"""Orders made in one pass, by always taking the product that looks best."""

from __future__ import annotations

from heapq import heappop, heappush

from tnlang.planning.orders.trials import Trial

_RATING_WORK = 1200  # for each possible product
_MOST_PARTNERS = 3  # along one label, so that a crowded hyperedge costs no more than a chain
_MOST_HOLDERS = 16  # to a sweep, a label on more tensors is a batch index, and makes no neighbours


def greedy(tree: Trial, by_shrinkage: bool = False) -> None:
    """Make the smallest product, or else the one that frees the most memory, until one is left.

    The first rule walks along chains and ladders and up trees. The second suits a large operand
    among small ones. Ties go to the newest tensor, and then to the earliest.
    """
    count, output, sizes = len(tree.labels), set(tree.contraction.output), tree.sizes
    holders: list[list[int]] = [[] for _ in tree.contraction.sizes]
    waiting: set[int] = set()
    heap: list[tuple[int, int, int, int]] = []

    def add(tensor: int, age: int) -> None:
        partners = set()
        for label in tree.labels[tensor] - output:
            held, latest = holders[label], [tensor]
            while held and len(latest) <= _MOST_PARTNERS:
                if (other := held.pop()) in waiting:
                    latest.append(other)
                    partners.add(other)
            held += latest[::-1]
        for other in partners:
            score = tree.size_of_product(tensor, other)
            if by_shrinkage:
                score -= sizes[tensor] + sizes[other]
            heappush(heap, (score, age, other, tensor))
        waiting.add(tensor)
        tree.spend(_RATING_WORK * (1 + len(partners) + len(tree.labels[tensor]) // 4))

    for operand in range(count):
        add(operand, 0)
    while heap and len(waiting) > 1:
        _, _, left, right = heappop(heap)
        if left in waiting and right in waiting:
            waiting -= {left, right}
            product = tree.multiply(left, right)
            add(product, -product)
    tree.multiply_smallest_first(waiting)


def sweep(tree: Trial, start: int) -> None:
    """Grow one tensor from `start`, always by the neighbour that leaves it the fewest labels."""
    labels, count = tree.labels, len(tree.labels)
    holders = [held if len(held) <= _MOST_HOLDERS else set() for held in tree.operands_by_label()]
    for label in tree.contraction.output:
        holders[label] = set()
    waiting = set(range(count))

    def rank(tensor: int) -> tuple[bool, int, int, int, int]:
        # Counting labels before sizes keeps the two rails of a ladder in step.
        shared = labels[front] & labels[tensor]
        added = len(labels[tensor]) - len(shared)
        summed = len([label for label in shared if tree.holders[label] == 2])
        size = tree.size_of_product(front, tensor)
        return added > 0 and not summed, added - summed, size, near[tensor], tensor

    pieces = []
    for front in [*range(start, count), *range(start)]:
        if front not in waiting:
            continue
        near = {front: 0}  # the neighbours, and when each became one
        nearest = front
        while True:
            del near[nearest]
            waiting.remove(nearest)
            for label in labels[nearest]:
                for tensor in holders[label] & waiting:
                    near.setdefault(tensor, len(tree.pairs))
            tree.spend(_RATING_WORK * (1 + 0.7 * len(near)))
            if not near:
                break
            nearest = min(near, key=rank)
            front = tree.multiply(front, nearest)
        pieces.append(front)
    tree.multiply_smallest_first(pieces)
