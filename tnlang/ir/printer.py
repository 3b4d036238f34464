"""Writing a network as `.tn` text that parses back to an equal network."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from numbers import Integral, Real
from typing import Any

from tnlang.ir.expressions import Expression, Formula, Operation, Table, position
from tnlang.ir.graph import (
    Axes,
    Computed,
    Fill,
    Identity,
    Index,
    Input,
    Network,
    Node,
    Random,
    Size,
    Tie,
)
from tnlang.ir.loop_folding import fold_loops
from tnlang.ir.names import BUILT_INS, Names, as_ranges
from tnlang.memory import format_count

WIDTH = 100
_LONGEST_SHOWN = 10**1000  # Python refuses to print much longer integers

# How tightly each operator binds.
_LEVELS = ("or", "and", "not", "< <= > >= == !=", "+ -", "* / // %", "neg", "^")
PRECEDENCE = {symbol: n for n, level in enumerate(_LEVELS, 1) for symbol in level.split()}
COMPARISON = PRECEDENCE["=="]
_ATOM = len(_LEVELS) + 1


def to_text(net: Network) -> str:
    """The network as a spec, with ranges and loops where its names follow a pattern."""
    names = Names(net.names)
    variables = loop_variables(names)
    shared = _shared_tables(net, names)
    lets = [f"let {name} = {_table_text(table)}" for table, name in shared.items()]
    contents = {node.name: content_text(node, net, shared) for node in net.nodes}
    ending = [f"scale {expression_text(factor)}" for factor in net.scale]
    if net.output != tuple((index.name,) for index in net.indices if index.kind == "leg"):
        ending.append(f"output {axes_text(net.output)}")
    sections = [
        lets + size_lines(net.sizes),
        index_lines(net.indices, variables),
        node_lines(net.nodes, variables, contents) + ending,
    ]
    gap = "\n\n" if sum(map(len, sections)) > 6 else "\n"
    return gap.join("\n".join(lines) for lines in sections if lines) + "\n"


def _shared_tables(net: Network, names: Names) -> dict[Table, str]:
    """A name for each table that several nodes hold."""
    uses: Counter[Table] = Counter()
    for content in (node.content for node in net.nodes):
        held = content.formula.terms if isinstance(content, Computed) else [content]
        uses.update(table for table in held if isinstance(table, Table))
    shared = [table for table, times in uses.items() if times > 1]
    return {table: names.claim_family([f"table{n}"]) for n, table in enumerate(shared, 1)}


def loop_variables(names: Names) -> list[str]:
    """Two new names for loop variables, the inner one first."""
    return [names.claim_family("nmk") for _ in range(2)]


def size_lines(sizes: Sequence[Size]) -> list[str]:
    """Declarations of sizes. They use no loops, so that each can be overridden."""
    lines = []
    for kind, of_kind in groupby(sizes, lambda size: size.kind):
        # One list cannot give a size and also a formula that names it.
        runs = groupby(of_kind, lambda size: 0 if isinstance(size.value, Integral) else size.value)
        bindings = [binding for _, run in runs for binding in _bindings(list(run))]
        lines += [f"{kind} {row}" for row in _rows(bindings)]
    return lines


def _bindings(sizes: list[Size]) -> Iterator[str]:
    remaining = iter(sizes)
    for pattern, members in as_ranges(size.name for size in sizes):
        values: list[Any] = [size.value for size in islice(remaining, members)]
        yield pattern if values[0] is None else f"{pattern} = {family_text(values)}"


def family_text(values: Sequence[Expression]) -> str:
    """One value for all the members of a family, or a list when they differ."""
    return value_text(values[0] if len(set(values)) == 1 else list(values))


def index_lines(indices: Sequence[Index], variables: Sequence[str]) -> list[str]:
    lines = []
    for (kind, size), run in groupby(indices, lambda index: (index.kind, index.size)):
        patterns = [pattern for pattern, _ in as_ranges(index.name for index in run)]
        lines += [f"{kind} {row} : {expression_text(size)}" for row in _rows(patterns)]
    return fold_loops(lines, variables)


def _rows(items: Iterable[str]) -> Iterator[str]:
    """The items between commas, in rows that leave room for a keyword and a size."""
    row = ""
    for item in items:
        if row and len(row) + len(item) > WIDTH - 24:
            yield row
            row = ""
        row += f", {item}" if row else item
    yield row


def node_lines(
    nodes: Sequence[Node], variables: Sequence[str], contents: Mapping[str, str], seed: int = 0
) -> list[str]:
    """Declarations of nodes, at a place where `seed` is in force.

    `contents` holds the text that is to follow each node's axes.
    """
    lines: list[str] = []
    has_drawn = False
    for node in nodes:
        if isinstance(node.content, Random):
            if node.content.seed != seed:
                seed = node.content.seed
                lines.insert(len(lines) if has_drawn else 0, f"seed {seed}")
            has_drawn = True
        lines.append(f"node {node.name}({axes_text(node.axes)}){contents[node.name]}")
    return fold_loops(lines, variables)


def axes_text(axes: Axes) -> str:
    def listed(names: Sequence[str]) -> str:
        patterns = names if len(names) < 3 else [text for text, _ in as_ranges(names, shortest=3)]
        return ", ".join(patterns)

    parts = []
    for is_fused, run in groupby(axes, lambda axis: len(axis) > 1):
        if is_fused:
            parts += [f"({listed(axis)})" for axis in run]
        else:
            parts.append(listed([name for (name,) in run]))
    return ", ".join(parts)


def shape_text(axes: Iterable[Sequence[Expression]], value_of: Callable[[Expression], Any]) -> str:
    """A shape, from the sizes fused on each axis. Those whose value is None stay formulas.

    >>> shape_text([["d", "R", "R"], ["d"]], {"d": None, "R": 3}.get)
    '(9*d, d)'
    """
    lengths = []
    for sizes in axes:
        values = list(map(value_of, sizes))
        unknown = [size for size, value in zip(sizes, values, strict=True) if value is None]
        known = math.prod(value for value in values if value is not None)
        shown = (
            format_count(known) if isinstance(known, int) and known > _LONGEST_SHOWN else str(known)
        )
        lengths.append(
            "*".join([shown] * (known != 1 or not unknown) + [*map(expression_text, unknown)])
        )
    return f"({', '.join(lengths)}{',' * (len(lengths) == 1)})"


def content_text(node: Node, net: Network, tables: Mapping[Table, str] = {}) -> str:
    """What follows a node's axes, where some tables have names."""
    match node.content:
        case Input(True):
            return f" = conj({node.name})"
        case Fill(value):
            return f" = {expression_text(value)}"
        case Table() as table:
            return f" = {tables.get(table) or _table_text(table)}"
        case Computed(formula):
            return f" = {expression_text(formula, _positions(node, net), tables)}"
        case Identity():
            return " = identity"
        case Tie(target, True):
            return f" = conj({target})"
        case Tie(target):
            return " = (identity)" if target == "identity" else f" = {target}"
        case Random(law, deviation):
            return f" ~ {law}({expression_text(deviation)})"
    return ""


