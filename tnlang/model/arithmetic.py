"""Sums and products of tensors. They are exact: only ranks grow."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tnlang.ir import Network
from tnlang.model.blocks import Block, Blocks, plain, tensor_of
from tnlang.model.magnitudes import times
from tnlang.model.tensor import Tensor


def scaled(tensor: Tensor, factor: complex | Fraction) -> Tensor:
    tensor = plain(tensor)
    return Tensor(tensor.network, times(tensor.arrays, factor))


def direct_sum(host: Network, terms: Sequence[Blocks]) -> Tensor:
    """The sum of terms with the nodes and indices of one connected graph. Their ranks add."""
    legs = {leg for axis in host.output for leg in axis}
    dtype = np.result_type(*{block.array.dtype for term in terms for block in term.values()})
    blocks = {}
    for node in host.nodes:
        indices, arrays = node.indices, [term[node.name].array for term in terms]
        stops, windows = [0] * len(indices), []
        for array in arrays:
            starts = [0 if i in legs else stop for i, stop in zip(indices, stops, strict=True)]
            stops = [start + size for start, size in zip(starts, array.shape, strict=True)]
            windows.append(tuple(map(slice, starts, stops)))
        total = np.zeros(stops, dtype)
        for window, array in zip(windows, arrays, strict=True):
            total[window] = array if len(host.nodes) > 1 else total + array
        blocks[node.name] = Block(indices, total)
    return tensor_of(blocks, host.output, host)
