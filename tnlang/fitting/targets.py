"""The kinds of data that a fit takes besides arrays and models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tnlang.checks import whole_number
from tnlang.errors import DataError
from tnlang.fitting.validation import position_strides
from tnlang.model.intake import as_coordinates, as_floats, as_shape
from tnlang.model.model import Model


class Entries:
    """Some entries of a tensor: `values[n]` is the one at `indices[n]`, counting from 0.

    A NaN value is missing, and so is every entry that is not listed; one that is listed twice
    counts as two measurements. With `unlisted="zero"` they make a sparse tensor instead, in which
    each position is listed at most once.

    >>> Entries([[0, 1], [2, 0]], [1.5, 4.0], shape=(3, 2))
    <Entries: 2 of shape (3, 2)>
    """

    def __init__(
        self,
        indices: ArrayLike,
        values: ArrayLike,
        shape: Sequence[int],
        unlisted: Literal["missing", "zero"] = "missing",
    ) -> None:
        if not isinstance(unlisted, str) or unlisted not in ("missing", "zero"):
            raise DataError(f"unlisted must be 'missing' or 'zero', not {unlisted!r}")
        self.unlisted = unlisted
        self.shape = as_shape(shape, "Entries")
        self.indices = as_coordinates(indices, self.shape).T
        self.values = as_floats(values, "values", missing=True)
        if self.values.shape != self.indices.shape[:1]:
            raise DataError(
                f"{len(self.indices)} rows of indices need values of shape "
                f"({len(self.indices)},), not {self.values.shape}"
            )
        if unlisted == "zero":
            self._check_distinct()

    def __repr__(self) -> str:
        others = ", the others zero" if self.unlisted == "zero" else ""
        return f"<Entries: {len(self.values)} of shape {self.shape}{others}>"

    def _check_distinct(self) -> None:
        keys = position_strides(self.shape) @ self.indices.T
        ordered = np.sort(keys)
        for key in ordered[1:][ordered[1:] == ordered[:-1]]:
            # Keys may be hashes, so the positions have the last word.
            positions, counts = np.unique(self.indices[keys == key], axis=0, return_counts=True)
            if counts.max() > 1:
                raise DataError(
                    f"position {tuple(positions[counts.argmax()].tolist())}, counting from 0, is "
                    f"listed {counts.max()} times, but a sparse tensor has one value there"
                )


class Samples:
    """A regression: `Y[n]` is `X[n]` contracted with the leading axes of the network's result.

    `X` may be a `Model`, such as `product_features` makes, whose samples are never formed.

    >>> Samples(np.ones((10, 4, 4)), np.ones((10, 3)))
    <Samples: 10 for a weight of shape (4, 4, 3)>
    """

    def __init__(self, X: ArrayLike | Model, Y: ArrayLike) -> None:
        self.X, self.Y = X if isinstance(X, Model) else as_floats(X, "X"), as_floats(Y, "Y")
        shape = self.X.shape
        if len(shape) < 2 or shape[:1] != self.Y.shape[:1] or 0 in shape + self.Y.shape:
            raise DataError(
                "X and Y need a first axis of one length, for the samples, and X needs more axes; "
                f"none may be empty, but their shapes are {self.X.shape} and {self.Y.shape}"
            )
        self.shape = self.X.shape[1:] + self.Y.shape[1:]

    def __repr__(self) -> str:
        return f"<Samples: {len(self.Y)} for a weight of shape {self.shape}>"


class Loss:
    """Any loss of the network's result: `function(W)` returns its value and its gradient.

    With `dtype=complex` the arrays are complex, and the gradient is dL/dRe + i dL/dIm.
    """

    def __init__(
        self,
        function: Callable[[np.ndarray], tuple[Any, ArrayLike]],
        shape: Sequence[int],
        dtype: DTypeLike = float,
    ) -> None:
        if not callable(function):
            raise DataError(f"a Loss needs a function, not a {type(function).__name__}")
        self.function = function
        self.shape = as_shape(shape, "a Loss")
        try:
            self.dtype = np.result_type(dtype, float)
        except TypeError:
            raise DataError(f"the dtype of a Loss is float or complex, not {dtype!r}") from None

    def __repr__(self) -> str:
        return f"<Loss of a tensor of shape {self.shape}>"


class Function:
    """A tensor that is only sampled: `f` takes positions of shape (count, order), from 0.

    A fit asks for at most `max_calls` entries. The values are kept here, so none is asked for
    twice, even by a later fit. `positions` are places that must not be missed, such as narrow
    peaks. `model` is the latest fit's, also if that ended in an exception.

    >>> Function(lambda i: 1 / (1 + i.sum(axis=1)), shape=(10, 10, 10))
    <Function of shape (10, 10, 10): 0 calls>
    """

    def __init__(
        self,
        f: Callable[[np.ndarray], ArrayLike],
        shape: Sequence[int],
        max_calls: int | None = None,
        *,
        positions: ArrayLike | None = None,
    ) -> None:
        if not callable(f):
            raise DataError(f"a Function needs a function, not a {type(f).__name__}")
        self.f, self.shape = f, as_shape(shape, "a Function")
        if not self.shape or max(self.shape) > 2**62:
            raise DataError(f"a Function needs one axis or more, each up to 2**62, not {shape!r}")
        self.max_calls = None if max_calls is None else whole_number("max_calls", max_calls)
        rows = np.zeros((0, len(self.shape))) if positions is None else positions
        self.positions = as_coordinates(rows, self.shape).T
        self.model: Model | None = None
        self._values: dict[Any, complex] = {}
        self._precision = float(np.finfo(float).eps)

    @property
    def calls(self) -> int:
        """How many entries `f` has given."""
        return len(self._values)

    def __repr__(self) -> str:
        return f"<Function of shape {self.shape}: {self.calls:,} calls>"
