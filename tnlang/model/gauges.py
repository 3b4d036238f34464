"""Other arrays for the same value, and what is the same for them all."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from tnlang.errors import DataError, suggestion
from tnlang.ir import Names
from tnlang.model.blocks import (
    Block,
    blocks_of,
    scaled_blocks,
    tensor_of,
    with_arrays,
    with_ranks_of,
)
from tnlang.model.editing import plain
from tnlang.model.magnitudes import as_float, magnitude, shifted, times
from tnlang.model.simple_form import legs_of
from tnlang.model.svd import balanced_pair, leading_vectors
from tnlang.model.sweeps import Sweep, swept
from tnlang.model.tensor import Tensor, in_double, unit_of
from tnlang.model.tree_svd import padded
from tnlang.model.trees import as_tree
from tnlang.model.unfolding import common, fold, others, own_legs, size_of, unfold
from tnlang.model.unformed import terms_of


def orthogonalised(tensor: Tensor, centre: str) -> Tensor:
    """A plain tree with every other node orthonormal towards one, but for zeros in excess ranks."""
    tree = as_tree(tensor.network, centre)
    assert tree is not None
    blocks, exponent = swept(terms_of(tensor, tree.network), tree, Sweep.project)
    blocks = scaled_blocks(blocks, magnitude(1, exponent), centre)
    return with_arrays(tensor.network, padded(blocks, tree.network))


def balanced_along(tensor: Tensor, bonds: Iterable[str]) -> Tensor:
    """Give the slices at the ends of some bonds equal norms, and make those of edges orthogonal.

    This fixes the gauge that fitting leaves adrift. Whitenings and ridges depend on it.
    """
    net, arrays = tensor.network, dict(tensor.arrays)
    for bond in bonds:
        ends = net.ends[bond]
        held = common(net, *ends) if len(ends) == 2 else (bond,)
        shared = [index for index in held if index != bond]
        groups = {node: [shared, others(net, node, held), [bond]] for node in ends}
        stacks = [unfold(net, node, arrays[node], groups[node]) for node in ends]
        if len(ends) == 2 and all(stack.shape[1] >= stack.shape[2] for stack in stacks):
            stacks = balanced_pair(*stacks)
        else:
            norms = np.array([np.linalg.norm(stack, axis=1, keepdims=True) for stack in stacks])
            stacks = list(map(np.multiply, stacks, equalising(norms)))
        for node, stack in zip(ends, stacks, strict=True):
            arrays[node] = fold(net, node, stack, groups[node])
    return Tensor(net, arrays)


def equalising(norms: np.ndarray) -> np.ndarray:
    """Factors that make norms equal along the first axis and keep their product.

    >>> equalising(np.array([1.0, 4.0]))
    array([2. , 0.5])
    """
    logarithms = np.log(np.where(norms.all(axis=0), norms, 1.0))
    return np.exp(logarithms.mean(axis=0) - logarithms)


def normalized(tensor: Tensor) -> Tensor:
    """The same value, with all of the scale in one node and the others in a standard form."""
    tensor = plain(in_double(tensor))
    net = tensor.network
    bonds = [index for index in net.indices if index.kind != "leg"]
    if (
        [bond.kind for bond in bonds] == ["hyperedge"]
        and len(net.ends[bonds[0].name]) == len(net.nodes)
        and all(len(net.ends[leg]) == 1 for leg in legs_of(net))
    ):
        return _normalized_terms(tensor, bonds[0].name)
    if tree := as_tree(net):
        blocks, exponent = swept(
            terms_of(tensor, tree.network), tree, lambda sweep: sweep.project(_singular_basis)
        )
        return _with_scale(with_ranks_of(blocks, net), tree.root, magnitude(1, exponent))
    sizes = {name: unit_of(array) for name, array in tensor.arrays.items()}
    arrays = {name: np.asarray(array / sizes[name]) for name, array in tensor.arrays.items()}
    factor = math.prod(map(Fraction, sizes.values()), start=Fraction(1))
    return _with_scale(Tensor(net, arrays), net.nodes[0].name, factor)


def _singular_basis(_: str, matrix: np.ndarray) -> np.ndarray:
    basis = leading_vectors(matrix, min(matrix.shape))
    return np.asarray(basis / _phases(basis))


def _phases(columns: np.ndarray) -> np.ndarray:
    """Of each column's largest entry."""
    largest = np.take_along_axis(columns, abs(columns).argmax(axis=0)[None], 0)[0]
    return np.where(largest == 0, 1, np.sign(largest))


