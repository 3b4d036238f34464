"""A node's normal equations, solved among nonnegative arrays."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from tnlang.model.normal_equations import Equations, apply_factors, scales_of_unknowns

_MOST_STEPS, _CHECK_EVERY = 30, 3
# It ends once a step is this small beside the whole move. The next sweep takes it further.
_ENOUGH = 0.05
_RELAXATION = 1.6
_LEAST_EIGENVALUE = 1e-6


def solve_nonnegative(equations: Equations, old: np.ndarray, ridge: float) -> np.ndarray:
    """As `Equations.solve`, from a nonnegative array to one that is no worse.

    It is ADMM, which unlike coordinate descent keeps a Gram matrix in its Kronecker factors.
    """
    # In these units the Gram matrix has a unit diagonal.
    roots = [np.sqrt(scales_of_unknowns(gram.diagonal(0, 1, 2))) for gram in equations.factors]
    grams = [
        gram / (root[:, :, None] * root[:, None])
        for gram, root in zip(equations.factors, roots, strict=True)
    ]
    units, (values, bases) = _kronecker(roots), zip(*map(np.linalg.eigh, grams), strict=True)
    spectrum = _kronecker(values)
    least, most = spectrum.min(1, keepdims=True), spectrum.max(1, keepdims=True)
    stiffness = np.sqrt(np.maximum(least, _LEAST_EIGENVALUE) * np.maximum(most, 1))
    start, ridges = old * units, ridge / units**2
    slope = apply_factors(grams, start) - equations.rhs / units
    gradient = slope + ridges * start

    adjoints, gains = [basis.mT for basis in bases], _RELAXATION / (spectrum + stiffness)
    # The unconstrained step is an affine map of the gap between the iterate and the dual.
    offset = apply_factors(bases, gains * apply_factors(adjoints, equations.rhs / units))
    gains = gains * stiffness
    if len(bases) == 1:
        bases, adjoints = [(bases[0] * gains.mT) @ adjoints[0]], []
    now, dual = start, (gradient * (start > 0) + np.minimum(gradient, 0) * (start <= 0) - slope)
    dual /= stiffness
    for step in range(1, _MOST_STEPS + 1):
        gap, before = now - dual, now
        dual += apply_factors(bases, gains * apply_factors(adjoints, gap) if adjoints else gap)
        dual += offset + (1 - _RELAXATION) * now
        now = np.maximum(stiffness * dual / (stiffness + ridges) if ridge else dual, 0)
        dual -= now
        if not step % _CHECK_EVERY and _norm(now - before) <= _ENOUGH * _norm(now - start):
            break

    # ADMM need not descend. Where it has not, the best point on the way there does.
    move = now - start
    fall = -_sums(gradient * move)
    curvature = _sums(move * (apply_factors(grams, move) + ridges * move))
    share = np.where(curvature <= 2 * fall, 1, np.maximum(fall, 0) / np.maximum(curvature, 1e-300))
    return ((1 - share) * start + share * now) / units


def _kronecker(vectors: tuple[np.ndarray, ...] | list[np.ndarray]) -> np.ndarray:
    """The Kronecker product for each block, as a column."""
    return reduce(
        lambda product, vector: (product * vector[:, None]).reshape(len(product), -1, 1),
        vectors[1:],
        vectors[0][..., None],
    )


def _sums(array: np.ndarray) -> np.ndarray:
    return array.sum((1, 2), keepdims=True)


def _norm(array: np.ndarray) -> float:
    return math.sqrt(np.vdot(array, array))
