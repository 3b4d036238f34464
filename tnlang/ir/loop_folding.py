"""Folding printed statements into loops, where their subscripts go up in even steps."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

_FEWEST_TURNS = 3
_LONGEST_BODY = 4
_LONGEST_LINE = 100

# A name's last brackets, and within them a subscript or bound that is a plain number.
_SUBSCRIPTS = re.compile(r"(?<=[^\s\[(,])\[[^\[\]#]*\](?!_)")
_NUMBER = re.compile(r"(?:(?<=[\[,])|(?<=, |\.\.))-?\d+(?=[\],]|\.\.)")


class _Line(NamedTuple):
    """A statement with a NUL in the place of each of its `numbers`."""

    template: str
    numbers: list[int]


def fold_loops(statements: list[str], variables: Sequence[str]) -> list[str]:
    """The same statements, with loops as many deep as there are variables, the inner one first.

    >>> fold_loops([f"node G[{n}](r[{n - 1}], r[{n}])" for n in (2, 3, 4)], ["n"])
    ['for n in 2..4 { node G[n](r[n-1], r[n]) }']
    """
    for variable in variables:
        lines = [_split(statement) for statement in statements]
        folded, start = [], 0
        while start < len(lines):
            runs = [(_turns(lines, start, body), body) for body in range(1, _LONGEST_BODY + 1)]
            turns, body = max(runs, key=lambda run: (run[0] >= _FEWEST_TURNS) * run[0] * run[1])
            if turns < _FEWEST_TURNS:
                turns = body = 1
                folded.append(statements[start])
            else:
                folded.append(_loop(lines[start : start + 2 * body], turns, variable))
            start += turns * body
        if len(folded) == len(statements):
            break
        statements = folded
    return statements


def _split(statement: str) -> _Line:
    numbers: list[int] = []

    def take(number: re.Match[str]) -> str:
        numbers.append(int(number[0]))
        return "\0"

    return _Line(_SUBSCRIPTS.sub(lambda found: _NUMBER.sub(take, found[0]), statement), numbers)


def _steps(line: _Line, later: _Line) -> list[int]:
    return [after - before for before, after in zip(line.numbers, later.numbers, strict=True)]


def _turns(lines: list[_Line], start: int, body: int) -> int:
    """How many times the `body` lines at `start` repeat, each number moving by its own step."""
    steps = []
    for at in range(start + body, len(lines)):
        earlier, line = lines[at - body], lines[at]
        if earlier.template != line.template:
            return (at - start) // body
        steps.append(_steps(earlier, line))
        if len(steps) > body and steps[-1] != steps[-1 - body]:
            return (at - start) // body
    return (len(lines) - start) // body


def _loop(two_turns: list[_Line], turns: int, variable: str) -> str:
    half = len(two_turns) // 2
    moves = [
        list(zip(line.numbers, _steps(line, later), strict=True))
        for line, later in zip(two_turns[:half], two_turns[half:], strict=True)
    ]
    first = next((number for move in moves for number, step in move if step == 1), 1)
    body = []
    for line, move in zip(two_turns, moves, strict=False):
        subscripts = [_linear(step, variable, number - step * first) for number, step in move]
        pieces = zip(line.template.split("\0"), [*subscripts, ""], strict=True)
        body.append(respace("".join(piece + subscript for piece, subscript in pieces)))
    head = f"for {variable} in {first}..{first + turns - 1}"
    one_line = f"{head} {{ {body[0]} }}"
    if half == 1 and len(one_line) <= _LONGEST_LINE and "\n" not in one_line:
        return one_line
    return "\n".join([f"{head} {{", *body]).replace("\n", "\n  ") + "\n}"


def respace(statement: str) -> str:
    """Put a space after each comma in subscripts, unless they are all plain numbers.

    >>> respace("h[1, 2], h[n,2]")
    'h[1,2], h[n, 2]'
    """

    def spaced(found: re.Match[str]) -> str:
        is_name = re.fullmatch(r"\[-?\d+(, ?-?\d+)*\]", found[0])
        return re.sub(r", ?(?=\S)", "," if is_name else ", ", found[0])

    return _SUBSCRIPTS.sub(spaced, statement)


def _linear(slope: int, variable: str, offset: int) -> str:
    if slope == 0:
        return str(offset)
    term = variable if abs(slope) == 1 else f"{abs(slope)}*{variable}"
    if slope < 0:
        return f"{offset or ''}-{term}"
    return f"{term}{offset:+}" if offset else term
