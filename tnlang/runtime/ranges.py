"""Noticing when a run leaves the range of floats.

The processor's flags report overflow and underflow for free. They miss what happens on BLAS's own
threads and inside einsum, so plans that use either also look at the size of their result.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnlang.planning.plan import Plan
from tnlang.planning.steps import Step

# In multiply-adds: the least for which BLAS libraries start threads.
_THREADED_MATRIX_PRODUCT = 2**18
_THREADED_VECTOR_PRODUCT = 2**13
_LARGEST_JOINED = 4096  # elements

RAISE: dict[str, Any] = {"all": "raise"}
IGNORE: dict[str, Any] = {"all": "ignore"}


def needs_check(plan: Plan) -> bool:
    steps = (*plan.steps, *(plan.reverse.steps if plan.reverse else ()))
    return any(_may_raise_no_flag(plan, step) for step in steps)


def _may_raise_no_flag(plan: Plan, step: Step) -> bool:
    if step.matrices is None:
        return len(step.labels) > len(set(step.result.layout))
    least = _THREADED_MATRIX_PRODUCT if all(step.matrices) else _THREADED_VECTOR_PRODUCT
    return plan.piece.size(sum(step.matrices, ())) >= least


def bounding_step(plan: Plan) -> int | None:
    """The last product's position, if its factors are much quicker to check than the result."""
    steps = plan.phases[2]
    last = len(steps) - 1 - (len(steps) > 1 and len(steps[-1].operands) == 1)
    sizes = [plan.piece.size(operand.layout) for operand in steps[last].operands]
    result = plan.piece.size(steps[last].result.layout)
    return last if len(sizes) == 2 and result > 2 * sum(sizes) + _LARGEST_JOINED else None


def check_bound(*arrays: Any) -> None:
    """Raise unless the product of the arrays' norms, which bounds any product of them, is safe."""
    limits = np.finfo(arrays[0].dtype)
    low, high = float(limits.tiny), float(limits.max)
    if low < math.prod([float(np.vdot(array, array).real) for array in arrays]) < high:
        return
    # Squares leave the range long before the entries do, so look again without them.
    with np.errstate(all="ignore"):
        bound = math.prod([float(np.abs(array).max()) for array in arrays])
    terms = min(array.size for array in arrays) if len(arrays) > 1 else 1
    if not low / float(limits.eps) < bound <= high / terms:
        raise FloatingPointError("the result may be out of range")


def check_each(arrays: Sequence[Any]) -> None:
    """Check the large arrays one by one, and the small ones as one."""
    small = [array for array in arrays if array.size <= _LARGEST_JOINED]
    if small:
        check_bound(np.concatenate(small, axis=None))
    for array in arrays:
        if array.size > _LARGEST_JOINED:
            check_bound(array)
