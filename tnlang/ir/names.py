"""How names are spelled: reserved words, members of families, and ranges of members."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

STATEMENT_KEYWORDS = (
    *("let", "dim", "rank", "leg", "edge", "hyperedge", "node"),
    *("seed", "scale", "output", "for", "if"),
)
KEYWORDS = (*STATEMENT_KEYWORDS, "in", "and", "or", "not")
# These have a meaning of their own, but a spec may also use them as names.
FUNCTIONS = ("min", "max", "abs", "sqrt", "exp", "log", "sin", "cos")
LAWS = ("normal", "rademacher")
BUILT_INS = ("pi", "identity", "conj")

_MEMBER = re.compile(r"(.+)\[(-?\d+(?:,-?\d+)*)\]")


def is_name(text: str) -> bool:
    """Whether a spec can use this text as a plain name, one with no subscripts."""
    is_word = re.fullmatch(r"[^\W\d]\w*", text) and unicodedata.is_normalized("NFC", text)
    return bool(is_word) and text not in KEYWORDS


def member_name(family: str, subscripts: Iterable[int]) -> str:
    return f"{family}[{','.join(map(str, subscripts))}]"


def split_name(name: str) -> tuple[str, tuple[int, ...]]:
    """A name's family and subscripts.

    >>> split_name("h[1,3]"), split_name("A")
    (('h', (1, 3)), ('A', ()))
    """
    match = _MEMBER.fullmatch(name)
    return (match[1], tuple(map(int, match[2].split(",")))) if match else (name, ())


def as_ranges(names: Iterable[str], shortest: int = 2) -> list[tuple[str, int]]:
    """Patterns that stand for the names in order, each with how many it covers.

    >>> as_ranges(["a", "s[1,1]", "s[1,2]", "s[2,1]", "s[2,2]", "r[7]"])
    [('a', 1), ('s[1..2, 1..2]', 4), ('r[7]', 1)]
    """
    boxes = [(family, [range(n, n + 1) for n in at]) for family, at in map(split_name, names)]
    for place in range(1, 1 + max((len(box) for _, box in boxes), default=0)):
        boxes = _join_along(boxes, -place, shortest)
    patterns = []
    for family, box in boxes:
        count, sides = 1, []
        for side in box:
            count *= len(side)
            sides.append(f"{side[0]}..{side[-1]}" if len(side) > 1 else str(side[0]))
        comma = ", " if count > 1 else ","
        patterns.append((f"{family}[{comma.join(sides)}]" if box else family, count))
    return patterns


_Box = tuple[str, list[range]]


def _join_along(boxes: list[_Box], place: int, shortest: int) -> list[_Box]:
    """Join neighbours that continue each other in one subscript, counted from the last."""

    def moved(box: list[range], side: range) -> list[range]:
        return [*box[:place], side, *box[place:][1:]]

    joined, start = [], 0
    while start < len(boxes):
        family, box = boxes[start]
        count = 1
        if len(box) >= -place:
            first = box[place].start
            while start + count < len(boxes) and boxes[start + count] == (
                family,
                moved(box, range(first + count, first + count + 1)),
            ):
                count += 1
        if count >= shortest:
            joined.append((family, moved(box, range(first, first + count))))
        else:
            joined += boxes[start : start + count]
        start += count
    return joined
