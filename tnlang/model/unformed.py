"""Sums and products whose arrays are formed only if they are asked for.

Their cores can be far larger than those of their terms and factors, and a sweep needs only these.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from tnlang.ir import Network
from tnlang.model.blocks import Block, Blocks, loose_tensor, with_arrays
from tnlang.model.magnitudes import moderate, times
from tnlang.model.simple_form import legs_of
from tnlang.model.sites import Sites, own_sites
from tnlang.model.tensor import Arrays, Tensor, copied


class Unformed(Tensor):
    """The sum of some terms on the graph of a plain, connected network. It owns their arrays."""

    terms: Sequence[Sites]

    def __init__(self, network: Network, terms: Sequence[Sites]) -> None:
        vars(self).update(network=network, terms=terms)

    @cached_property
    def arrays(self) -> Arrays:
        return self.new_arrays()

    def new_arrays(self) -> Arrays:
        """Multiplied out, in memory that nothing else holds."""
        total = direct_sum([term.formed() for term in self.terms], set(legs_of(self.network)))
        tensor = with_arrays(self.network, total)
        return (tensor if len(self.terms) > 1 else copied(tensor)).arrays

    @property
    def parameters(self) -> int:
        return self.network.num_parameters or 0


def terms_of(tensor: Tensor, host: Network) -> Sequence[Sites]:
    """Of a plain tensor, whose graph is that of `host` but for bonds of rank 1."""
    return tensor.terms if isinstance(tensor, Unformed) else [own_sites(host, tensor)]


def held_arrays(tensor: Tensor) -> list[np.ndarray]:
    if not isinstance(tensor, Unformed):
        return list(tensor.arrays.values())
    return [block.array for term in tensor.terms for held in term.blocks.values() for block in held]


def in_layers(tensor: Tensor) -> Tensor:
    """The same value, to be run: from its factors, if it is a product."""
    if not isinstance(tensor, Unformed) or len(tensor.terms) > 1:
        return tensor
    blocks = [block for held in tensor.terms[0].blocks.values() for block in held]
    return loose_tensor(blocks, tensor.network.output)


def direct_sum(terms: Sequence[Blocks], legs: Collection[str]) -> Blocks:
    """The sum of terms with the nodes and indices of one connected graph. Their ranks add."""
    if len(terms) == 1:
        return terms[0]
    terms, blocks = list(map(evened, terms)), {}
    for name, (indices, _) in terms[0].items():
        arrays, windows = [term[name].array for term in terms], []
        if len(terms[0]) == 1:
            return {name: Block(indices, np.asarray(sum(arrays)))}
        stops = (0,) * len(indices)
        for array in arrays:
            starts = [0 if i in legs else stop for i, stop in zip(indices, stops, strict=True)]
            stops = tuple(map(operator.add, starts, array.shape))
            windows.append(tuple(map(slice, starts, stops)))
        total = np.zeros(stops, np.result_type(*arrays))
        for window, array in zip(windows, arrays, strict=True):
            total[window] = array
        blocks[name] = Block(indices, total)
    return blocks


def evened(term: Blocks) -> Blocks:
    """With its scale shared out, so that it does not dwarf another term in one array only."""
    arrays = {name: block.array for name, block in term.items()}
    if not any(moderate(array)[1] for array in arrays.values()):
        return term
    return {name: Block(term[name].indices, a) for name, a in times(arrays, 1, evenly=True).items()}
