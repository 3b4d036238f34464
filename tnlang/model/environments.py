"""The compiled pieces of a node's normal equations, when the data cover the whole tensor."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from tnlang.ir import Network, Node
from tnlang.model.messages import CALLS, Environment, Messages, Part, connected_sets
from tnlang.model.normal_equations import Layout
from tnlang.model.simple_form import legs_of, network_of, separate, simple_form
from tnlang.model.tensor import Arrays, Tensor
from tnlang.planning.contraction import lower
from tnlang.planning.planner import quick_order
from tnlang.planning.tree import Order
from tnlang.runtime import Kernel, Memo, kernel
from tnlang.transforms import inner

_CACHED_NETWORKS = 512
_SIDES = ("a_", "b_")
_LARGEST_MESSAGE, _SMALL_MESSAGE = 1 << 25, 1 << 13
# Up to this order, one solve is quicker than diagonalising the Kronecker factors.
_LARGEST_MERGED_GRAM = 36


def two_layers(first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray]) -> Arrays:
    """The inputs of `inner(a, b)`, from those of `a` and `b`."""
    names = _layer_names(tuple(first), tuple(second))
    return dict(zip(names, chain(first.values(), second.values()), strict=True))


@lru_cache(maxsize=64)
def _layer_names(first: tuple[str, ...], second: tuple[str, ...]) -> list[str]:
    return [
        side + name for side, names in zip(_SIDES, (first, second), strict=True) for name in names
    ]


def _order(net: Network) -> Order:
    return quick_order(lower(net, keep_nodes=True).contraction, CALLS)


class Overlap:
    """The inner product of a plain network with another, and each node's environment in it."""

    def __init__(self, net: Network, other: Network) -> None:
        self._network = inner(net, other)
        self._environments: dict[str, Environment] = {}

    @cached_property
    def value(self) -> Kernel:
        return kernel(self._network, CALLS)

    def without(self, name: str) -> Environment:
        if name not in self._environments:
            node, messages = self._network.node_by_name["a_" + name], self._messages
            self._environments[name] = messages.product(messages.around(node.name), node.indices)
        return self._environments[name]

    @cached_property
    def sweep_order(self) -> list[str]:
        """The first network's nodes, in the order in which their environments share most."""
        names = [self._network.nodes[group].name for group in self._messages.in_order()]
        return [name.removeprefix("a_") for name in names if name.startswith("a_")]

    @cached_property
    def _messages(self) -> Messages:
        net = self._network
        groups = [[node.name] for node in net.nodes]
        return Messages(net, groups, _order(net), lambda size, _: size <= _LARGEST_MESSAGE)


class Factor(NamedTuple):
    """A Kronecker factor of a Gram matrix: a block for each value of the legs that are `shared`."""

    shared: tuple[str, ...]
    links: tuple[str, ...]
    shape: tuple[int, int, int]
    matrices: Environment

    @property
    def flops(self) -> float:
        return self.matrices.flops


class Gram(NamedTuple):
    """A node's Gram matrix, and the layout of the array that it acts on."""

    factors: list[Factor]
    layout: Layout

    def matrices(self, layers: Arrays, memo: Memo | None) -> list[np.ndarray]:
        matrices = [factor.matrices(layers, memo) for factor in self.factors]
        return matrices or [np.ones((1, 1, 1))]


class DoubleLayer:
    """The inner product of a plain network with itself, from which its Gram matrices are cut."""

    def __init__(self, net: Network, factored: bool) -> None:
        self._net = net
        self._factored = factored
        self._double = inner(net, net)
        self._legs = set(legs_of(net))
        self._grams: dict[str, Gram] = {}

    def gram(self, name: str) -> Gram:
        if name not in self._grams:
            self._grams[name] = self._build_gram(name)
        return self._grams[name]

    def terms(self, bond: str) -> Environment:
        """The Gram matrix of the terms that sum to the network, one for each value of a bond."""
        name, messages = self._net.ends[bond][0], self._messages
        parts = messages.around("a_" + name) + [messages.part(side + name) for side in _SIDES]
        return messages.product(parts, [layer[bond] for layer in self._in_layers(name)])

    def _build_gram(self, name: str) -> Gram:
        """The pieces whose factors are small are joined with those with blocks, and come first."""
        upper, lower = self._in_layers(name)
        twins = dict(zip(lower.values(), upper.values(), strict=True))
        first: list[Part] = []
        others, order = [], 1
        for piece in connected_sets(self._messages.around("a_" + name), twins):
            shared, links = self._touched(upper, piece)
            if shared or not self._factored or order * self._size(links) <= _LARGEST_MERGED_GRAM:
                first += piece
                order *= self._size(links)
            else:
                others.append(piece)
        factors = [self._factor(upper, lower, piece) for piece in (first, *others) if piece]
        blocks = [leg for factor in factors for leg in factor.shared]
        unknowns = [index for factor in factors for index in factor.links]
        return Gram(factors, Layout(self._net, name, blocks, unknowns))

    def _touched(
        self, upper: Mapping[str, str], piece: list[Part]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The legs and the summed indices of a node that lead into the piece."""
        touched = [i for i, name in upper.items() if any(name in part.ends for part in piece)]
        return (
            tuple([index for index in touched if index in self._legs]),
            tuple([index for index in touched if index not in self._legs]),
        )

    def _factor(
        self, upper: Mapping[str, str], lower: Mapping[str, str], piece: list[Part]
    ) -> Factor:
        shared, links = self._touched(upper, piece)
        output = [upper[i] for i in (*shared, *links)] + [lower[i] for i in links]
        shape = (self._size(shared), self._size(links), self._size(links))
        return Factor(
            shared, links, shape, self._messages.product(piece, output)._replace(shape=shape)
        )

    def _in_layers(self, name: str) -> list[dict[str, str]]:
        """What each of a node's indices is called in either layer."""
        indices, nodes = self._net.node_by_name[name].indices, self._double.node_by_name
        return [dict(zip(indices, nodes[side + name].indices, strict=True)) for side in _SIDES]

    @cached_property
    def _messages(self) -> Messages:
        """Both layers of a node count as one, whose bonds have the squares of their sizes."""
        net, legs = self._net, self._legs
        held = {n.name: [i for i in n.indices if len(net.ends[i]) > 1] for n in net.nodes}
        squares = {i: size if i in legs else size**2 for i, size in net.extents.items()}
        order = _order(network_of([Node(n, separate(held[n])) for n in held], (), squares))
        groups = [[side + name for side in _SIDES] for name in held]
        return Messages(
            self._double, groups, order, lambda size, parts: size <= max(parts, _SMALL_MESSAGE)
        )

    def _size(self, indices: list[str] | tuple[str, ...]) -> int:
        return math.prod([self._net.extents[index] for index in indices])


overlap = lru_cache(_CACHED_NETWORKS)(Overlap)
double_layer = lru_cache(_CACHED_NETWORKS)(DoubleLayer)


def gram_factors(
    tensor: Tensor, node: str, memo: Memo | None = None
) -> list[tuple[tuple[str, ...], np.ndarray]]:
    """The Kronecker factors of a node's Gram matrix, each with the indices that it acts on.

    Rows belong to the conjugated layer. Blocks along a leg that other nodes share are averaged.
    """
    form = simple_form(tensor.network)
    gram, spread = double_layer(form.network, True).gram(node), form.spread(tensor.arrays)
    matrices = gram.matrices(two_layers(spread, spread), memo)
    return [(f.links, m.mean(0)) for f, m in zip(gram.factors, matrices, strict=False)]
