"""What SciPy's reader of MATLAB's versions 5 to 7 lacks: a listing, and a guard for crashes."""

from __future__ import annotations

import struct
import subprocess
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tnlang.errors import DataError

_FILE_HEADER_BYTES, _VARIABLE_HEADER_BYTES = 128, 4096
_COMPRESSED = 15
_OBJECT, _SPARSE, _UINT64 = 3, 5, 15  # class numbers; the other numeric classes lie between these
_KILLED = -9  # as the system ends a process when memory runs out
_TRIAL = "import sys, scipy.io; scipy.io.loadmat(sys.argv[1], variable_names=sys.argv[2:])"


class Variable(NamedTuple):
    """`kind` is "numeric", or an object's class. `size` is in bytes, once expanded."""

    name: str
    kind: str
    size: int


def variables(path: Path) -> Iterator[Variable]:
    """The arrays and objects. `whosmat` gives no sizes, and fails on any string or table."""
    with path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(_FILE_HEADER_BYTES).endswith(b"IM") else ">II")
        while head := file.read(_VARIABLE_HEADER_BYTES):
            storage, size = tag.unpack_from(head.ljust(tag.size))
            if file.seek(tag.size + size - len(head), 1) > path.stat().st_size:
                raise EOFError
            if storage == _COMPRESSED:
                head = zlib.decompressobj().decompress(head[tag.size :], _VARIABLE_HEADER_BYTES)
                _, size = tag.unpack_from(head)
            parts = _parts(head[tag.size :], tag)
            number = tag.unpack(next(parts))[0] & 0xFF
            if number == _OBJECT or _SPARSE <= number <= _UINT64:
                _shape, name = next(parts), next(parts).decode("latin-1")
                kind = next(parts).decode("latin-1") if number == _OBJECT else "numeric"
                if name:  # the workspace of saved functions has none
                    yield Variable(name, kind, size)


def _parts(data: bytes, tag: struct.Struct) -> Iterator[bytes]:
    """Each part is a tag and its bytes, padded to 8. A part of up to 4 bytes sits in its tag."""
    start = 0
    while True:
        first, size = tag.unpack_from(data, start)
        start, size = (start + 4, first >> 16) if first >> 16 else (start + 8, size)
        yield data[start : start + size]
        start = (start + size + 7) // 8 * 8


def check_survival(path: Path, names: list[str]) -> None:
    """SciPy's reader crashes the interpreter on some damaged files, so another one tries first.

    It is not one of `multiprocessing`'s: a pool's worker may not start those, and they import the
    caller's script again. Reading twice is quicker than sending the arrays back.
    """
    command = [sys.executable, "-P", "-c", _TRIAL, str(path), *names]
    status = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode
    if status == _KILLED:
        raise MemoryError
    if not 0 <= status < 256:  # a signal, or on Windows an exception code
        raise DataError("the file is damaged: reading it crashed SciPy")
