"""Models in single precision. Decompositions run in double, and their results are cast back."""

from __future__ import annotations

from typing import Any

import numpy as np

from tnlang.errors import DataError, LimitError
from tnlang.ir import is_complex
from tnlang.model.arithmetic import scaled
from tnlang.model.tensor import Tensor

_SINGLE = np.finfo(np.float32)


def is_single(array: np.ndarray) -> bool:
    return array.dtype.char in "fF"


def in_single(tensor: Tensor) -> Tensor:
    """With arrays of float32 or complex64. If one would not fit, they share its scale first."""
    if not all(map(_fits, tensor.arrays.values())):
        tensor = scaled(tensor, 1, evenly=True)
        if not all(map(_fits, tensor.arrays.values())):
            raise LimitError("the model's arrays are outside the range of float32")
    arrays = {
        name: array.astype("F" if array.dtype.kind == "c" else "f", copy=False)
        for name, array in tensor.arrays.items()
    }
    return Tensor(tensor.network, arrays)


def _fits(array: np.ndarray) -> bool:
    if is_single(array) or not (largest := float(abs(array).max())):
        return True
    return float(_SINGLE.tiny / _SINGLE.eps) < largest < float(_SINGLE.max)


def with_dtype(tensor: Tensor, dtype: Any) -> Tensor:
    try:
        wanted = np.dtype(dtype)
    except TypeError:
        wanted = np.dtype(object)
    if wanted.char not in "fdFD":
        raise DataError(
            f"a model holds float32, float64, complex64 or complex128 numbers, not {dtype!r}"
        )
    has_complex = any(array.dtype.kind == "c" for array in tensor.arrays.values()) or any(
        is_complex(node.content) for node in tensor.network.nodes
    )
    if has_complex and wanted.kind != "c":
        raise DataError(
            f"a complex model cannot become {wanted}: the real parts of its arrays do not "
            "multiply to its real part, which is (a + a.conj()) / 2"
        )
    arrays = (in_single(tensor) if wanted.char in "fF" else tensor).arrays
    return Tensor(tensor.network, {name: array.astype(wanted) for name, array in arrays.items()})
