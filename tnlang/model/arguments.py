"""Checking what callers give to a model's operations."""

from __future__ import annotations

import cmath
import math
import numbers
import operator
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.model.indexing import Key, Steps

Shape = tuple[int, ...]


class PositionError(DataError, IndexError):
    """An index that does not fit. It is an `IndexError` too, as in NumPy."""


def as_number(value: Any) -> complex | None:
    """A Python number for anything that holds just one, or None."""
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        value = value.item()
    if not isinstance(value, numbers.Complex):
        return None
    if isinstance(value, numbers.Integral):
        return int(value)
    if not cmath.isfinite(value):
        raise DataError(f"a model's values must stay finite, so it cannot be combined with {value}")
    return float(value) if isinstance(value, numbers.Real) else complex(value)


def check_same_shape(action: str, first: Shape, second: Shape) -> None:
    if first != second:
        raise DataError(
            f"cannot {action} tensors of shapes {first} and {second}: they must be equal"
        )


def check_product_shapes(first: Shape, second: Shape) -> None:
    if not {len(first), len(second)} <= {1, 2}:
        raise DataError(
            f"@ takes one or two axes on each side, not shapes {first} and {second}; "
            "reshape(-1) makes a vector"
        )
    if first[-1] != second[0]:
        raise DataError(
            f"@ cannot multiply shapes {first} and {second}: {first[-1]} is not {second[0]}"
        )


def as_key(key: Any, shape: Shape) -> Key:
    """NumPy's basic index, with an entry for every axis and no negative position."""
    parts = list(key) if isinstance(key, tuple) else [key]
    dots = [at for at, part in enumerate(parts) if part is Ellipsis]
    given = len(parts) - len(dots) - sum([part is None for part in parts])
    if len(dots) > 1:
        raise PositionError("an index can hold only one ellipsis")
    if given > len(shape):
        raise PositionError(f"{given} indices are too many for a model of shape {shape}")
    at = dots[0] if dots else len(parts)
    parts[at : at + 1] = [slice(None)] * (len(shape) - given)
    axes = iter(enumerate(shape))
    return [None if part is None else _positions(part, *next(axes)) for part in parts]


def _positions(part: Any, axis: int, size: int) -> int | Steps:
    if isinstance(part, slice):
        try:
            start, stop, step = part.indices(size)
        except (TypeError, ValueError) as error:
            raise PositionError(f"the slice of axis {axis} is not valid: {error}") from None
        return Steps(start, step, max(0, -((start - stop) // step)))
    position = _integer(part)
    if position is None:
        raise PositionError(
            f"axis {axis} takes a whole number or a slice, not {type(part).__name__!r}; "
            "at() gives listed entries"
        )
    if not -size <= position < size:
        raise PositionError(f"index {position} is out of range for axis {axis}, of size {size}")
    return position % size


def as_axes(axes: Any, shape: Shape) -> list[int]:
    """One axis or several, counted from 0 and none twice."""
    found = []
    for given in axes if np.iterable(axes) else [axes]:
        axis = _integer(given)
        if axis is None or not -len(shape) <= axis < len(shape):
            raise PositionError(f"a model of shape {shape} has no axis {given!r}")
        found.append(axis % len(shape))
    if len(set(found)) < len(found):
        raise DataError(f"the axes {tuple(axes)} name one twice")
    return found


def as_new_shape(sizes: Any, shape: Shape) -> list[int]:
    """A shape with as many entries, in which one size may be given as -1."""
    total, given = math.prod(shape), tuple(sizes)
    new = [_integer(size) or 0 for size in given]
    if new.count(-1) == 1 and (known := -math.prod(new)) > 0:
        new[new.index(-1)] = total // known
    if min(new, default=1) < 1 or math.prod(new) != total:
        raise DataError(f"cannot reshape a model of shape {shape} to {given}")
    return new


def listed(words: tuple[Any, ...]) -> Any:
    """The items of `f(1, 2)` or of `f((1, 2))`."""
    return words[0] if len(words) == 1 and np.iterable(words[0]) else words


def _integer(value: Any) -> int | None:
    try:
        return None if isinstance(value, bool | np.bool_) else operator.index(value)
    except TypeError:
        return None
