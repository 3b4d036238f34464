"""The time model: nanoseconds that NumPy and OpenBLAS take on one recent core, in float64.

Plans depend only on these fixed figures, never on a clock, so they repeat.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby

from tnlang.planning.backend_costs import BackendCosts
from tnlang.planning.contraction import Contraction, Layout
from tnlang.planning.steps import Step, fuse_runs, run_of
from tnlang.planning.tree import Tree

DOT_CALL = 160.0
MATMUL_CALL = 620.0
COPY_CALL = 220.0
_SLICE_CALL = 3000.0
SLICED_CALL_OPERAND = 1200.0  # a sliced call converts and checks each operand by itself
_OTHER_LIBRARY_COPY = 3000.0
_MULTIPLY_ADD = 0.017
_WORK_PER_THREAD = 2**18  # multiply-adds
_THREAD_START = 70e3  # mostly data moving between the cores' caches
# Work on static operands is done once, so it counts for this much of a call.
STATIC_SHARE = 0.01
_MOST_STORED = 2**26  # elements
CACHED_ELEMENTS = 2**15  # a few tensors of this size fit the second-level cache
_LARGEST_UNPACKED = 10**6  # up to this many multiply-adds, BLAS does not repack its operands
_FIRST_CACHE = 2**12  # elements
_INNER_LOOP = 3.2
LARGEST = 10**100  # keeps absurd sizes within the range of floats
_MOST_GATHER_INDICES = 2**16
_LARGEST_GATHERED = 2**18  # finding a diagonal's indices numbers all of its tensor's elements
# Small operands are joined, and permuted, in one go, which costs less than viewing each.
_LARGEST_PACKED = 1024
_FEWEST_PACKED = 3


def packed_operands(contraction: Contraction, backend: BackendCosts) -> set[int]:
    tiny = {
        slot
        for slot, layout in enumerate(contraction.operands)
        if slot not in contraction.static and contraction.size(layout) <= _LARGEST_PACKED
    }
    return tiny if len(tiny) >= _FEWEST_PACKED and backend.is_numpy else set()


def packing_time(elements: int) -> float:
    return 0.5 * elements


def traffic_time(elements: int) -> float:
    """One pass over a tensor that has left the cache."""
    if elements <= CACHED_ELEMENTS:
        return 0.0
    return min(elements, LARGEST) * (0.05 if elements <= 2**20 else 0.12)


def matmul_time(
    loops: int, m: int, k: int, n: int, transposed: tuple[bool, bool], backend: BackendCosts
) -> float:
    """A loop of (m x k)(k x n) products. A factor is transposed when stored column by column."""
    work = m * n * k
    if work > LARGEST:
        return float(LARGEST)
    left, right = transposed[0] and m > 1, transposed[1] or n == 1
    crossed = right and not left  # k runs fastest in both factors
    if m == n == 1:
        each = 6 + 0.08 * k
    elif m == 1 or n == 1:
        each = 20 + _shared(0.08 * work, work, backend) + (m * n if crossed else 0.05 * m * n)
    elif backend.avx512 and work <= _LARGEST_UNPACKED and not crossed:
        moving = 0.0
        if left and right:  # BLAS then works along the columns, and scatters what it writes
            m, n, moving = n, m, 0.2 * m * n * (m * n > _FIRST_CACHE)
        moving += 0.02 * m * k + (0.02 if k * n <= _FIRST_CACHE else 0.07) * k * n
        each = 18 + _MULTIPLY_ADD * max(m + (m < 16), 4) * k * (n + -n % 8) + moving + 0.3 * m
    else:
        padded = (m + -m % 4) * k * (n + -n % 4)
        packing = 0.2 * m * k + 0.14 * k * n + 0.1 * m * n + 0.3 * traffic_time(m * n) + 1.5 * m
        arithmetic = _MULTIPLY_ADD * (1 if backend.avx512 else 2) * padded
        each = 100 + _shared(arithmetic + packing, work, backend)
        if not backend.is_numpy:  # PyTorch's BLAS likes wide products, with long rows to read
            each *= (1 + 20 / n * (m > 8 * n)) * (1.5 if left and right and m >= n else 1)
            each *= 0.9 if right and n > 8 * m and k >= 64 else 1
    if loops == 1:
        return DOT_CALL + each
    return MATMUL_CALL + min(loops, LARGEST) * (each + 0.5 * traffic_time(max(m, n) * k))


def is_threaded(work: int, backend: BackendCosts) -> bool:
    """Whether BLAS shares a product of this many multiply-adds among its threads."""
    return backend.threads > 1 and work > (
        _LARGEST_UNPACKED if backend.avx512 else 2 * _WORK_PER_THREAD
    )


def exposed_traffic(work: int, backend: BackendCosts) -> float:
    """The share of a matrix product's memory traffic that its arithmetic does not hide."""
    return 0.1 if is_threaded(work, backend) else 0.4


