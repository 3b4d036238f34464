"""Checking and normalising the caller's data, once."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np

from tnlang.errors import DataError, LimitError
from tnlang.fitting.given import Entries, Loss, Samples
from tnlang.fitting.targets.base import Target
from tnlang.fitting.targets.entries import EntriesTarget
from tnlang.fitting.targets.full import DenseTarget, NetworkTarget
from tnlang.fitting.targets.loss import LossTarget
from tnlang.fitting.targets.samples import Features, SamplesTarget
from tnlang.ir import Network
from tnlang.model.environments import two_layers
from tnlang.model.intake import as_floats, input_arrays
from tnlang.model.model import Model
from tnlang.model.simple_form import simple_form
from tnlang.model.tensor import Tensor, unit_of
from tnlang.runtime import compile
from tnlang.transforms import inner


def as_target(data: Any) -> Target:
    """The target for an array, `Entries`, `Samples`, a `Model` or a `Loss`."""
    match data:
        case Entries():
            seen = ~np.isnan(data.values)
            return _from_entries(data.indices.T.compress(seen, 1), data.values[seen], data.shape)
        case Samples():
            x_unit, y_unit = unit_of(data.X), unit_of(data.Y)
            if 1e-30 < x_unit < 1e30:  # harmless, and X may be too large to copy
                return SamplesTarget(Features(data.X), data.Y / y_unit, y_unit)
            return SamplesTarget(Features(data.X / x_unit), data.Y / y_unit, y_unit / x_unit)
        case Model():
            return _from_model(data)
        case Loss():
            return LossTarget(data)
        case Network() | str() | os.PathLike():
            raise DataError(
                "the first argument is the data: an array, Entries, Samples, a Model or a Loss, "
                f"not a {type(data).__name__}; the network comes second"
            )
    return _from_array(as_floats(data, "the data", missing=True))


def _from_array(array: np.ndarray) -> Target:
    if not array.size:
        raise DataError(f"the data are empty: their shape is {array.shape}")
    if np.isnan(np.vdot(array, array)) and (missing := np.isnan(array)).any():
        return _from_entries(np.argwhere(~missing).T, array[~missing], array.shape)
    unit = unit_of(array)
    return DenseTarget(np.asarray(array / unit), unit)


def _from_entries(coordinates: np.ndarray, values: np.ndarray, shape: tuple[int, ...]) -> Target:
    if not values.size:
        raise DataError("the data have no observed entry")
    unit = unit_of(values)
    return EntriesTarget(np.ascontiguousarray(coordinates), values / unit, shape, unit)


def _from_model(model: Model) -> Target:
    plain = simple_form(model.network)
    arrays = plain.spread(input_arrays(model.network, model.arrays, "the model"))
    mantissa, exponent = compile(inner(plain.network, plain.network), effort=1).scaled(
        two_layers(arrays, arrays)
    )
    digits = (math.log10(abs(mantissa)) + exponent) / 2 if mantissa else 0.0
    if abs(digits) > 300:
        raise LimitError(f"the model's norm, about 1e{digits:.0f}, is out of the range of floats")
    # Every array gets the same norm, so that no partial product leaves the range.
    units = {name: unit_of(array) for name, array in arrays.items()}
    norm = 10 ** ((sum(map(math.log10, units.values())) - digits) / len(arrays))
    arrays = {name: array / units[name] * norm for name, array in arrays.items()}
    return NetworkTarget([Tensor(plain.network, arrays)], 10**digits)
