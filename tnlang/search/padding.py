"""Lengthening the axes that do not factor well, and cutting a model back to the data's shape."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from tnlang.fitting.data.array import ArrayData
from tnlang.fitting.data.filled import FilledData
from tnlang.fitting.objective import Objective
from tnlang.ir import Computed, Formula, Index, Network, Node, apply, position, verify
from tnlang.ir.renaming import renamed
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import size_of

# Shorter axes gain nothing from factoring, and a prime up to the largest is a good factor.
_SHORTEST_PADDED, _LARGEST_GOOD_PRIME = 23, 7


def padded_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """An axis with a large prime factor grows to the next product of 2, 3 and 5.

    >>> padded_shape((10007, 303, 384, 98, 11))
    (10125, 320, 384, 98, 11)
    """
    return tuple([_padded_length(n) if n >= _SHORTEST_PADDED else n for n in shape])


def _padded_length(length: int) -> int:
    def has_no_prime_above(largest: int, number: int) -> bool:
        return pow(math.factorial(largest), number.bit_length(), number) == 0

    if has_no_prime_above(_LARGEST_GOOD_PRIME, length):
        return length
    return next(n for n in range(length, 2 * length) if has_no_prime_above(5, n))


def is_plain_array(objective: Objective) -> bool:
    """Whether it is plain least squares on a whole array, which can be padded or decomposed."""
    is_squared = objective.is_plain and not (objective.loss or any(objective.prior))
    return isinstance(objective.data, ArrayData) and is_squared


def padded(objective: Objective) -> Objective:
    """An array's objective at its padded shape. The new entries are free, and start as the last."""
    array, shape = objective.data.dense, padded_shape(objective.data.shape)
    assert array is not None
    widths = [(0, new - old) for new, old in zip(shape, array.shape, strict=True)]
    gaps = np.flatnonzero(np.pad(np.zeros(array.shape, bool), widths, constant_values=True))
    longer = np.pad(array, widths, mode="edge")
    guess = longer.take(gaps)
    data = FilledData(longer, gaps, objective.data.unit, objective.data.reference)
    data.dense.put(gaps, guess)
    return replace(objective, data=data)


def cropped(model: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The first positions of each axis. The model's legs are named for their axes, as `i[2,1]`.

    The factors of a padded axis become edges to formula nodes, each of which picks one digit of
    the position. Together they are small however long the axis is.
    """
    net, arrays = model.network, dict(model.arrays)
    for axis in [axis for axis, length in enumerate(shape) if length < model.shape[axis]]:
        digits, leg = net.output[axis], Index(f"i[{axis + 1}]", "leg", shape[axis])
        if len(digits) == 1:
            (node,) = net.ends[leg.name]
            own = net.node_by_name[node].axes.index(digits)
            arrays[node], edges = arrays[node].take(range(shape[axis]), own), []
        else:
            edges = [Index("d" + digit[1:], "edge", net.extents[digit]) for digit in digits]
            net = renamed(net, {n: "d" + n[1:] if n in digits else n for n in net.names})
        at = net.indices.index(net.index_by_name[net.output[axis][0]])
        net = Network(
            net.sizes,
            (*net.indices[:at], leg, *edges, *net.indices[at + len(digits) :]),
            (
                *net.nodes,
                *[_picker(net, leg.name, net.output[axis][n:]) for n in range(len(edges))],
            ),
            (*net.output[:axis], (leg.name,), *net.output[axis + 1 :]),
        )
    return Tensor(verify(net), arrays)


def _picker(net: Network, leg: str, digits: tuple[str, ...]) -> Node:
    """The node that is 1 where the first of some last digits is that of the leg's position."""
    place, base = size_of(net, digits[1:]), net.extents[digits[0]]
    value = apply("%", apply("//", apply("-", position(1), 1), place), base)
    formula = apply("==", value, apply("-", position(2), 1))
    assert isinstance(formula, Formula)
    return Node(digits[0].upper(), ((leg,), digits[:1]), Computed(formula))
