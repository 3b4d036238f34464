"""Passing values to a named network, and telling when two uses pass the same ones."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, NamedTuple

from tnlang.errors import Span
from tnlang.ir import Formula, names_in
from tnlang.ir.expressions import replace_names
from tnlang.ir.names import family_of
from tnlang.syntax.arithmetic import Value
from tnlang.syntax.limits import MAX_NESTING, Allowance, Refusal


class Passed(NamedTuple):
    value: Any
    key: object  # equal only for equal values of the same types
    sizes: dict[str, str]  # for each size in `value`, its name outside
    depth: int = 0


class Arguments:
    """A list is visited once, however many lists or uses share it."""

    def __init__(self, work: Allowance) -> None:
        self._work = work
        self._lists: dict[tuple[int, int], tuple[list[Any], Passed]] = {}
        self._keys: dict[tuple[object, ...], int] = {}

    def passed(self, value: Value, own: Container[str], span: Span, level: int = 0) -> Passed:
        """The value in a body that declares the families `own`: a size of such a name is primed."""
        if isinstance(value, str | Formula):
            names = {n: n + "'" * (family_of(n.rstrip("'")) in own) for n in names_in(value)}
            value = replace_names(value, names)
            return Passed(value, repr(value), {inner: name for name, inner in names.items()})
        if not isinstance(value, list):
            return Passed(value, repr(value), {})
        known = self._lists.get((id(value), id(own)))
        if level + (known[1].depth if known else 0) > MAX_NESTING:
            raise Refusal(f"nesting is limited to {MAX_NESTING} deep", span)
        if known is None:
            entries = [self.passed(entry, own, span, level + 1) for entry in value]
            self._work.spend(sum(1 + len(entry.sizes) for entry in entries), span)
            known = self._lists[id(value), id(own)] = (
                value,
                Passed(
                    [entry.value for entry in entries],
                    self._keys.setdefault(tuple([entry.key for entry in entries]), len(self._keys)),
                    {inner: name for entry in entries for inner, name in entry.sizes.items()},
                    1 + max((entry.depth for entry in entries), default=0),
                ),
            )
        return known[1]