def handover_time(elements: int) -> float:
    """What a threaded product pays to read a factor that lies in one core's cache."""
    return 0.4 * min(elements, 2**18)


def _shared(time: float, work: int, backend: BackendCosts) -> float:
    """A time on one thread, once BLAS has shared the work out."""
    threads = min(backend.threads, work // _WORK_PER_THREAD)
    return time if threads < 2 else time / (0.1 + 0.9 * threads) + _THREAD_START


def scattered_rows_time(elements: int, row: int) -> float:
    """What a tensor adds when it is taken in rows that lie apart, which defeats prefetching."""
    per_row = 0.2 if elements <= CACHED_ELEMENTS else 2 if elements <= 2**18 else 10
    return per_row * min(elements // row, LARGEST) + (row < 512) * 0.5 * traffic_time(elements)


def view_time(size: Callable[[Layout], int], layout: Layout, one: Layout, other: Layout) -> float:
    """The same, for a tensor seen as matrices with these two sides."""
    row = one if layout[-1:] == one[-1:] else other
    if set(layout[len(layout) - len(one) - len(other) :]) == {*one, *other}:
        return 0.0
    return scattered_rows_time(size(layout), size(row))


def copy_times(contraction: Contraction, source: Layout, result: Layout) -> tuple[float, float]:
    """The time to permute, repeat or take a diagonal by strides, and through stored indices."""
    elements = min(contraction.size(result), LARGEST)
    if len(set(source)) < len(source):
        is_small = contraction.size(source) <= _LARGEST_GATHERED
        gathered = DOT_CALL + 0.6 * elements + 2 * traffic_time(elements)
        can_gather = is_small and elements <= _MOST_GATHER_INDICES
        return entrywise_time(contraction, [source], result), gathered if can_gather else math.inf
    runs = fuse_runs(result, [source])
    if len(runs) < 2:
        return COPY_CALL + 0.1 * elements, math.inf
    run = min(contraction.size(runs[-1]), LARGEST)
    strided = result[-1:] != source[-1:]
    traffic = traffic_time(elements) * (5 if strided else 2)
    copy = COPY_CALL + traffic + elements * (_INNER_LOOP / run + (0.4 if strided else 0.08))
    piece = 1 if strided else run
    outer = contraction.size(runs[0]) if result[:1] == source[:1] else 1
    if piece > 4 or contraction.size(result) > _MOST_GATHER_INDICES * piece * outer:
        return copy, math.inf
    return copy, DOT_CALL + traffic + elements * ((0.5 / piece if piece != 3 else 0.9) + 0.05)


def copy_time(
    contraction: Contraction, source: Layout, result: Layout, backend: BackendCosts
) -> float:
    strided, gathered = copy_times(contraction, source, result)
    return min(strided, gathered) if backend.is_numpy else _OTHER_LIBRARY_COPY + 2 * strided


def slice_time(whole: Contraction, piece: Contraction, layout: Layout) -> float:
    """The time to cut a slice out of a tensor, or to store one into it."""
    cuts = [at for at, label in enumerate(layout) if piece.sizes[label] < whole.sizes[label]]
    run = min(piece.size(layout[max(cuts, default=0) :]), LARGEST)
    return _SLICE_CALL + min(piece.size(layout), LARGEST) * (0.2 + 2 / run)


def entrywise_time(contraction: Contraction, operands: list[Layout], result: Layout) -> float:
    """A product or sum that does not go to BLAS."""
    largest = max([result, *operands], key=contraction.size)
    labels = tuple(dict.fromkeys([x for layout in (*operands, result) for x in layout]))
    entries = min(contraction.size(labels), LARGEST)
    runs = fuse_runs(largest, [*operands, result])
    run = min(contraction.size(runs[-1]), LARGEST) if runs else 1
    aligned = all(
        layout[-1] == largest[-1] for layout in (*operands, result) if set(largest[-1:]) & {*layout}
    )
    traffic = sum(traffic_time(contraction.size(layout)) for layout in (*operands, result))
    if len(labels) == len(result) and len(runs) <= 1:
        return DOT_CALL + 0.1 * entries + traffic
    call = 1.3 * MATMUL_CALL if len(labels) == len(result) else 2.5 * MATMUL_CALL
    return call + entries * ((0.25 if aligned else 0.7) + min(2, 5 / run)) + traffic


def step_time(contraction: Contraction, step: Step, backend: BackendCosts) -> float:
    layouts = [operand.layout for operand in step.operands]
    result, size = step.result.layout, contraction.size
    if step.matrices is None:
        if len(layouts) == 1 and set(layouts[0]) <= set(result) and len(set(result)) == len(result):
            return copy_time(contraction, layouts[0], result, backend)
        return entrywise_time(contraction, layouts, result)
    m, k, n = map(size, step.matrices)
    rows, inner, columns = step.matrices
    transposed = layouts[0][-1:] != inner[-1:], layouts[1][-1:] == inner[-1:]
    sides = (rows, inner), (inner, columns), (rows, columns)
    time = matmul_time(size(result) // (m * n), m, k, n, transposed, backend)
    exposed = exposed_traffic(m * n * k, backend)
    return time + sum(
        exposed * traffic_time(size(layout)) + view_time(size, layout, *pair)
        for layout, pair in zip((*layouts, result), sides, strict=True)
    )


def tree_time(tree: Tree) -> float:
    """A tree's likely time, before its layouts are chosen. It is the same on every machine."""
    sizes = tree.sizes
    if max(sizes) > LARGEST or max(tree.flops, default=0) > LARGEST:
        return float(LARGEST)
    # Work on static operands is stored, so it must not make them very much larger.
    most_stored = max(_MOST_STORED, 4 * sum([sizes[n] for n in tree.contraction.static]))
    total = 0.0
    for (product, (left, right), summed), flops in zip(tree.products(), tree.flops, strict=True):
        time = _product_time(sizes[left], sizes[right], sizes[product], flops)
        if summed:
            time += _permuting(tree, left, summed) * sizes[left]
            time += _permuting(tree, right, summed) * sizes[right]
        if tree.static[product]:
            time *= STATIC_SHARE if sizes[product] <= most_stored else 1 / STATIC_SHARE
        total += time
    return total + _interleaving(tree) * sizes[-1] if tree.pairs else total


@lru_cache(maxsize=4096)
def _product_time(left: int, right: int, result: int, flops: int) -> float:
    """From the sizes of two factors and of their product."""
    time = traffic_time(left) + traffic_time(right) + traffic_time(result)
    if flops == result:
        return time + MATMUL_CALL + 0.4 * result
    m, n = sorted((flops // left, flops // right))
    return time + matmul_time(
        result // (m * n), m, flops // result, n, (False, False), BackendCosts()
    )


def _permuting(tree: Tree, factor: int, summed: set[int]) -> float:
    """The likely time, for each element, of bringing a factor's summed labels together."""
    labels, operands = tree.labels[factor], tree.contraction.operands
    if tree.static[factor] or len(labels) <= 2:
        return 0.0
    if factor < len(operands):  # its layout is known
        return 0.0 if run_of(operands[factor], summed) else 0.6
    return min(0.25, 0.02 * len(labels))


def _interleaving(tree: Tree) -> float:
    """The time for each element of a copy, if the last factors take turns in the output."""
    left, right = (tree.labels[factor] for factor in tree.pairs[-1])
    own = [x for x in tree.contraction.output if (x in left) != (x in right)]
    runs = [tuple(run) for _, run in groupby(own, left.__contains__)]
    return 0.3 + _INNER_LOOP / 2 / tree.contraction.size(runs[-1]) if len(runs) > 2 else 0.0
