"""The `tnlang` command."""

from __future__ import annotations

import importlib
import warnings
from typing import Any

import click

from tnlang import __version__
from tnlang.cli.reporting import FAILED, INTERRUPTED, report_error, show_warning
from tnlang.errors import Error

# A command's module is imported only when it runs, so that `check` does not wait for NumPy.
_MODULE_OF_COMMAND = {
    "run": "run",
    "check": "specs",
    "info": "info",
    "fit": "learn",
    "search": "learn",
    "round": "round",
    "project": "project",
    "convert": "convert",
    "fmt": "specs",
    "draw": "draw",
    "lsp": "specs",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF_COMMAND)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF_COMMAND:
            return None
        module = importlib.import_module(f"tnlang.cli.{_MODULE_OF_COMMAND[cmd_name]}")
        return getattr(module, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click leaves quietly
            except (Error, OSError, MemoryError) as error:
                report_error(error)
                ctx.exit(FAILED)
            except KeyboardInterrupt:
                click.echo("interrupted", err=True)
                ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tnlang")
def main() -> None:
    """Run, fit, search, round and project tensor networks written as .tn specs."""
