"""Orthogonalising and truncating a tree, by QR and SVD.

What lies on one side of an edge is an orthonormal basis times a small factor. Only the factors
are found, not the bases. Then each node in turn, leaves first, is cut to the leading singular
vectors of the whole tensor across its edge. Each cut is an orthogonal projection of the last
one's result, so the squared errors add up exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple, TypeVar

import numpy as np

from tnlang.model.blocks import Block, Blocks, contract, moderate_blocks, scaled_blocks
from tnlang.model.lapack import on_one_thread
from tnlang.model.magnitudes import magnitude, moderate, shifted
from tnlang.model.sites import Sites
from tnlang.model.slice_scales import with_even_slices
from tnlang.model.svd import rough_row_factor, row_factor, truncated_basis
from tnlang.model.tensor import as_double, squared_norm
from tnlang.model.trees import Tree

# From an edge and a matrix with the tensor's left singular vectors across it: the basis to keep.
Choice = Callable[[str, np.ndarray], np.ndarray]

# Of the squared norm: less than this across an edge is rounding.
_NOISE = 1e-30
# Where one edge has no rough factor, the next few seldom have.
_PATIENCE = 4

Result = TypeVar("Result")


class _Part(NamedTuple):
    """One term's columns of a matrix: those of its bundle, with a power of two of their own."""

    matrix: np.ndarray
    bundle: tuple[int, ...]
    exponent: int

    def block(self, rows: str, columns: tuple[str, ...]) -> Block:
        """With its axes in the order that they have in memory."""
        if self.matrix.flags.f_contiguous:
            return Block((*columns, rows), self.matrix.T.reshape(*self.bundle, -1))
        return Block((rows, *columns), self.matrix.reshape(-1, *self.bundle))


class Sweep:
    """The factors of a sum of terms on a tree, each found when it is first needed.

    Rough factors are quicker, and still right to eight digits in every direction.
    """

    def __init__(self, terms: Sequence[Sites], tree: Tree, is_rough: bool = False) -> None:
        self._terms, self._tree = terms, tree
        self._edges_to_wait = 0 if is_rough else math.inf
        # For a node and one of its edges: the factor of the node's side.
        self._factors: dict[tuple[str, str], list[_Part]] = {}
        self._sites = {
            node: [_prepared(term.blocks[node]) for term in terms] for node in tree.order
        }

    def norm(self) -> Fraction:
        core, exponent = self._centre()
        return magnitude(math.sqrt(squared_norm(core)), exponent)

    def singular_values(self, edge: str) -> tuple[np.ndarray, int]:
        """With their power of two."""
        left, right = [self._factor(end, edge) for end in self._tree.network.ends[edge]]
        product, exponent = _across(left, right)
        return np.linalg.svd(product, compute_uv=False), exponent

    def project(self, choose: Choice | None = None) -> tuple[Blocks, int]:
        """New blocks that are orthonormal towards the root, and the power of two that it lacks."""
        tree, nodes, blocks = self._tree, self._tree.network.node_by_name, {}
        for node in tree.order[:-1]:
            edge, parent, indices = tree.up[node], tree.parent(node), nodes[node].indices
            side, shape = self._side(node, edge)
            if choose:
                basis = choose(edge, _across(side, self._factor(parent, edge))[0])
                del self._factors[parent, edge]
            else:
                basis = np.linalg.qr(_joined(side)).Q
            self._keep(node, edge, [basis.conj().T @ part.matrix for part in side], side)
            core = basis.reshape(*shape, -1)
            core = core if indices[-1] == edge else np.moveaxis(core, -1, indices.index(edge))
            blocks[node] = Block(indices, np.ascontiguousarray(core))
        centre, exponent = self._centre()
        blocks[tree.root] = Block(nodes[tree.root].indices, centre.copy())
        return {name: blocks[name] for name in nodes}, exponent

    def _centre(self) -> tuple[np.ndarray, int]:
        for edge, other in self._tree.neighbours[self._tree.root].items():
            self._factor(other, edge)
        side, shape = self._side(self._tree.root, None)
        column, exponent = _across(side, [_Part(np.ones((1, 1)), (), 0)] * len(side))
        return column.reshape(shape), exponent

    def _factor(self, node: str, edge: str) -> list[_Part]:
        wanted, neighbours = [(node, edge)], self._tree.neighbours
        if wanted[0] not in self._factors:
            for near, towards in wanted:
                sides = [(far, e) for e, far in neighbours[near].items() if e != towards]
                wanted += [side for side in sides if side not in self._factors]
            for near, towards in reversed(wanted):
                side, _ = self._side(near, towards)
                self._keep(near, towards, _apart(self._reduced(_joined(side)), side), side)
        return self._factors[node, edge]

    def _reduced(self, matrix: np.ndarray) -> np.ndarray:
        self._edges_to_wait -= 1
        if self._edges_to_wait < 0 and len(matrix) > matrix.shape[1]:
            if (factor := rough_row_factor(matrix)) is not None:
                return factor
            self._edges_to_wait = _PATIENCE
        return row_factor(matrix)

    def _keep(self, node: str, edge: str, factors: list[np.ndarray], side: list[_Part]) -> None:
        self._factors[node, edge] = parts = []
        for factor, (_, bundle, exponent) in zip(factors, side, strict=True):
            matrix, shift = moderate(factor)
            parts.append(_Part(matrix, bundle, exponent + shift))

    def _side(self, node: str, edge: str | None) -> tuple[list[_Part], tuple[int, ...]]:
        """A site times the factors across its edges but one; and the shape of the rows."""
        neighbours, side = self._tree.neighbours[node], []
        indices = self._tree.network.node_by_name[node].indices
        rows = [f"<{i}>" if i in neighbours else i for i in indices if i != edge]
        for number, (site, exponent) in enumerate(self._sites[node]):
            blocks, bundles = list(site), self._terms[number].bundles
            for index, other in neighbours.items():
                if index != edge:
                    factor = self._factors[other, index][number]
                    blocks.append(factor.block(f"<{index}>", bundles.get(index, ())))
                    exponent += factor.exponent
            bundle = bundles.get(edge, ()) if edge else ()
            if indices[:1] == (edge,):  # the order that the site has already needs no copy
                array = contract(blocks, (*bundle, *rows))
                columns, shape = array.shape[: len(bundle)], array.shape[len(bundle) :]
                matrix = array.reshape(math.prod(columns), -1).T
            else:
                array = contract(blocks, (*rows, *bundle))
                shape, columns = array.shape[: len(rows)], array.shape[len(rows) :]
                matrix = array.reshape(math.prod(shape), -1)
            side.append(_Part(matrix, columns, exponent))
        return side, shape


