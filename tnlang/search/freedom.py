"""What a search may change in a spec."""

from __future__ import annotations

from typing import NamedTuple

from tnlang.ir import Network
from tnlang.ir.resizing import own_inputs, resizable_bonds


class Frozen(NamedTuple):
    """The nodes and bonds (edges and hyperedges) of a spec that keep their shape in every move."""

    nodes: frozenset[str] = frozenset()
    bonds: frozenset[str] = frozenset()

    def free_nodes(self, net: Network) -> list[str]:
        return [node.name for node in net.nodes if node.name not in self.nodes]

    def free_bonds(self, net: Network) -> list[str]:
        return [i.name for i in net.indices if i.kind != "leg" and i.name not in self.bonds]


def frozen_parts(spec: Network) -> Frozen:
    """What cannot be resized, and nodes that name an index twice, which no matrix can stand for."""
    inputs = set(own_inputs(spec))
    nodes = {
        node.name
        for node in spec.nodes
        if node.name not in inputs or len(set(node.indices)) < len(node.indices)
    }
    resizable = resizable_bonds(spec)
    bonds = {
        index.name
        for index in spec.indices
        if index.kind != "leg"
        and (index.name not in resizable or nodes.intersection(spec.ends[index.name]))
    }
    return Frozen(frozenset(nodes), frozenset(bonds))
