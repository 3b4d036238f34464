"""A tensor taken apart for editing: an array for each node, with a named index for each axis."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tnlang.ir import Axes, Input, Names, Network, Node
from tnlang.model.magnitudes import magnitude, moderate, times
from tnlang.model.simple_form import network_of, separate, simple_form
from tnlang.model.tensor import Tensor
from tnlang.runtime import Kernel, kernel
from tnlang.transforms.rebuilding import rebuilt


class Block(NamedTuple):
    indices: tuple[str, ...]
    array: np.ndarray


Blocks = dict[str, Block]


def is_plain(net: Network) -> bool:
    """Whether it is all inputs, with no scale, no trace, and no sum within one node."""
    own = Input()
    if net.scale or any(node.content != own for node in net.nodes):
        return False
    kinds = net.index_by_name
    return all(
        len(set(ends)) == len(ends) and (len(ends) > 1 or kinds[index].kind == "leg")
        for index, ends in net.ends.items()
    )


def plain(tensor: Tensor) -> Tensor:
    """The same value from a plain network: constants and ties become inputs of their own."""
    net = tensor.network
    if is_plain(net):
        return tensor
    form = simple_form(net)
    arrays = form.spread(tensor.arrays)
    blocks = {node.name: Block(node.indices, arrays[node.name]) for node in form.network.nodes}
    added = [name for name in blocks if name.startswith("<")]
    factors = [blocks.pop(name).array.item() for name in added if not blocks[name].indices]
    for name in filter(blocks.__contains__, added):
        holder = form.network.ends[blocks[name].indices[-1]][0]
        blocks = merged(blocks, [holder, name], form.network.output)
    if not blocks:
        blocks = {net.nodes[0].name: Block((), np.ones(()))}
    for factor in factors:
        blocks = scaled_blocks(blocks, factor)
    return tensor_of(blocks, form.network.output, net)


def blocks_of(tensor: Tensor) -> Blocks:
    """Of a tensor whose network is plain."""
    extents, blocks = tensor.network.extents, {}
    for node in tensor.network.nodes:
        indices = node.indices
        shape = [extents[index] for index in indices]
        blocks[node.name] = Block(indices, tensor.arrays[node.name].reshape(shape))
    return blocks


def tensor_of(blocks: Blocks, output: Axes, old: Network) -> Tensor:
    """The blocks put together, with the declarations of the network that they came from."""
    nodes = {name: block.indices for name, block in blocks.items()}
    return with_arrays(rebuilt(old, nodes, extents_of(blocks.values()), output), blocks)


def with_arrays(net: Network, blocks: Blocks) -> Tensor:
    """Blocks that fit a plain network but for axes of size 1, with their axes as it has them."""
    return Tensor(
        net, {name: blocks[name].array.reshape(shape) for name, shape in net.inputs.items()}
    )


def extents_of(blocks: Iterable[Block]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for indices, array in blocks:
        extents.update(zip(indices, array.shape, strict=True))
    return extents


def ends_of(blocks: Blocks) -> dict[str, list[str]]:
    ends: dict[str, list[str]] = {}
    for name, block in blocks.items():
        for index in block.indices:
            ends.setdefault(index, []).append(name)
    return ends


def renamed(blocks: Blocks, names: Mapping[str, str]) -> Blocks:
    """With other names for some nodes and indices."""
    return {
        names.get(name, name): Block(tuple([names.get(i, i) for i in indices]), array)
        for name, (indices, array) in blocks.items()
    }


def scaled_blocks(blocks: Blocks, factor: complex | Fraction, centre: str | None = None) -> Blocks:
    arrays = times({name: block.array for name, block in blocks.items()}, factor, centre)
    return {name: Block(block.indices, arrays[name]) for name, block in blocks.items()}


def contract(blocks: Sequence[Block], output: Sequence[str]) -> np.ndarray:
    """The product of a few blocks, summed over all but `output`. Never write to it."""
    if len(blocks) == 1 and len(blocks[0].indices) == len(output):
        return blocks[0].array.transpose([blocks[0].indices.index(index) for index in output])
    numbers = {index: number for number, index in enumerate(output)}
    pattern = [tuple([numbers.setdefault(i, len(numbers)) for i in block[0]]) for block in blocks]
    shapes = [block[1].shape for block in blocks]
    product, names = _product(tuple(pattern), tuple(shapes), len(output))
    return np.asarray(product({n: block[1] for n, block in zip(names, blocks, strict=True)}))


@lru_cache(maxsize=8192)
def _product(
    pattern: tuple[tuple[int, ...], ...], shapes: tuple[tuple[int, ...], ...], order: int
) -> tuple[Kernel, list[str]]:
    nodes = [Node(f"<{n}>", separate(map(str, labels))) for n, labels in enumerate(pattern)]
    extents = {
        str(label): extent
        for labels, shape in zip(pattern, shapes, strict=True)
        for label, extent in zip(labels, shape, strict=True)
    }
    net = network_of(nodes, separate(map(str, range(order))), extents)
    return kernel(net, calls=2), [node.name for node in nodes]


def merged(blocks: Blocks, names: Sequence[str], output: Axes) -> Blocks:
    """With some blocks contracted into the first of them, at any scale."""
    kept = {leg for axis in output for leg in axis}
    kept.update([i for name, block in blocks.items() if name not in names for i in block.indices])
    held = Counter([index for name in names for index in blocks[name].indices])
    indices = tuple([index for index in held if index in kept])
    parts = [moderate(blocks[name].array) for name in names]
    factors = [Block(blocks[n].indices, array) for n, (array, _) in zip(names, parts, strict=True)]
    rest = {name: block for name, block in blocks.items() if name not in names[1:]}
    rest[names[0]] = Block(indices, contract(factors, indices))
    exponent = sum([shift for _, shift in parts])
    return scaled_blocks(rest, magnitude(1, exponent)) if exponent else rest


def regrouped(
    blocks: Blocks, legs: Sequence[str], shape: Sequence[int], others: Axes, names: Names
) -> tuple[Blocks, Axes]:
    """The blocks, and the axes of a shape that some of their legs take, read row-major.

    A leg is split where an axis ends inside it. Where the factors do not nest, two legs become
    one first, and so do their nodes. `others` are the legs that are left alone.
    """
    extents, waiting, axes = extents_of(blocks.values()), list(reversed(legs)), []
    blocks, ends = dict(blocks), ends_of(blocks)
    for length in shape:
        axis: list[str] = []
        while length > 1 or (waiting and not axis and extents[waiting[-1]] == 1):
            leg = waiting.pop()
            if length % extents[leg] == 0:
                axis.append(leg)
                length //= extents[leg]
            elif extents[leg] % length == 0:
                parts = names.claim_part(leg), names.claim_part(leg)
                extents |= {parts[0]: length, parts[1]: extents[leg] // length}
                for name in ends[leg]:
                    blocks[name] = _split(blocks[name], leg, parts, extents)
                ends |= dict.fromkeys(parts, ends[leg])
                waiting += reversed(parts)
            else:
                pair = leg, waiting.pop()
                blocks = fused(blocks, pair, (*others, *axes, tuple(axis), tuple(waiting)))
                extents[leg], ends = extents[leg] * extents[pair[1]], ends_of(blocks)
                waiting.append(leg)
        if not axis:
            axis.append(names.claim_member("i"))
            neighbour = ends[waiting[-1]][0] if waiting else next(reversed(blocks))
            indices, array = blocks[neighbour]
            blocks[neighbour] = Block((*indices, axis[0]), array[..., None])
        axes.append(tuple(axis))
    for leg in waiting:  # of size 1
        for name in ends[leg]:
            blocks[name] = _split(blocks[name], leg, (), extents)
    return blocks, tuple(axes)


def fused(blocks: Blocks, run: tuple[str, ...], others: Axes) -> Blocks:
    """With a run of legs as one, under the name of the first, and their nodes as one."""
    holders = [name for name, block in blocks.items() if not set(run).isdisjoint(block.indices)]
    blocks = merged(blocks, holders, (*others, run))
    block = blocks[holders[0]]
    rest = [index for index in block.indices if index not in run]
    array = contract([block], [*run, *rest])
    return blocks | {
        holders[0]: Block((run[0], *rest), array.reshape(-1, *array.shape[len(run) :]))
    }


def _split(block: Block, index: str, parts: tuple[str, ...], extents: Mapping[str, int]) -> Block:
    at = block.indices.index(index)
    indices = (*block.indices[:at], *parts, *block.indices[at + 1 :])
    shape = block.array.shape
    return Block(
        indices, block.array.reshape(*shape[:at], *map(extents.get, parts), *shape[at + 1 :])
    )


def beside(guest: Tensor, axes: int, host: Network, legs: Sequence[str]) -> tuple[Blocks, Axes]:
    """The blocks of a plain tensor whose first axes are read as some legs of `host`.

    They share no other name with `host`. The tensor's remaining axes are returned too.
    """
    net, names = guest.network, Names(host.names)
    own = [leg for axis in net.output[:axes] for leg in axis]
    shape = [host.extents[leg] for leg in legs]
    is_alike = shape == [net.extents[leg] for leg in own]
    new = dict(zip(own, legs, strict=True)) if is_alike else {}
    new |= names.claim_all([name for name in (*net.extents, *guest.arrays) if name not in new])
    blocks = renamed(blocks_of(guest), new)
    rest = tuple([tuple([new[leg] for leg in axis]) for axis in net.output[axes:]])
    if is_alike:
        return blocks, rest
    blocks, runs = regrouped(blocks, [new[leg] for leg in own], shape, rest, names)
    for run in runs:
        if len(run) > 1:
            blocks = fused(blocks, run, runs + rest)
    return renamed(blocks, {run[0]: leg for run, leg in zip(runs, legs, strict=True)}), rest
