"""Noticing when a run may have left the range of floats, and judging whether that mattered.

The processor's flags report overflow and underflow for free. They miss what happens on BLAS's own
threads, inside einsum and in other array libraries, so such runs also look at their result's size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tnlang.planning.plan import Plan
from tnlang.planning.steps import Step
from tnlang.runtime.constants import Stream
from tnlang.runtime.interpreter import Array

RAISE: dict[str, Any] = {"all": "raise"}
IGNORE: dict[str, Any] = {"all": "ignore"}

# In multiply-adds: the least for which BLAS libraries start threads.
_THREADED_MATRIX_PRODUCT = 2**18
_THREADED_VECTOR_PRODUCT = 2**13
SMALL_ARRAY = 4096  # elements


class DoubtError(FloatingPointError):
    """A run ended, but its value may be wrong."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Limits(NamedTuple):
    tiny: float
    eps: float
    max: float


@cache
def limits_of(dtype: str) -> Limits:
    info = np.finfo(dtype)
    return Limits(float(info.tiny), float(info.eps), float(info.max))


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
    return last if len(sizes) == 2 and result > 2 * sum(sizes) + SMALL_ARRAY else None


def looks_in_range(arrays: Sequence[Array], limits: Limits, xp: Any = np) -> bool:
    """Whether a result, or any product of two factors, is finite and well above zero."""
    # Squared norms are the quickest look, but they can leave the range where the entries do not.
    if xp is np:
        glance = math.prod([float(np.vdot(array, array).real) for array in arrays])
    else:
        norms = [xp.linalg.vector_norm(array).item() for array in arrays]
        glance = math.prod([norm * norm for norm in norms])
    if limits.tiny < glance < limits.max:
        return True
    terms = 2 if len(arrays) == 1 else 4 * math.prod(arrays[0].shape)
    return bool(limits.tiny / limits.eps < math.prod(map(largest, arrays)) < limits.max / terms)


def any_is_huge(operands: Sequence[Array], limits: Limits) -> bool:
    """Whether an operand could bring an entry that underflowed, unflagged, back into range."""
    return any(largest(operand) > 1 / limits.eps for operand in operands)


def largest(array: Array) -> float:
    """The size of the largest real or imaginary part, found without a copy; NaN if there is one."""
    if isinstance(array, Stream):
        return 8.0 * array.deviation
    parts = (array.real, array.imag) if "complex" in str(array.dtype) else (array,)
    sizes = [abs(float(end.item())) for part in parts for end in (part.max(), part.min())]
    return math.nan if any(map(math.isnan, sizes)) else max(sizes)


class Scales:
    """The sizes of a run's operands, which bound what its underflows can have cost."""

    def __init__(self, operands: Sequence[Array], flops: int, limits: Limits) -> None:
        self.limits = limits
        self.sizes = [largest(operand) for operand in operands]
        self.are_finite = all(map(math.isfinite, self.sizes))
        # Each operation loses at most the smallest subnormal, which the operands' norms can grow.
        self.log_error = math.log(limits.tiny) + math.log(limits.eps) + math.log(flops + 1)
        for size, operand in zip(self.sizes, operands, strict=True):
            if size:
                self.log_error += max(
                    0, math.log(size) + math.log(2 * math.prod(operand.shape)) / 2
                )

    def vouch_for(self, value: Array, without: int | None = None) -> bool:
        """Whether plain arithmetic gave the right value, or the right derivative by one operand."""
        if not self.are_finite:  # inf and NaN follow their usual rules
            return True
        top = largest(value)
        if any(size == 0 and slot != without for slot, size in enumerate(self.sizes)):
            return top == 0
        tiny, eps, _ = self.limits
        if not 0 < top < math.inf or self.log_error > math.log(top) + math.log(eps):
            return False
        # Small entries must be right too, unless they are close to underflow themselves.
        least = max(float(abs(value).min().item()), tiny / eps**3)
        return self.log_error <= math.log(least) + math.log(eps)
