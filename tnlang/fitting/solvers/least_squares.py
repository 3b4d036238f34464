"""Alternating least squares."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np

from tnlang.fitting.data.base import ObservedProblem, Problem
from tnlang.fitting.priors import Ridge
from tnlang.fitting.solvers.iterative import improve_node
from tnlang.fitting.solvers.nonnegative import solve_nonnegative
from tnlang.fitting.stopping import Watch, check_time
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
# With more numbers than this, stale partial results are dropped up to so many times a sweep.
_LARGE, _CLEARINGS = 200_000, 20


def alternate(
    problem: Problem,
    arrays: Arrays,
    free: Sequence[str],
    watch: Watch,
    ridge: Ridge,
    nonnegative: Collection[str] = (),
) -> None:
    """Sweep until the watch says to stop. Slow sweeps start a little beyond the last one's end."""
    sweep = Sweeper(problem, free, nonnegative)

    def objective(arrays: Arrays, error: float) -> float:
        if not ridge.fixed:
            return error
        return math.hypot(error, problem.error_of(ridge.penalty(arrays, free)[0]))

    arrays = balanced(arrays, free)
    error = problem.error(arrays) if ridge.fading else math.inf
    previous, momentum, is_slow, value = arrays, 0.5, False, error
    while watch.reason is None:
        now = ridge
        if ridge.fading:  # A model that explains nothing yet would only be shrunk to zero.
            now = ridge._replace(fading=ridge.fading * min(error**2, 0.1) * max(1 - error**2, 0))
        swept = None
        if is_slow and len(watch.objectives) > 2:
            ahead = {n: arrays[n] + momentum * (arrays[n] - previous[n]) for n in free}
            ahead |= {n: np.asarray(np.maximum(ahead[n], 0)) for n in free if n in nonnegative}
            swept = sweep(arrays | ahead, now, _RELAXATION)
            if objective(*swept) <= value:
                momentum = min(1.2 * momentum + 0.02, 1.0)
            else:
                swept, momentum = None, momentum / 2
        previous, before = arrays, value
        arrays, error = swept or sweep(arrays, now, _RELAXATION if is_slow else 1.0)
        if ridge.fixed:
            arrays = balanced(arrays, free)
        value = objective(arrays, error)
        is_slow = value > _SLOW * before
        watch.record(arrays, error, value)
        if value < _ROUNDING:
            watch.reason = watch.reason or "converged"


class Sweeper:
    """Moves each free node in turn to its best array, or past it."""

    def __init__(
        self, problem: Problem, free: Sequence[str], nonnegative: Collection[str] = ()
    ) -> None:
        self._nonnegative = nonnegative
        self._problem, self._free, self._memo = problem, problem.sweep_order(free), Memo()
        self._iterated = {name for name in free if not problem.has_equations(name)}
        sizes = [math.prod(shape) for shape in problem.form.shapes.values()]
        self._is_large = sum(sizes) + sum([array.size for array in problem.operands]) > _LARGE

    def __call__(
        self, arrays: Arrays, ridge: Ridge, relaxation: float = 1.0
    ) -> tuple[Arrays, float]:
        """The new arrays, and their error."""
        problem, free, arrays = self._problem, self._free, dict(arrays)
        problem.begin_sweep(arrays)
        later, period = set(free), 1 + len(free) // _CLEARINGS if self._is_large else len(free)
        for position, name in enumerate(free):
            check_time()
            later.remove(name)
            if not position % period:
                self._memo.keep([*arrays.values(), *problem.operands])
            strength, old = ridge.fixed, arrays[name]
            if ridge.fading:
                strength += ridge.fading * old.size / (squared_norm(old) or 1.0)
            if name in self._iterated:
                assert isinstance(problem, ObservedProblem)
                arrays[name], squared_residual = improve_node(problem, arrays, name, strength)
            else:
                equations = problem.equations(arrays, name, self._memo)
                old = equations.layout.fold(old)
                if name in self._nonnegative:
                    new = solve_nonnegative(equations, old, strength)
                else:
                    centre = old.mean(0) if ridge.is_centred and len(old) > 1 else None
                    new = equations.solve(old, strength, centre)
                    if relaxation != 1:
                        new += (relaxation - 1) * (new - old)
                arrays[name] = equations.layout.unfold(new)
                if name == free[-1]:
                    squared_residual = problem.energy - equations.gain(new)
            if len(free) > _MOST_UNGAUGED and not (ridge.fixed or self._nonnegative):
                _orthogonalise(problem.form.network, arrays, name, later)
        error = problem.error_of(squared_residual)
        return arrays, error if error > LEAST_INFERRED_ERROR else problem.error(arrays)


def _orthogonalise(net: Network, arrays: Arrays, name: str, later: Collection[str]) -> None:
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
