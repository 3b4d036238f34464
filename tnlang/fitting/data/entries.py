"""Completion: some entries of a tensor."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np

from tnlang.fitting.data.base import Data, ObservedProblem, Unit, spread_of, time_of
from tnlang.fitting.data.designs import Design, Runs, runs_of
from tnlang.fitting.data.model import inner_product
from tnlang.fitting.validation import FEWEST_TO_SPLIT, held_out_entries
from tnlang.ir import Network
from tnlang.model.entries import Lookup, Place, places_of, slice_numbers, values_at
from tnlang.model.environments import double_layer, two_layers
from tnlang.model.normal_equations import Equations, Layout, inverse
from tnlang.model.simple_form import SimpleForm, legs_of, simple_form
from tnlang.model.tensor import Arrays, Tensor, squared_norm, unit_of
from tnlang.runtime import Memo

_MOST_GAPS_NAMED = 5
_MOST_CACHED_NUMBERS = 1 << 22
# An iterative solve takes about this many passes over the entries.
_PASSES = 25
_LARGEST_PRECONDITIONER = 400


class EntriesData(Data):
    """`values[n]` is the entry at `coordinates[:, n]`, times `roots[n]`, the root of its weight."""

    def __init__(
        self,
        coordinates: np.ndarray,
        values: np.ndarray,
        shape: tuple[int, ...],
        unit: Unit = 1.0,
        roots: np.ndarray | None = None,
    ) -> None:
        self.coordinates, self.values, self.roots, self.shape = coordinates, values, roots, shape
        self.unit, self.reference, self.dtype = unit, unit_of(values), values.dtype
        # Entries of next to no weight do not count.
        count = len(values) if roots is None else squared_norm(roots) ** 2 / squared_norm(roots**2)
        self.observations = self.groups = round(count)
        self.is_complete = False
        # The search meets the same groups of legs in network after network.
        self._numbers: dict[tuple[Place, ...], np.ndarray] = {}
        self._runs: dict[tuple[Place, ...], Runs] = {}

    def problem(self, net: Network, free: Collection[str] = ()) -> EntriesProblem:
        return EntriesProblem(simple_form(net), self)

    def residual(self, tensor: Tensor) -> Data:
        residual = copy.copy(self)
        residual.values = self.misses(tensor)
        return residual

    def split(self, rng: np.random.Generator) -> tuple[Data, Data | None]:
        if len(self.values) < FEWEST_TO_SPLIT:
            return self, None
        held, groups = held_out_entries(self.coordinates, self.values, self.shape, rng)
        if held.all():
            return self, None
        held_out = self._part(held)
        held_out.groups = min(groups, held_out.observations)
        return self._part(~held), held_out

    def gaps(self) -> dict[int, str]:
        return gap_warnings([np.unique(row) for row in self.coordinates], self.shape)

    def overshoot(self, tensor: Tensor) -> float:
        form = simple_form(tensor.network)
        model = Tensor(form.network, _averaging(form.network, form.spread(tensor.arrays)))
        weight = len(self.values) if self.roots is None else squared_norm(self.roots)
        return math.sqrt(abs(inner_product(model, model)) * weight) / self.reference

    def error_of_mean(self) -> float:
        return spread_of(self.values, self.roots) / self.reference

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
            runs = self._runs[places] = runs_of(self.numbers(places))
        return runs

    def _part(self, chosen: np.ndarray) -> EntriesData:
        coordinates = self.coordinates.compress(chosen, axis=1)
        roots = None if self.roots is None else self.roots[chosen]
        return EntriesData(coordinates, self.values[chosen], self.shape, self.unit, roots)


def gap_warnings(seen: Sequence[np.ndarray], shape: tuple[int, ...]) -> dict[int, str]:
    """Name the slices with no observed entry, given those of each axis that have one."""
    gaps = {}
    for axis, (present, length) in enumerate(zip(seen, shape, strict=True)):
        if count := length - len(present):
            candidates = np.arange(min(length, len(present) + _MOST_GAPS_NAMED))
            named = ", ".join(map(str, np.setdiff1d(candidates, present)[:_MOST_GAPS_NAMED]))
            more = f" and {count - _MOST_GAPS_NAMED} more" if count > _MOST_GAPS_NAMED else ""
            gaps[axis] = (
                f"axis {axis} has no observed entry at index {named}{more}, "
                "so predictions there are guesses"
            )
    return gaps


def with_mean_slices(
    net: Network,
    arrays: Arrays,
    names: Sequence[str],
    which_seen: Callable[[tuple[Place, ...], int], np.ndarray],
) -> Arrays:
    """A node's mean slice in place of those, of so many along its legs, that were not seen."""
    arrays = dict(arrays)
    for name in names:
        legs = [i for i in net.node_by_name[name].indices if net.index_by_name[i].kind == "leg"]
        layout = Layout(net, name, legs, ())
        if not (is_seen := which_seen(places_of(net, legs), layout.blocks)).all():
            slices = layout.fold(arrays[name]).copy()
            slices[~is_seen] = slices[is_seen].mean(0)
            arrays[name] = layout.unfold(slices)
    return arrays


