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
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from numpy import vdot

from tnlang.backends.base import Array, Values
from tnlang.backends.libraries import NUMPY, Library, TracedError
from tnlang.runtime.magnitudes import joined, log2, norm, range_of, smallest
from tnlang.runtime.stretches import Stretch

_CALL = 3000  # the elements that could be read in the time of a call
_RESULT = -2  # in place of a slot


class Readings:
    """What looks at tensors found, by slot. Called with a slot and its tensor, it takes a look."""

    __slots__ = ("floor", "least", "library", "norm")

    def __init__(self, library: Library = NUMPY) -> None:
        self.library = library
        self.norm: dict[int, float] = {}  # or 1, if that is more
        self.floor: dict[int, float] = {}  # the least nonzero entry, or 1 if that is less
        self.least: dict[int, float] = {}

    def __call__(self, slot: int, array: Array) -> None:
        try:
            (array,) = self.library.readable([array])
        except TracedError:  # then the result cannot be read either
            return
        least, floor = smallest([array])
        floor = floor if floor == math.inf else min(floor, 1)  # a factor of zeros settles it
        self._note(slot, log2(max(norm(array), 1)), log2(floor), log2(least))

    def copy(self) -> Readings:
        copy = Readings(self.library)
        if self.norm:
            copy.norm, copy.floor, copy.least = dict(self.norm), dict(self.floor), dict(self.least)
        return copy

    def update(self, other: Readings) -> None:
        for slot, size in other.norm.items():
            self._note(slot, size, other.floor[slot], other.least[slot])

    def _note(self, slot: int, size: float, floor: float, least: float) -> None:
        if slot in self.norm:  # from another slice
            size = max(size, self.norm[slot])
            floor, least = min(floor, self.floor[slot]), min(least, self.least[slot])
        self.norm[slot], self.floor[slot], self.least[slot] = size, floor, least


class Sources(NamedTuple):
    """Where a plan's operands can be read."""

    library: Library
    sizes: Mapping[int, int]  # of each operand, by slot
    static: Mapping[int, Array]
    pooled: frozenset[int]  # those whose entries the back end has joined in one array
    first_use: Mapping[int, int]  # for each slot, the first that holds the same array
    are_plain: bool  # whether they are NumPy's floats, and need no large copy to be flattened


