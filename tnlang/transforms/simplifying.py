"""Removing the nodes that the graph itself can express."""

from __future__ import annotations

from tnlang.ir import Fill, Identity, Network, Node, Tie
from tnlang.ir.draft import Draft
from tnlang.ir.joining import join
from tnlang.ir.renaming import conjugate_content
from tnlang.syntax import NetworkLike, as_network


def simplify(net: NetworkLike) -> Network:
    """The same value and inputs, with identities as shared indices and fills in the scale.

    An identity stays where it joins legs, axes of different lengths, or factors that do not
    nest. Legs that touch nothing else keep a node of ones.

    >>> from tnlang import parse
    >>> net = parse("leg i : 3; edge j : 3; node I(i, j) = identity; node v(j); node c() = 2")
    >>> small = simplify(net)
    >>> [(node.name, node.indices) for node in small.nodes], small.scale
    ([('v', ('i',))], (2,))
    """
    net = as_network(net)
    kept, identities, factors = [], [], []
    for node in net.nodes:
        content = node.content
        if isinstance(content, Tie):
            shared = net.node_by_name[content.target].content
            if isinstance(shared, Fill | Identity):
                content = conjugate_content(shared) if content.conjugate else shared
        if isinstance(content, Fill):
            factors.append(content.value)
        elif not isinstance(content, Identity):
            kept.append(node)
        elif _joins_only_legs(net, node):
            kept.append(Node(node.name, node.axes, content))
        else:
            identities.append(node)
    if not (identities or factors):
        return net
    # A complex 1 stays, because it makes the result complex.
    scale = tuple([factor for factor in factors if factor != 1 or isinstance(factor, complex)])
    draft = Draft(Network(net.sizes, net.indices, tuple(kept), net.output, net.scale + scale))
    for node in identities:
        _dissolve(draft, node)
    return draft.finish(net.output)


def _joins_only_legs(net: Network, node: Node) -> bool:
    """Whether an identity is a part of the result itself, which no shared index can state."""
    legs = {index for index in node.indices if net.index_by_name[index].kind == "leg"}
    return len(legs) == len(node.indices) and len(node.axes) > 1


def _dissolve(draft: Draft, identity: Node) -> None:
    by_length: dict[tuple[int, str | None], tuple[str, ...]] = {}
    for axis in identity.axes:
        if (length := draft.length(axis)) in by_length:
            join(draft, by_length[length], axis)
        else:
            by_length[length] = axis
    if len(by_length) > 1:
        draft.nodes.append(
            Node(draft.names.claim(identity.name), tuple(by_length.values()), Identity())
        )
