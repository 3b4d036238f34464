"""Alternating least squares."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tnlang.fitting.stopping import Watch
from tnlang.fitting.targets.base import LeastSquares
from tnlang.ir import Network
from tnlang.model.tensor import Arrays, squared_norm
from tnlang.runtime import Memo

# An update knows the squared error only to rounding, so smaller errors need the residual itself.
LEAST_INFERRED_ERROR = 1e-5
_ROUNDING = 5e-15
# Along more nodes than this, Gram matrices grow ill-conditioned unless bases stay orthogonal.
_MOST_UNGAUGED = 8
# Once a sweep leaves this share of the error, steps are stretched. Below 2, that raises no loss.
_SLOW, _RELAXATION = 0.6, 1.3
# With more numbers than this, stale partial results are dropped at once, not sweep by sweep.
_LARGE = 200_000


def alternate(
    problem: LeastSquares, arrays: Arrays, free: Sequence[str], watch: Watch, noise: float
) -> Arrays:
    """Sweep until the watch says to stop. Slow sweeps start a little beyond the last one's end.

    A node's ridge is `noise` times the squared error, over the mean square of its numbers.
    """
    memo = Memo()
    arrays = balanced(arrays, free)
    error = problem.error(arrays) if noise else math.inf
    previous, momentum, is_slow = arrays, 0.5, False
    while watch.reason is None:
        # A model that explains nothing yet would only be shrunk to zero.
        level = noise and noise * min(error**2, 0.1) * max(1 - error**2, 0)
        swept = None
        if is_slow and len(watch.errors) > 2:
            ahead = {n: arrays[n] + momentum * (arrays[n] - previous[n]) for n in free}
            swept = sweep(problem, arrays | ahead, free, memo, level, _RELAXATION)
            if swept[1] <= error:
                momentum = min(1.2 * momentum + 0.02, 1.0)
            else:
                swept, momentum = None, momentum / 2
        previous, before = arrays, error
        relaxation = _RELAXATION if is_slow else 1.0
        arrays, error = swept or sweep(problem, arrays, free, memo, level, relaxation)
        is_slow = error > _SLOW * before
        watch.record(arrays, error)
        if error < _ROUNDING:
            watch.reason = watch.reason or "converged"
    return arrays


def sweep(
    problem: LeastSquares,
    arrays: Arrays,
    free: Sequence[str],
    memo: Memo,
    noise: float = 0.0,
    relaxation: float = 1.0,
) -> tuple[Arrays, float]:
    """Move each free node in turn to its best array, or past it. Returns the new error too."""
    arrays = dict(arrays)
    is_large = sum([array.size for array in (*arrays.values(), *problem.data)]) > _LARGE
    for position, name in enumerate(free):
        if is_large or not position:
            memo.keep([*arrays.values(), *problem.data])
        equations = problem.equations(arrays, name, memo)
        old = equations.layout.fold(arrays[name])
        new = equations.solve(old, noise and noise * old.size / (squared_norm(old) or 1.0))
        if relaxation != 1:
            new += (relaxation - 1) * (new - old)
        arrays[name] = equations.layout.unfold(new)
        if len(free) > _MOST_UNGAUGED:
            _orthogonalise(problem.plain.network, arrays, name, free[position + 1 :])
    error = problem.error_of(problem.energy - equations.gain(new))
    return arrays, error if error > LEAST_INFERRED_ERROR else problem.error(arrays)


def _orthogonalise(net: Network, arrays: Arrays, name: str, later: Sequence[str]) -> None:
    """Make a node an isometry towards its one neighbour that is updated later, if it has just one.

    The neighbour takes the inverse change. A polar factor, unlike QR, moves smoothly with the
    array, so that sweeps can still be extrapolated.
    """
    indices = net.node_by_name[name].indices
    ahead = [
        (i, end) for i in indices if len(net.ends[i]) == 2 for end in net.ends[i] if end in later
    ]
    if len(ahead) != 1 or net.index_by_name[ahead[0][0]].kind == "leg":
        return
    ((edge, neighbour),) = ahead
    axis, other_axis = indices.index(edge), net.node_by_name[neighbour].indices.index(edge)
    fibres = arrays[name].swapaxes(axis, -1)
    matrix = fibres.reshape(-1, fibres.shape[-1])
    values, vectors = np.linalg.eigh(matrix.conj().T @ matrix)
    if values[-1] > 0:
        roots = np.sqrt(np.maximum(values, 1e-14 * values[-1]))
        arrays[name] = (fibres @ (vectors / roots @ vectors.conj().T)).swapaxes(axis, -1).copy()
        other = arrays[neighbour].swapaxes(other_axis, -1) @ (vectors * roots @ vectors.conj().T).T
        arrays[neighbour] = other.swapaxes(other_axis, -1).copy()


def balanced(arrays: Arrays, free: Sequence[str]) -> Arrays:
    """The same value from free arrays of equal norms."""
    norms = [math.sqrt(squared_norm(arrays[name])) for name in free]
    if not all(norms):
        return arrays
    mean = math.exp(sum(map(math.log, norms)) / len(norms))
    return arrays | {n: arrays[n] * (mean / norm) for n, norm in zip(free, norms, strict=True)}
