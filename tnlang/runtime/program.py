"""The compiled program that users call."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from sys import modules
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

from tnlang.backends.base import Array
from tnlang.backends.libraries import dynamo_escape, is_foreign
from tnlang.checks import whole_number
from tnlang.errors import DataError, LimitError
from tnlang.ir import Network, bind_shapes
from tnlang.ir.shapes import unknown_dims
from tnlang.planning import report
from tnlang.planning.plan import Plan
from tnlang.progress import ProgressCallback
from tnlang.runtime.executable import Executable
from tnlang.runtime.executors import check_executor
from tnlang.runtime.gradients import Differentiator, Pullback
from tnlang.runtime.inputs import as_array, by_input_name, listed, to_network
from tnlang.runtime.operands import ConstantStore
from tnlang.runtime.signatures import (
    MOST_KEPT_BYTES,
    Matcher,
    forget_oldest,
    key_of,
    matcher,
    shape_of,
)
from tnlang.runtime.sized import Options, SizedNetwork

if TYPE_CHECKING:
    from tnlang.syntax import NetworkLike

Arrays = Mapping[str, Any]
Kind = TypeVar("Kind", Executable, Differentiator)

_KEPT_SIGNATURES = 8
_SHARED_PROGRAMS = 32
_CALLS_AT_EACH_SIZE = 500  # with open dims, each size is planned apart and serves fewer calls

_shared_programs: dict[Network, Program] = {}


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
    limit = memory_limit // 1 if isinstance(memory_limit, float) else memory_limit
    options = Options(
        None if memory_limit is None else whole_number("memory_limit", limit),
        None if effort is None else whole_number("effort", effort, least=0),
        None if order is None else _path(order),
        whole_number("seed", seed, least=0),
        executor,
        progress,
    )
    net = to_network(net)
    if effort is None and unknown_dims(net):
        options = replace(options, effort=_CALLS_AT_EACH_SIZE)
    program = Program(net, options)
    program.flops  # noqa: B018 (plans now, to refuse at once what cannot run)
    return program


def cached_program(net: Network) -> Program:
    """A program planned for few calls, and shared by all who ask for an equal network."""
    program = _shared_programs.get(net)
    if program is None:
        program = _shared_programs[net] = Program(net, Options(effort=2))
        forget_oldest(_shared_programs, _SHARED_PROGRAMS, MOST_KEPT_BYTES)
    return program


def _path(order: Iterable[Iterable[int]]) -> tuple[tuple[int, ...], ...]:
    try:
        return tuple(tuple(map(operator.index, step)) for step in order if not _is_header(step))
    except TypeError:
        raise DataError("order must be a list of pairs of positions, as an einsum path") from None


def _is_header(step: Any) -> bool:
    return isinstance(step, str) and step == "einsum_path"  # as NumPy's paths begin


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
        self._store: ConstantStore = WeakValueDictionary() if store is None else store
        self._names = [name for name in network.inputs if name not in self._bound]
        self._compiled: dict[tuple[Any, ...], Any] = {}  # by kind and signature, the newest last
        # For each kind, what served the last call, and once it has served two, a test for more.
        self._latest: dict[type, tuple[Any, Matcher | None]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.network, self._options, self._bound)

    def __call__(self, arrays: Arrays | None = None, /, **named: Any) -> Array:
        if "torch._dynamo" in modules and (escape := dynamo_escape()):
            return escape(self.__call__)(arrays, **named)
        executable, given = self._prepare(Executable, arrays, named)
        return executable.value(given)

    def scaled(self, arrays: Arrays | None = None, /, **named: Any) -> tuple[Array, int]:
        """The value as `mantissa * 10**exponent`, whether or not floats can hold it."""
        executable, given = self._prepare(Executable, arrays, named)
        return executable.scaled(given)

    def log(self, arrays: Arrays | None = None, /, **named: Any) -> tuple[Array, Array]:
        """Each entry's sign and the natural logarithm of its size, as `numpy.linalg.slogdet`."""
        if "torch._dynamo" in modules and (escape := dynamo_escape()):
            return escape(self.log)(arrays, **named)
        executable, given = self._prepare(Executable, arrays, named)
        return executable.log(given)

    def vjp(self, arrays: Arrays | None = None, /, **named: Any) -> tuple[Array, Pullback]:
        """The value, and a function from a cotangent to the gradient for each input."""
        differentiator, given = self._prepare(Differentiator, arrays, named)
        return differentiator.vjp(given)

    def log_vjp(self, arrays: Arrays | None = None, /, **named: Any) -> tuple[Array, Pullback]:
        """The logarithms that `log` gives, and a function from their cotangent to the gradients."""
        differentiator, given = self._prepare(Differentiator, arrays, named)
        return differentiator.log_vjp(given)

    def bind(self, arrays: Arrays | None = None, /, **named: Any) -> Program:
        """A program with copies of these inputs fixed, and the work on them done once."""
        given = by_input_name(self.network, dict.fromkeys(self._names), arrays, named)
        given = {name: as_array(name, value) for name, value in given.items()}
        net = bind_shapes(self.network, {name: array.shape for name, array in given.items()})
        copies = {name: a + 0 if is_foreign(a) else a.copy() for name, a in given.items()}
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
        return self._plan.slicing_overhead if self._plan else None

    @property
    def kept_bytes(self) -> int:
        """The buffers that it holds between calls."""
        return sum([compiled.kept_bytes for compiled in list(self._compiled.values())])

    def index_sets(self) -> list[tuple[str, ...]]:
        """For each product that a call makes, the indices that it loops over."""
        if self._plan is None:
            raise DataError(
                f"there is no plan until {listed(unknown_dims(self.network))} has a value"
            )
        names = self._own_sizes.lowered.index_names
        return [tuple([names[label] for label in sorted(labels)]) for labels in self._plan.products]

    def __str__(self) -> str:
        if self._plan is None:
            return f"planned at each call, when {listed(unknown_dims(self.network))} has a value"
        return report.describe(self._plan, self._own_sizes.lowered)

    def __repr__(self) -> str:
        return f"<Program from {listed(self._names) or 'no inputs'} to {self.network.shape}>"

    @cached_property
    def _plan(self) -> Plan | None:
        """The plan for float64, or for float32 if only that fits. None while a size is open."""
        if unknown_dims(self.network):
            return None
        sized = self._own_sizes
        try:
            return sized.plan(sized.request(), 8)
        except LimitError:
            if self._names:
                with suppress(LimitError):
                    return sized.plan(sized.request(), 4)
            raise

    def _prepare(
        self, kind: type[Kind], arrays: Arrays | None, named: Arrays
    ) -> tuple[Kind, Sequence[Array]]:
        """Find what runs a call. A call like the last one needs no other checks."""
        latest = None
        try:
            latest, match = self._latest[kind]
            if match and not (named and arrays is not None):
                given = match(named if arrays is None else arrays)
                if given is not None:
                    return latest, given
        except (KeyError, TypeError, IndexError):
            pass
        by_name = by_input_name(self.network, dict.fromkeys(self._names), arrays, named)
        if missing := [name for name in self._names if name not in by_name]:
            raise DataError(f"no array is given for {listed(missing)}")
        given = [as_array(name, by_name[name]) for name in self._names]
        found = self.compiled_for(kind, given)
        if found is not latest:
            self._latest[kind] = found, None
        elif match is None:  # a single call does not repay making it
            self._latest[kind] = found, matcher(self._names, given)
        return found, given

    def compiled_for(self, kind: type[Kind], given: Sequence[Array]) -> Kind:
        key = kind, key_of(given)
        found = self._compiled.pop(key, None) or kind(self._sized_for(given), given)
        self._compiled[key] = found
        most_bytes = min(self._options.memory_limit or MOST_KEPT_BYTES, MOST_KEPT_BYTES)
        forget_oldest(self._compiled, _KEPT_SIGNATURES, most_bytes)
        return found

    def _sized_for(self, given: Sequence[Array]) -> SizedNetwork:
        net = bind_shapes(self.network, dict(zip(self._names, map(shape_of, given), strict=True)))
        if unknown := unknown_dims(net):
            raise DataError(f"no array gives a size to {listed(unknown)}; set it in the spec")
        return self._own_sizes if net is self.network else self._sized(net)

    @cached_property
    def _own_sizes(self) -> SizedNetwork:
        return self._sized(self.network)

    def _sized(self, net: Network) -> SizedNetwork:
        free = [name for name, size in self.network.extents.items() if size is None]
        batch = free[0] if len(free) == 1 else None
        return SizedNetwork(net, self._names, self._bound, self._options, self._store, batch)
