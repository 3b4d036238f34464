"""The `fit` and `search` commands."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

import tnlang as tn
from tnlang import io, syntax
from tnlang.cli import options
from tnlang.cli.inputs import (
    Unlisted,
    is_saved_start,
    load_spec_or_model,
    read_archive,
    read_named_arrays,
    read_target,
)
from tnlang.cli.reporting import GOAL_MISSED, INTERRUPTED, progress_bar, report
from tnlang.files import replacing

if TYPE_CHECKING:
    from tnlang.model.model import Model, Step

_MOST_ROWS = 20


_output = options.output(".npz", help="Save the model.")
_features = click.option(
    "--features", metavar="FILE", help="Regress: these are the samples X, and DATA is their Y."
)
_tol = click.option(
    "--tol", type=click.FloatRange(min=0), metavar="E", help="The relative error to reach."
)
_time_limit = click.option(
    "--time-limit",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Stop then, with the best model so far.",
)
_fixed = click.option(
    "--fixed",
    multiple=True,
    callback=options.named_values,
    metavar="NAME=FILE",
    help="An input that is given and not learned. May be repeated.",
)
_weights = click.option(
    "--weights", metavar="FILE", help="The weight of each observation. Zero means missing."
)
_ridge = click.option(
    "--ridge",
    type=click.FloatRange(min=0),
    metavar="L",
    help="A fixed penalty on the arrays, in place of the learnt prior.",
)
_smooth = click.option(
    "--smooth",
    type=options.parse_axes,
    metavar="AXES",
    help="Axes with alike neighbours, from 0, such as 0,1.",
)
_loss = click.option(
    "--loss",
    type=click.Choice(["squared", "huber", "poisson", "logistic", "softmax"]),
    help="By default squared. With another, the error is the mean loss.",
)
_nonnegative = click.option("--nonnegative", is_flag=True, help="No array has a negative entry.")
_nonnegative_input = click.option(
    "--nonnegative-input", multiple=True, metavar="NAME", help="Only this one. May be repeated."
)


def _objective(command: Callable[..., None]) -> Callable[..., None]:
    """The options that say what to fit."""
    command = _loss(_nonnegative(_nonnegative_input(_weights(_ridge(_smooth(command))))))
    return _features(options.unlisted(_fixed(command)))


@click.command()
@click.argument("data")
@click.argument("spec")
@_output
@_tol
@click.option("--init", metavar="FILE", help="Start from a model, or from arrays by name.")
@click.option("--restarts", type=click.IntRange(min=0), metavar="N", help="Further starts to try.")
@_objective
@options.overrides
@options.seed
@_time_limit
@options.scheduler
def fit(
    data: str,
    spec: str,
    output: str | None,
    init: str | None,
    features: str | None,
    unlisted: Unlisted | None,
    overrides: dict[str, str],
    scheduler: str | None,
    **fit_options: Any,
) -> None:
    """Fit the inputs of a spec to data.

    DATA is an array, whose NaN entries are missing, a list of entries, or a saved model.
    SPEC may be a saved model to go on from. Ctrl-C stops the fit and saves the best model so far.
    """
    net, start = load_spec_or_model(spec, overrides)
    goes_on = output is not None and is_saved_start(output, init or spec, net)
    options.check_writable(output, improves=["spec", "init"] if goes_on else [])
    target = read_target(data, features, unlisted, net.shape)
    _read_arrays(fit_options, net, target)
    fit_options["init"] = read_archive(net, init) if init else start or None
    with options.executor_at(scheduler) as executor, progress_bar("sweep") as progress:
        model = tn.fit(target, net, executor=executor, progress=progress, **_given(fit_options))
    with _saving(model, output):
        click.echo(_summary(model))
    sys.exit(_exit_code(model))


@click.command()
@click.argument("data")
@click.argument("spec", required=False)
@_output
@_tol
@click.option("--budget", type=click.IntRange(min=1), metavar="N", help="The most parameters.")
@click.option(
    "--method",
    type=click.Choice(["auto", "greedy", "ranks"]),
    default="auto",
    help="Every move (the default), the published greedy search, or rank values only.",
)
@click.option(
    "--factor-legs/--no-factor-legs",
    default=None,
    help="Whether legs may be split into factors; by default only without a SPEC.",
)
@click.option("--write", is_flag=True, help="Replace SPEC, if the goal is met.")
@_objective
@options.overrides
@options.seed
@_time_limit
@options.scheduler
def search(
    data: str,
    spec: str | None,
    output: str | None,
    write: bool,
    features: str | None,
    unlisted: Unlisted | None,
    overrides: dict[str, str],
    scheduler: str | None,
    **search_options: Any,
) -> None:
    """Find a small network for data, and print its spec.

    With --tol it has the fewest parameters within that error, with --budget the least error within
    that size. DATA is as for `fit`. Ctrl-C stops the search and saves the best model so far.
    """
    for name, is_given in ("write", write), ("set", overrides), ("fixed", search_options["fixed"]):
        if is_given and spec is None:
            raise click.UsageError(f"--{name} needs a SPEC")
    if spec and write and io.is_model_file(spec):
        raise click.UsageError("--write replaces a .tn file; save a model with -o")
    options.check_writable(output)
    options.check_writable(spec if write else None, improves=["spec"])
    original = syntax.read_source(spec) if spec and write else None
    net = load_spec_or_model(spec, overrides)[0] if spec else None
    target = read_target(data, features, unlisted, net.shape if net else None)
    _read_arrays(search_options, net, target)
    with options.executor_at(scheduler) as executor, progress_bar("move") as progress:
        model = tn.search(
            target, net, executor=executor, progress=progress, **_given(search_options)
        )
    with _saving(model, output):
        report(f"{_trade_off_table(model.history)}\n\n{_summary(model)}\n")
        click.echo(model.source.encode(), nl=False)
    if spec and original is not None:
        _write_back(model, spec, original, search_options["tol"] is not None)
    sys.exit(_exit_code(model))


def _read_arrays(keywords: dict[str, Any], net: tn.Network | None, target: Any) -> None:
    """Put arrays in place of the files that --fixed and --weights name."""
    keywords["fixed"] = read_named_arrays(net, keywords["fixed"]) or None if net else None
    if keywords["weights"]:
        shape = target.values.shape if isinstance(target, tn.Entries) else target.shape
        is_samples = isinstance(target, tn.Samples)
        keywords["weights"] = io.read_array(keywords["weights"], None if is_samples else shape)


def _given(keywords: dict[str, Any]) -> dict[str, Any]:
    """Leave absent options to the library's own defaults."""
    names = keywords.pop("nonnegative_input")
    keywords["nonnegative"] = keywords["nonnegative"] or names or None
    return {name: value for name, value in keywords.items() if value is not None}


