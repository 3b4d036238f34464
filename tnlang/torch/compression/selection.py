"""The weights of a model that are to be compressed."""

from __future__ import annotations

import difflib
import fnmatch
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import nn

from tnlang.errors import DataError
from tnlang.torch.layers.base import NetworkLayer
from tnlang.torch.replacing import blueprint_of, obstacle


class Weight(NamedTuple):
    """One weight, by the names of all the layers that share it."""

    layers: tuple[str, ...]
    shape: tuple[int, ...]
    bias_size: int
    # Why it cannot be replaced, if it cannot.
    obstacle: str | None

    def of(self, model: nn.Module) -> Any:
        return model.get_submodule(self.layers[0]).weight

    def modules(self, model: nn.Module) -> list[nn.Module]:
        return list(dict.fromkeys(map(model.get_submodule, self.layers)))


def select(model: nn.Module, patterns: str | Iterable[str] | None) -> list[Weight]:
    """The weights of the layers in the named modules, or in the whole model."""
    modules = dict(model.named_modules(remove_duplicate=False))
    layers = {
        n: m for n, m in modules.items() if not isinstance(m, NetworkLayer) and blueprint_of(m)
    }
    holders = defaultdict(list)
    for key, parameter in model.named_parameters(remove_duplicate=False):
        holders[parameter].append(key)

    def weight_of(name: str) -> Weight:
        if cause := obstacle(layers[name]):
            return Weight((name,), (), 0, cause)
        weight, names = layers[name].get_parameter("weight"), []
        shape = tuple(weight.shape)
        for key in holders[weight]:
            owner, _, part = key.rpartition(".")
            if part != "weight" or owner not in layers or obstacle(layers[owner]):
                return Weight((name,), shape, 0, f"it is tied to {key}, which cannot be replaced")
            names.append(owner)
        biases = {getattr(layers[owner], "bias", None) for owner in names}
        return Weight(tuple(names), shape, sum([b.numel() for b in biases if b is not None]), None)

    wanted = [patterns] if isinstance(patterns, str) else None if patterns is None else [*patterns]
    names = list(layers) if wanted is None else _matching(wanted, modules, layers)
    weights = list(dict.fromkeys(map(weight_of, names)))
    for weight in weights:
        if weight.obstacle and weight.layers[0] in (wanted or ()):
            raise DataError(f"layer '{weight.layers[0]}' cannot be compressed: {weight.obstacle}")
    if all(weight.obstacle for weight in weights):
        cause = f" ('{weights[0].layers[0]}': {weights[0].obstacle})" if weights else ""
        raise DataError(f"there is no linear, convolution or embedding layer to compress{cause}")
    return weights


def _matching(patterns: list[Any], modules: dict[str, Any], layers: dict[str, Any]) -> list[str]:
    found = set()
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise DataError(f"layers takes the names of modules, not a {type(pattern).__name__}")
        roots = [pattern] if pattern in modules else fnmatch.filter(modules, pattern)
        if not roots:
            close = difflib.get_close_matches(pattern, modules, 1)
            hint = f"; did you mean '{close[0]}'?" if close else ""
            raise DataError(f"the model has no module '{pattern}'{hint}")
        inside = {module for root in roots for module in modules[root].modules()}
        if inside.isdisjoint(layers.values()):
            raise DataError(f"'{pattern}' holds no linear, convolution or embedding layer")
        found |= inside
    return [name for name, layer in layers.items() if layer in found]
