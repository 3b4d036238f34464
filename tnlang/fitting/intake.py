"""From the caller's target and options to an objective, checked and normalised once."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting import losses, observations
from tnlang.fitting.data import Data
from tnlang.fitting.data.array import ArrayData, OriginData
from tnlang.fitting.data.base import Unit
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.factored_samples import FactoredSamples
from tnlang.fitting.data.filled import FilledData, observed_entries
from tnlang.fitting.data.model import ModelData
from tnlang.fitting.data.samples import Features, SamplesData
from tnlang.fitting.data.sparse import SparseData
from tnlang.fitting.loss_intake import data_under
from tnlang.fitting.objective import Objective
from tnlang.fitting.options import check_memory
from tnlang.fitting.priors import Prior
from tnlang.fitting.targets import Entries, Loss, Samples
from tnlang.ir import Network
from tnlang.model.intake import check_number, input_arrays
from tnlang.model.model import Model
from tnlang.model.norms import unit_tensor
from tnlang.model.tensor import Tensor, squared_norm, unit_of
from tnlang.model.values import scaled_value

# An array's gaps are filled from the model if they are few, and the model at most half its size;
# or if they are up to half of it, but no slice is mostly gaps, and there are many observations
# for each parameter.
_FEW_GAPS, _MOST_GAPS, _MOST_GAPS_IN_A_SLICE, _OBSERVATIONS_PER_PARAMETER = 0.01, 0.5, 0.75, 50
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
    match target := observations.as_entries_if_sparse(target):
        case _ if chosen is not None:
            data, chosen, total_weight = data_under(chosen, target, weights)
            norm = math.sqrt(total_weight)
        case Entries(unlisted="zero"):
            data, norm = _from_sparse(target, weights, parameters, may_share)
        case Entries():
            data, norm = _from_entries(observations.listed(target, weights))
        case Samples():
            data, norm = _from_samples(target, weights)
        case Model():
            arrays = input_arrays(target.network, target.arrays, "the model")
            tensor, norm = unit_tensor(Tensor(target.network, arrays))
            data = ModelData([tensor], norm)
        case Loss():
            size = math.prod(target.shape)
            check_memory(
                f"a Loss of shape {target.shape}", 2 * observations.COPIES_OF_AN_ARRAY * size
            )
            data, norm = OriginData(np.zeros(target.shape, target.dtype)), 1.0
            chosen = losses.Criterion(partial(losses.of_whole_tensor, target))
        case _:
            array, weights = observations.checked_array(target, weights)
            data, norm = _from_array(array, weights, parameters, may_share)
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
    if weights is not None and weights.min() < weights.max():
        return _as_list(array, weights)
    mean_weight = 1.0 if weights is None else float(weights.flat[0])
    if not math.isnan(squared := squared_norm(array)) or not np.isnan(array).any():
        if may_share and 1e-30 < squared < 1e30:
            shared = ArrayData(array, reference=math.sqrt(squared))
            shared.energy = squared
            return shared, math.sqrt(mean_weight)
        unit = unit_of(array)
        return ArrayData(np.asarray(array / unit), unit), unit * math.sqrt(mean_weight)
    gaps = np.flatnonzero(np.isnan(array))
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
    return _as_list(array, weights)


def _as_list(array: np.ndarray, weights: np.ndarray | None) -> tuple[Data, float]:
    data, norm = _from_entries(seen := observations.listed(array, weights))
    is_even = seen.weights is None or seen.weights.max() <= _MOST_UNEVEN * seen.weights.min()
    data.is_complete = bool(len(seen.values) == array.size and is_even)
    return data, norm


def _from_entries(seen: observations.Listed) -> tuple[Data, float]:
    roots, scale = _roots(seen.weights)
    unit = unit_of(values := seen.values if roots is None else seen.values * roots)
    return EntriesData(seen.coordinates, values / unit, seen.shape, unit, roots), unit * scale


def _from_sparse(
    target: Entries, weights: Any, parameters: float, may_share: bool
) -> tuple[Data, float]:
    coordinates, values, shape = target.indices.T, target.values, target.shape
    is_small = math.prod(shape) <= max(_SMALL_SPARSE, _ZEROS_PER_NONZERO * len(values))
    if is_small or weights is not None or np.isnan(values).any():
        why = " with weights or missing entries" * (not is_small)
        return _from_array(*observations.formed(target, weights, why), parameters, may_share)
    if not values.size:
        coordinates, values = np.zeros((len(shape), 1), np.intp), np.zeros(1)
    observations.check_entries(coordinates)
    unit = unit_of(values)
    return SparseData(EntriesData(coordinates, values / unit, shape, unit)), unit


def _from_samples(samples: Samples, given: Any) -> tuple[Data, float]:
    (weights, is_seen), inputs = observations.checked_samples(samples, given), samples.X
    roots, scale = _roots(weights)
    y_unit = unit_of(outputs := samples.Y if roots is None else samples.Y * roots)
    if isinstance(inputs, Model):
        data = FactoredSamples(inputs, outputs / y_unit, y_unit, roots)
        return data.part(is_seen), y_unit * scale
    if roots is not None:
        inputs, roots, outputs = inputs[is_seen], roots[is_seen], outputs[is_seen]
        if np.ndim(given) == 1:
            of_samples = roots.reshape(len(roots), -1)[:, 0]
            inputs, roots = np.ascontiguousarray((inputs.T * of_samples).T), None
    if 1e-30 < (x_unit := unit_of(inputs)) < 1e30:  # harmless, and X may be too large to copy
        x_unit = 1.0
    features = Features(inputs if x_unit == 1 else inputs / x_unit)
    outputs = np.ascontiguousarray(outputs / y_unit)
    return SamplesData(features, outputs, y_unit / x_unit, roots), y_unit * scale


def _roots(weights: np.ndarray | None) -> tuple[np.ndarray | None, float]:
    """The weights' roots over their root mean square, and that."""
    if weights is None:
        return None, 1.0
    roots = np.sqrt(weights)
    scale = unit_of(roots) / math.sqrt(np.count_nonzero(roots))
    return roots / scale, scale
