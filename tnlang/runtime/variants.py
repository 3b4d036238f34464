"""A program's form for arguments of one signature: their types, shapes and dtypes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cached_property

from tnlang.errors import DataError
from tnlang.runtime.codegen import matcher
from tnlang.runtime.executable import NumpyExecutable
from tnlang.runtime.foreign import ForeignExecutable
from tnlang.runtime.gradients import Differentiator
from tnlang.runtime.inputs import is_foreign
from tnlang.runtime.interpreter import Array

signature_of = operator.attrgetter("__class__", "shape", "dtype")


class Variant:
    def __init__(
        self, executable: NumpyExecutable | ForeignExecutable, given: Sequence[Array]
    ) -> None:
        self.executable = executable
        self.matches: Callable[[Sequence[Array]], bool] | None = None
        self.is_numpy = isinstance(executable, NumpyExecutable)
        self.needs_conversion = any(
            is_foreign(array) == self.is_numpy or array.dtype != executable.dtype for array in given
        )
        self.kept_bytes = 0  # at most, in its workspace between calls
        if isinstance(executable, NumpyExecutable):
            self.kept_bytes = executable.plan.buffers[1] * executable.dtype.itemsize
        self.run: Callable[[Sequence[Array]], Array] = executable.__call__
        if self.needs_conversion:
            self.run = lambda given: executable(list(map(executable.convert, given)))

    def expect_again(self, given: Sequence[Array]) -> None:
        """Make the test that lets like calls skip their checks. A single call does not repay it."""
        self.matches = self.matches or matcher(given)

    def converted(self, given: Sequence[Array]) -> Sequence[Array]:
        return list(map(self.executable.convert, given)) if self.needs_conversion else given

    @cached_property
    def differentiator(self) -> Differentiator:
        if not isinstance(self.executable, NumpyExecutable):
            raise DataError(
                "vjp takes NumPy arrays; call the program under your library's autograd"
            )
        return Differentiator(self.executable)
