"""The least-squares problems that some entries pose for a node: one for each of its slices."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tnlang.fitting.stopping import check_time
from tnlang.ir import Network
from tnlang.model.entries import BLOCK_NUMBERS, Lookup, Place, blocks, places_of
from tnlang.model.normal_equations import Equations, Layout
from tnlang.model.tensor import Arrays
from tnlang.runtime import Memo

_LONGEST_RUN = 512


class Runs(NamedTuple):
    """The entries sorted by slice, in padded rows of one length, for batched products."""

    entries: np.ndarray
    padding: np.ndarray
    slices: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        """The entries' values in these rows, with zeros for the padding."""
        arranged = values.take(self.entries)
        arranged[self.padding] = 0
        return arranged


def runs_of(numbers: np.ndarray) -> Runs:
    counts = np.bincount(numbers)
    mean, most = len(numbers) // int(np.count_nonzero(counts)), int(counts.max())
    length = most if most <= min(1.3 * mean, _LONGEST_RUN) else min(-(-mean // 3), _LONGEST_RUN)
    rows = -(-counts // length)
    slices = np.repeat(np.arange(len(counts)), rows)
    before = (np.arange(len(slices)) - (np.cumsum(rows) - rows)[slices]) * length
    padding = np.arange(length) >= (counts[slices] - before)[:, None]
    entries = np.zeros(padding.shape, np.intp)
    entries[~padding] = stable_order(numbers, len(counts))
    return Runs(entries, padding, slices)


def stable_order(numbers: np.ndarray, bound: int) -> np.ndarray:
    """A sort of numbers that carry their own positions is several times as quick as `argsort`."""
    bits = len(numbers).bit_length()
    if bound.bit_length() + bits > 63:
        return np.argsort(numbers, kind="stable")
    packed = numbers << bits
    packed |= np.arange(len(numbers))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


class Design:
    """`numbers` and `runs` give the entries' slices along some legs, and `roots` their weights."""

    def __init__(
        self,
        net: Network,
        name: str,
        values: np.ndarray,
        roots: np.ndarray | None,
        numbers: Callable[[tuple[Place, ...]], np.ndarray],
        runs: Callable[[tuple[Place, ...]], Runs],
    ) -> None:
        self.lookup = Lookup(net, len(values), without=name)
        legs = [i for i in net.node_by_name[name].indices if i not in self.lookup.links]
        self.layout = Layout(net, name, legs, self.lookup.links)
        self.runs = runs(places_of(net, legs))
        self._numbers = [numbers(p).take(self.runs.entries) for p in self.lookup.places]
        self._given, self._values = values, self.runs.of(values)[..., None]
        self._has_one_run_each = np.array_equal(self.runs.slices, np.arange(self.layout.blocks))
        self._block_adders: dict[int, Any] = {}
        self._roots = None if roots is None else self.runs.of(roots)[..., None]

    def equations(self, arrays: Arrays, memo: Memo) -> Equations:
        tables, order = self.lookup.tables(arrays, memo), self.layout.unknowns
        length, dtype = self.runs.entries.shape[1], np.result_type(self._values, *tables)
        rhs, gram = (np.zeros((self.layout.blocks, order, n), dtype) for n in (1, order))
        for block in self._blocks(length * self.lookup.numbers_per_entry + order**2):
            padding = self.runs.padding[block]
            numbers = [rows[block].ravel() for rows in self._numbers]
            rows = self.lookup.rows(tables, numbers, padding.size).reshape(-1, length, order)
            if self._roots is None:
                rows[padding] = 0
            else:
                rows = rows * self._roots[block]
            adjoint = rows.conj().mT
            self._add(block, (rhs, adjoint @ self._values[block]), (gram, adjoint @ rows))
        return Equations(self.layout, [gram], rhs)

    def pull_back(self, cotangent: np.ndarray, arrays: Arrays, memo: Memo | None) -> np.ndarray:
        """For each slice, the sum of its conjugate rows times `cotangent`. No row is formed."""
        arranged = self._values[..., 0] if cotangent is self._given else self.runs.of(cotangent)
        tables, factors = self.lookup.tables(arrays, memo), arranged.conj()
        if self._roots is not None:
            factors = factors * self._roots[..., 0]
        order, dtype = self.layout.unknowns, np.result_type(factors, *tables)
        sums = np.empty((len(factors), order), dtype)
        for block in self._blocks(factors.shape[1] * self.lookup.looked_up_per_entry + order):
            numbers = [rows[block] for rows in self._numbers]
            sums[block] = self.lookup.sums(tables, numbers, factors[block])
        return self.layout.unfold((self._adder @ sums).conj())

    @cached_property
    def _adder(self) -> Any:
        """The matrix that adds up the runs of each slice."""
        from scipy.sparse import csc_array

        count = len(self.runs.slices)
        parts = np.ones(count), self.runs.slices, np.arange(count + 1)
        return csc_array(parts, (self.layout.blocks, count))

    def _blocks(self, numbers_per_run: int) -> Iterator[slice]:
        for block in blocks(len(self.runs.slices), max(1, BLOCK_NUMBERS // numbers_per_run)):
            check_time()
            yield block

    def _add(self, block: slice, *pairs: tuple[np.ndarray, np.ndarray]) -> None:
        """Add what each run of a block gives to the total of its slice."""
        slices = self.runs.slices[block]
        span = slice(slices[0], slices[-1] + 1)
        if self._has_one_run_each:
            for total, part in pairs:
                total[span] += part
            return
        if block.start not in self._block_adders:
            self._block_adders[block.start] = self._adder[span, block]
        for total, part in pairs:
            sums = self._block_adders[block.start] @ part.reshape(len(part), -1)
            total[span] += sums.reshape(-1, *part.shape[1:])
