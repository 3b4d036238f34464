"""`compress`: a smaller copy of a trained model."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from tnlang.errors import DataError
from tnlang.fitting.options import check_options
from tnlang.model.intake import check_number
from tnlang.progress import Progress, ProgressCallback
from tnlang.torch.compression.calibration import Calibration, widened
from tnlang.torch.compression.report import Report, Row
from tnlang.torch.compression.selection import Weight, select
from tnlang.torch.compression.sensitivity import Metric, folded_shape, measure
from tnlang.torch.compression.sharing import Curve, share
from tnlang.torch.compression.structures import TWO_FACTORS
from tnlang.torch.compression.tuning import tune
from tnlang.torch.compression.weights import Compressed, WeightJob
from tnlang.torch.replacing import copy_of, exchange, stand_in

# The shares of a time limit by which measuring, the trials, the fits and tuning are to end.
_MEASURED, _TRIED, _FITTED, _TUNED = 0.25, 0.4, 0.7, 0.95


@dataclass(frozen=True)
class _Run:
    seed: int
    time_limit: float
    progress: ProgressCallback | None
    start: float = field(default_factory=time.time)

    def by(self, share: float) -> float:
        return self.start + share * self.time_limit

    def report(self, note: str, done: int, total: int) -> None:
        if self.progress is not None:
            self.progress(Progress(done, total, note=note))


@torch.inference_mode(False)
@torch.enable_grad()
def compress(
    model: nn.Module,
    ratio: float,
    calibration: Any = None,
    *,
    layers: str | Iterable[str] | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> nn.Module:
    """A copy of a model whose linear, convolution and embedding layers are `ratio` times smaller.

    Each item of `calibration` is an input of the model: a tensor, a tuple or a mapping. With them
    the copy is fitted to the model's outputs, and otherwise to its weights. `layers` names the
    modules to compress, with `*` for any text. The copy's `compression_report` says what was done.
    """
    if not isinstance(model, nn.Module):
        raise DataError(f"compress takes a torch.nn.Module, not a {type(model).__name__}")
    check_number("ratio", math.nan if ratio is None else ratio, least=1)
    seed, _ = check_options(seed, time_limit, None, progress)
    run = _Run(seed, math.inf if time_limit is None else time_limit, progress)
    selected = select(model, layers)
    weights = [weight for weight in selected if not weight.obstacle]
    original = _for_measuring(model, weights)
    budget = _budget(original, weights, ratio)

    if calibration is None:
        found, error = _fit_all(original, weights, [None] * len(weights), budget, run), None
    else:
        found, error = _fit_to_outputs(original, weights, calibration, budget, run)
    small = _with_networks(model, found)
    rows = [_row(weight, found.get(weight)) for weight in selected]
    vars(small)["compression_report"] = Report(rows, error)
    return small


def _budget(model: nn.Module, weights: Sequence[Weight], ratio: float) -> int:
    """The parameters that the weights may have together."""
    for weight in weights:
        if not weight.of(model).isfinite().all():
            raise DataError(f"the weight of layer '{weight.layers[0]}' is not finite")
    biases = sum([weight.bias_size for weight in weights])
    before = biases + sum([math.prod(weight.shape) for weight in weights])
    least = sum([min(math.prod(w.shape), TWO_FACTORS.parameters(w.shape, 1)) for w in weights])
    if before / ratio < least + biases:
        most = math.floor(100 * before / (least + biases)) / 100
        raise DataError(f"a ratio of {ratio:g} is too high: these layers allow at most {most:g}")
    return int(before / ratio) - biases


def _fit_to_outputs(
    original: nn.Module, weights: Sequence[Weight], batches: Any, budget: int, run: _Run
) -> tuple[dict[Weight, Compressed], float | None]:
    calibration = Calibration(original, batches)
    metrics = measure(
        original, weights, calibration, run.seed, run.by(_MEASURED), partial(run.report, "measure")
    )
    if not any(metrics):
        raise DataError("the model's output does not depend on the layers, as far as gradients go")
    found = _fit_all(original, weights, metrics, budget, run)

    small = _with_networks(original, found).requires_grad_(False)
    layers: dict[Weight, Any] = {weight: small.get_submodule(weight.layers[0]) for weight in found}
    errors = {core.requires_grad_(): found[w].error for w in found for core in layers[w].cores}
    error = tune(small, errors, calibration, run.seed, run.by(_TUNED), partial(run.report, "tune"))
    return {w: found[w]._replace(arrays=layers[w].to_model().arrays) for w in found}, error


def _for_measuring(model: nn.Module, weights: Sequence[Weight]) -> nn.Module:
    """A copy that evaluates, in at least single precision, with gradients for these weights."""
    twin = copy_of(model).eval().requires_grad_(False)
    for tensor in chain(twin.parameters(), twin.buffers()):
        tensor.data, tensor.grad = widened(tensor.data), None
    for weight in weights:
        weight.of(twin).requires_grad_()
    for module in twin.modules():
        if isinstance(module, nn.RNNBase):  # cuDNN gives their gradients only in training
            module.train().dropout = 0
    return twin


def _fit_all(
    model: nn.Module,
    weights: Sequence[Weight],
    metrics: Sequence[Metric | None],
    budget: int,
    run: _Run,
) -> dict[Weight, Compressed]:
    """The networks of the weights that do not stay dense."""
    dense = [math.prod(weight.shape) for weight in weights]
    ratio, jobs, curves = sum(dense) / budget, [], []
    for weight, metric in zip(weights, metrics, strict=True):
        jobs.append(WeightJob(weight.of(model).reshape(folded_shape(weight)), metric, run.seed))
        curves.append(jobs[-1].curve(ratio, run.by(_TRIED)))
        run.report("choose", len(jobs), len(weights))
    if any(metrics):
        curves = _with_even_shares(curves, metrics, ratio, budget)
    sizes, found = share(curves, budget), {}
    waiting = [n for n, size in enumerate(sizes) if size < dense[n]]
    for done, n in enumerate(waiting):
        part, now = dense[n] / sum([dense[m] for m in waiting[done:]]), time.time()
        found[weights[n]] = jobs[n].compressed(sizes[n], now + part * (run.by(_FITTED) - now))
        run.report("fit", done + 1, len(waiting))
    return found


def _with_even_shares(
    curves: Sequence[Curve], metrics: Sequence[Metric | None], ratio: float, budget: int
) -> list[Curve]:
    """A weight that the calibration does not reach may yet matter, so it gets an even share."""
    spare, held = budget - sum([int(curve.sizes[0]) for curve in curves]), []
    for curve, metric in zip(curves, metrics, strict=True):
        if metric is None:
            most = min(curve.sizes[-1] / ratio, curve.sizes[0] + spare)
            size = curve.sizes[curve.sizes <= most].max(initial=curve.sizes[0])
            curve, spare = Curve(np.array([size]), np.zeros(1)), spare - (size - curve.sizes[0])
        held.append(curve)
    return held


def _with_networks(model: nn.Module, found: dict[Weight, Compressed]) -> nn.Module:
    """A copy of a model, with networks for these weights."""
    small = copy_of(model)
    for weight, compressed in found.items():
        modules, values = weight.modules(small), weight.of(small).detach()
        layers: list[Any] = [stand_in(module, compressed.network) for module in modules]
        cores = layers[0].assign(compressed.arrays, None).cores
        for module, layer in zip(modules, layers, strict=True):
            layer.cores = cores
            if getattr(layer, "padding_idx", None) is not None:
                layer.padding_vector.copy_(values[layer.padding_idx])
            exchange(module, layer)
    return small


def _row(weight: Weight, compressed: Compressed | None) -> Row:
    name, before = " = ".join(weight.layers), math.prod(weight.shape) + weight.bias_size
    if weight.obstacle:
        return Row(name, f"left out: {weight.obstacle}", 0, 0, 0.0)
    if compressed is None:
        return Row(name, "kept", before, before, 0.0)
    net = compressed.network
    structure = f"{compressed.structure}, rank {net.size_values['R']}"
    return Row(
        name, structure, before, (net.num_parameters or 0) + weight.bias_size, compressed.error
    )
