"""From text to statements, with syntax errors in plain words."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from itertools import accumulate, islice
from typing import Any

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser

from tnlang.errors import Problem, Span, SpecError, suggestion
from tnlang.ir.names import KEYWORDS, STATEMENT_WORDS
from tnlang.syntax.builder import Builder, span_of
from tnlang.syntax.limits import MAX_NESTING, MAX_PROBLEMS, Refusal, SpecLimitError
from tnlang.syntax.tree import Statement

_OPENERS = frozenset(["OPEN", "OPEN_BRACKET", "OPEN_BRACE"])
_CLOSERS = frozenset(["CLOSE", "CLOSE_BRACKET", "CLOSE_BRACE"])
_STATEMENT_LINE = re.compile(rf"\n(?=[^\S\n]*(?:{'|'.join(STATEMENT_WORDS)})\b)")
_COMMENT_OR_FOREIGN = re.compile(r"#[^\n]*|([^\w\s!-~])")
_JSON = json.JSONDecoder()
_DIGITS_AND_BRACKETS = re.compile(r"[-+0-9.eE,\s\[\]]*")
_MAY_BE_TOO_LARGE = re.compile(r"[\s,\[-]\d{200}|[eE]\+?\d{3}")
_LOOKALIKES = {
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("×·⋅∗", "*"),
    "÷": "/",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "…": "..",
    "∼": "~",
}
# What the parser can accept, in the order that a message lists it.
_EXPECTATIONS = {
    "NUMBER": "a value",
    "NAME": "a name",
    "_IN": "'in'",
    "COMMA": "','",
    "COLON": "':'",
    "EQUALS": "'='",
    "_DOTS": "'..'",
    "OPEN": "'('",
    "CLOSE": "')'",
    "CLOSE_BRACKET": "']'",
    "OPEN_BRACE": "'{'",
    "NODE": "a new statement",
    "CLOSE_BRACE": "'}'",
}


def grammar() -> str:
    return (resources.files("tnlang") / "tn.lark").read_text(encoding="utf-8")


@cache
def _lark() -> Lark:
    return Lark(grammar(), parser="lalr", transformer=Builder())


def read_statements(
    text: str, path: str | None = None, tokens: list[Token] | None = None
) -> tuple[Statement, ...]:
    """Parse a text that has no byte order mark, and add its tokens to `tokens` if given."""
    lines = re.sub(r"\r(?!\n)", "\n", text)  # Lark counts only \n
    problems = list(islice(_foreign_characters(lines), MAX_PROBLEMS))
    if problems:
        raise SpecError(problems, text, path)
    while len(problems) < MAX_PROBLEMS:
        try:
            statements = _parse(lines, tokens)
        except Refusal as refusal:
            raise SpecLimitError([refusal.problem], text, path) from None
        except _Stuck as stuck:
            # Braces no longer pair up once a stretch has been passed over.
            if not (problems and stuck.at_block_end):
                problems.append(stuck.problem)
            rest = _STATEMENT_LINE.search(lines, stuck.span.start)
            if rest is None:
                break
            # Go on from the next line that starts a statement, with all before it made blank.
            breaks = lines.count("\n", 0, rest.end())
            lines = " " * (rest.end() - breaks) + "\n" * breaks + lines[rest.end() :]
        else:
            if not problems:
                return statements
            break
    raise SpecError(problems, text, path)


class _Stuck(Exception):
    """The parser met a token that it cannot take."""

    def __init__(self, problem: Problem, token: Token) -> None:
        self.problem, self.span = problem, problem.span or span_of(token)
        self.at_block_end = token.type in ("CLOSE_BRACE", "$END")


def _parse(text: str, tokens: list[Token] | None) -> tuple[Statement, ...]:
    parser = _lark().parse_interactive(text)
    opened: list[Token] = []
    previous = None
    try:
        for token in _tokens(parser, text):
            parser.feed_token(token)
            previous = token
            if token.type in _CLOSERS:
                opened.pop()
            elif token.type in _OPENERS:
                opened.append(token)
                _check_depth(len(opened), token)
            elif token.type == "TABLE":
                steps = map({"[": 1, "]": -1}.__getitem__, re.findall(r"[\[\]]", token))
                _check_depth(len(opened) + max(accumulate(steps)), token)
            if tokens is not None:
                tokens.append(token)
        return parser.feed_eof(previous)
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        token = Token("", error.char, at, error.line, error.column, end_pos=at + 1)
    except UnexpectedToken as error:
        token = error.token
    raise _Stuck(_explain(token, previous, parser.accepts(), opened), token)


def _tokens(parser: InteractiveParser, text: str) -> Iterator[Token]:
    """Lark's tokens, but a list after `=` that is also JSON is one token, with it as value."""
    lexer: Any = parser.lexer_thread
    previous = ""
    for token in lexer.lex(parser.parser_state):
        start = token.start_pos
        if token.type == "OPEN_BRACKET" and previous == "EQUALS":
            digits = next(_DIGITS_AND_BRACKETS.finditer(text, start))[0]
            with suppress(ValueError, RecursionError):
                values, length = _JSON.raw_decode(digits)
                if not _MAY_BE_TOO_LARGE.search(digits, 0, length):
                    lexer.state.line_ctr.feed(digits[1:length])
                    token = token.update("TABLE", digits[:length])
                    token.value, token.end_pos = values, start + length
        previous = token.type
        yield token


