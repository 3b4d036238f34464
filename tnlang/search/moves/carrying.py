"""The moves of `tnlang.transforms`, each with the rule that carries the arrays across it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tnlang.ir import Network
from tnlang.model.blocks import Block, contract
from tnlang.model.svd import leading_vectors
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import Groups, fold, others, size_of, unfold
from tnlang.transforms import moves

# New slices start this much smaller than the entries beside them.
_PADDING_SCALE = 0.1


class Slices(NamedTuple):
    """A node's array with a column for each value of a bond, and its other indices as rows."""

    rows: Sequence[str]
    columns: np.ndarray


def unfolded(tensor: Tensor, node: str, groups: Groups) -> np.ndarray:
    return unfold(tensor.network, node, tensor.arrays[node], groups)


def summed_within(net: Network, nodes: Sequence[str]) -> set[str]:
    """The bonds that have all their ends among some nodes."""
    held = {index for node in nodes for index in net.node_by_name[node].indices}
    return {i for i in held if net.index_by_name[i].kind != "leg" and {*net.ends[i]} <= {*nodes}}


def kind_of(ends: Sequence[str]) -> str:
    return "an edge" if len(ends) == 2 else "a hyperedge"


def set_rank(old: Tensor, name: str, value: int, rng: np.random.Generator) -> Tensor:
    """Drop the last slices of a rank or bond, or add small random ones."""
    net = moves.set_rank(old.network, name, value)
    arrays = dict(old.arrays)
    for node in (node for node in net.nodes if node.name in arrays):
        before = [old.network.extents[index] for index in node.indices]
        after = [net.extents[index] for index in node.indices]
        if before == after:
            continue
        kept = tuple([slice(min(lengths)) for lengths in zip(before, after, strict=True)])
        array = old.arrays[node.name].reshape(before)
        typical = np.linalg.norm(array) / math.sqrt(array.size)
        padded = (_PADDING_SCALE * typical * rng.standard_normal(after)).astype(array.dtype)
        padded[kept] = array[kept]
        arrays[node.name] = padded.reshape(net.shape_of(node.axes))
    return Tensor(net, arrays)


def slices_of(tensor: Tensor, bond: str) -> dict[str, Slices]:
    """The slices that each end of a bond has now."""
    rows = {node: others(tensor.network, node, [bond]) for node in tensor.network.ends[bond]}
    return {node: Slices(rows[node], unfolded(tensor, node, [rows[node], [bond]])) for node in rows}


def with_slices(old: Tensor, bond: str, slices: Mapping[str, Slices]) -> Tensor:
    """Give a bond other slices at each of its ends."""
    net = moves.set_rank(old.network, bond, next(iter(slices.values())).columns.shape[-1])
    arrays = dict(old.arrays)
    for node, (rows, columns) in slices.items():
        arrays[node] = fold(net, node, columns, [rows, [bond]])
    return Tensor(net, arrays)


def add_bond(old: Tensor, ends: Sequence[str]) -> tuple[Tensor, str]:
    """Join nodes by an edge or hyperedge of rank one, which keeps the value. Also give its name."""
    if len(ends) == 2:
        net = moves.add_edge(old.network, ends[0], ends[1])
    else:
        net = moves.add_hyperedge(old.network, ends)
    arrays = {**old.arrays, **{node: old.arrays[node][..., None] for node in ends}}
    return Tensor(net, arrays), net.indices[-1].name


def remove_edge(old: Tensor, bond: str) -> Tensor:
    """Keep the first slice of a bond: at rank one, that is all of it."""
    net = moves.remove_edge(old.network, bond)
    arrays = dict(old.arrays)
    for node, (rows, columns) in slices_of(old, bond).items():
        arrays[node] = fold(net, node, columns[:, 0], [rows])
    return Tensor(net, arrays)


def fuse_bonds(old: Tensor, kept: str, gone: str) -> Tensor:
    """Make one bond of two that join the same nodes."""
    size = size_of(old.network, [kept, gone])
    net, arrays = moves.set_rank(moves.remove_edge(old.network, gone), kept, size), dict(old.arrays)
    for node in net.ends[kept]:
        rest = others(net, node, [kept])
        arrays[node] = fold(net, node, unfolded(old, node, [rest, [kept, gone]]), [rest, [kept]])
    return Tensor(net, arrays)


def split_node(
    old: Tensor, node: str, moved: Sequence[str], rank: int, shared: Sequence[str] = ()
) -> Tensor:
    """Split a node by a truncated singular value decomposition, one for each shared position.

    The new node is orthonormal, so that the old one keeps the norm. `rank` is at most the size of
    either side.
    """
    net = moves.split_node(old.network, node, moved, rank, shared)
    kept, edge, new = others(old.network, node, [*moved, *shared]), net.indices[-1], net.nodes[-1]
    matrix = unfolded(old, node, [shared, moved, kept])
    basis = leading_vectors(matrix, rank)
    arrays = {
        **old.arrays,
        node: fold(net, node, basis.mT.conj() @ matrix, [shared, [edge.name], kept]),
        new.name: fold(net, new.name, basis, [shared, moved, [edge.name]]),
    }
    return Tensor(net, arrays)


def merge_nodes(old: Tensor, first: str, second: str) -> Tensor:
    """Contract two nodes, which keeps the value."""
    net = moves.merge_nodes(old.network, first, second)
    held = {node: old.network.node_by_name[node].indices for node in (first, second)}
    pair = [Block(held[node], unfolded(old, node, list(zip(held[node])))) for node in held]
    merged = net.node_by_name[first].indices
    arrays = {name: array for name, array in old.arrays.items() if name != second}
    return Tensor(net, arrays | {first: fold(net, first, contract(pair, merged), [merged])})
