"""Checking and converting the arrays and numbers that callers give."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.ir import Network
from tnlang.model.tensor import Arrays
from tnlang.runtime.inputs import by_input_name


def as_array(data: Any, what: str) -> np.ndarray:
    """The data as an array of numbers, with NaN where a masked array hides them."""
    try:
        array = np.asarray(_for_numpy(data))
    except (TypeError, ValueError, RecursionError) as error:
        raise DataError(f"{what} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "biufc":
        found = f"holds {array.dtype}" if array.ndim else f"is {type(data).__name__!r}"
        raise DataError(f"{what} must be an array of numbers, but it {found}")
    return array


def _for_numpy(data: Any) -> Any:
    """Mend, in nested lists too, what `asarray` would get wrong or refuse."""
    if isinstance(data, list | tuple):
        is_plain = {int, float}.issuperset(map(type, data))
        return data if is_plain else [_for_numpy(item) for item in data]
    if np.ma.is_masked(data):
        return np.where(data.mask, np.nan, data.data)
    if (torch := sys.modules.get("torch")) and isinstance(data, torch.Tensor):
        data = data.float() if data.dtype == torch.bfloat16 else data  # which NumPy lacks
        return data.numpy(force=True)  # whatever its device, and if it needs gradients
    return data


def as_floats(data: Any, what: str, *, missing: bool = False, single: bool = False) -> np.ndarray:
    """The data in double precision, all finite but for NaN where `missing` entries are allowed.

    With `single`, data of single precision keep it.
    """
    array = as_array(data, what)
    dtype = "D" if array.dtype.kind == "c" else "d"
    array = np.asarray(
        array, array.dtype.char if single and array.dtype.char in "fF" else dtype, order="C"
    )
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


def input_arrays(net: Network, given: Any, what: str, single: bool = False) -> Arrays:
    """Arrays by input name. The name of a family takes its members in declaration order."""
    if not isinstance(given, Mapping):
        raise DataError(f"{what} must map node names to arrays, not be a {type(given).__name__}")
    try:
        by_name = by_input_name(net, net.inputs, given, {})
    except DataError as error:
        raise DataError(f"{what}: {error}") from None
    return {n: as_floats(a, f"the array for '{n}'", single=single) for n, a in by_name.items()}


def check_number(name: str, value: Any, least: float = 0) -> None:
    """An option must be None or a real number of at least `least`."""
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if value is not None and not (is_real and value >= least):
        bound = f" of at least {least}" if least > -math.inf else ""
        raise DataError(f"{name} must be a number{bound}, not {value!r}")


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
