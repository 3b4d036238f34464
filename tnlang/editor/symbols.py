"""What the name at a place in a spec stands for, and where it is declared."""

from __future__ import annotations

import re
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any, NamedTuple

from tnlang.errors import Span, SpecError
from tnlang.ir import Expression, evaluate
from tnlang.ir.names import FORMATS, LETTER, family_of
from tnlang.ir.printer import axes_text, content_text, expression_text, shape_text, value_text
from tnlang.syntax import tree
from tnlang.syntax.checking import Spec, read_spec
from tnlang.syntax.definitions import standard_format
from tnlang.syntax.instances import Body, call_text

_MOST_MEMBERS_SHOWN = 12
_WIDTH = 100
# A comment, or a word with its subscripts if those are plain numbers.
_WORD = re.compile(rf"#[^\r\n]*|({LETTER}+)(\[[-\d,\s]*\])?")
_CALL = re.compile(r"\s*\(")
_ANYWHERE = Span(1, 1, 0, sys.maxsize)

# An editor asks several things about each version of a text.
analyse = lru_cache(maxsize=4)(read_spec)


class Symbol(NamedTuple):
    description: str  # in the language's own notation
    declaration: Span | None  # a standard format has none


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
    if _CALL.match(text, word.end(1)) and (network := _network(spec, family, word.start())):
        return network
    exact = family + re.sub(r"\s", "", word[2] or "") if word[2] or not is_subscripted else None
    around = next((n for n in spec.expansion.networks.values() if _holds(n.span, offset)), None)
    # The outermost use of a recursive network is the last to be finished.
    bodies = [b for b in reversed(spec.bodies) if b.definition is around] if around else [spec.top]
    for body in bodies:
        if members := _members(body, family, exact, word.start()):
            return Symbol(_describe(body, members), body.expansion.scope.declared[members[0]].span)
    return _as_written(spec, around, family) if around else None


def signature(text: str, network: tree.NamedNetwork) -> str:
    parameters = [text[pattern.span.start : pattern.span.end] for pattern in network.parameters]
    return f"network {network.name.name}({', '.join(parameters)})"


def format_description(name: str) -> str:
    text, definition = standard_format(name)
    return f"{text[: definition.span.start]}node W(...) = {name}(R)"


def _holds(span: Span, offset: int) -> bool:
    return span.start <= offset < span.end


def _around(parts: Iterable[Any], offset: int) -> Iterator[Any]:
    """The parts of the tree that hold an offset, the outermost first."""
    for part in parts:
        if isinstance(part, tuple) and _holds(getattr(part, "span", _ANYWHERE), offset):
            yield part
            if not isinstance(part, tree.Term) or part.action == "each":
                yield from _around(part, offset)


def _loop_variable(spec: Spec, name: str, offset: int) -> Symbol | None:
    for part in reversed(list(_around(spec.statements, offset))):
        if isinstance(part, tree.Loop):
            variable, end = part.variable, part.bounds.codes[-1].span.end
        elif isinstance(part, tree.Term) and part.action == "each":
            variable, end = part.argument[0], part.span.end
        else:
            continue
        if variable.name == name:
            return Symbol(_shortened(spec.text[part.span.start : end]), variable.span)
    return None


def _network(spec: Spec, name: str, start: int) -> Symbol | None:
    """The network that a word before a parenthesis names, unless it declares a node or array."""
    parts = _around(spec.statements, start)
    declaring = (part for part in parts if isinstance(part, tree.NodeStatement | tree.Array))
    if any(part.pattern.span.start == start for part in declaring):
        return None
    if network := spec.expansion.networks.get(name):
        above = reversed(spec.text[: network.span.start].splitlines())
        comments = list(takewhile(lambda line: line.startswith("#"), above))
        return Symbol(
            "\n".join([*comments[::-1], signature(spec.text, network)]), network.name.span
        )
    return Symbol(format_description(name), None) if name in FORMATS else None


def _members(body: Body, family: str, exact: str | None, start: int) -> list[str]:
    declared = body.expansion.scope.declared
    if exact in declared:
        return [exact]
    members = [name for name in declared if family_of(name) == family]
    # In a declaration, the name means only what that one declares.
    return [name for name in members if declared[name].span.start == start] or members


def _as_written(spec: Spec, network: tree.NamedNetwork, family: str) -> Symbol | None:
    """A name in a body that no use has declared."""
    for pattern in network.parameters:
        if family_of(pattern.name) == family:
            return Symbol(signature(spec.text, network), pattern.span)
    for statement in tree.walk(network.body):
        for pattern in tree.declared_by(statement):
            if family_of(pattern.name) == family:
                written = spec.text[statement.span.start : statement.span.end]
                return Symbol(_shortened(written), pattern.span)
    return None


def _describe(body: Body, members: list[str]) -> str:
    lines = [_line(body, name) for name in members[:_MOST_MEMBERS_SHOWN]]
    if len(members) > len(lines):
        lines.append(f"# and {len(members) - len(lines):,} more")
    return "\n".join([f"# in {body.call}"] * bool(body.call) + lines)


def _line(body: Body, name: str) -> str:
    expansion, net = body.expansion, body.net
    kind = expansion.scope.declared[name].kind
    if kind in ("let", "parameter"):
        return _shortened(f"let {name} = {value_text(expansion.scope.values[name])}")
    if kind == "array":
        return f"array {name}({', '.join(map(expression_text, expansion.arrays[name]))})"
    if kind == "node":
        node = expansion.heirs.get(name) or net.node_by_name[name]
        shape = shape_text(expansion.sizes_of(node.axes), partial(_number, body))
        use = expansion.uses.get(name)
        content = f" = {call_text(use.network, use.arguments)}" if use else content_text(node, net)
        written = _shortened(f"node {name}({axes_text(node.axes)}){content}")
        return f"{written}  # shape {shape}"
    if name in net.index_by_name:
        size = net.index_by_name[name].size
        length = expression_text(_number(body, size) or size)
        ends = _shortened(", ".join(net.ends[name]) or "no node")
        return f"{kind} {name} : {expression_text(size)}  # size {length}, on {ends}"
    value = next(size.value for size in net.sizes if size.name == name)
    if value is None:
        return f"dim {name}  # taken from the data"
    number = _number(body, value)
    return f"{kind} {name} = {expression_text(value)}" + f"  # {number}" * (
        number not in (value, None)
    )


def _number(body: Body, size: Expression) -> Any:
    """The value of a size, or None if it is open or, while the author types, still wrong."""
    with suppress(KeyError, ArithmeticError, TypeError, ValueError):
        return evaluate(size, body.expansion.scope.sizes)
    return None


def _shortened(text: str) -> str:
    return textwrap.shorten(text[: 4 * _WIDTH], _WIDTH, placeholder=" ...")
