"""The graph of a network as a rooted tree."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from tnlang.ir import Names, Network
from tnlang.model.unfolding import others
from tnlang.transforms.rebuilding import rebuilt


class Tree(NamedTuple):
    """A plain, connected network with no loop or hyperedge, and each leg on one node."""

    network: Network
    order: list[str]  # each node comes straight after the nodes below it
    neighbours: dict[str, dict[str, str]]  # of each node, by the edge that leads there
    up: dict[str, str]  # the edge from each node towards the root
    depth: dict[str, int]

    @property
    def root(self) -> str:
        return self.order[-1]

    def parent(self, node: str) -> str:
        return self.neighbours[node][self.up[node]]

    def span(self, nodes: Sequence[str]) -> tuple[list[str], str]:
        """The edges of the least subtree that holds some nodes, and its node nearest the root."""
        top, edges = nodes[0], []
        covered = {top}
        for node in nodes:
            while node not in covered:
                if self.depth[node] > self.depth[top]:
                    covered.add(node)
                    edges.append(self.up[node])
                    node = self.parent(node)
                else:
                    edges.append(self.up[top])
                    covered.add(top := self.parent(top))
        return edges, top

    def median(self, first: str, second: str, third: str) -> str:
        """Where the paths between three nodes meet."""
        pairs = (first, second), (second, third), (first, third)
        return max([self.span(pair)[1] for pair in pairs], key=self.depth.__getitem__)


class _Components:
    """Which nodes are joined so far."""

    def __init__(self, nodes: Iterable[str]) -> None:
        self._parents = {node: node for node in nodes}

    def join(self, first: str, second: str) -> bool:
        """Whether they were apart."""
        first, second = self._find(first), self._find(second)
        self._parents[second] = first
        return first != second

    def _find(self, node: str) -> str:
        parents = self._parents
        while parents[node] != node:
            parents[node] = node = parents[parents[node]]
        return node


def connected(net: Network) -> Network:
    """A plain network with edges of rank 1, as last axes, between the parts that no bond joins."""
    parts = _Components(net.node_by_name)
    for index in net.indices:
        if index.kind != "leg":
            first, *rest = net.ends[index.name]
            for end in rest:
                parts.join(first, end)
    return _linked(net, parts, ())


def as_tree(net: Network, root: str | None = None) -> Tree | None:
    """A plain network as a tree, if it is one but for bonds of rank 1, which come and go freely.

    The arrays then differ only by axes of size 1. The default root is the first node.
    """
    root = net.nodes[0].name if root is None else root
    if tree := _strict_tree(net, root):
        return tree
    parts, extents, spare = _Components(net.node_by_name), net.extents, set()
    for index in sorted(net.indices, key=lambda index: extents[index.name] == 1):
        name, ends = index.name, net.ends[index.name]
        if len(ends) == 1 or (index.kind != "leg" and len(ends) == 2 and parts.join(*ends)):
            continue
        if extents[name] > 1:
            return None
        if index.kind != "leg":
            spare.add(name)
    return _strict_tree(_linked(net, parts, spare), root)


def _strict_tree(net: Network, root: str) -> Tree | None:
    neighbours: dict[str, dict[str, str]] = {name: {} for name in net.node_by_name}
    edges = 0
    for index in net.indices:
        name, ends = index.name, net.ends[index.name]
        if index.kind != "leg" and len(ends) == 2:
            neighbours[ends[0]][name], neighbours[ends[1]][name] = ends[1], ends[0]
            edges += 1
        elif index.kind != "leg" or (len(ends) > 1 and net.extents[name] > 1):
            return None
    order, up, depth, waiting = [], {}, {root: 0}, [root]
    while waiting:
        order.append(node := waiting.pop())
        for edge, other in neighbours[node].items():
            if other not in depth:
                up[other], depth[other] = edge, depth[node] + 1
                waiting.append(other)
    is_tree = len(order) == len(neighbours) == edges + 1
    return Tree(net, order[::-1], neighbours, up, depth) if is_tree else None


def _linked(net: Network, parts: _Components, spare: Collection[str]) -> Network:
    gaps = [pair for pair in pairwise(net.node_by_name) if parts.join(*pair)]
    if not (gaps or spare):
        return net
    nodes = {name: others(net, name, spare) for name in net.node_by_name}
    extents, names = dict(net.extents), Names(net.names)
    for pair in gaps:
        extents[edge := names.claim_member("r")] = 1
        nodes |= {name: (*nodes[name], edge) for name in pair}
    return rebuilt(net, nodes, extents, net.output)
