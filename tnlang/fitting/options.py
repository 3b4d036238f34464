"""Checking the options of a fit or a search."""

from __future__ import annotations

import math
import time
from typing import Any

from tnlang.checks import whole_number
from tnlang.errors import DataError, LimitError
from tnlang.ir import Network, evaluate
from tnlang.memory import available_memory, format_bytes, format_count
from tnlang.model.intake import check_number
from tnlang.model.simple_form import simple_form
from tnlang.model.tensor import Arrays
from tnlang.runtime.executors import check_executor
from tnlang.runtime.magnitudes import largest

_MOST_DECADES = 50
_WORKING_COPIES = 10
_SURELY_AVAILABLE = 100e6


def check_memory(net: Network) -> None:
    """Refuse a network whose arrays would not fit in memory."""
    needed = _WORKING_COPIES * 8 * (net.num_parameters or 0)
    if needed > _SURELY_AVAILABLE and needed > (available := available_memory()):
        raise LimitError(
            f"fitting {format_count(net.num_parameters or 0)} parameters needs about "
            f"{format_bytes(needed)}, but {format_bytes(available)} of memory is available"
        )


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
    sizes = [largest(array) for array in simple_form(net).spread(fixed).values()]
    decades = [math.log10(size) for size in sizes if size and not 1e-10 < size < 1e10]
    if (total := sum(map(abs, decades))) > _MOST_DECADES:
        raise LimitError(
            f"the scale, constants and fixed arrays are {total:.0f} powers of ten from 1, and the "
            f"limit for fitting is {_MOST_DECADES}; rescale them, as the data may have any scale"
        )
