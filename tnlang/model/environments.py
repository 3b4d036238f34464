"""The compiled pieces of a node's normal equations, when the data cover the whole tensor."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tnlang.ir import Network, Node
from tnlang.model.messages import Environment, Messages
from tnlang.model.normal_equations import Layout
from tnlang.model.simple_form import legs_of, network_of, separate, simple_form
from tnlang.model.tensor import Arrays, Tensor
from tnlang.planning.contraction import lower
from tnlang.planning.planner import quick_order
from tnlang.planning.tree import Order
from tnlang.runtime import Kernel, Memo, kernel
from tnlang.transforms import inner

_CACHED_NETWORKS = 512
_CALLS = 20
_LARGEST_MESSAGE, _SMALL_MESSAGE = 1 << 25, 1 << 13
# Up to this order, one solve is quicker than diagonalising the Kronecker factors.
_LARGEST_MERGED_GRAM = 36


def two_layers(first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray]) -> Arrays:
    """The inputs of `inner(a, b)`, from those of `a` and `b`."""
    layers = {"a_" + name: array for name, array in first.items()}
    layers.update({"b_" + name: array for name, array in second.items()})
    return layers


def _order(net: Network) -> Order:
    return quick_order(lower(net, keep_nodes=True).contraction, _CALLS)


class Overlap:
    """The inner product of a plain network with another, and each node's environment in it."""

    def __init__(self, net: Network, other: Network) -> None:
        self._network = inner(net, other)
        self._environments: dict[str, Environment] = {}

    @cached_property
    def value(self) -> Kernel:
        return kernel(self._network, _CALLS)

    def without(self, name: str) -> Kernel:
        return self.environment(name).kernel

    def environment(self, name: str) -> Environment:
        if name not in self._environments:
            node = self._network.node_by_name["a_" + name]
            group = self._network.nodes.index(node)
            self._environments[name] = self._messages.towards(group, node.indices)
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
    kernel: Kernel
    flops: float


class Gram(NamedTuple):
    """A node's Gram matrix, and the layout of the array that it acts on."""

    factors: list[Factor]
    layout: Layout

    def matrices(self, layers: Arrays, memo: Memo | None) -> list[np.ndarray]:
        matrices = [factor.kernel(layers, memo).reshape(factor.shape) for factor in self.factors]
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

    def _build_gram(self, name: str) -> Gram:
        indices = self._net.node_by_name[name].indices
        factors = [self._factor(name, piece) for piece in self._merged(indices, self._pieces(name))]
        shared = [leg for factor in factors for leg in factor.shared]
        links = [index for factor in factors for index in factor.links]
        return Gram(factors, Layout(self._net, name, shared, links))

    def _pieces(self, name: str) -> list[list[str]]:
        """The connected parts that remain without the node."""
        net, seen, pieces = self._net, {name}, []
        for start in net.node_by_name:
            if start not in seen:
                seen.add(start)
                pieces.append(piece := [start])
                for member in piece:
                    for index in net.node_by_name[member].indices:
                        piece += [end for end in net.ends[index] if end not in seen]
                        seen.update(net.ends[index])
        return pieces

    def _merged(self, indices: tuple[str, ...], pieces: list[list[str]]) -> list[list[str]]:
        """Join the pieces whose factors are small, and those with blocks, which come first."""
        first: list[str] = []
        others, order = [], 1
        for piece in pieces:
            shared, links = self._touched(indices, piece)
            if shared or not self._factored or order * self._size(links) <= _LARGEST_MERGED_GRAM:
                first += piece
                order *= self._size(links)
            else:
                others.append(piece)
        return [first, *others] if first else others

    def _touched(
        self, indices: tuple[str, ...], piece: list[str]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The legs and the summed indices, among these, that lead into the piece."""
        members = set(piece)
        touched = [index for index in indices if not members.isdisjoint(self._net.ends[index])]
        return (
            tuple([index for index in touched if index in self._legs]),
            tuple([index for index in touched if index not in self._legs]),
        )

    def _factor(self, name: str, piece: list[str]) -> Factor:
        indices, nodes = self._net.node_by_name[name].indices, self._double.node_by_name
        shared, links = self._touched(indices, piece)
        upper, lower = (dict(zip(indices, nodes[s + name].indices, strict=True)) for s in _SIDES)
        output = [upper[i] for i in (*shared, *links)] + [lower[i] for i in links]
        shape = (self._size(shared), self._size(links), self._size(links))
        group = list(self._net.node_by_name).index(name)
        among = {side + node for side in _SIDES for node in piece}
        return Factor(shared, links, shape, *self._messages.towards(group, output, among))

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


_SIDES = ("a_", "b_")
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
