"""The caller's arrays, lists and samples with their weights, checked alike for every loss."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.options import as_weights, check_memory
from tnlang.fitting.targets import Entries, Samples
from tnlang.fitting.validation import position_strides
from tnlang.model.intake import as_floats
from tnlang.model.model import Model

# The numbers that a fit holds for each one of an array, and for each position of an entry.
COPIES_OF_AN_ARRAY, _COPIES_OF_A_POSITION = 3, 6


class Listed(NamedTuple):
    """Observed entries: no value is NaN, and no weight is zero."""

    coordinates: np.ndarray
    values: np.ndarray
    shape: tuple[int, ...]
    weights: np.ndarray | None


def as_entries_if_sparse(target: Any) -> Any:
    """SciPy's sparse arrays. Its module is slow to import, and loaded if there are any."""
    if not ((sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(target)):
        return target
    listed = target.tocoo(copy=True)
    listed.sum_duplicates()
    return Entries(np.stack(listed.coords).T, listed.data, listed.shape, "zero")


def checked_array(target: Any, weights: Any) -> tuple[np.ndarray, np.ndarray | None]:
    array = as_floats(target, "the data", missing=True)
    if not array.size:
        raise DataError(f"the data are empty: their shape is {array.shape}")
    check_memory(f"an array of shape {array.shape}", COPIES_OF_AN_ARRAY * array.nbytes // 8)
    return array, as_weights(weights, [array.shape], may_broadcast=True)


def checked_samples(samples: Samples, weights: Any) -> tuple[np.ndarray | None, Any]:
    """A weight for each output if there are any, and an index of the samples that have one."""
    inputs, outputs = samples.X, samples.Y
    if not isinstance(inputs, Model):
        check_memory(f"samples of shape {inputs.shape}", COPIES_OF_AN_ARRAY * inputs.nbytes // 8)
    if (weights := as_weights(weights, [outputs.shape[:1], outputs.shape])) is None:
        return None, ...
    return np.broadcast_to(weights.T, outputs.T.shape).T, weights.reshape(len(weights), -1).any(1)


def is_observed(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.asarray(~np.isnan(values) & (True if weights is None else weights > 0))


def listed(target: Entries | np.ndarray, weights: Any) -> Listed:
    """An array's weights must have been checked."""
    if isinstance(target, Entries):
        values, weights = target.values, as_weights(weights, [target.values.shape])
        coordinates = target.indices.T.compress(is_seen := is_observed(values, weights), 1)
    else:
        values, coordinates = target, np.argwhere(is_seen := is_observed(target, weights)).T.copy()
    if not is_seen.any():
        raise DataError("the data have no observed entry")
    check_entries(coordinates)
    return Listed(
        coordinates, values[is_seen], target.shape, None if weights is None else weights[is_seen]
    )


def check_entries(coordinates: np.ndarray) -> None:
    check_memory(f"{coordinates.shape[1]:,} entries", _COPIES_OF_A_POSITION * coordinates.size)


def formed(sparse: Entries, weights: Any, why: str) -> tuple[np.ndarray, np.ndarray | None]:
    """A sparse tensor as an array. Its zeros weigh 1, unless there are weights for them."""
    shape = sparse.shape
    what = f"a sparse tensor{why}, as an array of shape {shape},"
    check_memory(what, COPIES_OF_AN_ARRAY * math.prod(shape))

    def spread(values: np.ndarray, unlisted: float) -> np.ndarray:
        array = np.full(shape, unlisted, values.dtype)
        array.put(position_strides(shape) @ sparse.indices.T, values)
        return array

    weights = as_weights(weights, [sparse.values.shape, shape])
    if weights is not None and weights.shape == sparse.values.shape:
        weights = spread(weights, 1)
    return spread(sparse.values, 0), weights
