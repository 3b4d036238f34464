"""Changing stretches of a spec's text, and leaving every other byte as it is."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from tnlang.errors import LINE_END
from tnlang.syntax.tree import Binding

BOM = "\ufeff"
COMMENT = re.compile(r"#[^\r\n]*")


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The text after edits that do not overlap. Insertions at one place keep their order."""
    pieces, done = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [text[done:start], replacement]
        done = end
    return "".join(pieces) + text[done:]


def split_mark(source: str) -> tuple[str, str]:
    """The byte order mark, if there is one, and the text that spans count from."""
    return (BOM, source[1:]) if source.startswith(BOM) else ("", source)


def line_end_of(text: str) -> str:
    """The first line end in the text, which new lines should use too."""
    found = LINE_END.search(text)
    return found[0] if found else "\n"


def set_value(binding: Binding, value: str) -> Edit:
    if binding.value is None:
        return Edit(binding.span.end, binding.span.end, f" = {value}")
    return Edit(binding.value.span.start, binding.value.span.end, value)
