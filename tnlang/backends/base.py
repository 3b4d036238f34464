"""What every back end gives, and every wrapper of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tnlang.planning.plan import Plan

Array = Any  # of NumPy, PyTorch, CuPy or JAX
Values = Sequence[Array]  # by slot
Visit = Callable[[int, Array], object]  # is shown a slot's tensor


class Functions(NamedTuple):
    """A plan's phases, for one thread at a time. Their `look` is shown each watched tensor.

    A result has its entries in the order of its layout, but may have any shape.
    """

    prepare: Callable[[Values, Visit], object]  # the work that all slices share
    forward: Callable[[Values, Visit], Array]
    # After `forward`. Takes the values, the cotangent, `look`, and `add` for each derivative.
    backward: Any = None
    pool: Array | None = None  # after `forward`, the entries of the back end's `pooled` operands


class Backend:
    """Makes a plan's functions, and lends them out."""

    pooled: frozenset[int] = frozenset()

    def __init__(self, plan: Plan, block_bytes: int = 0, reusable: bool = True) -> None:
        self.plan, self.reusable = plan, reusable
        self.kept_bytes = block_bytes * reusable  # between calls
        self._idle: list[Functions] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    def functions(self) -> Functions:
        raise NotImplementedError

    def take(self) -> Functions:
        """Functions that no one else is using."""
        try:
            return self._idle.pop()
        except IndexError:
            return self.functions()

    def give_back(self, functions: Functions) -> None:
        if self.reusable:
            self._idle.append(functions)

    def free(self) -> None:
        """Let go of the memory that idle functions hold."""
        self._idle.clear()
