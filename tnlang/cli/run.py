"""The `run` command."""

from __future__ import annotations

import warnings
from typing import Any

import click
import numpy as np

import tnlang as tn
from tnlang import io
from tnlang.cli import options
from tnlang.cli.inputs import load_spec_or_model, read_archive, read_named_arrays
from tnlang.cli.reporting import progress_bar, report
from tnlang.errors import DataError
from tnlang.ir import bind_shapes
from tnlang.runtime.inputs import listed

_MOST_ENTRIES_PRINTED = 1000


@click.command()
@click.argument("spec")
@click.argument("files", nargs=-1, callback=options.named_values, metavar="[NAME=FILE]...")
@click.option("--arrays", "archive", metavar="FILE", help="A .npz or .mat file of inputs by name.")
@click.option("--random", is_flag=True, help="Draw the inputs that are not given.")
@click.option("--log10", is_flag=True, help="Give the logarithm, even past the range of floats.")
@options.output(".npy", help="Save the result.")
@options.overrides
@options.planning
@options.scheduler
def run(
    spec: str,
    files: dict[str, str],
    archive: str | None,
    random: bool,
    log10: bool,
    output: str | None,
    overrides: dict[str, str],
    scheduler: str | None,
    **compile_options: Any,
) -> None:
    """Contract a spec, or expand a saved model.

    Each NAME=FILE gives the array of one input, such as A=a.npy or 'G[2]=cores.npz:second'.
    """
    options.check_writable(output)
    net, arrays = load_spec_or_model(spec, overrides)
    arrays |= read_archive(net, archive) if archive else {}
    arrays |= read_named_arrays(net, files)
    net = bind_shapes(net, {name: arrays[name].shape for name in net.inputs if name in arrays})
    missing = [name for name in net.inputs if name not in arrays]
    if missing and not random:
        raise DataError(
            f"no array for {listed(missing)}; give NAME=FILE, --arrays FILE or --random"
        )
    with options.executor_at(scheduler) as executor, progress_bar("slice") as progress:
        program = tn.compile(net, executor=executor, progress=progress, **compile_options)
        if missing:
            arrays = tn.random_arrays(net, seed=compile_options["seed"]) | arrays
        result = _logarithm(*program.log(arrays)) if log10 else program(arrays)
    if output:
        io.write_array(output, result)
    if result.ndim == 0:
        click.echo(str(result[()]).strip("()"))
    elif not output:
        click.echo(np.array2string(result, threshold=_MOST_ENTRIES_PRINTED))
        if result.size > _MOST_ENTRIES_PRINTED:
            report(f"the result has shape {result.shape}; save all of it with -o OUT.npy")


def _logarithm(sign: np.ndarray, log: np.ndarray) -> np.ndarray:
    if (abs(sign.imag) > 0).any() or (sign.real < 0).any():
        warnings.warn("the result is negative or complex; this is log10 of its size", stacklevel=1)
    return np.asarray(log / np.log(10))