def swept(
    terms: Sequence[Sites], tree: Tree, job: Callable[[Sweep], Result], is_rough: bool = False
) -> Result:
    """Run a job on a sweep. If anything underflows, the scales are mended and it runs again."""
    with on_one_thread, suppress(FloatingPointError), np.errstate(under="raise"):
        return job(Sweep(terms, tree, is_rough))
    with on_one_thread, np.errstate(under="ignore"):
        return job(Sweep([_rescaled(term, tree) for term in terms], tree, is_rough))


def _rescaled(term: Sites, tree: Tree) -> Sites:
    """With slices of like norms towards the root, so that what underflows is truly negligible."""
    homes = [node for node in tree.order for _ in term.blocks[node]]
    even, factor = with_even_slices(
        [block for node in tree.order for block in term.blocks[node]],
        [term.bundles.get(tree.up.get(node, ""), ()) for node in homes],
    )
    blocks: dict[str, list[Block]] = {node: [] for node in tree.order}
    for node, block in zip(homes, even, strict=True):
        blocks[node].append(block)
    return term._replace(blocks=blocks).scaled(factor)


def _prepared(site: list[Block]) -> tuple[list[Block], int]:
    if not {block.array.dtype.char for block in site} <= {"d", "D"}:
        site = [Block(indices, as_double(array)) for indices, array in site]
    return moderate_blocks(site)


def _joined(parts: Sequence[_Part]) -> np.ndarray:
    return np.concatenate([part.matrix for part in parts], 1) if len(parts) > 1 else parts[0].matrix


def _apart(matrix: np.ndarray, parts: Sequence[_Part]) -> list[np.ndarray]:
    if len(parts) == 1:
        return [matrix]
    stop = 0
    return [matrix[:, stop : (stop := stop + part.matrix.shape[1])] for part in parts]


def _across(left: Sequence[_Part], right: Sequence[_Part]) -> tuple[np.ndarray, int]:
    """The product of two sides over the bundles between them, and its power of two."""
    top = left[0].exponent + right[0].exponent
    if len(left) > 1:
        terms = [(a.exponent + b.exponent, a, b) for a, b in zip(left, right, strict=True)]
        if any(exponent != top for exponent, _, _ in terms):
            top = max([e for e, a, b in terms if a.matrix.any() and b.matrix.any()], default=top)
            right = [b._replace(matrix=shifted(b.matrix, min(e - top, 0))) for e, _, b in terms]
    product, shift = moderate(_joined(left) @ _joined(right).T)
    return product, top + shift


def truncated(
    terms: Sequence[Sites], tree: Tree, tol: float, most: Callable[[str], int]
) -> tuple[Blocks, float]:
    """Blocks of the least ranks within a relative error, up to `most` for each edge; and theirs."""

    def job(sweep: Sweep) -> tuple[Blocks, float]:
        lost, remaining = 0.0, len(tree.order) - 1

        def choose(edge: str, matrix: np.ndarray) -> np.ndarray:
            nonlocal lost, remaining
            # What earlier edges did not use of the tolerance is shared among the later ones.
            allowed = max((min(tol, 1) ** 2 - lost) / remaining, _NOISE)
            basis, share = truncated_basis(matrix, allowed, most(edge))
            lost, remaining = lost + share * (1 - lost), remaining - 1
            return basis

        blocks, exponent = sweep.project(choose)
        return scaled_blocks(blocks, magnitude(1, exponent), tree.root), math.sqrt(lost)

    return swept(terms, tree, job, is_rough=True)
