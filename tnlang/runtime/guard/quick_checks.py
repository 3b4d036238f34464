"""The range check's two rules in their simplest form, for calls that take only microseconds.

They serve a plan of one stretch whose operands need no converting. What they do not pass goes
to the full check.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tnlang.backends.base import Array, Values
from tnlang.backends.libraries import NUMPY, Library, TracedError, dtype_name
from tnlang.runtime.guard.magnitudes import range_of, smallest
from tnlang.runtime.guard.readings import CALL, Group, Sources
from tnlang.runtime.guard.stretches import Stretch

_MOST_READ = 16 * CALL  # elements

QuickCheck = Callable[[Values, Array, Array], bool]  # takes the operands, the pool and the result


def no_quick_check(operands: Values, pool: Array, result: Array) -> bool:
    return False


def quick_check(stretch: Stretch, result_size: int, dtype: Any, sources: Sources) -> QuickCheck:
    if sources.static or not sources.are_plain:
        return no_quick_check
    size, is_numpy = sum(sources.sizes.values()), sources.library is NUMPY
    amplifiers = Group(stretch.amplifiers, sources)
    can_pool = len(sources.pooled) == len(stretch.factors) if is_numpy else size < _MOST_READ
    pools = can_pool and size < result_size + CALL
    is_real = dtype_name(dtype).startswith("float")
    if pools:
        check = _none_happened(stretch, dtype, sources)
    elif is_real and stretch.early and result_size + amplifiers.cost < _MOST_READ:
        check = _none_mattered(stretch, dtype, amplifiers)
    else:
        return no_quick_check
    return check if is_numpy else partial(_on_the_cpu, sources.library, check, pools)


def _none_happened(stretch: Stretch, dtype: Any, sources: Sources) -> QuickCheck:
    (low, high), count = range_of(dtype), len(stretch.factors)
    floor = 2 ** (low / count)
    ceiling = 2 ** ((high - stretch.growth) / count) / math.sqrt(max(sources.sizes.values()))

    def check(operands: Values, pool: Array, result: Array) -> bool:
        sizes = abs(pool)
        least = sizes.item(sizes.argmin()) or smallest([sizes])[1]
        return floor <= least and sizes.item(sizes.argmax()) <= ceiling

    return check


def _none_mattered(stretch: Stretch, dtype: Any, amplifiers: Group) -> QuickCheck:
    loose, reads_pool = amplifiers.loose, amplifiers.reads_pool
    power, least_loss = len(stretch.amplifiers) / 2, range_of(dtype).low + stretch.growth

    def check(operands: Values, pool: Array, result: Array) -> bool:
        square = max(pool.dot(pool), 1) if reads_pool else 1
        for slot in loose:
            flat = operands[slot].ravel()
            square = max(square, flat.dot(flat))
        sizes = abs(result)
        least, most = sizes.item(sizes.argmin()), sizes.item(sizes.argmax())
        loss = least_loss + power * math.log2(square)
        return 0 < least <= most < math.inf and loss <= math.log2(least)

    return check


def _on_the_cpu(
    library: Library, check: QuickCheck, pools: bool, operands: Values, _: Array, result: Array
) -> bool:
    """Check another library's arrays, if NumPy can view them."""
    try:
        arrays = library.readable(operands if pools else [*operands, result])
    except TracedError:
        return False
    if set(map(type, arrays)) != {np.ndarray}:
        return False
    return check(arrays, np.concatenate(arrays, None) if pools else None, arrays[-1])
