"""The `draw` command."""

from __future__ import annotations

import click

import tnlang as tn
from tnlang.cli import options
from tnlang.cli.inputs import load_spec_or_model


@click.command()
@click.argument("spec")
@options.output(".svg", ".png", ".pdf", required=True, help="The picture: .svg, .png or .pdf.")
@options.overrides
def draw(spec: str, output: str, overrides: dict[str, str]) -> None:
    """Draw the diagram of a spec or a saved model."""
    options.check_writable(output)
    net, _ = load_spec_or_model(spec, overrides)
    tn.drawing.draw(net, output)
