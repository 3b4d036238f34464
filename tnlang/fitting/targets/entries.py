"""Completion: some entries of a tensor, with normal equations for each slice of a node."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tnlang.fitting.targets.base import LeastSquares, Target, held_out_mask, time_of
from tnlang.fitting.targets.full import inner_product
from tnlang.ir import Network
from tnlang.model.entries import (
    BLOCK_NUMBERS,
    Lookup,
    Place,
    blocks,
    places_of,
    slice_numbers,
    values_at,
)
from tnlang.model.normal_equations import Equations, Layout
from tnlang.model.simple_form import SimpleForm, simple_form
from tnlang.model.tensor import Arrays, Tensor, squared_norm, unit_of
from tnlang.runtime import Memo

_LONGEST_RUN = 512
_MOST_GAPS_NAMED = 5
_MOST_CACHED_NUMBERS = 1 << 22


class Runs(NamedTuple):
    """The entries sorted by slice, in padded rows of one length, for batched products."""

    entries: np.ndarray
    padding: np.ndarray
    slices: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        return values[self.entries][..., None]


def _runs_of(numbers: np.ndarray) -> Runs:
    counts = np.bincount(numbers)
    mean, most = len(numbers) // int(np.count_nonzero(counts)), int(counts.max())
    length = most if most <= min(1.3 * mean, _LONGEST_RUN) else min(-(-mean // 3), _LONGEST_RUN)
    rows = -(-counts // length)
    slices = np.repeat(np.arange(len(counts)), rows)
    before = (np.arange(len(slices)) - (np.cumsum(rows) - rows)[slices]) * length
    padding = np.arange(length) >= (counts[slices] - before)[:, None]
    entries = np.zeros(padding.shape, np.intp)
    entries[~padding] = np.argsort(numbers, kind="stable")
    return Runs(entries, padding, slices)


class EntriesTarget(Target):
    """`values[n]` is the entry at `coordinates[:, n]`."""

    is_partial = True

    def __init__(
        self,
        coordinates: np.ndarray,
        values: np.ndarray,
        shape: tuple[int, ...],
        unit: float,
        reference: float = 1.0,
    ) -> None:
        self.coordinates, self.values, self.shape = coordinates, values, shape
        self.unit, self.reference, self.dtype = unit, reference, values.dtype
        self.observations = len(values)
        # The search meets the same groups of legs in network after network.
        self._numbers: dict[tuple[Place, ...], np.ndarray] = {}
        self._runs: dict[tuple[Place, ...], Runs] = {}

    def problem(self, net: Network) -> EntriesProblem:
        return EntriesProblem(simple_form(net), self)

    def residual(self, net: Network, arrays: Mapping[str, np.ndarray]) -> Target:
        problem = self.problem(net)
        values = self.values - problem.predict(problem.plain.spread(arrays))
        residual = EntriesTarget(self.coordinates, values, self.shape, self.unit, self.reference)
        residual._numbers, residual._runs = self._numbers, self._runs
        return residual

    def split(self, rng: np.random.Generator) -> tuple[Target, Target | None]:
        held = held_out_mask(len(self.values), rng)
        return (self, None) if held is None else (self._part(~held), self._part(held))

    def gaps(self) -> list[str]:
        gaps = []
        for axis, (row, length) in enumerate(zip(self.coordinates, self.shape, strict=True)):
            seen = np.unique(row)
            if count := length - len(seen):
                candidates = np.arange(min(length, len(seen) + _MOST_GAPS_NAMED))
                named = ", ".join(map(str, np.setdiff1d(candidates, seen)[:_MOST_GAPS_NAMED]))
                more = f" and {count - _MOST_GAPS_NAMED} more" if count > _MOST_GAPS_NAMED else ""
                gaps.append(
                    f"axis {axis} has no observed entry at index {named}{more}, "
                    "so predictions there are guesses"
                )
        return gaps

    def overshoot(self, net: Network, arrays: Mapping[str, np.ndarray]) -> float:
        plain = simple_form(net)
        model = Tensor(plain.network, plain.spread(arrays))
        share = len(self.values) / math.prod(self.shape)
        return math.sqrt(abs(inner_product(model, model)) * share) / self.reference

    def numbers(self, places: tuple[Place, ...]) -> np.ndarray:
        """The slice of each entry along some legs."""
        if (numbers := self._numbers.get(places)) is None:
            if len(self._numbers) > max(len(self.shape), _MOST_CACHED_NUMBERS / len(self.values)):
                self._numbers.clear()
                self._runs.clear()
            numbers = self._numbers[places] = slice_numbers(self.coordinates, places)
        return numbers

    def runs(self, places: tuple[Place, ...]) -> Runs:
        if (runs := self._runs.get(places)) is None:
            runs = self._runs[places] = _runs_of(self.numbers(places))
        return runs

    def _part(self, chosen: np.ndarray) -> EntriesTarget:
        coordinates, values = self.coordinates.compress(chosen, axis=1), self.values[chosen]
        return EntriesTarget(coordinates, values, self.shape, self.unit, unit_of(values))


class _Design:
    """The rows that the entries add to one node's least-squares problems, one for each slice."""

    def __init__(self, plain: SimpleForm, name: str, target: EntriesTarget) -> None:
        net = plain.network
        self.sampler = Lookup(net, len(target.values), without=name)
        legs = [i for i in net.node_by_name[name].indices if i not in self.sampler.links]
        self.layout = Layout(net, name, legs, self.sampler.links)
        self.slices, self.order = self.layout.blocks, self.layout.unknowns
        self.runs = target.runs(places_of(net, legs))
        self._numbers = [target.numbers(p)[self.runs.entries] for p in self.sampler.places]
        self.values = self.runs.of(target.values)

    def products(
        self, arrays: Arrays, memo: Memo | None, values: np.ndarray, with_gram: bool
    ) -> list[np.ndarray]:
        """For each slice, the conjugate rows times `values`, and times the rows themselves."""
        dtype = np.result_type(values, *{array.dtype for array in arrays.values()})
        widths = [1, self.order] if with_gram else [1]
        totals = [np.zeros((self.slices, self.order, width), dtype) for width in widths]
        for block, rows in self._rows(arrays, memo):
            slices = self.runs.slices[block]
            starts = np.flatnonzero(np.diff(slices, prepend=-1))
            adjoint = rows.conj().mT
            for total, right in zip(totals, (values[block], rows), strict=False):
                product = adjoint @ right
                if len(starts) < len(slices):
                    product = np.add.reduceat(product, starts)
                total[slices[starts]] += product
        return totals

    def _rows(self, arrays: Arrays, memo: Memo | None) -> Iterator[tuple[slice, np.ndarray]]:
        tables = self.sampler.tables(arrays, memo)
        count, length = self.runs.entries.shape
        numbers_per_run = length * self.sampler.numbers_per_entry + self.order**2
        for block in blocks(count, max(1, BLOCK_NUMBERS // numbers_per_run)):
            padding = self.runs.padding[block].ravel()
            numbers = [rows[block].ravel() for rows in self._numbers]
            rows = self.sampler.sample(tables, numbers, len(padding))
            rows[padding] = 0
            yield block, rows.reshape(-1, length, self.order)


class EntriesProblem(LeastSquares):
    def __init__(self, plain: SimpleForm, target: EntriesTarget) -> None:
        self.plain, self.reference, self._target = plain, target.reference, target
        self.energy = squared_norm(target.values)
        self._sampler: Lookup | None = None
        self._designs: dict[str, _Design] = {}

    def predict(self, arrays: Arrays) -> np.ndarray:
        count = len(self._target.values)
        self._sampler = self._sampler or Lookup(self.plain.network, count)
        numbers = [self._target.numbers(places) for places in self._sampler.places]
        return values_at(self._sampler, arrays, numbers, count)

    def error(self, arrays: Arrays) -> float:
        return self.error_of(squared_norm(self._target.values - self.predict(arrays)))

    def rhs(self, arrays: Arrays, name: str, memo: Memo | None) -> np.ndarray:
        return self._pull_back(self._target.values, arrays, name, memo)

    def equations(self, arrays: Arrays, name: str, memo: Memo) -> Equations:
        design = self._design(name)
        rhs, gram = design.products(arrays, memo, design.values, with_gram=True)
        return Equations(design.layout, [gram], rhs)

    def gradients(self, arrays: Arrays, names: Sequence[str]) -> tuple[float, Arrays]:
        residual, memo = self._target.values - self.predict(arrays), Memo()
        return squared_norm(residual), {
            name: -2 * self._pull_back(residual, arrays, name, memo) for name in names
        }

    def norm(self, arrays: Arrays) -> float:
        return math.sqrt(squared_norm(self.predict(arrays)))

    def gram_shapes(self, name: str) -> list[tuple[int, int, int]]:
        design = self._design(name)
        return [(design.slices, design.order, design.order)]

    def sweep_cost(self, names: Sequence[str]) -> float:
        count, flops = len(self._target.values), 0.0
        for design in map(self._design, names):
            # Looking a number up takes about as long as ten operations of a matrix product.
            lookups = 10 * (design.sampler.numbers_per_entry + 10)
            flops += design.sampler.flops(count) + count * (design.order**2 + lookups)
            flops += design.slices * (design.order**3 + 100 * design.order**2)
        return time_of(3 * flops, 3 * len(names))

    def _pull_back(
        self, values: np.ndarray, arrays: Arrays, name: str, memo: Memo | None
    ) -> np.ndarray:
        design = self._design(name)
        (rhs,) = design.products(arrays, memo, design.runs.of(values), with_gram=False)
        return design.layout.unfold(rhs)

    def _design(self, name: str) -> _Design:
        if name not in self._designs:
            self._designs[name] = _Design(self.plain, name, self._target)
        return self._designs[name]
