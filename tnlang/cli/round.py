"""The `round` command."""

from __future__ import annotations

import click

import tnlang as tn
from tnlang.cli import options
from tnlang.cli.reporting import GOAL_MISSED, report


@click.command()
@click.argument("model")
@click.option(
    "--tol", type=click.FloatRange(min=0), metavar="E", help="The relative error to stay within."
)
@click.option(
    "--max-rank", type=click.IntRange(min=1), metavar="R", help="The highest rank to keep."
)
@options.output(".npz", required=True, help="Where to save the smaller model.")
def round(model: str, tol: float | None, max_rank: int | None, output: str) -> None:
    """Lower the ranks of a saved model."""
    options.check_writable(output)
    old = tn.load_model(model)
    new = old.round(tol, max_rank)
    new.save(output)
    click.echo(f"parameters: {new.parameters} (from {old.parameters})\nerror: {new.error:.6g}")
    if not new.met_goal:
        report(f"the error is above --tol {tol:g}, which needs ranks above --max-rank {max_rank}")
        click.get_current_context().exit(GOAL_MISSED)
