"""The graph: sizes, indices and nodes that refer to each other by name."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from tnlang.errors import Span, SpecError, suggestion
from tnlang.files import PathLike, replacing
from tnlang.hooks import call_hook
from tnlang.ir.expressions import (
    COMPARISONS,
    Expression,
    Formula,
    HoldsNumbers,
    Number,
    Operation,
    Table,
    evaluate,
    names_in,
    replace_names,
    without_negative_zeros,
)
from tnlang.ir.names import family_of

# The axes of an array. Each is a run of indices fused row-major; most hold just one.
Axes = tuple[tuple[str, ...], ...]
IndexKind = Literal["leg", "edge", "hyperedge"]


@dataclass(frozen=True, slots=True)
class Size:
    """A `dim` or `rank`. A dim with no value is open: the data gives it."""

    name: str
    kind: Literal["dim", "rank"]
    value: Expression | None
    span: Span | None = field(default=None, compare=False, repr=False)
    # The source used it in a range, a condition or a constant, which the graph does not show.
    pinned: bool = field(default=False, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Index:
    name: str
    kind: IndexKind
    size: Expression
    span: Span | None = field(default=None, compare=False, repr=False)


def index_kind(is_open: bool, ends: int, before: Index | None = None) -> IndexKind:
    """What an index with so many ends is. One that was a hyperedge `before` stays one."""
    if is_open:
        return "leg"
    return "edge" if ends == 2 and (before is None or before.kind != "hyperedge") else "hyperedge"


@dataclass(frozen=True, slots=True)
class Input:
    """The caller gives the array, or a fit learns it."""

    conjugate: bool = False  # of this occurrence only; a tie still means the caller's array


@dataclass(frozen=True, slots=True)
class Fill(HoldsNumbers):
    """One number in every position."""

    value: Number

    def __post_init__(self) -> None:
        self._note_types([self.value])


@dataclass(frozen=True, slots=True)
class Computed:
    """A formula in each entry's positions. It names axes by number, so indices may change."""

    formula: Formula
    # Python takes 2 and 2.0 to be equal, but only whole numbers stay exact.
    types: tuple[type, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # A zero's sign would pick the side of a branch cut, and is lost in printing.
        terms = tuple(map(without_negative_zeros, self.formula.terms))
        parts = [part for t in terms for part in (t.values if isinstance(t, Table) else [t])]
        object.__setattr__(self, "formula", Formula(terms))
        object.__setattr__(self, "types", tuple(map(type, parts)))

    @property
    def has_complex(self) -> bool:
        """Whether the entries are complex numbers, which follows from the types of the terms."""
        stack: list[bool] = []
        for term in self.formula.terms:
            if isinstance(term, Operation):
                is_real = term.symbol in ("abs", "not", *COMPARISONS)
                stack[-term.arity :] = [any(stack[-term.arity :]) and not is_real]
            else:
                stack.append(term.has_complex if type(term) is Table else isinstance(term, complex))
        return stack[0]


@dataclass(frozen=True, slots=True)
class Identity:
    """1 where the positions on all the node's axes agree, else 0."""


@dataclass(frozen=True, slots=True)
class Tie:
    """The array of an earlier node, which is not itself a tie."""

    target: str
    conjugate: bool = False


@dataclass(frozen=True, slots=True)
class Random:
    """Draws fixed by the seed, the node's name and its shape."""

    law: Literal["normal", "rademacher"]
    deviation: Expression = 1
    seed: int = 0


Content = Input | Fill | Table | Computed | Identity | Tie | Random


def sizes_in(content: Content) -> list[str]:
    """The dims and ranks that a node's entries depend on, beyond its shape."""
    if isinstance(content, Random):
        return names_in(content.deviation)
    return names_in(content.formula) if isinstance(content, Computed) else []


def replace_sizes(content: Content, replacements: Mapping[str, Expression]) -> Content:
    if isinstance(content, Random):
        return Random(content.law, replace_names(content.deviation, replacements), content.seed)
    if isinstance(content, Computed):
        return Computed(replace_names(content.formula, replacements))  # type: ignore[arg-type]
    return content


def is_complex(content: Content) -> bool:
    """Whether a constant's array is complex."""
    return isinstance(content, Fill | Table | Computed) and content.has_complex


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    axes: Axes
    content: Content = Input()
    span: Span | None = field(default=None, compare=False, repr=False)

    @property
    def indices(self) -> tuple[str, ...]:
        return sum(self.axes, ())


Part = Size | Index | Node


@dataclass(frozen=True, repr=False)
class Network(HoldsNumbers):
    """The product of `nodes` and `scale`, summed over all but the legs, laid out as `output`."""

    sizes: tuple[Size, ...]
    indices: tuple[Index, ...]
    nodes: tuple[Node, ...]
    output: Axes
    scale: tuple[Expression, ...] = ()
    # The text it was parsed from, overrides written in. A transform's result has none.
    source: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        self._note_types(self.scale)

    @cached_property
    def size_values(self) -> dict[str, int | None]:
        values: dict[str, int | None] = {}
        for size in self.sizes:
            values[size.name] = None if size.value is None else evaluate(size.value, values)
        return values

    @cached_property
    def extents(self) -> dict[str, Any]:
        """The size of each index: an int, or None where it is an open dim."""
        values = self.size_values
        return {index.name: evaluate(index.size, values) for index in self.indices}

    @cached_property
    def index_by_name(self) -> dict[str, Index]:
        return {index.name: index for index in self.indices}

    @cached_property
    def node_by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def ends(self) -> dict[str, list[str]]:
        """The nodes on each index, once for each time that they name it."""
        ends: dict[str, list[str]] = {index.name: [] for index in self.indices}
        for node in self.nodes:
            for index in node.indices:
                ends[index].append(node.name)
        return ends

    @property
    def parts(self) -> tuple[Part, ...]:
        return *self.sizes, *self.indices, *self.nodes

    @property
    def names(self) -> list[str]:
        return [part.name for part in self.parts]

    @property
    def open_dims(self) -> list[str]:
        return [size.name for size in self.sizes if size.value is None]

    def shape_of(self, axes: Axes) -> tuple[Any, ...]:
        """The shape of an array with these axes, with None for a size not yet known."""
        runs = [[self.extents[index] for index in axis] for axis in axes]
        return tuple([None if None in run else math.prod(run) for run in runs])

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is all inputs, with no scale, no trace, and no sum within one node."""
        return (
            not self.scale
            and all(type(n.content) is Input and not n.content.conjugate for n in self.nodes)
            and all(len(set(ends)) == len(ends) for ends in self.ends.values())
            and all(i.kind == "leg" or len(self.ends[i.name]) > 1 for i in self.indices)
        )

    @cached_property
    def shape(self) -> tuple[Any, ...]:
        """The shape of the result."""
        return self.shape_of(self.output)

    @property
    def inputs(self) -> dict[str, tuple[Any, ...]]:
        """The shape of each input, in declaration order."""
        return dict(self._inputs)

    @cached_property
    def _inputs(self) -> dict[str, tuple[Any, ...]]:
        return {
            node.name: self.shape_of(node.axes)
            for node in self.nodes
            if isinstance(node.content, Input)
        }

    @cached_property
    def input_families(self) -> dict[str, list[str]]:
        """The members of each family of inputs, as declared. A plain input hides its namesake."""
        families: dict[str, list[str]] = {}
        for name in self._inputs:
            if (family := family_of(name)) not in self._inputs:
                families.setdefault(family, []).append(name)
        return families

    @cached_property
    def num_parameters(self) -> int | None:
        """How many numbers the inputs hold."""
        shapes = self.inputs.values()
        return None if any(None in shape for shape in shapes) else sum(map(math.prod, shapes))

    def save(self, path: PathLike) -> None:
        """Write the network as a `.tn` file."""
        with replacing(path) as file:
            file.write(str(self).encode())

    def __str__(self) -> str:
        from tnlang.ir.printer import to_text

        return to_text(self)

    def __repr__(self) -> str:
        return f"<Network of {len(self.nodes)} nodes, {len(self.output)} axes>"

    def _repr_svg_(self) -> str | None:
        return call_hook("notebook_svg", self)


def find_node(net: Network, name: str) -> Node:
    if name not in net.node_by_name:
        hint = suggestion(str(name), net.node_by_name)
        raise SpecError(f"the network has no node '{name}'{hint}")
    return net.node_by_name[name]
