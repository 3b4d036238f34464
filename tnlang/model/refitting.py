"""Rounding where there are loops or hyperedges, and so no SVD that is best.

A bond makes the tensor a sum of terms, one for each of its values. It is cut to the terms that
explain most of that sum, and then all the nodes are refitted by least squares. A cut stands only
if the measured error allows it.
"""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Container, Mapping
from fractions import Fraction
from operator import itemgetter

import numpy as np

from tnlang.ir import Network
from tnlang.model.arithmetic import scaled
from tnlang.model.blocks import Block, blocks_of, with_arrays, with_ranks_of
from tnlang.model.environments import double_layer, overlap, two_layers
from tnlang.model.normal_equations import Equations
from tnlang.model.norms import gap, unit_tensor
from tnlang.model.simple_form import simple_form
from tnlang.model.slice_scales import with_even_slices
from tnlang.model.svd import balanced_pair
from tnlang.model.tensor import Arrays, Tensor
from tnlang.model.unfolding import fold, others, unfold
from tnlang.runtime import Memo

# Shares of a squared norm: what inner products cannot tell from none, and what nothing can.
_LEAST_LOSS, _NOISE = 1e-14, 1e-29
# For a cut that `max_rank` demands, and for one that is only tried.
_MOST_SWEEPS, _MOST_TRIAL_SWEEPS = 200, 40
_LEAST_GAIN = 1e-4
# A cut that fails costs a few sweeps, so only the most promising ones are tried.
_MOST_BONDS_FAILED = 8

_Outcome = tuple[Tensor, float]  # and its relative error


def truncated_and_refitted(tensor: Tensor, tol: float, most: int) -> _Outcome:
    """A plain tensor with ranks up to `most`, and lower within `tol`; and the relative error."""
    net, tol = tensor.network, max(tol, 1e-13)
    bonds = _bonds(net)
    is_forced = any(net.extents[bond] > most for bond in bonds)
    blocks = blocks_of(tensor)
    even, factor = with_even_slices(list(blocks.values()), [set(bonds)] * len(blocks))
    target, size = unit_tensor(with_arrays(net, dict(zip(blocks, even, strict=True))))
    lowered, _ = _cut(target, dict.fromkeys(bonds, most))
    best, error = _refitted(lowered, target, tol, persists=is_forced)
    if error > tol and not is_forced:
        best, error = target, 0.0
    if error <= tol:
        best, error = _with_shared_cuts(best, error, target, tol)
    if error <= tol and tol > 1e-13:
        best, error = _without_spare_terms(best, error, target, tol)
    if best.parameters == tensor.parameters:
        return tensor, 0.0
    return scaled(best, size * factor), error


def _bonds(net: Network) -> list[str]:
    return [i.name for i in net.indices if i.kind != "leg" and net.extents[i.name] > 1]


def _with_shared_cuts(best: Tensor, error: float, target: Tensor, tol: float) -> _Outcome:
    """Cut every bond within a share of what is left of `tol`."""
    bonds = _bonds(best.network)
    share = max((tol**2 - error**2) / max(len(bonds), 1), _LEAST_LOSS)
    lowered, _ = _cut(best, dict.fromkeys(bonds, sys.maxsize), share)
    if (
        lowered.parameters < best.parameters
        and (trial := _refitted(lowered, target, tol))[1] <= tol
    ):
        return trial
    return best, error


