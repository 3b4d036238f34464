"""Finding good orders: heuristics propose them, annealing improves them, the time model ranks them.

The search goes on while it costs less than the calls that it will serve.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from itertools import cycle, islice
from typing import Any

from tnlang.errors import LimitError
from tnlang.planning.budget import USUAL_CALLS, Meter, planning_budget, tuning_budget
from tnlang.planning.contraction import Contraction, Layout
from tnlang.planning.costs import DOT_CALL, tree_time
from tnlang.planning.orders.annealing import anneal
from tnlang.planning.orders.elimination import eliminate
from tnlang.planning.orders.exhaustive import best_orders, exhaustive_work
from tnlang.planning.orders.greedy import greedy, sweep
from tnlang.planning.orders.trials import GaveUp, Trial, pass_work
from tnlang.planning.tree import Order, Tree

_ONE_PASS = 10e3  # work for each operand
_ELIMINATION = 30e3  # and for each label

_FEW_OPERANDS = 5  # an exhaustive search costs no more than two passes
_MOST_FOR_EXHAUSTIVE = 11
_FEW_LABELS = 200  # of all the operands; an exhaustive search slows down with more
_RIVALS = 6
# What a written element costs in multiply-adds. It varies, so several values give rival orders.
_WRITE_COSTS = (16, 2, 64, 256)
_HOPELESS_GROWTH = 96  # labels beyond those of any operand; no search or slicing makes up for them
_ABSURD_TIME = 1e40  # nor for this
_FEWEST_CALLS = 0.01  # even the quickest planning passes over a ruinous order
_LEAST_STEP_TIME = 1.5 * DOT_CALL  # no order improves much on steps as quick as this
_SHARE_FOR_STARTS = 0.25
_PATIENCE = 5  # tries in a row that gain nothing
_IMPORTING = 0.2e9  # the work of importing cotengra and SciPy's graphs


def find_orders(contraction: Contraction, calls: int, seed: int) -> tuple[tuple[float, Order], ...]:
    """The best few orders for `calls` calls, with their estimated times, the quickest first."""
    if orders := _search(contraction, calls, seed):
        return orders
    raise LimitError(
        "the network is too tangled to contract: every order tried would need far too many flops, "
        "or too long to plan"
    )


@lru_cache(maxsize=8192)  # a failure is kept too, as it takes the longest
def _search(contraction: Contraction, calls: int, seed: int) -> tuple[tuple[float, Order], ...]:
    # However large the network, there is time for one pass over it.
    operands = contraction.operands
    one_pass = 0.75 * _ONE_PASS * (len(operands) + sum(map(len, operands)))
    most_work = max(planning_budget(math.inf, max(calls, 1)), one_pass)
    search = _Search(contraction, calls, seed, Meter("planning the order"), most_work)
    if not search.start():
        return ()
    search.regroup()
    search.improve()
    ranked = sorted(search.times, key=search.times.__getitem__)
    # A sweep from the first operand reads row-major arrays as they lie, which only layouts reveal.
    ranked[1:] = sorted(ranked[1:], key=lambda order: order != search.first_sweep)
    return tuple([(search.times[order], order) for order in ranked[:_RIVALS]])


def adapted(piece: Contraction, order: Order, work: float, seed: int, meter: Meter) -> Tree:
    """The tree of an order, improved in about so much work for sizes that have changed."""
    search = _Search(piece, USUAL_CALLS, seed, meter, meter.spent + 2 * work)
    search.offer(Tree(piece, order))
    search.attempt(0, anneal, search.best, work, search.rng)
    return search.best


class _Search:
    def __init__(
        self, contraction: Contraction, calls: float, seed: int, meter: Meter, most_work: float
    ) -> None:
        self.contraction, self.seed, self.meter = contraction, seed, meter
        self.calls = max(calls, _FEWEST_CALLS)
        self.count = len(contraction.operands)
        widest = max(map(len, (*contraction.operands, contraction.output)))
        self.most_labels = widest + _HOPELESS_GROWTH
        # Readings of the meter: at the start, at the latest, and at what the best order is worth.
        self.first_reading, self.most_work, self.budget = meter.spent, most_work, most_work
        self.times: dict[Order, float] = {}
        self.first_sweep: Order | None = None
        self.best: Tree
        self.time = math.inf

    @cached_property
    def rng(self) -> random.Random:
        return random.Random(self.seed)

    def start(self) -> bool:
        """Whether methods that take one pass find an order."""
        if self.count <= 2:
            self.offer(Tree(self.contraction, [(0, 1)][: self.count - 1]))
            return True
        one_pass = _ONE_PASS * self.count
        if self.count <= _FEW_OPERANDS:
            self.search_exhaustively(_WRITE_COSTS[0])
        else:
            self.attempt(0, greedy)
        self.first_sweep = self.attempt(one_pass, sweep, 0)
        self.attempt(one_pass, greedy, True)
        self.attempt(one_pass, sweep, self.count - 1)
        if not self.times:
            self.attempt(0, eliminate, self.rng)
        return bool(self.times)

    def regroup(self) -> None:
        """Try orders that make one tensor of a group of operands, for reasons that flops miss."""
        operands, output, _, static = self.contraction
        size, work = self.contraction.size, 2 * _ONE_PASS * self.count
        if self.count <= 2 or not self.can_afford(work):
            return
        if 1 < len(static) < self.count:  # their product is made only once
            edge = self.boundary(sorted(static))
            if len(edge) <= self.most_labels and size(edge) < 10 * self.time:
                self.attempt(work, self.by_groups, [sorted(static)])
        if len(output) > 1 and size(output) > self.time / 4:
            # A last product that joins the output's first half to its second needs no copy.
            middle = min(range(1, len(output)), key=lambda n: size(output[:n]) + size(output[n:]))
            is_early = list(map(set(output[middle:]).isdisjoint, operands))
            halves = [[n for n in range(self.count) if is_early[n] == x] for x in (True, False)]
            if halves[0]:
                self.attempt(work, self.by_groups, halves)

    def improve(self) -> None:
        if self.count <= 2:
            return
        is_small = (
            self.count <= _MOST_FOR_EXHAUSTIVE
            and sum(map(len, self.contraction.operands)) <= _FEW_LABELS
        )
        if is_small and self.can_afford(exhaustive_work(self.count)):
            for write_cost in _WRITE_COSTS[self.count <= _FEW_OPERANDS :]:
                if self.can_afford(exhaustive_work(self.count)):
                    self.search_exhaustively(write_cost)
        elif self.count > _FEW_OPERANDS and self.time > _LEAST_STEP_TIME * self.count:
            self.try_other_starts()
            self.anneal_in_rounds()

    def search_exhaustively(self, write_cost: int) -> None:
        self.meter.spend(exhaustive_work(self.count))
        for order in islice(best_orders(Tree(self.contraction), write_cost), _RIVALS):
            self.offer(tree := Tree(self.contraction, order))
            self.meter.spend(pass_work(tree))
            if not self.can_afford(self.meter.spent):
                return

    def try_other_starts(self) -> None:
        """Take turns among the methods that draw at random, for a share of the budget."""
        work = _ONE_PASS * self.count / 2 + _ELIMINATION * len(self.contraction.sizes)
        self.attempt(work, eliminate, self.rng)
        if self.best.stays_small() or self.time > _ABSURD_TIME or self.share() < _IMPORTING:
            return
        from tnlang.planning.orders.dissection import dissect
        from tnlang.planning.orders.random_greedy import random_greedy

        stale = 0
        by_cotengra = partial(random_greedy, most_flops=16 * sum(self.best.flops))
        methods: list[Callable[[Trial, random.Random], None]] = [dissect, by_cotengra, eliminate]
        for method in cycle(methods):
            if stale >= _PATIENCE or self.share() < work:
                return
            before = self.time
            self.attempt(work, method, self.rng)
            stale = 0 if self.time < before else stale + 1

    def share(self) -> float:
        """What is left of the work for starts."""
        share = _SHARE_FOR_STARTS * tuning_budget(self.time, self.calls)
        return self.first_reading + share - self.meter.spent

    def anneal_in_rounds(self) -> None:
        """Anneal the best tree, three times as long in each round, until that stops paying."""
        least = work = _ONE_PASS * self.count
        if self.time > _ABSURD_TIME or not self.can_afford(2 * least):
            return
        stale, is_last = 0, False
        first_time, first_flops = self.time, sum(self.best.flops)
        while not is_last and stale < (1 if self.best.stays_small() else _PATIENCE):
            # Each round must pay for itself alone: earlier work was spent on slower orders.
            end = self.first_reading + planning_budget(self.time, max(self.calls, USUAL_CALLS))
            left = min(end, self.most_work - 2 * pass_work(self.best)) - self.meter.spent
            most = min(planning_budget(self.time, self.calls), 0.98 * left)
            if most < least:
                return
            before, is_last = self.time, most < 2 * work
            self.attempt(0, anneal, self.best, most if is_last else work, self.rng)
            stale = stale + 1 if self.time > 0.99 * before else 0
            work *= 3
            left_of_first = min(self.time / first_time, sum(self.best.flops) / first_flops)
            # Hard networks gain at once, and only many calls repay the little that others gain.
            if work > 10 * least and left_of_first > 0.75 and self.calls < USUAL_CALLS:
                return

    def can_afford(self, work: float) -> bool:
        return self.meter.spent + work <= self.budget

    def attempt(self, work: float, method: Callable[..., None], *options: Any) -> Order | None:
        """Offer a method's order if its likely work is affordable. A long overrun stops it."""
        if work and not self.can_afford(work):
            return None
        most_work = max(self.budget, self.meter.spent + 3 * work) if work else self.most_work
        trial = Trial(self.contraction, self.meter, most_work, self.most_labels)
        try:
            method(trial, *options)
        except (GaveUp, LimitError):
            return None
        return self.offer(trial)

    def offer(self, tree: Tree) -> Order:
        order = tuple(tree.pairs)
        if order not in self.times:
            self.times[order] = time = tree_time(tree)
            if time < self.time:
                self.best, self.time = tree, time
                worth = planning_budget(time, self.calls)
                self.budget = min(self.first_reading + worth, self.most_work)
        return order

    def boundary(self, group: list[int]) -> Layout:
        operands, output, _, _ = self.contraction
        members = set(group)
        outside = set(output).union(*[x for n, x in enumerate(operands) if n not in members])
        return tuple(sorted({label for n in group for label in operands[n] if label in outside}))

    def by_groups(self, tree: Trial, groups: list[list[int]]) -> None:
        """Make one tensor of each group, then multiply all that is left."""

        def multiply(tensors: list[int], output: Layout) -> int:
            operands = tuple([tuple(sorted(tree.labels[tensor])) for tensor in tensors])
            part = Contraction(operands, output, self.contraction.sizes)
            most_work = (self.meter.spent + self.most_work) / 2
            search = _Search(part, min(self.calls, 10), self.seed, self.meter, most_work)
            if not search.start():
                raise GaveUp
            search.improve()
            tensors = list(tensors)
            for left, right in search.best.pairs:
                tensors.append(tree.multiply(tensors[left], tensors[right]))
            return tensors[-1]

        rest = sorted(set(range(self.count)).difference(*groups))
        products = [multiply(group, self.boundary(group)) for group in groups]
        multiply(rest + products, self.contraction.output)
