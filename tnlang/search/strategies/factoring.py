"""Choosing how to factor long legs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.search.spectra import Spectra, cut_cost, rank_within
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
    sizes, size = {leg: net.extents[leg] for leg in legs_of(net)}, tensor.size
    periods = {leg: [d for d in range(2, n // 2 + 1) if n % d == 0] for leg, n in sizes.items()}
    cuts: list[Factoring] = [
        {leg: (sizes[leg] // period, period) for leg, period in zip(legs, fast, strict=True)}
        for legs in [*itertools.combinations(sizes, 1), *itertools.combinations(sizes, 2)]
        for fast in itertools.product(*map(periods.__getitem__, legs))
    ]

    def shorter_side(cut: Factoring) -> int:
        rows = math.prod([period for _, period in cut.values()])
        return min(rows, size // rows)

    best, least, effort = Factoring(), 0.1, 0.0
    for cut in sorted(cuts, key=shorter_side):
        if (effort := effort + cut_cost(size, shorter_side(cut))) > TUNING.spectra_effort:
            break
        axes = [(n, length) for leg in sizes for n, length in enumerate(cut.get(leg, [sizes[leg]]))]
        spectra = Spectra(tensor.reshape([length for _, length in axes]), tol)
        errors = spectra.tails(sum([is_fast << axis for axis, (is_fast, _) in enumerate(axes)]))
        if (share := rank_within(errors, tol**2) / shorter_side(cut)) < least:
            best, least = cut, share
    return best
