"""Tensors as text (.tns, .tns.gz): lists of entries, and Tensor Toolbox's and pyttb's exports."""

from __future__ import annotations

import gzip
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

import numpy as np

from tnlang.errors import DataError, LimitError
from tnlang.io.coordinates import Coordinates
from tnlang.io.guards import check_fits_memory
from tnlang.memory import available_memory, format_bytes

_LAST_POSITION = 2**53 - 1  # positions are read as floats
_LONGEST_LINE, _PIECE = 2**22, 2**18  # characters
_KEPT_SHARE = 1 / 16  # of the memory; a longer text is read twice
_BYTES_PER_NUMBER = 16  # as read, and once more for whatever uses it


class _Line(NamedTuple):
    number: int
    words: list[str]


class _Header(NamedTuple):
    """What a file says before its entries. `end` is the number of the header's last line."""

    end: int = 0
    kind: str | None = None
    shape: tuple[int, ...] | None = None
    entries: int | None = None


def read_tns(path: Path, wanted: Sequence[int | None] | None) -> np.ndarray | Coordinates:
    """With no header, a size is the wanted one, or the last position if that is more."""
    line_count, pieces = _survey(path)
    with _open(path) as file:
        head = list(islice(_lines(file), 5))
    header = _read_header(head)
    width = next((len(line.words) for line in head if line.number > header.end), 1)
    if header.shape and header.kind != "tensor":
        width = len(header.shape) + 1
    check_fits_memory((line_count, width), _BYTES_PER_NUMBER)
    tables = _tables(pieces, header, width)
    if header.kind == "tensor":
        values = np.concatenate([np.zeros(0), *(table.T.ravel() for table in tables)])
        _check_count(header, len(values))
        return values.reshape(header.shape or (), order="F")
    columns, values, count = np.empty((width - 1, line_count), np.intp), np.empty(line_count), 0
    for table in tables:
        rows = slice(count, count := count + table.shape[1])
        columns[:, rows], values[rows] = table[:-1], table[-1]
    _check_count(header, count)
    return _coordinates(columns[:, :count], values[:count], header, wanted)


