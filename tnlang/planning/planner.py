"""Putting a plan together: orders, then layouts, then slices."""

from __future__ import annotations

import gc
import math
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from operator import attrgetter

from tnlang.errors import LimitError
from tnlang.memory import format_bytes, format_count
from tnlang.planning import slicing
from tnlang.planning.backend_costs import BackendCosts
from tnlang.planning.budget import Meter, tuning_budget
from tnlang.planning.contraction import Contraction
from tnlang.planning.costs import LARGEST, tree_time
from tnlang.planning.layout_rules import lay_out
from tnlang.planning.layout_search import search_layouts
from tnlang.planning.orders.search import adapted, find_orders
from tnlang.planning.orders.trials import pass_work
from tnlang.planning.plan import Plan
from tnlang.planning.reverse import reverse
from tnlang.planning.tree import Order, Tree, depth_first

MOST_SLICES = 2**22
_LAYOUT_SEARCH = 30e3  # nanoseconds of planning, per label of each product and unit of beam
_FEW_OPERANDS = 12
_VERY_MANY_OPERANDS = 50_000
_HOPELESS_TIME = 1e15  # nanoseconds, or about 12 days
_EASY_BUDGET = 0.25e9  # nanoseconds of planning
_MOST_UNDERESTIMATE = 4  # of a plan's time, by that of its order
_SLOW_PASS = 20e6  # nanoseconds of planning

_time_of = attrgetter("time")


@dataclass(frozen=True)
class Request:
    """Everything that a plan depends on."""

    contraction: Contraction
    calls: int  # how many calls the plan is expected to serve
    seed: int = 0
    order: Order | None = None
    backend: BackendCosts = BackendCosts()
    derivatives: tuple[int, ...] | None = None  # operands that a reverse pass is wanted for
    copied: frozenset[int] = frozenset()


def quick_plan(contraction: Contraction, calls: int) -> Plan:
    """A plan at the least cost in planning."""
    order = quick_order(contraction, calls)
    return Plan(contraction, contraction, order, lay_out(Tree(contraction, order), broadcast=True))


def quick_order(contraction: Contraction, calls: int) -> Order:
    """Networks of like sizes share one order."""
    if len(contraction.operands) <= 2:
        return ((0, 1),)[: len(contraction.operands) - 1]
    rough = tuple(map(_roughly, contraction.sizes))
    return find_orders(Contraction(contraction.operands, contraction.output, rough), calls, 0)[0][1]


@lru_cache(maxsize=1024)
def _roughly(size: int) -> int:
    """The nearest power of the square root of two."""
    return round(2 ** (round(2 * math.log2(min(size, LARGEST))) / 2))


@lru_cache(maxsize=64)
def fastest_plan(request: Request) -> Plan:
    """The best plan found, whatever memory it needs."""
    if len(request.contraction.operands) < _VERY_MANY_OPERANDS or not gc.isenabled():
        return _fastest_plan(request)
    # Planning makes millions of sets and no garbage; scanning them would take 40% of its time.
    gc.disable()
    try:
        return _fastest_plan(request)
    finally:
        gc.enable()


