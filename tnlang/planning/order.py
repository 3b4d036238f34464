"""Finding good orders: cotengra and two heuristics propose them, and the time model ranks them.

The search goes on while it costs less than the calls it will serve. Its cost is estimated from the
trials made, never read from a clock, so one seed gives one order.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

from tnlang.planning import heuristics
from tnlang.planning.contraction import Contraction, Layout
from tnlang.planning.costs import LARGEST, tree_time
from tnlang.planning.tree import Order, Tree

# Nanoseconds of planning, per operand.
_GREEDY_TRIAL = 15e3
_ELIMINATION_TRIAL = 80e3
_ANNEALING_SWEEP = 8e3
_RECONFIGURATION = 1e6  # per subtree

_MOST_TRIALS_IN_A_ROUND = 64
_MOST_FOR_OPTIMAL = 10
_MOST_FOR_REFINING = 1500  # cotengra's trees recurse, and take quadratic memory
_ABSURD_TIME = 1e50  # no search will bring this within reach
_USUAL_BUDGET = 2e9
_LARGEST_BUDGET = 20e9
USUAL_CALLS = 20_000


def planning_budget(time: float, calls: int) -> float:
    """The nanoseconds worth spending on a plan whose calls take `time` each."""
    patience = max(1, calls / USUAL_CALLS)
    return min(calls * time / 2, patience * min(max(_USUAL_BUDGET, time / 2), _LARGEST_BUDGET))


@lru_cache(maxsize=8192)
def find_orders(contraction: Contraction, calls: int, seed: int) -> tuple[tuple[float, Order], ...]:
    """The best few orders for `calls` calls, with their estimated times, the quickest first."""
    search = _Search(contraction, calls, seed)
    search.run()
    ranked = sorted(search.times, key=search.times.__getitem__)
    # A sweep from the first operand reads row-major arrays as they lie, which only layouts reveal.
    ranked.sort(key=lambda order: order != search.best and order != search.first_sweep)
    return tuple([(search.times[order], order) for order in ranked[:6]])


def refined_order(contraction: Contraction, order: Order, seed: int) -> Order:
    """An order adapted to changed sizes, at a small fixed effort."""
    search = _Search(contraction, USUAL_CALLS, seed)
    search.offer(order)
    if 2 < search.count <= _MOST_FOR_REFINING:
        search.refine(order, 4, random.Random(seed))
    return search.best


class _Search:
    def __init__(self, contraction: Contraction, calls: int, seed: int) -> None:
        self.contraction, self.calls, self.seed = contraction, calls, seed
        self.count = len(contraction.operands)
        self.times: dict[Order, float] = {}
        self.best: Order = ()
        self.first_sweep: Order = ()
        self.spent = 0.0

    @cached_property
    def finders(self) -> Any:
        from cotengra.pathfinders import path_basic  # slow to import

        return path_basic

    @cached_property
    def problem(self) -> tuple[list[list[str]], list[str], dict[str, float]]:
        """The contraction in cotengra's terms, with one character for each label."""
        from cotengra import get_symbol

        symbols = [get_symbol(label) for label in range(len(self.contraction.sizes))]
        return (
            [[symbols[x] for x in sorted(labels)] for labels in Tree(self.contraction).labels],
            [symbols[label] for label in self.contraction.output],
            # Floats overflow to inf in cotengra's scores, where long integers would raise.
            {
                s: float(min(size, LARGEST))
                for s, size in zip(symbols, self.contraction.sizes, strict=True)
            },
        )

    def run(self) -> None:
        if self.count <= 2:
            self.offer(((0, 1),)[: self.count - 1])
            return
        self.offer_path(self.finders.optimize_greedy(*self.problem, use_ssa=True))
        if self.can_afford(2 * _GREEDY_TRIAL * self.count):
            self.offer(heuristics.sweep(self.contraction, self.count - 1))
            self.first_sweep = heuristics.sweep(self.contraction, 0)
            self.offer(self.first_sweep)
        if 1 < len(self.contraction.static) < self.count:
            self.fold_static_first()
        output = self.contraction.output
        if len(output) > 1 and self.contraction.size(output) > self.times[self.best] / 4:
            self.split_at_the_output()
        if self.times[self.best] > _ABSURD_TIME:
            self.offer(heuristics.elimination(self.contraction, random.Random(self.seed)))
        if self.times[self.best] > _ABSURD_TIME:
            return
        if not (self.count <= _MOST_FOR_OPTIMAL and self.search_exhaustively()):
            self.search_in_rounds()

    def can_afford(self, cost: float) -> bool:
        """Whether some more planning would pay; if so, it counts as spent."""
        if self.spent + cost > planning_budget(self.times[self.best], self.calls):
            return False
        self.spent += cost
        return True

    def offer(self, order: Order | None) -> None:
        if order is not None and order not in self.times:
            self.times[order] = time = tree_time(Tree(self.contraction, order))
            if time <= self.times.get(self.best, time):
                self.best = order

    def offer_path(self, path: Iterable[Sequence[int]]) -> Order:
        order = order_from_path(path, self.count)
        self.offer(order)
        return order

    def search_exhaustively(self) -> bool:
        # Each objective weighs a written element as so many multiply-adds.
        for number, weight in enumerate((16, 2, 64, 256)):
            # The first search gains most, so the others must be easier to afford.
            if not self.can_afford(1500 * 3**self.count * (4 if number else 1)):
                return number > 0
            self.offer_path(
                self.finders.optimize_optimal(
                    *self.problem,
                    minimize=f"combo-{weight}",
                    search_outer=self.count <= 6,
                    cost_cap=int(min(self.times[self.best] * 4, 1e30)),
                    use_ssa=True,
                )
            )
        return True

    def search_in_rounds(self) -> None:
        rng, count = random.Random(self.seed), self.count
        has_hyperedges = max(Tree(self.contraction).holders, default=0) > 2
        trials, stale_rounds = 1, 0
        while self.can_afford((2 * _GREEDY_TRIAL * trials + _ELIMINATION_TRIAL) * count):
            before = self.times[self.best]
            path, _ = self.finders.optimize_random_greedy_track_flops(
                *self.problem, ntrials=2 * trials, seed=rng.getrandbits(32), use_ssa=True
            )
            newcomer = self.offer_path(path) if path else self.best
            self.offer(heuristics.elimination(self.contraction, rng))
            for _ in range(trials // 2):
                if self.can_afford(_ELIMINATION_TRIAL * count):
                    self.offer(
                        heuristics.elimination(self.contraction, rng)
                        if has_hyperedges and rng.random() < 0.8
                        else heuristics.sweep(self.contraction, rng.randrange(count))
                    )
            if trials >= 2 and count <= _MOST_FOR_REFINING:
                for order in dict.fromkeys((self.best, newcomer)):
                    self.refine(order, trials, rng)
            stale_rounds = stale_rounds + 1 if self.times[self.best] > 0.99 * before else 0
            patience = 2 if self.best_stays_small() else 5
            if stale_rounds >= patience and self.spent > self.times[self.best] / 8:
                return
            trials = min(2 * trials, _MOST_TRIALS_IN_A_ROUND)

    def best_stays_small(self) -> bool:
        """Whether no product outgrows the operands and the result, which leaves little to gain."""
        tree = Tree(self.contraction, self.best)
        sizes = [tree.size(tensor) for tensor in range(len(tree.labels))]
        return max(sizes) <= max(*sizes[: self.count], sizes[-1])

    def refine(self, order: Order, trials: int, rng: random.Random) -> None:
        """Anneal a tree, then solve its costliest subtrees exactly."""
        from cotengra import ContractionTree

        sweeps, subtrees = 16 * trials, min(4 * trials, self.count)
        products = Tree(self.contraction, order).labels[self.count :]
        # Both methods slow down with the number of labels that tensors hold.
        annealing = _ANNEALING_SWEEP * sweeps * sum(max(1, len(held) / 6) for held in products)
        reconfiguring = _RECONFIGURATION * subtrees * max(1, max(map(len, products)) / 16) ** 2
        if not self.can_afford(annealing + reconfiguring):
            return
        tree: Any = ContractionTree.from_path(*self.problem, ssa_path=order)
        options = {"minimize": "combo-16", "seed": rng.getrandbits(32), "inplace": True}
        tree.simulated_anneal(tsteps=8, numiter=sweeps // 8, tstart=1, **options)
        self.offer_path(tree.get_ssa_path())
        exact = self.finders.OptimalOptimizer(minimize="combo-16", accel=False)
        tree.subtree_reconfigure(subtree_size=7, maxiter=subtrees, optimize=exact, **options)
        self.offer_path(tree.get_ssa_path())

    def fold_static_first(self) -> None:
        """Offer the order that multiplies all the static operands, once, before the others."""
        static = sorted(self.contraction.static)
        if self.contraction.size(self.boundary(static)) < 10 * self.times[self.best]:
            self.offer_groups([static], [n for n in range(self.count) if n not in static])

    def split_at_the_output(self) -> None:
        """Offer an order whose last product joins the output's first half to its second."""
        operands, output, _, _ = self.contraction
        size = self.contraction.size
        middle = min(range(1, len(output)), key=lambda at: size(output[:at]) + size(output[at:]))
        late = [n for n, layout in enumerate(operands) if set(layout) & set(output[middle:])]
        early = [n for n in range(self.count) if n not in late]
        if early and self.can_afford(2 * _GREEDY_TRIAL * self.count):
            self.offer_groups([early, late], [])

    def boundary(self, group: list[int]) -> Layout:
        operands, output, _, _ = self.contraction
        members = set(group)
        outside = set(output).union(*[x for n, x in enumerate(operands) if n not in members])
        return tuple(sorted({label for n in group for label in operands[n] if label in outside}))

    def offer_groups(self, groups: list[list[int]], rest: list[int]) -> None:
        """Offer the order that makes one tensor of each group, then multiplies all that is left."""
        tree = Tree(self.contraction)

        def multiply(tensors: list[int], output: Layout) -> int:
            operands = tuple([tuple(sorted(tree.labels[tensor])) for tensor in tensors])
            part = Contraction(operands, output, self.contraction.sizes)
            tensors = list(tensors)
            for left, right in find_orders(part, min(self.calls, 10), self.seed)[0][1]:
                tensors.append(tree.multiply(tensors[left], tensors[right]))
            return tensors[-1]

        products = [multiply(group, self.boundary(group)) for group in groups]
        multiply(rest + products, self.contraction.output)
        self.offer(tuple(tree.pairs))


def order_from_path(path: Iterable[Sequence[int]], count: int) -> Order:
    """Pairs from a path whose steps may also take one tensor, or more than two."""
    numbers = list(range(count))
    pairs: list[tuple[int, int]] = []
    for step in path:
        product, *rest = [numbers[tensor] for tensor in step]
        for other in rest:
            pairs.append((product, other))
            product = count + len(pairs) - 1
        numbers.append(product)
    return tuple(pairs)
