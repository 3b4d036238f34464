"""From the caller's target to data under a loss: as they were given, and inside its domain."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tnlang.errors import DataError, suggestion
from tnlang.fitting import losses, targets
from tnlang.fitting.data import Data
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.factored import FactoredSamples
from tnlang.fitting.data.weighted import (
    SparseCounts,
    WeightedArray,
    WeightedEntries,
    WeightedSamples,
    with_mean_of_one,
)
from tnlang.fitting.losses import Loss
from tnlang.fitting.objective import Objective
from tnlang.fitting.options import as_weights, check_memory
from tnlang.fitting.targets import Entries, Samples
from tnlang.ir import Network
from tnlang.ir.names import family_of
from tnlang.model.intake import as_floats
from tnlang.model.model import Model
from tnlang.model.simple_form import simple_form
from tnlang.model.tensor import Arrays, unit_of

# The numbers that a fit holds for each observation, and for each position of an entry.
_COPIES, _COPIES_OF_A_POSITION = 8, 6
# Counts are quicker to fit by their nonzeros if there are this many entries for each, and in all.
_ENTRIES_PER_NONZERO, _FEWEST_SPARSE = 10, 10_000

# The caller's position of an observation, given its index.
Locate = Callable[[tuple[int, ...]], Any]


def data_under(loss: Loss, target: Any, weights: Any) -> tuple[Data, Loss, float]:
    """The data, the loss in their unit, and the sum of the weights of its terms."""
    if isinstance(target, targets.Loss):
        raise DataError("a Loss stands for both the data and the loss, so it takes no `loss`")
    if isinstance(target, Model):
        _check_size(f"a model of shape {target.shape}", target.shape, loss)
        target = target.to_dense()
    if not isinstance(target, Entries | Samples):
        target = as_floats(target, "the data", missing=True)
        if not target.size:
            raise DataError(f"the data are empty: their shape is {target.shape}")
    row = 1
    if loss.name == "softmax":
        shape = target.Y.shape[1:] if isinstance(target, Samples) else target.shape
        if (row := shape[-1] if shape else 1) < 2:
            raise DataError("the loss 'softmax' needs one-hot rows, along a last axis of classes")
        loss = losses.softmax(row) if loss is losses.LOSSES["softmax"] else loss
    if isinstance(target, Samples):
        data, weights = _from_samples(loss, target, weights, row)
    elif not isinstance(target, Entries):
        data, weights = _from_array(loss, target, weights, row)
    elif target.unlisted == "zero":
        data, weights = _from_sparse(loss, target, weights, row)
    else:
        weights = as_weights(weights, [target.values.shape])
        data, weights = _from_entries(
            loss, target.indices.T, target.values, target.shape, weights, row
        )
    total = data.observations if weights is None else float(weights.sum())
    return data, losses.in_units(loss, float(data.unit)), total / row


def with_signs(objective: Objective, option: Any, net: Network | None, init: Arrays) -> Objective:
    """The objective with the option `nonnegative`: a flag, or names of inputs or families."""
    is_poisson = objective.is_poisson
    is_flag = isinstance(option, bool | np.bool_)
    chosen = bool(option) if is_flag else _inputs_named(option, net)
    objective = replace(objective, nonnegative=is_poisson or chosen)
    if not (objective.nonnegative or objective.has_loss_per_entry):
        return objective
    what = "nonnegative arrays" if objective.nonnegative else "a loss other than the squared one"
    given = {} if net is None else simple_form(net).spread(objective.fixed | init)
    is_complex = objective.data.dtype.kind == "c" or any(map(np.iscomplexobj, given.values()))
    if is_complex:
        raise DataError(f"with {what}, the data and the network must be real, not complex")
    signless = [] if net is None else objective.nonnegative_inputs(net)
    for name, array in (objective.fixed | init).items():
        if name in signless or is_poisson:
            _check_signs(array, f"the array for '{name}'")
    return objective


def _inputs_named(option: Any, net: Network | None) -> frozenset[str]:
    names = list(option) if np.iterable(option) and not isinstance(option, str) else [option]
    if not all(isinstance(name, str) for name in names):
        raise DataError(f"nonnegative must be True, False or names of inputs, not {option!r}")
    if names and net is None:
        raise DataError("nonnegative names inputs, which needs a spec; without one, give True")
    inputs = list(net.inputs) if net else []
    for name in set(names) - {*inputs, *map(family_of, inputs)}:
        hint = suggestion(name, inputs)
        raise DataError(f"nonnegative names '{name}', which is not an input of the network{hint}")
    return frozenset([name for name in inputs if name in names or family_of(name) in names])


def _from_array(loss: Loss, array: np.ndarray, weights: Any, row: int) -> tuple[Data, Any]:
    _check_size(f"an array of shape {array.shape}", array.shape, loss)
    weights = as_weights(weights, [array.shape], may_broadcast=True)
    is_seen = ~np.isnan(array) & (True if weights is None else weights > 0)
    if not is_seen.all():
        weights = None if weights is None else weights[is_seen]
        coordinates = np.argwhere(is_seen).T
        return _from_entries(loss, coordinates, array[is_seen], array.shape, weights, row)
    values, unit = _checked(loss, array, row)
    if weights is None and _is_sparse(loss, np.count_nonzero(array), array.size):
        return _sparse_counts(np.argwhere(array).T, array[array != 0], array.shape), None
    return WeightedArray(values, unit, with_mean_of_one(weights), row), weights


def _from_sparse(loss: Loss, target: Entries, weights: Any, row: int) -> tuple[Data, Any]:
    coordinates, values, shape = target.indices.T, target.values, target.shape
    is_whole = weights is None and not np.isnan(values).any()
    if is_whole and _is_sparse(loss, np.count_nonzero(values), math.prod(shape)):
        _checked(loss, values, row, lambda at: coordinates[:, at[0]])
        return _sparse_counts(
            coordinates.compress(values != 0, 1), values[values != 0], shape
        ), None
    _check_size(f"a sparse tensor of shape {shape}", shape, loss)

    def spread(listed: np.ndarray, unlisted: float) -> np.ndarray:
        array = np.full(shape, unlisted, listed.dtype)
        array[tuple(coordinates)] = listed
        return array

    weights = as_weights(weights, [values.shape, shape])
    if weights is not None and weights.shape == values.shape:
        weights = spread(weights, 1)
    return _from_array(loss, spread(values, 0), weights, row)


def _is_sparse(loss: Loss, nonzeros: Any, size: int) -> bool:
    least = max(_ENTRIES_PER_NONZERO * nonzeros, _FEWEST_SPARSE)
    return loss.name == "poisson" and nonzeros > 0 and size >= least


def _sparse_counts(coordinates: np.ndarray, counts: np.ndarray, shape: tuple[int, ...]) -> Data:
    check_memory(f"{len(counts):,} entries", _COPIES_OF_A_POSITION * coordinates.size)
    return SparseCounts(EntriesData(np.ascontiguousarray(coordinates), counts, shape))


def _from_entries(
    loss: Loss,
    coordinates: np.ndarray,
    values: np.ndarray,
    shape: tuple[int, ...],
    weights: np.ndarray | None,
    row: int,
) -> tuple[Data, Any]:
    seen = np.flatnonzero(~np.isnan(values) & (True if weights is None else weights > 0))
    if not len(seen):
        raise DataError("the data have no observed entry")
    check_memory(f"{len(values):,} entries", _COPIES_OF_A_POSITION * coordinates.size)
    if row > 1:
        seen = seen[_in_rows(coordinates[:, seen], row)]
    coordinates, weights = coordinates.take(seen, 1), None if weights is None else weights[seen]
    values, unit = _checked(loss, values[seen], row, lambda at: coordinates[:, at[0]])
    return WeightedEntries(
        coordinates, values, shape, unit, with_mean_of_one(weights), row
    ), weights


def _in_rows(coordinates: np.ndarray, classes: int) -> np.ndarray:
    """The order that lists entries row after row."""
    order = np.lexsort(coordinates[::-1])
    ordered, places = coordinates[:, order], np.arange(len(order))
    is_astray = (ordered[:-1] != ordered[:-1, places - places % classes]).any(0)
    is_astray |= ordered[-1] != places % classes
    if is_astray.any() or len(order) % classes:
        first = is_astray.argmax() if is_astray.any() else len(order) - 1
        raise DataError(
            f"the loss 'softmax' needs each row whole, with every one of its {classes} classes "
            f"once, but row {tuple(ordered[:-1, first - first % classes].tolist())} is not"
        )
    return order


def _from_samples(loss: Loss, samples: Samples, weights: Any, row: int) -> tuple[Data, Any]:
    inputs, (outputs, unit) = samples.X, _checked(loss, samples.Y, row)
    named = inputs.arrays if isinstance(inputs, Model) else {"X": inputs}
    for name, array in named.items() if loss.name == "poisson" else ():
        _check_signs(
            array, f"under the loss 'poisson' the model is the rate, so the features {name}"
        )
    is_seen: Any = ...
    if (weights := as_weights(weights, [outputs.shape[:1], outputs.shape])) is not None:
        weights = np.broadcast_to(weights.T, outputs.T.shape).T
        is_seen = weights.reshape(len(weights), -1).any(axis=1)
    if isinstance(inputs, Model):
        data: Data = FactoredSamples(inputs, outputs, unit, weights=weights).part(is_seen)
    else:
        check_memory(f"samples of shape {inputs.shape}", 3 * inputs.size)
        seen = with_mean_of_one(weights, is_seen)
        data = WeightedSamples(inputs[is_seen], outputs[is_seen], unit, seen)
    return data, weights


def _check_signs(array: np.ndarray, what: str) -> None:
    if array.dtype.kind != "c" and array.min() < 0:
        at = tuple(map(int, np.unravel_index(array.argmin(), array.shape)))
        raise DataError(f"{what} cannot be negative, but there is {array[at]:g} at position {at}")


def _checked(
    loss: Loss, values: np.ndarray, row: int, locate: Locate = tuple
) -> tuple[np.ndarray, float]:
    """Values inside the loss's domain, and the power of two that extreme ones are divided by."""

    def position(flat: Any) -> tuple[int, ...]:
        return tuple(map(int, locate(tuple(map(int, np.unravel_index(flat, values.shape))))))

    if values.dtype.kind == "c":
        raise DataError("the data are complex, which only the squared loss takes")
    if loss.rejects and (is_outside := loss.rejects(values)).any():
        raise DataError(
            f"the data hold {values.flat[is_outside.argmax()]:g} at position "
            f"{position(is_outside.argmax())}, counting from 0, but the loss '{loss.name}' needs "
            f"{loss.domain}"
        )
    if row > 1 and (is_outside := (ones := values.reshape(-1, row).sum(1)) != 1).any():
        raise DataError(
            f"row {position(row * is_outside.argmax())[:-1]} of the data, counting from 0, holds "
            f"{ones[is_outside.argmax()]:g} ones, but the loss 'softmax' needs exactly one in each"
        )
    if 1e-30 < (norm := unit_of(values)) < 1e30:
        return values, 1.0
    return values / (unit := 2.0 ** math.floor(math.log2(norm))), unit


def _check_size(what: str, shape: tuple[int, ...], loss: Loss) -> None:
    check_memory(f"every entry of {what}, as this loss must,", _COPIES * math.prod(shape))