def _check_depth(depth: int, token: Token) -> None:
    if depth > MAX_NESTING:
        raise Refusal(f"nesting is limited to {MAX_NESTING} deep", span_of(token))


def _explain(token: Token, previous: Any, accepted: set[str], opened: list[Token]) -> Problem:
    at_end = token.type == "$END"
    if token.type == "CLOSE_BRACE" and not opened:
        return Problem("this '}' has no '{' before it", span_of(token))
    if "NUMBER" in accepted:
        accepted -= {"NAME", "OPEN"}
    elif "OPERATOR" in accepted:
        accepted -= {"OPEN"}  # any name could be that of a function
    *others, last = [words for terminal, words in _EXPECTATIONS.items() if terminal in accepted]
    expected = f"{', '.join(others)} or {last}" if others else last
    found = "the end of the spec" if at_end else f"'{token[:40]}'"
    message = f"expected {expected}, but found {found}"
    starts_statement = at_end or token.value in STATEMENT_WORDS
    if starts_statement and previous and (at_end or previous.line != token.line):
        # The fault is in the statement left unfinished, not in the one that follows it.
        unclosed = tuple((f"this '{last}' is not closed", span_of(last)) for last in opened[-1:])
        in_block = opened and opened[-1].type == "OPEN_BRACE" and not at_end
        message = f"expected {expected} after '{previous.split()[-1][-40:]}', but found {found}"
        return Problem(message, span_of(previous), () if in_block else unclosed)
    return Problem(message + _advice(token.value, accepted), span_of(token))


def _advice(found: str, accepted: set[str]) -> str:
    if found in KEYWORDS:
        return ", which is a reserved word" if accepted & {"NAME", "NUMBER"} else ""
    if found.lower() in KEYWORDS:
        return f"; keywords are in lower case: '{found.lower()}'"
    if found == "=" and "OPERATOR" in accepted and "NODE" not in accepted:
        return "; a comparison is written '=='"
    if found == "else":
        return "; 'else' follows the '}' of an 'if'"
    if found in ("//", "/", "%") and "NODE" in accepted:
        return "; a comment starts with '#'"
    return suggestion(found, STATEMENT_WORDS) if "NODE" in accepted else ""


def _foreign_characters(text: str) -> Iterator[Problem]:
    """Symbols from outside ASCII, as pasted from a paper, and control characters."""
    if not re.search(r"[^ -~\t\r\n]", text):  # much quicker than the scan below
        return
    if "\0" in text:
        message = "a NUL character: is the file UTF-16 or binary? Save it as UTF-8"
        yield Problem(message, _span_at(text, text.index("\0")))
        return
    for match in _COMMENT_OR_FOREIGN.finditer(text):
        character = match[1]
        if character is None or unicodedata.category(character).startswith("M"):
            continue
        span = _span_at(text, match.start())
        name = unicodedata.name(character, "control character").lower()
        plain = _LOOKALIKES.get(character) or unicodedata.normalize("NFKC", character)
        advice = f"; type '{plain}' instead" if plain.isascii() and plain.isprintable() else ""
        yield Problem(
            f"the {name} {character!r} (U+{ord(character):04X}) is not allowed{advice}", span
        )


def _span_at(text: str, at: int) -> Span:
    return Span(text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at), at, at + 1)
