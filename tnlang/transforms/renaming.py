"""Moving networks into one namespace, and conjugating them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tnlang.errors import SpecError
from tnlang.ir import (
    Axes,
    Expression,
    Fill,
    Formula,
    Index,
    Input,
    Network,
    Node,
    Random,
    Size,
    Table,
    Tie,
    apply,
    evaluate,
)
from tnlang.ir.expressions import Operation, replace_names
from tnlang.ir.graph import Content


class Names:
    """The names in use, and new ones that differ from them."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._suffixes: dict[str, int] = {}

    def claim(self, name: str) -> str:
        """Take this name or, if it is in use, one like it: `r[3]` gives `r_2[3]`."""
        new = name
        while new in self.taken:
            stem, bracket, subscripts = name.partition("[")
            self._suffixes[name] = self._suffixes.get(name, 1) + 1
            new = f"{stem}_{self._suffixes[name]}{bracket}{subscripts}"
        self.taken.add(new)
        return new

    def claim_all(self, names: Sequence[str], prefix: str = "") -> dict[str, str]:
        return {name: self.claim(prefix + name) for name in names}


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
        renaming |= names.claim_all([old for old in names_of(net) if old not in renaming], prefix)
    return [_renamed(net, new) for (_, net), new in zip(parts, renamings, strict=True)]


def names_of(net: Network) -> list[str]:
    parts: tuple[Size | Index | Node, ...] = (*net.sizes, *net.indices, *net.nodes)
    return [part.name for part in parts]


def _renamed(net: Network, names: Mapping[str, str]) -> Network:
    """The network with its indices, its nodes and any of its sizes renamed."""

    def expression(old: Any) -> Any:
        return replace_names(old, names) if type(old) is Formula else names.get(old, old)

    def axes(old: Axes) -> Axes:
        return tuple([(names[a[0]],) if len(a) == 1 else tuple([names[i] for i in a]) for a in old])

    def content(old: Content) -> Content:
        if isinstance(old, Tie):
            return Tie(names[old.target], old.conjugate)
        if isinstance(old, Random):
            return Random(old.law, expression(old.deviation), old.seed)
        return old

    sizes = [
        Size(expression(s.name), s.kind, expression(s.value), pinned=s.pinned) for s in net.sizes
    ]
    return Network(
        tuple(sizes),
        tuple([Index(names[i.name], i.kind, expression(i.size)) for i in net.indices]),
        tuple([Node(names[n.name], axes(n.axes), content(n.content)) for n in net.nodes]),
        axes(net.output),
        tuple([expression(factor) for factor in net.scale]),
    )


def tied_copies(net: Network, conjugated: Sequence[bool]) -> Network:
    """The outer product of copies of a network, some conjugated, that share its inputs."""
    first = conjugate(net) if conjugated[0] else net
    indices, nodes = list(first.indices), list(first.nodes)
    output, scale = list(first.output), list(first.scale)
    used = Names(names_of(net))
    for mirrored in conjugated[1:]:
        names = used.claim_all([*net.index_by_name, *net.node_by_name])
        flipped = mirrored != conjugated[0]
        copy = _renamed(conjugate(first) if flipped else first, names)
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
    scale = tuple([_conjugate_factor(factor, net) for factor in net.scale])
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
    return content


def _conjugate_factor(factor: Expression, net: Network) -> Expression:
    if not isinstance(factor, Formula):
        return factor if isinstance(factor, str) else factor.conjugate()
    terms = factor.terms
    if not any(isinstance(term, complex) or term == Operation("^", 2) for term in terms):
        return factor
    mirrored = Formula(tuple([t.conjugate() if isinstance(t, complex) else t for t in terms]))
    sizes = {name: value or 3 for name, value in net.size_values.items()}
    if evaluate(mirrored, sizes) == evaluate(factor, sizes).conjugate():
        return mirrored
    # A root of a negative number is complex with no complex term, and the language has no conj.
    modulus = apply("abs", factor)
    return apply("*", modulus, apply("/", modulus, factor))
