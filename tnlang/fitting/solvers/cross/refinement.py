"""Sweeping a cross on one tree, with rising ranks, until its error is small enough."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tnlang.fitting.data.function import Calls
from tnlang.fitting.solvers.cross.checks import (
    Sample,
    across_jumps,
    climbed,
    diagonal,
    fresh_sample,
    misfits,
    nudged,
    uniform_sample,
    worst_known,
)
from tnlang.fitting.solvers.cross.interpolation import Cross
from tnlang.model.tensor import Tensor
from tnlang.model.trees import Tree
from tnlang.transforms.rebuilding import with_ranks

_FIRST_RANK, _IDLE_SWEEPS, _LEAST_SAMPLE = 3, 3, 20
# A node's first threshold, as a share of the error that is aimed at.
_FIRST_THRESHOLD = 0.6
# So many of a sample's worst entries guide the next sweep.
_HINTS = 3
# An entry must be put right if it is this many times worse than the error.
_FAR_WORSE = 20
# A function with this share of zeros is hard, and at least so many entries are looked at then.
_MANY_ZEROS, _LEAST_HARD_LOOK = 0.25, 1000
# The least threshold and the least error that is aimed at, in units of the values' rounding.
_LEAST_THRESHOLD, _LEAST_AIM = 16, 32


class Estimate(NamedTuple):
    """A tensor on a tree, and entries that were drawn after it was made."""

    tensor: Tensor
    tree: Tree
    sample: Sample
    error: float


def nothing_yet(tree: Tree, sample: Sample) -> Estimate:
    """The tensor of zeros."""
    net = with_ranks(tree.network, dict.fromkeys(tree.up.values(), 1))
    zeros = Tensor(net, {name: np.zeros(shape) for name, shape in net.inputs.items()})
    return Estimate(zeros, tree, sample, float(sample.values.any()))


def sample_size(tensor: Tensor) -> int:
    """For an error that is to be reported."""
    return min(200 + tensor.parameters // 20, 4000)


class Refinement:
    """`reason` is None for as long as another step may help."""

    def __init__(
        self,
        calls: Calls,
        tree: Tree,
        scouts: Sample,
        seeds: np.ndarray,
        aim: float,
        rng: np.random.Generator,
        limits: Mapping[str, int] | None = None,
    ) -> None:
        """`seeds` are positions that must come out right, and `limits` the highest ranks."""
        self._calls, self._seeds, self._rng = calls, seeds, rng
        self._aim = max(aim, _LEAST_AIM * calls.precision)
        self._limits = limits or dict.fromkeys(tree.up.values(), 2**31)
        self._cross = Cross(calls, tree, calls.peak, rng)
        self.latest = nothing_yet(tree, scouts)
        # The error or, where some entries belie it, theirs.
        self.doubted_error = 1.0
        self.reason: str | None = None
        self._rank = self._affordable(0, _FIRST_RANK, self._limits)
        self._threshold = min(_FIRST_THRESHOLD * self._aim, 0.1)
        self._suspects, self._hints = seeds[:0], scouts.positions[:_HINTS]
        # How many sweeps left half the digits wrong somewhere, though no node saw it; how many did
        # not halve the error; and how many of those in a row did not even raise a rank.
        self._misses = self._stalls = self._idle = 0
        self._largest = 0

    def step(self) -> None:
        before = self.latest
        most = {edge: min(self._rank, limit) for edge, limit in self._limits.items()}
        threshold = max(self._threshold, _LEAST_THRESHOLD * self._calls.precision)
        # Next to a singularity, a handful of entries can hold most of the error.
        suspects = np.vstack([self._suspects, self._calls.extremes])
        tensor, short = self._cross.sweep(
            most, threshold, before.sample.typical, suspects, self._hints
        )
        for count in (sample_size(tensor) // 4, sample_size(tensor)):
            count = min(count, max(self._calls.left, _LEAST_SAMPLE))
            sample = fresh_sample(self._calls, tensor, before.tree, count, self._rng)
            residuals = sample.residuals(tensor)
            if (error := float(np.linalg.norm(residuals))) > self._aim:
                break
        self.latest = Estimate(tensor, before.tree, sample, error)
        worst = sample.positions[np.argsort(-residuals)]
        self._hints, self._suspects = worst[:_HINTS], self._misfits(worst)
        if error <= self._aim and not len(self._suspects):
            self.reason = "tol"
        elif any(self._rank < self._limits[edge] for edge in short):
            self._rank = self._affordable(self._rank, 2 * self._rank, short)
        else:
            self._press_on(worst, has_gained=error < before.error / 2, is_limited=bool(short))
        self._largest = max(self._largest, tensor.parameters)

    def _misfits(self, worst: np.ndarray) -> np.ndarray:
        """A few positions that are far worse than the error suggests."""
        (tensor, _, sample, error), calls, points = self.latest, self._calls, self._seeds
        level, most = max(error, self._aim), 2 + 2 * self._misses + len(self._seeds) // 20
        self.doubted_error = error
        if error <= self._aim:
            points = np.vstack([points, self._likely_misfits(worst)])
        if not len(points):
            return points
        sizes = misfits(tensor, points, calls(points), sample.typical) * calls.is_inside(points)
        if error <= self._aim and sizes.max() > math.sqrt(level):
            self._misses, self.doubted_error = self._misses + 1, sizes.max()
        order = np.argsort(-sizes)[:most]
        return np.asarray(points[order[sizes[order] > min(_FAR_WORSE * level, math.sqrt(level))]])

    def _likely_misfits(self, worst: np.ndarray) -> np.ndarray:
        """Where to look before stopping, given the sample's positions from the worst down."""
        (tensor, _, sample, _), calls, rng = self.latest, self._calls, self._rng
        total, seen = math.prod(calls.function.shape), calls.function.calls
        # Certainty is worth as many calls again.
        if total - seen <= min(seen, calls.left):
            return uniform_sample(calls, total, rng).positions
        # After a miss more are likely, and zeros say nothing of the entries near them.
        is_hard = self._misses or np.mean(sample.values == 0) > _MANY_ZEROS
        count = max(tensor.parameters, _LEAST_HARD_LOOK) if is_hard else len(worst) // 4
        count = min(count, calls.left // 4)
        known, sizes = worst_known(calls, tensor, sample.typical)
        found = [
            known[sizes > math.sqrt(self._aim)][:count],
            climbed(calls, tensor, worst, rng),
            self._cross.near_pivots(2 * count),
            nudged(sample, self._cross.legs, calls.function.shape, count, rng),
        ]
        if is_hard:
            found.append(across_jumps(tensor, sample, count // 2, rng))
        return np.vstack([*found, calls.extremes, diagonal(calls.function.shape)])

    def _affordable(self, old: int, new: int, edges: Collection[str]) -> int:
        """A higher rank for some edges: `new`, or less if the calls would not finish the sweep."""
        net = self.latest.tensor.network

        def parameters(rank: int) -> int:
            extents = net.extents | {edge: min(rank, self._limits[edge]) for edge in edges}
            return sum([math.prod([extents[i] for i in node.indices]) for node in net.nodes])

        while new > old + 1 and 2 * parameters(new) - parameters(old) > self._calls.left:
            new -= 1
        return new

    def _press_on(self, worst: np.ndarray, has_gained: bool, is_limited: bool) -> None:
        """No node wants a higher rank that it may have, and yet some entries are wrong."""
        tensor, _, _, error = self.latest
        self._idle = 0 if has_gained or tensor.parameters > self._largest else self._idle + 1
        if self._idle >= (1 if is_limited else _IDLE_SWEEPS):
            self.reason = "tol" if error <= self._aim else "converged"
        self._misses += error > math.sqrt(self._aim)
        if error > self._aim:
            self._stalls += not has_gained
            self._suspects = np.vstack([self._suspects, worst[: self._stalls]])
        if not has_gained or error < 10 * self._aim:
            self._threshold *= min(max(self._aim / (error or 1) / 2, 0.1), 0.5)
