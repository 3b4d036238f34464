"""Choosing the rows that span a matrix, from few of its entries: adaptive cross approximation."""

from __future__ import annotations

import numpy as np

from tnlang.fitting.solvers.cross.positions import Oracle

_TINY = 1e-300
# A familiar row is the pivot unless another is this many times as large.
_PREFERENCE = 4.0


class Skeleton:
    """The matrix of the entries at `rows[i] + columns[j]`, as `weights @ matrix[chosen_rows]`.

    It is Gaussian elimination on the columns that have been read. A residual counts against the
    largest entry of its column, or against `floor` if that is larger.
    """

    def __init__(
        self,
        entries: Oracle,
        rows: np.ndarray,
        columns: np.ndarray,
        is_familiar: np.ndarray,
        floor: float,
    ) -> None:
        """Familiar rows are preferred as pivots, since their entries are known already."""
        self._entries, self._rows, self._columns = entries, rows, columns
        self._preference, self._floor = np.where(is_familiar, _PREFERENCE, 1.0), max(floor, _TINY)
        self.chosen_rows: list[int] = []
        self.chosen_columns: list[int] = []
        self.weights = np.zeros((len(rows), 0))

    def read(self, numbers: np.ndarray, threshold: float, most: int) -> bool:
        """Read some columns whole, and pivot on them. Gives whether rank `most` was too little."""
        block = self._entries(self._rows[:, None] + self._columns[numbers])
        block = block / np.maximum(abs(block).max(axis=0), self._floor)
        residuals = block - self.weights @ block[self.chosen_rows]
        while (sizes := abs(residuals)).max() > threshold or not self.chosen_rows:
            if len(self.chosen_rows) >= most:
                return True
            row, column = divmod(int((sizes * self._preference[:, None]).argmax()), len(numbers))
            pivot = residuals[row, column]
            ratios = residuals[:, column] / pivot if abs(pivot) > _TINY else np.zeros(len(block))
            ratios[row] = 1
            residuals = residuals - np.outer(ratios, residuals[row])
            kept = self.weights - np.outer(ratios, self.weights[row])
            self.weights = np.column_stack([kept, ratios])
            self.chosen_rows.append(row)
            self.chosen_columns.append(int(numbers[column]))
        return False

    def probe(self, rows: np.ndarray, columns: np.ndarray, threshold: float, most: int) -> bool:
        """Read the column of the worst of some entries, until all are right. Gives the same."""
        positions = self._columns[columns]
        values = self._entries(self._rows[rows] + positions)
        known, is_open = np.zeros((0, len(rows))), np.ones(len(rows), bool)
        while len(self.chosen_rows) < len(self._rows):
            if new := self.chosen_rows[len(known) :]:
                known = np.vstack([known, self._entries(self._rows[new][:, None] + positions)])
            scales = np.maximum(np.maximum(abs(known).max(axis=0), abs(values)), self._floor)
            guesses = (self.weights[rows].T * (known / scales)).sum(axis=0)
            sizes = abs(values / scales - guesses) * is_open
            if sizes[worst := sizes.argmax()] <= threshold:
                break
            if len(self.chosen_rows) >= most:
                return True
            is_open &= columns != columns[worst]
            self.read(columns[[worst]], threshold, most)
        return False