@contextmanager
def _saving(model: Model, output: str | None) -> Iterator[None]:
    """Save after the block prints, even if it fails: a closed pipe must not cost the model."""
    try:
        yield
    finally:
        if output:
            model.save(output)


def _write_back(model: Model, spec: str, original: str, has_tol: bool) -> None:
    if code := _exit_code(model):
        cause = "was interrupted" if code == INTERRUPTED else "did not meet its goal"
        report(f"{spec} is unchanged, because the search {cause}")
        return
    if model.stop_reason == "time_limit" and not has_tol:  # nothing shows that the model is good
        report(f"{spec} is unchanged, because the search ran out of time")
        return
    if syntax.read_source(spec) != original:
        raise tn.Error(f"{spec} was edited during the search, so it has not been replaced")
    with replacing(spec) as file:
        file.write(model.source.encode())


def _exit_code(model: Model) -> int:
    if not model.met_goal:
        return GOAL_MISSED
    return INTERRUPTED if model.stop_reason == "interrupted" else 0


def _summary(model: Model) -> str:
    lines = [f"parameters: {model.network.num_parameters}", f"error: {model.error:.6g}"]
    if model.validation_error is not None:
        lines.append(f"validation error: {model.validation_error:.6g}")
    return "\n".join([*lines, f"stop reason: {model.stop_reason}"])


def _trade_off_table(history: Sequence[Step]) -> str:
    """The result, among the models that no smaller one matched, thinned to fit a screen."""
    front: list[Step] = []
    for step in sorted(history):
        if not front or step.error < front[-1].error:
            front.append(step)
    places = {n * (len(front) - 1) // (_MOST_ROWS - 1) for n in range(_MOST_ROWS)}
    rows = {front[place].parameters: front[place] for place in places}
    rows[history[-1].parameters] = history[-1]._replace(change=f"{history[-1].change}  <- result")
    lines = [
        f"{count:>10}  {error:>9.3e}  {change}" for count, error, change in sorted(rows.values())
    ]
    return "\n".join(["parameters      error  last change", *lines])
