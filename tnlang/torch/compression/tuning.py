"""Fitting all the cores together to the original's outputs, so that layers make up for others."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
import torch
from torch import nn

from tnlang.torch.compression.calibration import Calibration

_PASSES, _WARM_UP = 4, 5
# A step's length, as a share of a core's size times its layer's error.
_RATE = 0.012
# If the first pass raises the held-out error by this factor, the others will not make up for it.
_LOST = 1.2


def tune(
    model: nn.Module,
    errors: Mapping[nn.Parameter, float],
    calibration: Calibration,
    seed: int,
    deadline: float,
    report: Callable[[int, int], None],
) -> float | None:
    """Tune these cores by Adam, and keep the result if held-out batches do. Gives their error."""
    if not calibration.held_out:
        return None
    before = calibration.error(model)
    if not errors or time.time() >= deadline:
        return before
    cores, kept = list(errors), [core.detach().clone() for core in errors]
    rates = [_RATE * errors[core] * core.detach().square().mean().sqrt().item() for core in cores]
    optimizer = torch.optim.Adam([{"params": [core]} for core in cores], eps=1e-20)
    rng = np.random.default_rng(seed)
    numbers = np.concatenate([rng.permutation(calibration.training) for _ in range(_PASSES)])
    start = time.time()
    with suppress(KeyboardInterrupt):
        for step, number in enumerate(numbers):
            now = time.time()
            is_hopeless = (
                step == len(calibration.training) and calibration.error(model) > _LOST * before
            )
            if now >= deadline or is_hopeless:
                break
            done = max(step / len(numbers), (now - start) / (deadline - start))
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * min((step + 1) / _WARM_UP, 1 - done)
            if (square := calibration.miss(model, int(number))[0]).requires_grad:
                square.backward()
                optimizer.step()
                optimizer.zero_grad()
            report(step + 1, len(numbers))
    optimizer.zero_grad()
    if (after := calibration.error(model)) < before:
        return after
    for core, values in zip(cores, kept, strict=True):
        core.data = values
    return before
