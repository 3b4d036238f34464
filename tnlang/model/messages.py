"""The environments of all the nodes of a closed network, from one tree of products.

Each edge of a contraction tree carries a message either way: the product of all that lies behind
it. A node's environment is the message that reaches it, so a sweep over every node takes about
three contractions of the network, and one search for an order. Given a memo, a message is computed
again only once an array behind it has been replaced.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tnlang.ir import Input, Network
from tnlang.model.blocks import product_kernel
from tnlang.model.tensor import Arrays
from tnlang.planning.tree import Order
from tnlang.runtime import Kernel, Memo
from tnlang.runtime.constants import constant_array

CALLS = 20  # that planning expects of each product


class Part(NamedTuple):
    """A node of the network, or the product of some parts."""

    name: str
    ends: Mapping[str, int]  # its indices in order, and how many nodes within it hold each
    shape: tuple[int, ...]
    is_conjugated: bool = False
    product: Environment | None = None


class Environment(NamedTuple):
    """The product of some parts, as a function of the network's arrays."""

    messages: Messages
    kernel: Kernel
    names: list[str]
    products: list[tuple[str, Environment]]  # the parts that are products themselves
    shape: tuple[int, ...]
    # With a fair share of the work that it has in common with the others, given a memo.
    flops: float

    def __call__(self, arrays: Mapping[str, np.ndarray], memo: Memo | None = None) -> np.ndarray:
        messages, kernel, names, products, shape, _ = self
        known = messages.still_known(arrays, memo)
        if missing := [pair for pair in products if pair[0] not in known]:
            for _, product in missing:
                if product.products:
                    missing += [pair for pair in product.products if pair[0] not in known]
            for name, product in reversed(missing):
                known[name] = product.kernel.run(map(known.__getitem__, product.names), memo)
        return kernel.run(map(known.__getitem__, names), memo).reshape(shape)


class Messages:
    """`order` joins the `groups` of nodes. Parts are multiplied if `is_worth(size, their size)`."""

    def __init__(
        self,
        net: Network,
        groups: Sequence[Sequence[str]],
        order: Order,
        is_worth: Callable[[int, int], bool],
    ) -> None:
        self._net, self._groups, self._is_worth = net, groups, is_worth
        # Such as the identity between the factors of an axis that do not nest.
        self._constants = {
            node.name: constant_array(net, node)
            for node in net.nodes
            if not isinstance(node.content, Input)
        }
        self._group_of = {name: number for number, group in enumerate(groups) for name in group}
        self._neighbours: dict[int, list[int]] = {n: [] for n in range(len(groups) + len(order))}
        for product, pair in enumerate(order, len(groups)):
            for factor in pair:
                self._neighbours[product].append(factor)
                self._neighbours[factor].append(product)
        # For each directed edge of the tree: its parts, and the number of groups behind it.
        self._messages: dict[tuple[int, int], tuple[list[Part], int]] = {}
        self._readers: dict[str, list[str]] = {}  # the products that each part is a factor of

    def around(self, node: str) -> list[Part]:
        """Parts that hold all the nodes outside a node's group."""
        group, count = self._group_of[node], len(self._groups)
        edges = [(near, group) for near in self._neighbours[group]]
        for near, far in edges:
            if (near, far) not in self._messages:
                edges += [(other, near) for other in self._neighbours[near] if other != far]
        for near, far in reversed(edges):
            if (near, far) not in self._messages:
                sides = [self._messages[n, near] for n in self._neighbours[near] if n != far]
                if near < count:
                    sides = [(list(map(self.part, self._groups[near])), 1)]
                behind = sum([groups for _, groups in sides])
                parts = [part for side, _ in sides for part in side]
                if far >= count:  # or else the last kernel multiplies them
                    parts = self._combined(parts, f"{near} to {far}", count - behind)
                self._messages[near, far] = parts, behind
        return self._messages[edges[0]][0] if edges else []

    def part(self, name: str) -> Part:
        node = self._net.node_by_name[name]
        ends = dict.fromkeys(node.indices, 1)
        return Part(name, ends, self._shape(ends), node.content == Input(conjugate=True))

    def product(self, parts: Sequence[Part], output: Iterable[str], users: int = 1) -> Environment:
        """Summed over all but `output`. So many `users` share its work."""
        output = tuple(output)
        # A leg of size 1 may have no counterpart in the other layer.
        held = tuple([i for i in output if any(i in part.ends for part in parts)])
        kernel = product_kernel(
            tuple([tuple(part.ends) for part in parts]),
            tuple([part.shape for part in parts]),
            held,
            tuple([number for number, part in enumerate(parts) if part.is_conjugated]),
            CALLS,
        )
        names = [part.name for part in parts]
        products = [(part.name, part.product) for part in parts if part.product]
        flops = kernel.flops / users + sum([product.flops for _, product in products])
        return Environment(self, kernel, names, products, self._shape(output), flops)

    def still_known(self, arrays: Mapping[str, np.ndarray], memo: Memo | None) -> Arrays:
        """The arrays, and the products of them that were added to this dict in earlier calls."""
        known = memo.notes.get(self) if memo else None
        if known is None:
            known = {**arrays, **self._constants}
            return memo.notes.setdefault(self, known) if memo else known
        stale = []
        for name, array in arrays.items():
            if known.get(name) is not array:
                known[name] = array
                stale.append(name)
        for name in stale:
            for reader in self._readers.get(name, ()):
                if known.pop(reader, None) is not None:
                    stale.append(reader)
        return known

    def in_order(self) -> list[int]:
        """The groups in an order in which each environment has most in common with the last."""
        order, seen, waiting = [], {0}, [0]
        while waiting:
            order.append(vertex := waiting.pop())
            waiting += [other for other in self._neighbours[vertex] if other not in seen]
            seen.update(self._neighbours[vertex])
        return [vertex for vertex in order if vertex < len(self._groups)]

    def _combined(self, parts: list[Part], edge: str, users: int) -> list[Part]:
        """The parts, with each connected set of them multiplied where that is worth it."""
        combined: list[Part] = []
        for members in connected_sets(parts, {}):
            ends: Counter[str] = Counter()
            for part in members:
                ends.update(part.ends)
            left = {i: count for i, count in ends.items() if count < len(self._net.ends[i])}
            shape, numbers = self._shape(left), sum([math.prod(part.shape) for part in members])
            if len(members) > 1 and self._is_worth(math.prod(shape), numbers):
                name = f"<product {len(combined)} from {edge}>"
                for part in members:
                    self._readers.setdefault(part.name, []).append(name)
                members = [Part(name, left, shape, product=self.product(members, left, users))]
            combined += members
        return combined

    def _shape(self, indices: Iterable[str]) -> tuple[int, ...]:
        return tuple(map(self._net.extents.__getitem__, indices))


def connected_sets(parts: Iterable[Part], twins: Mapping[str, str]) -> list[list[Part]]:
    """A shared index connects parts, as do an index and its twin. All scalars make one set."""
    pieces: list[tuple[list[Part], set[str]]] = []
    for part in parts:
        members, indices = [part], {twins.get(index, index) for index in part.ends} or {""}
        for piece in [piece for piece in pieces if not piece[1].isdisjoint(indices)]:
            pieces = [other for other in pieces if other is not piece]
            members, indices = piece[0] + members, piece[1] | indices
        pieces.append((members, indices))
    return [members for members, _ in pieces]
