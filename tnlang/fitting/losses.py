"""What a fit minimises, given the model's values and the data's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting import targets
from tnlang.model.intake import as_array, as_floats


class Loss(NamedTuple):
    """`evaluate(predicted, observed)` gives the loss and its gradient; infinity out of bounds."""

    evaluate: Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]


def of_whole_tensor(
    given: targets.Loss, predicted: np.ndarray, observed: np.ndarray
) -> tuple[float, np.ndarray]:
    """A caller's `Loss`. The data are zeros, or minus a model that the network is added to."""
    returned = given.function(np.asarray(predicted - observed))
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise DataError("the function of a Loss must return a pair: its value and its gradient")
    value = as_array(returned[0], "the value of the loss")
    if value.size != 1 or abs(value.imag) > 1e-8 * abs(value.real):
        raise DataError(f"the value of the loss must be one real number, not {returned[0]!r}")
    if not np.isfinite(value):
        return math.inf, np.zeros(given.shape)
    gradient = as_floats(returned[1], "the gradient of the loss")
    if gradient.shape != given.shape:
        raise DataError(
            f"the gradient of the loss has shape {gradient.shape}, but W has {given.shape}"
        )
    if np.iscomplexobj(gradient) and not np.iscomplexobj(predicted) and given.dtype.kind != "c":
        raise DataError("the gradient of the loss is complex; give the Loss dtype=complex")
    return value.real.item(), gradient
