"""Making the tree of statements, one grammar rule at a time while the parser runs."""

from __future__ import annotations

import cmath
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from lark import Token

from tnlang.errors import Span
from tnlang.ir.expressions import MAX_INTEGER_BITS, Number, underflowed
from tnlang.ir.printer import COMPARISON, PRECEDENCE
from tnlang.syntax import tree
from tnlang.syntax.limits import Refusal
from tnlang.syntax.tree import Code, Term

_MOST_DIGITS = len(str(2**MAX_INTEGER_BITS))
_SYMBOLS = {("OPERATOR", "**"): "^", ("PREFIX", "-"): "neg"}


def span_of(first: Any, last: Any = None) -> Span:
    """The stretch from one token or part of the tree to another."""
    last = first if last is None else last
    end: Any = last.end_pos if isinstance(last, Token) else last.span.end
    if isinstance(first, Token):
        return Span(first.line, first.column, first.start_pos, end)  # type: ignore[arg-type]
    return Span(first.span.line, first.span.column, first.span.start, end)


def _name(token: Token) -> str:
    # An accent is the same name whether it was saved as part of its letter or after it.
    return unicodedata.normalize("NFC", token.value)


def _number(token: Token) -> Number:
    text = token.value
    if text.isdigit():
        digits = text.lstrip("0") or "0"
        if len(digits) > _MOST_DIGITS or int(digits).bit_length() > MAX_INTEGER_BITS:
            raise Refusal(f"integers are limited to {MAX_INTEGER_BITS:,} bits", span_of(token))
        return int(digits)
    value = complex(text) if text[-1] in "jJ" else float(text)
    if not cmath.isfinite(value):
        raise Refusal("this number is past the limit of floats, 1.8e308", span_of(token))
    return underflowed(value) if not value and re.match(r"[0.]*[1-9]", text) else value


def _combine(action: tree.Action, argument: Any, operands: Sequence[Code], span: Span) -> Code:
    terms = [term for operand in operands for term in operand.terms]
    return Code((*terms, Term(action, argument, len(operands), span)), span)


def _as_code(subscript: Code | tree.Range) -> Code:
    if isinstance(subscript, Code):
        return subscript
    return _combine("range", None, subscript.codes, span_of(subscript.first, subscript.codes[-1]))


def _postfix(items: Sequence[Code | Token]) -> tuple[Term, ...]:
    """Order operands and operators by precedence, with the shunting-yard algorithm."""
    terms: list[Term] = []
    waiting: list[tuple[int, list[str], Token, int]] = []  # level, symbols, token, len(terms)

    def flush(above: int) -> None:
        while waiting and waiting[-1][0] > above:
            level, symbols, token, start = waiting.pop()
            span = span_of(token)
            if level == COMPARISON:
                terms.append(Term("compare", tuple(symbols), len(symbols) + 1, span))
                continue
            terms.append(Term("operator", symbols[0], 1 if token.type == "PREFIX" else 2, span))
            if symbols[0] in ("and", "or"):
                terms[start] = Term("skip", symbols[0] == "or", len(terms) - start - 1, span)

    for item in items:
        if isinstance(item, Code):
            terms += item.terms
            continue
        symbol = _SYMBOLS.get((item.type, item.value), item.value)
        level = PRECEDENCE[symbol]
        if item.type == "OPERATOR":
            # Powers group to the right, and comparisons chain; the rest group to the left.
            flush(level if symbol == "^" or level == COMPARISON else level - 1)
        elif symbol == "+":
            continue
        if level == COMPARISON and waiting and waiting[-1][0] == COMPARISON:
            waiting[-1][1].append(symbol)
            continue
        waiting.append((level, [symbol], item, len(terms)))
        if symbol in ("and", "or"):
            terms.append(terms[-1])  # holds the place of the skip, whose length is not yet known
    flush(0)
    return tuple(terms)


