"""The statements of a spec as written, before its loops are expanded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from tnlang.errors import Span

Action = Literal[
    "value", "name", "operator", "call", "compare", "list", "each", "range", "subscript", "skip"
]


class Term(NamedTuple):
    """One step of an expression: it takes `arity` values from a stack, and leaves one.

    A "skip" is the short cut of `and` and `or`: when the truth of the last value is `argument`,
    the next `arity` terms are passed over. The `argument` of a "list" is the code of its entries.
    That of "each", which makes a list from a range, is its variable and the code of one entry.
    """

    action: Action
    argument: Any
    arity: int
    span: Span


class Code(NamedTuple):
    """An expression, in postfix order so that no walk over it recurses."""

    terms: tuple[Term, ...]
    span: Span


class Range(NamedTuple):
    """`first..last step step`, or a single subscript when `last` is None."""

    first: Code
    last: Code | None = None
    step: Code | None = None

    @property
    def codes(self) -> list[Code]:
        return [code for code in self if code is not None]


class Pattern(NamedTuple):
    """A name or members of a family. Literal subscripts, as in `r[2]`, are part of `name`."""

    name: str
    subscripts: tuple[Range, ...]
    span: Span

    @property
    def is_member(self) -> bool:
        return bool(self.subscripts) or self.name.endswith("]")

    @property
    def is_range(self) -> bool:
        return any(subscript.last is not None for subscript in self.subscripts)


class Group(NamedTuple):
    """Axes in parentheses."""

    axes: tuple[Axis, ...]
    span: Span


class Axis(NamedTuple):
    target: Pattern | Group
    condition: Code | None = None


class Binding(NamedTuple):
    pattern: Pattern
    value: Code | None
    span: Span


class Definition(NamedTuple):
    keyword: Literal["let", "dim", "rank"]
    bindings: tuple[Binding, ...]
    span: Span


class Indices(NamedTuple):
    keyword: Literal["leg", "edge", "hyperedge"]
    patterns: tuple[Pattern, ...]
    size: Code
    span: Span


class NodeStatement(NamedTuple):
    pattern: Pattern
    group: Group
    content: Code | None
    is_random: bool
    span: Span


class Array(NamedTuple):
    pattern: Pattern
    sizes: Code  # of a list
    span: Span


class Arrays(NamedTuple):
    arrays: tuple[Array, ...]
    span: Span


class NamedNetwork(NamedTuple):
    name: Pattern
    parameters: tuple[Pattern, ...]
    body: tuple[Statement, ...]
    span: Span


class Setting(NamedTuple):
    keyword: Literal["seed", "scale"]
    value: Code
    span: Span


class Output(NamedTuple):
    axes: tuple[Axis, ...]
    span: Span


class Loop(NamedTuple):
    variable: Pattern
    bounds: Range
    body: tuple[Statement, ...]
    span: Span


class Branch(NamedTuple):
    condition: Code | None  # None after a plain `else`
    body: tuple[Statement, ...]


class Choice(NamedTuple):
    branches: tuple[Branch, ...]
    span: Span


Statement = (
    Definition | Indices | NodeStatement | Arrays | NamedNetwork | Setting | Output | Loop | Choice
)


def inside(statement: Statement) -> Sequence[Statement]:
    """The statements in the braces of a `for` or an `if`."""
    if isinstance(statement, Choice):
        return [inner for branch in statement.branches for inner in branch.body]
    return statement.body if isinstance(statement, Loop) else ()


def walk(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement of one namespace in the order written: not those of named networks."""
    for statement in statements:
        yield statement
        yield from walk(inside(statement))


def declared_by(statement: Statement) -> Sequence[Pattern]:
    """What a statement itself declares, a loop's variable aside."""
    if isinstance(statement, Definition):
        return [binding.pattern for binding in statement.bindings]
    if isinstance(statement, Arrays):
        return [array.pattern for array in statement.arrays]
    if isinstance(statement, Indices):
        return statement.patterns
    return [statement.pattern] if isinstance(statement, NodeStatement) else []
