"""A network under construction, whose indices can be split and merged.

Whatever joins or cuts networks edits a `Draft`. `finish` repairs what the edits left
behind, so that the result is valid by construction.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from tnlang.errors import SpecError
from tnlang.ir.expressions import Expression, Formula, evaluate, replace_names
from tnlang.ir.graph import (
    Axes,
    Computed,
    Fill,
    Identity,
    Index,
    Network,
    Node,
    Random,
    Tie,
    index_kind,
    replace_sizes,
)
from tnlang.ir.names import Names

# The extent of an open dim, for comparing factors: a prime, so that nothing divides it.
OPEN = 2**127 - 1


class Draft:
    """The parts of some networks whose names do not clash, random nodes aside."""

    def __init__(self, *networks: Network) -> None:
        self.sizes = {size.name: size for net in networks for size in net.sizes}
        self.indices = {index.name: index for net in networks for index in net.indices}
        self.nodes = [node for net in networks for node in net.nodes]
        self.scale = [factor for net in networks for factor in net.scale]
        self.values = {name: value for net in networks for name, value in net.size_values.items()}
        self.successors: dict[str, tuple[str, ...]] = {}  # what took each retired index's place
        self.aliases: dict[str, Expression] = {}  # what took each retired size's place
        self._output = set(networks[0].output)

    @cached_property
    def names(self) -> Names:
        return Names([*self.sizes, *self.indices, *[node.name for node in self.nodes]])

    def extent(self, index: str) -> int:
        return evaluate(self.indices[index].size, self.values) or OPEN

    def length(self, axis: Iterable[str]) -> tuple[int, str | None]:
        """The product of an axis's known sizes, and its open dim if it has one."""
        known, open_dim = 1, None
        for index in self.resolve(axis):
            if (extent := self.extent(index)) == OPEN:
                open_dim = str(self.indices[index].size)
            else:
                known *= extent
        return known, open_dim

    def resolve(self, axis: Iterable[str]) -> tuple[str, ...]:
        """The indices that now stand for these."""
        successors = self.successors
        resolved: list[str] = []
        for index in axis:
            run = successors.get(index)
            if run is None:
                resolved.append(index)
            else:
                resolved += run if successors.keys().isdisjoint(run) else self._follow(index)
        return tuple(resolved)

    def split(self, index: str, *sizes: Expression) -> tuple[str, ...]:
        """Put a fused run of new indices in the place of one."""
        parts = tuple([self.names.claim(index) for _ in sizes])
        for part, size in zip(parts, sizes, strict=True):
            self.indices[part] = Index(part, self.indices[index].kind, size)
        self.successors[index] = parts
        return parts

    def merge(self, first: str, second: str) -> None:
        """Make two indices one. It keeps the first's name, unless only the second is output."""
        if (second,) in self._output and (first,) not in self._output:
            first, second = second, first
        if first != second:
            self.successors[second] = (first,)

    def finish(self, output: Axes) -> Network:
        """The network with this output, in which an index may stand more than once."""
        if self.aliases:
            self._apply_aliases()
        self._tie_random_twins()
        if self.successors:
            self.nodes = [self._with_current_axes(node) for node in self.nodes]
        output = self._distinct_legs(output)
        legs = {leg for axis in output for leg in axis}
        ends = Counter([index for node in self.nodes for axis in node.axes for index in axis])
        indices, loose_legs = [], []
        for name, index in self.indices.items():
            if name not in legs and name not in ends:
                if name not in self.successors and index.size != 1:
                    self.scale.append(index.size)  # a sum of ones
                continue
            if name not in ends:
                loose_legs.append((name,))
            kind = index_kind(name in legs, ends[name], index)
            indices.append(
                index if kind == index.kind else Index(name, kind, index.size, index.span)
            )
        if loose_legs or not self.nodes:
            self.nodes.append(Node(self.names.claim("ones"), tuple(loose_legs), Fill(1)))
        sizes = tuple(self.sizes.values())
        return Network(sizes, tuple(indices), tuple(self.nodes), output, tuple(self.scale))

    def _follow(self, index: str) -> tuple[str, ...]:
        """Resolve through several retirements, shortening the paths so that chains stay linear."""
        successors = self.successors
        pending, retired = [index], []
        while pending:
            if (name := pending.pop()) in successors:
                retired.append(name)
                pending += successors[name]
        for name in reversed(retired):
            run = successors[name]
            successors[name] = tuple([new for old in run for new in successors.get(old, (old,))])
        return successors[index]

    def _with_current_axes(self, node: Node) -> Node:
        untouched = self.successors.keys().isdisjoint
        axes = tuple([axis if untouched(axis) else self.resolve(axis) for axis in node.axes])
        return node if axes == node.axes else Node(node.name, axes, node.content, node.span)

    def _apply_aliases(self) -> None:
        aliases = self.aliases
        for name, size in list(self.sizes.items()):
            if name in aliases:
                del self.sizes[name]
            elif isinstance(size.value, str | Formula):
                self.sizes[name] = replace(size, value=replace_names(size.value, aliases))
        for name, index in self.indices.items():
            if name not in self.successors and (
                isinstance(index.size, Formula) or index.size in aliases
            ):
                self.indices[name] = Index(name, index.kind, replace_names(index.size, aliases))
        self.scale = [replace_names(factor, aliases) for factor in self.scale]
        for at, node in enumerate(self.nodes):
            if isinstance(node.content, Random | Computed):
                self.nodes[at] = replace(node, content=replace_sizes(node.content, aliases))

    def _tie_random_twins(self) -> None:
        """Random nodes keep their names, so two of one name must be one array."""
        firsts: dict[str, tuple[Axes, Random]] = {}
        for at, node in enumerate(self.nodes):
            if not isinstance(node.content, Random):
                continue
            if node.name not in firsts:
                firsts[node.name] = node.axes, node.content
                continue
            ours, theirs = self._draws(*firsts[node.name]), self._draws(node.axes, node.content)
            if differences := [what for what in ours if ours[what] != theirs[what]]:
                raise SpecError(
                    f"two random nodes named '{node.name}' differ in {' and '.join(differences)}; "
                    "their values depend on the name, so rename one of them yourself"
                )
            self.nodes[at] = Node(self.names.claim(node.name), node.axes, Tie(node.name))

    def _draws(self, axes: Axes, random: Random) -> dict[str, object]:
        deviation = evaluate(random.deviation, self.values)
        return {
            "seed": random.seed,
            "shape": [self.length(axis) for axis in axes],
            "law": (random.law, random.deviation if deviation is None else deviation),
        }

    def _distinct_legs(self, output: Axes) -> Axes:
        """Give an index a copy for each further time it is output, held equal by an identity."""
        copies: dict[str, list[str]] = {}
        axes = []
        for axis in output:
            legs = []
            for index in self.resolve(axis):
                leg = self.names.claim(index) if index in copies else index
                if leg != index:
                    self.indices[leg] = Index(leg, "leg", self.indices[index].size)
                copies.setdefault(index, []).append(leg)
                legs.append(leg)
            axes.append(tuple(legs))
        for legs in copies.values():
            if len(legs) > 1:
                self.nodes.append(Node(self.names.claim("same"), tuple(zip(legs)), Identity()))
        return tuple(axes)
