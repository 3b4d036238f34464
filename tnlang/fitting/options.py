"""Checking the options of a fit or a search."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Integral
from typing import Any

import numpy as np

from tnlang.checks import whole_number
from tnlang.errors import DataError, LimitError
from tnlang.ir import Network, evaluate
from tnlang.memory import available_memory, format_bytes, format_count
from tnlang.model.intake import as_floats, check_number, input_arrays
from tnlang.model.model import Model
from tnlang.model.simple_form import simple_form
from tnlang.model.tensor import Arrays
from tnlang.runtime.executors import check_executor
from tnlang.runtime.guard.magnitudes import largest

_MOST_DECADES = 50
_WORKING_COPIES = 10
_SURELY_AVAILABLE = 100e6


def check_memory(what: str, numbers: int) -> None:
    """Refuse work that would hold more numbers than fit in memory."""
    needed = 8 * numbers
    if needed > _SURELY_AVAILABLE and needed > (available := available_memory()):
        raise LimitError(
            f"fitting {what} needs about {format_bytes(needed)}, "
            f"but {format_bytes(available)} of memory is available"
        )


def check_size(net: Network) -> None:
    """Refuse a network whose arrays would not fit in memory."""
    count = net.num_parameters or 0
    check_memory(f"{format_count(count)} parameters", _WORKING_COPIES * count)


@contextmanager
def within_memory() -> Iterator[None]:
    """For what the estimates miss."""
    try:
        yield
    except MemoryError as error:
        raise LimitError(f"the fit ran out of memory: {error}") from None


def as_weights(
    weights: Any, shapes: list[tuple[int, ...]], may_broadcast: bool = False
) -> np.ndarray | None:
    """The weights in one of these shapes. An axis of length 1 may stand for a whole one."""
    if weights is None:
        return None
    array = as_floats(weights, "weights")
    if array.dtype.kind == "c":
        raise DataError("weights must be real")
    if (array < 0).any():
        at = tuple([int(n) for n in np.unravel_index(array.argmin(), array.shape)])
        raise DataError(f"weights holds {array[at]} at position {at}; weights cannot be negative")
    if may_broadcast and array.ndim == len(shapes[0]):
        with suppress(ValueError):
            array = np.broadcast_to(array, shapes[0])
    if array.shape not in shapes:
        wanted = " or ".join(map(str, dict.fromkeys(shapes)))
        raise DataError(f"weights must have the shape {wanted}, as the data do, not {array.shape}")
    if not array.any():
        raise DataError("all the weights are zero, so the data have no observed entry")
    return array


def as_axes(smooth: Any, order: int) -> tuple[int, ...]:
    """The axes that `smooth` names, counted from 0."""
    axes = [] if smooth is None else list(smooth) if np.iterable(smooth) else [smooth]
    for axis in axes:
        if not isinstance(axis, Integral) or isinstance(axis, bool):
            raise DataError(f"smooth must be axes, such as (0, 1), not {smooth!r}")
        if not -order <= int(axis) < order:
            raise DataError(f"smooth names axis {axis}, but the tensor has {order} axes")
    return tuple(sorted({int(axis) % order for axis in axes}))


def check_options(seed: Any, time_limit: Any, executor: Any, progress: Any) -> tuple[int, float]:
    """Check what `fit` and `search` both take. Gives the seed, and the time to stop at."""
    check_number("time_limit", time_limit)
    check_executor(executor)
    if not (progress is None or callable(progress)):
        raise DataError(f"progress must be a function that takes a Progress, not {progress!r}")
    deadline = math.inf if time_limit is None else time.time() + time_limit
    return whole_number("seed", seed, least=0), deadline


def given_arrays(net: Network, fixed: Any, init: Any) -> tuple[Arrays, Arrays]:
    """The options `fixed` and `init` as arrays by input. A fixed input has no start."""
    held = input_arrays(net, {} if fixed is None else fixed, "fixed")
    init = init.arrays if isinstance(init, Model) else {} if init is None else init
    return held, {n: array for n, array in input_arrays(net, init, "init").items() if n not in held}


def check_magnitudes(net: Network, fixed: Arrays) -> None:
    """Refuse given factors so far from 1 that the normal equations would overflow."""
    if any(evaluate(factor, net.size_values) == 0 for factor in net.scale):
        raise DataError("the network's scale is 0, so there is nothing to fit")
    sizes = [largest(array) for array in simple_form(net).spread(fixed).values()]
    decades = [math.log10(size) for size in sizes if size and not 1e-10 < size < 1e10]
    if (total := sum(map(abs, decades))) > _MOST_DECADES:
        raise LimitError(
            f"the scale, constants and fixed arrays are {total:.0f} powers of ten from 1, and the "
            f"limit for fitting is {_MOST_DECADES}; rescale them, as the data may have any scale"
        )
