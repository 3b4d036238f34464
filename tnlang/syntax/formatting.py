"""The one layout of a spec. Only white space and semicolons change, so the network cannot.

Statements get a line each, except in braces that the author closed on the line that opens them.
Line breaks inside a statement are the author's.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

from tnlang.errors import LINE_END
from tnlang.ir.loop_folding import respace
from tnlang.ir.names import STATEMENT_WORDS
from tnlang.syntax.editing.edits import line_end_of, split_mark

if TYPE_CHECKING:
    from lark import Token

_INDENT = 2
_STARTERS = frozenset(
    ["DEFINE", "INDEX", "NODE", "ARRAY", "NETWORK", "SETTING", "OUTPUT", "FOR", "IF"]
)
_OPERAND_ENDS = frozenset(["NAME", "NUMBER", "TABLE", "CLOSE", "CLOSE_BRACKET"])
_TIGHT_BEFORE = frozenset(["COMMA", "CLOSE", "CLOSE_BRACKET", "_DOTS"])
_TIGHT_AFTER = frozenset(["OPEN", "OPEN_BRACKET", "_DOTS"])
_STATEMENT = re.compile(rf"(?:{'|'.join(STATEMENT_WORDS)}|else) ")


class _Line(NamedTuple):
    code: str
    comment: str


def format_source(source: str, path: str | None = None) -> str:
    """A spec in the standard layout, with its comments, loops, line ends and byte order mark.

    >>> print(format_source("leg i[1 .. 3]:2;for n in 1..3{node A[n]( i[n] )} #factors"), end="")
    leg i[1..3] : 2
    for n in 1..3 { node A[n](i[n]) }  #factors
    """
    # Imported here, so that a program which builds its networks itself never loads Lark.
    from tnlang.syntax.parser import read_statements

    mark, text = split_mark(source)
    tokens: list[Token] = []
    read_statements(text, path, tokens)
    spaced = _spaced(text, list(_by_role(tokens)))
    lines = [
        _Line(*_code_and_comment(line)) for line in spaced.strip().split("\n") if spaced.strip()
    ]
    line_end = line_end_of(text)
    return mark + "".join(line + line_end for line in _with_comments(_indented(lines)))


def _by_role(tokens: Sequence[Token]) -> Iterator[Token]:
    """The tokens but semicolons, with a type of their own for keywords that start no statement."""
    depth, previous = 0, ""
    for token in tokens:
        depth += (token.type == "OPEN_BRACKET") - (token.type == "CLOSE_BRACKET")
        if token.type in _STARTERS and (depth or previous == "ELSE"):
            token.type = "WORD"
        if token.type != "SEMICOLON":
            yield token
        previous = token.type


def _code_and_comment(line: str) -> tuple[str, str]:
    code, sign, comment = line.partition("#")
    return respace(code.strip()), sign + comment.rstrip()


def _spaced(text: str, tokens: Sequence[Token]) -> str:
    """The tokens and comments, with the right spaces and line breaks between them."""
    tight, inline = _tight_operators(tokens), _inline_braces(tokens)
    pieces, done, previous = [], 0, None
    for token in tokens:
        gap = _breaks_and_comments(text[done : token.start_pos])
        if previous is not None:
            gap = _gap(previous, token, gap, tight, inline)
        pieces += [gap, _table_text(token) if token.type == "TABLE" else token.value]
        done, previous = token.end_pos or 0, token
    return "".join(pieces) + _breaks_and_comments(text[done:])


def _breaks_and_comments(gap: str) -> str:
    """What lies between two tokens, less its spaces and semicolons, and blank lines after one."""
    if gap in ("", " "):
        return ""
    lines = [line[line.find("#") :] if "#" in line else "" for line in LINE_END.split(gap)]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


def _table_text(table: str) -> str:
    return re.sub(r"[\r\n]+", "\n", re.sub(r"[ \t]+", "", table)).replace(",", ", ")


def _gap(previous: Token, token: Token, written: str, tight: set[int], inline: set[int]) -> str:
    opens, closes = previous.type == "OPEN_BRACE", token.type == "CLOSE_BRACE"
    if opens or closes or token.type in _STARTERS:
        if id(token) in inline:
            return "" if opens and closes else " " if opens or closes else "; "
        if opens:
            written = re.sub(r"^([^\n]*\n)\n", r"\1", written)
        return (re.sub(r"\n\n\Z", "\n", written) if closes else written) or "\n"
    if "#" in written or (written and token.type not in ("OPEN_BRACE", "ELSE")):
        return re.sub(r"\n+", "\n", written)
    is_tight = (
        token.type in _TIGHT_BEFORE
        or previous.type in _TIGHT_AFTER
        or (token.type in ("OPEN", "OPEN_BRACKET") and previous.type in _OPERAND_ENDS)
        or (previous.type == "PREFIX" and previous.value != "not")
        or id(token) in tight
        or id(previous) in tight
    )
    would_merge = previous[-1] == token[0] == "."
    return "" if is_tight and not would_merge else " "


def _inline_braces(tokens: Sequence[Token]) -> set[int]:
    """The tokens after a brace, up to its partner, when that is on the same line."""
    inline: set[int] = set()
    opened = []
    for at, token in enumerate(tokens):
        if token.type == "OPEN_BRACE":
            opened.append(at)
        elif token.type == "CLOSE_BRACE" and tokens[start := opened.pop()].line == token.line:
            inline.update(map(id, tokens[start + 1 : at + 1]))
    return inline


def _tight_operators(tokens: Sequence[Token]) -> set[int]:
    """Operators with no space around them: powers, and those in ranges and simple subscripts."""
    tight = {id(token) for token in tokens if token.value in ("^", "**")}
    for subscript in _subscripts(tokens):
        symbols = {token.value for token in subscript}
        if symbols <= {"+", "-", "*"} or (".." in symbols and symbols.isdisjoint(["and", "or"])):
            tight.update(map(id, subscript))
    return tight


def _subscripts(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """The operators and dots of each subscript, and of each loop's range."""
    # For each open bracket and range: what it is, and where its operators are gathered.
    stack: list[tuple[str, list[Token]]] = [("", [])]
    for previous, token in pairwise(tokens):
        kind = token.type
        if stack[-1][0] == "range" and kind in ("OPEN_BRACE", "CLOSE_BRACKET"):
            yield stack.pop()[1]
        role, operators = stack[-1]
        if kind in ("OPERATOR", "_DOTS"):
            operators.append(token)
        elif kind == "_IN":
            stack.append(("range", []))
        elif kind == "OPEN_BRACKET" and previous.type in _OPERAND_ENDS:
            stack.append(("subscript", []))
        elif kind in ("OPEN", "OPEN_BRACKET"):
            stack.append(("", operators))
        elif role == "subscript" and kind in ("COMMA", "CLOSE_BRACKET"):
            yield stack.pop()[1]
            if kind == "COMMA":
                stack.append((role, []))
        elif kind in ("CLOSE", "CLOSE_BRACKET"):
            stack.pop()


