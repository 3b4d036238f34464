"""From the caller's target to data under a loss: as they were given, and inside its domain."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tnlang.errors import DataError, suggestion
from tnlang.fitting import losses, observations, targets
from tnlang.fitting.data import Data
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.factored_samples import FactoredSamples
from tnlang.fitting.data.under_loss import (
    SparseCounts,
    WeightedArray,
    WeightedEntries,
    WeightedSamples,
    with_mean_of_one,
)
from tnlang.fitting.losses import Criterion
from tnlang.fitting.objective import Objective
from tnlang.fitting.options import check_memory
from tnlang.fitting.targets import Entries, Samples
from tnlang.ir import Network
from tnlang.ir.names import family_of
from tnlang.model.model import Model
from tnlang.model.simple_form import simple_form
from tnlang.model.tensor import Arrays, unit_of

# The numbers that a fit holds for each observation.
_COPIES = 8
# Counts are quicker to fit by their nonzeros if there are this many entries for each, and in all.
_ENTRIES_PER_NONZERO, _FEWEST_SPARSE = 10, 10_000

# The caller's position of an observation, given its index.
Locate = Callable[[tuple[int, ...]], Any]


def data_under(loss: Criterion, target: Any, weights: Any) -> tuple[Data, Criterion, float]:
    """The data, the loss in their unit, and the sum of the weights of its terms."""
    if isinstance(target, targets.Loss):
        raise DataError("a Loss stands for both the data and the loss, so it takes no `loss`")
    if isinstance(target, Model):
        _check_size(f"a model of shape {target.shape}", target.shape)
        target = target.to_dense()
    if not isinstance(target, Entries | Samples):
        target, weights = observations.checked_array(target, weights)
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
        data, weights = _from_entries(loss, observations.listed(target, weights), row)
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


def _from_array(loss: Criterion, array: np.ndarray, weights: Any, row: int) -> tuple[Data, Any]:
    _check_size(f"an array of shape {array.shape}", array.shape)
    if not observations.is_observed(array, weights).all():
        return _from_entries(loss, observations.listed(array, weights), row)
    values, unit = _checked(loss, array, row)
    if weights is None and _is_sparse(loss, np.count_nonzero(array), array.size):
        return _sparse_counts(np.argwhere(array).T, array[array != 0], array.shape), None
    return WeightedArray(values, unit, with_mean_of_one(weights), row), weights


def _from_sparse(loss: Criterion, target: Entries, weights: Any, row: int) -> tuple[Data, Any]:
    coordinates, values, shape = target.indices.T, target.values, target.shape
    is_whole = weights is None and not np.isnan(values).any()
    if is_whole and _is_sparse(loss, np.count_nonzero(values), math.prod(shape)):
        _checked(loss, values, row, lambda at: coordinates[:, at[0]])
        return _sparse_counts(
            coordinates.compress(values != 0, 1), values[values != 0], shape
        ), None
    why = f" under the loss '{loss.name}'"
    return _from_array(loss, *observations.formed(target, weights, why), row)


def _is_sparse(loss: Criterion, nonzeros: Any, size: int) -> bool:
    least = max(_ENTRIES_PER_NONZERO * nonzeros, _FEWEST_SPARSE)
    return loss.name == "poisson" and nonzeros > 0 and size >= least


def _sparse_counts(coordinates: np.ndarray, counts: np.ndarray, shape: tuple[int, ...]) -> Data:
    observations.check_entries(coordinates)
    return SparseCounts(EntriesData(np.ascontiguousarray(coordinates), counts, shape))


def _from_entries(loss: Criterion, seen: observations.Listed, row: int) -> tuple[Data, Any]:
    coordinates, values, shape, weights = seen
    if row > 1:
        order = _in_rows(coordinates, row)
        coordinates, values = coordinates.take(order, 1), values[order]
        weights = None if weights is None else weights[order]
    values, unit = _checked(loss, values, row, lambda at: coordinates[:, at[0]])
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


def _from_samples(loss: Criterion, samples: Samples, weights: Any, row: int) -> tuple[Data, Any]:
    inputs, (outputs, unit) = samples.X, _checked(loss, samples.Y, row)
    named = inputs.arrays if isinstance(inputs, Model) else {"X": inputs}
    for name, array in named.items() if loss.name == "poisson" else ():
        _check_signs(
            array, f"under the loss 'poisson' the model is the rate, so the features {name}"
        )
    weights, is_seen = observations.checked_samples(samples, weights)
    if isinstance(inputs, Model):
        data: Data = FactoredSamples(inputs, outputs, unit, weights=weights).part(is_seen)
    else:
        seen = with_mean_of_one(weights, is_seen)
        data = WeightedSamples(inputs[is_seen], outputs[is_seen], unit, seen)
    return data, weights


def _check_signs(array: np.ndarray, what: str) -> None:
    if array.dtype.kind != "c" and array.min() < 0:
        at = tuple(map(int, np.unravel_index(array.argmin(), array.shape)))
        raise DataError(f"{what} cannot be negative, but there is {array[at]:g} at position {at}")


def _checked(
    loss: Criterion, values: np.ndarray, row: int, locate: Locate = tuple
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


def _check_size(what: str, shape: tuple[int, ...]) -> None:
    check_memory(f"every entry of {what}, as this loss must,", _COPIES * math.prod(shape))