def _without_spare_terms(best: Tensor, error: float, target: Tensor, tol: float) -> _Outcome:
    """Drop the cheapest terms: half as many after a failure, twice as many after two successes."""
    spare, refused = _spare_terms(best, ()), set[str]()
    count, has_gained = max(len(spare) // 4, 1), False
    while spare and len(refused) < _MOST_BONDS_FAILED:
        count = min(count, len(spare))
        ranks = {bond: best.network.extents[bond] - n for bond, n in Counter(spare[:count]).items()}
        if (trial := _refitted(_cut(best, ranks)[0], target, tol))[1] <= tol:
            best, error = trial
            spare = _spare_terms(best, refused)
            count, has_gained = count * (1 + has_gained), True
        elif count > 1:
            count, has_gained = count // 2, False
        else:
            refused.add(spare[0])
            spare = [bond for bond in spare if bond not in refused]
    return best, error


def _spare_terms(tensor: Tensor, refused: Container[str]) -> list[str]:
    """For each term that could go, its bond. Those that lose least come first."""
    bonds = [bond for bond in _bonds(tensor.network) if bond not in refused]
    ranks = {bond: tensor.network.extents[bond] for bond in bonds}
    _, losses = _cut(tensor, ranks)
    terms = [(loss, bond) for bond in bonds for loss in losses[bond][1 : ranks[bond]]]
    return [bond for _, bond in sorted(terms)]


def _cut(
    tensor: Tensor, most: Mapping[str, int], allowed: float = _NOISE
) -> tuple[Tensor, dict[str, np.ndarray]]:
    """Some bonds with the fewest terms that lose an allowed share each; and each count's loss.

    The terms are tried as they come too. That keeps the whole of a sum's first operand, where
    the best ones may be a mixture of both operands that no other bond can follow.
    """
    form = simple_form(tensor.network)
    net, arrays, memo = form.network, form.spread(tensor.arrays), Memo()
    grams, kept, losses = double_layer(net, True), {}, {}
    for bond, limit in most.items():
        memo.keep(())  # its notes hold all that the next bond needs
        gram_of, options = grams.terms(bond), []
        for is_greedy, given in enumerate([arrays, arrays | _balanced(net, arrays, bond)]):
            terms = _Terms(gram_of(two_layers(given, given), memo), bool(is_greedy))
            count = min(limit, 1 + int(sum(terms.losses[1:] > allowed)))
            options.append(((count, max(terms.losses[count], _LEAST_LOSS)), terms, given))
        losses[bond] = np.minimum(*[terms.losses for _, terms, _ in options])
        (count, _), terms, arrays = min(options, key=itemgetter(0))
        if count < net.extents[bond]:
            # Terms are only zeroed for now, so that one set of kernels serves all the bonds.
            weights, kept[bond] = terms.first(count)
            for name in net.ends[bond]:
                axis = net.node_by_name[name].indices.index(bond)
                arrays[name] = (arrays[name].swapaxes(axis, -1) * weights).swapaxes(axis, -1)
                weights = np.isin(range(len(weights)), kept[bond])
    blocks = blocks_of(Tensor(tensor.network, form.collect(arrays, form.sources)))
    for name, (indices, array) in blocks.items():
        for axis, index in enumerate(indices):
            array = array.take(kept[index], axis) if index in kept else array
        blocks[name] = Block(indices, array)
    return with_ranks_of(blocks, tensor.network), losses


class _Terms:
    """The terms along a bond, as they come or by how much more of their sum each one explains."""

    def __init__(self, gram: np.ndarray, is_greedy: bool) -> None:
        self._gram = gram
        self._order: list[int] = []
        self.losses = np.zeros(len(gram) + 1)  # with none of them, with the first, and so on
        sizes = gram.diagonal().real
        for count in range(len(gram)):
            rest = gram.diagonal().real
            is_new = rest > _LEAST_LOSS * sizes
            if count and not is_new.any():
                break
            # What is left of the others is rounding, which would drown the small terms.
            overlaps = gram @ is_new
            self.losses[count] = (overlaps @ is_new).real
            gains = np.where(is_new, abs(overlaps) ** 2 / np.where(is_new, rest, 1), -1)
            self._order.append(best := int((gains if is_greedy else is_new).argmax()))
            gram = gram - np.outer(gram[best].conj(), gram[best] / (rest[best] or 1))

    def first(self, count: int) -> tuple[np.ndarray, list[int]]:
        """Weights with which only so many terms stand for them all; and which those are."""
        kept = sorted(self._order[:count])
        gram, sizes = self._gram[kept], np.sqrt(abs(self._gram.diagonal()[kept]))
        sizes[sizes == 0] = 1
        gram = gram / sizes[:, None]
        weights = np.zeros(len(self._gram), gram.dtype)
        weights[kept] = np.linalg.lstsq(gram[:, kept] / sizes, gram.sum(axis=1))[0] / sizes
        return weights, kept


def _balanced(net: Network, arrays: Arrays, bond: str) -> Arrays:
    """The ends of an edge, turned to the singular vectors of their product."""
    ends = net.ends[bond]
    if len(ends) != 2:
        return {}
    groups = [[others(net, name, [bond]), [bond]] for name in ends]
    pair = balanced_pair(*[unfold(net, n, arrays[n], g) for n, g in zip(ends, groups, strict=True)])
    excess = [(0, 0), (0, net.extents[bond] - pair[0].shape[1])]
    return {
        name: fold(net, name, np.pad(matrix, excess) if excess[1][1] else matrix, group)
        for name, matrix, group in zip(ends, pair, groups, strict=True)
    }


def _refitted(model: Tensor, target: Tensor, tol: float, persists: bool = False) -> _Outcome:
    """Sweep until `tol` is met or out of reach; or, if it `persists`, until nothing is gained."""
    if model.network.extents == target.network.extents:
        return target, 0.0
    error = _error(model, target)
    if error <= tol:
        return model, error
    form = simple_form(model.network)
    product, grams = overlap(form.network, target.network), double_layer(form.network, True)
    arrays, memo, before = form.spread(model.arrays), Memo(), error
    for remaining in reversed(range(_MOST_SWEEPS if persists else _MOST_TRIAL_SWEEPS)):
        memo.keep([*arrays.values(), *target.arrays.values()])
        for name in form.sources:
            gram = grams.gram(name)
            rhs = product.without(name)(two_layers(arrays, target.arrays), memo)
            factors = gram.matrices(two_layers(arrays, arrays), memo)
            equations = Equations(gram.layout, factors, gram.layout.fold(rhs))
            new = equations.solve(gram.layout.fold(arrays[name]))
            arrays[name] = gram.layout.unfold(new)
        after = math.sqrt(max(1 - equations.gain(new), 0))
        if after < 1e-6:
            after = _error(Tensor(form.network, arrays), target)
        rate, before = after / before, after
        if after <= tol or rate > 1 - _LEAST_GAIN:
            break
        if after * rate**remaining > tol and not persists:
            return model, error
    refitted = Tensor(model.network, form.collect(arrays, form.sources))
    return min((model, error), (refitted, _error(refitted, target)), key=itemgetter(1))


def _error(model: Tensor, target: Tensor) -> float:
    """From a target of norm 1."""
    return float(min(gap(target, model), Fraction(10**300)))
