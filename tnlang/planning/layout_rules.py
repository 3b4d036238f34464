"""Layouts by rule of thumb, one product at a time: quick, and alike wherever a product recurs."""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from tnlang.planning.contraction import Contraction, Layout
from tnlang.planning.steps import Matrices, Step, StepList, Value, run_of
from tnlang.planning.tree import Tree

_SMALLEST_LOOPED_BLOCK = 16  # elements


class Arrangement(NamedTuple):
    """The layouts in which a product wants its factors, and the one that it gives."""

    large: Layout
    small: Layout
    result: Layout
    matrices: Matrices | None
    large_first: bool = False


def lay_out(tree: Tree, broadcast: bool) -> tuple[Step, ...]:
    """Turn a tree into steps. With `broadcast`, a product may loop over one factor's own labels."""
    contraction = tree.contraction
    steps = StepList(len(contraction.operands))
    tensors = [Value(slot, layout) for slot, layout in enumerate(contraction.operands)]
    root = len(tree.labels) - 1
    for product, (one, other), summed in tree.products():
        if tree.sizes[one] < tree.sizes[other]:
            one, other = other, one
        large = leaf_layout(tree, one, tensors[one].layout)
        small = leaf_layout(tree, other, tensors[other].layout)
        chosen = _arrange(contraction, large, small, summed, broadcast)
        if product == root and chosen.result != contraction.output:
            chosen = _into_output(contraction, large, small, broadcast) or chosen
        factors = (
            steps.present(tensors[other], small, chosen.small),
            steps.present(tensors[one], large, chosen.large),
        )
        factors = factors[::-1] if chosen.large_first else factors
        tensors.append(steps.add(factors, chosen.result, chosen.matrices))
    return steps.finish(tensors[-1], contraction)


def leaf_layout(tree: Tree, number: int, layout: Layout) -> Layout:
    """The layout after taking diagonals and summing the labels that no other tensor holds."""
    kept = tree.labels[number]
    if len(kept) == len(layout):
        return layout
    return tuple([label for label in dict.fromkeys(layout) if label in kept])


def _arrange(
    contraction: Contraction, large: Layout, small: Layout, summed: set[int], broadcast: bool
) -> Arrangement:
    """Leave the large factor in place where BLAS can read it so, and fit the small one to it."""
    small_free = tuple([label for label in small if label not in large])
    if not summed:
        return Arrangement(large, small, small_free + large, None)
    batch = tuple([label for label in large if label in small and label not in summed])
    large_free = tuple([label for label in large if label not in small])
    inner = tuple([label for label in large if label in summed])
    if not small_free and batch[-1:] == large[-1:] and contraction.sizes[large[-1]] >= 8:
        kept = tuple([label for label in large if label not in summed])
        return Arrangement(large, tuple([x for x in large if x in small]), kept, None)

    loops, columns = batch, large_free
    if large not in (batch + inner + large_free, batch + large_free + inner):
        run = run_of(large, summed) if broadcast else None
        tail = large[run.stop :] if run else ()
        if (
            run
            and set(tail).isdisjoint(batch)
            and _worth_looping(contraction, small_free, inner, tail)
        ):
            loops, columns = large[: run.start], tail
        elif large[-1] in summed:
            large = batch + large_free + inner
        else:
            large = batch + inner + large_free
    if small != batch + inner + small_free:
        small = batch + small_free + inner
    return Arrangement(
        large, small, loops + small_free + columns, Matrices(small_free, inner, columns)
    )


def _into_output(
    contraction: Contraction, large: Layout, small: Layout, broadcast: bool
) -> Arrangement | None:
    """Fit both factors to the output, if that copies less than permuting their product."""
    output = contraction.output
    inner = tuple([label for label in large if label not in output])
    if not inner:
        return Arrangement(large, small, output, None)
    left, right = (small, large) if output[-1] in large else (large, small)
    columns = _free_tail(output, right, left)
    rows = _free_tail(output[: len(output) - len(columns)], left, right)
    loops = output[: len(output) - len(columns) - len(rows)]
    only_batch = all(label in left and label in right for label in loops)
    if not columns or not (
        only_batch or (broadcast and _worth_looping(contraction, rows, inner, columns))
    ):
        return None

    def fitted(layout: Layout, one: Layout, other: Layout) -> Layout:
        own = tuple([label for label in loops if label in layout])
        return layout if layout == own + other + one else own + one + other

    new_left, new_right = fitted(left, rows, inner), fitted(right, inner, columns)
    new_large, new_small = (new_left, new_right) if left is large else (new_right, new_left)
    if new_large != large and contraction.size(large) >= contraction.size(output):
        return None
    return Arrangement(new_large, new_small, output, Matrices(rows, inner, columns), left is large)


def _free_tail(labels: Layout, holder: Layout, other: Layout) -> Layout:
    """The run at the end of the labels that one factor holds alone."""
    return tuple(takewhile(lambda x: x in holder and x not in other, reversed(labels)))[::-1]


def _worth_looping(contraction: Contraction, rows: Layout, inner: Layout, columns: Layout) -> bool:
    """Whether a loop of such products beats a copy followed by one product."""
    size = contraction.size
    block = size(columns) * max(size(inner), size(rows))
    return size(columns) > 1 and block >= _SMALLEST_LOOPED_BLOCK and 2 * size(columns) >= size(rows)