def _positions(node: Node, net: Network) -> dict[str, str]:
    """The index that stands for each position, by the text that the position has without it."""
    texts: dict[str, str] = {}
    for number, axis in enumerate(node.axes, 1):
        sizes = [net.index_by_name[index].size for index in axis]
        for place, index in enumerate(axis):
            texts.setdefault(index, expression_text(position(number, sizes, place)))
    return {text: index for index, text in texts.items() if index not in BUILT_INS}


def _table_text(table: Table) -> str:
    """Nested lists, with a row on each line when they are too long for one."""
    values, shape = table.values, table.shape
    texts = [
        repr(value) if type(value) in (float, int) else expression_text(value) for value in values
    ]
    for length in reversed(shape[1:]):
        texts = [f"[{', '.join(texts[at : at + length])}]" for at in range(0, len(texts), length)]
    if len(shape) == 1 or sum(map(len, texts)) < WIDTH:
        return f"[{', '.join(texts)}]"
    return "[\n  " + ",\n  ".join(texts) + "\n]"


def value_text(value: Any) -> str:
    """An expression, or a nested list of them."""
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(value_text, value))}]"
    return expression_text(value)


def expression_text(
    expression: Expression, positions: Mapping[str, str] = {}, tables: Mapping[Table, str] = {}
) -> str:
    """An expression, with no more parentheses than it needs.

    >>> from tnlang.ir import apply
    >>> expression_text(apply("/", -1, apply("*", "d", apply("sqrt", "R"))))
    '-1 / (d * sqrt(R))'
    """
    stack: list[tuple[str, int]] = []
    for term in expression.terms if isinstance(expression, Formula) else (expression,):
        if isinstance(term, Operation):
            text, level = _operation_text(term.symbol, stack[-term.arity :])
            is_index = positions and text in positions
            stack[-term.arity :] = [(positions[text], _ATOM) if is_index else (text, level)]
        elif isinstance(term, Table):
            stack.append((tables.get(term) or _table_text(term), _ATOM))
        else:
            stack.append((term, _ATOM) if isinstance(term, str) else _number_text(term))
    return stack[0][0]


def _number_text(number: Any) -> tuple[str, int]:
    if isinstance(number, Real):
        text = str(int(number)) if isinstance(number, Integral) else repr(float(number))
    elif number.real:
        sign = "-" if number.imag < 0 else "+"
        return f"{float(number.real)!r} {sign} {abs(float(number.imag))!r}j", PRECEDENCE["+"]
    else:
        text = f"{float(number.imag)!r}j"
    return text, PRECEDENCE["neg"] if text[0] == "-" else _ATOM


def _operation_text(symbol: str, operands: list[tuple[str, int]]) -> tuple[str, int]:
    if symbol == "entry":
        return f"{operands[0][0]}[{', '.join(text for text, _ in operands[1:])}]", _ATOM
    if symbol not in PRECEDENCE:
        return f"{symbol}({', '.join(text for text, _ in operands)})", _ATOM
    level = PRECEDENCE[symbol]

    def operand(at: int, may_be_level: bool) -> str:
        text, own = operands[at]
        return text if own > level - may_be_level else f"({text})"

    if len(operands) == 1:
        return ("-" if symbol == "neg" else "not ") + operand(0, False), level
    if symbol == "^":
        return f"{operand(0, False)}^{operand(1, True)}", level
    return f"{operand(0, level != COMPARISON)} {symbol} {operand(1, False)}", level
