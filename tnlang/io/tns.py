"""Tensors as text (.tns, .tns.gz): lists of entries, and Tensor Toolbox's and pyttb's exports."""

from __future__ import annotations

import gzip
import math
import warnings
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

import numpy as np

from tnlang.errors import DataError, LimitError
from tnlang.io.coordinates import Coordinates
from tnlang.io.guards import check_fits_memory
from tnlang.memory import available_memory, format_bytes

_LAST_POSITION = 2**53 - 1  # positions are read as floats
_LONGEST_LINE = 2**22
_BYTES_PER_NUMBER = 16  # as parsed, and as returned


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
    line_count = _count_lines(path)
    with closing(_lines(path)) as lines:
        head = list(islice(lines, 5))
    header = _read_header(head)
    width = next((len(line.words) for line in head if line.number > header.end), 1)
    check_fits_memory((line_count, width), _BYTES_PER_NUMBER)
    try:
        with _open(path) as file, warnings.catch_warnings(action="ignore"):  # about no entries
            table = np.loadtxt(file, ndmin=2, skiprows=header.end)
    except ValueError:
        raise DataError(_first_fault(path, header)) from None
    found = table.size if header.kind == "tensor" else len(table)
    if header.entries not in (None, found):
        cut = "it is cut short: " * (found < (header.entries or 0))
        raise DataError(
            f"{cut}its header promises {header.entries:,} entries, but {found:,} follow"
        )
    if header.kind == "tensor":
        return table.ravel().reshape(header.shape or (), order="F")
    if header.shape and not found:
        table = table.reshape(0, len(header.shape) + 1)
    if not _is_list(table, header):
        raise DataError(_first_fault(path, header))
    return _coordinates(table, header, wanted)


def _open(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def _count_lines(path: Path) -> int:
    """A quick pass that keeps nothing, to refuse a cut or an oversized file before parsing it."""
    room, size, count = available_memory(), 0, 1
    with _open(path) as file:
        while text := file.read(_LONGEST_LINE):
            ends = text.count("\n")
            if not ends and len(text) == _LONGEST_LINE:
                raise LimitError(f"line {count} is longer than {format_bytes(_LONGEST_LINE)}")
            size, count = size + len(text), count + ends
            if max(size, 2 * _BYTES_PER_NUMBER * count) > room:
                raise LimitError(f"it expands past the {format_bytes(room)} of available memory")
    return count


def _lines(path: Path) -> Generator[_Line, None, None]:
    with _open(path) as file:
        for number, line in enumerate(file, 1):
            if words := line.partition("#")[0].split():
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


def _is_list(table: np.ndarray, header: _Header) -> bool:
    positions = table[:, :-1]
    if positions.shape[1] != len(header.shape or positions.T):
        return False
    if not positions.size:
        return header.entries == 0
    in_range = positions.min() >= 0 and positions.max() <= _LAST_POSITION
    return bool(in_range and np.isfinite(table).all() and (np.rint(positions) == positions).all())


def _coordinates(
    table: np.ndarray, header: _Header, wanted: Sequence[int | None] | None
) -> Coordinates:
    columns = np.array(table[:, :-1].T, np.intp, order="C")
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
    return Coordinates(columns.T, table[:, -1].copy(), header.shape or tuple(shape), unlisted)


def _first_fault(path: Path, header: _Header) -> str:
    """Go through a file that failed, slowly, for the line to blame."""
    is_dense = header.kind == "tensor"
    width, source = (len(header.shape) + 1, "the header") if header.shape else (0, "")
    width *= not is_dense
    with closing(_lines(path)) as lines:
        for number, words in lines:
            if number <= header.end:
                continue
            if not width:
                width, source = len(words), f"line {number}"
            fault = _word_fault(words)
            if not fault and len(words) != width:
                fault = f"it has {len(words)} numbers, but {source} calls for {width}"
            if fault := fault or (None if is_dense else _entry_fault(words)):
                is_cut = len(words) < width and next(lines, None) is None
                return f"{'it is cut short at ' * is_cut}line {number}: {fault}"
    return (
        "it is not a list of plain numbers"
        if width and source != "the header"
        else "it has no entries"
    )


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
