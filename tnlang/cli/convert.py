"""The `convert` command."""

from __future__ import annotations

import os
import shlex

import click

from tnlang.cli import options
from tnlang.cli.reporting import report
from tnlang.files import replacing
from tnlang.io.convert import convert_file


@click.command()
@click.argument("file")
@click.option("--evidence", metavar="FILE", help="The observed variables of a UAI model.")
@options.output(".tn", help="Save the spec instead of printing it.")
def convert(file: str, evidence: str | None, output: str | None) -> None:
    """Turn another tool's network into a spec.

    FILE is a UAI graphical model (.uai), a Cytnx network (.net) or a cotengra network (.json).
    """
    options.check_writable(output)
    text = convert_file(file, evidence)
    if evidence is None and os.path.exists(beside := f"{file}.evid"):
        report(f"no evidence was applied; to apply it, add --evidence {shlex.quote(beside)}")
    if output:
        with replacing(output) as stream:
            stream.write(text.encode())
    else:
        click.echo(text.encode(), nl=False)