def _open(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def _pieces(path: Path) -> Iterator[str]:
    """Whole lines, so few that their numbers stay in the cache while they are checked."""
    with _open(path) as file:
        while text := file.read(_PIECE):
            rest = file.readline(_LONGEST_LINE)
            if len(rest) == _LONGEST_LINE:
                raise LimitError(f"a line is longer than {format_bytes(_LONGEST_LINE)}")
            yield text + rest


def _survey(path: Path) -> tuple[int, Iterable[str]]:
    """The count of lines, and the pieces. A cut or an oversized file is refused unparsed."""
    room, size, count, kept = available_memory(), 0, 1, []
    for text in _pieces(path):
        size, count = size + len(text), count + text.count("\n")
        if max(size, 2 * _BYTES_PER_NUMBER * count) > room:
            raise LimitError(f"it expands past the {format_bytes(room)} of available memory")
        if size <= _KEPT_SHARE * room:
            kept.append(text)
    return count, kept if size <= _KEPT_SHARE * room else _pieces(path)


def _lines(texts: Iterable[str], start: int = 1) -> Iterator[_Line]:
    for number, text in enumerate(texts, start):
        if words := text.partition("#")[0].split():
            yield _Line(number, words)


def _read_header(head: list[_Line]) -> _Header:
    """A type, the order, the sizes and a count of entries, of which the ends may be left out."""
    first = head[0].words[0].lower() if head else ""
    if first == "matrix":
        raise DataError(
            "MATLAB lists a 'matrix' by columns and pyttb by rows, so its order is unknown; "
            "export it as a tensor"
        )
    if first in ("ktensor", "ttensor"):
        raise DataError(f"it holds the factors of a {first}; export the full tensor")
    kind = first if first in ("tensor", "sptensor") else None
    lines = head[1:] if kind else head
    widths = [len(line.words) for line in lines]
    # The count may share the order's line. Then only the lines' widths tell a header from entries.
    shares_line = len(widths) > 2 and widths[0] == 2 and widths[2] == widths[1] + 1 > 2
    if kind is None and not (len(widths) > 1 and widths[0] == 1) and not shares_line:
        return _Header()
    if len(lines) < 2:
        raise DataError("it is cut short: its header needs the order and then the sizes")
    order, *counts = _whole_numbers(lines[0], "the order", least=0)
    shape = _whole_numbers(lines[1], "the sizes", least=1)
    if len(shape) != order:
        raise DataError(
            f"line {lines[0].number} gives the order {order}, "
            f"but line {lines[1].number} has {len(shape)} sizes"
        )
    if kind == "tensor":
        return _Header(lines[1].number, kind, shape, math.prod(shape))
    if widths[2:3] == [1]:
        (count,) = _whole_numbers(lines[2], "the count of entries", least=0)
        return _Header(lines[2].number, kind, shape, count)
    if kind and not counts and len(lines) == 2:
        raise DataError("it is cut short: its header needs the count of entries")
    return _Header(lines[1].number, kind, shape, counts[0] if counts else None)


def _whole_numbers(line: _Line, what: str, least: int) -> tuple[int, ...]:
    for word in line.words:
        if not (word.isdecimal() and len(word) < 19 and int(word) >= least):
            raise DataError(f"line {line.number}: expected {what}, but found {word[:40]!r}")
    return tuple(map(int, line.words))


def _tables(pieces: Iterable[str], header: _Header, width: int) -> Iterator[np.ndarray]:
    """The numbers after the header, with a column for each line."""
    is_list, before = header.kind != "tensor", 0
    for text in pieces:
        lines, skipped = text.split("\n"), max(header.end - before, 0)
        try:
            with warnings.catch_warnings(action="ignore"):  # about a piece with no entries
                table = np.loadtxt(lines, ndmin=2, skiprows=skipped).T.copy()
        except ValueError:
            table = None
        if table is None or (table.size and not _is_valid(table, width, is_list)):
            raise DataError(_first_fault(lines[skipped:], before + skipped + 1, width, is_list))
        before += len(lines) - 1
        if table.size:
            yield table


def _is_valid(table: np.ndarray, width: int, is_list: bool) -> bool:
    if len(table) != width or not is_list:
        return len(table) == width
    positions = table[:-1]
    in_range = width > 1 and positions.min() >= 0 and positions.max() <= _LAST_POSITION
    is_whole = in_range and (np.rint(positions) == positions).all()
    return bool(is_whole and np.isfinite(table[-1]).all())


def _check_count(header: _Header, count: int) -> None:
    if header.entries is None and not count:
        raise DataError("it has no entries")
    if header.entries is not None and header.entries != count:
        cut = "it is cut short: " * (count < header.entries)
        raise DataError(
            f"{cut}its header promises {header.entries:,} entries, but {count:,} follow"
        )


def _coordinates(
    columns: np.ndarray, values: np.ndarray, header: _Header, wanted: Sequence[int | None] | None
) -> Coordinates:
    origin = int(columns.min(initial=1))
    columns -= origin
    shape = (columns.max(axis=1, initial=0) + 1).tolist()
    if header.shape:
        for axis, (used, size) in enumerate(zip(shape, header.shape, strict=True), 1):
            if used > size:
                raise DataError(
                    f"its header gives axis {axis} the size {size}, but an entry is at position "
                    f"{used - 1 + origin} there, counting from {origin}"
                )
    elif wanted is not None and len(wanted) == len(shape):
        shape = [max(size, want or 0) for size, want in zip(shape, wanted, strict=True)]
    unlisted: Literal["zero"] | None = "zero" if header.kind else None
    return Coordinates(
        columns.T, values, header.shape or tuple(shape), unlisted, bool(header.shape)
    )


def _first_fault(lines: list[str], start: int, width: int, is_list: bool) -> str:
    """Go through a piece that failed, slowly, for the line to blame."""
    for number, words in _lines(lines, start):
        fault = _word_fault(words)
        if not fault and len(words) != width:
            fault = f"it has {len(words)} numbers, where the lines before it call for {width}"
        if fault := fault or (_entry_fault(words) if is_list else None):
            has_no_end = number == start + len(lines) - 1
            is_cut = has_no_end and (len(words) < width or words[-1][-1] in "eE+-")
            return f"{'it is cut short at ' * is_cut}line {number}: {fault}"
    return "it is not a list of plain numbers"


def _word_fault(words: list[str]) -> str | None:
    for word in words:
        try:
            float(word)
        except ValueError:
            return f"{word[:40]!r} is not a number; spaces or tabs separate the numbers of an entry"
    return None


def _entry_fault(words: list[str]) -> str | None:
    *positions, value = words
    if not positions:
        return "an entry needs its positions and then its value"
    for word in positions:
        if not (float(word).is_integer() and 0 <= float(word) <= _LAST_POSITION):
            return f"positions are whole numbers that count from 1 or from 0, not {word[:40]}"
    return None if math.isfinite(float(value)) else f"the value {value[:40]} is not finite"
