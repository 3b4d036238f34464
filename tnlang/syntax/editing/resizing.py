"""Writing new values of dims and ranks into a spec, and touching nothing but those values."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from tnlang.errors import Span
from tnlang.ir import Size
from tnlang.ir.printer import expression_text, value_text
from tnlang.syntax import tree
from tnlang.syntax.checking import Spec
from tnlang.syntax.editing.edits import Edit, edited, set_value
from tnlang.syntax.flattening import flattened


class _Member(NamedTuple):
    value: Any
    is_changed: bool
    turn: tuple[tuple[str, int], ...]  # of the loops around its declaration


def resized(spec: Spec, sizes: Sequence[Size]) -> str:
    """The spec's text, with the values of `sizes` wherever it declares sizes of those names."""
    net, origins, _ = flattened(spec.top)
    new = {size.name: size.value for size in sizes if size.value is not None}
    # For each place, what each namespace that runs it declares there.
    declared: dict[Span | None, dict[str, list[_Member]]] = defaultdict(lambda: defaultdict(list))
    for size in net.sizes:
        _, body, name = origins.get(size.name, ("", spec.top, size.name))
        value = new.get(size.name, size.value)
        member = _Member(value, value != size.value, tuple(body.expansion.turns_of[name].items()))
        declared[size.span][size.name.removesuffix(name)].append(member)
    edits: list[Edit] = []
    bodies = [network.body for network in spec.expansion.networks.values()]
    for statement in tree.walk([*spec.statements, *chain.from_iterable(bodies)]):
        for binding in statement.bindings if isinstance(statement, tree.Definition) else ():
            if members := _agreed(declared[binding.pattern.span]):
                edits += _value_edits(spec, binding, members)
    return edited(spec.text, edits)


def _agreed(by_prefix: Mapping[str, list[_Member]]) -> list[_Member]:
    """The members to write, if any has changed and one text can serve all uses of a network."""
    every = list(chain.from_iterable(by_prefix.values()))
    changed = [member for member in every if member.is_changed]
    if not changed or any(member.value is None for member in every):
        return []
    if "" in by_prefix:
        return every
    if not all(isinstance(member.value, int) for member in every):
        return []
    first, *others = by_prefix.values()
    if len({member.value for member in every}) == 1:
        return changed[:1] if others else first
    return first if all(other == first for other in others) else []


def _value_edits(spec: Spec, binding: tree.Binding, members: Sequence[_Member]) -> list[Edit]:
    by_turn = defaultdict(list)
    for member in members:
        by_turn[member.turn].append(member.value)
    places = list(_entries(binding.value, spec.text)) if binding.value else []
    if len(places) == len(members) and len(by_turn) == 1:
        return [
            Edit(*place, expression_text(member.value))
            for member, place in zip(members, places, strict=True)
            if member.is_changed
        ]
    if len({member.value for member in members}) == 1:
        return [set_value(binding, expression_text(members[0].value))]
    return [set_value(binding, _table_of_turns(by_turn))]


def _entries(code: tree.Code, text: str) -> Iterator[tuple[int, int]]:
    """Where each entry of a written list stands, row-major. Anything else is one entry."""
    last = code.terms[-1]
    if last.action == "list":
        for entry in last.argument:
            yield from _entries(entry, text)
    elif isinstance(last.argument, list):
        numbers = re.compile(r"[^\s,\[\]]+").finditer(text, last.span.start, last.span.end)
        yield from (number.span() for number in numbers)
    else:
        yield code.span.start, code.span.end


def _table_of_turns(by_turn: Mapping[tuple[tuple[str, int], ...], list[Any]]) -> str:
    """A list, which inside loops is subscripted by their variables: `[2, 5, 3][n]`."""
    variables = [variable for variable, _ in next(iter(by_turn))]
    values = {tuple(at for _, at in turn): members for turn, members in by_turn.items()}
    sides = [range(min(side), max(side) + 1) for side in zip(*values, strict=True)]

    def rows(at: tuple[int, ...]) -> Any:
        if len(at) < len(sides):
            return [rows((*at, turn)) for turn in sides[len(at)]]
        members = values.get(at, [1])  # a turn that declares nothing still needs an entry
        return members if members[1:] else members[0]

    subscripts = [
        variable if side.start == 1 else f"{variable}{1 - side.start:+}"
        for variable, side in zip(variables, sides, strict=True)
    ]
    return value_text(rows(())) + (f"[{', '.join(subscripts)}]" if subscripts else "")
