"""Compressing one weight: what each size would cost, and the network of the size that it gets."""

from __future__ import annotations

import math
import time
from typing import NamedTuple

import numpy as np
import torch

from tnlang.ir import Network
from tnlang.model.tensor import Arrays, squared_norm
from tnlang.torch.compression.sensitivity import Metric
from tnlang.torch.compression.sharing import Curve
from tnlang.torch.compression.structures import (
    FOR_KERNELS,
    TWO_FACTORS,
    Structure,
    fitted,
    unwhitened,
)
from tnlang.torch.layers.base import to_numpy

_TRIAL_SWEEPS, _SWEEPS = 8, 80
# Errors within this factor, or below this level, are equal, and the quicker structure wins.
_NEARLY_EQUAL, _EXACT = 1.05, 1e-6
_MOST_POWER = 3


class Compressed(NamedTuple):
    structure: str
    network: Network
    arrays: Arrays
    error: float  # relative, in the weight's metric


class WeightJob:
    """`tensor` has the weight's entries, as a matrix or with a last axis for the kernel."""

    def __init__(self, tensor: torch.Tensor, metric: Metric | None, seed: int) -> None:
        self._tensor, self._shape, self._seed = tensor, tuple(tensor.shape), seed
        # With nothing known of the outputs, each weight counts by its relative error.
        self._metric = metric or Metric(1 / (squared_norm(self._values()) or 1))
        self._structure = TWO_FACTORS
        # For each rank from 1, the share of the squared norm that two factors lose.
        self._lost = np.zeros(0)

    def curve(self, ratio: float, deadline: float) -> Curve:
        """By the singular values. For a kernel, trials at `ratio` choose the structure first."""
        whitened = self._metric.whitened(self._values())
        matrix = whitened.reshape(len(whitened), -1)
        matrix = matrix if len(matrix) <= matrix.shape[1] else matrix.T
        tails = np.cumsum(np.linalg.eigvalsh(matrix @ matrix.T))[::-1]
        step = TWO_FACTORS.parameters(self._shape, 1)
        sizes = np.arange(step, matrix.size, step)
        shares = tails[1 : len(sizes) + 1] / (tails[0] or 1)
        self._lost = shares = np.where(shares > _EXACT**2, shares, 0)
        if len(self._shape) == 3 and len(sizes) and time.time() < deadline:
            trial = max(int(matrix.size / ratio) // step, 1) - 1
            trial = min(trial, len(sizes) - 1)
            shares = shares ** self._power_of_best(whitened, sizes[trial], shares[trial], deadline)
        harms = self._metric.scale * tails[0] * shares
        return Curve(np.append(sizes, matrix.size), np.append(harms, 0))

    def compressed(self, size: int, deadline: float) -> Compressed:
        whitened = self._metric.whitened(self._values())
        by_svd = math.sqrt(self._lost[size // TWO_FACTORS.parameters(self._shape, 1) - 1])
        # Another structure can lose at this size, or for lack of time.
        for structure in dict.fromkeys([self._structure, TWO_FACTORS]):
            net = structure.within(self._shape, size)
            assert net is not None
            fit = fitted(whitened, net, _SWEEPS, self._seed, deadline)
            if fit.error < by_svd:
                break
        return Compressed(structure.name, fit.network, unwhitened(fit, self._metric), fit.error)

    def _power_of_best(
        self, whitened: np.ndarray, size: int, share: float, deadline: float
    ) -> float:
        """Choose a structure. Its error is taken to be this power of the SVD's, at every size."""
        if not 0 < share < 1:
            return 1
        errors: dict[Structure, float] = {TWO_FACTORS: math.sqrt(share)}
        for structure in FOR_KERNELS[1:]:
            smallest = structure.parameters(self._shape, 1)
            is_usable = smallest <= TWO_FACTORS.parameters(self._shape, 1)
            if is_usable and (net := structure.within(self._shape, int(size))):
                error = fitted(whitened, net, _TRIAL_SWEEPS, self._seed, deadline).error
                errors[structure] = max(error, _EXACT)
        enough = _NEARLY_EQUAL * min(errors.values())
        self._structure = next(structure for structure in errors if errors[structure] <= enough)
        return min(math.log(errors[self._structure] ** 2) / math.log(share), _MOST_POWER)

    def _values(self) -> np.ndarray:
        return to_numpy(self._tensor).astype(float)
