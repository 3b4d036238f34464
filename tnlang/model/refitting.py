"""Rounding where there are loops or hyperedges, and so no SVD that is best.

A bond makes the tensor a sum of terms, one for each of its values. It is cut to the terms that
explain most of that sum, and then all the nodes are refitted by least squares. A cut stands only
if the measured error allows it.
"""

from __future__ import annotations

import math
import sys

import numpy as np

from tnlang.model.arithmetic import scaled
from tnlang.model.blocks import (
    Block,
    Blocks,
    blocks_of,
    contract,
    ends_of,
    extents_of,
    tensor_of,
    with_arrays,
)
from tnlang.model.environments import double_layer, overlap, two_layers
from tnlang.model.normal_equations import Equations
from tnlang.model.norms import distance, unit_tensor
from tnlang.model.simple_form import legs_of, simple_form
from tnlang.model.slice_scales import with_even_slices
from tnlang.model.svd import balanced_pair
from tnlang.model.tensor import Tensor
from tnlang.runtime import Memo

# Of the squared norm: inner products cannot tell a smaller loss from none.
_LEAST_LOSS = 1e-14
# For a cut that `max_rank` demands, and for one that is only tried.
_MOST_SWEEPS, _MOST_TRIAL_SWEEPS = 200, 40
_LEAST_GAIN = 1e-4
# A cut that fails costs a few sweeps, so only the most promising ones are tried.
_MOST_BONDS_FAILED = 8


def truncated_and_refitted(tensor: Tensor, tol: float, most: int) -> tuple[Tensor, float]:
    """A plain tensor with ranks up to `most`, and lower within `tol`; and the relative error."""
    net, tol = tensor.network, max(tol, 1e-13)
    bonds = [i.name for i in net.indices if i.kind != "leg" and net.extents[i.name] > 1]
    is_forced = any(net.extents[bond] > most for bond in bonds)
    blocks, legs = blocks_of(tensor), set(legs_of(net))
    even, factor = with_even_slices(list(blocks.values()), [set(bonds)] * len(blocks))
    target, size = unit_tensor(with_arrays(net, dict(zip(blocks, even, strict=True))))
    blocks = blocks_of(target)
    for bond in bonds:
        blocks, _ = _cut(blocks, bond, legs, 0.0, most)
    best, error = _refitted(blocks, target, tol, persists=is_forced)
    if error > tol and not is_forced:
        best, error = target, 0.0
    if error <= tol and tol > 1e-13:
        best, error = _lowered_further(best, error, target, tol, bonds)
    if best.parameters == tensor.parameters:
        return tensor, 0.0
    return scaled(best, size * factor), error


