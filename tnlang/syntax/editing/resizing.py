"""Writing new values of dims and ranks into a spec, and touching nothing but those values."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tnlang.ir import Size
from tnlang.ir.printer import expression_text, value_text
from tnlang.syntax import tree
from tnlang.syntax.checking import Spec
from tnlang.syntax.editing.edits import Edit, edited, set_value


def resized(spec: Spec, sizes: Sequence[Size]) -> str:
    """The spec's text, with the values of `sizes` wherever it declares sizes of those names."""
    old = {size.name: size.value for size in spec.expansion.sizes}
    new = old | {size.name: size.value for size in sizes if size.value is not None}
    names_at = spec.expansion.names_by_span()
    edits: list[Edit] = []
    for statement in tree.walk(spec.statements):
        if isinstance(statement, tree.Definition) and statement.keyword != "let":
            for binding in statement.bindings:
                values = {name: new[name] for name in names_at[binding.pattern.span]}
                changed = {name for name in values if values[name] != old[name]}
                if changed and None not in values.values():
                    edits += _value_edits(spec, binding, values, changed)
    return edited(spec.text, edits)


def _value_edits(
    spec: Spec, binding: tree.Binding, values: Mapping[str, Any], changed: set[str]
) -> list[Edit]:
    by_turn = defaultdict(list)
    for name, value in values.items():
        by_turn[tuple(spec.expansion.turns_of[name].items())].append(value)
    places = list(_entries(binding.value, spec.text)) if binding.value else []
    if len(places) == len(values) and len(by_turn) == 1:
        return [
            Edit(*place, expression_text(values[name]))
            for name, place in zip(values, places, strict=True)
            if name in changed
        ]
    if len(set(values.values())) == 1:
        return [set_value(binding, expression_text(values[min(changed)]))]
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
