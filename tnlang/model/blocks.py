"""A tensor taken apart for editing: an array for each node, with a named index for each axis."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from tnlang.ir import Axes, Input, Network, Node
from tnlang.model.magnitudes import moderate, times
from tnlang.model.simple_form import network_of, separate
from tnlang.model.tensor import Tensor
from tnlang.runtime import Kernel, kernel
from tnlang.transforms.rebuilding import rebuilt, with_ranks


class Block(NamedTuple):
    indices: tuple[str, ...]
    array: np.ndarray


Blocks = dict[str, Block]
_Shapes = tuple[tuple[int, ...], ...]


def blocks_of(tensor: Tensor) -> Blocks:
    """Of a tensor whose network is plain."""
    extents, blocks = tensor.network.extents, {}
    for node in tensor.network.nodes:
        indices, array = node.indices, tensor.arrays[node.name]
        if (shape := tuple(map(extents.__getitem__, indices))) != array.shape:
            array = array.reshape(shape)
        blocks[node.name] = Block(indices, array)
    return blocks


def tensor_of(blocks: Blocks, output: Axes, old: Network) -> Tensor:
    """The blocks put together, with the declarations of the network that they came from."""
    nodes = {name: block.indices for name, block in blocks.items()}
    return with_arrays(rebuilt(old, nodes, extents_of(blocks.values()), output), blocks)


def with_arrays(net: Network, blocks: Blocks) -> Tensor:
    """Blocks that fit a plain network but for axes of size 1, with their axes as it has them."""
    arrays = {}
    for node in net.nodes:
        indices, array = blocks[node.name]
        is_alike = tuple(zip(indices)) == node.axes
        arrays[node.name] = array if is_alike else array.reshape(net.shape_of(node.axes))
    return Tensor(net, arrays)


def with_ranks_of(blocks: Blocks, net: Network) -> Tensor:
    """The same, on that network's graph with the blocks' own ranks."""
    extents = extents_of(blocks.values())
    ranks = {index: extents[index] for index in extents.keys() & net.extents.keys()}
    return with_arrays(with_ranks(net, ranks), blocks)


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
    return blocks | {
        n: Block(b.indices, arrays[n]) for n, b in blocks.items() if b.array is not arrays[n]
    }


def contract(blocks: Sequence[Block], output: Sequence[str]) -> np.ndarray:
    """The product of a few blocks, summed over all but `output`. Never write to it."""
    if not blocks:
        return np.ones((), np.float32)
    if len(blocks) == 1 and len(blocks[0].indices) == len(output):
        return blocks[0].array.transpose([blocks[0].indices.index(index) for index in output])
    indices, arrays = zip(*blocks, strict=True)
    shapes = tuple([array.shape for array in arrays])
    return product_kernel(indices, shapes, tuple(output)).run(arrays)


def product_kernel(
    operands: Axes,
    shapes: _Shapes,
    output: tuple[str, ...],
    conjugated: tuple[int, ...] = (),
    calls: int = 2,
) -> Kernel:
    """A kernel to `run` on arrays with these indices and shapes. Like products share one."""
    return _product(_numbered(operands, output), shapes, len(output), conjugated, calls)


@lru_cache(maxsize=8192)
def _numbered(operands: Axes, output: tuple[str, ...]) -> Axes:
    """The indices as numbers, the output's first."""
    numbers = {index: str(number) for number, index in enumerate(output)}
    return tuple([tuple([numbers.setdefault(i, str(len(numbers))) for i in o]) for o in operands])


@lru_cache(maxsize=8192)
def _product(
    pattern: Axes, shapes: _Shapes, order: int, conjugated: tuple[int, ...], calls: int
) -> Kernel:
    contents = [Input(conjugate=number in conjugated) for number in range(len(pattern))]
    nodes = list(map(Node, _names(len(pattern)), map(separate, pattern), contents))
    extents = dict(zip(chain(*pattern), chain(*shapes), strict=True))
    return kernel(network_of(nodes, separate(map(str, range(order))), extents), calls)


@lru_cache(maxsize=64)
def _names(count: int) -> list[str]:
    return [f"<{number}>" for number in range(count)]


def moderate_blocks(blocks: Sequence[Block]) -> tuple[list[Block], int]:
    """Blocks with norms near 1, and the power of two that restores their product."""
    parts, exponent = [], 0
    for block in blocks:
        array, shift = moderate(block.array)
        parts.append(Block(block.indices, array) if shift else block)
        exponent += shift
    return parts, exponent


def loose_tensor(blocks: Sequence[Block], output: Axes) -> Tensor:
    """The product of any blocks, as a network that is only to be run."""
    nodes = list(map(Node, _names(len(blocks)), [separate(block.indices) for block in blocks]))
    arrays = {node.name: block.array for node, block in zip(nodes, blocks, strict=True)}
    return Tensor(network_of(nodes, output, extents_of(blocks)), arrays)
