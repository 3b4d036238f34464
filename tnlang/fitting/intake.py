"""From the caller's target and options to an objective, checked and normalised once."""

from __future__ import annotations

import math
import os
import sys
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting import losses
from tnlang.fitting.data import Data
from tnlang.fitting.data.array import ArrayData, OriginData
from tnlang.fitting.data.base import Unit
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.factored import FactoredSamples
from tnlang.fitting.data.filled import FilledData, observed_entries
from tnlang.fitting.data.model import ModelData
from tnlang.fitting.data.samples import Features, SamplesData
from tnlang.fitting.data.sparse import SparseData
from tnlang.fitting.loss_intake import data_under
from tnlang.fitting.objective import Objective
from tnlang.fitting.options import as_weights, check_memory
from tnlang.fitting.priors import Prior
from tnlang.fitting.targets import Entries, Loss, Samples
from tnlang.fitting.validation import position_strides
from tnlang.ir import Network
from tnlang.model.intake import as_floats, check_number, input_arrays
from tnlang.model.model import Model
from tnlang.model.norms import unit_tensor
from tnlang.model.tensor import Tensor, squared_norm, unit_of
from tnlang.model.values import scaled_value

# An array's gaps are filled from the model if they are few, and the model at most half its size;
# or if they are up to half of it, but no slice is mostly gaps, and there are many observations
# for each parameter.
_FEW_GAPS, _MOST_GAPS, _MOST_GAPS_IN_A_SLICE, _OBSERVATIONS_PER_PARAMETER = 0.01, 0.5, 0.75, 50
# The numbers that a fit holds for each one of an array, and for each position of an entry.
_COPIES_OF_AN_ARRAY, _COPIES_OF_A_POSITION = 3, 6
# Weights further apart than this leave some entries as good as missing.
_MOST_UNEVEN = 100
_SMALL_MODEL = 100_000
# A sparse tensor is quicker to fit as an array if it is this small, or has so few zeros.
_SMALL_SPARSE, _ZEROS_PER_NONZERO = 500_000, 15


def check_target(target: Any) -> None:
    if isinstance(target, Network | str | os.PathLike):
        raise DataError(
            "the first argument is the data: an array, Entries, Samples, a Model or a Loss, "
            f"not a {type(target).__name__}; the network comes second"
        )


def objective_for(
    target: Any,
    *,
    weights: Any = None,
    ridge: float | None = None,
    loss: Any = "squared",
    parameters: float = math.inf,
    may_share: bool = False,
) -> Objective:
    """The objective, with nothing held out yet. `parameters` is the model's size, if known.

    With `may_share`, an array of ordinary size is not copied, and so keeps its norm.
    """
    check_target(target)
    check_number("ridge", ridge)
    if ridge == math.inf:
        raise DataError("ridge must be finite")
    if weights is not None and isinstance(target, Model | Loss):
        raise DataError(f"weights need an array, Entries or Samples, not a {type(target).__name__}")
    data: Data
    norm: Unit
    chosen = losses.loss_named(loss)
    match target := _as_entries_if_sparse(target):
        case _ if chosen is not None:
            data, chosen, total_weight = data_under(chosen, target, weights)
            norm = math.sqrt(total_weight)
        case Entries(unlisted="zero"):
            data, norm = _from_sparse(target, weights, parameters, may_share)
        case Entries():
            weights = as_weights(weights, [target.values.shape])
            data, norm = _from_entries(target.indices.T, target.values, target.shape, weights)
        case Samples():
            data, norm = _from_samples(
                target, as_weights(weights, [target.Y.shape[:1], target.Y.shape])
            )
        case Model():
            arrays = input_arrays(target.network, target.arrays, "the model")
            tensor, norm = unit_tensor(Tensor(target.network, arrays))
            data = ModelData([tensor], norm)
        case Loss():
            size = math.prod(target.shape)
            check_memory(f"a Loss of shape {target.shape}", 2 * _COPIES_OF_AN_ARRAY * size)
            data, norm = OriginData(np.zeros(target.shape, target.dtype)), 1.0
            chosen = losses.Loss(partial(losses.of_whole_tensor, target))
        case _:
            data, norm = _from_array(
                as_floats(target, "the data", missing=True), weights, parameters, may_share
            )
    is_learnt = ridge is None and not data.is_complete and data.dense is None
    return Objective(
        data, chosen, Prior(is_learnt, Fraction(math.sqrt(ridge)) / Fraction(norm) if ridge else 0)
    )


