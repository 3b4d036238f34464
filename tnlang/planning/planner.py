"""Putting a plan together: orders, then layouts, then slices."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from tnlang.errors import LimitError
from tnlang.memory import format_bytes, format_count
from tnlang.planning import slicing
from tnlang.planning.backend import Backend
from tnlang.planning.contraction import Contraction
from tnlang.planning.costs import tree_time
from tnlang.planning.layout_search import search_layouts
from tnlang.planning.layouts import lay_out
from tnlang.planning.order import find_orders, planning_budget, refined_order
from tnlang.planning.plan import Plan
from tnlang.planning.reverse import reverse
from tnlang.planning.tree import Order, Tree, depth_first

MOST_SLICES = 2**22
_LAYOUT_SEARCH = 30e3  # nanoseconds of planning, per label of each product and unit of beam
_FEW_OPERANDS = 12
_HOPELESS_TIME = 1e15  # nanoseconds, or about 12 days
_ADAPTING_BUDGET = 1e9  # nanoseconds


@dataclass(frozen=True)
class Request:
    """Everything that a plan depends on."""

    contraction: Contraction
    calls: int  # how many calls the plan is expected to serve
    seed: int = 0
    order: Order | None = None
    backend: Backend = Backend()
    derivatives: tuple[int, ...] | None = None  # operands that a reverse pass is wanted for
    copied: frozenset[int] = frozenset()


def quick_plan(contraction: Contraction, calls: int) -> Plan:
    """A plan at the least cost in planning: networks of like sizes share one order."""
    rough = tuple([round(2 ** (round(2 * math.log2(size)) / 2)) for size in contraction.sizes])
    similar = Contraction(contraction.operands, contraction.output, rough)
    _, order = find_orders(similar, calls, 0)[0]
    return Plan(contraction, contraction, order, lay_out(Tree(contraction, order), broadcast=True))


@lru_cache(maxsize=64)
def fastest_plan(request: Request) -> Plan:
    """The best plan found, whatever memory it needs."""
    whole = request.contraction
    orders = _orders(request)
    budget = planning_budget(orders[0][0], request.calls)
    # How many searches with a beam of one the budget would pay for.
    searches = int(budget / 2 / _layout_search_time(whole, orders[0][1])) if budget > 1e6 else 0
    if orders[0][0] > _HOPELESS_TIME:
        searches = 0
    if searches < 4:
        return build_plan(request, orders[0][1], whole.sizes, beam=min(searches, 2))

    rivals = [order for time, order in orders if time <= 1.5 * orders[0][0]]
    options = [(order, whole.sizes) for order in rivals]
    if request.derivatives is None and not request.copied and request.backend.is_numpy:
        blockings = [(o, sizes) for o in rivals[:3] for sizes in slicing.cache_blockings(whole, o)]
        options[2:2] = blockings
    is_small = len(whole.operands) <= _FEW_OPERANDS
    beam = min(searches // 4, 8 if is_small else 2)
    plans = [build_plan(request, *option, beam) for option in options[: searches // (2 * beam)]]
    best = min(plans, key=lambda plan: plan.time)
    if not is_small and searches >= 16:
        plans = [best, build_plan(request, best.order, best.piece.sizes, beam=4)]
    return min(plans, key=lambda plan: plan.time)


def plan_within(request: Request, limit: int, itemsize: int) -> Plan:
    """A plan that holds at most `limit` bytes, in slices if need be."""
    whole = request.contraction
    _check_result_fits(whole.size(whole.output), limit, itemsize)
    plan = fastest_plan(request)
    if plan.peak * itemsize <= limit:
        return plan
    # Stored work on static operands is the first thing to give up.
    request = replace(request, contraction=whole._replace(static=frozenset()))
    # Slices could fill the limit to the brim, but BLAS and stored indices take a little too.
    room = limit // itemsize
    room -= (room - whole.size(whole.output)) // 32
    budget = planning_budget(plan.time, request.calls)
    orders = [order for _, order in _orders(request)[: 3 if budget > _ADAPTING_BUDGET / 10 else 1]]
    if plan.peak > limit * MOST_SLICES**2:  # not worth a try
        orders = []
    plans = [_sliced(request, order, room, adapt=False) for order in orders]
    if request.order is None and budget > _ADAPTING_BUDGET and plan.time < _HOPELESS_TIME:
        plans += [_sliced(request, order, room, adapt=True) for order in orders]
    if not any(plans):
        raise LimitError(
            f"the best order found needs {format_bytes(plan.peak * itemsize)} and "
            f"{format_count(plan.flops)} flops, and no {MOST_SLICES:,} slices or fewer bring that "
            f"under the memory limit of {format_bytes(limit)}"
        )
    best = min(filter(None, plans), key=lambda plan: plan.time)
    if budget > 4 * _layout_search_time(whole, best.order):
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


def _layout_search_time(contraction: Contraction, order: Order) -> float:
    products = Tree(contraction, order).labels[len(contraction.operands) :]
    return _LAYOUT_SEARCH * (4 + sum(len(labels) + 1 for labels in products))


def _orders(request: Request) -> tuple[tuple[float, Order], ...]:
    if request.order is None:
        return find_orders(request.contraction, request.calls, request.seed)
    return ((tree_time(Tree(request.contraction, request.order)), request.order),)


def _sliced(request: Request, order: Order, most_elements: int, adapt: bool) -> Plan | None:
    """Cut ever finer until the plan fits. With `adapt`, the order follows each cut."""
    whole = request.contraction
    sizes: tuple[int, ...] | None = whole.sizes
    while sizes is not None:
        if math.prod(-(-a // b) for a, b in zip(whole.sizes, sizes, strict=True)) > MOST_SLICES:
            break
        piece = whole.resized(sizes)
        if adapt:
            order = refined_order(piece, order, request.seed)
        tree = Tree(piece, order)
        if all(tree.size(product) <= most_elements for product, _, _ in tree.products()):
            plan = build_plan(request, order, sizes, beam=0)
            if plan.peak <= most_elements:
                return plan
        sizes = slicing.cut_finer(whole, tree)
    return None


def build_plan(request: Request, order: Order, sizes: tuple[int, ...], beam: int) -> Plan:
    whole, wanted = request.contraction, request.derivatives
    piece = whole if sizes == whole.sizes else whole.resized(sizes)
    tree = Tree(piece, depth_first(piece, order) if len(order) > 3 else order)
    if beam:
        steps = search_layouts(tree, beam, request.backend, reversible=wanted is not None)
    else:
        steps = lay_out(tree, broadcast=request.backend.is_numpy)
    backward = None if wanted is None else reverse(steps, wanted)
    return Plan(whole, piece, order, steps, backward, request.copied, request.backend)
