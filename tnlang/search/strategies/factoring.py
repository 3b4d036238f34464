"""Choosing how to factor long legs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.search.spectra import cut_cost, rank_within, tails
from tnlang.search.tuning import TUNING
from tnlang.transforms.moves import factor_leg

# The factors of some legs, slowest first.
Factoring = dict[str, tuple[int, ...]]

_MOST_LEGS = 24


def factored(net: Network, factoring: Mapping[str, Sequence[int]]) -> Network:
    for leg, factors in factoring.items():
        net = factor_leg(net, leg, factors)
    return net


def even_factorings(net: Network) -> list[Factoring]:
    """For each of a few grains, the legs in factors of about that size."""
    factorings = []
    for grain in TUNING.grains:
        factors = {leg: _even_factors(net.extents[leg], grain) for leg in legs_of(net)}
        factoring = {leg: sizes for leg, sizes in factors.items() if len(sizes) > 1}
        count = sum(map(len, factors.values()))
        if factoring and factoring not in factorings and count <= _MOST_LEGS:
            factorings.append(factoring)
    return factorings


def _even_factors(length: int, grain: float) -> tuple[int, ...]:
    """The most even factors near a size. Fine detail needs fewest values, so the least go last.

    >>> _even_factors(128, 5.5), _even_factors(200, 4), _even_factors(145, 4), _even_factors(7, 4)
    ((8, 4, 4), (5, 5, 4, 2), (29, 5), (7,))
    """
    factors = [1] * max(1, round(math.log(length, grain) - 0.01))
    for prime in reversed(list(_prime_factors(length))):
        factors[factors.index(min(factors))] *= prime
    return tuple(sorted((factor for factor in factors if factor > 1), reverse=True))


def _prime_factors(number: int) -> Iterator[int]:
    for prime in range(2, math.isqrt(number) + 1):
        while number % prime == 0:
            yield prime
            number //= prime
    if number > 1:
        yield number


def sharp_factoring(net: Network, tensor: np.ndarray, tol: float) -> Factoring:
    """The factors of one or two legs whose fast parts have the least rank for their size.

    This finds periods and Kronecker products, whose factors need not be even. It is empty if no
    such cut loses most of its rank.
    """
    legs = legs_of(net)
    tensor = tensor.reshape([net.extents[leg] for leg in legs])
    periods = [[d for d in range(2, n // 2 + 1) if n % d == 0] for n in tensor.shape]
    cuts = [
        dict(zip(axes, fast, strict=True))
        for count in (1, 2)
        for axes in itertools.combinations(range(len(legs)), count)
        for fast in itertools.product(*(periods[axis] for axis in axes))
    ]

    def shorter_side(cut: dict[int, int]) -> int:
        return min(math.prod(cut.values()), tensor.size // math.prod(cut.values()))

    best, least, effort = {}, 0.1, 0.0
    for cut in sorted(cuts, key=shorter_side):
        effort += cut_cost(tensor.size, shorter_side(cut))
        if effort > TUNING.spectra_effort:
            break
        share = rank_within(tails(_fast_parts(tensor, cut), tol), tol**2) / shorter_side(cut)
        if share < least:
            best, least = cut, share
    return {legs[axis]: (tensor.shape[axis] // fast, fast) for axis, fast in best.items()}


def _fast_parts(tensor: np.ndarray, cut: dict[int, int]) -> np.ndarray:
    """The unfolding whose rows are the fast parts of some axes."""
    shape, rows = [], []
    for axis, length in enumerate(tensor.shape):
        shape += [length // cut[axis], cut[axis]] if axis in cut else [length]
        rows += [len(shape) - 1] if axis in cut else []
    separate = np.moveaxis(tensor.reshape(shape), rows, range(len(rows)))
    return separate.reshape(1, math.prod(cut.values()), -1)
