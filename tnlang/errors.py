"""The errors that tnlang raises, and the places in a spec that they point to."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MOST_PROBLEMS_SHOWN = 20
_EXCERPT_WIDTH = 100

LINE_END = re.compile(r"\r\n?|\n")


class Span(NamedTuple):
    """A stretch of source text. Lines and columns count from 1, offsets from 0."""

    line: int
    column: int
    start: int
    end: int


class Problem(NamedTuple):
    """One fault in a spec, with other places that help to explain it."""

    message: str
    span: Span | None = None
    notes: tuple[tuple[str, Span | None], ...] = ()


class Error(Exception):
    """The base of every error that tnlang raises on purpose."""


class DataError(Error, ValueError):
    """An array, a data file or an option does not suit its use."""


class LimitError(Error):
    """The job needs more memory, range or size than is allowed."""


class RangeError(LimitError):
    """A result is outside the range of floats. Its arguments: that fact, and the way round it."""

    def __str__(self) -> str:
        return "; ".join(self.args)

    def advising(self, remedy: str) -> RangeError:
        """The same fact, for a caller who has another way round it."""
        return RangeError(self.args[0], remedy)


class SpecError(Error, ValueError):
    """A network is not valid. `line` and `column` are those of the first problem."""

    def __init__(
        self, problems: str | Sequence[Problem], source: str | None = None, path: str | None = None
    ) -> None:
        super().__init__(problems, source, path)
        self.problems = (Problem(problems),) if isinstance(problems, str) else tuple(problems)
        self.source = source
        self.path = path
        span = self.problems[0].span
        self.line = span.line if span else None
        self.column = span.column if span else None

    def __str__(self) -> str:
        lines = LINE_END.split(self.source or "")
        parts = []
        for problem in self.problems[:_MOST_PROBLEMS_SHOWN]:
            parts.append(self._located(problem.message, problem.span, lines))
            parts += [self._located(f"note: {note}", span, lines) for note, span in problem.notes]
        if len(self.problems) > _MOST_PROBLEMS_SHOWN:
            parts.append(f"and {len(self.problems) - _MOST_PROBLEMS_SHOWN} more errors")
        return "\n".join(parts)

    def _located(self, message: str, span: Span | None, lines: list[str]) -> str:
        if span is None or self.source is None or span.line > len(lines):
            return f"{self.path}: {message}" if self.path else message
        skipped = max(0, span.column - _EXCERPT_WIDTH // 2) if span.column > _EXCERPT_WIDTH else 0
        excerpt = printable(lines[span.line - 1][skipped : skipped + 2 * _EXCERPT_WIDTH])
        indent = span.column - 1 - skipped
        carets = "^" * max(1, min(span.end - span.start, len(excerpt) - indent))
        place = f"{self.path or '<spec>'}:{span.line}:{span.column}"
        return f"{place}: {message}\n    {excerpt}\n    {' ' * indent}{carets}"


def printable(text: str) -> str:
    """With a space for each control character but line feeds, which a terminal would obey."""
    return re.sub(r"[\0-\t\v-\x1f\x7f-\x9f]", " ", text)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest known name, or nothing.

    >>> suggestion("bnod", ["bond", "i"])
    "; did you mean 'bond'?"
    """
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f"; did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
