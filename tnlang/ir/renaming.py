"""Moving networks into one namespace, and conjugating them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tnlang.errors import SpecError
from tnlang.ir.expressions import Expression, Formula, Operation, Table, evaluate, replace_names
from tnlang.ir.graph import (
    Axes,
    Computed,
    Content,
    Fill,
    Index,
    Input,
    Network,
    Node,
    Random,
    Size,
    Tie,
    replace_sizes,
)
from tnlang.ir.names import Names

_CONJUGATE = Operation("conj", 1)


def side_by_side(*parts: tuple[str, Network]) -> list[Network]:
    """Networks whose names do not clash, each with its prefix put before its names.

    Random nodes keep their names, and inputs get exactly the prefix. Any other name gets a
    suffix too where it needs one.
    """
    randoms = [{n.name: n.name for n in net.nodes if type(n.content) is Random} for _, net in parts]
    names = Names(name for kept in randoms for name in kept)
    renamings = []
    for (prefix, net), kept in zip(parts, randoms, strict=True):
        inputs = {n.name: prefix + n.name for n in net.nodes if type(n.content) is Input}
        if clashes := names.taken.intersection(inputs.values()):
            raise SpecError(f"two nodes would be named '{min(clashes)}'; rename one of them")
        names.taken.update(inputs.values())
        renamings.append(kept | inputs)
    for (prefix, net), renaming in zip(parts, renamings, strict=True):
        renaming |= names.claim_all([old for old in net.names if old not in renaming], prefix)
    return [renamed(net, new) for (_, net), new in zip(parts, renamings, strict=True)]


def renamed(net: Network, names: Mapping[str, Any]) -> Network:
    """The network with its indices, its nodes and any of its sizes renamed."""

    def expression(old: Any) -> Any:
        return replace_names(old, names) if type(old) is Formula else names.get(old, old)

    def axes(old: Axes) -> Axes:
        return tuple([(names[a[0]],) if len(a) == 1 else tuple([names[i] for i in a]) for a in old])

    def content(old: Content) -> Content:
        if isinstance(old, Tie):
            return Tie(names[old.target], old.conjugate)
        return replace_sizes(old, names)

    sizes = [
        Size(expression(s.name), s.kind, expression(s.value), s.span, s.pinned) for s in net.sizes
    ]
    return Network(
        tuple(sizes),
        tuple([Index(names[i.name], i.kind, expression(i.size), i.span) for i in net.indices]),
        tuple([Node(names[n.name], axes(n.axes), content(n.content), n.span) for n in net.nodes]),
        axes(net.output),
        tuple([expression(factor) for factor in net.scale]),
    )


def tied_copies(net: Network, conjugated: Sequence[bool]) -> Network:
    """The outer product of copies of a network, some conjugated, that share its inputs."""
    first = conjugate(net) if conjugated[0] else net
    indices, nodes = list(first.indices), list(first.nodes)
    output, scale = list(first.output), list(first.scale)
    used = Names(net.names)
    for mirrored in conjugated[1:]:
        names = used.claim_all([*net.index_by_name, *net.node_by_name])
        flipped = mirrored != conjugated[0]
        copy = renamed(conjugate(first) if flipped else first, names)
        for original, node in zip(first.nodes, copy.nodes, strict=True):
            content = original.content
            target = content.target if isinstance(content, Tie) else original.name
            nodes.append(replace(node, content=Tie(target, is_conjugated(content) != flipped)))
        indices += copy.indices
        output += copy.output
        scale += copy.scale
    return Network(net.sizes, tuple(indices), tuple(nodes), tuple(output), tuple(scale))


def conjugate(net: Network) -> Network:
    """The complex conjugate of a network's value, from the same inputs."""
    by_name = net.node_by_name
    nodes = []
    for node in net.nodes:
        content = node.content
        # A tie to a constant follows it, but an input's array stays as the caller gives it.
        if not isinstance(content, Tie) or isinstance(by_name[content.target].content, Input):
            content = conjugate_content(content)
        nodes.append(Node(node.name, node.axes, content))
    scale = tuple([conjugate_factor(factor, net) for factor in net.scale])
    return Network(net.sizes, net.indices, tuple(nodes), net.output, scale)


def is_conjugated(content: Content) -> bool:
    return isinstance(content, Input | Tie) and content.conjugate


def conjugate_content(content: Content) -> Content:
    """What a node holds once it is conjugated."""
    if isinstance(content, Input):
        return Input(not content.conjugate)
    if isinstance(content, Tie):
        return Tie(content.target, not content.conjugate)
    if isinstance(content, Fill):
        return Fill(content.value.conjugate())
    if isinstance(content, Table):
        return replace(content, values=tuple([value.conjugate() for value in content.values]))
    if isinstance(content, Computed) and content.has_complex:
        return Computed(_conjugated(content.formula))
    return content


def conjugate_factor(factor: Expression, net: Network) -> Expression:
    if not isinstance(factor, Formula):
        return factor if isinstance(factor, str) else factor.conjugate()
    terms = factor.terms
    if not any(isinstance(term, complex) or term == Operation("^", 2) for term in terms):
        return factor
    mirrored = Formula(tuple([t.conjugate() if isinstance(t, complex) else t for t in terms]))
    sizes = {name: value or 3 for name, value in net.size_values.items()}
    if evaluate(mirrored, sizes) == evaluate(factor, sizes).conjugate():
        return mirrored
    return _conjugated(factor)  # a root of a negative number is complex with no complex term


def _conjugated(formula: Formula) -> Formula:
    *rest, last = formula.terms
    undoes = last == _CONJUGATE and len(rest) > 1
    return Formula(tuple(rest) if undoes else (*formula.terms, _CONJUGATE))
