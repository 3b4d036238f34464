"""A network with all its sizes known: its operands, and plans for them within the memory limit."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tnlang.backends.base import Array
from tnlang.backends.libraries import NUMPY, Library
from tnlang.errors import DataError, LimitError
from tnlang.ir import Network
from tnlang.memory import SURELY_AVAILABLE, default_limit, format_bytes
from tnlang.planning.budget import USUAL_CALLS, reporting_to
from tnlang.planning.contraction import lower
from tnlang.planning.plan import Plan
from tnlang.planning.planner import Request, fastest_plan, plan_within
from tnlang.planning.slicing import chunk_size
from tnlang.planning.tree import Order, order_from_path
from tnlang.progress import ProgressCallback
from tnlang.runtime.operands import ConstantStore, Operands

_STREAMED_PEAK = 2**28  # bytes
_NEVER_REFUSED = 2**20  # bytes; less is not worth failing a call for
_MOST_AXES = 64
_BATCH_STEP = 4  # batches within half this factor of one of its powers share a plan


@dataclass(frozen=True)
class Options:
    memory_limit: int | None = None
    effort: int | None = None
    order: tuple[tuple[int, ...], ...] | None = None
    seed: int = 0
    executor: Any = None
    progress: ProgressCallback | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # An executor and a callback belong to the process that made them.
        return Options, (self.memory_limit, self.effort, self.order, self.seed)


class SizedNetwork:
    """`batch` names the one index, if there is one, whose size differs from call to call."""

    def __init__(
        self,
        net: Network,
        arguments: Sequence[str],
        bound: Mapping[str, Array],
        options: Options,
        store: ConstantStore,
        batch: str | None = None,
    ) -> None:
        self.shape, self.options = net.shape, options
        if len(self.shape) > _MOST_AXES:
            raise LimitError(
                f"the result has {len(self.shape)} axes, but arrays have at most {_MOST_AXES}; "
                "fuse some in `output`"
            )
        # A given order numbers the nodes as written, so they must all stay.
        self.lowered = lower(net, keep_nodes=options.order is not None)
        self.operands = Operands(self.lowered, arguments, bound, store)
        names = self.lowered.index_names
        self.batch = names.index(batch) if batch in names else None
        self._has_inputs = bool(arguments or bound)  # a network of constants usually runs once
        self._order = self._given_order(len(net.nodes))
        self._plans: dict[tuple[Any, ...], Plan] = {}

    @cached_property
    def memory_limit(self) -> int:
        return self.options.memory_limit or default_limit()

    @cached_property
    def streamed(self) -> frozenset[int]:
        """The random operands that are drawn anew, a block at a time, in each call."""
        if self.options.memory_limit is None and self.operands.constant_bytes() < SURELY_AVAILABLE:
            return frozenset()
        return self.operands.too_large_to_hold(self.memory_limit)

    def request(self, library: Library = NUMPY, dtype: str = "float64") -> Request:
        calls = self.options.effort
        if calls is None:
            calls = USUAL_CALLS if self._has_inputs else 1
        # No work is stored as another library's arrays: any done while it traces would go stale.
        static = frozenset(self.operands.static if self._has_inputs and library is NUMPY else ())
        contraction = self.lowered.contraction._replace(static=static)
        return Request(
            contraction, calls, self.options.seed, self._order, library.costs(dtype, calls)
        )

    def plan(self, request: Request, itemsize: int) -> Plan:
        """A plan for a request of this network's, with elements of this many bytes."""
        if (request, itemsize) not in self._plans:
            with reporting_to(self.options.progress):
                self._plans[request, itemsize] = self._fitted(request, itemsize)
        return self._plans[request, itemsize]

    def plan_for_call(self, request: Request, itemsize: int) -> Plan:
        """The same, where the program was accepted, and a call turns out to need more memory."""
        try:
            return self.plan(request, itemsize)
        except LimitError:
            if self.memory_limit < _NEVER_REFUSED:
                with suppress(LimitError):
                    return self._within(request, _NEVER_REFUSED, itemsize)
            raise

    def _fitted(self, request: Request, itemsize: int) -> Plan:
        whole, gradients = request.contraction, itemsize * self._gradient_size(request)
        if self.streamed:
            # Blocks are drawn anew in each call anyway, so small ones lose nothing if they suffice.
            with suppress(LimitError):
                limit = min(self.memory_limit, _STREAMED_PEAK + 2 * gradients)
                modest = self._within(request, limit, itemsize)
                if modest.slicing_overhead < 1.1:
                    return modest
        elif whole.size(whole.output) < SURELY_AVAILABLE:
            plan = fastest_plan(request) if self.batch is None else self._shared_plan(request)
            needed = plan.peak * itemsize + gradients
            is_small = self.options.memory_limit is None and needed < SURELY_AVAILABLE
            if is_small or needed <= self.memory_limit:
                return plan
        return self._within(request, self.memory_limit, itemsize)

    def _within(self, request: Request, limit: int, itemsize: int) -> Plan:
        if self.streamed:
            dynamic = request.contraction._replace(static=frozenset())
            request = replace(request, contraction=dynamic, copied=request.copied | self.streamed)
        if not (gradients := itemsize * self._gradient_size(request)):
            return plan_within(request, limit, itemsize)
        # Slices sum their gradients a task at a time, and then add those to the totals.
        for held in (gradients, 2 * gradients):
            share = f"the gradients take {format_bytes(held)} of the {format_bytes(limit)} allowed"
            if held >= limit:
                raise LimitError(f"{share} by the memory limit")
            try:
                plan = plan_within(request, limit - held, itemsize)
            except LimitError as error:
                raise LimitError(f"{error}, as {share}") from None
            if plan.slices == 1 and not self.streamed:
                break
        return plan

    def _gradient_size(self, request: Request) -> int:
        """The elements of all the gradients, and of a tied input's next term."""
        whole, slots = request.contraction, request.derivatives or ()
        uses = Counter(
            [(self.operands.argument_of[n], whole.size(whole.operands[n])) for n in slots]
        )
        tied = [size for (_, size), count in uses.items() if count > 1]
        return sum([size for _, size in uses]) + max(tied, default=0)

    def _shared_plan(self, request: Request) -> Plan:
        """The plan for a batch of about this size, whose steps serve as they are."""
        whole, label = request.contraction, self.batch
        assert label is not None
        size, sizes = whole.sizes[label], list(whole.sizes)
        sizes[label] = rough = _BATCH_STEP ** max(1, round(math.log(size, _BATCH_STEP)))
        plan = fastest_plan(replace(request, contraction=whole._replace(sizes=tuple(sizes))))
        sizes = list(plan.piece.sizes)
        if (chunk := sizes[label]) > 1:
            sizes[label] = size if chunk == rough else max(chunk_size(size, chunk), 2)
        return replace(plan, whole=whole, piece=whole.resized(tuple(sizes)))

    def _given_order(self, nodes: int) -> Order | None:
        """The caller's path, in which each step removes its tensors and appends their product."""
        if self.options.order is None:
            return None
        count = len(self.lowered.sources)
        waiting, path = list(range(nodes)), []
        for step in self.options.order:
            if (
                not step
                or len(set(step)) < len(step)
                or not 0 <= min(step) <= max(step) < len(waiting)
            ):
                raise DataError(f"order: {step} does not pick from the {len(waiting)} tensors left")
            path.append([waiting[position] for position in step])
            for position in sorted(step, reverse=True):
                del waiting[position]
            waiting.append(count + len(path) - 1)
        if len(waiting) > 1:
            raise DataError(f"order leaves {len(waiting)} tensors unmultiplied")
        return order_from_path([*path, [*waiting, *range(nodes, count)]], count)