def _indented(lines: Sequence[_Line]) -> Iterator[_Line]:
    """Indent under a bracket that ends its line, and line up with what follows any other."""
    # For each open bracket: itself, the indent of the lines inside it, and that of its partner.
    opened = [("{", 0, 0)]
    for code, comment in lines:
        bracket, inside, outside = opened[-1]
        indent = outside if code.startswith((")", "]", "}")) else inside
        if bracket == "{" and code and code[0] not in "{}" and not _STATEMENT.match(code + " "):
            indent += 2 * _INDENT  # a statement goes on
        for found in re.finditer(r"[\[\](){}]", code):
            if found[0] in ")]}":
                opened.pop()
            elif found[0] == "{":
                opened.append(("{", opened[-1][1] + _INDENT, opened[-1][1]))
            else:
                hangs = not code[found.end() :].strip("([")
                opened.append((found[0], indent + (_INDENT if hangs else found.end()), indent))
        yield _Line(" " * indent + code if code or comment else "", comment)


def _with_comments(lines: Iterator[_Line]) -> Iterator[str]:
    """Join code and comments. Those at the ends of neighbouring lines start in one column."""
    for is_trailing, run in groupby(lines, lambda line: bool(line.code.strip() and line.comment)):
        neighbours = list(run)
        column = max(len(line.code) for line in neighbours) + 2 if is_trailing else 0
        yield from (line.code.ljust(column) + line.comment for line in neighbours)
