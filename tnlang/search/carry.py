"""The moves, each with the rule that carries the arrays across it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tnlang.ir import Index, Network
from tnlang.runtime import kernel
from tnlang.search.candidate import Candidate, fold, others, size_of
from tnlang.search.factoring import factored
from tnlang.transforms import moves

# New slices start this much smaller than the entries beside them.
_PADDING_SCALE = 0.1
_LARGE_SIDE = 300


class Slices(NamedTuple):
    """A node's array with a column for each value of a bond, and its other indices as rows."""

    rows: Sequence[str]
    columns: np.ndarray


def set_rank(old: Candidate, name: str, value: int, rng: np.random.Generator) -> Candidate:
    """Drop the last slices of a rank or bond, or add some that keep the value.

    The new slices are zero at a bond's first end and random at its others, so that a sweep, which
    takes the nodes in order, can put them to use.
    """
    net = moves.set_rank(old.net, name, value)
    arrays = dict(old.arrays)
    for node in (node for node in net.nodes if node.name in arrays):
        before = [old.net.extents[index] for index in node.indices]
        after = [net.extents[index] for index in node.indices]
        if before == after:
            continue
        kept = tuple([slice(min(lengths)) for lengths in zip(before, after, strict=True)])
        array = old.arrays[node.name].reshape(before)
        typical = np.linalg.norm(array) / math.sqrt(array.size)
        padded = (_PADDING_SCALE * typical * rng.standard_normal(after)).astype(array.dtype)
        for axis, index in enumerate(node.indices):
            if net.ends[index][0] == node.name:
                np.moveaxis(padded, axis, 0)[before[axis] :] = 0
        padded[kept] = array[kept]
        arrays[node.name] = padded.reshape(net.shape_of(node.axes))
    return Candidate(net, arrays, f"set rank {name} to {value}")


def with_slices(old: Candidate, bond: str, slices: Mapping[str, Slices]) -> Candidate:
    """Give a bond other slices at each of its ends."""
    net = moves.set_rank(old.net, bond, next(iter(slices.values())).columns.shape[-1])
    arrays = dict(old.arrays)
    for node, (rows, columns) in slices.items():
        arrays[node] = fold(net, node, columns, [rows, [bond]])
    return Candidate(net, arrays)


def slices_of(candidate: Candidate, bond: str) -> dict[str, Slices]:
    """The slices that each end of a bond has now."""
    rows = {node: others(candidate.net, node, [bond]) for node in candidate.net.ends[bond]}
    return {
        node: Slices(rows[node], candidate.unfolded(node, [rows[node], [bond]])) for node in rows
    }


def add_bond(old: Candidate, ends: Sequence[str]) -> tuple[Candidate, str]:
    """Join nodes by an edge or hyperedge of rank one, which keeps the value. Also give its name."""
    if len(ends) == 2:
        net = moves.add_edge(old.net, ends[0], ends[1])
    else:
        net = moves.add_hyperedge(old.net, ends)
    arrays = {**old.arrays, **{node: old.arrays[node][..., None] for node in ends}}
    return Candidate(net, arrays), net.indices[-1].name


def remove_edge(old: Candidate, bond: str) -> Candidate:
    """Keep the first slice of a bond: at rank one, that is all of it."""
    net = moves.remove_edge(old.net, bond)
    arrays = dict(old.arrays)
    for node, (rows, columns) in slices_of(old, bond).items():
        arrays[node] = fold(net, node, columns[:, 0], [rows])
    return Candidate(net, arrays, old.change)


def fuse_bonds(old: Candidate, kept: str, gone: str) -> Candidate:
    """Make one bond of two that join the same nodes."""
    net = moves.set_rank(moves.remove_edge(old.net, gone), kept, size_of(old.net, [kept, gone]))
    arrays = dict(old.arrays)
    for node in net.ends[kept]:
        rest = others(net, node, [kept])
        arrays[node] = fold(net, node, old.unfolded(node, [rest, [kept, gone]]), [rest, [kept]])
    return Candidate(net, arrays, old.change)


def split_node(
    old: Candidate, node: str, moved: Sequence[str], rank: int, shared: Sequence[str] = ()
) -> Candidate:
    """Split a node by a truncated singular value decomposition, one for each shared position.

    The new node is orthonormal, so that the old one keeps the norm. `rank` is at most the size of
    either side.
    """
    net = moves.split_node(old.net, node, moved, rank, shared)
    kept, edge, new = others(old.net, node, [*moved, *shared]), net.indices[-1], net.nodes[-1]
    matrix = old.unfolded(node, [shared, moved, kept])
    basis = leading_vectors(matrix, rank)
    arrays = {
        **old.arrays,
        node: fold(net, node, basis.mT.conj() @ matrix, [shared, [edge.name], kept]),
        new.name: fold(net, new.name, basis, [shared, moved, [edge.name]]),
    }
    return Candidate(net, arrays, "split a node")


def leading_vectors(matrices: np.ndarray, count: int) -> np.ndarray:
    """The first left singular vectors of each matrix in a stack."""
    rows, columns = matrices.shape[-2:]
    if _LARGE_SIDE <= rows <= columns:
        squares, vectors = np.linalg.eigh(matrices @ matrices.mT.conj())
        # This is several times quicker, but loses the small singular values to rounding.
        if (squares[..., -count] > 1e-8 * squares[..., -1]).all():
            return vectors[..., : -count - 1 : -1]
    if columns > 2 * rows:
        matrices = triangular_factor(matrices.mT).mT  # the same vectors, from a square matrix
    return np.linalg.svd(matrices, full_matrices=False)[0][..., :count]


def triangular_factor(matrices: np.ndarray) -> np.ndarray:
    """The R of each matrix's QR decomposition."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def merge_nodes(old: Candidate, first: str, second: str) -> Candidate:
    """Contract two nodes, which keeps the value."""
    net = moves.merge_nodes(old.net, first, second)
    pair = (old.net.node_by_name[first], old.net.node_by_name[second])
    merged = net.node_by_name[first]
    indices = [
        Index(name, "leg" if name in merged.indices else "hyperedge", old.net.extents[name])
        for name in dict.fromkeys(pair[0].indices + pair[1].indices)
    ]
    product = kernel(Network((), tuple(indices), pair, merged.axes))(old.arrays)
    arrays = {name: array for name, array in old.arrays.items() if name != second}
    return Candidate(net, {**arrays, first: np.asarray(product, order="C")}, "merge two nodes")


def factor_legs(old: Candidate, factors: Mapping[str, Sequence[int]]) -> Candidate:
    """Factor some legs, which changes no array."""
    return replace(old, net=factored(old.net, factors))
