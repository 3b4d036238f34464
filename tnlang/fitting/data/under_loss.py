"""Data under a loss, whose weights cannot be multiplied into the values."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from tnlang.fitting.data.array import ArrayData
from tnlang.fitting.data.base import Data, Unit
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.samples import Features, SamplesData
from tnlang.fitting.data.sparse import SparseData
from tnlang.fitting.validation import FEWEST_TO_SPLIT, HELD_SHARE, held_out_entries
from tnlang.model.tensor import unit_of

_MOST_EVENTS = 1e12
# Of a feature, beside its largest value.
_LEAST_SPREAD = 0.05


def with_mean_of_one(weights: np.ndarray | None, chosen: Any = ...) -> np.ndarray | None:
    """Some of the weights, if there are any."""
    if weights is None:
        return None
    part = weights[chosen]
    return part / (part.mean() or 1.0)


class WeightedEntries(EntriesData):
    """Each `row` entries in turn make one observation, and are held out together."""

    def __init__(
        self,
        coordinates: np.ndarray,
        values: np.ndarray,
        shape: tuple[int, ...],
        unit: Unit,
        weights: np.ndarray | None,
        row: int,
    ) -> None:
        super().__init__(coordinates, values, shape, unit)
        self.weights, self._row = weights, row

    def split(self, rng: np.random.Generator) -> tuple[Data, Data | None]:
        if self._row == 1:
            return super().split(rng)
        if len(self.values) < FEWEST_TO_SPLIT * self._row:
            return self, None
        positions, classes = self.coordinates[:-1, :: self._row], self.values.reshape(-1, self._row)
        rows, _ = held_out_entries(positions, classes.argmax(1) * 1.0, self.shape[:-1], rng)
        held = np.repeat(rows, self._row)
        return (self, None) if held.all() else (self._part(~held), self._part(held))

    def _part(self, chosen: np.ndarray) -> EntriesData:
        coordinates, values = self.coordinates.compress(chosen, axis=1), self.values[chosen]
        weights = with_mean_of_one(self.weights, chosen)
        return WeightedEntries(coordinates, values, self.shape, self.unit, weights, self._row)


class WeightedArray(ArrayData):
    def __init__(self, array: np.ndarray, unit: Unit, weights: np.ndarray | None, row: int) -> None:
        super().__init__(array, unit, reference=unit_of(array))
        self.weights, self._row = weights, row

    def split(self, rng: np.random.Generator) -> tuple[Data, Data | None]:
        if self.observations < FEWEST_TO_SPLIT * self._row:
            return self, None
        coordinates = np.indices(self.shape).reshape(len(self.shape), -1)
        weights = None if self.weights is None else self.weights.ravel()
        values = self._values.ravel()
        return WeightedEntries(
            coordinates, values, self.shape, self.unit, weights, self._row
        ).split(rng)


class SparseCounts(SparseData):
    """`perfect` is the sum of y log y, which sets the zero of the loss."""

    def __init__(self, listed: EntriesData, perfect: float | None = None) -> None:
        super().__init__(listed)
        self.groups, counts = listed.observations, listed.values
        self.perfect = float(counts @ np.log(counts)) if perfect is None else perfect

    def thinned(self, share: float, rng: np.random.Generator) -> SparseCounts:
        """At most about that share of the nonzeros, with the same expected counts."""
        counts = self.listed.values
        chances = np.minimum(counts * (share / counts.mean()), 1)
        return self._with((rng.random(len(counts)) < chances) * counts / chances)

    def split(self, rng: np.random.Generator) -> tuple[Data, Data | None]:
        """Events are held out, not entries, so both parts are sparse and of the same rates."""
        events = np.minimum(np.ceil(self.listed.values), _MOST_EVENTS).astype(np.int64)
        held = rng.binomial(events, HELD_SHARE) / events * self.listed.values
        rest = self.listed.values - held
        if events.sum(dtype=float) < FEWEST_TO_SPLIT or not (held.any() and rest.any()):
            return self, None
        return self._with(rest / (1 - HELD_SHARE)), self._with(held / HELD_SHARE, self.perfect)

    def _with(self, counts: np.ndarray, perfect: float | None = None) -> SparseCounts:
        coordinates = self.listed.coordinates.compress(counts > 0, 1)
        return SparseCounts(EntriesData(coordinates, counts[counts > 0], self.shape), perfect)


class _Spreads(Features):
    """A ridge acts on weights in these units, and so all but spares that of a column of ones."""

    @cached_property
    def sizes(self) -> np.ndarray:
        matrix = self.matrix
        sizes = np.hypot(matrix.std(axis=0), _LEAST_SPREAD * abs(matrix).max(axis=0))
        # Any other constant may be a rare feature, centred, whose size no sample has shown yet.
        varies = np.ptp(matrix, axis=0) > 0
        is_unknown = ~varies & (matrix[0] != 0) & (matrix[0] != 1)
        usual = np.median(sizes[varies]) if varies.any() else 0.0
        return np.where(is_unknown, np.maximum(sizes, usual), sizes)


class WeightedSamples(SamplesData):
    def __init__(
        self, inputs: np.ndarray, outputs: np.ndarray, unit: Unit, weights: np.ndarray | None
    ) -> None:
        super().__init__(_Spreads(inputs), outputs, unit)
        self.weights = weights

    def _part(self, chosen: np.ndarray) -> SamplesData:
        inputs, weights = self.inputs.array[chosen], with_mean_of_one(self.weights, chosen)
        return WeightedSamples(inputs, self.outputs[chosen], self.unit, weights)

    @cached_property
    def _condensed(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Only squared residuals can be had from fewer samples."""
        return self.inputs.array, self.outputs, 0.0