def _normalized_terms(tensor: Tensor, bond: str) -> Tensor:
    """Columns of norm 1, and weights that fall. The last factor takes the signs of the others."""
    net, blocks = tensor.network, {}
    weights, exponents = np.ones(net.extents[bond]), np.zeros(net.extents[bond], int)
    for name, (indices, array) in blocks_of(tensor).items():
        slices = array.swapaxes(indices.index(bond), -1)
        columns = slices.reshape(-1, len(weights))
        sizes = np.array([unit_of(column) for column in columns.T])
        phases, (mantissas, shifts) = _phases(columns), np.frexp(sizes * columns.any(axis=0))
        weights = weights * mantissas * phases
        more = np.frexp(abs(weights))[1]
        weights, exponents = weights * 0.5**more, exponents + shifts + more
        if len(indices) > 1:
            blocks[name] = Block(indices, slices / sizes / phases)
    top = int(exponents[weights != 0].max()) if weights.any() else 0
    signs, weights = _phases(weights[None]), np.ldexp(abs(weights), exponents - top)
    order = np.argsort(-weights, kind="stable")
    for name, (indices, slices) in blocks.items():
        slices = slices * signs if name == next(reversed(blocks)) else slices
        blocks[name] = Block(indices, slices[..., order].swapaxes(indices.index(bond), -1))
    spare = [name for name in net.node_by_name if name not in blocks]
    name = spare[0] if spare else Names(net.names).claim("weights")
    blocks[name] = Block((bond,), (weights if blocks else weights * signs)[order])
    return _with_scale(tensor_of(blocks, net.output, net), name, magnitude(1, top))


def _with_scale(tensor: Tensor, centre: str, factor: Fraction) -> Tensor:
    """Times a factor, in one node. What floats cannot hold goes in the spec's scale."""
    count = round((factor.numerator.bit_length() - factor.denominator.bit_length()) / 1800) * 2
    step = 2.0 ** math.copysign(900, count)
    array = times({centre: tensor.arrays[centre]}, factor / Fraction(step) ** abs(count))
    net = replace(tensor.network, scale=(step,) * abs(count), source=None)
    return Tensor(net, tensor.arrays | array)


def singular_values(tensor: Tensor, edge: str) -> np.ndarray:
    """Of a tree, unfolded with the legs on one side of an edge as its rows."""
    given, tensor = tensor.network, plain(tensor)
    edges = [i.name for i in given.indices if i.kind != "leg"]
    if edge not in edges:
        raise DataError(f"the model has no edge {edge!r}{suggestion(str(edge), edges)}")
    net, tree = tensor.network, as_tree(tensor.network)
    if tree is None or (edge not in tree.network.ends and given.extents[edge] > 1):
        raise DataError(
            f"'{edge}' is not an edge of a tree: singular values need a network with no loop, "
            "hyperedge or shared leg"
        )
    terms = terms_of(tensor, tree.network)
    if edge not in tree.network.ends:
        return np.array([as_float(swept(terms, tree, Sweep.norm), "the singular value")])
    values, exponent = swept(terms, tree, lambda sweep: sweep.singular_values(edge))
    as_float(magnitude(values[0], exponent), "the largest singular value")
    below = {min(net.ends[edge], key=tree.order.index)}
    for node in reversed(tree.order[:-1]):
        if tree.parent(node) in below:
            below.add(node)
    rows = size_of(net, [leg for node in below for leg in own_legs(net, node)])
    count = min(net.extents[edge], rows, math.prod(net.shape) // rows)
    return np.pad(shifted(values, exponent), (0, count))[:count]
