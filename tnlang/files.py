"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tnlang.errors import DataError

PathLike = str | os.PathLike[str]


def check_replaceable(path: PathLike) -> None:
    """A rename would take the place of anything: a device, a pipe, or a file that is protected."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise DataError(f"{path}: it is not a regular file")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise DataError(f"{path}: it is read-only")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a temporary file that takes the place of `path` when the block ends well."""
    check_replaceable(path)
    target = Path(path).resolve()  # write through a link, not over it
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():  # first, so that private contents are never open to others
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        temporary.unlink(missing_ok=True)
