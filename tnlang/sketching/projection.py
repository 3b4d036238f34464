"""A random projection, ready to call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from numbers import Real
from typing import Any

import numpy as np

from tnlang.checks import whole_number
from tnlang.errors import DataError, LimitError, RangeError
from tnlang.ir import Network
from tnlang.memory import format_count
from tnlang.model.tensor import Tensor
from tnlang.runtime.operands import ConstantStore
from tnlang.runtime.program import Program
from tnlang.runtime.sized import Options
from tnlang.sketching.operands import as_operand, batches, holds_models
from tnlang.sketching.variance import variance, worst_variance
from tnlang.syntax import NetworkLike
from tnlang.transforms.composing import contract
from tnlang.transforms.projecting import (
    Law,
    as_shape,
    chosen_axes,
    default_rank,
    projection_map,
)

_KEPT_PROGRAMS = 4  # each may hold the cores once more, in the layout that it wants
_MOST_DRAWS = 10**11  # some ten minutes of drawing, on every call
_EFFORT = 8  # more makes a first call several times slower, and later ones hardly quicker


class RandomProjection:
    """A random linear map f from tensors of one shape to `k` numbers, with E |f(x)|^2 = |x|^2.

    It is the map of `transforms.project` with the same arguments. Its cores are drawn at the first
    call and kept, or drawn block by block if they are too large to hold.

    >>> rp = RandomProjection((4, 5, 6), k=50, rank=2)
    >>> rp(np.ones((4, 5, 6))).shape, rp(np.ones((7, 4, 5, 6))).shape
    ((50,), (7, 50))
    >>> round(rp.variance(), 6)
    0.22
    """

    def __init__(
        self,
        shape: Sequence[int],
        k: int,
        *,
        kind: NetworkLike = "tt",
        rank: int | None = None,
        cores: Law = "normal",
        axes: Sequence[int] | None = None,
        seed: int = 0,
        name: str = "sketch",
    ) -> None:
        self.shape = as_shape(shape)
        self.axes = chosen_axes(axes, len(self.shape))
        modes = [self.shape[axis] for axis in self.axes]
        self.network = projection_map(
            modes, k, kind=kind, rank=rank, cores=cores, seed=seed, name=name
        )
        self.k: int = self.network.shape[0]
        self._start_cache()

    def __call__(self, x: Any) -> Any:
        """Project an array, a model, or a list of them. Axes before `shape` are batch axes."""
        if not holds_models(x):
            return self._apply(as_operand(x))
        parts = [(positions, self._apply(batch)) for positions, batch in batches(x)]
        order = np.argsort([position for positions, _ in parts for position in positions])
        return np.concatenate([values for _, values in parts])[order]

    def variance(self, x: Any = None) -> float:
        """The exact variance of |f(x)|^2 / |x|^2 over all draws; with no x, the worst case."""
        if x is None:
            return worst_variance(self.network)
        if holds_models(x):
            raise DataError("variance takes one input, not a list")
        operand = as_operand(x)
        if operand.network.shape != self.shape:
            raise DataError(
                f"variance takes one input of shape {self.shape}, not {operand.network.shape}"
            )
        return variance(self.network, operand, self.axes)

    def __repr__(self) -> str:
        return f"<RandomProjection from {self.shape} to {self.k}, {len(self.network.nodes)} cores>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_program_for"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_cache()

    def _start_cache(self) -> None:
        planner = partial(_program, self.network, {})
        self._program_for = lru_cache(_KEPT_PROGRAMS)(planner)

    def _apply(self, x: Tensor) -> Any:
        shape = x.network.shape
        leading = len(shape) - len(self.shape)
        if shape[max(leading, 0) :] != self.shape:
            is_flat = math.prod(self.shape) in (math.prod(shape), *shape[-1:])
            raise DataError(
                f"the projection takes shape {self.shape}, after any batch axes, not {shape}"
                + "; reshape it first" * (is_flat and sorted(shape) != sorted(self.shape))
            )
        axes = tuple([leading + axis for axis in self.axes])
        if 0 in shape:
            return np.zeros([size for n, size in enumerate(shape) if n not in axes] + [self.k])
        try:
            return self._program_for(x.network, axes)(x.arrays)
        except RangeError as error:
            raise error.advising("first multiply or divide the input by a power of ten") from None


def _program(
    random_map: Network, drawn: ConstantStore, net: Network, axes: Sequence[int]
) -> Program:
    draws = sum(math.prod(random_map.shape_of(node.axes)) for node in random_map.nodes)
    if draws > _MOST_DRAWS:
        raise LimitError(
            f"the map holds {format_count(draws)} random numbers, and the limit is "
            f"{format_count(_MOST_DRAWS)}; use kind='tt' on a shape of small axes, or a lower "
            "rank or k"
        )
    return Program(contract(net, axes, random_map), Options(effort=_EFFORT), store=drawn)


def choose_k(
    shape: Sequence[int],
    distortion: float,
    *,
    confidence: float = 0.95,
    points: int = 1,
    kind: NetworkLike = "tt",
    rank: int | None = None,
    cores: Law = "normal",
) -> int:
    """The least k that Chebyshev's bound proves enough, for any inputs.

    With probability `confidence`, all the squared distances between `points` points, or the
    squared norm of a single one, are then kept within a factor of 1 ± `distortion`.

    >>> choose_k((3,) * 25, distortion=0.5, confidence=0.9, kind="gaussian")
    80
    """
    for what, value, most in (("distortion", distortion, math.inf), ("confidence", confidence, 1)):
        if not (isinstance(value, Real) and 0 < value < most):
            raise DataError(f"{what} must be above 0 and below {most}, not {value!r}")
    pairs = max(math.comb(whole_number("points", points), 2), 1)
    allowed = (1 - confidence) * distortion * distortion / pairs
    step = 1
    if kind == "stack":  # its rank must divide k
        step = (
            default_rank("stack", as_shape(shape)) if rank is None else whole_number("rank", rank)
        )

    def worst(k: int) -> float:
        return RandomProjection(shape, k, kind=kind, rank=rank, cores=cores).variance()

    # The variance is floor + slope / k, and only one train shared by all the rows has a floor.
    at_one_step = worst(step)
    floor = 2 * worst(2) - at_one_step if kind == "mpo" else 0
    if floor > allowed:
        raise DataError(
            f"no k is enough: the variance of an 'mpo' map never falls below {floor:.3g}, and "
            f"{allowed:.3g} is needed; use kind='tt'"
        )
    steps = (at_one_step - floor) / (allowed - floor) if allowed > floor else math.inf
    if steps == math.inf:
        raise LimitError("k would pass the range of floats; use a higher rank or distortion")
    return step * max(math.ceil(steps * (1 - 1e-12)), 1)  # rounding must not add a row
