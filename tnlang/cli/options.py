"""The options that several commands share."""

from __future__ import annotations

import ast
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from tnlang.errors import DataError, Error
from tnlang.extras import needs_extra
from tnlang.files import check_replaceable

_Command = Callable[..., None]

_SIZE = re.compile(r"(\d{1,20}(?:\.\d*)?(?:e\+?\d\d?)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)
_SECONDS_TO_CONNECT = 10


def parse_size(text: str) -> int:
    """A number of bytes.

    >>> parse_size("1GB"), parse_size("1.5 k"), parse_size("2MiB"), parse_size("1e6")
    (1000000000, 1500, 2097152, 1000000)
    """
    if not (match := _SIZE.fullmatch(text.strip())):
        raise click.BadParameter(f"{text!r} is not a size such as 500MB, 1.5GB or 2GiB")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def parse_axes(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of axes such as 0,1") from None


def _einsum_path(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise click.BadParameter(f"{text!r} is not a list of pairs such as [(0,1),(0,1)]") from None


def named_values(_: click.Context, __: click.Parameter, texts: Iterable[str]) -> dict[str, str]:
    """Turn the NAME=VALUE words of an option or argument into a mapping."""
    values = {}
    for text in texts:
        left, _equals, value = text.partition("=")
        name = "".join(left.split())
        if not name or not value:
            raise click.BadParameter(f"{text!r} needs a name, then '=', then a value")
        if name in values:
            raise click.BadParameter(f"'{name}' is given twice")
        values[name] = value
    return values


overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    callback=named_values,
    metavar="NAME=VALUE",
    help="Replace a let, dim or rank of the spec. May be repeated.",
)
seed = click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="The seed; 0 by default."
)
_memory_limit = click.option(
    "--memory-limit",
    type=parse_size,
    metavar="SIZE",
    help="Slice the work to stay within this, such as 1GB.",
)
_effort = click.option(
    "--effort",
    type=click.IntRange(min=0),
    default=1,
    metavar="N",
    help="Plan as hard as N runs would repay; 1 by default.",
)
_order = click.option(
    "--order", type=_einsum_path, metavar="PATH", help="A fixed order, such as '[(0,1),(0,1)]'."
)
unlisted = click.option(
    "--unlisted",
    type=click.Choice(["zero", "missing"]),
    help="What the entries are that a list leaves out. Needed unless the file says.",
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Share the work out on this Dask cluster."
)


def planning(command: _Command) -> _Command:
    """The options of `tn.compile` that shape a plan."""
    return _memory_limit(_effort(_order(seed(command))))


def output(*suffixes: str, required: bool = False, help: str) -> Callable[[_Command], _Command]:
    """The -o option. The name must say what the file holds, or no reader would open it."""

    def check_suffix(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
        if name is not None and Path(name).suffix.lower() not in suffixes:
            raise click.BadParameter(f"{name!r} must end in {' or '.join(suffixes)}")
        return name

    metavar = f"OUT{suffixes[0]}"
    return click.option(
        "-o", "--output", required=required, callback=check_suffix, metavar=metavar, help=help
    )


def check_writable(name: str | None, *, improves: Collection[str] = ()) -> None:
    """Refuse, before the work, a file that could not be written or that would replace an input.

    Every word of the command line counts as an input, but for those of the parameters that
    `improves` names: the new file is a better version of what they hold.
    """
    if name is None:
        return
    check_replaceable(name)
    inputs = _named_files({"output", *improves})
    if os.path.exists(name) and any(os.path.samefile(name, file) for file in inputs):
        raise DataError(f"{name}: it is also an input, which writing it would destroy")
    folder = Path(name).resolve().parent
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise DataError(f"{name}: cannot write in {folder}: {error.strerror}") from None


def _named_files(skipped: Collection[str]) -> Iterator[str]:
    """The files that the running command's parameters name, as FILE or as FILE:KEY."""
    for parameter, value in click.get_current_context().params.items():
        words = tuple(value.values()) if isinstance(value, dict) else value
        for word in words if isinstance(words, tuple) else [words]:
            if isinstance(word, str) and parameter not in skipped:
                yield from filter(os.path.exists, (word, word.rpartition(":")[0]))


@contextmanager
def executor_at(address: str | None) -> Iterator[Any]:
    """A client of the scheduler that --scheduler names, or None."""
    if address is None:
        yield None
        return
    with needs_extra("dask"):
        from distributed import Client, KilledWorker
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"no Dask scheduler answers at {address!r}: {error}") from None
    try:
        with client:
            yield client
    except (KilledWorker, CancelledError) as error:
        raise Error(f"the cluster at {address!r} gave the work up: {error}") from None
