"""Checking the numbers that callers give as options."""

from __future__ import annotations

import operator
from typing import Any

from tnlang.errors import DataError


def whole_number(what: str, value: Any, least: int = 1) -> int:
    """The value as an int, or a `DataError` that names `what`. A float such as 1e9 will do."""
    try:
        is_whole_float = isinstance(value, float) and value.is_integer()
        number = int(value) if is_whole_float else operator.index(value)
    except TypeError:
        number = None
    if number is None or number < least or isinstance(value, bool):
        raise DataError(f"{what} must be a whole number of at least {least}, not {value!r}")
    return number
