"""What every reader checks, so that a bad file gets a quick error that names it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tnlang.errors import DataError, Error, LimitError
from tnlang.memory import check_room


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Put the file's name on every failure, and turn a library's failure into a `DataError`."""
    try:
        with path.open("rb") as file:
            is_empty = not file.read(1)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    if is_empty:
        raise DataError(f"{path}: the file is empty")
    try:
        yield
    except (DataError, LimitError) as error:
        raise type(error)(f"{path}: {error}") from None
    except Error:
        raise
    except MemoryError:
        raise LimitError(f"{path}: its contents do not fit in memory") from None
    except EOFError:
        raise DataError(f"{path}: it is cut short") from None
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: it is not {kind} ({error})") from None
    except ImportError as error:
        raise Error(
            f"{path}: a library that reads it is not installed properly: {error}"
        ) from error
    except Exception as error:  # on damaged bytes the libraries raise errors of every type
        raise DataError(f"{path}: it is cut short, damaged or not {kind} ({error})") from error


def check_fits_memory(shape: Sequence[int], bytes_per_entry: int) -> None:
    """Refuse an array by its declared shape, before anything is allocated."""
    check_room(f"an array of shape {tuple(shape)}", math.prod(shape) * bytes_per_entry)
