"""What planning may spend, and what it has spent.

Work is counted in the nanoseconds that it usually takes, never read from a clock, so plans repeat.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tnlang.progress import Progress, ProgressCallback

USUAL_CALLS = 20_000
_USUAL_BUDGET = 2e9
_LARGEST_BUDGET = 8e9
_BETWEEN_REPORTS = 0.3e9

_listener: ContextVar[ProgressCallback | None] = ContextVar("listener", default=None)


def planning_budget(time: float, calls: float) -> float:
    """The work worth spending on the order of a plan whose calls take `time` each."""
    patience = max(1, calls / USUAL_CALLS)
    return min(calls * time / 2, patience * min(max(_USUAL_BUDGET, time / 2), _LARGEST_BUDGET))


def tuning_budget(time: float, calls: float) -> float:
    """The same for its layouts, and again for its slices, which gain less from a long search."""
    return planning_budget(min(time, 2 * _USUAL_BUDGET), calls)


@contextmanager
def reporting_to(progress: ProgressCallback | None) -> Iterator[None]:
    """Have long planning within this block call `progress`, with a note and no slices done."""
    token = _listener.set(progress)
    try:
        yield
    finally:
        _listener.reset(token)


class Meter:
    """The work done by one stage of planning."""

    def __init__(self, note: str) -> None:
        self.note = note
        self.spent = 0.0
        self._next_report = _BETWEEN_REPORTS

    def spend(self, work: float) -> None:
        self.spent += work
        if self.spent > self._next_report:
            self._next_report = self.spent + _BETWEEN_REPORTS
            if progress := _listener.get():
                progress(Progress(0, note=self.note))
