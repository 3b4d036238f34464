"""The environments of all the nodes of a closed network, from one tree of products.

Each edge of a contraction tree carries a message either way: the product of all that lies behind
it. A node's environment is the message that reaches it, so a sweep over every node takes about
three contractions of the network, and one search for an order.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from tnlang.ir import Fill, Network, Node
from tnlang.model.simple_form import network_of, separate
from tnlang.planning.tree import Order
from tnlang.runtime import Kernel, kernel


class _Part(NamedTuple):
    """A node of the network, or the product of some parts."""

    node: Node
    # One of the network's nodes within it, and how many of them hold each of its indices.
    member: str
    ends: Mapping[str, int]
    size: int
    factors: Sequence[_Part] = ()


class Environment(NamedTuple):
    kernel: Kernel
    # With a fair share of the work that it has in common with the others, given a memo.
    flops: float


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
        self._neighbours: dict[int, list[int]] = {n: [] for n in range(len(groups) + len(order))}
        for product, pair in enumerate(order, len(groups)):
            for factor in pair:
                self._neighbours[product].append(factor)
                self._neighbours[factor].append(product)
        # For each directed edge of the tree: its parts, and the number of groups behind it.
        self._messages: dict[tuple[int, int], tuple[list[_Part], int]] = {}
        self._kernels: dict[str, Kernel] = {}
        self._users: dict[str, int] = {}

    def towards(
        self, group: int, output: Sequence[str], among: Collection[str] = ()
    ) -> Environment:
        """The product of all the nodes outside a group, or of some connected pieces of them."""
        (source,) = self._neighbours[group]
        parts = [part for part in self._message(source, group) if not among or part.member in among]
        products = [part for part in parts if part.factors]
        for part in products:
            products += [factor for factor in part.factors if factor.factors]
        for part in products:
            if part.node.name not in self._kernels:
                self._kernels[part.node.name] = self._compiled(part.factors, part.node.indices)
        kernels = [(part.node.name, self._kernels[part.node.name]) for part in reversed(products)]
        last = self._compiled(parts, output)
        shares = sum([product.flops / self._users[name] for name, product in kernels])
        if (chain := last.fed_by(kernels)) is None:  # too large to hold, so planned as a whole
            inner = [factor for part in products for factor in part.factors]
            chain = self._compiled([part for part in parts + inner if not part.factors], output)
        return Environment(chain, last.flops + shares)

    def in_order(self) -> list[int]:
        """The groups in an order in which each environment has most in common with the last."""
        order, seen, waiting = [], {0}, [0]
        while waiting:
            order.append(vertex := waiting.pop())
            waiting += [other for other in self._neighbours[vertex] if other not in seen]
            seen.update(self._neighbours[vertex])
        return [vertex for vertex in order if vertex < len(self._groups)]

    def _message(self, source: int, target: int) -> list[_Part]:
        edges = [(source, target)]
        for near, far in edges:
            if (near, far) not in self._messages:
                edges += [(other, near) for other in self._neighbours[near] if other != far]
        for near, far in reversed(edges):
            if (near, far) not in self._messages:
                if near < len(self._groups):
                    sides = [([self._leaf(name)], 0) for name in self._groups[near]] + [([], 1)]
                else:
                    sides = [self._messages[n, near] for n in self._neighbours[near] if n != far]
                behind = sum([count for _, count in sides])
                parts = [part for side, _ in sides for part in side]
                is_final = far < len(self._groups)  # the last kernel multiplies these
                self._messages[near, far] = (
                    parts if is_final else self._combined(parts, behind),
                    behind,
                )
        return self._messages[source, target][0]

    def _leaf(self, name: str) -> _Part:
        node = self._net.node_by_name[name]
        return _Part(node, name, Counter(node.indices), self._size(node.indices))

    def _combined(self, parts: list[_Part], behind: int) -> list[_Part]:
        """The parts, with each connected set of them multiplied where that is worth it."""
        pieces: list[tuple[list[_Part], Counter[str]]] = []
        for part in parts:
            members, ends = [part], Counter(part.ends)
            for piece in [piece for piece in pieces if not piece[1].keys().isdisjoint(part.ends)]:
                pieces = [other for other in pieces if other is not piece]
                members, ends = piece[0] + members, piece[1] + ends
            pieces.append((members, ends))
        combined = []
        for members, ends in pieces:
            left = {i: count for i, count in ends.items() if count < len(self._net.ends[i])}
            size = self._size(left)
            if len(members) > 1 and self._is_worth(size, sum([part.size for part in members])):
                node = Node(f"<product {len(self._users)}>", separate(left))
                self._users[node.name] = len(self._groups) - behind
                members = [_Part(node, members[0].member, left, size, members)]
            combined += members
        return combined

    def _compiled(self, parts: Sequence[_Part], output: Sequence[str]) -> Kernel:
        nodes = [part.node for part in parts]
        # A leg of size 1 may have no counterpart in the other layer.
        if lone := [i for i in output if not any(i in part.ends for part in parts)]:
            nodes.append(Node("<ones>", separate(lone), Fill(1)))
        return kernel(network_of(nodes, separate(output), self._net.extents))

    def _size(self, indices: Collection[str]) -> int:
        return math.prod([self._net.extents[index] for index in indices])
