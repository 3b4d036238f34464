"""How long jobs report to whoever called them."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """The state of a long job: `done` of `total` slices, sweeps or moves."""

    done: int
    total: int | None = None
    parameters: int | None = None
    error: float | None = None
    note: str = ""


ProgressCallback = Callable[[Progress], None]
