"""What the name at a place in a spec stands for, and where it is declared."""

from __future__ import annotations

import math
import re
import textwrap
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from tnlang.errors import Span, SpecError
from tnlang.ir import Expression, Network, evaluate
from tnlang.ir.names import split_name
from tnlang.ir.printer import axes_text, content_text, expression_text, value_text
from tnlang.syntax import tree
from tnlang.syntax.checking import Spec, read_spec

_MOST_MEMBERS_SHOWN = 12
_WIDTH = 100
# A comment, or a word with its subscripts if those are plain numbers.
_WORD = re.compile(r"#[^\r\n]*|([\w\u0300-\u036f]+)(\[[-\d,\s]*\])?")

# An editor asks several things about each version of a text.
analyse = lru_cache(maxsize=4)(read_spec)


class Symbol(NamedTuple):
    description: str  # in the language's own notation
    declaration: Span


def symbol_at(text: str, offset: int) -> Symbol | None:
    """The name at an offset. Mistakes elsewhere do no harm, so long as the text parses."""
    try:
        spec = analyse(text)
    except SpecError:
        return None
    line_start = max(text.rfind("\n", 0, offset), text.rfind("\r", 0, offset)) + 1
    word = next((w for w in _WORD.finditer(text, line_start) if offset <= w.end(1)), None)
    if word is None or word.start() > offset:
        return None
    family = unicodedata.normalize("NFC", word[1])
    is_subscripted = text.startswith("[", word.end(1))
    if not is_subscripted and (variable := _loop_variable(spec, family, offset)):
        return variable
    declared = spec.expansion.scope.declared
    exact = family + re.sub(r"\s", "", word[2] or "")
    members = [name for name in declared if split_name(name)[0] == family]
    if exact in declared and (word[2] or not is_subscripted):
        members = [exact]
    # In a declaration, the name means only what that one declares.
    members = [name for name in members if declared[name].span.start == word.start()] or members
    return Symbol(_describe(spec, members), declared[members[0]].span) if members else None


def _loop_variable(spec: Spec, name: str, offset: int) -> Symbol | None:
    for loop in tree.walk(spec.statements):
        is_around = loop.span.start <= offset < loop.span.end
        if is_around and isinstance(loop, tree.Loop) and loop.variable.name == name:
            end = (loop.bounds.last or loop.bounds.first).span.end
            return Symbol(spec.text[loop.span.start : end], loop.variable.span)
    return None


def _describe(spec: Spec, members: list[str]) -> str:
    net = spec.expansion.network()
    lines = [_line(spec, net, name) for name in members[:_MOST_MEMBERS_SHOWN]]
    if len(members) > len(lines):
        lines.append(f"# and {len(members) - len(lines):,} more")
    return "\n".join(lines)


def _line(spec: Spec, net: Network, name: str) -> str:
    scope = spec.expansion.scope
    kind = scope.declared[name].kind
    if kind == "let":
        return _shortened(f"let {name} = {value_text(scope.values[name])}")
    if kind == "node":
        node = net.node_by_name[name]
        shape = ", ".join(_length(spec, axis) for axis in node.axes)
        written = _shortened(f"node {name}({axes_text(node.axes)}){content_text(node, net)}")
        return f"{written}  # shape ({shape}{',' * (len(node.axes) == 1)})"
    if name in net.index_by_name:
        size = expression_text(net.index_by_name[name].size)
        ends = _shortened(", ".join(net.ends[name]) or "no node")
        return f"{kind} {name} : {size}  # size {_length(spec, (name,))}, on {ends}"
    value = next(size.value for size in net.sizes if size.name == name)
    if value is None:
        return f"dim {name}  # taken from the data"
    number = _number(spec, value)
    return f"{kind} {name} = {expression_text(value)}" + f"  # {number}" * (
        number not in (value, None)
    )


def _length(spec: Spec, axis: tuple[str, ...]) -> str:
    """The length of an axis: a number if it is known, else the sizes that give it."""
    sizes = [spec.expansion.indices[name].size for name in axis]
    numbers = [_number(spec, size) for size in sizes]
    return "*".join(map(expression_text, sizes)) if None in numbers else str(math.prod(numbers))


def _number(spec: Spec, size: Expression) -> Any:
    """The value of a size, or None if it is open or, while the author types, still wrong."""
    with suppress(KeyError, ArithmeticError, TypeError, ValueError):
        return evaluate(size, spec.expansion.scope.sizes)
    return None


def _shortened(text: str) -> str:
    return textwrap.shorten(text[: 4 * _WIDTH], _WIDTH, placeholder=" ...")
