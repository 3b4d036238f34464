"""When a solver stops, and why."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from tnlang.model.tensor import Arrays

_WINDOW = 3

# Below this relative error a model counts as exact, and only its size matters.
EXACT = 1e-7


@dataclass
class Watch:
    """Follows a solver's sweeps. `reason` is None until it should stop."""

    sweeps: int
    tol: float | None
    stall: float
    give_up: bool
    deadline: float
    on_sweep: Callable[[Arrays, float], None]
    errors: list[float] = field(default_factory=list)
    reason: str | None = None

    def record(self, arrays: Arrays, error: float) -> None:
        self.errors.append(error)
        self.on_sweep(arrays, error)
        if self.is_met(error):
            self.reason = "tol"
        elif self._has_stalled():
            self.reason = "converged"
        elif self.is_late():
            self.reason = "time_limit"
        elif len(self.errors) >= self.sweeps or (self.give_up and self._is_hopeless()):
            self.reason = "max_sweeps"

    def is_met(self, error: float) -> bool:
        return self.tol is not None and error <= self.tol

    def is_late(self) -> bool:
        return time.time() >= self.deadline

    def _has_stalled(self) -> bool:
        if len(self.errors) <= _WINDOW:
            return False
        before, now = self.errors[-1 - _WINDOW], self.errors[-1]
        # The second measure is for a loss with a large constant term.
        return before - now <= _WINDOW * self.stall * min(abs(now), abs(self.errors[0] - now))

    def _is_hopeless(self) -> bool:
        """Whether twice the present rate would still miss `tol` in the sweeps that are left."""
        if len(self.errors) <= _WINDOW or not self.tol or self.tol < 0:
            return False
        rate = math.log(self.errors[-1 - _WINDOW] / self.errors[-1]) / _WINDOW
        return 2 * rate * (self.sweeps - len(self.errors)) < math.log(self.errors[-1] / self.tol)
