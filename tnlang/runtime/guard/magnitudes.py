"""Reading how large and how small the entries of arrays are, in few passes and with no large copy.

The arrays are NumPy's, or another library's that `Library.readable` has let through.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tnlang.backends.base import Array
from tnlang.backends.libraries import dtype_name, library_of
from tnlang.runtime.constants import Stream

_BLOCK = 2**15  # elements, which stay in cache from one pass to the next
_SMALL = 1024  # elements; it is quicker to join such arrays than to read each
_FLOATS = frozenset(map(np.dtype, "dfDF"))
_INEXACT = ("real floating", "complex floating")
_LEAST_SURE_SQUARE = 1e-30  # even in single precision
# In deviations, the least and the most that a draw can be: they come from 32-bit uniform ones.
_DRAWS = 1e-15, 8.0


class Range(NamedTuple):
    """The binary logarithms between which a dtype loses nothing, with a margin at each end."""

    low: float
    high: float


@cache
def range_of(dtype: Any) -> Range:
    info = np.finfo(dtype_name(dtype))
    # The lower margin covers the many terms of a sum, and processors that flush subnormals.
    return Range(math.log2(info.tiny / info.eps), math.log2(info.max) - 2)


def log2(size: float) -> float:
    return math.log2(size) if size else -math.inf


def largest(array: Array) -> float:
    """The size of the largest real or imaginary part; NaN if there is one."""
    if isinstance(array, Stream):
        return _DRAWS[1] * abs(array.deviation)
    parts = (array.real, array.imag) if is_complex(array) else (array,)
    sizes = [abs(float(end.item())) for part in parts for end in (part.max(), part.min())]
    return math.nan if any(map(math.isnan, sizes)) else max(sizes)


def is_complex(array: Array) -> bool:
    return dtype_name(array.dtype).startswith("complex")


def norm(array: Array) -> float:
    """The Frobenius norm, or a bound on it where its square is out of range. NaN gives inf."""
    if type(array) is np.ndarray and array.size <= _BLOCK and array.dtype in _FLOATS:
        square = _square(array)
    elif isinstance(array, np.ndarray):
        square = sum(map(_square, _parts(array, array.size)))
    elif isinstance(array, Stream) or not library_of(array).xp.isdtype(array.dtype, _INEXACT):
        square = math.inf
    else:
        square = float(library_of(array).xp.linalg.vector_norm(array)) ** 2
    if _LEAST_SURE_SQUARE < square < math.inf:
        return math.sqrt(square)
    bound = largest(array) * math.sqrt(2 * math.prod(array.shape))
    return math.inf if math.isnan(bound) else bound


def _square(array: Array) -> float:
    flat = array.ravel()
    return float(np.vdot(flat, flat).real if flat.dtype.kind == "c" else flat.dot(flat))


def smallest(arrays: Iterable[Array]) -> tuple[float, float]:
    """The least size of any entry, and of any but zeros (inf if none). NaN gives 0 for both."""
    least = floor = math.inf
    for array in arrays:
        if type(array) is np.ndarray and array.size <= _BLOCK and array.dtype in _FLOATS:
            sizes = abs(array)
            one = other = sizes.item(sizes.argmin())
            if not one:
                # Floats order as their bits do, and one less than zero's bits is the largest.
                bits = sizes.reshape(-1).view(f"u{sizes.itemsize}")
                other = sizes.item((bits - 1).argmin()) or math.inf
        elif isinstance(array, np.ndarray):
            one, other = smallest(_parts(array, _BLOCK))
        elif isinstance(array, Stream):
            one, other = 0.0, _DRAWS[0] * abs(array.deviation) or math.inf
        else:
            sizes, xp = abs(array * 1.0), library_of(array).xp
            one = float(xp.min(sizes))
            other = one or float(xp.min(xp.where(sizes > 0, sizes, math.inf)))
        if math.isnan(one):
            return 0.0, 0.0
        if one < least:
            least = one
        if other < floor:
            floor = other
    return least, floor


def joined(arrays: Sequence[Array]) -> Sequence[Array]:
    """The same entries, with NumPy's small arrays in one."""
    if len(arrays) < 4:
        return arrays
    small: list[Array] = []
    others: list[Array] = []
    for array in arrays:
        (small if type(array) is np.ndarray and array.size <= _SMALL else others).append(array)
    return [np.concatenate(small, axis=None), *others] if small else others


def _parts(array: Array, length: int) -> Iterator[Array]:
    """All the entries as floats, in flat parts of at most this length."""
    if array.flags.forc and array.dtype in _FLOATS:
        flat = np.asarray(array).ravel("K")
        return (flat[start : start + length] for start in range(0, len(flat), length))
    dtype = complex if array.dtype.kind == "c" else float
    flags: Any = ["external_loop", "buffered"]
    return iter(np.nditer(array, flags, op_dtypes=[dtype], casting="unsafe", buffersize=_BLOCK))
