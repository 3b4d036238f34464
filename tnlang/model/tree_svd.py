"""The arrays of a given tree that come closest to an array, or to another network."""

from __future__ import annotations

import math

import numpy as np

from tnlang.ir import Network
from tnlang.model.blocks import Block, Blocks, with_arrays
from tnlang.model.editing import beside, plain
from tnlang.model.magnitudes import magnitude, moderate, times
from tnlang.model.simple_form import legs_of
from tnlang.model.sites import Sites, sites_on
from tnlang.model.svd import leading_part
from tnlang.model.sweeps import truncated
from tnlang.model.tensor import Arrays, Tensor, in_double, squared_norm
from tnlang.model.trees import as_tree
from tnlang.model.unfolding import fold, size_of, unfolding
from tnlang.model.values import scaled_value

# The most numbers of a dense tensor, and multiply-adds of a sweep, that are spent unasked.
MOST_DENSE = 2**25
MOST_WORK = 1e11


def tree_of_array(
    net: Network, array: np.ndarray, rng: np.random.Generator
) -> tuple[Tensor, float]:
    """Split a plain tree off an array, leaf by leaf, by truncated SVDs; and the relative error."""
    held, exponent = legs_of(net), 0
    rest = array.reshape([net.extents[leg] for leg in held])
    if not 1e-100 < (total := squared_norm(rest)) < 1e100:
        rest, exponent = moderate(rest)
        total = squared_norm(rest)
    # A bond of rank 1 joins nothing, and may close a loop.
    waiting = {
        node.name: [i for i in node.indices if net.extents[i] > 1 or i in held]
        for node in net.nodes
    }
    arrays: Arrays = {}
    lost = 0.0

    def priority(name: str) -> tuple[bool, float]:
        """Leaves come first, and among them the one that shrinks the rest most."""
        known = [index for index in waiting[name] if index in held]
        bonds = [index for index in waiting[name] if index not in held]
        return len(bonds) > 1, size_of(net, bonds) / size_of(net, known)

    while waiting:
        name = min(waiting, key=priority)
        indices = waiting.pop(name)
        known = [index for index in held if index in indices]
        bonds = [index for index in indices if index not in held]
        matrix = unfolding(rest, held, known)
        if waiting:
            rank = size_of(net, bonds)
            square = total if not arrays else None
            matrix, rest, share = leading_part(matrix, rank, rng, square)
            lost += share
            if excess := rank - len(rest):
                matrix = np.pad(matrix, [(0, 0), (0, excess)])
                rest = np.pad(rest, [(0, excess), (0, 0)])
            held = bonds + [index for index in held if index not in indices]
            rest = rest.reshape([net.extents[index] for index in held])
        spare = [i for i in net.node_by_name[name].indices if i not in indices]
        arrays[name] = fold(
            net, name, matrix if arrays or waiting else matrix.copy(), [known, bonds, spare]
        )
    arrays = times(arrays, magnitude(1, exponent), name) if exponent else arrays
    tensor = Tensor(net, {node.name: arrays[node.name] for node in net.nodes})
    return tensor, math.sqrt(lost / (total or 1))


def tree_of_tensor(
    net: Network, tensor: Tensor, rng: np.random.Generator
) -> tuple[Tensor, float] | None:
    """The same for another network of that shape, or None if no exact way is affordable."""
    tree, size = as_tree(net), math.prod(net.shape)
    assert tree is not None
    sites = laid_on(tree.network, tensor)
    if size <= MOST_DENSE and (sites is None or work_of(sites) > 100 * size):
        array, factor = scaled_value(in_double(tensor))
        fitted, error = tree_of_array(net, array, rng)
        return Tensor(net, times(fitted.arrays, factor)), error
    if sites is None:
        return None
    blocks, error = truncated([sites], tree, 0, tree.network.extents.__getitem__)
    return with_arrays(net, padded(blocks, tree.network)), error


def laid_on(host: Network, tensor: Tensor) -> Sites | None:
    """Any tensor on the graph of a tree of its shape, if a sweep over that is affordable."""
    blocks, _ = beside(plain(tensor), len(tensor.shape), host, legs_of(host))
    sites = sites_on(host, blocks, MOST_DENSE * len(host.nodes))
    if sites is None:
        return None
    volumes = [sites.volume(node) for node in sites.blocks]
    is_affordable = work_of(sites) <= MOST_WORK and max(volumes) <= MOST_DENSE
    return sites if is_affordable or sum(volumes) <= tensor.parameters else None


def work_of(sites: Sites) -> int:
    """Roughly the multiply-adds of a sweep."""
    return sum(
        [
            sites.volume(node.name)
            * max([sites.extents[i] for i in node.indices if i in sites.bundles], default=1)
            for node in sites.host.nodes
        ]
    )


def padded(blocks: Blocks, net: Network) -> Blocks:
    """Blocks with zeros added, up to a network's ranks."""
    grown = {}
    for name, (indices, array) in blocks.items():
        shape = tuple([net.extents[index] for index in indices])
        if shape != array.shape:
            array, small = np.zeros(shape, array.dtype), array
            array[tuple(map(slice, small.shape))] = small
        grown[name] = Block(indices, array)
    return grown
