"""Checking what callers give: arrays and options."""

from __future__ import annotations

import math
import numbers
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from tnlang.checks import whole_number
from tnlang.errors import DataError, LimitError, suggestion
from tnlang.ir import Network, evaluate
from tnlang.ir.graph import family_of
from tnlang.learning.plain import Arrays, plain_form
from tnlang.memory import available_memory, format_bytes, format_count
from tnlang.runtime.executors import check_executor
from tnlang.runtime.ranges import largest

_MOST_DECADES = 50
_WORKING_COPIES = 10
_SURELY_AVAILABLE = 100e6


def as_array(data: Any, what: str) -> np.ndarray:
    """The data as an array of numbers, with NaN where a masked array hides them."""
    try:
        array = np.asarray(data)
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "biufc":
        found = f"holds {array.dtype}" if array.ndim else f"is {type(data).__name__!r}"
        raise DataError(f"{what} must be an array of numbers, but it {found}")
    return np.where(data.mask, np.nan, array) if np.ma.is_masked(data) else array


def as_floats(data: Any, what: str, *, missing: bool = False) -> np.ndarray:
    """The data in double precision, all finite but for NaN where `missing` entries are allowed."""
    array = as_array(data, what)
    array = np.asarray(array, complex if array.dtype.kind == "c" else float, order="C")
    if not np.isfinite(np.vdot(array, array)):
        bad = np.isinf(array) if missing else ~np.isfinite(array)
        if bad.any():
            at = tuple([int(n) for n in np.unravel_index(bad.argmax(), bad.shape)])
            raise DataError(f"{what} holds {array[at]} at position {at}; values must be finite")
    return array


def as_shape(shape: Any, what: str) -> tuple[int, ...]:
    if np.ndim(shape) != 1 or not all(_is_whole(n) and n >= 1 for n in shape):
        raise DataError(f"the shape of {what} must be whole numbers of at least 1, not {shape!r}")
    return tuple([int(n) for n in shape])


def as_coordinates(indices: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Positions in a tensor of that shape, given as a row each, and returned as a column each."""
    rows = as_array(indices, "indices")
    if rows.ndim != 2 or rows.shape[1] != len(shape):
        hint = "; did you mean their transpose?" if rows.shape[:1] == (len(shape),) else ""
        raise DataError(
            f"indices into a tensor of shape {shape} must have shape (count, {len(shape)}), "
            f"not {rows.shape}{hint if rows.ndim == 2 else ''}"
        )
    if rows.dtype.kind in "bc" or (rows.dtype.kind == "f" and (rows != np.floor(rows)).any()):
        raise DataError("indices must be whole numbers")
    outside = ((rows < 0) | (rows >= shape)).any(axis=1)
    if outside.any():
        row = int(outside.argmax())
        raise DataError(
            f"row {row} of the indices, {rows[row].tolist()}, is outside the shape {shape}; "
            "indices count from 0"
        )
    return np.array(rows.T, np.intp, order="C")


def input_arrays(net: Network, given: Any, what: str) -> Arrays:
    """Arrays by input name. The name of a family takes its members in declaration order."""
    if not isinstance(given, Mapping):
        raise DataError(f"{what} must map node names to arrays, not be a {type(given).__name__}")
    inputs, arrays = net.inputs, {}
    for name, value in given.items():
        members = [name] if name in inputs else [n for n in inputs if family_of(n) == name]
        if not members:
            hint = suggestion(str(name), inputs)
            raise DataError(f"{what} names '{name}', which is not an input of the network{hint}")
        values = list(value) if name not in inputs and np.iterable(value) else [value]
        if len(values) != len(members):
            raise DataError(
                f"{what} must list an array for each of the {len(members)} nodes '{name}'"
            )
        for member, array in zip(members, values, strict=True):
            arrays[member] = as_floats(array, f"the array for '{member}'")
    return arrays


def check_memory(net: Network) -> None:
    """Refuse a network whose arrays would not fit in memory."""
    needed = _WORKING_COPIES * 8 * (net.num_parameters or 0)
    if needed > _SURELY_AVAILABLE and needed > (available := available_memory()):
        raise LimitError(
            f"fitting {format_count(net.num_parameters or 0)} parameters needs about "
            f"{format_bytes(needed)}, but {format_bytes(available)} of memory is available"
        )


def check_number(name: str, value: Any, least: float = 0) -> None:
    """An option must be None or a real number of at least `least`."""
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if value is not None and not (is_real and value >= least):
        bound = f" of at least {least}" if least > -math.inf else ""
        raise DataError(f"{name} must be a number{bound}, not {value!r}")


def check_options(seed: Any, time_limit: Any, executor: Any, progress: Any) -> tuple[int, float]:
    """Check what `fit` and `search` both take. Gives the seed, and the time to stop at."""
    check_number("time_limit", time_limit)
    check_executor(executor)
    if not (progress is None or callable(progress)):
        raise DataError(f"progress must be a function that takes a Progress, not {progress!r}")
    deadline = math.inf if time_limit is None else time.time() + time_limit
    return whole_number("seed", seed, least=0), deadline


def check_magnitudes(net: Network, fixed: Arrays) -> None:
    """Refuse given factors so far from 1 that the normal equations would overflow."""
    if any(evaluate(factor, net.size_values) == 0 for factor in net.scale):
        raise DataError("the network's scale is 0, so there is nothing to fit")
    sizes = [largest(array) for array in plain_form(net).spread(fixed).values()]
    decades = [math.log10(size) for size in sizes if size and not 1e-10 < size < 1e10]
    if (total := sum(map(abs, decades))) > _MOST_DECADES:
        raise LimitError(
            f"the scale, constants and fixed arrays are {total:.0f} powers of ten from 1, and the "
            f"limit for fitting is {_MOST_DECADES}; rescale them, as the data may have any scale"
        )


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
