"""Networks of inputs with other ranks or another graph, which keep the names of an earlier one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from tnlang.ir import Axes, Expression, Index, Names, Network, Node, Size
from tnlang.ir.graph import index_kind
from tnlang.ir.resizing import feeding_sizes, free_ranks


def with_ranks(net: Network, extents: Mapping[str, int]) -> Network:
    """A network of inputs with other sizes for some bonds. A rank follows them if they agree.

    >>> from tnlang import parse
    >>> net = parse("rank R = 2; edge r, s : R; node A(r); node B(r, s); node C(s)")
    >>> with_ranks(net, {"r": 3, "s": 3}).size_values, with_ranks(net, {"r": 3}).size_values
    ({'R': 3}, {'R': 2, 'R2[1]': 3})
    """
    old, new = net.extents, net.extents | dict(extents)
    if new == old:
        return net
    wanted: dict[Expression, int] = {}
    free: set[Expression] = set(free_ranks(net))
    for index in net.indices:
        if wanted.setdefault(index.size, new[index.name]) != new[index.name]:
            free.discard(index.size)
    sizes, followers = list(net.sizes), set()
    for at, size in enumerate(sizes):
        if size.name in free and size.name in wanted and isinstance(size.value, int):
            followers.add(size.name)
            if wanted[size.name] != size.value:
                sizes[at] = Size(size.name, "rank", wanted[size.name])
    indices, names = list(net.indices), None
    for at, index in enumerate(indices):
        if new[index.name] != old[index.name] and index.size not in followers:
            value: Expression = new[index.name]
            if not isinstance(index.size, int):
                names = names or Names(net.names)
                sizes.append(Size(names.claim_member("R"), "rank", value))
                value = sizes[-1].name
            indices[at] = Index(index.name, index.kind, value)
    kept = _in_use(sizes, indices) if names else tuple(sizes)
    resized = Network(kept, tuple(indices), net.nodes, net.output)
    # Small jobs would spend a tenth of their time finding these again.
    known = vars(net).keys() & {"ends", "node_by_name", "is_plain", "shape"}
    vars(resized).update({name: getattr(net, name) for name in known}, extents=new)
    return resized


def rebuilt(
    old: Network, nodes: Mapping[str, tuple[str, ...]], extents: Mapping[str, int], output: Axes
) -> Network:
    """Inputs with these indices. What `old` declares stays as it is wherever it still holds."""
    legs = {leg for axis in output for leg in axis}
    ends = Counter([index for indices in nodes.values() for index in indices])
    sizes, indices, names = list(old.sizes), [], Names([*old.names, *ends, *nodes])
    for name in dict.fromkeys([*filter(ends.__contains__, old.index_by_name), *ends]):
        index = old.index_by_name.get(name)
        kind = index_kind(name in legs, ends[name], index)
        if kind == "leg" and (index is None or old.extents[name] != extents[name]):
            index = Index(name, kind, extents[name])
        elif index is None:
            sizes.append(Size(names.claim_member("R"), "rank", extents[name]))
            index = Index(name, kind, sizes[-1].name)
        indices.append(index if index.kind == kind else Index(name, kind, index.size))
    made = tuple([_node(old, name, held) for name, held in nodes.items()])
    net = Network(_in_use(sizes, indices), tuple(indices), made, output)
    return with_ranks(net, {name: extents[name] for name in ends})


def _node(old: Network, name: str, indices: tuple[str, ...]) -> Node:
    before = old.node_by_name.get(name)
    if before is None or before.indices != indices:
        return Node(name, tuple(zip(indices)))
    return before if old.is_plain else Node(name, before.axes)


def _in_use(sizes: Sequence[Size], indices: Sequence[Index]) -> tuple[Size, ...]:
    used = {*[index.size for index in indices], *feeding_sizes(sizes, indices)}
    return tuple([size for size in sizes if size.name in used])
