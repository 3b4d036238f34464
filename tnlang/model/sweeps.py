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
from typing import NamedTuple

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


class _Side(NamedTuple):
    """A site times the factors across all its edges but one, whose bundle gives the columns."""

    matrix: np.ndarray
    rows: list[str]
    shape: tuple[int, ...]  # of the rows
    bundle: tuple[int, ...]
    exponent: int


class Sweep:
    """The factors of some sites on a tree, each found when it is first needed."""

    def __init__(self, sites: Sites, tree: Tree, is_rough: bool = False) -> None:
        """Rough factors are quicker, and right to eight digits in every direction."""
        self._is_rough = self._tries_gram = is_rough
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
        """New blocks that are orthonormal towards the root, and the power of two that it lacks."""
        tree, blocks = self._tree, {}
        for node in tree.order[:-1]:
            edge, outside = tree.up[node], (tree.parent(node), tree.up[node])
            side = self._side(node, edge)
            if choose:
                weights = _as_matrix(self._factor(*outside)[0])
                basis = choose(edge, moderate(side.matrix @ weights.T)[0])
                del self._factors[outside]
            else:
                basis = np.linalg.qr(side.matrix).Q
            self._keep(node, edge, basis.conj().T @ side.matrix, side)
            block = Block((*side.rows, edge), basis.reshape(*side.shape, -1))
            indices = tree.network.node_by_name[node].indices
            blocks[node] = Block(indices, np.ascontiguousarray(contract([block], indices)))
        blocks[tree.root], exponent = self._centre()
        return {name: blocks[name] for name in tree.network.node_by_name}, exponent

    def _centre(self) -> tuple[Block, int]:
        for edge, other in self._tree.neighbours[self._tree.root].items():
            self._factor(other, edge)
        side = self._side(self._tree.root, None)
        array, shift = moderate(side.matrix.reshape(side.shape).copy())
        return Block(tuple(side.rows), array), side.exponent + shift

    def _factor(self, node: str, edge: str) -> tuple[Block, int]:
        wanted, neighbours = [(node, edge)], self._tree.neighbours
        if wanted[0] not in self._factors:
            for near, towards in wanted:
                sides = [(far, e) for e, far in neighbours[near].items() if e != towards]
                wanted += [side for side in sides if side not in self._factors]
            for near, towards in reversed(wanted):
                side = self._side(near, towards)
                factor = row_factor(side.matrix, self._tries_gram)
                # Dependent columns, which a Gram matrix cannot factor, come edge after edge.
                self._tries_gram = self._is_rough and len(factor) == min(side.matrix.shape)
                self._keep(near, towards, factor, side)
        return self._factors[node, edge]

    def _keep(self, node: str, edge: str, factor: np.ndarray, side: _Side) -> None:
        factor, shift = moderate(factor)
        block = Block((f"<{edge}>", *self._bundles.get(edge, ())), factor.reshape(-1, *side.bundle))
        self._factors[node, edge] = block, side.exponent + shift

    def _side(self, node: str, edge: str | None) -> _Side:
        (site, exponent), neighbours = self._blocks[node], self._tree.neighbours[node]
        indices = self._tree.network.node_by_name[node].indices
        blocks, rows, labels = list(site), [index for index in indices if index != edge], []
        for index in rows:
            if index in neighbours:
                factor, shift = self._factors[neighbours[index], index]
                blocks.append(factor)
                exponent += shift
            labels.append(factor.indices[0] if index in neighbours else index)
        bundle = self._bundles.get(edge, ()) if edge else ()
        if not blocks:
            return _Side(np.ones((1, 1)), rows, (), (), exponent)
        if indices[:1] == (edge,):  # the order that the site has already needs no copy
            array = contract(blocks, (*bundle, *labels))
            columns, shape = array.shape[: len(bundle)], array.shape[len(bundle) :]
            return _Side(array.reshape(math.prod(columns), -1).T, rows, shape, columns, exponent)
        array = contract(blocks, (*labels, *bundle))
        shape, columns = array.shape[: len(rows)], array.shape[len(rows) :]
        return _Side(array.reshape(math.prod(shape), -1), rows, shape, columns, exponent)


def _as_matrix(factor: Block) -> np.ndarray:
    return factor.array.reshape(len(factor.array), -1)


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

    blocks, exponent = Sweep(sites, tree, is_rough=True).project(choose)
    return scaled_blocks(blocks, magnitude(1, exponent), tree.root), math.sqrt(lost)
