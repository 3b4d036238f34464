"""Orthogonalising and truncating a tree, by QR and SVD.

What lies on one side of an edge is an orthonormal basis times a small factor. Only the factors
are found, not the bases. Then each node in turn, leaves first, is cut to the leading singular
vectors of the whole tensor across its edge. Each cut is an orthogonal projection of the last
one's result, so the squared errors add up exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from tnlang.model.blocks import Block, Blocks, contract, moderate_blocks, scaled_blocks
from tnlang.model.magnitudes import magnitude, moderate
from tnlang.model.sites import Sites
from tnlang.model.svd import row_factor, truncated_basis
from tnlang.model.tensor import as_double, squared_norm
from tnlang.model.trees import Tree

# From an edge and a matrix with the tensor's left singular vectors across it: the basis to keep.
Choice = Callable[[str, np.ndarray], np.ndarray]

# Of the squared norm: less than this across an edge is rounding.
_NOISE = 1e-30


class Sweep:
    """The factors of some sites on a tree, each found when it is first needed."""

    def __init__(self, sites: Sites, tree: Tree) -> None:
        self._bundles, self._tree = sites.bundles, tree
        self._blocks = {
            name: moderate_blocks([Block(i, as_double(array)) for i, array in held])
            for name, held in sites.blocks.items()
        }
        # For a node and one of its edges: the factor of its side, and that one's power of two.
        self._factors: dict[tuple[str, str], tuple[Block, int]] = {}

    def norm(self) -> Fraction:
        core, exponent = self._centre()
        return magnitude(math.sqrt(squared_norm(core.array)), exponent)

    def singular_values(self, edge: str) -> tuple[np.ndarray, int]:
        """With their power of two."""
        (left, first), (right, second) = [
            self._factor(end, edge) for end in self._tree.network.ends[edge]
        ]
        product = _as_matrix(left) @ _as_matrix(right).T
        return np.linalg.svd(product, compute_uv=False), first + second

    def project(self, choose: Choice | None = None) -> tuple[Blocks, int]:
        """Blocks that are orthonormal towards the root, and the power of two that it lacks."""
        tree, blocks = self._tree, {}
        for node in tree.order[:-1]:
            edge = tree.up[node]
            rows, array, exponent = self._side(node, edge)
            matrix = array.reshape(math.prod(array.shape[: len(rows)]), -1)
            if choose:
                outside = _as_matrix(self._factor(tree.parent(node), edge)[0])
                basis = choose(edge, moderate(matrix @ outside.T)[0])
                del self._factors[tree.parent(node), edge]
            else:
                basis = np.linalg.qr(matrix).Q
            blocks[node] = Block((*rows, edge), basis.reshape(*array.shape[: len(rows)], -1))
            self._keep(node, edge, basis.conj().T @ matrix, array.shape[len(rows) :], exponent)
        blocks[tree.root], exponent = self._centre()
        return {n.name: _ordered(blocks[n.name], n.indices) for n in tree.network.nodes}, exponent

    def _centre(self) -> tuple[Block, int]:
        root = self._tree.root
        for edge, other in self._tree.neighbours[root].items():
            self._factor(other, edge)
        rows, array, exponent = self._side(root, None)
        array, shift = moderate(array)
        return Block(tuple(rows), array), exponent + shift

    def _factor(self, node: str, edge: str) -> tuple[Block, int]:
        wanted, neighbours = [(node, edge)], self._tree.neighbours
        if wanted[0] not in self._factors:
            for near, towards in wanted:
                sides = [(far, e) for e, far in neighbours[near].items() if e != towards]
                wanted += [side for side in sides if side not in self._factors]
            for near, towards in reversed(wanted):
                rows, array, exponent = self._side(near, towards)
                factor = row_factor(array.reshape(math.prod(array.shape[: len(rows)]), -1))
                self._keep(near, towards, factor, array.shape[len(rows) :], exponent)
        return self._factors[node, edge]

    def _keep(
        self, node: str, edge: str, factor: np.ndarray, bundle: tuple[int, ...], exponent: int
    ) -> None:
        factor, shift = moderate(factor)
        block = Block((f"<{edge}>", *self._bundles.get(edge, ())), factor.reshape(-1, *bundle))
        self._factors[node, edge] = block, exponent + shift

    def _side(self, node: str, edge: str | None) -> tuple[list[str], np.ndarray, int]:
        """A site times its factors but across one edge: the node's other indices, then a bundle."""
        blocks, exponent = self._blocks[node]
        blocks, neighbours, rows, labels = list(blocks), self._tree.neighbours[node], [], []
        for index in self._tree.network.node_by_name[node].indices:
            if index in neighbours and index != edge:
                factor, shift = self._factors[neighbours[index], index]
                blocks.append(factor)
                exponent += shift
                rows.append(index)
                labels.append(factor.indices[0])
            elif index != edge:
                rows.append(index)
                labels.append(index)
        output = [*labels, *(self._bundles.get(edge, ()) if edge else ())]
        return rows, contract(blocks, output) if blocks else np.ones(()), exponent


def _as_matrix(factor: Block) -> np.ndarray:
    return factor.array.reshape(len(factor.array), -1)


def _ordered(block: Block, indices: tuple[str, ...]) -> Block:
    return Block(indices, np.array(contract([block], indices), order="C"))


def truncated(
    sites: Sites, tree: Tree, tol: float, most: Callable[[str], int]
) -> tuple[Blocks, float]:
    """Blocks of the least ranks within a relative error, up to `most` for each edge; and theirs."""
    lost, remaining = 0.0, len(tree.order) - 1

    def choose(edge: str, matrix: np.ndarray) -> np.ndarray:
        nonlocal lost, remaining
        # What earlier edges did not use of the tolerance is shared among the later ones.
        allowed = max((min(tol, 1) ** 2 - lost) / remaining, _NOISE)
        basis, share = truncated_basis(matrix, allowed, most(edge))
        lost, remaining = lost + share * (1 - lost), remaining - 1
        return basis

    blocks, exponent = Sweep(sites, tree).project(choose)
    return scaled_blocks(blocks, magnitude(1, exponent), tree.root), math.sqrt(lost)
