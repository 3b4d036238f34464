"""A program with all its sizes known: what there is to plan, and within what limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tnlang.errors import DataError, LimitError
from tnlang.ir import Network
from tnlang.memory import available_memory
from tnlang.planning.backend import Backend, numpy_backend
from tnlang.planning.budget import USUAL_CALLS
from tnlang.planning.contraction import lower
from tnlang.planning.plan import Plan
from tnlang.planning.planner import Request, fastest_plan, plan_within
from tnlang.planning.report import slicing_overhead
from tnlang.planning.tree import Order, order_from_path
from tnlang.progress import ProgressCallback
from tnlang.runtime.interpreter import Array
from tnlang.runtime.operands import ConstantStore, Operands

SURELY_AVAILABLE = 2**26  # bytes; below this, asking the system costs more than it tells
_FEW_CALLS = 10  # too few to repay the milliseconds that looking up the BLAS library takes
_STREAMED_PEAK = 2**28  # bytes
_MOST_AXES = 64


def default_limit() -> int:
    # Rounded, so that small changes in what is free do not change the plan.
    share = max(available_memory() * 2 // 3, 1)
    unit = 1 << max(share.bit_length() - 2, 0)
    return share - share % unit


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


class Job:
    def __init__(
        self,
        net: Network,
        arguments: Sequence[str],
        bound: Mapping[str, Array],
        options: Options,
        store: ConstantStore,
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
        has_inputs = bool(arguments or bound)  # a network of constants is usually run just once
        static = frozenset(self.operands.static if has_inputs else ())
        calls = options.effort
        if calls is None:
            calls = USUAL_CALLS if has_inputs else 1
        self.request = Request(
            self.lowered.contraction._replace(static=static),
            calls,
            options.seed,
            self._given_order(len(net.nodes)),
            numpy_backend() if calls > _FEW_CALLS else Backend(threads=2),
        )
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

    def plan(self, request: Request, itemsize: int, least_limit: int = 0) -> Plan:
        """A plan for this job's request, or one like it, with elements of this many bytes."""
        if (request, itemsize) not in self._plans:
            self._plans[request, itemsize] = self._fitted(request, itemsize, least_limit)
        return self._plans[request, itemsize]

    def _fitted(self, request: Request, itemsize: int, least_limit: int) -> Plan:
        whole = request.contraction
        if self.streamed:
            dynamic = whole._replace(static=frozenset())
            request = replace(request, contraction=dynamic, copied=request.copied | self.streamed)
            # Blocks are drawn anew in each call anyway, so small ones lose nothing if they suffice.
            with suppress(LimitError):
                modest = plan_within(request, min(self.memory_limit, _STREAMED_PEAK), itemsize)
                if slicing_overhead(modest) < 1.1:
                    return modest
        elif self.options.memory_limit is None and whole.size(whole.output) < SURELY_AVAILABLE:
            plan = fastest_plan(request)
            if plan.peak * itemsize < SURELY_AVAILABLE:
                return plan
        return plan_within(request, max(self.memory_limit, least_limit), itemsize)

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
            waiting = [t for t in waiting if t not in path[-1]] + [count + len(path) - 1]
        if len(waiting) > 1:
            raise DataError(f"order leaves {len(waiting)} tensors unmultiplied")
        return order_from_path([*path, [*waiting, *range(nodes, count)]], count)
