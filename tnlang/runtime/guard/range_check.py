"""Proving that a run stayed within the range of floats, from a few looks at its tensors.

An overflow leaves inf or NaN in the result. An underflow leaves no trace, so it must be ruled out
for each stretch of the plan, in either of two ways:

- None happened: the least nonzero entries of the stretch's factors multiply to a normal float.
- None mattered: the most that one can lose, times the norms of all that multiplies it later, is
  below the rounding of the least entry that the stretch ends on.

An underflow in the very last product only rounds the result. Sizes are kept as binary logarithms.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from tnlang.backends.base import Array, Values
from tnlang.backends.libraries import NUMPY, TracedError
from tnlang.runtime.guard.magnitudes import joined, log2, norm, range_of, smallest
from tnlang.runtime.guard.readings import Group, Readings, Sources
from tnlang.runtime.guard.stretches import Stretch

_RESULT = -2  # in place of a slot
_HALF_LOG_E = math.log2(math.e) / 2


class _Products:
    """Some factors of each of some stretches, with one reading to stand for all their operands."""

    def __init__(
        self, stretches: Sequence[tuple[int, Stretch]], field: str, sources: Sources
    ) -> None:
        everyone: list[int] = []
        terms = set()
        for end, stretch in stretches:
            slots = getattr(stretch, field)
            everyone += slots
            checkpoints = tuple([slot for slot in slots if slot not in sources.sizes])
            count = len(slots) - len(checkpoints)
            terms.add((end, count, math.log2(count or 1) / 2, checkpoints, stretch.growth))
        self.terms, self.operands = list(terms), Group(everyone, sources)

    def stay_above(self, low: float, operands: Values, pool: Array, seen: Readings) -> bool:
        """Whether the least nonzero entries multiply to at least this."""
        each = self.operands.floor(operands, pool)
        for _, count, _, checkpoints, _ in self.terms:
            total = count and count * each
            for slot in checkpoints:
                total += seen.floor[slot]
            if not total >= low:
                return False
        return True

    def stay_below(
        self, most: float, shift: float, operands: Values, pool: Array, seen: Readings
    ) -> bool:
        """Whether the norms, times 2**shift, multiply to at most `most` or an end's least entry."""
        loose, pooled = self.operands.norms(operands, pool)
        for end, count, half_log, checkpoints, growth in self.terms:
            # Norms whose squares have a given sum multiply to the most when they are equal.
            total = shift + growth + (count and count * max(loose, pooled - half_log, _HALF_LOG_E))
            for slot in checkpoints:
                total += seen.norm[slot]
            if not total <= seen.least.get(end, most):
                return False
        return True


class _Judge:
    """Rules out underflows in some stretches."""

    def __init__(
        self, stretches: Sequence[tuple[int, Stretch]], low: float, sources: Sources
    ) -> None:
        self.stretches, self.low, self.sources = stretches, low, sources

    @cached_property
    def factors(self) -> _Products:
        return _Products(self.stretches, "factors", self.sources)

    @cached_property
    def early(self) -> _Products:
        return _Products(self.stretches, "early", self.sources)

    @cached_property
    def amplifiers(self) -> _Products:
        return _Products(self.stretches, "amplifiers", self.sources)

    def in_detail(self, operands: Values, seen: Readings, least: float, exact: bool) -> bool:
        """Read each operand by itself, and let each stretch pass in its own way."""
        slots = {slot for _, stretch in self.stretches for slot in stretch.factors}
        read = seen.with_operands(slots, operands, self.sources)
        low, floor, size = self.low, read.floor.__getitem__, read.norm.__getitem__
        return all(
            low + stretch.growth + sum(map(size, stretch.amplifiers)) <= seen.least.get(end, least)
            or low <= sum(map(floor, stretch.factors if exact else stretch.early))
            for end, stretch in self.stretches
        )


class RangeCheck:
    """Judges runs that pass through these checkpoints, and end on the results of `last`."""

    def __init__(
        self,
        checkpoints: Mapping[int, Stretch],
        last: Collection[Stretch],
        result_size: int,
        dtype: Any,
        sources: Sources,
    ) -> None:
        self.library, self.range = sources.library, range_of(dtype)
        self.has_checkpoints, self.result_size = bool(checkpoints), result_size
        self._inner = _Judge(list(checkpoints.items()), self.range.low, sources)
        self._last = _Judge([(_RESULT, stretch) for stretch in last], self.range.low, sources)
        self._is_one_product = not any(stretch.early for stretch in last)
        cost = self._last.factors.operands.cost
        self._skips_result = 3 * cost <= result_size * (1 if self._is_one_product else 3)

    def holds(
        self, operands: Values, pool: Array, seen: Readings, results: Sequence[Array], exact: bool
    ) -> bool:
        """Whether the results are right. Unless `exact`, some entries may round to zero."""
        if seen.is_traced:
            raise TracedError
        last, (low, high) = self._last, self.range
        if not (
            self._skips_result
            and last.factors.stay_above(low, operands, pool, seen)
            and last.factors.stay_below(high, 0, operands, pool, seen)
        ) and not self._results_hold(operands, pool, seen, results, exact):
            return False
        inner = self._inner
        return (
            not self.has_checkpoints
            or inner.amplifiers.stay_below(0, low, operands, pool, seen)
            or inner.factors.stay_above(low, operands, pool, seen)
            or inner.in_detail(operands, seen, 0, True)
        )

    def _results_hold(
        self, operands: Values, pool: Array, seen: Readings, results: Sequence[Array], exact: bool
    ) -> bool:
        last, low = self._last, self.range.low
        if self.library is not NUMPY or len(results) > 1:
            results = joined(self.library.readable(results))
        size = log2(max(map(norm, results)))
        if size == math.inf:
            return False
        exact = exact or size < low  # a result must not vanish altogether
        if self._is_one_product and not exact:
            return True
        floors = last.factors if exact else last.early
        floors_first = floors.operands.cost <= self.result_size + last.amplifiers.operands.cost / 3
        if floors_first and floors.stay_above(low, operands, pool, seen):
            return True
        least = log2(smallest(results)[0])
        return (
            last.amplifiers.stay_below(least, low, operands, pool, seen)
            or (not floors_first and floors.stay_above(low, operands, pool, seen))
            or last.in_detail(operands, seen, least, exact)
        )
