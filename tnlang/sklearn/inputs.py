"""Reading samples and options as scikit-learn passes them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted, validate_data

from tnlang.errors import DataError


def as_rows(X: Any) -> tuple[Any, tuple[int, ...]]:
    """Flatten samples that are tensors. A table stays as it is, with its column names."""
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    rows = np.reshape(X, (shape[0], math.prod(shape[1:]))) if len(shape) > 2 else X
    return rows, tuple(shape[1:])


def rows_like_fitted(estimator: Any, X: ArrayLike) -> NDArray[Any]:
    check_is_fitted(estimator)
    rows, shape = as_rows(X)
    fitted = estimator._sample_shape
    if len(shape) > 1 and len(fitted) > 1 and shape != fitted:
        raise DataError(f"the samples have shape {shape}, but those in fit had shape {fitted}")
    return validate_data(estimator, rows, dtype=[np.float64, np.float32], reset=False)


def shape_of_input(wanted: Sequence[int] | None, given: tuple[int, ...]) -> tuple[int, ...]:
    if wanted is not None and math.prod(wanted) != math.prod(given):
        raise DataError(
            f"input_shape {tuple(wanted)} holds {math.prod(wanted)} numbers, "
            f"but X has {math.prod(given)} features"
        )
    return given if wanted is None else tuple(wanted)


def regroups(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether one shape comes from the other by fusing axes, as a transposed one does not."""
    cuts, other_cuts = ({1, *accumulate(shape, mul)} for shape in (first, second))
    return cuts <= other_cuts or other_cuts <= cuts


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    # None asks for fresh entropy, and not for NumPy's global state.
    return int(np.random.default_rng(random_state).integers(2**31))
