"""Inner products, norms and distances, at any scale and with no digit claimed that was not found.

A norm from inner products loses what cancels within them, and so is known only down to about
1e-8 of the terms. Where that is not enough, a tree or the dense tensor gives all the digits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np

from tnlang.ir import Network, Node
from tnlang.model.arithmetic import conjugated, contracted, scaled
from tnlang.model.editing import plain
from tnlang.model.magnitudes import magnitude, moderate, square_root, times
from tnlang.model.simple_form import legs_of, network_of, separate
from tnlang.model.sites import Sites
from tnlang.model.sweeps import Sweep, swept
from tnlang.model.tensor import Tensor, in_double, squared_norm
from tnlang.model.tree_svd import MOST_DENSE, laid_on, work_of
from tnlang.model.trees import as_tree
from tnlang.model.unformed import in_layers, terms_of
from tnlang.model.values import scaled_value

# Up to this many multiply-adds, the exact way is quicker than planning inner products.
_LITTLE_WORK = 1e8
# How much of a norm, and of an error, may be rounding.
_NORM_DOUBT, _ERROR_DOUBT = 1e-13, 1e-5


def inner_product(first: Tensor, second: Tensor) -> Tensor:
    """The sum of conj(first) * second, as a tensor with no axes."""
    return contracted(conjugated(first), second, len(first.shape))


def norm(tensor: Tensor) -> Fraction:
    tensor = plain(tensor)
    if tree := as_tree(tensor.network):
        return swept(terms_of(tensor, tree.network), tree, Sweep.norm)
    return _norm_of_sum([in_layers(tensor)], _NORM_DOUBT)[0]


def distance(target: Tensor, model: Tensor) -> tuple[float, bool]:
    """|target - model| / |target|, and whether it was resolved. If not, it is an upper bound.

    The error from a target of zeros is absolute.
    """
    size, size_doubt = _norm_of_sum([target], _ERROR_DOUBT)
    gap, doubt = _norm_of_sum([target, scaled(model, -1)], _ERROR_DOUBT)
    ratio = (gap + doubt) / (size - size_doubt or 1)
    if ratio > 1e300 or (size_doubt and size_doubt >= size):
        return math.inf, False
    return float(ratio), not (doubt or size_doubt)


def gap(first: Tensor, second: Tensor) -> Fraction:
    """|first - second|, or an upper bound where that cannot be resolved."""
    return sum(_norm_of_sum([first, scaled(second, -1)], _ERROR_DOUBT), Fraction(0))


def unit_tensor(tensor: Tensor) -> tuple[Tensor, Fraction]:
    """A plain tensor of norm 1 whose arrays are alike in size, and its factor: 1 for zeros."""
    tensor, size = plain(in_double(tensor)), norm(tensor) or Fraction(1)
    return Tensor(tensor.network, times(tensor.arrays, 1 / size, evenly=True)), size


def _norm_of_sum(terms: Sequence[Tensor], doubt: float) -> tuple[Fraction, Fraction]:
    """The norm, and how far off it may be: 0 where no more than the share `doubt` is rounding."""
    terms = [plain(in_double(term)) for term in terms]
    size, laid = math.prod(terms[0].shape), _on_one_tree(terms)
    tree_work = sum(map(work_of, laid)) * len(laid) if laid else math.inf
    dense_work = 30 * size if size <= MOST_DENSE else math.inf
    are_trees = all(as_tree(term.network) for term in terms)
    if min(tree_work, dense_work) > _LITTLE_WORK and not (laid and are_trees):
        square, rounding = _square_and_rounding(terms)
        if rounding <= doubt * square:
            return square_root(square), Fraction(0)
        if not laid and size > MOST_DENSE:
            found = square_root(square := max(square, Fraction(0)))
            return found, square_root(square + rounding) - found
    if laid and tree_work <= dense_work:
        tree = as_tree(laid[0].host)
        assert tree is not None
        return swept(laid, tree, Sweep.norm), Fraction(0)
    values = [scaled_value(term) for term in terms]
    unit = max([factor for array, factor in values if array.any()], default=Fraction(1))
    dense = sum([array * float(min(factor / unit, Fraction(1))) for array, factor in values])
    array, exponent = moderate(np.asarray(dense))
    return unit * magnitude(math.sqrt(squared_norm(array)), exponent), Fraction(0)


def _on_one_tree(terms: Sequence[Tensor]) -> list[Sites]:
    """The terms on whichever tree holds them best: that of one of them, or else a train."""
    trees = [tree.network for term in terms if (tree := as_tree(term.network))]
    options = []
    for host in trees or [_train_along(terms[0].network)]:
        laid = [sites for term in terms if (sites := laid_on(host, term))]
        if len(laid) == len(terms):
            options.append(laid)
    return min(options, key=lambda laid: sum(map(work_of, laid)), default=[])


def _train_along(net: Network) -> Network:
    """A train of rank 1 with the network's legs, in the order of their nodes."""
    groups: dict[str, list[str]] = {node.name: [] for node in net.nodes}
    for leg in legs_of(net):
        groups[net.ends[leg][0]].append(leg)
    nodes = [Node(name, separate(legs)) for name, legs in groups.items() if legs]
    tree = as_tree(network_of(nodes or [Node(net.nodes[0].name, ())], net.output, net.extents))
    assert tree is not None
    return tree.network


def _square_and_rounding(terms: Sequence[Tensor]) -> tuple[Fraction, Fraction]:
    """The squared norm of a sum, from inner products, and how far off it may be.

    No bound on the rounding of a large network is near the truth. So it is measured: the arrays
    are scaled by factors that change how every product rounds, and the results compared.
    """
    squares, gross = [], Fraction(0)
    for factor in (1.0, 1.1, 1.3):
        square = Fraction(0)
        for first, second in combinations_with_replacement(terms, 2):
            product = inner_product(first, second)
            arrays = {name: array * factor for name, array in product.arrays.items()}
            value, unit = scaled_value(Tensor(product.network, arrays))
            part = Fraction(float(value.real)) * unit / Fraction(factor) ** len(arrays)
            square += part if first is second else 2 * part
            gross = max(gross, abs(part))
        squares.append(square)
    spread = 4 * (max(squares) - min(squares)) + gross / 2**50
    # Zeros from all three can be terms that cancel to the last bit.
    return squares[0], spread if gross else _rounding_of_zero(terms)


def _rounding_of_zero(terms: Sequence[Tensor]) -> Fraction:
    sizes = [Tensor(t.network, {name: abs(a) for name, a in t.arrays.items()}) for t in terms]
    values = [scaled_value(inner_product(size, size)) for size in sizes]
    return sum([Fraction(float(value)) * unit for value, unit in values], Fraction(0)) / 2**50
