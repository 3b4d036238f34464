"""Changing a tensor's graph while its value stays: merging nodes, and splitting or fusing legs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from operator import mul

import numpy as np

from tnlang.ir import Axes, Names, Network
from tnlang.model.blocks import (
    Block,
    Blocks,
    blocks_of,
    contract,
    ends_of,
    extents_of,
    moderate_blocks,
    renamed,
    scaled_blocks,
    tensor_of,
)
from tnlang.model.magnitudes import magnitude
from tnlang.model.simple_form import legs_of, simple_form
from tnlang.model.tensor import Tensor


class Editor:
    """Blocks under edit. Each edit costs only as much as the blocks that it touches."""

    def __init__(self, blocks: Blocks, legs: Iterable[str], names: Names) -> None:
        self.blocks, self.legs, self.names = dict(blocks), set(legs), names
        self.ends, self.extents = ends_of(blocks), extents_of(blocks.values())
        self._exponent = 0

    @classmethod
    def of(cls, tensor: Tensor) -> Editor:
        tensor = plain(tensor)
        return cls(blocks_of(tensor), legs_of(tensor.network), Names(tensor.network.names))

    def finish(self) -> Blocks:
        if not self._exponent:
            return self.blocks
        return scaled_blocks(self.blocks, magnitude(1, self._exponent))

    def put(self, name: str, indices: Sequence[str], array: np.ndarray) -> None:
        self._detach(name)
        self.blocks[name] = Block(tuple(indices), np.asarray(array))
        self.extents.update(zip(indices, array.shape, strict=True))
        for index in indices:
            self.ends.setdefault(index, []).append(name)

    def holders(self, indices: Iterable[str]) -> list[str]:
        return list(dict.fromkeys([name for index in indices for name in self.ends[index]]))

    def merge(self, names: Sequence[str]) -> None:
        """Contract some blocks into the first, summing what no other block or axis holds."""
        indices = self._kept(names)
        parts, exponent = moderate_blocks([self.blocks[name] for name in names])
        self._exponent += exponent
        for name in names[1:]:
            self._detach(name)
            del self.blocks[name]
        self.put(names[0], indices, contract(parts, indices))

    def numbers_saved(self, names: Sequence[str]) -> int:
        """By merging some blocks."""
        size = math.prod([self.extents[index] for index in self._kept(names)])
        return sum([self.blocks[name].array.size for name in names]) - size

    def absorb(self, names: Iterable[str]) -> None:
        """Finish the sums within some blocks. One with no leg joins a neighbour, if that pays."""
        for name in names:
            if len(self._kept([name])) < len(self.blocks[name].indices):
                self.merge([name])
            indices = self.blocks[name].indices
            if self.legs.isdisjoint(indices):
                near = [end for index in indices for end in self.ends[index][:3]]
                near = near or [other for other, _ in zip(self.blocks, range(2), strict=False)]
                savings = {end: self.numbers_saved([end, name]) for end in near if end != name}
                if savings and savings[best := max(savings, key=savings.__getitem__)] >= 0:
                    self.merge([best, name])

    def split(self, leg: str, sizes: Sequence[int]) -> list[str]:
        """Put a run of legs in the place of one; or none, if its size is 1."""
        parts = [self.names.claim_part(leg) for _ in sizes]
        self.legs.remove(leg)
        self.legs.update(parts)
        for name in self.holders([leg]):
            indices, array = self.blocks[name]
            at = indices.index(leg)
            shape = (*array.shape[:at], *sizes, *array.shape[at + 1 :])
            self.put(name, (*indices[:at], *parts, *indices[at + 1 :]), array.reshape(shape))
        return parts

    def fuse(self, run: Sequence[str]) -> str:
        """Make one leg of a run, and so one block of theirs. It keeps the first's name."""
        if len(run) > 1:
            self.merge(holders := self.holders(run))
            block = self.blocks[holders[0]]
            rest = [index for index in block.indices if index not in run]
            array = contract([block], [*run, *rest])
            self.put(holders[0], (run[0], *rest), array.reshape(-1, *array.shape[len(run) :]))
            self.legs.difference_update(run[1:])
        return run[0]

    def new_leg(self, name: str) -> str:
        """Give a block a leg of size 1."""
        indices, array = self.blocks[name]
        self.legs.add(leg := self.names.claim_member("i"))
        self.put(name, (*indices, leg), array[..., None])
        return leg

    def regroup(self, legs: Sequence[str], shape: Sequence[int]) -> Axes:
        """The axes that some legs make when they are read, row-major, in another shape.

        A leg is split where an axis ends inside it. Factors that do not nest are fused first.
        """
        extents, waiting, axes = self.extents, list(reversed(legs)), []
        for length in shape:
            axis: list[str] = []
            while length > 1 or (waiting and not axis and extents[waiting[-1]] == 1):
                leg = waiting.pop()
                if length % extents[leg] == 0:
                    axis.append(leg)
                    length //= extents[leg]
                elif extents[leg] % length == 0:
                    waiting += reversed(self.split(leg, [length, extents[leg] // length]))
                else:
                    waiting.append(self.fuse([leg, waiting.pop()]))
            if not axis:
                near = self.holders(waiting[-1:]) or [next(reversed(self.blocks))]
                axis.append(self.new_leg(near[0]))
            axes.append(tuple(axis))
        for leg in waiting:
            self.split(leg, [])
        return tuple(axes)

    def _kept(self, names: Sequence[str]) -> list[str]:
        held = [index for name in names for index in self.blocks[name].indices]
        return [
            index
            for index in dict.fromkeys(held)
            if index in self.legs or len(self.ends[index]) > held.count(index)
        ]

    def _detach(self, name: str) -> None:
        for index in self.blocks[name].indices:
            self.ends[index].remove(name)


def plain(tensor: Tensor) -> Tensor:
    """The same value from a plain network: constants and ties become inputs of their own."""
    if tensor.network.is_plain:
        return tensor
    form = simple_form(tensor.network)
    net, arrays = form.network, form.spread(tensor.arrays)
    # The simple form spells out scales, traces and sums as nodes with names like <this>.
    added = [name for name in net.node_by_name if name.startswith("<")]
    editor = Editor(blocks_of(Tensor(net, arrays)), legs_of(net), Names())
    for name in added:
        last = editor.blocks[name].indices[-1:]
        holders = net.ends[last[0]] if last else editor.blocks
        editor.merge([next(iter(holders)), name])
    return tensor_of(editor.finish(), net.output, tensor.network)


def refined(tensor: Tensor, axes: int, sizes: Sequence[int]) -> Tensor:
    """A plain tensor with the legs of its last axes split wherever these other factors nest."""
    net = tensor.network
    legs = [leg for axis in net.output[len(net.output) - axes :] for leg in axis]
    if [net.extents[leg] for leg in legs] == sizes:
        return tensor
    editor, stops, start, parts = Editor.of(tensor), sorted(set(accumulate(sizes, mul))), 1, {}
    for leg in legs:
        stop = start * net.extents[leg]
        if cuts := [at for at in stops if start < at < stop and not (at % start or stop % at)]:
            parts[leg] = editor.split(leg, [b // a for a, b in pairwise([start, *cuts, stop])])
        start = stop
    output = [
        tuple([part for leg in axis for part in parts.get(leg, [leg])]) for axis in net.output
    ]
    return tensor_of(editor.finish(), tuple(output), net)


def beside(guest: Tensor, axes: int, host: Network, legs: Sequence[str]) -> tuple[Blocks, Axes]:
    """The blocks of a plain tensor whose first axes are read as some legs of `host`.

    They share no other name with `host`. The tensor's remaining axes are returned too.
    """
    net, names = guest.network, Names(host.names)
    own = [leg for axis in net.output[:axes] for leg in axis]
    shape = [host.extents[leg] for leg in legs]
    is_alike = shape == [net.extents[leg] for leg in own]
    new = dict(zip(own, legs, strict=True)) if is_alike else {}
    new |= names.claim_all([name for name in (*net.extents, *net.node_by_name) if name not in new])
    blocks = renamed(blocks_of(guest), new)
    rest = tuple([tuple([new[leg] for leg in axis]) for axis in net.output[axes:]])
    if is_alike:
        return blocks, rest
    editor = Editor(blocks, [new[leg] for leg in legs_of(net)], names)
    fused = map(editor.fuse, editor.regroup([new[leg] for leg in own], shape))
    last = dict(zip(fused, legs, strict=True))
    return renamed(editor.finish(), last), rest
