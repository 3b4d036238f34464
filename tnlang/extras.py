"""Importing the optional libraries."""

from collections.abc import Iterator
from contextlib import contextmanager

from tnlang.errors import Error


class MissingExtraError(Error, ImportError):
    """An optional library is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that a missing one says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}; install it with: pip install 'tnlang[{extra}]'"
        ) from error
