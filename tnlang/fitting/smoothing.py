"""The prior that neighbouring entries are alike, as in an image.

A network knows nothing of the order of an axis's positions. So the data are first extended to the
likeliest smooth tensor, and the network is fitted to that. It minimises the squared residual plus
a strength times the squared Laplacian across the smooth axes; along the other axes, such as
colours, that is weighted by their inverse covariance. Held-out data choose the strength.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.data import Data
from tnlang.fitting.data.array import ArrayData
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.samples import SamplesData
from tnlang.fitting.objective import Objective
from tnlang.fitting.options import check_memory
from tnlang.model.tensor import squared_norm, unit_of

_COPIES = 14
# Strengths, relative to the data's own weight, fall by this factor down to the least.
_FACTOR, _LEAST_STRENGTH = 4, 1e-3
# Below the data's weight, a weaker strength is tried only while that gains this share.
_GAIN = 0.002
# This keeps the equations definite where neither the data nor the Laplacian say anything.
_LEAST_PENALTY = 1e-12
_MOST_STEPS, _ACCURACY = 30, 0.03
# An axis up to this long gets a covariance, with this share of the identity in it.
_LONGEST_COVARIANCE, _COVARIANCE_FLOOR = 500, 1e-3


class Smoothed(NamedTuple):
    """The smooth tensors for the training data and for all of them, and the first one's error."""

    training: ArrayData
    whole: ArrayData
    held_out_error: float


def smoothed(objective: Objective, axes: Sequence[int], deadline: float = math.inf) -> Smoothed:
    """The data must be entries or samples. With none held out, they judge themselves."""
    data = objective.data
    check_memory(f"a smooth tensor of shape {data.shape}", _COPIES * math.prod(data.shape))
    training, judge = _Observations(data), _Observations(objective.held_out or data)
    smoother, tensor = _Smoother(training, axes, deadline), np.full(data.shape, training.mean)
    best = math.inf, smoother, 0.0, tensor
    for strength in smoother.strengths():
        tensor = smoother.solve(training, strength, tensor)
        error = judge.error(tensor)
        is_done = strength < 1 and error > (1 - _GAIN) * best[0]
        best = min(best, (error, smoother, strength, tensor), key=lambda each: each[0])
        if is_done or time.time() >= deadline:
            break
        smoother = smoother.with_covariances_of(tensor)
    error, smoother, strength, tensor = best
    whole = smoother.solve(_Observations(objective.on_all_data().data), strength, tensor)
    copies = [ArrayData(each, data.unit, reference=unit_of(each)) for each in (tensor, whole)]
    return Smoothed(copies[0], copies[1], error)


class _Observations:
    """Data as a linear map of the dense tensor. `weight` is the mean of its Gram's diagonal."""

    normal: Callable[[np.ndarray], np.ndarray]
    _predict: Callable[[np.ndarray], np.ndarray]

    def __init__(self, data: Data) -> None:
        self.shape, self._reference = data.shape, data.reference
        if isinstance(data, EntriesData):
            at = np.ravel_multi_index(tuple(data.coordinates), data.shape)
            roots = np.ones(len(at)) if data.roots is None else data.roots
            counts = np.bincount(at, roots**2, math.prod(data.shape)).reshape(data.shape)
            self.rhs, self._values = np.zeros(data.shape, data.dtype), data.values
            np.add.at(self.rhs.reshape(-1), at, roots * data.values)
            self.normal, self._predict = counts.__mul__, lambda tensor: roots * tensor.take(at)
            self.weight, self.mean = counts.mean(), self.rhs.sum() / counts.sum()
        elif isinstance(data, SamplesData):
            rows, count = data.inputs.matrix, len(data.outputs)
            factors = np.ones((1, 1)) if data.roots is None else data.roots.reshape(count, -1)

            def pull_back(values: np.ndarray) -> np.ndarray:
                return ((factors * values).conj().T @ rows).conj().T.reshape(data.shape)

            self._values = data.outputs.reshape(count, -1)
            self._predict = lambda tensor: factors * (rows @ tensor.reshape(rows.shape[1], -1))
            self.normal, self.rhs = lambda t: pull_back(self._predict(t)), pull_back(self._values)
            self.weight, self.mean = squared_norm(rows) / rows.shape[1] or 1.0, 0 * self.rhs.flat[0]
        else:
            raise DataError("smooth needs an array, Samples, or Entries whose others are missing")

    def error(self, tensor: np.ndarray) -> float:
        return math.sqrt(squared_norm(self._values - self._predict(tensor))) / self._reference


