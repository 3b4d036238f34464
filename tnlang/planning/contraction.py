"""A network as the planner sees it: numbered operands over numbered labels."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from tnlang.ir import Fill, Identity, Input, Network, Node, Number, Tie, evaluate

Layout = tuple[int, ...]  # the labels of a C-contiguous array, slowest first

# Scale factors are multiplied together only while even float32 holds their product.
_SAFE_MAGNITUDE = 1e30


class Contraction(NamedTuple):
    """No label has size 1. An operand may repeat a label; the output does not."""

    operands: tuple[Layout, ...]
    output: Layout
    sizes: tuple[int, ...]
    static: frozenset[int] = frozenset()  # operands that are the same in every call

    def size(self, labels: Iterable[int]) -> int:
        sizes, product = self.sizes, 1
        for label in labels:
            product *= sizes[label]
        return product

    def resized(self, sizes: tuple[int, ...]) -> Contraction:
        def kept(layout: Layout) -> Layout:
            return tuple([label for label in layout if sizes[label] > 1])

        return Contraction(tuple(map(kept, self.operands)), kept(self.output), sizes, self.static)


class Source(NamedTuple):
    """The node whose array an operand reads. A factor of the scale is a scalar node."""

    node: Node
    conjugate: bool = False


class Lowered(NamedTuple):
    network: Network  # after simplification
    contraction: Contraction
    sources: tuple[Source, ...]
    index_names: tuple[str, ...]  # by label


def lower(net: Network, keep_nodes: bool = False) -> Lowered:
    """Number the indices of a network whose sizes are all known."""
    if not keep_nodes and any(isinstance(node.content, Fill | Identity) for node in net.nodes):
        from tnlang.transforms import simplify

        net = simplify(net)
    extents = net.extents
    labels: dict[str, int] = {}

    def layout(axes: tuple[tuple[str, ...], ...]) -> Layout:
        return tuple(
            [labels.setdefault(i, len(labels)) for axis in axes for i in axis if extents[i] > 1]
        )

    operands, sources = [], []
    for node in net.nodes:
        content = node.content
        if isinstance(content, Tie):
            sources.append(Source(net.node_by_name[content.target], content.conjugate))
        else:
            sources.append(Source(node, isinstance(content, Input) and content.conjugate))
        operands.append(layout(node.axes))
    for number, factor in enumerate(scale_factors(net), 1):
        sources.append(Source(Node(f"scale {number}", (), Fill(factor))))
        operands.append(())
    sizes = tuple([extents[name] for name in labels])
    contraction = Contraction(tuple(operands), layout(net.output), sizes)
    return Lowered(net, contraction, tuple(sources), tuple(labels))


def scale_factors(net: Network) -> list[Number]:
    factors: list[Number] = []
    for expression in net.scale:
        factor = evaluate(expression, net.size_values)
        while isinstance(factor, int) and factor.bit_length() > 1000:  # too large for a float
            factors.append(math.ldexp(1, 900))
            factor >>= 900
        if factors and 1 / _SAFE_MAGNITUDE < abs(factors[-1] * factor) < _SAFE_MAGNITUDE:
            factor *= factors.pop()
        factors.append(factor * 1.0)
    return [factor for factor in factors if factor != 1]
