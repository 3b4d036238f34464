"""An array with few gaps. Each sweep fills them from the model, and so runs as on a full array."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from tnlang.fitting.data.array import ArrayProblem
from tnlang.fitting.data.base import Data, Unit
from tnlang.fitting.data.entries import EntriesData, EntriesProblem, gap_warnings, with_mean_slices
from tnlang.fitting.validation import FEWEST_TO_SPLIT, SHIFTED_SHARE, held_out_entries, shifted_gaps
from tnlang.ir import Network
from tnlang.model.entries import Place, slice_numbers
from tnlang.model.simple_form import SimpleForm, simple_form
from tnlang.model.tensor import Arrays, Tensor, squared_norm

# Looking an entry up costs about as much as forming this many.
_LOOKUP_COST = 30


class FilledData(Data):
    """`array` is taken over, and `gaps` are positions in its flattened form, in rising order."""

    is_complete = False
    dense: np.ndarray

    def __init__(
        self, array: np.ndarray, gaps: np.ndarray, unit: Unit = 1.0, reference: float | None = None
    ) -> None:
        self.dense, self.unit, self.shape, self.dtype = array, unit, array.shape, array.dtype
        self.observations, self.flat_gaps = array.size - len(gaps), gaps
        self.gap_coordinates = np.array(np.unravel_index(gaps, array.shape))
        array.put(gaps, 0)
        self.observed_energy = squared_norm(array)
        self.reference = reference or math.sqrt(self.observed_energy) or 1.0
        array.put(gaps, self._first_guess())

    def problem(self, net: Network, free: Collection[str] = ()) -> FilledProblem:
        return FilledProblem(simple_form(net), self)

    def residual(self, tensor: Tensor) -> Data:
        return FilledData(self.misses(tensor), self.flat_gaps, self.unit, self.reference)

    def split(self, rng: np.random.Generator) -> tuple[Data, Data | None]:
        if self.observations < FEWEST_TO_SPLIT:
            return self, None
        if len(self.flat_gaps) <= SHIFTED_SHARE * self.dense.size:
            held = shifted_gaps(self.gap_coordinates, self.shape, rng)
        else:
            seen = observed_entries(self.dense, self.flat_gaps)
            is_held, _ = held_out_entries(seen.coordinates, seen.values, self.shape, rng)
            held = np.ravel_multi_index(tuple(seen.coordinates[:, is_held]), self.shape)
        coordinates = np.array(np.unravel_index(held, self.shape))
        return (
            FilledData(self.dense.copy(), np.union1d(self.flat_gaps, held), self.unit),
            EntriesData(coordinates, self.dense.take(held), self.shape, self.unit),
        )

    def gaps(self) -> dict[int, str]:
        return gap_warnings([np.flatnonzero(counts) for counts in self.counts], self.shape)

    @cached_property
    def counts(self) -> list[np.ndarray]:
        """For each axis, the observed entries in each slice."""
        pairs = zip(self.gap_coordinates, self.shape, strict=True)
        return [self.dense.size // n - np.bincount(row, minlength=n) for row, n in pairs]

    def _first_guess(self) -> np.ndarray:
        """The mean plus a bias for each slice, while the gaps hold zeros."""
        rest, guess = self.dense, np.zeros(len(self.flat_gaps), self.dtype)
        sums = []
        for length in self.shape:
            matrix = rest.reshape(length, -1)
            sums.append(matrix @ np.ones(matrix.shape[1]))
            rest = np.ones(length) @ matrix
        mean = rest.item() / self.observations
        for total, counts, row in zip(sums, self.counts, self.gap_coordinates, strict=True):
            guess += ((total - mean * counts) / (counts + 1))[row]
        return guess + mean


def observed_entries(array: np.ndarray, gaps: np.ndarray, unit: Unit = 1.0) -> EntriesData:
    is_seen = np.ones(array.shape, bool)
    is_seen.put(gaps, False)
    return EntriesData(np.array(np.nonzero(is_seen)), array[is_seen], array.shape, unit)


class FilledProblem(ArrayProblem):
    """The equations see the gaps as data. Errors and gradients leave them out."""

    def __init__(self, form: SimpleForm, data: FilledData) -> None:
        guess = data.dense.take(data.flat_gaps)
        super().__init__(
            form, data.dense, data.observed_energy + squared_norm(guess), 0.0, data.reference
        )
        self._data = data

    def begin_sweep(self, arrays: Arrays) -> None:
        data = self._data
        if len(data.flat_gaps) * _LOOKUP_COST < data.dense.size:
            guess = self._at_gaps.predict(arrays)
        else:
            guess = super().predict(arrays).take(data.flat_gaps)
        if self.values is data.dense:
            self.values = data.dense.astype(np.result_type(data.dtype, guess))
        self.values.put(data.flat_gaps, guess)
        self.energy = data.observed_energy + squared_norm(guess)
        self._set_values(self.values.view())  # to a memo, a new view is a new array

    def predict(self, arrays: Arrays) -> np.ndarray:
        predicted = super().predict(arrays)
        predicted = predicted.copy() if len(self.form.network.nodes) == 1 else predicted
        predicted.put(self._data.flat_gaps, 0)
        return predicted

    def residual(self, arrays: Arrays) -> np.ndarray:
        residual = super().residual(arrays)
        residual.put(self._data.flat_gaps, 0)
        return residual

    def with_typical_slices(self, arrays: Arrays, names: Sequence[str]) -> Arrays:
        def is_seen(places: tuple[Place, ...], count: int) -> np.ndarray:
            gaps = np.bincount(slice_numbers(self._data.gap_coordinates, places), minlength=count)
            return gaps < self.values.size // count

        return with_mean_slices(self.form.network, arrays, names, is_seen)

    @cached_property
    def _at_gaps(self) -> EntriesProblem:
        data = self._data
        gaps = EntriesData(data.gap_coordinates, np.zeros(len(data.flat_gaps)), data.shape)
        return EntriesProblem(self.form, gaps)
