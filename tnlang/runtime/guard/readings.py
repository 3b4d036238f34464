"""Looks at a run's operands and checkpoints. All sizes are binary logarithms."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from numpy import ndarray, vdot

from tnlang.backends.base import Array, Values
from tnlang.backends.libraries import NUMPY, Library, TracedError
from tnlang.runtime.guard.magnitudes import joined, log2, norm, smallest

CALL = 3000  # the elements that could be read in the time of a call


class Sources(NamedTuple):
    """Where a plan's operands can be read."""

    library: Library
    sizes: Mapping[int, int]  # of each operand, by slot
    static: Mapping[int, Array]
    pooled: frozenset[int]  # those whose entries the back end has joined in one array
    first_use: Mapping[int, int]  # for each slot, the first that holds the same array
    are_plain: bool  # whether they need no converting, and no large copy to be flattened


class Readings:
    """What looks at tensors found, by slot. Called with a slot and its tensor, it takes a look."""

    __slots__ = ("floor", "is_traced", "least", "library", "norm")

    def __init__(self, library: Library = NUMPY) -> None:
        self.library, self.is_traced = library, False
        self.norm: dict[int, float] = {}  # or 1, if that is more
        self.floor: dict[int, float] = {}  # the least nonzero entry, or 1 if that is less
        self.least: dict[int, float] = {}

    def __call__(self, slot: int, array: Array) -> None:
        if self.library is not NUMPY:
            try:
                (array,) = self.library.readable([array])
            except TracedError:
                self.is_traced = True
                return
        (least, floor), size = smallest([array]), norm(array)
        if 1 < floor < math.inf:  # inf stays, as a factor of only zeros settles a product
            floor = 1
        self._note(slot, math.log2(size) if size > 1 else 0, log2(floor), log2(least))

    def copy(self) -> Readings:
        copy = Readings(self.library)
        if self.norm:
            copy.norm, copy.floor, copy.least = dict(self.norm), dict(self.floor), dict(self.least)
        return copy

    def update(self, other: Readings) -> None:
        for slot, size in other.norm.items():
            self._note(slot, size, other.floor[slot], other.least[slot])

    def with_operands(self, slots: Iterable[int], operands: Values, sources: Sources) -> Readings:
        """A copy that has also looked at each operand among these slots."""
        read = self.copy()
        for slot in sources.sizes.keys() & slots:
            first = sources.first_use.get(slot, slot)
            if first not in read.norm:
                read(first, sources.static.get(first, operands[first]))
            if read.is_traced:
                raise TracedError
            read.norm[slot], read.floor[slot] = read.norm[first], read.floor[first]
        return read

    def _note(self, slot: int, size: float, floor: float, least: float) -> None:
        if slot in self.norm:  # from another slice
            size = max(size, self.norm[slot])
            floor, least = min(floor, self.floor[slot]), min(least, self.least[slot])
        self.norm[slot], self.floor[slot], self.least[slot] = size, floor, least


class Group:
    """Operands that are read together. Static ones are read only once, and tied ones once a run."""

    def __init__(self, slots: Sequence[int], sources: Sources) -> None:
        self.library, sizes, static, pooled, first_use, self.are_plain = sources
        wanted = sizes.keys() & slots
        self.static = [static[n] for n in {first_use[n] for n in wanted & static.keys()}]
        self.reads_pool = not wanted.isdisjoint(pooled)
        # Those that a run used last are still in the cache, so they are read first.
        loose = wanted - pooled - static.keys()
        self.loose = list({first_use.get(n, n): None for n in reversed(slots) if n in loose})
        self.cost = sum([CALL + sizes[n] for n in self.loose])
        self.cost += self.reads_pool * (CALL + sum([sizes[n] for n in pooled]))

    def norms(self, operands: Values, pool: Array) -> tuple[float, float]:
        """A bound on the norm of each that is not pooled, and the norm of the pool."""
        size = self._static_norm
        if self.loose:
            arrays = [*map(operands.__getitem__, self.loose)]
            square: Any = math.inf
            if self.are_plain and self.library is NUMPY:  # the quickest way through many arrays
                flat = [*map(ndarray.ravel, arrays)]
                is_real = flat[0].dtype.kind == "f"
                square = max(
                    map(ndarray.dot, flat, flat) if is_real else map(abs, map(vdot, flat, flat))
                )
            if square < math.inf:
                size = max(size, math.sqrt(square))
            else:
                size = max(size, *map(norm, self._readable(arrays)))
        return math.log2(size), log2(norm(pool)) if self.reads_pool else 0

    def floor(self, operands: Values, pool: Array) -> float:
        """The least of their nonzero entries, and at most 1."""
        arrays = self._readable([*map(operands.__getitem__, self.loose)])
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
