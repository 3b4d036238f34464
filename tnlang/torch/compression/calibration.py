"""The calibration inputs, and what the original model makes of them."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import nn

from tnlang.errors import DataError

# Fewer batches than this are cut up, since each gives only one gradient.
_LEAST_BATCHES = 16
_HELD_OUT_EVERY, _MOST_HELD_OUT, _FEWEST_TO_SPLIT = 8, 16, 4
# A score below this, and a hundred times as large as any other, has been masked.
_MASKED = -9e3
_MOST_KEPT_NUMBERS = 2**28


class Calibration:
    """Batches by number. A model's output is all its floating-point tensors, suitably scaled."""

    def __init__(self, original: nn.Module, batches: Any) -> None:
        self._original = original
        self._device = next(original.parameters()).device
        self._batches = _listed(batches)
        first = self._outputs(original, self._batches[0])
        if not first:
            raise DataError("the model returns no floating-point tensor")
        # Between counting every entry alike, which neglects a small tensor, and every tensor.
        self._scales = [_size_of(output) * (output.numel() or 1) ** 0.25 for output in first]
        if len(self._batches) < _LEAST_BATCHES:
            self._batches = self._in_pieces(first)
        count = len(self._batches)
        every = max(_HELD_OUT_EVERY, count // _MOST_HELD_OUT)
        self.held_out = list(range(count - 1, 0, -every)) if count >= _FEWEST_TO_SPLIT else []
        self.training = sorted({*range(count)} - {*self.held_out})
        self.rows = sum([(*_tensors(self._batches[n])[0].shape, 1)[0] for n in self.training])
        self._kept: dict[int, torch.Tensor] = {}
        self._room = _MOST_KEPT_NUMBERS

    def output(self, model: nn.Module, number: int) -> torch.Tensor:
        """As one vector."""
        outputs = self._outputs(model, self._batches[number])
        scaled = [
            output.reshape(-1) / size for output, size in zip(outputs, self._scales, strict=True)
        ]
        vector = torch.cat(scaled)
        if model is self._original and number not in self._kept and len(vector) <= self._room:
            self._kept[number], self._room = vector.detach().cpu(), self._room - len(vector)
        return vector

    def miss(self, model: nn.Module, number: int) -> tuple[torch.Tensor, float]:
        """The squared error of a model on one batch, and the squared norm of the original's."""
        kept = self._kept.get(number)
        wanted = self.output(self._original, number).detach() if kept is None else kept
        found = self.output(model, number)
        if found.shape != wanted.shape:
            raise DataError("the shape of the model's output depends on its weights")
        return (found - wanted.to(found.device)).square().sum(), wanted.square().sum().item()

    def error(self, model: nn.Module) -> float:
        """The relative error on the held-out batches."""
        missed = total = 0.0
        for number in self.held_out:
            square, reference = self.miss(model, number)
            missed, total = missed + square.item(), total + reference
        return math.sqrt(missed / (total or 1))

    def _outputs(self, model: nn.Module, batch: Any) -> list[torch.Tensor]:
        """Gradients are always on, or PyTorch's transformers would take another path."""
        batch = _mapped(batch, self._prepared)
        try:
            if isinstance(batch, Mapping):
                result = model(**batch)
            else:
                result = model(*batch) if isinstance(batch, tuple | list) else model(batch)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise DataError(
                f"the model fails on an item of calibration, which must be its input: {error}"
            ) from error
        return [_unmasked(tensor) for tensor in _tensors(result) if tensor.is_floating_point()]

    def _prepared(self, tensor: torch.Tensor) -> torch.Tensor:
        """A copy, as the model may write to it."""
        if tensor.is_floating_point() and tensor.isnan().any():
            raise DataError("calibration holds NaN")
        return widened(tensor.detach()).to(self._device, copy=True)

    def _in_pieces(self, first_outputs: list[torch.Tensor]) -> list[Any]:
        """The batches cut along their first axis, if the model treats its rows apart."""
        count = math.ceil(_LEAST_BATCHES / len(self._batches))
        first, *others = [_pieces(batch, count) for batch in self._batches]
        try:
            parts = [[y.detach() for y in self._outputs(self._original, piece)] for piece in first]
            for whole, *rows in zip(first_outputs, *parts, strict=True):
                torch.testing.assert_close(
                    torch.cat(rows), whole, atol=_size_of(whole) / 100, rtol=0
                )
        except (AssertionError, RuntimeError, ValueError):
            return self._batches
        return [piece for pieces in [first, *others] for piece in pieces]


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """Measuring and tuning need at least single precision."""
    return tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor


def _listed(batches: Any) -> list[Any]:
    if isinstance(batches, torch.Tensor | Mapping):
        return [batches]
    listed = list(batches) if isinstance(batches, Iterable) else []
    if not (listed and all(map(_tensors, listed))):
        raise DataError(
            "calibration needs one or more of the model's inputs: "
            "each a tensor, or a tuple or mapping that holds tensors"
        )
    return listed


def _pieces(batch: Any, count: int) -> list[Any]:
    lengths = {len(tensor) if tensor.ndim else 0 for tensor in _tensors(batch)}
    count = min(count, *lengths) if len(lengths) == 1 else 0
    return [_mapped(batch, lambda t, n=n: t.tensor_split(count)[n]) for n in range(count)] or [
        batch
    ]


def _mapped(value: Any, function: Callable[..., Any]) -> Any:
    """The same containers, with a function applied to each tensor in them."""
    if isinstance(value, Mapping):
        return {key: _mapped(item, function) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([_mapped(item, function) for item in value])
    if dataclasses.is_dataclass(value) and hasattr(value, "__dict__"):
        value = copy.copy(value)
        vars(value).update(_mapped(vars(value), function))
    return function(value) if isinstance(value, torch.Tensor) else value


def _tensors(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    _mapped(value, found.append)
    return found


def _unmasked(output: torch.Tensor) -> torch.Tensor:
    """With zeros for masked scores, which would dwarf the others."""
    output = output.nan_to_num(0, 0, 0)
    if not output.numel() or (least := output.detach().min()) > _MASKED:
        return output
    others = output.masked_fill(output == least, 0)
    return others if 100 * others.detach().abs().max() < -least else output


def _size_of(output: torch.Tensor) -> float:
    return output.detach().double().square().mean().nan_to_num().sqrt().item() or 1
