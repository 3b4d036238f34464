"""The calls that one fit makes to a `Function`: in batches, none twice, and within its limits."""

from __future__ import annotations

import math
import os
import time
from itertools import islice
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.stopping import OutOfTime
from tnlang.fitting.targets import Function
from tnlang.model.intake import as_array
from tnlang.progress import Progress, ProgressCallback
from tnlang.runtime.executors import parallel_map

# Each value is kept, in about 150 bytes, so there is a limit even if the caller sets none.
MOST_CALLS = 10_000_000
_FIRST_BATCH, _LARGEST_BATCH = 8, 1 << 16
# A batch is cut to about this many seconds, so that progress shows and an interrupt loses little.
_BATCH_SECONDS = 5.0


class OutOfCalls(Exception):
    """The entries that were asked for would take the count past its limit."""


class Calls:
    """Gives the entries at any positions. Those past the end of an axis repeat its last one."""

    def __init__(
        self,
        function: Function,
        deadline: float = math.inf,
        executor: Any = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.function, self.deadline = function, deadline
        self.limit = function.max_calls or MOST_CALLS
        self.count = 0
        # Where the entries so far are farthest from zero, and from the middle of the first ones.
        self._extremes, self._distances = np.zeros((2, len(function.shape)), np.intp), np.zeros(2)
        self._origins: np.ndarray | None = None
        self._executor, self._progress, self._workers = executor, progress, _workers_of(executor)
        self._known = function._values
        self._last = np.array(function.shape) - 1
        self._strides = _word_strides(function.shape)
        self._batch = _FIRST_BATCH * self._workers
        self._state, self._reported = Progress(0, function.max_calls), time.time()

    @property
    def left(self) -> int:
        return self.limit - self.count

    @property
    def largest(self) -> float:
        return float(self._distances[0])

    @property
    def peak(self) -> np.ndarray:
        """The position of the largest entry so far."""
        return np.array(self._extremes[0])

    @property
    def extremes(self) -> np.ndarray:
        """That position, and that of the most unusual entry."""
        return np.unique(self._extremes, axis=0)

    @property
    def precision(self) -> float:
        """The relative rounding of the values."""
        return self.function._precision

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """For positions of shape (..., order), values of shape (...)."""
        self._check_time()
        rows, known = np.minimum(positions.reshape(-1, len(self._last)), self._last), self._known
        words = rows @ self._strides
        keys = (words if words.shape[1] == 1 else words.view(f"V{words[0].nbytes}"))[:, 0].tolist()
        if new := {key: row for row, key in enumerate(keys) if key not in known}:
            if len(new) > self.left:
                raise OutOfCalls
            self._ask(list(new), rows[list(new.values())])
        values = np.array(list(map(known.__getitem__, keys)))
        self._note_extremes(rows, values)
        return values.reshape(positions.shape[:-1])

    def latest(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions that were asked for last, and their values."""
        keys, values = zip(*islice(reversed(self._known.items()), most), strict=True)
        packed = np.array(keys) if self._strides.shape[1] == 1 else b"".join(keys)
        words = np.frombuffer(packed, np.int64).reshape(len(keys), -1)
        strides = self._strides
        positions = words[:, strides.argmax(axis=1)] // strides.max(axis=1) % (self._last + 1)
        return positions, np.array(values)

    def is_inside(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray((positions <= self._last).all(axis=-1))

    def report(self, **changes: Any) -> None:
        self._state, self._reported = self._state._replace(done=self.count, **changes), time.time()
        if self._progress:
            self._progress(self._state)

    def _note_extremes(self, rows: np.ndarray, values: np.ndarray) -> None:
        if self._origins is None:
            self._origins = np.array([[0], [np.median(values)]])
        distances = abs(values - self._origins)
        is_new = distances.max(axis=1) > self._distances
        self._extremes[is_new] = rows[distances.argmax(axis=1)[is_new]]
        self._distances[is_new] = distances.max(axis=1)[is_new]

    def _check_time(self) -> None:
        """The first request is always met, so that there is something to return."""
        if self._origins is not None and time.time() >= self.deadline:
            raise OutOfTime

    def _ask(self, keys: list[Any], rows: np.ndarray) -> None:
        done = 0
        while done < len(rows):
            batch, start = rows[done : done + self._batch], time.time()
            self._check_time()
            parts = np.array_split(batch, min(self._workers, len(batch)))
            # The function gets copies, which it may change.
            results = parallel_map(self._executor, self.function.f, map(np.copy, parts))
            for part, result in zip(parts, results, strict=True):
                values = self._checked(result, part).tolist()
                self._known.update(zip(keys[done : done + len(part)], values, strict=True))
                done, self.count = done + len(part), self.count + len(part)
            now = time.time()
            rate = len(batch) / max(now - start, 1e-6)
            affordable = rate * min(_BATCH_SECONDS, (self.deadline - now) / 2)
            self._batch = max(int(min(affordable, _LARGEST_BATCH)), self._workers)
            if now > self._reported + 0.5:
                self.report()

    def _checked(self, result: Any, rows: np.ndarray) -> np.ndarray:
        def at(row: int) -> str:
            return f"position {tuple(rows[row].tolist())}"

        try:
            values = as_array(result, "what f returns")
        except DataError as error:
            raise DataError(f"{error}; it was given a batch that starts at {at(0)}") from None
        if values.shape not in ((len(rows),), (len(rows), 1)) and (values.ndim or len(rows) > 1):
            raise DataError(
                f"f returned shape {values.shape} for positions of shape {rows.shape}, the first "
                f"being {at(0)}; it must return a value for each row, in shape ({len(rows)},)"
            )
        values = values.ravel()
        if not (is_finite := np.isfinite(values)).all():
            row = int(is_finite.argmin())
            raise DataError(f"f returned {values[row]} at {at(row)}; values must be finite")
        if values.dtype.kind in "fc":
            rounding = float(np.finfo(values.dtype).eps)
            self.function._precision = max(self.function._precision, rounding)
        return values.astype(complex if values.dtype.kind == "c" else float)


def _workers_of(executor: Any) -> int:
    if executor is None:
        return 1
    if hasattr(executor, "nthreads"):
        return int(sum(executor.nthreads().values())) or 1
    return getattr(executor, "_max_workers", None) or os.cpu_count() or 1


def _word_strides(shape: tuple[int, ...]) -> np.ndarray:
    """A matrix that packs a position into as few 64-bit words as hold it exactly."""
    words, stride = [np.zeros(len(shape), np.int64)], 1
    for axis, length in enumerate(shape):
        if stride * length >= 2**63:
            words, stride = [*words, np.zeros(len(shape), np.int64)], 1
        words[-1][axis], stride = stride, stride * length
    return np.stack(words, axis=1)