class Builder:
    """Lark calls the method named after each rule, with the rule's parts."""

    def start(self, parts: list[Any]) -> tuple[tree.Statement, ...]:
        return tuple(parts)

    def definition(self, parts: list[Any]) -> tree.Definition:
        return tree.Definition(parts[0].value, tuple(parts[1:]), span_of(parts[0], parts[-1]))

    def binding(self, parts: list[Any]) -> tree.Binding:
        return tree.Binding(parts[0], parts[2] if parts[1:] else None, span_of(parts[0], parts[-1]))

    def indices(self, parts: list[Any]) -> tree.Indices:
        keyword, *patterns, size = parts
        return tree.Indices(keyword.value, tuple(patterns), size, span_of(keyword, size))

    def node(self, parts: list[Any]) -> tree.NodeStatement:
        keyword, pattern, group, *rest = parts
        sign, content = rest or ("", None)
        return tree.NodeStatement(pattern, group, content, sign == "~", span_of(keyword, parts[-1]))

    def setting(self, parts: list[Any]) -> tree.Setting:
        return tree.Setting(parts[0].value, parts[1], span_of(*parts))

    def output(self, parts: list[Any]) -> tree.Output:
        last = parts[-1]
        return tree.Output(tuple(parts[1:]), span_of(parts[0], last.condition or last.target))

    def arrays(self, parts: list[Any]) -> tree.Arrays:
        return tree.Arrays(tuple(parts[1:]), span_of(parts[0], parts[-1]))

    def array(self, parts: list[Any]) -> tree.Array:
        return tree.Array(parts[0], self.listing(parts[1:]), span_of(parts[0], parts[-1]))

    def network(self, parts: list[Any]) -> tree.NamedNetwork:
        keyword, name, _, *parameters, _, (_, *body, close) = parts
        span = span_of(keyword, close)
        return tree.NamedNetwork(self.pattern([name]), tuple(parameters), tuple(body), span)

    def loop(self, parts: list[Any]) -> tree.Loop:
        keyword, variable, bounds, (_, *body, close) = parts
        return tree.Loop(self.pattern([variable]), bounds, tuple(body), span_of(keyword, close))

    def choice(self, parts: list[Any]) -> tree.Choice:
        branches = [
            tree.Branch(before if isinstance(before, Code) else None, tuple(block[1:-1]))
            for before, block in pairwise(parts)
            if isinstance(block, list)
        ]
        return tree.Choice(tuple(branches), span_of(parts[0], parts[-1][-1]))

    def block(self, parts: list[Any]) -> list[Any]:
        return parts

    def pattern(self, parts: list[Any]) -> tree.Pattern:
        subscripts = [at if isinstance(at, tree.Range) else tree.Range(at) for at in parts[2:-1]]
        return tree.Pattern(_name(parts[0]), tuple(subscripts), span_of(parts[0], parts[-1]))

    def range(self, parts: list[Any]) -> tree.Range:
        return tree.Range(*parts)

    def axis(self, parts: list[Any]) -> tree.Axis:
        return tree.Axis(*parts)

    def group(self, parts: list[Any]) -> tree.Group:
        return tree.Group(tuple(parts[1:-1]), span_of(parts[0], parts[-1]))

    def expression(self, parts: list[Any]) -> Code:
        return Code(_postfix(parts), span_of(parts[0], parts[-1])) if parts[1:] else parts[0]

    def number(self, parts: list[Any]) -> Code:
        return _combine("value", _number(parts[0]), (), span_of(parts[0]))

    def table(self, parts: list[Any]) -> Code:
        return _combine("value", parts[0].value, (), span_of(parts[0]))

    def name(self, parts: list[Any]) -> Code:
        return _combine("name", _name(parts[0]), (), span_of(parts[0]))

    def call(self, parts: list[Any]) -> Code:
        return _combine("call", _name(parts[0]), parts[2:-1], span_of(parts[0], parts[-1]))

    def parenthesized(self, parts: list[Any]) -> Code:
        return Code(parts[1].terms, span_of(parts[0], parts[-1]))

    def listing(self, parts: list[Any]) -> Code:
        return _combine("list", tuple(parts[1:-1]), parts[1:-1], span_of(parts[0], parts[-1]))

    def comprehension(self, parts: list[Any]) -> Code:
        first, entry, _, variable, bounds, close = parts
        each = (self.pattern([variable]), entry)
        return _combine("each", each, [_as_code(bounds)], span_of(first, close))

    def subscripted(self, parts: list[Any]) -> Code:
        operand, subscripts, close = parts[0], list(map(_as_code, parts[2:-1])), parts[-1]
        first, span = operand.terms[0], span_of(operand, close)
        if len(operand.terms) == 1 and first.action == "name" and first.argument[-1] != "]":
            return _combine("name", first.argument, subscripts, span)
        return _combine("subscript", None, [operand, *subscripts], span)