def as_array_if_small(objective: Objective) -> Objective:
    """A small model as an array, whose residuals keep all their digits."""
    data = objective.data
    if not isinstance(data, ModelData) or data.observations > _SMALL_MODEL:
        return objective
    array, factor = scaled_value(data.terms[0])
    return replace(objective, data=ArrayData(np.asarray(array * float(factor)), data.unit))


def as_entries(objective: Objective, is_learnt: bool) -> Objective:
    """The objective of an array as one of its observed entries, with none held out."""
    whole = objective.on_all_data()
    data = whole.data
    if data.dense is None:
        return whole
    gaps = data.flat_gaps if isinstance(data, FilledData) else np.zeros(0, np.intp)
    entries = observed_entries(data.dense, gaps, data.unit)
    return replace(whole, data=entries, prior=whole.prior._replace(is_learnt=is_learnt))


def _from_array(
    array: np.ndarray, weights: Any, parameters: float, may_share: bool
) -> tuple[Data, float]:
    if not array.size:
        raise DataError(f"the data are empty: their shape is {array.shape}")
    check_memory(f"an array of shape {array.shape}", _COPIES_OF_AN_ARRAY * array.nbytes // 8)
    weights = as_weights(weights, [array.shape], may_broadcast=True)
    if weights is not None and weights.min() < weights.max():
        return _listed(array, ~np.isnan(array) & (weights > 0), weights)
    mean_weight = 1.0 if weights is None else float(weights.flat[0])
    if not math.isnan(squared := squared_norm(array)) or not np.isnan(array).any():
        if may_share and 1e-30 < squared < 1e30:
            shared = ArrayData(array, reference=math.sqrt(squared))
            shared.energy = squared
            return shared, math.sqrt(mean_weight)
        unit = unit_of(array)
        return ArrayData(np.asarray(array / unit), unit), unit * math.sqrt(mean_weight)
    is_gap = np.isnan(array)
    gaps = np.flatnonzero(is_gap)
    is_few = len(gaps) <= _FEW_GAPS * array.size and not array.size < 2 * parameters < math.inf
    is_determined = array.size - len(gaps) >= _OBSERVATIONS_PER_PARAMETER * parameters
    if is_few or (is_determined and len(gaps) <= _MOST_GAPS * array.size):
        zeroed = array.copy()
        zeroed.put(gaps, 0)
        zeroed /= (unit := unit_of(zeroed))
        data = FilledData(zeroed, gaps, unit)
        shares = [counts[counts > 0].min() * len(counts) / array.size for counts in data.counts]
        if is_few or min(shares) >= 1 - _MOST_GAPS_IN_A_SLICE:
            return data, unit * math.sqrt(mean_weight)
    return _listed(array, ~is_gap, weights)


def _listed(
    array: np.ndarray, is_seen: np.ndarray, weights: np.ndarray | None
) -> tuple[Data, float]:
    weights = None if weights is None else weights[is_seen]
    data, norm = _from_entries(np.argwhere(is_seen).T, array[is_seen], array.shape, weights)
    is_even = weights is None or weights.max() <= _MOST_UNEVEN * weights.min()
    data.is_complete = bool(is_seen.all() and is_even)
    return data, norm


def _from_entries(
    coordinates: np.ndarray, values: np.ndarray, shape: tuple[int, ...], weights: np.ndarray | None
) -> tuple[Data, float]:
    is_seen = ~np.isnan(values) & (True if weights is None else weights > 0)
    if not is_seen.any():
        raise DataError("the data have no observed entry")
    check_memory(f"{len(values):,} entries", _COPIES_OF_A_POSITION * coordinates.size)
    values, roots, scale = values[is_seen], None, 1.0
    if weights is not None:
        roots, scale = _roots(weights[is_seen])
        values = values * roots
    unit = unit_of(values)
    return EntriesData(
        coordinates.compress(is_seen, 1), values / unit, shape, unit, roots
    ), unit * scale


def _as_entries_if_sparse(target: Any) -> Any:
    """SciPy's sparse arrays. Its module is slow to import, and loaded if there are any."""
    if not ((sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(target)):
        return target
    listed = target.tocoo(copy=True)
    listed.sum_duplicates()
    return Entries(np.stack(listed.coords).T, listed.data, listed.shape, "zero")


def _from_sparse(
    target: Entries, weights: Any, parameters: float, may_share: bool
) -> tuple[Data, float]:
    coordinates, values, shape = target.indices.T, target.values, target.shape
    size = math.prod(shape)
    is_small = size <= max(_SMALL_SPARSE, _ZEROS_PER_NONZERO * len(values))
    if not (is_small or weights is not None or np.isnan(values).any()):
        if not values.size:
            coordinates, values = np.zeros((len(shape), 1), np.intp), np.zeros(1)
        check_memory(f"{len(values):,} entries", _COPIES_OF_A_POSITION * coordinates.size)
        unit = unit_of(values)
        return SparseData(EntriesData(coordinates, values / unit, shape, unit)), unit
    what = "a sparse tensor" + " with weights or missing entries" * (not is_small)
    check_memory(f"{what}, as an array of shape {shape},", _COPIES_OF_AN_ARRAY * size)

    def spread(listed: np.ndarray, unlisted: float) -> np.ndarray:
        array = np.full(shape, unlisted, listed.dtype)
        array.put(position_strides(shape) @ coordinates, listed)
        return array

    weights = as_weights(weights, [values.shape, shape])
    if weights is not None and weights.shape == values.shape:
        weights = spread(weights, 1)
    return _from_array(spread(values, 0), weights, parameters, may_share)


def _from_samples(samples: Samples, weights: np.ndarray | None) -> tuple[Data, float]:
    inputs, outputs, roots, scale = samples.X, samples.Y, None, 1.0
    if isinstance(inputs, Model):
        if weights is not None:
            roots, scale = _roots(np.broadcast_to(weights.T, outputs.T.shape).T)
            outputs = outputs * roots
        unit = unit_of(outputs)
        data = FactoredSamples(inputs, outputs / unit, unit, roots)
        if roots is None:
            return data, unit
        has_weight = np.count_nonzero(roots.reshape(len(roots), -1), axis=1) > 0
        return data.part(has_weight), unit * scale
    check_memory(f"samples of shape {inputs.shape}", _COPIES_OF_AN_ARRAY * inputs.nbytes // 8)
    if weights is not None:
        is_seen = weights.reshape(len(weights), -1).any(axis=1)
        inputs, (roots, scale) = inputs[is_seen], _roots(weights[is_seen])
        outputs = (outputs[is_seen].T * roots.T).T
        if roots.ndim == 1:
            inputs, roots = np.ascontiguousarray((inputs.T * roots).T), None
    x_unit, y_unit = unit_of(inputs), unit_of(outputs)
    if 1e-30 < x_unit < 1e30:  # harmless, and X may be too large to copy
        x_unit = 1.0
    features = Features(inputs if x_unit == 1 else inputs / x_unit)
    outputs = np.ascontiguousarray(outputs / y_unit)
    return SamplesData(features, outputs, y_unit / x_unit, roots), y_unit * scale


def _roots(weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights' roots over their root mean square, and that."""
    roots = np.sqrt(weights)
    scale = unit_of(roots) / math.sqrt(np.count_nonzero(roots))
    return roots / scale, scale
