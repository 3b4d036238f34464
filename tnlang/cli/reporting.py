"""What the commands say on standard error, and their exit codes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from tnlang.errors import printable
from tnlang.progress import Progress, ProgressCallback

FAILED = 1  # click gives 2 to a wrong command line
GOAL_MISSED = 3
INTERRUPTED = 130

_SECONDS_BEFORE_A_BAR = 0.3
_CLEAR_LINE = "\r\x1b[K"


def report(message: str) -> None:
    click.echo(message, err=True)


def report_error(error: BaseException) -> None:
    message = str(error)
    if isinstance(error, MemoryError):
        message = f"out of memory. {message}".strip()
    elif isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    report(f"{click.style('error:', fg='red', bold=True)} {printable(message)}")


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Stand in for `warnings.showwarning`, whose file and line mean nothing to a user."""
    start = _CLEAR_LINE if sys.stderr.isatty() else ""  # a bar may be showing
    report(f"{start}{click.style('warning:', fg='yellow', bold=True)} {printable(str(message))}")


@contextmanager
def progress_bar(unit: str) -> Iterator[ProgressCallback | None]:
    """A callback that keeps one live line, on a terminal only."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    bar = tqdm(unit=unit, delay=_SECONDS_BEFORE_A_BAR, leave=False, dynamic_ncols=True, miniters=0)

    def update(progress: Progress) -> None:
        bar.total = progress.total
        bar.bar_format = None if progress.total else "[{elapsed}] {unit} {n}{postfix}"
        bar.set_postfix_str(_describe(progress), refresh=False)
        bar.update(progress.done - bar.n)

    with bar:
        yield update


def _describe(progress: Progress) -> str:
    parts = [
        "" if progress.error is None else f"error {progress.error:.3e}",
        "" if progress.parameters is None else f"{progress.parameters:,} parameters",
        progress.note,
    ]
    return ", ".join(filter(None, parts))
