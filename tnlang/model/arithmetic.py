"""Sums and products of tensors. They are exact: only ranks grow."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tnlang.ir import Axes, Names, Network, is_complex
from tnlang.ir.resizing import own_inputs
from tnlang.model.blocks import (
    Block,
    Blocks,
    blocks_of,
    ends_of,
    extents_of,
    loose_tensor,
    tensor_of,
    with_ranks_of,
)
from tnlang.model.editing import Editor, beside, plain, refined
from tnlang.model.magnitudes import have_room, times
from tnlang.model.simple_form import legs_of
from tnlang.model.sites import Sites, sites_on
from tnlang.model.tensor import Arrays, Tensor, copied
from tnlang.model.trees import connected
from tnlang.model.unformed import Unformed, direct_sum, evened, terms_of
from tnlang.transforms.rebuilding import rebuilt, with_ranks

# A tensor is laid on a tree of another graph while that makes it at most so many times as large
# as the two together, or so many numbers.
_MOST_GROWTH, _FEW_NUMBERS = 64, 2**22
# With fewer numbers than this in two cores, forming their sum is quicker than keeping them apart.
_SMALL_CORES = 10_000


def scaled(tensor: Tensor, factor: complex | Fraction, evenly: bool = False) -> Tensor:
    if isinstance(tensor, Unformed) and not evenly:
        return Unformed(tensor.network, [term.scaled(factor) for term in tensor.terms])
    net, own = tensor.network, _own_arrays(tensor)
    has_other_parts = len(own) < len(net.nodes) or net.scale
    if not own or (has_other_parts and not have_room(own, factor)):
        tensor = plain(tensor)
        own = _own_arrays(tensor)
    return Tensor(tensor.network, tensor.arrays | times(own, factor, evenly=evenly))


def _own_arrays(tensor: Tensor) -> Arrays:
    return {name: tensor.arrays[name] for name in own_inputs(tensor.network)}


def conjugated(tensor: Tensor) -> Tensor:
    if tensor.network.scale or any(is_complex(node.content) for node in tensor.network.nodes):
        tensor = plain(tensor)
    return Tensor(tensor.network, {name: array.conj() for name, array in tensor.arrays.items()})


def plus_number(tensor: Tensor, number: complex) -> Tensor:
    tensor = plain(tensor)
    host = connected(tensor.network)
    legs, blocks, ones = set(legs_of(host)), blocks_of(Tensor(host, tensor.arrays)), {}
    for name, (indices, array) in blocks.items():
        ones[name] = np.ones([host.extents[i] if i in legs else 1 for i in indices], array.dtype)
    ones = times(ones, number)
    return _formed_sum(host, blocks, {n: Block(blocks[n].indices, ones[n]) for n in blocks})


def add(first: Tensor, second: Tensor) -> Tensor:
    """On the graph of either, if that holds the other; else on both graphs together."""
    first, second = plain(first), plain(second)
    net, other = first.network, second.network
    if _graph(net) == _graph(other) and connected(net) is net:
        are_formed = not (isinstance(first, Unformed) or isinstance(second, Unformed))
        if are_formed and first.parameters + second.parameters < _SMALL_CORES * len(net.nodes):
            return _formed_sum(net, blocks_of(first), blocks_of(second))
        bonds = [index.name for index in net.indices if index.kind != "leg"]
        total = with_ranks(net, {bond: net.extents[bond] + other.extents[bond] for bond in bonds})
        return Unformed(total, [*_own_terms(first), *_own_terms(second)])
    for ours, theirs in ((first, second), (second, first)):
        sites = _Pair(ours, theirs).sites
        if sites:
            blocks = blocks_of(Tensor(sites.host, ours.arrays))
            return _formed_sum(sites.host, blocks, sites.formed())
    return _switched_sum(_Pair(first, second))


def multiply(first: Tensor, second: Tensor) -> Tensor:
    """Entry by entry. On one graph, the ranks multiply."""
    first, second = plain(first), plain(second)
    for ours, theirs in ((first, second), (second, first)):
        pair = _Pair(ours, theirs)
        if product := pair.product(ours.network.output):
            return product
    return _Pair(first, second).layers(first.network.output)


def matrix_product(matrix: Tensor, other: Tensor) -> Tensor:
    """The last axis of one, summed against the first of the other."""
    matrix, other = plain(matrix), plain(other)
    pair = _Pair(matrix, other, axes=1)
    output = (*matrix.network.output[:-1], *pair.spare_axes)
    return pair.product(output) or pair.layers(output)


def contracted(first: Tensor, second: Tensor, axes: int) -> Tensor:
    """The last axes of one summed against the first of the other, as a network to run."""
    first, second = plain(first), plain(second)
    kept = first.network.output[: len(first.shape) - axes]
    pair = _Pair(first, second, axes)
    return loose_tensor([*pair.ours.values(), *pair.theirs.values()], (*kept, *pair.spare_axes))


def _formed_sum(host: Network, first: Blocks, second: Blocks) -> Tensor:
    return with_ranks_of(direct_sum([first, second], set(legs_of(host))), host)


def _own_terms(tensor: Tensor) -> Sequence[Sites]:
    return terms_of(tensor if isinstance(tensor, Unformed) else copied(tensor), tensor.network)


def _graph(net: Network) -> tuple[object, ...]:
    return net.nodes, net.output, [net.extents[leg] for leg in legs_of(net)]


class _Pair:
    """Two plain tensors that share all their axes, or the last of one and first of the other."""

    def __init__(self, first: Tensor, second: Tensor, axes: int | None = None) -> None:
        if axes is not None:  # or nodes of the second would be merged, with all their other legs
            net = second.network
            first = refined(
                first, axes, [net.extents[i] for axis in net.output[:axes] for i in axis]
            )
        self._first, self.host = first, connected(first.network)
        count = len(second.network.output) if axes is None else axes
        shared = self.host.output[len(self.host.output) - count :]
        self._shared = [leg for axis in shared for leg in axis]
        guest = Tensor(connected(second.network), second.arrays)
        self.theirs, self.spare_axes = beside(guest, count, self.host, self._shared)
        self._most = max(_MOST_GROWTH * (first.parameters + second.parameters), _FEW_NUMBERS)

    @property
    def ours(self) -> Blocks:
        return blocks_of(Tensor(self.host, self._first.arrays))

    @property
    def sites(self) -> Sites | None:
        return sites_on(self.host, self.theirs, self._most)

    def product(self, output: Axes) -> Unformed | None:
        """Both on our graph, not yet multiplied out."""
        legs = {leg for axis in output for leg in axis}
        summed = {leg for leg in self._shared if leg not in legs}
        spare, ends = {leg for axis in self.spare_axes for leg in axis}, ends_of(self.theirs)
        holders = [*map(self.host.ends.__getitem__, summed), *map(ends.__getitem__, spare)]
        if any(len(nodes) > 1 for nodes in holders) or (sites := self.sites) is None:
            return None
        host, nodes, blocks = sites.host, {}, {}
        for name, block in blocks_of(Tensor(host, self._first.arrays)).items():
            blocks[name] = [block, *sites.blocks[name]]
            gained = [i for other in sites.blocks[name] for i in other.indices if i in spare]
            nodes[name] = (*[index for index in block.indices if index not in summed], *gained)
        bundles = {bond: (bond, *bundle) for bond, bundle in sites.bundles.items()}
        extents = sites.extents | {b: sites.extents[b] * host.extents[b] for b in bundles}
        net = rebuilt(host, nodes, extents, output)
        return Unformed(net, [Sites(net, blocks, bundles, extents).copied()])

    def layers(self, output: Axes) -> Tensor:
        """Both as they are."""
        names = Names([*self.host.names, *self.theirs])
        editor = Editor(self.ours | self.theirs, [leg for axis in output for leg in axis], names)
        editor.absorb(editor.holders([leg for leg in self._shared if leg not in editor.legs]))
        return tensor_of(editor.finish(), output, self.host)


def _switched_sum(pair: _Pair) -> Tensor:
    """A hyperedge picks the term. While it picks one, the other's nodes multiply to 1.

    A hyperedge that is on all our nodes already serves, so that a long sum does not double.
    """
    host, legs, ours = pair.host, set(legs_of(pair.host)), evened(pair.ours)
    switches = [
        index.name
        for index in host.indices
        if index.kind != "leg" and len(host.ends[index.name]) == len(ours)
    ]
    if switches:
        switch = switches[0]
    else:
        taken = [*host.names, *pair.theirs, *extents_of(pair.theirs.values())]
        switch = Names(taken).claim("term")
        ours = {name: Block((*i, switch), array[..., None]) for name, (i, array) in ours.items()}
    count, blocks = host.extents.get(switch, 1), {}

    def neutral(indices: Sequence[str], array: np.ndarray, slices: int) -> np.ndarray:
        shape = [slices if i == switch else n for i, n in zip(indices, array.shape, strict=True)]
        ones = np.zeros(shape, array.dtype)
        ones[tuple([slice(None) if i in legs or i == switch else 0 for i in indices])] = 1
        return ones

    for name, (indices, array) in ours.items():
        parts = [array, neutral(indices, array, 1)]
        blocks[name] = Block(indices, np.concatenate(parts, indices.index(switch)))
    for name, (indices, array) in evened(pair.theirs).items():
        indices, array = (*indices, switch), array[..., None]
        blocks[name] = Block(indices, np.concatenate([neutral(indices, array, count), array], -1))
    return tensor_of(blocks, host.output, host)
