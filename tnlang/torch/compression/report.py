"""What `compress` did to each layer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class Row(NamedTuple):
    """One weight. `before` and `after` count its parameters, with the biases."""

    layer: str
    structure: str
    before: int
    after: int
    error: float


class Report(list[Row]):
    """A row for each weight. `error` is that of the model's output on held-out calibration."""

    def __init__(self, rows: Iterable[Row] = (), error: float | None = None) -> None:
        super().__init__(rows)
        self.error = error

    @property
    def ratio(self) -> float:
        return sum([row.before for row in self]) / sum([row.after for row in self])

    def __str__(self) -> str:
        before, after = sum([row.before for row in self]), sum([row.after for row in self])
        total = Row("all", f"{self.ratio:.2f} times smaller", before, after, self.error or 0)
        lines = [("layer", "before", "after", "error", "structure")] + [
            (row.layer, f"{row.before:,}", f"{row.after:,}", f"{row.error:.3f}", row.structure)
            for row in [*self, total]
        ]
        if self.error is None:
            lines[-1] = (*lines[-1][:3], "", lines[-1][4])
        name, count = max([len(line[0]) for line in lines]), max(len(lines[-1][1]), 6)
        return "\n".join(
            f"{a:<{name}}  {b:>{count}}  {c:>{count}}  {d:>5}  {e}" for a, b, c, d, e in lines
        )

    __repr__ = __str__
