"""Layouts chosen over the whole tree, by a beam search on the time model.

A product can read a factor in place if the summed labels stand side by side and the fastest label
belongs to a matrix; all else becomes a loop. So the layout that one product leaves decides whether
later ones must copy, and each tensor keeps its few most promising layouts until the root picks.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

from tnlang.planning import costs
from tnlang.planning.backend_costs import BackendCosts
from tnlang.planning.contraction import Layout
from tnlang.planning.layout_rules import leaf_layout
from tnlang.planning.steps import Matrices, Step, StepList, Value, run_of
from tnlang.planning.tree import Tree

_LARGEST_TINY_PRODUCT = 1024
_USUAL_SIDE = 16  # a guess at the multiply-adds for each entry of a factor, before they are known


class _Reading(NamedTuple):
    """One way to present a factor to a product, with the time of all the work up to it."""

    time: float
    tensor: int
    origin: _Choice
    layout: Layout
    side: Layout = ()  # its labels that are the matrix's rows or columns
    loops: Layout = ()


class _Choice(NamedTuple):
    """One way to make a tensor."""

    time: float
    layout: Layout
    factors: tuple[_Reading, ...] = ()
    matrices: Matrices | None = None
    threaded: bool = False


def search_layouts(
    tree: Tree, beam: int, backend: BackendCosts, reversible: bool
) -> tuple[Step, ...]:
    """Turn a tree into steps. With `reversible`, the reverse pass's time counts too."""
    return _Search(tree, beam, backend, reversible).steps()


