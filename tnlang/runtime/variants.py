"""A program's form for arguments of one signature: their types, shapes, dtypes and places."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.runtime.executable import LARGE_ARRAY, Executable, NumpyExecutable
from tnlang.runtime.gradients import Differentiator
from tnlang.runtime.interpreter import Array

MOST_KEPT_BYTES = 2**29

signature_of = operator.attrgetter("__class__", "shape", "dtype")


def placement_of(array: Array) -> Any:
    """The rest of a signature: whether a large NumPy array needs a copy, or another's device."""
    if type(array) is np.ndarray:
        return array.size > LARGE_ARRAY and not array.flags.c_contiguous
    return getattr(array, "device", None)


class Variant:
    def __init__(self, executable: Executable) -> None:
        self.executable = executable
        self.run = executable.__call__
        self.matches: Callable[[Sequence[Array]], bool] | None = None
        # What its workspace holds between calls.
        self.kept_bytes = executable.engine.kept_bytes if type(executable) is NumpyExecutable else 0

    def expect_again(self, given: Sequence[Array]) -> None:
        """Make the test that lets like calls skip their checks. A single call does not repay it."""
        self.matches = self.matches or _matcher(given)

    @cached_property
    def differentiator(self) -> Differentiator:
        if not isinstance(self.executable, NumpyExecutable):
            raise DataError("vjp takes NumPy arrays; for others, use their library's autograd")
        return Differentiator(self.executable)


def forget_oldest(variants: dict[Any, Variant], most: int, most_bytes: int) -> None:
    kept = 0
    for age, (key, variant) in enumerate(reversed(list(variants.items()))):
        kept += variant.kept_bytes
        if age >= most or (age and kept > most_bytes):
            variants.pop(key, None)


def _matcher(arrays: Sequence[Array]) -> Callable[[Sequence[Array]], bool]:
    """A test for this signature as straight-line code, which is a third quicker than a loop."""
    names: dict[str, Any] = {"placement_of": placement_of}
    lines = ["def matches(v):", f"    [{', '.join(f'x{n}' for n in range(len(arrays)))}] = v"]
    for n, array in enumerate(arrays):
        names |= {f"t{n}": type(array), f"d{n}": array.dtype, f"p{n}": placement_of(array)}
        test = f"type(x{n}) is t{n} and x{n}.shape == {tuple(array.shape)} and x{n}.dtype is d{n}"
        if type(array) is not np.ndarray or array.size > LARGE_ARRAY:
            test += f" and placement_of(x{n}) == p{n}"
        lines.append(f"    if not ({test}): return False")
    exec("\n".join([*lines, "    return True"]), names)
    return names.pop("matches")
