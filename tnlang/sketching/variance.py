"""The exact variance of |f(x)|^2 / |x|^2, from the map's moment networks."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import permutations
from typing import Any

import numpy as np

from tnlang.errors import DataError, LimitError
from tnlang.ir import Network, with_sizes
from tnlang.memory import format_count
from tnlang.model.editing import plain
from tnlang.model.intake import as_floats
from tnlang.model.magnitudes import square_root, times
from tnlang.model.norms import inner_product
from tnlang.model.tensor import Tensor
from tnlang.model.values import scaled_value
from tnlang.runtime import Program, compile
from tnlang.transforms.moments import (
    ALL_EQUAL,
    Groups,
    Mode,
    count_states,
    fourth_moment,
    modes_of,
    moment_term,
    state_weights,
    worst_moment,
)

# Costs are in multiply-adds.
_PLANNING_A_TERM = 2 * 10**7
_PLANNING_A_NODE = 3 * 10**6
_QUICK = 10**9  # not worth looking for a better way
_MOST_WORK = 10**12
_MOST_TERMS = 10**6
_LARGEST_GATED_MODE = 1024  # the one network holds tables of a mode's size squared


def worst_variance(random_map: Network) -> float:
    """The largest variance that any input has."""
    single, count = _one_of_the_independent_parts(random_map)
    program = _cheapest_program(*worst_moment(single))
    if program is None or _cost(program) > _MOST_WORK:
        raise LimitError("the row's graph is too densely connected for its variance to be summed")
    mantissa, exponent = program.scaled()
    return _variance(float(mantissa), exponent, count)


def variance(random_map: Network, x: Tensor, axes: Sequence[int]) -> float:
    """The variance for one input, by the cheaper of two exact ways.

    One network holds the sum over all the cores' states, and suits a long network with small
    modes. A dense array or large modes need the terms one by one, as each has a simpler graph.
    """
    single, count = _one_of_the_independent_parts(random_map)
    x = plain(Tensor(x.network, {name: as_floats(a, "x") for name, a in x.arrays.items()}))
    square, unit = scaled_value(inner_product(x, x))
    if square.real <= 0:
        raise DataError("the variance is relative to the input's norm, which must not be 0")
    arrays = times(x.arrays, 1 / square_root(Fraction(float(square.real)) * unit), evenly=True)
    modes = modes_of(single, x.network, axes)
    terms_cost = _cost_of_terms(single, x.network, modes)
    gates_cost = sum(10 * mode.size**3 for mode in modes)  # the least that one network can cost
    whole = None
    if terms_cost > _QUICK + gates_cost and max(mode.size for mode in modes) <= _LARGEST_GATED_MODE:
        whole = _cheapest_program(*fourth_moment(single, x.network, modes))
    if whole and _cost(whole) < min(terms_cost, _MOST_WORK):
        mantissa, exponent = whole.scaled(arrays)
        return _variance(float(mantissa.real), exponent, count)
    if terms_cost > _MOST_WORK:
        raise LimitError(
            f"the exact variance for this input needs over {format_count(_MOST_WORK)} flops, as "
            "it joins four copies of it; variance() with no input gives an upper bound at once"
        )
    # Swapping copies of x renames the pairings. But a complex x may not swap with its conjugate,
    # which fixes pairing 1, and axes that the map leaves alone fix pairing 0.
    is_complex = any(map(np.iscomplexobj, arrays.values()))
    fixed = [0] * (len(axes) < len(x.network.output)) + [1] * is_complex
    moment = 0.0
    for states, weight in _weighted_states(single, fixed).items():
        term = compile(moment_term(x.network, modes, states), effort=1)
        mantissa, exponent = term.scaled(arrays)
        moment += weight * float(mantissa.real) * 10.0**exponent
    return _variance(moment, 0, count)


def _one_of_the_independent_parts(random_map: Network) -> tuple[Network, int]:
    """Where a row index is on every core, the map is a mean of that many independent ones."""
    leg = random_map.output[0][0]
    if len(random_map.ends[leg]) < len(random_map.nodes):
        return random_map, 1
    single = with_sizes(random_map, {str(random_map.index_by_name[leg].size): 1})
    return single, random_map.extents[leg]


def _variance(mantissa: float, exponent: int, count: int) -> float:
    """The variance of a mean of `count` variables of mean 1, from their second moment."""
    with np.errstate(over="ignore"):
        return max(float(mantissa * np.float64(10) ** exponent) - 1, 0.0) / count


def _cost(program: Program | None) -> float:
    return math.inf if program is None else program.flops or 0


def _compiled(net: Network, **options: Any) -> Program | None:
    try:
        return compile(net, **options)
    except LimitError:
        return None


def _cheapest_program(moment: Network, groups: Groups) -> Program | None:
    best = _compiled(moment, effort=1, order=_path(groups))
    # A sweep suits chains. A tree or a grid needs the planner, and a hopeless case gets little.
    for effort, most in ((0, math.inf), (1, 100 * _MOST_WORK)):
        if _QUICK + _PLANNING_A_NODE * len(moment.nodes) < _cost(best) <= most:
            best = min(best, _compiled(moment, effort=effort), key=_cost)
    return best


def _path(groups: Groups) -> list[tuple[int, ...]]:
    """The einsum path that multiplies each group, and takes it into a running product."""
    waiting = list(range(sum(map(len, groups))))
    path = []
    for number, group in enumerate(groups):
        path.append(tuple([bisect_left(waiting, node) for node in group]))
        for position in sorted(path[-1], reverse=True):
            del waiting[position]
        if number:
            path.append((len(waiting), len(waiting) + 1))
    return path


def _cost_of_terms(random_map: Network, net: Network, modes: list[Mode]) -> float:
    count = count_states(random_map) ** len(random_map.nodes)
    if count > _MOST_TERMS:
        return math.inf
    mixed = [core % ALL_EQUAL for core in range(len(random_map.nodes))]  # the most tangled
    each = _cost(_compiled(moment_term(net, modes, mixed), effort=0))
    return (count // 6 + 1) * (_PLANNING_A_TERM + each)  # up to six choices give one term


def _weighted_states(random_map: Network, fixed: list[int]) -> dict[tuple[int, ...], float]:
    """The weight of each choice of states, with choices that give one term taken together."""
    renamings = [new for new in permutations(range(ALL_EQUAL)) if all(new[n] == n for n in fixed)]
    weights: dict[tuple[int, ...], float] = defaultdict(float)
    for states, weight in np.ndenumerate(compile(state_weights(random_map), effort=0)()):
        alike = [tuple([(*renaming, ALL_EQUAL)[s] for s in states]) for renaming in renamings]
        weights[min(alike)] += float(weight)
    return weights
