"""The `project` command."""

from __future__ import annotations

import warnings
from typing import Any

import click
import numpy as np

import tnlang as tn
from tnlang import io
from tnlang.cli import options


@click.command()
@click.argument("data")
@click.option("-k", type=click.IntRange(min=1), required=True, help="How many numbers to keep.")
@options.output(".npy", required=True, help="Where to save them.")
@click.option(
    "--kind",
    default="tt",
    metavar="KIND",
    help="tt (the default), gaussian, cp, ring, stack, mpo, or a spec for one row of the map.",
)
@click.option("--rank", type=click.IntRange(min=1), metavar="R", help="The map's rank.")
@click.option(
    "--cores", type=click.Choice(["normal", "rademacher"]), default="normal", help="The cores' law."
)
@click.option(
    "--axes",
    type=options.parse_axes,
    metavar="A,B,...",
    help="Project only these axes, counted from 0; the others lead in the result.",
)
@options.seed
def project(data: str, k: int, output: str, **map_options: Any) -> None:
    """Project an array or a saved model to K numbers."""
    options.check_writable(output)
    x = tn.load_model(data) if io.is_model_file(data) else _read(data)
    io.write_array(output, tn.RandomProjection(x.shape, k, **map_options)(x))


def _read(data: str) -> np.ndarray:
    read = io.read_data(data)
    if isinstance(read, io.Coordinates) and not read.is_sized:
        warnings.warn(
            f"{data}: with no header, its shape is taken to be {read.shape}; "
            "sketches can be compared only if their shapes agree",
            stacklevel=1,
        )
    return io.as_dense(data, read)
