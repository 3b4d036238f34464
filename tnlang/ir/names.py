"""How names are spelled: reserved words, members of families, ranges of them, and fresh names."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence

STATEMENT_KEYWORDS = (
    *("let", "dim", "rank", "leg", "edge", "hyperedge", "node"),
    *("seed", "scale", "output", "for", "if"),
)
KEYWORDS = (*STATEMENT_KEYWORDS, "in", "and", "or", "not")
STATEMENT_WORDS = (*STATEMENT_KEYWORDS, "network", "array")
# Any word that is not in KEYWORDS may also be a name, though it has a meaning of its own.
FUNCTIONS = (
    *("min", "max", "abs", "floor", "ceil", "conj", "sqrt", "exp", "log", "log2"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "len", "position"),
)
FORMATS = ("cp", "tt", "ring", "tucker", "hierarchical", "complete")
LAWS = ("normal", "rademacher")
BUILT_INS = ("pi", "identity")

# For tools that read half-typed text. An accent may be stored after its letter.
LETTER = r"[\w\u0300-\u036f]"
WORD = rf"[^\W\d]{LETTER}*"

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


def family_of(name: str) -> str:
    """The name without its subscripts."""
    match = _MEMBER.fullmatch(name)
    return match[1] if match else name


class Names:
    """The names in use, and the one supply of new ones. Each is taken as it is given out.

    >>> names = Names(["r[1]", "G", "n"])
    >>> names.claim("r[1]"), names.claim_member("r"), names.claim_member("G")
    ('r_2[1]', 'r[2]', 'G2[1]')
    >>> names.claim_part("r[1]"), names.claim_family(["n", "r"])
    ('r[1,1]', 'n2')
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._last: dict[tuple[str, str], int] = {}
        self._families: set[str] = set()  # kept only once one has been asked for

    def claim(self, name: str) -> str:
        """This name or, if it is in use, one with a suffix."""
        if name in self.taken:
            stem, bracket, subscripts = name.partition("[")
            return self._numbered(f"{stem}_", bracket + subscripts, first=2)
        return self._take(name)

    def claim_all(self, names: Sequence[str], prefix: str = "") -> dict[str, str]:
        return {name: self.claim(prefix + name) for name in names}

    def claim_member(self, family: str) -> str:
        """The first free member of the family, or of `family2` and so on past plain names."""
        families = (f"{family}{n}" if n > 1 else family for n in itertools.count(1))
        return self.claim_part(next(name for name in families if name not in self.taken))

    def claim_part(self, name: str) -> str:
        """The name with one more subscript."""
        return self._numbered(f"{name[:-1]}," if name.endswith("]") else f"{name}[", "]", first=1)

    def claim_family(self, choices: Sequence[str]) -> str:
        """The first choice that is neither a name nor a family; failing all, one with a number."""
        names = (f"{choice}{n if n > 1 else ''}" for n in itertools.count(1) for choice in choices)
        self._families = self._families or {family_of(name) for name in self.taken}
        return self._take(next(name for name in names if name not in self._families))

    def _numbered(self, before: str, after: str, first: int) -> str:
        number = self._last.get((before, after), first)
        while (name := f"{before}{number}{after}") in self.taken:
            number += 1
        self._last[before, after] = number
        return self._take(name)

    def _take(self, name: str) -> str:
        self.taken.add(name)
        if self._families:
            self._families.add(family_of(name))
        return name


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