class _Group:
    """Operands that are read together. Static ones are read only once, and tied ones once a run."""

    def __init__(self, slots: Iterable[int], sources: Sources) -> None:
        self.library, sizes, static, pooled, first_use, self.are_plain = sources
        wanted = sizes.keys() & set(slots)
        self.static = [static[n] for n in {first_use[n] for n in wanted & static.keys()}]
        self.reads_pool = not wanted.isdisjoint(pooled)
        self.loose = sorted({first_use.get(n, n) for n in wanted - pooled - static.keys()})
        self.cost = sum([_CALL + sizes[n] for n in self.loose])
        self.cost += self.reads_pool * (_CALL + sum([sizes[n] for n in pooled]))

    def norm(self, operands: Values, pool: Array) -> float:
        """A bound on each one's norm, and at least 1."""
        arrays = [operands[slot] for slot in self.loose]
        if self.reads_pool:
            arrays.append(pool)
        if self.are_plain:  # the quickest way through many arrays
            square = max(map(abs, map(vdot, arrays, arrays)), default=0)
            if square < math.inf:
                return math.log2(max(math.sqrt(square), self._static_norm))
        return math.log2(max([self._static_norm, *map(norm, self._readable(arrays))]))

    def floor(self, operands: Values, pool: Array) -> float:
        """The least of their nonzero entries, and at most 1."""
        arrays = self._readable([operands[slot] for slot in self.loose])
        _, floor = smallest([pool, *arrays] if self.reads_pool else arrays)
        return log2(min(floor, self._static_floor))

    def _readable(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return arrays and joined(self.library.readable(arrays))

    @cached_property
    def _static_norm(self) -> float:
        return max([1.0, *map(norm, self._readable(self.static))])

    @cached_property
    def _static_floor(self) -> float:
        return min(1.0, smallest(self._readable(self.static))[1])


class _Rule:
    """One list of factors from each stretch, with one reading to stand for all their operands."""

    def __init__(self, lists: Iterable[tuple[int, Sequence[int], float]], sources: Sources) -> None:
        everyone: set[int] = set()
        terms = set()
        for end, slots, growth in lists:
            everyone.update(slots)
            checkpoints = tuple([slot for slot in slots if slot not in sources.sizes])
            terms.add((end, len(slots) - len(checkpoints), checkpoints, growth))
        self.terms, self.operands = list(terms), _Group(everyone, sources)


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
        self.sources, self.result_size, self.range = sources, result_size, range_of(dtype)
        self.stretches = [*checkpoints.items(), *[(_RESULT, stretch) for stretch in last]]
        self.has_checkpoints = bool(checkpoints)
        self.is_one_product = not checkpoints and not any(stretch.early for stretch in last)
        # With few and small operands, bounds on them alone can settle it.
        self.window = self.pool_window = None
        if not checkpoints and sum(sources.sizes.values()) <= result_size + _CALL:
            count = max([len(stretch.factors) for stretch in last])
            room = self.range.high - max([stretch.growth for stretch in last])
            self.window = low, high = self.range.low / count, room / count
            if len(sources.pooled) == len(sources.sizes):
                self.pool_window = 2**low, 2**high / math.sqrt(sum(sources.sizes.values()))
            elif self.is_one_product and 3 * self._all.operands.cost > result_size:
                self.window = None

    def holds(
        self, operands: Values, pool: Array, seen: Readings, results: Sequence[Array], exact: bool
    ) -> bool:
        """Whether the results are right. Unless `exact`, some entries may round to zero."""
        if self.pool_window:  # inline, as such calls take only microseconds
            sizes, (low, high) = abs(pool), self.pool_window
            if low <= sizes.item(sizes.argmin()) and sizes.item(sizes.argmax()) <= high:
                return True
        if self.window:
            group, (low, high) = self._all.operands, self.window
            if low <= group.floor(operands, pool) and group.norm(operands, pool) <= high:
                return True
        results = joined(self.sources.library.readable(results))
        size = max(map(norm, results))
        if size == math.inf:
            return False
        exact = exact or log2(size) < self.range.low  # a result must not vanish altogether
        if self.is_one_product and not exact:
            return True
        floors = self._all if exact else self._early
        floors_first = floors.operands.cost <= self.result_size + self._amplifiers.operands.cost / 3
        if floors_first and self._none_happened(floors, operands, pool, seen):
            return True
        least = log2(smallest(results)[0])
        return (
            self._none_mattered(operands, pool, seen, least)
            or (not floors_first and self._none_happened(floors, operands, pool, seen))
            or self._holds_in_detail(operands, seen, least, exact)
        )

    def _none_happened(self, rule: _Rule, operands: Values, pool: Array, seen: Readings) -> bool:
        each, floor = rule.operands.floor(operands, pool), seen.floor.__getitem__
        for _, count, checkpoints, _ in rule.terms:
            if not (count and count * each) + sum(map(floor, checkpoints)) >= self.range.low:
                return False
        return True

    def _none_mattered(self, operands: Values, pool: Array, seen: Readings, least: float) -> bool:
        rule = self._amplifiers
        each, size = rule.operands.norm(operands, pool), seen.norm.__getitem__
        for end, count, checkpoints, growth in rule.terms:
            loss = self.range.low + growth + count * each + sum(map(size, checkpoints))
            if not loss <= seen.least.get(end, least):
                return False
        return True

    def _holds_in_detail(self, operands: Values, seen: Readings, least: float, exact: bool) -> bool:
        """Read each operand by itself, and let each stretch pass in its own way."""
        first_use, read = self.sources.first_use, seen.copy()
        for slot in self.sources.sizes:
            first = first_use.get(slot, slot)
            if first not in read.norm:
                read(first, self.sources.static.get(first, operands[first]))
            if first not in read.norm:
                raise TracedError
            read.norm[slot], read.floor[slot] = read.norm[first], read.floor[first]
        low, floor, size = self.range.low, read.floor.__getitem__, read.norm.__getitem__
        return all(
            low + stretch.growth + sum(map(size, stretch.amplifiers)) <= seen.least.get(end, least)
            or low <= sum(map(floor, _at_risk(end, stretch, exact)))
            for end, stretch in self.stretches
        )

    @cached_property
    def _all(self) -> _Rule:
        return _Rule([(n, _at_risk(n, s, True), 0) for n, s in self.stretches], self.sources)

    @cached_property
    def _early(self) -> _Rule:
        return _Rule([(n, _at_risk(n, s, False), 0) for n, s in self.stretches], self.sources)

    @cached_property
    def _amplifiers(self) -> _Rule:
        return _Rule([(n, s.amplifiers, s.growth) for n, s in self.stretches], self.sources)


def _at_risk(end: int, stretch: Stretch, exact: bool) -> Sequence[int]:
    """The factors whose product must not underflow."""
    return stretch.early if end == _RESULT and not exact else stretch.factors
