"""Expanding each column of a table into a few smooth functions of it."""

from __future__ import annotations

import numpy as np

from tnlang.checks import whole_number
from tnlang.errors import DataError
from tnlang.fitting import product_features
from tnlang.model.model import Model

# The kth function has amplitude a / k**b. Small ones are learnt late, so fits stay smooth.
_AMPLITUDE, _DECAY = 0.5, 1.5


class Expansion:
    """A constant and `degree` centred functions of each column, within the range of some rows."""

    def __init__(self, kind: str, degree: int, rows: np.ndarray) -> None:
        if not isinstance(kind, str) or kind not in ("polynomial", "fourier"):
            raise DataError(f"features must be None, 'polynomial' or 'fourier', not {kind!r}")
        self._kind, self._orders = kind, np.arange(1, 1 + whole_number("degree", degree))
        self._least, self._most = rows.min(0), rows.max(0)
        self._means = self._functions(rows).mean(0)
        self.shape = (1 + degree,) * rows.shape[1]

    def __call__(self, rows: np.ndarray) -> Model:
        varying = (self._functions(rows) - self._means) * (_AMPLITUDE / self._orders**_DECAY)
        return product_features(list(np.insert(varying, 0, 1, axis=2).swapaxes(0, 1)))

    def _functions(self, rows: np.ndarray) -> np.ndarray:
        spans = np.where(self._most > self._least, self._most - self._least, 1)
        scaled = 2 * ((np.clip(rows, self._least, self._most) - self._least) / spans) - 1
        if self._kind == "polynomial":
            return np.polynomial.legendre.legvander(scaled, len(self._orders))[..., 1:]
        # Sines and cosines in turn. The period is twice the range, so that its ends may differ.
        angles = np.pi / 2 * scaled[..., None] * ((self._orders + 1) // 2)
        return np.where(self._orders % 2, np.sin(angles), np.cos(angles))
