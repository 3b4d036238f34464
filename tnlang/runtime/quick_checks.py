"""The range check's two rules in their simplest form, for calls that take only microseconds.

They serve a plan of one stretch whose operands need no converting. What they do not pass goes
to the full check.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tnlang.backends.base import Array, Values
from tnlang.backends.libraries import NUMPY, TracedError
from tnlang.runtime.magnitudes import range_of, smallest
from tnlang.runtime.readings import CALL, Group, Sources
from tnlang.runtime.stretches import Stretch

QuickCheck = Callable[[Values, Array, Array], bool]  # takes the operands, the pool and the result


def no_quick_check(operands: Values, pool: Array, result: Array) -> bool:
    return False


def quick_check(stretch: Stretch, result_size: int, dtype: Any, sources: Sources) -> QuickCheck:
    library, (low, high), count = sources.library, range_of(dtype), len(stretch.factors)
    if sources.static or not sources.are_plain:
        return no_quick_check
    size = sum(sources.sizes.values())
    if size < result_size + CALL and (library is not NUMPY or len(sources.pooled) == count):
        floor = 2 ** (low / count)
        ceiling = 2 ** ((high - stretch.growth) / count) / math.sqrt(max(sources.sizes.values()))

        def none_happened(operands: Values, pool: Array, result: Array) -> bool:
            sizes = abs(pool)
            least = sizes.item(sizes.argmin()) or smallest([sizes])[1]
            return floor <= least and sizes.item(sizes.argmax()) <= ceiling

        def after_pooling(operands: Values, pool: Array, result: Array) -> bool:
            try:
                arrays = library.readable(operands)
            except TracedError:
                return False
            is_here = set(map(type, arrays)) == {np.ndarray}
            return is_here and none_happened(operands, np.concatenate(arrays, None), result)

        if library is NUMPY or size < 16 * CALL:
            return none_happened if library is NUMPY else after_pooling
    amplifiers = Group(stretch.amplifiers, sources)
    is_real = library is NUMPY and dtype.kind == "f"
    if not (is_real and stretch.early) or result_size + amplifiers.cost > 16 * CALL:
        return no_quick_check
    loose, reads_pool = amplifiers.loose, amplifiers.reads_pool
    power, least_loss = len(stretch.amplifiers) / 2, low + stretch.growth

    def none_mattered(operands: Values, pool: Array, result: Array) -> bool:
        square = max(pool.dot(pool), 1) if reads_pool else 1
        for slot in loose:
            flat = operands[slot].ravel()
            square = max(square, flat.dot(flat))
        sizes = abs(result)
        least, most = sizes.item(sizes.argmin()), sizes.item(sizes.argmax())
        return 0 < least <= most < math.inf and least_loss + power * math.log2(square) <= math.log2(
            least
        )

    return none_mattered
