"""The usual formats. Each is the named network in a `.tn` file beside this one."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from tnlang.checks import whole_number
from tnlang.errors import DataError
from tnlang.ir import Network
from tnlang.ir.printer import value_text
from tnlang.syntax import parse

Ranks = int | Sequence[int]


def tt(shape: Sequence[int], rank: Ranks) -> Network:
    """A tensor train, with one rank for all its edges or one for each.

    >>> tt((7, 7, 7), rank=[2, 3]).inputs
    {'G[1]': (7, 2), 'G[2]': (2, 7, 3), 'G[3]': (3, 7)}
    """
    sizes = _modes(shape)
    return _format("tt", sizes, R=_ranks(rank, len(sizes) - 1))


def ring(shape: Sequence[int], rank: Ranks) -> Network:
    """A tensor ring. Rank `n` is that of the first axis of core `n`."""
    sizes = _modes(shape)
    return _format("ring", sizes, R=_ranks(rank, len(sizes)))


def cp(shape: Sequence[int], rank: int) -> Network:
    """A sum of `rank` outer products."""
    return _format("cp", _modes(shape), R=whole_number("the rank", rank))


def tucker(shape: Sequence[int], rank: Ranks) -> Network:
    """A core, then a factor matrix for each axis."""
    sizes = _modes(shape)
    return _format("tucker", sizes, R=_ranks(rank, len(sizes)))


def hierarchical(shape: Sequence[int], rank: Ranks) -> Network:
    """Hierarchical Tucker on a balanced binary tree. Ranks go level by level from the root."""
    sizes = _modes(shape)
    return _format("hierarchical", sizes, R=_ranks(rank, 2 * len(sizes) - 2))


def tt_matrix(rows: Sequence[int], columns: Sequence[int], rank: Ranks) -> Network:
    """A train whose result is a matrix, given the factors of its height and of its width.

    >>> tt_matrix((2, 3), (4, 5), rank=2).shape
    (6, 20)
    """
    rows, columns = _modes(rows), _modes(columns)
    if len(rows) != len(columns):
        raise DataError(f"rows {rows} and columns {columns} need the same number of factors")
    ranks = _ranks(rank, len(rows) - 1)
    return _written_out("tt_matrix", N=len(rows), rows=rows, columns=columns, R=ranks)


def grid(shape: Sequence[int], rank: int, columns: int | None = None) -> Network:
    """A node for each axis, laid row by row on a grid: by default the most nearly square one."""
    sizes = _modes(shape)
    width = math.isqrt(len(sizes) - 1) + 1 if columns is None else whole_number("columns", columns)
    return _format("grid", sizes, R=whole_number("the rank", rank), columns=width)


def complete(shape: Sequence[int], rank: Ranks) -> Network:
    """An edge between every two nodes. Ranks go in the order (1, 2), (1, 3), ..., (2, 3), ..."""
    sizes = _modes(shape)
    return _format("complete", sizes, R=_ranks(rank, math.comb(len(sizes), 2)))


def dense(shape: Sequence[int]) -> Network:
    """One node that holds every entry."""
    return _format("dense", _modes(shape, fewest=0))


def _format(name: str, sizes: list[int], **values: Any) -> Network:
    return _written_out(name, N=len(sizes), d=sizes[0] if len(set(sizes)) == 1 else sizes, **values)


def _written_out(name: str, **values: Any) -> Network:
    """A format as a spec of its own, which declares the parameters and so can be overridden."""
    # Imported here, so that a program which builds its networks itself never loads Lark.
    from tnlang.syntax.definitions import standard_format

    text, definition = standard_format(name)
    lines = [text[: definition.span.start].rstrip()]
    for pattern in definition.parameters:
        keyword = "rank" if pattern.name == "R" else "dim" if pattern.is_member else "let"
        written = text[pattern.span.start : pattern.span.end]
        lines.append(f"{keyword} {written} = {value_text(values[pattern.name])}")
    body = text[text.index("{", definition.span.start) + 1 : definition.span.end - 1]
    return parse("\n".join([*lines, textwrap.dedent(body)]))


def _is_list(value: Any) -> bool:
    """A set has no order, and an array with no axes is a number."""
    return isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0


def _modes(shape: Any, fewest: int = 1) -> list[int]:
    if not _is_list(shape) or len(shape) < fewest:
        raise DataError(f"a shape is a sequence of one or more sizes, not {shape!r}")
    return [whole_number("each size of a shape", size) for size in shape]


def _ranks(rank: Any, count: int) -> int | list[int]:
    if not _is_list(rank):
        return whole_number("the rank", rank)
    if len(rank) != count:
        raise DataError(f"give one rank or a list of {count}, one for each edge, not {len(rank)}")
    return [whole_number("each rank", each) for each in rank]