class _Smoother:
    """The penalty is diagonal after a cosine transform and a rotation of each other axis."""

    def __init__(
        self,
        data: _Observations,
        axes: Sequence[int],
        deadline: float,
        covariances: dict[int, np.ndarray] | None = None,
    ) -> None:
        self._data, self._axes, self._deadline = data, tuple(axes), deadline
        lengths = [length if axis in axes else 1 for axis, length in enumerate(data.shape)]
        waves = np.ix_(*[2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in lengths])
        self._laplacian = reduce(np.add, waves)
        self._penalty, self._rotations = self._laplacian**2, {}
        for axis, covariance in (covariances or {}).items():
            variances, self._rotations[axis] = np.linalg.eigh(covariance)
            shares = np.maximum(variances / variances.mean(), 0) + _COVARIANCE_FLOOR
            self._penalty = self._penalty / np.expand_dims(shares, self._others(axis))

    def strengths(self) -> list[float]:
        """From one that lets only the longest waves through."""
        longest = np.min(self._laplacian, where=self._laplacian > 0, initial=4.0)
        count = math.ceil(math.log(1 / (longest**2 * _LEAST_STRENGTH), _FACTOR))
        return [_LEAST_STRENGTH * _FACTOR**power for power in reversed(range(count))]

    def solve(self, data: _Observations, strength: float, start: np.ndarray) -> np.ndarray:
        from scipy.sparse.linalg import LinearOperator, cg

        penalty = self._data.weight * (strength * self._penalty + _LEAST_PENALTY)
        scale = 1 / np.sqrt(data.weight + penalty)

        def apply(vector: np.ndarray) -> np.ndarray:
            waves = scale * vector.reshape(data.shape)
            return scale * (self._to_waves(data.normal(self._from_waves(waves))) + penalty * waves)

        slope = self._to_waves(data.rhs - data.normal(start)) - penalty * self._to_waves(start)
        operator = LinearOperator((start.size,) * 2, apply, dtype=slope.dtype)
        steps = _MOST_STEPS if time.time() < self._deadline else 1
        change, _ = cg(operator, (scale * slope).ravel(), rtol=_ACCURACY, maxiter=steps)
        return start + self._from_waves(scale * change.reshape(data.shape))

    def with_covariances_of(self, tensor: np.ndarray) -> _Smoother:
        """Those of its slopes, which are what neighbouring entries have in common."""
        from scipy.fft import dctn

        slopes = dctn(tensor, axes=self._axes, norm="ortho") * np.sqrt(self._laplacian)
        covariances = {}
        for axis, length in enumerate(tensor.shape):
            if axis not in self._axes and 1 < length <= _LONGEST_COVARIANCE and slopes.any():
                fibres = np.moveaxis(slopes, axis, 0).reshape(length, -1)
                covariances[axis] = fibres @ fibres.conj().T
        return _Smoother(self._data, self._axes, self._deadline, covariances)

    def _to_waves(self, tensor: np.ndarray) -> np.ndarray:
        from scipy.fft import dctn

        for axis, rotation in self._rotations.items():
            tensor = _along(tensor, axis, rotation.conj())
        return dctn(tensor, axes=self._axes, norm="ortho")

    def _from_waves(self, waves: np.ndarray) -> np.ndarray:
        from scipy.fft import idctn

        tensor = idctn(waves, axes=self._axes, norm="ortho")
        for axis, rotation in self._rotations.items():
            tensor = _along(tensor, axis, rotation.T)
        return tensor

    def _others(self, axis: int) -> tuple[int, ...]:
        return tuple([other for other in range(len(self._data.shape)) if other != axis])


def _along(tensor: np.ndarray, axis: int, matrix: np.ndarray) -> np.ndarray:
    fibres = tensor.swapaxes(axis, -1)
    return (fibres.reshape(-1, len(matrix)) @ matrix).reshape(fibres.shape).swapaxes(axis, -1)
