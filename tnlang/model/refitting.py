"""Rounding where there are loops or hyperedges, and so no SVD that is best.

A bond makes the tensor a sum of terms, one for each of its values. It is cut to the terms that
explain most of that sum, and then all the nodes are refitted by least squares. A cut stands only
if the measured error allows it.
"""

from __future__ import annotations

import math

import numpy as np

from tnlang.model.arithmetic import scaled
from tnlang.model.blocks import Block, Blocks, blocks_of, contract, ends_of, extents_of, tensor_of
from tnlang.model.environments import double_layer, overlap, two_layers
from tnlang.model.normal_equations import Equations
from tnlang.model.norms import distance, unit_tensor
from tnlang.model.simple_form import legs_of, simple_form
from tnlang.model.svd import balanced_pair
from tnlang.model.tensor import Tensor
from tnlang.runtime import Memo

# Of the squared norm: inner products cannot tell a smaller loss from none.
_LEAST_LOSS = 1e-14
_MOST_SWEEPS = 200
_LEAST_GAIN = 1e-4
# A cut that fails costs a few sweeps, so only the most promising ones are tried.
_MOST_BONDS_FAILED = 8


def truncated_and_refitted(tensor: Tensor, tol: float, most: int) -> tuple[Tensor, float]:
    """A plain tensor with ranks up to `most`, and lower within `tol`; and the relative error."""
    target, size = unit_tensor(tensor)
    net, tol = target.network, max(tol, 1e-13)
    bonds = [i.name for i in net.indices if i.kind != "leg" and net.extents[i.name] > 1]
    is_forced = any(net.extents[bond] > most for bond in bonds)
    blocks, legs = blocks_of(target), set(legs_of(net))
    for bond in bonds:
        terms = _Terms(blocks, bond, legs)
        # Only what costs nothing goes at first, since it may make room for more.
        blocks = terms.first(min(most, terms.needed(_LEAST_LOSS)))
    best, error = _refitted(blocks, target, tol, persists=is_forced)
    if error > tol and not is_forced:
        best, error = target, 0.0
    if error <= tol and tol > 1e-13:
        best, error = _lowered_further(best, error, target, tol, bonds)
    return (tensor, 0.0) if best.parameters == tensor.parameters else (scaled(best, size), error)


def _lowered_further(
    best: Tensor, error: float, target: Tensor, tol: float, bonds: list[str]
) -> tuple[Tensor, float]:
    """First cut every bond within a share of what is left of `tol`; then try one at a time."""
    blocks, legs, prospects = blocks_of(best), set(legs_of(best.network)), {}
    for number, bond in enumerate(bonds):
        terms = _Terms(blocks, bond, legs)
        count = terms.needed((tol**2 - error**2) / len(bonds))
        blocks, prospects[bond] = terms.first(count), (terms.losses[count - 1], number)
    if (trial := _refitted(blocks, target, tol))[1] <= tol:
        best, error = trial
    failures = 0
    for bond in sorted(bonds, key=prospects.__getitem__):
        before = best.network.extents[bond]
        step = max(before // 4, 1)
        while step and (rank := best.network.extents[bond]) > 1:
            blocks = _Terms(blocks_of(best), bond, legs).first(max(rank - step, 1))
            if (trial := _refitted(blocks, target, tol))[1] <= tol:
                best, error = trial
            else:
                step //= 2
        failures += best.network.extents[bond] == before > 1
        if failures == _MOST_BONDS_FAILED:
            break
    return best, error


class _Terms:
    """The terms along a bond, in the order of how much more of their sum each one explains."""

    def __init__(self, blocks: Blocks, bond: str, legs: set[str]) -> None:
        self._ends, self._bond = ends_of(blocks)[bond], bond
        self._blocks = blocks = _balanced(blocks, bond, self._ends)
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
            self._order.append(best := int(gains.argmax()))
            gram = gram - np.outer(gram[best].conj(), gram[best] / (rest[best] or 1))

    def needed(self, allowed: float) -> int:
        return 1 + sum([loss > max(allowed, _LEAST_LOSS) for loss in self.losses[1:]])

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
    for remaining in reversed(range(_MOST_SWEEPS)):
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
