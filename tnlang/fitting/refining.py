"""Improving the arrays of one network: the step that fits and searches are made of."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from tnlang.fitting.alternating import alternate
from tnlang.fitting.descent import descend
from tnlang.fitting.stopping import Watch
from tnlang.fitting.targets.base import LeastSquares, Problem, Target
from tnlang.ir import Network
from tnlang.model.environments import double_layer, two_layers
from tnlang.model.simple_form import simple_form
from tnlang.model.tensor import Arrays
from tnlang.runtime import Memo

_LARGEST_GRAM_ORDER, _LARGEST_GRAM_SIZE = 3000, 1 << 26


class Refined(NamedTuple):
    arrays: Arrays
    error: float
    sweeps: int
    reason: str


def refine(
    target: Target,
    net: Network,
    arrays: Mapping[str, np.ndarray],
    *,
    free: Iterable[str] | None = None,
    sweeps: int,
    tol: float | None = None,
    stall: float = 1e-3,
    give_up: bool = False,
    ridge: float = 0.0,
    deadline: float = math.inf,
    on_sweep: Callable[[Arrays, float], None] | None = None,
) -> Refined:
    """Improve the `free` inputs (by default all) for at least one sweep, and at most `sweeps`.

    It stops once the error is at most `tol`, when a sweep gains less than the share `stall`, when
    `time.time()` passes `deadline`, or, with `give_up`, when `tol` is out of reach at this rate.
    A `ridge`, of 1 at most, keeps arrays from growing and cancelling. It fades with the error.
    """
    problem = target.problem(net)
    plain = problem.plain
    inputs = dict(arrays)
    names = list(net.inputs if free is None else free)
    nodes = plain.occurrences(names)
    watch = Watch(sweeps, tol, stall, give_up, deadline, on_sweep or (lambda *_: None))
    if has_normal_equations(problem, names):
        if on_sweep is not None:
            watch.on_sweep = lambda swept, error: on_sweep(
                inputs | plain.collect(swept, nodes), error
            )
        noise = problem.reference**2 / target.observations if target.is_partial else 0.0
        noise = max(noise, min(ridge, 1) / sum(inputs[name].size for name in names))
        swept = alternate(problem, plain.spread(inputs), nodes, watch, noise)
        inputs |= plain.collect(swept, nodes)
    else:
        inputs = descend(problem, inputs, names, watch)
    return Refined(inputs, watch.errors[-1], len(watch.errors), str(watch.reason))


def has_normal_equations(problem: Problem, free: Sequence[str]) -> TypeGuard[LeastSquares]:
    """Whether each free input is the unknown of a least-squares problem of a practical size."""
    nodes = problem.plain.occurrences(free)
    return (
        isinstance(problem, LeastSquares)
        and len(nodes) == len(free)
        and all(
            shape[1] <= _LARGEST_GRAM_ORDER and math.prod(shape) <= _LARGEST_GRAM_SIZE
            for name in nodes
            for shape in problem.gram_shapes(name)
        )
    )


def gram_factors(
    net: Network, arrays: Mapping[str, np.ndarray], node: str, memo: Memo | None = None
) -> list[tuple[tuple[str, ...], np.ndarray]]:
    """The Kronecker factors of a node's Gram matrix, each with the indices that it acts on.

    Rows belong to the conjugated layer. Blocks along a leg that other nodes share are averaged.
    """
    plain = simple_form(net)
    gram, spread = double_layer(plain.network, True).gram(node), plain.spread(arrays)
    matrices = gram.matrices(two_layers(spread, spread), memo)
    return [(f.links, m.mean(0)) for f, m in zip(gram.factors, matrices, strict=False)]