class _Search:
    def __init__(self, tree: Tree, beam: int, backend: BackendCosts, reversible: bool) -> None:
        self.tree, self.beam, self.backend, self.reversible = tree, beam, backend, reversible
        self.contraction = contraction = tree.contraction
        self.size = cache(contraction.size)
        self.copy_time = cache(lambda a, b: costs.copy_time(contraction, a, b, backend))
        self.packed = costs.packed_operands(contraction, backend)
        self.root = len(tree.labels) - 1
        # When each label is summed; the output's labels last, in their order.
        self.end = {label: self.root + 1 + n for n, label in enumerate(contraction.output)}
        self.summed_next: dict[int, set[int]] = {self.root: set()}
        for product, pair, summed in tree.products():
            self.end.update(dict.fromkeys(summed, product))
            self.summed_next.update(dict.fromkeys(pair, summed))
        self.choices = [[self._reduced(*leaf)] for leaf in enumerate(contraction.operands)]

    def steps(self) -> tuple[Step, ...]:
        for product, pair, summed in self.tree.products():
            options = [*self._entrywise(product, pair, summed)]
            if summed:
                options += self._matrix_products(product, pair, summed)
            self.choices.append(self._most_promising(product, options))

        chosen = {self.root: self.choices[self.root][0]}
        products = [product for product, _, _ in self.tree.products()]
        for product in reversed(products):
            chosen.update({factor.tensor: factor.origin for factor in chosen[product].factors})
        steps = StepList(len(self.contraction.operands))
        tensors = [Value(slot, layout) for slot, layout in enumerate(self.contraction.operands)]
        for product in products:
            _, layout, readings, matrices, _ = chosen[product]
            factors = [
                steps.present(tensors[r.tensor], r.origin.layout, r.layout) for r in readings
            ]
            tensors.append(steps.add(tuple(factors), layout, matrices))
        return steps.finish(tensors[-1], self.contraction)

    def _reduced(self, operand: int, layout: Layout) -> _Choice:
        reduced = leaf_layout(self.tree, operand, layout)
        step = Step((Value(operand, layout),), Value(-1, reduced))
        time = reduced != layout and costs.step_time(self.contraction, step, self.backend)
        return _Choice(self._share(operand) * time, reduced)

    def _most_promising(self, product: int, options: list[_Choice]) -> list[_Choice]:
        quickest: dict[tuple[Layout, bool], _Choice] = {}
        for option in options:
            key = option.layout, option.threaded
            if key not in quickest or option.time < quickest[key].time:
                quickest[key] = option
        summed, output, end = self.summed_next[product], self.contraction.output, self.end
        size = self.tree.sizes[product]

        def outlook(choice: _Choice) -> float:
            layout = choice.layout
            if product == self.root:
                return choice.time + (layout != output and self.copy_time(layout, output))
            # Neighbours that will not be summed together, or stand together in the output.
            breaks = sum([end[b] - end[a] != (end[a] > self.root) for a, b in pairwise(layout)])
            time = choice.time + 0.01 * size * breaks
            if summed and run_of(layout, summed) is None:
                time += costs.COPY_CALL + 0.5 * size
            if not choice.threaded and costs.is_threaded(size * _USUAL_SIDE, self.backend):
                time += costs.handover_time(size)
            return time

        return sorted(quickest.values(), key=outlook)[: self.beam]

    def _share(self, tensor: int) -> float:
        return costs.STATIC_SHARE if self.tree.static[tensor] else 1.0

    def _read(self, tensor: int, origin: _Choice, layout: Layout) -> _Reading:
        time = origin.time
        if layout != origin.layout and tensor in self.packed:
            time += costs.packing_time(self.size(layout))
        elif layout != origin.layout and self._is_diagonal(tensor, layout):  # still one copy
            time = self._share(tensor) * self.copy_time(self.contraction.operands[tensor], layout)
        elif layout != origin.layout:
            time += (
                self._share(tensor) * self.copy_time(origin.layout, layout) * (1 + self.reversible)
            )
        if self.reversible and len(layout) > len(origin.layout):  # repeats are summed in reverse
            time += 2.5 * costs.MATMUL_CALL + self.size(layout)
        elif self.reversible and layout != origin.layout and tensor in self.packed:
            time += costs.COPY_CALL
        return _Reading(time, tensor, origin, layout)

    def _is_diagonal(self, tensor: int, layout: Layout) -> bool:
        operands = self.contraction.operands
        source = operands[tensor] if tensor < len(operands) else ()
        return len(source) > len(layout) and {*source} == {*layout}

    def _by_end(self, labels: Layout) -> Layout:
        return tuple(sorted(labels, key=self.end.__getitem__))

    def _entrywise(
        self, product: int, pair: tuple[int, int], summed: set[int]
    ) -> Iterator[_Choice]:
        small, large = sorted(pair, key=self.tree.sizes.__getitem__)
        labels = self.tree.labels
        batch = (labels[small] & labels[large]) - summed
        if summed and not batch:
            return
        origin, share = self.choices[small][0], self._share(product)
        may_repeat = self.backend.is_numpy and not summed
        tiny = may_repeat and self.tree.sizes[product] <= _LARGEST_TINY_PRODUCT
        for choice in self.choices[large]:
            layouts = [choice.layout]
            if batch and (choice is self.choices[large][0]):  # the batch last makes long runs
                layouts.append(tuple(sorted(choice.layout, key=batch.__contains__)))
            for layout in dict.fromkeys(layouts):
                new = tuple([label for label in origin.layout if label not in layout])
                kept = tuple([label for label in layout if label not in summed])
                results = [new + kept, kept + new]
                if product == self.root:
                    results.append(self.contraction.output)
                others = [origin.layout, *self._partners(layout, origin.layout, new, may_repeat)]
                ways = [(layout, other, result) for other in others for result in results]
                if product == self.root and not summed:  # factors in its order write long runs
                    output = self.contraction.output
                    ways += [
                        (one, other, output)
                        for one in self._partners(output, layout, (), may_repeat)
                        for other in self._partners(output, origin.layout, (), may_repeat)
                    ]
                if tiny:  # NumPy is far quicker on arrays of one shape
                    ways += [
                        (result, result, result)
                        for result in (new + kept, self._by_end(new + kept))
                    ]
                for one, other, result in dict.fromkeys(ways):
                    first, second = self._read(large, choice, one), self._read(small, origin, other)
                    time = share * costs.entrywise_time(self.contraction, [one, other], result)
                    yield _Choice(first.time + second.time + time, result, (first, second))
            if tiny and not batch:  # an outer product
                readings = [
                    self._read(t, c, c.layout) for t, c in ((large, choice), (small, origin))
                ]
                time = sum(r.time for r in readings) + share * (
                    costs.DOT_CALL + self.tree.sizes[product]
                )
                for a, b in (readings, readings[::-1]):
                    yield _Choice(
                        time, a.layout + b.layout, (a, b), Matrices(a.layout, (), b.layout)
                    )

    def _partners(
        self, large: Layout, small: Layout, new: Layout, repeat: bool
    ) -> Iterator[Layout]:
        """Layouts of the small factor that line up with the large one's."""
        yield new + tuple([label for label in large if label in small])
        if repeat:  # repeating it along the fastest labels lengthens NumPy's inner loop
            tail = len(large)
            while tail and self.size(large[tail:]) < 64:
                tail -= 1
            yield new + tuple([label for label in large[:tail] if label in small]) + large[tail:]

    def _matrix_products(
        self, product: int, pair: tuple[int, int], summed: set[int]
    ) -> Iterator[_Choice]:
        small, large = sorted(pair, key=self.tree.sizes.__getitem__)
        batch = (self.tree.labels[small] & self.tree.labels[large]) - summed
        inners = [
            choice.layout[run]
            for choice in self.choices[large][:4] + self.choices[small][:2]
            if (run := run_of(choice.layout, summed))
        ]
        inners = inners or [tuple([x for x in self.choices[large][0].layout if x in summed])]
        size, share = self.size, self._share(product)
        elements = self.tree.sizes[product]
        traffic = sum(costs.traffic_time(self.tree.sizes[t]) for t in (*pair, product))
        found = []
        for inner in list(dict.fromkeys(inners))[:3]:
            k = size(inner)
            others = self._readings(small, inner, batch, product)
            for one in self._readings(large, inner, batch, product):
                for other in others:
                    m, n = size(one.side), size(other.side)
                    loops = elements // (m * n)
                    moving = traffic * costs.exposed_traffic(m * n * k, self.backend)
                    if costs.is_threaded(m * n * k, self.backend):
                        moving += self._handover(one) + self._handover(other)
                    for left, right, rows, columns in ((one, other, m, n), (other, one, n, m)):
                        transposed = left.layout[-1] != inner[-1], right.layout[-1] == inner[-1]
                        time = moving + costs.matmul_time(
                            loops, rows, k, columns, transposed, self.backend
                        )
                        if self.reversible:
                            time += self._reverse_time(left, right, inner, loops)
                        found.append((left.time + right.time + share * time, left, right, inner))
        found.sort(key=lambda option: option[0])
        worst = found[0][0] + share * (2 * costs.COPY_CALL + 2 * elements)
        for time, left, right, inner in found[: 10 * self.beam]:
            if time > worst:
                break
            matrices = Matrices(left.side, inner, right.side)
            threaded = costs.is_threaded(size(sum(matrices, ())), self.backend)
            loop_labels = tuple(dict.fromkeys(left.loops + right.loops))
            for layout, apart in self._results(product, loop_labels, left.side, right.side):
                extra = apart and share * costs.scattered_rows_time(elements, size(right.side))
                yield _Choice(time + extra, layout, (left, right), matrices, threaded)

    def _handover(self, reading: _Reading) -> float:
        origin = reading.origin
        if reading.layout == origin.layout and (origin.threaded or not origin.factors):
            return 0.0
        return costs.handover_time(self.size(reading.layout))

    def _reverse_time(self, left: _Reading, right: _Reading, inner: Layout, loops: int) -> float:
        """The two products that give this one's gradients."""
        k, time = self.size(inner), 0.0
        for one, other in ((left, right), (right, left)):
            own, far = self.size(one.side), self.size(other.side)
            cotangent_along_far, other_along_far = other is right, other.layout[-1] != inner[-1]
            if one.layout[-1] == inner[-1]:
                shape, transposed = (own, far, k), (not cotangent_along_far, other_along_far)
            else:
                shape, transposed = (k, far, own), (not other_along_far, cotangent_along_far)
            time += costs.matmul_time(loops, *shape, transposed, self.backend)
            if not set(other.loops) <= set(one.loops):  # each turn of the loop adds a term
                time += 2.5 * costs.MATMUL_CALL + 0.5 * loops * own * k
        return time

    def _results(
        self, product: int, loops: Layout, rows: Layout, columns: Layout
    ) -> Iterator[tuple[Layout, bool]]:
        """The layouts that a looped product can write directly, and whether its rows lie apart."""
        yield loops + rows + columns, False
        if not (loops and columns and self.backend.is_numpy):
            return
        soon = tuple([label for label in loops if label in self.summed_next[product]])
        later = tuple([label for label in loops if label not in soon])
        yield later + soon + rows + columns, False
        yield soon + later + rows + columns, False
        yield rows + loops + columns, True
        yield later + rows + soon + columns, True
        yield soon + rows + later + columns, True
        output = self.contraction.output
        if product == self.root and output[-len(columns) :] == columns:
            run = run_of(output, set(rows))
            if not rows or (run and output[run] == rows):
                yield output, output[-len(rows + columns) :] != rows + columns

    def _readings(
        self, tensor: int, inner: Layout, batch: set[int], product: int
    ) -> list[_Reading]:
        """The quickest ways to present a factor whose summed labels must be in this order."""
        summed = set(inner)
        readings = [
            self._read(tensor, choice, choice.layout)
            for choice in self.choices[tensor]
            if (run := run_of(choice.layout, summed)) and choice.layout[run] == inner
        ]
        copies: dict[Layout, _Reading] = {}
        for choice in self.choices[tensor][:2]:
            for layout in self._targets(choice.layout, inner, batch):
                reading = self._read(tensor, choice, layout)
                if layout not in copies or reading.time < copies[layout].time:
                    copies[layout] = reading
        for reading in readings:
            if copies.get(reading.layout, reading).time >= reading.time:
                copies[reading.layout] = reading
        return [
            reading._replace(
                time=reading.time
                + self._share(product) * costs.view_time(self.size, reading.layout, side, inner),
                side=side,
                loops=tuple([x for x in reading.layout if x not in summed and x not in side]),
            )
            for reading in copies.values()
            for side in self._sides(reading.layout, summed, batch, self.summed_next[product])
        ]

    def _targets(self, layout: Layout, inner: Layout, batch: set[int]) -> Iterator[Layout]:
        """Layouts worth copying a factor into."""
        leading = self._by_end(tuple(batch))
        free = tuple([label for label in layout if label not in inner and label not in batch])
        soonest_first = self._by_end(free)
        latest_first = tuple(sorted(free, key=lambda x: -min(self.end[x], self.root + 1)))
        for order in dict.fromkeys((free, soonest_first, latest_first)):
            yield leading + order + inner
            yield leading + inner + order
        tail = len(layout)
        while tail and layout[tail - 1] in free:
            tail -= 1
        # The fastest labels stay where they are, so the copy moves long runs.
        yield leading + free[: len(free) - len(layout) + tail] + inner + layout[tail:]

    def _sides(
        self, layout: Layout, summed: set[int], batch: set[int], summed_next: set[int]
    ) -> list[Layout]:
        """The runs of free labels that can be the matrix's other side."""
        if layout[-1] in batch:
            return []
        runs = [
            tuple(run)
            for is_free, run in groupby(layout, lambda x: x not in summed and x not in batch)
            if is_free
        ]
        if not self.backend.is_numpy and (
            len(runs) > 1 or not batch.issuperset(layout[: len(batch)])
        ):
            return []
        if not runs or not self.backend.is_numpy:
            return runs or [()]
        longest = max(runs, key=self.size) if layout[-1] in summed else runs[-1]
        # A shorter side turns the rest into loops, which the result may then place freely.
        parts = [tuple(part) for _, part in groupby(longest, summed_next.__contains__)]
        sides = [longest, parts[-1], longest[len(parts[0]) :] or longest]
        if layout[-1] in summed:
            sides.append(parts[0])
        if self.size(layout) > costs.CACHED_ELEMENTS and len(longest) > 1:
            sides.append(longest[math.ceil(len(longest) / 3) :])
        return list(dict.fromkeys(sides))
