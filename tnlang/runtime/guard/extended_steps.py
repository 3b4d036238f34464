"""A plan's steps on extended arrays.

While bounds show that a step cannot leave the range of floats, it runs on the mantissas as it is.
Otherwise each row of a factor, which is all that one entry of the result sums over, gets its own
exponent. A row too uneven for that is split into bands of like size. A step is linear in each
operand, so it runs on each pair of bands and adds up.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from tnlang.backends.base import Array
from tnlang.backends.interpreter import plain_arithmetic
from tnlang.backends.libraries import Library, Product, TracedError, library_of
from tnlang.planning.contraction import Contraction, Layout
from tnlang.planning.steps import Step, Value, fuse_runs
from tnlang.runtime.guard.extended import NO_EXPONENT, Extended
from tnlang.runtime.guard.magnitudes import range_of
from tnlang.runtime.guard.stretches import growth

Runs = Sequence[Layout]  # the labels of each axis of an array


def extended_arithmetic(
    library: Library, contraction: Contraction, step: Step
) -> tuple[Product, tuple[int, ...]]:
    run = _ExtendedStep(library, contraction, step)
    return run, run.slots


class _ExtendedStep:
    def __init__(self, library: Library, contraction: Contraction, step: Step) -> None:
        self.library, self.contraction, self.step = library, contraction, step
        self.plain, self.slots = plain_arithmetic(library, contraction, step)
        self.is_product, self.growth = len(self.slots) == 2, growth(contraction, step)

    def __call__(self, left: Extended, right: Extended) -> Extended:
        result = self._within_bounds(left, right)
        if result is None:
            left = left.tightened()
            right = right.tightened() if self.is_product else left
            result = self._within_bounds(left, right)
        if result is None:
            result = self._product(left, right) if self.is_product else self._sum(left)
        return result

    def _within_bounds(self, left: Extended, right: Extended) -> Extended | None:
        if not (left.shares_exponent and right.shares_exponent):
            return None
        exponent, low, high = left.exponent, left.low, left.high + self.growth
        if self.is_product:
            exponent, low, high = exponent + right.exponent, low + right.low, high + right.high
        lowest, highest = range_of(left.mantissa.dtype)
        if not (lowest <= low and high <= highest):
            return None
        return Extended(self.plain(left.mantissa, right.mantissa).reshape(-1), exponent, low, high)

    def _sum(self, operand: Extended) -> Extended:
        """A step of one operand."""
        (source,), result = self.step.operands, self.step.result
        if set(source.layout) <= set(result.layout):
            moved = operand.moved(lambda array: self.plain(array, array).reshape(-1))
            return Extended(moved.mantissa, moved.exponent)
        if len(set(source.layout)) < len(source.layout):
            diagonal = Value(source.slot, tuple(dict.fromkeys(source.layout)))
            for step in (Step((source,), diagonal), Step((diagonal,), result)):
                operand = _ExtendedStep(self.library, self.contraction, step)(operand, operand)
            return operand
        # Terms too small to share a row's exponent are too small to count in its sum.
        runs = self._runs[0]
        operand = operand.reshape(self._shape(runs))
        top = self._largest(operand, runs, result.layout)
        mantissa = operand.under(top)
        return self._result(
            self.plain(mantissa, mantissa), self._aligned(top, runs, self._runs[-1])
        )

    def _product(self, left: Extended, right: Extended) -> Extended:
        left_runs, right_runs, _ = self._runs
        shapes = self._shape(left_runs), self._shape(right_runs)
        if self._sums and not (_is_even(left) or _is_even(right)):
            # Factors often differ in size along a summed label, as a batch's values and their
            # cotangents do, in ways that cancel. Then one of them can take on both.
            left, right = left.reshape(shapes[0]), right.reshape(shapes[1])
            top = self._largest(right, right_runs, sum(left_runs, ()))
            right = Extended(right.mantissa, right.exponents - top)
            left = Extended(
                left.mantissa, left.exponents + self._aligned(top, right_runs, left_runs)
            )
        total = None
        for one, one_exponent in self._bands(left, left_runs):
            for other, other_exponent in self._bands(right, right_runs):
                term = self._result(self.plain(one, other), one_exponent + other_exponent)
                total = term if total is None else total + term
        assert total is not None
        return total

    def _bands(self, factor: Extended, runs: Runs) -> Iterator[tuple[Array, Any]]:
        """Arrays of even entries that sum to a factor, with exponents along the result's axes."""
        if _is_even(factor):
            yield factor.mantissa, factor.exponent
            return
        xp, width, factor = self.library.xp, factor.width, factor.reshape(self._shape(runs))
        top = self._largest(factor, runs, self.step.result.layout)
        exponent = self._aligned(top, runs, self._runs[-1])
        depths = xp.where(factor.sizes == NO_EXPONENT, 0, (top - factor.sizes) // width)
        levels = self._distinct(depths) if self._sums else [0]
        if levels == [0]:
            yield factor.under(top), exponent
            return
        for level in levels:
            band = Extended(xp.where(depths == level, factor.mantissa, 0), factor.exponent)
            yield band.under(top - level * width), exponent - level * width

    def _distinct(self, depths: Array) -> list[int]:
        try:
            (depths,) = self.library.readable([depths])
        except TracedError:  # a single band is the best that can be done
            return [0]
        return library_of(depths).xp.unique_values(depths).tolist() if depths.max() else [0]

    def _largest(self, array: Extended, runs: Runs, kept: Layout) -> Array:
        """The exponent of the largest entry, for each value of the kept labels."""
        xp = self.library.xp
        axes = tuple([axis for axis, run in enumerate(runs) if run and run[0] not in kept])
        sizes, stored = array.sizes, array.exponents
        if axes:
            sizes, stored = [xp.max(x, axis=axes, keepdims=True) for x in (sizes, stored)]
        return xp.where(sizes == NO_EXPONENT, stored, sizes)

    def _aligned(self, array: Array, runs: Runs, target: Runs) -> Array:
        """An array, of length 1 along the runs that `target` lacks, with the axes of `target`."""
        places = [target.index(run) if run in target else -1 for run in runs]
        array = self.library.permute(array, *sorted(range(len(runs)), key=places.__getitem__))
        return array.reshape([self.contraction.size(run) if run in runs else 1 for run in target])

    def _result(self, mantissa: Array, exponent: Any) -> Extended:
        if type(exponent) is not int:
            exponent = self.library.xp.broadcast_to(exponent, self._shape(self._runs[-1]))
            exponent = exponent.reshape(-1)
        return Extended(mantissa.reshape(-1), exponent)

    def _shape(self, runs: Runs) -> tuple[int, ...]:
        return tuple(map(self.contraction.size, runs))

    @cached_property
    def _sums(self) -> bool:
        return len(self.step.labels) > len(self.step.result.layout)

    @cached_property
    def _runs(self) -> list[Runs]:
        """The axes of the operands, in the order of `slots`, and of the result."""
        by_slot = dict(self.step.operands)
        layouts = [*[by_slot[slot] for slot in self.slots], self.step.result.layout]
        labels = list(dict.fromkeys(sum(layouts, ())))
        by_first = {run[0]: run for run in fuse_runs(labels, layouts)}
        return [[by_first[x] for x in layout if x in by_first] or [()] for layout in layouts]


def _is_even(array: Extended) -> bool:
    """Whether a tightened array can multiply any band."""
    return array.shares_exponent and array.low >= -array.width
