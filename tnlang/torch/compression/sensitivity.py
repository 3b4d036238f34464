"""How much a change of each weight would change the model's output.

The gradient of a random projection of the output has, as its covariance, the matrix that turns a
change of the weight into the squared change of the output. That is taken to be a product of one
matrix for each axis of the weight. It needs no look at the layer, so it serves every use of one.

Plain sums of the gradients' products follow a few outlying tokens. So a first round gives rough
matrices, and the second finds each axis's with the others whitened, as maximum likelihood does.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import solve_triangular
from torch import nn

from tnlang.errors import DataError
from tnlang.memory import check_room
from tnlang.torch.compression.calibration import Calibration
from tnlang.torch.compression.selection import Weight

# Each round sees all the batches.
_FIRST_PROBES, _PROBES = 8, 32
# A longer axis, or a vocabulary, gets a weight for each position instead of a matrix.
_LONGEST_AXIS = 4096
# Added to each matrix, as a share of its mean diagonal, for what the calibration does not show:
# always, more for a diagonal, and more over the square of the calibration's rows.
_DAMPING, _DIAGONAL_DAMPING, _SCARCITY = 0.1, 1.0, 2.0


class Metric(NamedTuple):
    """A change costs `scale` times its squared norm once whitened. With no roots, that is as is."""

    scale: float
    # For each axis: a Cholesky factor, or the diagonal of one.
    roots: Sequence[np.ndarray] = ()

    def whitened(self, tensor: np.ndarray) -> np.ndarray:
        for axis, root in enumerate(self.roots):
            rows = tensor.swapaxes(axis, -1)
            rows = rows * root if root.ndim == 1 else np.tensordot(rows, root, 1)
            tensor = rows.swapaxes(axis, -1)
        return np.ascontiguousarray(tensor)

    def unwhitened(self, array: np.ndarray, axis: int, weight_axis: int) -> np.ndarray:
        """Undo the whitening of one of the weight's axes, on the node that holds it."""
        if not self.roots:
            return array
        root, moved = self.roots[weight_axis], array.swapaxes(axis, 0)
        columns = moved.reshape(len(root), -1)
        if root.ndim == 1:
            return (columns / root[:, None]).reshape(moved.shape).swapaxes(axis, 0)
        solved = solve_triangular(root, columns, trans="T", lower=True)
        return solved.reshape(moved.shape).swapaxes(axis, 0)


def folded_shape(weight: Weight) -> tuple[int, ...]:
    """A kernel's positions make one axis, if there are several."""
    outputs, inputs, *kernel = weight.shape
    return (outputs, inputs, math.prod(kernel)) if math.prod(kernel) > 1 else (outputs, inputs)


def measure(
    model: nn.Module,
    weights: Sequence[Weight],
    calibration: Calibration,
    seed: int,
    deadline: float,
    report: Callable[[int, int], None],
) -> list[Metric | None]:
    """A metric for each weight, or None for one that no output depends on."""
    sums = [_Moments(model, weight) for weight in weights]
    check_room("measuring the layers", 4 * sum([moments.size for moments in sums]))
    tensors, batches = [weight.of(model) for weight in weights], calibration.training
    generator, start = torch.Generator().manual_seed(seed), time.time()
    for first, last in [(0, _FIRST_PROBES), (_FIRST_PROBES, _PROBES)]:
        end = start + (deadline - start) * last / _PROBES
        for probe in range(first, last):
            # The sum of gradients for independent projections is one for their batches together.
            for number in batches[(probe - first) % len(batches) :: last - first]:
                output = calibration.output(model, number)
                if output.requires_grad:
                    output.backward(torch.randn(len(output), generator=generator).to(output))
                if time.time() > end:
                    break
            for moments, tensor in zip(sums, tensors, strict=True):
                moments.add(tensor.grad)
                tensor.grad = None
            report(probe + 1, _PROBES)
            if time.time() > end:
                break
        for moments in sums:
            moments.settle(_DAMPING + _SCARCITY / max(calibration.rows, 1) ** 2)
    return [moments.metric() for moments in sums]


class _Moments:
    """The sums of products of a weight's gradients along each axis, whitened as far as is known."""

    def __init__(self, model: nn.Module, weight: Weight) -> None:
        self._name, self._shape = weight.layers[0], folded_shape(weight)
        is_diagonal = [length > _LONGEST_AXIS for length in self._shape]
        is_diagonal[0] |= any(isinstance(m, nn.Embedding) for m in weight.modules(model))
        self._shapes = [
            (n,) if d else (n, n) for n, d in zip(self._shape, is_diagonal, strict=True)
        ]
        self.size = 2 * sum(map(math.prod, self._shapes))
        self._sums: list[torch.Tensor] = []
        self._roots: list[torch.Tensor] = []
        self._scale = 0.0

    def add(self, gradient: torch.Tensor | None) -> None:
        if gradient is None:
            return
        tensor = gradient.to_dense().reshape(self._shape)
        for axis, root in enumerate(self._roots):
            moved = tensor.movedim(axis, 0)
            rows = moved.flatten(1)
            rows = (
                rows / root[:, None]
                if root.ndim == 1
                else torch.linalg.solve_triangular(root, rows, upper=False)
            )
            tensor = rows.reshape(moved.shape).movedim(0, axis)
        self._sums = self._sums or [tensor.new_zeros(shape) for shape in self._shapes]
        for axis, moment in enumerate(self._sums):
            rows = tensor.movedim(axis, 0).flatten(1)
            if moment.ndim == 1:
                moment += rows.square().sum(1)
            else:
                moment.addmm_(rows, rows.T)

    def settle(self, damping: float) -> None:
        """Make the metric from the sums, and begin new ones."""
        sums, self._sums = self._sums, []
        total = _diagonal(sums[0]).sum().item() if sums else 0
        if not math.isfinite(total):
            raise DataError(f"the gradients of layer '{self._name}' are not finite")
        if not total:
            return
        roots, self._scale = [], total / math.prod(self._shape)
        for axis, own in enumerate(sums):
            moment = own.double() * (len(own) / total)
            if self._roots:
                root = self._roots[axis].double()
                moment = moment * root**2 if root.ndim == 1 else root @ moment @ root.T
            self._scale *= (mean := _diagonal(moment).mean().item())
            moment /= mean
            _diagonal(moment).add_(damping + _DIAGONAL_DAMPING * (moment.ndim == 1))
            roots.append(
                (moment.sqrt() if moment.ndim == 1 else torch.linalg.cholesky(moment)).to(own)
            )
        self._roots = roots

    def metric(self) -> Metric | None:
        roots = [root.numpy(force=True) for root in self._roots]
        return Metric(self._scale, roots) if roots else None


def _diagonal(moment: torch.Tensor) -> torch.Tensor:
    return moment if moment.ndim == 1 else moment.diagonal()
