"""Moving powers of two along bonds, slice by slice.

One power of two for a whole array is not enough where a term is 1e300 times another on one side of
a bond, and as much smaller on the other side: one of them would underflow, though both count.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence
from fractions import Fraction

import numpy as np

from tnlang.model.blocks import Block
from tnlang.model.magnitudes import magnitude, shifted
from tnlang.model.tensor import as_double

_PAST_ALL_FLOATS = 5000


def with_even_slices(
    blocks: Sequence[Block], onward: Sequence[Container[str]]
) -> tuple[list[Block], Fraction]:
    """Blocks whose slices have like norms, and the factor that restores their product.

    Each block passes its slices' sizes to a later one, along one of its `onward` indices.
    """
    remaining = Counter([index for block in blocks for index in block.indices])
    owed: dict[str, np.ndarray] = {}
    even, total = [], 0
    for (indices, array), choices in zip(blocks, onward, strict=True):
        remaining.subtract(indices)
        shifts = np.zeros(array.shape)
        for axis, index in enumerate(indices):
            if index in owed:
                shifts += owed.pop(index).reshape(-1, *[1] * (array.ndim - axis - 1))
        bond = next((index for index in indices if remaining[index] and index in choices), None)
        axes = tuple([axis for axis, index in enumerate(indices) if index != bond])
        with np.errstate(all="ignore"):  # zeros have the power -inf
            squares = 2 * (np.log2(abs(array)) + shifts)
            norms = np.floor(np.logaddexp2.reduce(squares, axes, keepdims=True) / 2)
            change = np.fmin(np.fmax(shifts - norms, -_PAST_ALL_FLOATS), _PAST_ALL_FLOATS)
            even.append(Block(indices, shifted(as_double(array), np.asarray(change, int))))
        if bond:
            owed[bond] = norms.ravel()
        elif np.isfinite(norms):
            total += int(norms.item())
    return even, magnitude(1, total)
