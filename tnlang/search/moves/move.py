"""A move before it is made, and the parts of a network that no move may touch."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from tnlang.ir import Network
from tnlang.ir.resizing import own_inputs, resizable_bonds
from tnlang.model.tensor import Tensor


class Move(NamedTuple):
    """A change to some nodes. It still applies after changes to the others."""

    change: str
    nodes: Sequence[str]
    # The parameters that it adds or saves, and the squared error that each of them gains or loses.
    parameters: int
    price: float
    apply: Callable[[Tensor], Tensor]


class Frozen(NamedTuple):
    """The nodes and bonds (edges and hyperedges) of a spec that keep their shape in every move."""

    nodes: frozenset[str] = frozenset()
    bonds: frozenset[str] = frozenset()

    def free_nodes(self, net: Network) -> list[str]:
        return [node.name for node in net.nodes if node.name not in self.nodes]

    def free_bonds(self, net: Network) -> list[str]:
        return [i.name for i in net.indices if i.kind != "leg" and i.name not in self.bonds]


def frozen_parts(spec: Network, fixed: Collection[str] = ()) -> Frozen:
    """What is fixed or cannot be resized, and nodes that name an index twice."""
    inputs = set(own_inputs(spec)).difference(fixed)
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
