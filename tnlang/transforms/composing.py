"""Transforms that join networks or cut a node out of one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tnlang.errors import SpecError
from tnlang.ir import Index, Input, Names, Network, Node, Size, Tie
from tnlang.ir.draft import Draft
from tnlang.ir.graph import find_node
from tnlang.ir.joining import meet
from tnlang.ir.renaming import (
    conjugate,
    conjugate_content,
    is_conjugated,
    side_by_side,
    tied_copies,
)
from tnlang.ir.verifier import symbolic_shape
from tnlang.syntax import NetworkLike, as_network


def inner(a: NetworkLike, b: NetworkLike) -> Network:
    """The scalar sum of conj(a) times b, with inputs `a_<name>` and `b_<name>`.

    >>> from tnlang.formats import cp, tt
    >>> list(inner(tt((4, 4), rank=2), cp((4, 4), rank=3)).inputs.values())
    [(4, 2), (2, 4), (4, 3), (4, 3)]
    """
    a, b = as_network(a), as_network(b)
    left, right = side_by_side(("a_", conjugate(a)), ("b_", b))
    draft = Draft(left, right)
    if not meet(draft, left.output, right.output, right.size_values):
        raise SpecError(
            f"an inner product needs networks of one shape, not {symbolic_shape(a, a.output)} "
            f"and {symbolic_shape(b, b.output)}"
        )
    return draft.finish(())


def environment(net: NetworkLike, node: str) -> Network:
    """The network without one occurrence of a node: the result's axes, then the node's.

    Contracted with that node's array, it gives the network's value.

    >>> from tnlang.formats import tt
    >>> environment(tt((4, 5, 6), rank=2), "G[2]").shape
    (4, 5, 6, 2, 5, 2)
    """
    net = as_network(net)
    removed = find_node(net, node)
    draft = Draft(net)
    draft.nodes = [other for other in net.nodes if other is not removed]
    for at, heir in enumerate(draft.nodes):
        if isinstance(heir.content, Tie) and heir.content.target == node:
            _inherit(draft.nodes, at, removed, heir.content.conjugate)
            break
    return draft.finish(net.output + removed.axes)


def _inherit(nodes: list[Node], at: int, removed: Node, conjugated: bool) -> None:
    """Let the first tie to a removed node take over its name and its array."""
    content = removed.content
    if isinstance(content, Input):
        content = Input(conjugated)
    elif conjugated:
        content = conjugate_content(content)
        for later, tied in enumerate(nodes):
            if isinstance(tied.content, Tie) and tied.content.target == removed.name:
                nodes[later] = replace(tied, content=conjugate_content(tied.content))
    nodes[at] = Node(removed.name, nodes[at].axes, content)


def substitute(net: NetworkLike, node: str, other: NetworkLike) -> Network:
    """Put `other` in a node's place, and in that of its ties. Its inputs become `<node>_<name>`.

    >>> from tnlang.formats import cp, tt
    >>> substitute(tt((4, 6), rank=2), "G[2]", cp((2, 6), rank=1)).num_parameters
    16
    """
    net, other = as_network(net), as_network(other)
    target = find_node(net, node)
    places = [target]
    places += [n for n in net.nodes if isinstance(n.content, Tie) and n.content.target == node]
    # A conjugated input or tie asks for the conjugate of the array that `other` stands for.
    conjugated = [is_conjugated(place.content) for place in places]
    if isinstance(target.content, Tie):
        conjugated = [False]  # only this occurrence goes, so `other` stands for it as it is
    gone = {place.name for place in places}
    rest = Network(
        net.sizes,
        net.indices,
        tuple([kept for kept in net.nodes if kept.name not in gone]),
        net.output + tuple([axis for place in places for axis in place.axes]),
        net.scale,
    )
    host, guest = side_by_side(("", rest), (f"{node}_", tied_copies(other, conjugated)))
    draft = Draft(host, guest)
    at = net.nodes.index(target)
    draft.nodes = [*host.nodes[:at], *guest.nodes, *host.nodes[at:]]
    order = len(net.output)
    if not meet(draft, host.output[order:], guest.output, guest.size_values):
        raise SpecError(
            f"node '{node}' has shape {symbolic_shape(net, target.axes)}, so a network of shape "
            f"{symbolic_shape(other, other.output)} cannot take its place"
        )
    return draft.finish(host.output[:order])


def contract(net: Network, axes: Sequence[int], other: Network) -> Network:
    """Sum some axes against the last ones of `other`. The remaining axes of both stay, in order."""
    ours, theirs = side_by_side(("", net), ("", other))
    draft = Draft(ours, theirs)
    leading = len(theirs.output) - len(axes)
    summed = tuple([ours.output[axis] for axis in axes])
    if not meet(draft, summed, theirs.output[leading:], theirs.size_values):
        raise SpecError(f"axes {tuple(axes)} of shape {net.shape} do not match {other.shape}")
    kept = [axis for axis in ours.output if axis not in summed]
    return draft.finish((*kept, *theirs.output[:leading]))


def stacked(net: Network, count: int, dim: str) -> Network:
    """`count` networks like this one along a new first axis, which each input gets too."""
    names = Names(net.names)
    size = Size(names.claim(dim), "dim", count)
    leg = Index(names.claim("row"), "leg", size.name)
    inputs = {node.name for node in net.nodes if isinstance(node.content, Input)}
    nodes = [
        replace(node, axes=((leg.name,), *node.axes))
        if (node.content.target if isinstance(node.content, Tie) else node.name) in inputs
        else node
        for node in net.nodes
    ]
    draft = Draft(Network((size, *net.sizes), (leg, *net.indices), tuple(nodes), (), net.scale))
    return draft.finish(((leg.name,), *net.output))
