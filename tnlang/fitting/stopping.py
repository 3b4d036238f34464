"""When a solver stops, and why."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from tnlang.model.tensor import Arrays

# Below this relative error a model counts as exact, and only its size matters.
EXACT = 1e-7
_WINDOW = 3

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(Exception):
    """The deadline has passed in the middle of a sweep."""


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Within this block, `check_time` raises once `time.time()` has reached the deadline."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    if time.time() >= _deadline.get():
        raise OutOfTime


@dataclass
class Watch:
    """Follows a solver's sweeps. `reason` is None until it should stop."""

    sweeps: int
    tol: float | None
    stall: float
    give_up: bool
    on_sweep: Callable[[Arrays, float], None]
    # What the solver minimises, after each sweep: the error, or more where there is a penalty.
    objectives: list[float] = field(default_factory=list)
    reason: str | None = None

    def record(self, arrays: Arrays, error: float, objective: float) -> None:
        self.objectives.append(objective)
        self.on_sweep(arrays, error)
        if self.is_met(error):
            self.reason = "tol"
        elif self._has_stalled():
            self.reason = "converged"
        elif len(self.objectives) >= self.sweeps or (self.give_up and self._is_hopeless()):
            self.reason = "max_sweeps"

    def is_met(self, error: float) -> bool:
        return self.tol is not None and error <= self.tol

    def _has_stalled(self) -> bool:
        if len(self.objectives) <= _WINDOW:
            return False
        first, before, now = self.objectives[0], self.objectives[-1 - _WINDOW], self.objectives[-1]
        # The second measure is for a loss with a large constant term.
        return before - now <= _WINDOW * self.stall * min(abs(now), abs(first - now))

    def _is_hopeless(self) -> bool:
        """Whether twice the present rate would still miss `tol` in the sweeps that are left."""
        done = len(self.objectives)
        if done <= _WINDOW or not self.tol or self.tol < 0:
            return False
        rate = math.log(self.objectives[-1 - _WINDOW] / self.objectives[-1]) / _WINDOW
        return 2 * rate * (self.sweeps - done) < math.log(self.objectives[-1] / self.tol)
