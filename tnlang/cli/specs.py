"""The commands that need only a spec's text: `check`, `fmt` and `lsp`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable

import click

from tnlang import syntax
from tnlang.cli import options
from tnlang.cli.reporting import FAILED, report, report_error
from tnlang.errors import Error
from tnlang.files import replacing


def _for_each(specs: Iterable[str], passes: Callable[[str], bool]) -> None:
    """Go on past a bad file, so that one run reports them all."""
    failed = False
    for spec in specs:
        try:
            failed |= not passes(spec)
        except (Error, OSError) as error:
            report_error(error)
            failed = True
    if failed:
        sys.exit(FAILED)


@click.command()
@click.argument("specs", nargs=-1, required=True, metavar="SPEC...")
@options.overrides
def check(specs: tuple[str, ...], overrides: dict[str, str]) -> None:
    """Report the errors in specs."""

    def passes(spec: str) -> bool:
        syntax.load(spec, **overrides)
        report(f"{spec}: ok")
        return True

    _for_each(specs, passes)


@click.command()
@click.argument("specs", nargs=-1, required=True, metavar="SPEC...")
@click.option("--check", "only_check", is_flag=True, help="Change nothing; exit 1 if a file would.")
def fmt(specs: tuple[str, ...], only_check: bool) -> None:
    """Format specs in place, keeping their comments and loops."""

    def passes(spec: str) -> bool:
        source = syntax.read_source(spec)
        formatted = syntax.format_source(source, spec)
        if formatted == source:
            return True
        if not only_check:
            options.check_writable(spec, improves=["specs"])
            with replacing(spec) as file:
                file.write(formatted.encode())
        report(f"{spec}: {'would be formatted' if only_check else 'formatted'}")
        return not only_check

    _for_each(specs, passes)


@click.command()
# Several editors add this flag to any server's command line.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def lsp() -> None:
    """Serve an editor over standard input and output."""
    from tnlang.editor.server import serve

    serve()
