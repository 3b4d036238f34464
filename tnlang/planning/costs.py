"""The time model: nanoseconds that NumPy and OpenBLAS take on one recent core, in float64.

Plans depend only on these fixed figures, never on a clock, so they repeat.
"""

from __future__ import annotations

from tnlang.planning.contraction import Contraction, Layout
from tnlang.planning.steps import Step, fuse_runs
from tnlang.planning.tree import Tree

DOT_CALL = 200.0
MATMUL_CALL = 700.0
COPY_CALL = 330.0
MULTIPLY_ADD = 0.018
# Work on static operands is done once, so it counts for this much of a call.
STATIC_SHARE = 0.01
CACHED_ELEMENTS = 2**15  # a few tensors of this size fit the second-level cache
UNPACKED_PRODUCT = 10**6  # up to this many multiply-adds, BLAS does not repack its operands
_INNER_LOOP = 3.2
_LARGEST = 10**100  # keeps absurd sizes within the range of floats
MOST_GATHER_INDICES = 2**16


def traffic_time(elements: int) -> float:
    """One pass over a tensor that has left the cache."""
    if elements <= CACHED_ELEMENTS:
        return 0.0
    return min(elements, _LARGEST) * (0.05 if elements <= 2**20 else 0.12)


def matrix_time(m: int, k: int, n: int, crossed: bool = False) -> float:
    """One (m x k)(k x n) product; `crossed` when k runs fastest in both operands."""
    if m * n * k > _LARGEST:
        return float(_LARGEST)
    if m == n == 1:
        return 6 + 0.08 * k
    if m == 1 or n == 1:
        return 20 + 0.08 * m * n * k + (m * n if crossed else 0.05 * m * n)
    if m * n * k <= UNPACKED_PRODUCT and not crossed:
        return 18 + MULTIPLY_ADD * m * k * (n + -n % 8) + 0.03 * (m * k + k * n + m * n) + 0.3 * m
    packing = 0.2 * m * k + 0.12 * k * n + 0.1 * m * n
    return 40 + MULTIPLY_ADD * (m + -m % 4) * k * (n + -n % 4) + packing + 1.5 * m


def matmul_time(loops: int, m: int, k: int, n: int, crossed: bool) -> float:
    call = DOT_CALL if loops == 1 else MATMUL_CALL
    return call + min(loops, _LARGEST) * matrix_time(m, k, n, crossed)


def copy_times(contraction: Contraction, source: Layout, result: Layout) -> tuple[float, float]:
    """A permutation's time as a strided copy, and as a gather through stored indices."""
    elements = min(contraction.size(result), _LARGEST)
    runs = fuse_runs(result, [source])
    if len(runs) < 2:
        return COPY_CALL + 0.1 * elements, float("inf")
    run = min(contraction.size(runs[-1]), _LARGEST)
    strided = result[-1] != source[-1]
    fixed = COPY_CALL + traffic_time(elements) * (5 if strided else 2)
    copy = fixed + elements * (_INNER_LOOP / run + (0.4 if strided else 0.08))
    piece = 1 if strided else run
    outer = contraction.size(runs[0]) if result[0] == source[0] else 1
    if piece > 4 or contraction.size(result) > MOST_GATHER_INDICES * piece * outer:
        return copy, float("inf")
    return copy, fixed + elements * ((0.55 if piece != 3 else 2.5) / piece + 0.05)


def entrywise_time(contraction: Contraction, operands: list[Layout], result: Layout) -> float:
    """A product or sum that does not go to BLAS."""
    largest = max([result, *operands], key=contraction.size)
    labels = tuple(dict.fromkeys([x for layout in (*operands, result) for x in layout]))
    entries = min(contraction.size(labels), _LARGEST)
    runs = fuse_runs(largest, [*operands, result])
    run = min(contraction.size(runs[-1]), _LARGEST) if runs else 1
    aligned = all(
        layout[-1] == largest[-1] for layout in (*operands, result) if set(largest[-1:]) & {*layout}
    )
    traffic = sum(traffic_time(contraction.size(layout)) for layout in (*operands, result))
    if len(labels) == len(result) and len(runs) <= 1:
        return DOT_CALL + 0.1 * entries + traffic
    call = MATMUL_CALL if len(labels) == len(result) else 2 * MATMUL_CALL
    return call + entries * ((0.25 if aligned else 0.7) + min(2, 5 / run)) + traffic


def step_time(contraction: Contraction, step: Step) -> float:
    layouts = [operand.layout for operand in step.operands]
    result, size = step.result.layout, contraction.size
    if step.matrices is None:
        if len(layouts) == 1 and len(layouts[0]) == len(result):
            return min(copy_times(contraction, layouts[0], result))
        return entrywise_time(contraction, layouts, result)
    m, k, n = map(size, step.matrices)
    crossed = all(layout[-1:] == step.matrices.inner[-1:] for layout in layouts)
    traffic = sum(traffic_time(size(layout)) for layout in (*layouts, result))
    return matmul_time(size(result) // (m * n), m, k, n, crossed) + traffic


def tree_time(tree: Tree) -> float:
    """A tree's likely time, before its layouts are chosen."""
    size, labels = tree.contraction.size, tree.labels
    sizes = [min(size(held), _LARGEST) for held in labels]
    total = 0.0
    for product, (left, right), summed in tree.products():
        time = traffic_time(sizes[left]) + traffic_time(sizes[right]) + traffic_time(sizes[product])
        if summed:
            shared = min(size(labels[left] & labels[right]), _LARGEST)
            k = min(size(summed), _LARGEST)
            m, n = sorted((sizes[left] // shared, sizes[right] // shared))
            time += matmul_time(shared // k, m, k, n, False)
            for factor in (left, right):  # the more labels, the likelier a permutation
                if not tree.static[factor] and len(labels[factor]) > 2:
                    time += min(0.25, 0.02 * len(labels[factor])) * sizes[factor]
        else:
            time += MATMUL_CALL + 0.4 * sizes[product]
        if tree.static[product]:
            time *= STATIC_SHARE
        total += time
    return total
