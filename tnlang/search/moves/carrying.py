"""The moves of `tnlang.transforms`, each with the rule that carries the arrays across it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tnlang.model.blocks import Block, contract
from tnlang.model.svd import leading_vectors
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import Groups, fold, others, size_of, unfold
from tnlang.search.moves.move import Frozen
from tnlang.transforms import moves

# For each end of a bond, its array with a column for each slice and its other indices as rows.
Slices = Mapping[str, np.ndarray]

# New slices start this much smaller than the entries beside them.
_FAINT = 0.1


def unfolded(tensor: Tensor, node: str, groups: Groups) -> np.ndarray:
    return unfold(tensor.network, node, tensor.arrays[node], groups)


def block_of(tensor: Tensor, node: str) -> Block:
    indices = tensor.network.node_by_name[node].indices
    return Block(indices, unfolded(tensor, node, list(zip(indices))))


def kind_of(ends: Sequence[str]) -> str:
    return "an edge" if len(ends) == 2 else "a hyperedge"


def slices_of(tensor: Tensor, bond: str) -> Slices:
    net = tensor.network
    return {n: unfolded(tensor, n, [others(net, n, [bond]), [bond]]) for n in net.ends[bond]}


def with_slices(old: Tensor, bond: str, slices: Slices) -> Tensor:
    """Give a bond other slices at each of its ends."""
    net = moves.set_rank(old.network, bond, next(iter(slices.values())).shape[1])
    new = {n: fold(net, n, slices[n], [others(net, n, [bond]), [bond]]) for n in slices}
    return Tensor(net, old.arrays | new)


def with_more(old: Tensor, bond: str, added: Slices) -> Tensor:
    both = {node: np.hstack([own, added[node]]) for node, own in slices_of(old, bond).items()}
    return with_slices(old, bond, both)


def faint_slices(tensor: Tensor, bond: str, count: int, rng: np.random.Generator) -> Slices:
    """Random slices that are small beside those that a bond has."""
    slices = {}
    for node, own in slices_of(tensor, bond).items():
        typical = np.linalg.norm(own) / math.sqrt(own.size)
        slices[node] = (_FAINT * typical * rng.standard_normal((len(own), count))).astype(own.dtype)
    return slices


def raised(old: Tensor, bond: str, rng: np.random.Generator) -> Tensor:
    return with_more(old, bond, faint_slices(old, bond, 1, rng))


def joined(old: Tensor, ends: Sequence[str], frozen: Frozen) -> tuple[Tensor, str]:
    """The tensor with a bond on just those nodes, and its name: if need be, an edge of rank one."""
    net = old.network
    if bonds := [bond for bond in frozen.free_bonds(net) if net.ends[bond] == list(ends)]:
        return old, bonds[0]
    net = moves.add_edge(net, ends[0], ends[1])
    arrays = {node: old.arrays[node][..., None] for node in ends}
    return Tensor(net, old.arrays | arrays), net.indices[-1].name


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
    rest = fold(net, node, basis.mT.conj() @ matrix, [shared, [edge.name], kept])
    part = fold(net, new.name, basis, [shared, moved, [edge.name]])
    return Tensor(net, old.arrays | {node: rest, new.name: part})


def merge_nodes(old: Tensor, first: str, second: str) -> Tensor:
    """Contract two nodes, which keeps the value."""
    net = moves.merge_nodes(old.network, first, second)
    pair = [block_of(old, first), block_of(old, second)]
    merged = net.node_by_name[first].indices
    arrays = {name: array for name, array in old.arrays.items() if name != second}
    return Tensor(net, arrays | {first: fold(net, first, contract(pair, merged), [merged])})
