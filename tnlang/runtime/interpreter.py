"""Running calls one by one, each into a new array. It serves any array library."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tnlang.runtime.calls import Call, Operation

Array = Any  # of NumPy, PyTorch, CuPy or JAX
Apply = Callable[[Operation, Sequence[Any], Any], Any]

# `dot` is three times quicker to call than `matmul`, but clears its output first.
LARGEST_DOT_RESULT = 4096


def apply(operation: Operation, arrays: Sequence[Array], xp: Any = np) -> Array:
    """Run one operation. The result's entries are in layout order; its shape is unspecified."""
    kind, views, (shape, axes), equation = operation
    operands = []
    for array, view in zip(arrays, views, strict=True):
        if xp is np or array.shape != view.shape:  # elsewhere a view costs microseconds
            array = array.reshape(*view.shape)
        if view.axes == (1, 0):
            array = array.T
        elif view.axes:
            array = array.transpose(view.axes) if xp is np else xp.permute_dims(array, view.axes)
        operands.append(array)
    if xp is np and kind == "dot" and shape[0] * shape[1] <= LARGEST_DOT_RESULT:
        result = operands[0].dot(operands[1])
    elif kind in ("dot", "matmul"):
        result = operands[0] @ operands[1]
    elif kind == "multiply":
        result = np.multiply(*operands, order="C") if xp is np else operands[0] * operands[1]
    elif kind == "einsum":
        result = xp.einsum(equation, *operands)
    elif xp is not np:
        result = operands[0]  # the next reshape makes the copy
    elif kind == "copy" and operands[0].shape == shape:
        result = operands[0].copy()
    else:
        result = np.empty(shape, operands[0].dtype)
        if kind == "scatter":
            scatter(equation, operands[0], result)
        else:
            result[...] = operands[0]
    return xp.permute_dims(result, tuple(map(axes.index, range(len(axes))))) if axes else result


def scatter(equation: str, diagonal: Array, out: Array) -> None:
    out[...] = 0
    np.einsum(equation, out)[...] = diagonal


def interpret(
    calls: Iterable[Call], values: dict[int, Any], xp: Any = np, apply: Apply = apply
) -> dict[int, Any]:
    """Run the calls on values by slot, and return the values that no call used up."""
    values = dict(values)
    for operation, operands, result in calls:
        values[result] = apply(operation, [values.pop(slot) for slot in operands], xp)
    return values
