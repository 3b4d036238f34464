"""Data that are zero but for some listed entries, at a cost that follows the count of those."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np

from tnlang.fitting.data.base import Data, time_of
from tnlang.fitting.data.designs import stable_order
from tnlang.fitting.data.entries import EntriesData, EntriesProblem
from tnlang.fitting.data.model import OverlapProblem, inner_product, negated
from tnlang.fitting.stopping import OutOfTime, check_time, until
from tnlang.ir import Network
from tnlang.model.entries import Place, blocks, places_of, slice_numbers
from tnlang.model.normal_equations import Layout
from tnlang.model.simple_form import SimpleForm, simple_form
from tnlang.model.tensor import Arrays, Tensor, squared_norm
from tnlang.model.unfolding import own_legs
from tnlang.runtime import Memo

# Each vector takes a number for every column of an unfolding.
_VECTORS_AT_ONCE = 16


class SparseData(Data):
    """The `listed` entries, each at a position of its own, plus any `terms` in simple form."""

    def __init__(self, listed: EntriesData, terms: Sequence[Tensor] = ()) -> None:
        self.listed, self.terms, self.unit, self.shape = listed, terms, listed.unit, listed.shape
        arrays = [array for term in terms for array in term.arrays.values()]
        self.dtype = np.result_type(listed.dtype, *{array.dtype for array in arrays})
        self.observations = math.prod(self.shape)

    def problem(self, net: Network, free: Collection[str] = ()) -> SparseProblem:
        return SparseProblem(simple_form(net), self.terms, self._energy, self.listed.problem(net))

    def residual(self, tensor: Tensor) -> Data:
        return SparseData(self.listed, [*self.terms, negated(tensor)])

    def truncated(
        self, net: Network, rng: np.random.Generator, deadline: float
    ) -> tuple[Tensor, float] | None:
        """The best tree of two nodes and its error, by an SVD; or None if that is not to be had."""
        from scipy.sparse import csr_array
        from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

        if len(net.nodes) != 2 or self.terms:
            return None
        sides = {node.name: own_legs(net, node.name) for node in net.nodes}
        layouts = {name: Layout(net, name, legs, ()) for name, legs in sides.items()}
        short, long = sorted(sides, key=lambda name: layouts[name].blocks)
        shape = layouts[long].blocks, layouts[short].blocks
        rank = layouts[short].size // shape[1]
        if rank >= shape[1] - 1:
            return None
        rows, columns = (self.listed.numbers(places_of(net, sides[n])) for n in (long, short))
        matrix = csr_array((self.listed.values, (rows, columns)), shape)
        adjoint = matrix.conj(copy=False).T

        def gram(vector: np.ndarray) -> np.ndarray:
            check_time()
            return adjoint @ (matrix @ vector)

        try:
            with until(deadline):
                operator = LinearOperator((shape[1], shape[1]), gram, dtype=self.dtype)
                _, vectors = eigsh(operator, rank, v0=rng.standard_normal(shape[1]))
        except (ArpackError, OutOfTime):
            return None
        basis = np.linalg.qr(vectors).Q
        product = matrix @ basis
        arrays = {long: layouts[long].unfold(product), short: layouts[short].unfold(basis.conj())}
        return Tensor(net, arrays), math.sqrt(
            max(self._energy - squared_norm(product), math.ulp(1))
        )

    def unfolded_gram(
        self, rows: tuple[Place, ...], columns: tuple[Place, ...]
    ) -> Callable[[np.ndarray], np.ndarray]:
        """The product with M M^H, where M holds the listed entries at these rows and columns."""
        from scipy.sparse import csr_array

        height, width = (math.prod([size for *_, size in places]) for places in (rows, columns))
        keys = slice_numbers(self.listed.coordinates, columns)
        order = stable_order(keys, width)
        keys = keys[order]
        is_first = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
        # Most columns hold one entry, which only adds to the diagonal.
        is_alone = is_first[:-1] & is_first[1:]
        at, values = self.listed.numbers(rows)[order], self.listed.values[order]
        diagonal = np.bincount(at, abs(values) ** 2 * is_alone, height)[:, None]
        starts = np.flatnonzero(np.append(is_first[:-1][~is_alone], True))
        shared = csr_array((values[~is_alone], at[~is_alone], starts), (len(starts) - 1, height))
        adjoint = shared.conj(copy=False)

        def times(basis: np.ndarray) -> np.ndarray:
            parts = (basis[:, block] for block in blocks(basis.shape[1], _VECTORS_AT_ONCE))
            return np.hstack([shared.T @ (adjoint @ part) for part in parts]) + diagonal * basis

        return times

    @cached_property
    def _energy(self) -> float:
        energy = squared_norm(self.listed.values)
        for term in self.terms:
            energy += 2 * _overlap(self.listed.problem(term.network), term.arrays)
            energy += sum(inner_product(term, other) for other in self.terms)
        return energy


class SparseProblem(OverlapProblem):
    """The Gram matrices are those of any complete data. Only the right-hand sides see entries."""

    def __init__(
        self, form: SimpleForm, terms: Sequence[Tensor], energy: float, listed: EntriesProblem
    ) -> None:
        super().__init__(form, terms, energy)
        self._listed = listed

    def rhs(self, arrays: Arrays, name: str, memo: Memo | None) -> np.ndarray:
        listed = self._listed.rhs(arrays, name, memo)
        return listed + super().rhs(arrays, name, memo) if self._terms else listed

    def sweep_cost(self, names: Sequence[str]) -> float:
        passes = sum(map(self._listed.flops_of_a_pass, names))
        return super().sweep_cost(names) + time_of(3 * passes, 3 * len(names))

    def _overlap_with(self, model: Tensor) -> float:
        return _overlap(self._listed, model.arrays) + super()._overlap_with(model)


def _overlap(listed: EntriesProblem, arrays: Arrays) -> float:
    return float(np.vdot(listed.values, listed.predict(arrays)).real)
