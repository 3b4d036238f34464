"""What tells calls apart: their arrays' types, shapes, dtypes and places."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tnlang.backends.base import Array

LARGE_ARRAY = 2**16  # elements; a copy of a larger argument counts against the memory limit
MOST_KEPT_BYTES = 2**29

Matcher = Callable[[Mapping[str, Any]], Sequence[Array] | None]

signature_of = operator.attrgetter("__class__", "shape", "dtype")


def placement_of(array: Array) -> Any:
    """The rest of a signature: whether a large NumPy array needs a copy, or another's device."""
    if type(array) is np.ndarray:
        return array.size > LARGE_ARRAY and not array.flags.c_contiguous
    return getattr(array, "device", None)


def forget_oldest(compiled: dict[Any, Any], most: int, most_bytes: int) -> None:
    kept = 0
    for age, (key, value) in enumerate(reversed(list(compiled.items()))):
        kept += value.kept_bytes
        if age >= most or (age and kept > most_bytes):
            compiled.pop(key, None)


def matcher(names: Sequence[str], arrays: Sequence[Array]) -> Matcher:
    """A function that picks the named arrays, if they are all it is given and like these.

    It is straight-line code, which is a third quicker than a loop. No name enters its text.
    """
    known: dict[str, Any] = {"placement_of": placement_of}
    lines = ["def match(v):", f"    if len(v) != {len(names)}: return None"]
    for n, (name, array) in enumerate(zip(names, arrays, strict=True)):
        known |= {f"n{n}": name, f"t{n}": type(array), f"d{n}": array.dtype}
        test = f"type(x{n}) is t{n} and x{n}.shape == {shape_of(array)} and x{n}.dtype is d{n}"
        if type(array) is not np.ndarray or array.size > LARGE_ARRAY:
            known[f"p{n}"] = placement_of(array)
            test += f" and placement_of(x{n}) == p{n}"
        lines += [f"    x{n} = v[n{n}]", f"    if not ({test}): return None"]
    lines.append(f"    return [{', '.join(f'x{n}' for n in range(len(names)))}]")
    exec("\n".join(lines), known)
    return known.pop("match")


def shape_of(array: Array) -> tuple[int, ...]:
    """A shape as numbers, which a tracer's sizes are not."""
    return array.shape if type(array) is np.ndarray else tuple(map(int, array.shape))


def key_of(arrays: Sequence[Array]) -> tuple[Any, ...]:
    return tuple([(type(a), shape_of(a), a.dtype, placement_of(a)) for a in arrays])