def _lowered_further(
    best: Tensor, error: float, target: Tensor, tol: float, bonds: list[str]
) -> tuple[Tensor, float]:
    """First cut every bond within a share of what is left of `tol`; then try one at a time."""
    blocks, legs, prospects = blocks_of(best), set(legs_of(best.network)), {}
    for bond in bonds:
        blocks, prospects[bond] = _cut(blocks, bond, legs, (tol**2 - error**2) / len(bonds))
    if (trial := _refitted(blocks, target, tol))[1] <= tol:
        best, error = trial
    failures = 0
    for bond in sorted(bonds, key=prospects.__getitem__):
        before = best.network.extents[bond]
        step = max(before // 4, 1)
        while step and (rank := best.network.extents[bond]) > 1:
            blocks, _ = _cut(blocks_of(best), bond, legs, 0.0, max(rank - step, 1))
            if (trial := _refitted(blocks, target, tol))[1] <= tol:
                best, error = trial
            else:
                step //= 2
        failures += best.network.extents[bond] == before > 1
        if failures == _MOST_BONDS_FAILED:
            break
    return best, error


def _cut(
    blocks: Blocks, bond: str, legs: set[str], allowed: float, most: int = sys.maxsize
) -> tuple[Blocks, float]:
    """With the fewest terms that lose an allowed share; and what one fewer would lose.

    The terms are tried as they come too. That keeps the whole of a sum's first operand, where
    the best ones may be a mixture of both operands that no other bond can follow.
    """
    ends = ends_of(blocks)[bond]
    in_order = _Terms(blocks, bond, legs, is_greedy=False)
    by_gain = _Terms(_balanced(blocks, bond, ends), bond, legs, is_greedy=True)

    def outcome(terms: _Terms) -> tuple[int, float]:
        count = min(
            most, 1 + sum([loss > max(allowed, _LEAST_LOSS) for loss in terms.losses[1:-1]])
        )
        return count, max(terms.losses[count], _LEAST_LOSS)

    terms = min(in_order, by_gain, key=outcome)
    count, _ = outcome(terms)
    return terms.first(count), terms.losses[count - 1]


class _Terms:
    """The terms along a bond, as they come or by how much more of their sum each one explains."""

    def __init__(self, blocks: Blocks, bond: str, legs: set[str], is_greedy: bool) -> None:
        self._ends, self._bond = ends_of(blocks)[bond], bond
        self._blocks = blocks
        mirrored = [
            Block(tuple([i if i in legs else f"<{i}>" for i in indices]), array.conj())
            for indices, array in blocks.values()
        ]
        self._gram = gram = contract([*mirrored, *blocks.values()], [f"<{bond}>", bond])
        self._order: list[int] = []
        self.losses: list[float] = []  # with none of them, with the first, and so on
        sizes = gram.diagonal().real
        for _ in gram:
            rest, overlaps = gram.diagonal().real, gram.sum(axis=1)
            is_new = rest > _LEAST_LOSS * sizes
            if self._order and not is_new.any():
                break
            self.losses.append(float(overlaps.sum().real))
            gains = np.where(is_new, abs(overlaps) ** 2 / np.where(is_new, rest, 1), -1)
            self._order.append(best := int((gains if is_greedy else is_new).argmax()))
            gram = gram - np.outer(gram[best].conj(), gram[best] / (rest[best] or 1))
        self.losses.append(0.0)

    def first(self, count: int) -> Blocks:
        """The blocks with only so many terms, weighted to stand for them all."""
        kept, blocks = sorted(self._order[:count]), dict(self._blocks)
        if len(kept) == len(self._gram):
            return blocks
        gram, sizes = self._gram[kept], np.sqrt(abs(self._gram.diagonal()[kept]))
        sizes[sizes == 0] = 1
        gram = gram / sizes[:, None]
        weights = np.linalg.lstsq(gram[:, kept] / sizes, gram.sum(axis=1))[0] / sizes
        for name in self._ends:
            indices, array = blocks[name]
            axis = indices.index(self._bond)
            slices = array.swapaxes(axis, -1)[..., kept] * (weights if name == self._ends[0] else 1)
            blocks[name] = Block(indices, slices.swapaxes(axis, -1))
        return blocks


def _balanced(blocks: Blocks, bond: str, ends: list[str]) -> Blocks:
    """With an edge turned to the singular vectors of its two nodes' product."""
    if len(ends) != 2:
        return blocks
    pair = [blocks[name] for name in ends]
    slices = [array.swapaxes(indices.index(bond), -1) for indices, array in pair]
    turned = balanced_pair(*[array.reshape(-1, array.shape[-1]) for array in slices])
    return blocks | {
        name: Block(indices, new.reshape(*old.shape[:-1], -1).swapaxes(indices.index(bond), -1))
        for name, (indices, _), old, new in zip(ends, pair, slices, turned, strict=True)
    }


def _refitted(
    blocks: Blocks, target: Tensor, tol: float, persists: bool = False
) -> tuple[Tensor, float]:
    """Sweep until `tol` is met or out of reach; or, if it `persists`, until nothing is gained."""
    model = tensor_of(blocks, target.network.output, target.network)
    if extents_of(blocks.values()) == target.network.extents:
        return target, 0.0
    error, _ = distance(target, model)
    if error <= tol:
        return model, error
    form = simple_form(model.network)
    product, grams = overlap(form.network, target.network), double_layer(form.network, True)
    arrays, memo, before = form.spread(model.arrays), Memo(), error
    for remaining in reversed(range(_MOST_SWEEPS if persists else _MOST_TRIAL_SWEEPS)):
        memo.keep([*arrays.values(), *target.arrays.values()])
        for name in form.sources:
            gram, rhs = (
                grams.gram(name),
                product.without(name)(two_layers(arrays, target.arrays), memo),
            )
            factors = gram.matrices(two_layers(arrays, arrays), memo)
            equations = Equations(gram.layout, factors, gram.layout.fold(rhs))
            new = equations.solve(gram.layout.fold(arrays[name]))
            arrays[name] = gram.layout.unfold(new)
        after = math.sqrt(max(1 - equations.gain(new), 0))
        if after < 1e-6:
            after, _ = distance(target, Tensor(form.network, arrays))
        rate, before = after / before, after
        if (
            after <= tol
            or rate > 1 - _LEAST_GAIN
            or (after * rate**remaining > tol and not persists)
        ):
            break
    refitted = Tensor(model.network, form.collect(arrays, form.sources))
    return min((model, error), (refitted, distance(target, refitted)[0]), key=lambda pair: pair[1])