def _fastest_plan(request: Request) -> Plan:
    whole = request.contraction
    orders = _orders(request)
    time, first = orders[0]
    quick = partial(build_plan, request, first, whole.sizes)
    most = tuning_budget(_MOST_UNDERESTIMATE * time, request.calls)
    if time > _HOPELESS_TIME or most < _LAYOUT_SEARCH * 6 * len(whole.operands):
        return quick(beam=0)
    tree = Tree(whole, first)
    work, searches = _layout_search_work(tree), _affordable_searches(tree, time, request.calls)
    if searches < 4:  # copies that an order's estimate leaves out may yet make a search pay
        plan = quick(beam=0)
        searches = _affordable_searches(tree, plan.time, request.calls)
        if searches < 4:
            return quick(beam=min(searches, 2)) if searches else plan

    is_small = len(whole.operands) <= _FEW_OPERANDS
    beam = min(searches // 4, 8 if is_small else 2)
    most_plans, meter = searches // (2 * beam), Meter("planning the layouts")

    def searched(order: Order, sizes: tuple[int, ...]) -> Plan:
        meter.spend(beam * work)
        return build_plan(request, order, sizes, beam)

    rivals = [order for rival, order in orders if rival <= 1.5 * time]
    plans = [searched(order, whole.sizes) for order in rivals[: max(2, most_plans // 2)]]
    if request.derivatives is None and not request.copied and request.backend.is_numpy:
        blockings = [
            (plan.order, sizes)
            for plan in sorted(plans, key=_time_of)
            for sizes in slicing.cache_blockings(whole, plan.order)
        ]
        plans += [searched(*option) for option in blockings[: most_plans - len(plans)]]
    if not is_small and searches >= 16:
        best = min(plans, key=_time_of)
        plans.append(build_plan(request, best.order, best.piece.sizes, beam=4))
    return min(plans, key=_time_of)


def plan_within(request: Request, limit: int, itemsize: int) -> Plan:
    """A plan that holds at most `limit` bytes, in slices if need be."""
    whole = request.contraction
    _check_result_fits(whole.size(whole.output), limit, itemsize)
    plan = fastest_plan(request)
    if plan.peak * itemsize <= limit:
        return plan
    orders = [order for _, order in _orders(request)[:3]]
    # Stored work on static operands is the first thing to give up.
    request = replace(request, contraction=whole._replace(static=frozenset()))
    # Slices could fill the limit to the brim, but BLAS and stored indices take a little too.
    room = limit // itemsize
    room -= (room - whole.size(whole.output)) // 32
    budget, meter = tuning_budget(plan.time, request.calls), Meter("planning the slices")
    excess = math.log2(plan.peak) - math.log2(room)
    plans = []
    if excess < 2 * math.log2(MOST_SLICES):  # or else not worth a try
        plans.append(_sliced(request, orders[0], room, meter))
        one_try = meter.spent
        for order in orders[1:]:
            if meter.spent + one_try < budget / 4:
                plans.append(_sliced(request, order, room, meter))
        most_cuts = min(2 * excess + 2, math.log2(MOST_SLICES))
        adapting = (budget * 3 / 4 - meter.spent) / most_cuts
        if request.order is None and adapting > one_try and plan.time < _HOPELESS_TIME:
            plans.append(_sliced(request, orders[0], room, meter, adapting))
    if not any(plans):
        raise LimitError(
            f"the best order found needs {format_bytes(plan.peak * itemsize)} and "
            f"{format_count(plan.flops)} flops, and no {MOST_SLICES:,} slices or fewer bring that "
            f"under the memory limit of {format_bytes(limit)}"
        )
    best = min(filter(None, plans), key=_time_of)
    if budget > 4 * _layout_search_work(Tree(best.piece, best.order)):
        tuned = build_plan(request, best.order, best.piece.sizes, beam=4)
        if tuned.peak <= room:
            return tuned
    return best


def _check_result_fits(elements: int, limit: int, itemsize: int) -> None:
    if elements * itemsize > limit:
        raise LimitError(
            f"the result alone needs {format_bytes(elements * itemsize)}, "
            f"but the memory limit is {format_bytes(limit)}"
        )


def _layout_search_work(tree: Tree) -> float:
    return _LAYOUT_SEARCH * (4 + len(tree.pairs) + tree.labels_held)


def _affordable_searches(tree: Tree, time: float, calls: int) -> int:
    """How many layout searches with a beam of one would pay."""
    budget = tuning_budget(time, calls) / 2
    if tree.stays_small():
        budget = min(budget, max(_EASY_BUDGET, time / 4))
    return int(budget / _layout_search_work(tree))


def _orders(request: Request) -> tuple[tuple[float, Order], ...]:
    if request.order is None:
        return find_orders(request.contraction, request.calls, request.seed)
    return ((tree_time(Tree(request.contraction, request.order)), request.order),)


def _sliced(
    request: Request, order: Order, room: int, meter: Meter, adapting: float = 0
) -> Plan | None:
    """Cut ever finer until the plan fits. With work for `adapting`, the order follows each cut."""
    whole = request.contraction
    tree = Tree(whole, order)
    work, cuts, cuts_to_wait = pass_work(tree), slicing.finer_cuts(whole, tree), 0.0
    meter.spend(2 * work)
    while cut := next(cuts, None):
        sizes, largest = cut
        meter.spend(work / 4)
        slices = math.prod([-(-a // b) for a, b in zip(whole.sizes, sizes, strict=True)])
        to_come = 0 if adapting else max(largest - math.log2(room), 0)
        if math.log2(slices) + to_come > math.log2(MOST_SLICES):
            break
        if adapting and sizes != whole.sizes:
            tree = adapted(whole.resized(sizes), order, adapting, request.seed, meter)
            order, cuts = tuple(tree.pairs), slicing.finer_cuts(whole, tree)
            _, largest = next(cuts)
        cuts_to_wait -= 1
        if cuts_to_wait < 1 and largest <= math.log2(room):
            plan = build_plan(request, order, sizes, beam=0)
            if plan.peak <= room:
                return plan
            # A cut at best halves the peak. Where plans are slow to build, it pays to cut too fine.
            meter.spend(5 * work)
            cuts_to_wait = max(math.log2(plan.peak) - math.log2(room), work / _SLOW_PASS)
    return None


def build_plan(request: Request, order: Order, sizes: tuple[int, ...], beam: int) -> Plan:
    whole, wanted = request.contraction, request.derivatives
    piece = whole if sizes == whole.sizes else whole.resized(sizes)
    tree = Tree(piece, order)
    if len(order) > 3 and (frugal := depth_first(tree)) != order:
        tree = Tree(piece, frugal)
    if beam:
        steps = search_layouts(tree, beam, request.backend, reversible=wanted is not None)
    else:
        steps = lay_out(tree, broadcast=request.backend.is_numpy)
    backward = None if wanted is None else reverse(steps, wanted)
    return Plan(whole, piece, order, steps, backward, request.copied, request.backend)