def _averaging(net: Network, arrays: Arrays) -> Arrays:
    """Arrays whose sums of squares over the legs are the means, which stay in range."""
    arrays = dict(arrays)
    for leg in legs_of(net):
        arrays[net.ends[leg][0]] = arrays[net.ends[leg][0]] / math.sqrt(net.extents[leg])
    return arrays


class EntriesProblem(ObservedProblem):
    def __init__(self, form: SimpleForm, data: EntriesData) -> None:
        self.form, self.values, self.reference, self._data = form, data.values, data.reference, data
        self.energy = squared_norm(data.values)
        self._designs: dict[str, Design] = {}

    def predict(self, arrays: Arrays) -> np.ndarray:
        numbers = [self._data.numbers(places) for places in self._lookup.places]
        entries = values_at(self._lookup, arrays, numbers, len(self.values))
        return entries if self._data.roots is None else entries * self._data.roots

    def pull_back(
        self, cotangent: np.ndarray, arrays: Arrays, name: str, memo: Memo | None
    ) -> np.ndarray:
        return self._design(name).pull_back(cotangent, arrays, memo)

    def equations(self, arrays: Arrays, name: str, memo: Memo) -> Equations:
        return self._design(name).equations(arrays, memo)

    def gram_shapes(self, name: str) -> list[tuple[int, int, int]]:
        layout = self._design(name).layout
        return [(layout.blocks, layout.unknowns, layout.unknowns)]

    def has_equations(self, name: str) -> bool:
        direct, iterative = self._flops(name)
        return direct <= iterative and super().has_equations(name)

    def preconditioner(
        self, arrays: Arrays, name: str, ridge: float
    ) -> Callable[[np.ndarray], np.ndarray]:
        """The Gram matrix that entries spread evenly over the tensor would give."""
        net = self.form.network
        gram = double_layer(net, True).gram(name)
        if any(factor.shape[1] > _LARGEST_PRECONDITIONER for factor in gram.factors):
            return super().preconditioner(arrays, name, ridge)
        means = _averaging(net, arrays)
        per_slice = len(self.values) / self._design(name).layout.blocks
        solve = inverse(gram.matrices(two_layers(means, means), None), ridge / per_slice)
        return lambda gradient: gram.layout.unfold(solve(gram.layout.fold(gradient)))

    def with_typical_slices(self, arrays: Arrays, names: Sequence[str]) -> Arrays:
        def is_seen(places: tuple[Place, ...], count: int) -> np.ndarray:
            return np.bincount(self._data.numbers(places), minlength=count) > 0

        return with_mean_slices(self.form.network, arrays, names, is_seen)

    def sweep_cost(self, names: Sequence[str]) -> float:
        return time_of(3 * sum(min(self._flops(name)) for name in names), 3 * len(names))

    def flops_of_a_pass(self, name: str) -> float:
        """The work of one pull-back to a node."""
        design = self._design(name)
        looked_up = design.lookup.looked_up_per_entry
        return len(self.values) * (2 * design.layout.unknowns + 10 * (looked_up + 10))

    def _flops(self, name: str) -> tuple[float, float]:
        """The work of solving for a node directly, and iteratively."""
        design, count = self._design(name), len(self.values)
        slices, order, lookup = design.layout.blocks, design.layout.unknowns, design.lookup
        # Looking a number up takes about as long as ten operations of a matrix product.
        rows = lookup.flops(count) + 10 * count * (lookup.numbers_per_entry + 10)
        one_pass = self.flops_of_a_pass(name)
        return rows + count * order**2 + slices * order**2 * (order + 100), _PASSES * one_pass

    def _design(self, name: str) -> Design:
        if name not in self._designs:
            data, net = self._data, self.form.network
            self._designs[name] = Design(
                net, name, self.values, data.roots, data.numbers, data.runs
            )
        return self._designs[name]

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.form.network, len(self.values))
