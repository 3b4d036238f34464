"""The compiled program that users call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from tnlang.errors import DataError, LimitError
from tnlang.ir import Network, bind_shapes
from tnlang.ir.shapes import unknown_dims
from tnlang.planning import report
from tnlang.planning.plan import Plan
from tnlang.planning.tree import Tree
from tnlang.progress import ProgressCallback
from tnlang.runtime.executable import NumpyExecutable
from tnlang.runtime.executors import check_executor
from tnlang.runtime.foreign import ForeignExecutable
from tnlang.runtime.gradients import Pullback
from tnlang.runtime.inputs import (
    as_array,
    by_input_name,
    is_foreign,
    listed,
    namespace_of,
    to_network,
    working_dtype,
)
from tnlang.runtime.interpreter import Array
from tnlang.runtime.job import Job, Options
from tnlang.runtime.operands import ConstantStore
from tnlang.runtime.variants import Variant, signature_of

if TYPE_CHECKING:
    from tnlang.syntax import NetworkLike

Arrays = Mapping[str, Any]

_KEPT_VARIANTS = 8


def compile(
    net: NetworkLike,
    *,
    memory_limit: float | None = None,
    effort: int | None = None,
    order: Iterable[Iterable[int]] | None = None,
    executor: Any = None,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> Program:
    """Plan a network's contraction, and return a function from its inputs to its value.

    `memory_limit` is in bytes; a plan that needs more is sliced, and `executor` shares the slices
    out. `effort` is the number of calls over which planning should pay for itself. `order` fixes
    the order instead, as an einsum path over the nodes.
    """
    check_executor(executor)
    options = Options(
        None if memory_limit is None else _whole("memory_limit", memory_limit, least=1),
        None if effort is None else _whole("effort", effort, least=0),
        None if order is None else _path(order),
        _whole("seed", seed, least=0),
        executor,
        progress,
    )
    program = Program(to_network(net), options)
    program.refuse_if_too_large()
    return program


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Real) or not least <= float(value) < float("inf"):
        raise DataError(f"{name} must be a number of at least {least}, not {value!r}")
    return int(value)  # type: ignore[call-overload]


def _path(order: Iterable[Iterable[int]]) -> tuple[tuple[int, ...], ...]:
    try:
        return tuple(tuple(map(operator.index, step)) for step in order)
    except TypeError:
        raise DataError("order must be a list of pairs of positions, as an einsum path") from None


class Program:
    """A compiled network. Call it with a mapping from input names to arrays, or with keywords."""

    def __init__(
        self,
        network: Network,
        options: Options = Options(),
        bound: Mapping[str, Array] | None = None,
        store: ConstantStore | None = None,
    ) -> None:
        self.network, self._options = network, options
        self._bound = dict(bound or {})
        self._store = {} if store is None else store
        self._names = [name for name in network.inputs if name not in self._bound]
        self._pick = operator.itemgetter(*self._names) if len(self._names) > 1 else None
        self._variants: dict[tuple[Any, ...], Variant] = {}
        self._jobs: dict[tuple[Any, ...], Job] = {}
        self._latest: Variant | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.network, self._options, self._bound)

    def __call__(self, arrays: Arrays | None = None, /, **named: Any) -> Array:
        variant, given = self._prepare(arrays, named)
        return variant.run(given)

    def scaled(self, arrays: Arrays | None = None, /, **named: Any) -> tuple[Array, int]:
        """The value as `mantissa * 10**exponent`, whether or not floats can hold it."""
        variant, given = self._prepare(arrays, named)
        return variant.executable.scaled(variant.converted(given))

    def vjp(self, arrays: Arrays | None = None, /, **named: Any) -> tuple[Array, Pullback]:
        """The value, and a function from a cotangent to the gradient for each input."""
        variant, given = self._prepare(arrays, named)
        return variant.differentiator(given, variant.converted(given))

    def bind(self, arrays: Arrays | None = None, /, **named: Any) -> Program:
        """A program with copies of these inputs fixed, and the work on them done once."""
        given = by_input_name(self.network, dict.fromkeys(self._names), arrays, named)
        given = {name: as_array(name, value) for name, value in given.items()}
        net = bind_shapes(self.network, {name: array.shape for name, array in given.items()})
        copies = {name: a * 1 if is_foreign(a) else a.copy() for name, a in given.items()}
        return Program(net, self._options, self._bound | copies, self._store)

    @property
    def flops(self) -> int | None:
        """Multiply-adds in one call."""
        return self._plan.flops if self._plan else None

    @property
    def peak_bytes(self) -> int | None:
        """The most memory that a float64 call holds: intermediates and result, but not inputs."""
        return 8 * self._plan.peak if self._plan else None

    @property
    def slices(self) -> int | None:
        return self._plan.slices if self._plan else None

    @property
    def slicing_overhead(self) -> float | None:
        """The flops over those of the same order unsliced."""
        return report.slicing_overhead(self._plan) if self._plan else None

    def index_sets(self) -> list[tuple[str, ...]]:
        """For each product that a call makes, the indices that it loops over."""
        if self._plan is None:
            raise DataError(
                f"there is no plan until {listed(unknown_dims(self.network))} has a value"
            )
        names = self._job(self.network).lowered.index_names
        tree = Tree(self._plan.whole, self._plan.order)
        return [
            tuple(names[label] for label in sorted(tree.labels[left] | tree.labels[right]))
            for product, (left, right), _ in tree.products()
            if not tree.static[product]
        ]

    def __str__(self) -> str:
        if self._plan is None:
            return f"planned at each call, when {listed(unknown_dims(self.network))} has a value"
        return report.describe(self._plan, self._job(self.network).lowered)

    def __repr__(self) -> str:
        return f"<Program from {listed(self._names) or 'no inputs'} to {self.network.shape}>"

    def refuse_if_too_large(self) -> None:
        try:
            self._plan  # noqa: B018
        except LimitError as refusal:
            try:  # a call in single precision may still fit
                if not self._names:
                    raise
                self._job(self.network).plan(4)
            except LimitError:
                raise refusal from None

    @cached_property
    def _plan(self) -> Plan | None:
        return None if unknown_dims(self.network) else self._job(self.network).plan(8)

    def _prepare(self, arrays: Arrays | None, named: Arrays) -> tuple[Variant, Sequence[Array]]:
        """Find the variant for a call. A call like the last one needs no other checks."""
        latest, source = self._latest, named if arrays is None else arrays
        try:
            if latest and len(source) == len(self._names) and (source is named or not named):
                given = self._pick(source) if self._pick else [source[n] for n in self._names]
                if latest.matches and latest.matches(given):
                    return latest, given
        except (KeyError, AttributeError, TypeError, IndexError):
            pass
        by_name = by_input_name(self.network, dict.fromkeys(self._names), arrays, named)
        if missing := [name for name in self._names if name not in by_name]:
            raise DataError(f"no array is given for {listed(missing)}")
        given = [as_array(name, by_name[name]) for name in self._names]
        self._latest = variant = self.variant_for(given)
        if variant is latest:
            variant.expect_again(given)
        return variant, given

    def variant_for(self, given: Sequence[Array]) -> Variant:
        devices = [getattr(array, "device", None) for array in given]
        key = (*map(signature_of, given), *devices)
        return _remembered(self._variants, key, lambda: self._new_variant(given))

    def _new_variant(self, given: Sequence[Array]) -> Variant:
        shapes = {name: tuple(array.shape) for name, array in zip(self._names, given, strict=True)}
        net = bind_shapes(self.network, shapes)
        if unknown := unknown_dims(net):
            raise DataError(f"no array gives a size to {listed(unknown)}; set it in the spec")
        job, arrays = self._job(net), [*given, *self._bound.values()]
        dtype = working_dtype([array.dtype for array in arrays], job.operands.has_complex_constants)
        xp = namespace_of(*arrays)
        if xp is np:
            return Variant(NumpyExecutable(job, np.dtype(dtype)), given)
        device = getattr(next(filter(is_foreign, arrays)), "device", None)
        return Variant(ForeignExecutable(job, xp, dtype, device), given)

    def _job(self, net: Network) -> Job:
        return _remembered(
            self._jobs,
            tuple(net.size_values.values()),
            lambda: Job(net, self._names, self._bound, self._options, self._store),
        )


def _remembered(cache: dict[Any, Any], key: Any, make: Callable[[], Any]) -> Any:
    """Look up or make a value, and forget the least recently used beyond a few."""
    value = cache.pop(key, None) or make()
    cache[key] = value
    for old in list(cache)[:-_KEPT_VARIANTS]:
        cache.pop(old, None)
    return value
