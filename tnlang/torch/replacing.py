"""Which of a model's layers can hold a network, and putting such layers in their places."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import torch
from torch import nn

from tnlang.ir import Network
from tnlang.torch.layers.base import NetworkLayer
from tnlang.torch.layers.convolution import TensorNetworkConv1d, TensorNetworkConv2d
from tnlang.torch.layers.embedding import TensorNetworkEmbedding
from tnlang.torch.layers.linear import TensorNetworkLinear, TransposedLinear

_GEOMETRY = "in_channels out_channels kernel_size stride padding dilation groups padding_mode"
# By the name that files use: the layer with a network, PyTorch's own, and what both are told.
_KINDS: dict[str, tuple[Any, Any, str]] = {
    "transposed linear": (TransposedLinear, (), "in_features out_features"),
    "linear": (TensorNetworkLinear, nn.Linear, "in_features out_features"),
    "conv1d": (TensorNetworkConv1d, nn.Conv1d, _GEOMETRY),
    "conv2d": (TensorNetworkConv2d, nn.Conv2d, _GEOMETRY),
    "embedding": (TensorNetworkEmbedding, nn.Embedding, "num_embeddings embedding_dim padding_idx"),
}


class Blueprint(NamedTuple):
    """All that a layer is but for its weight and bias, as plain data."""

    kind: str
    arguments: dict[str, Any]

    def build(self, network: Network, like: torch.Tensor) -> NetworkLayer:
        layer = _KINDS[self.kind][0]
        return layer(network=network, **self.arguments, device=like.device, dtype=like.dtype)

    def __str__(self) -> str:
        return (
            f"{self.kind}({', '.join(f'{key}={value}' for key, value in self.arguments.items())})"
        )


def blueprint_of(module: Any) -> Blueprint | None:
    """The same for one of PyTorch's layers and for the layer that stands in for it."""
    if _is_gpt2_layer(module):
        inputs, outputs = module.weight.shape
        arguments = {"in_features": inputs, "out_features": outputs, "bias": True}
        return Blueprint("transposed linear", arguments)
    for kind, (ours, theirs, names) in _KINDS.items():
        if isinstance(module, (ours, theirs)):
            values = {name: getattr(module, name) for name in names.split()}
            arguments = {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}
            bias = {} if kind == "embedding" else {"bias": module.bias is not None}
            return Blueprint(kind, arguments | bias)
    return None


def obstacle(module: Any) -> str | None:
    """Why a layer with a network would not do what this one of PyTorch's does."""
    plain = next((own for _, own, _ in _KINDS.values() if isinstance(module, own)), type(module))
    for method in ("forward", "_conv_forward"):
        if method in vars(module) or getattr(type(module), method, 0) != getattr(plain, method, 0):
            return "it has a forward of its own"
    if {*module.state_dict()} - {"bias"} != {"weight"}:
        return "it holds more than a weight and a bias"
    if nn.parameter.is_lazy(module.weight) or module.weight.is_meta or not module.weight.numel():
        return "its weight has no values"
    if not module.weight.is_floating_point():
        return f"its weight is {module.weight.dtype}"
    if getattr(module, "max_norm", None) is not None:
        return "it has a max_norm"
    return None


def stand_in(module: nn.Module, network: Network) -> NetworkLayer:
    """A layer with new cores, and the module's bias, mode, hooks and other attributes."""
    blueprint = blueprint_of(module)
    assert blueprint is not None
    weights = [parameter for name, parameter in module.named_parameters() if name != "bias"]
    layer = blueprint.build(network, next(iter(weights), torch.zeros(())))
    layer.train(module.training).cores.requires_grad_(any(w.requires_grad for w in weights))
    if layer.bias is not None:
        layer.bias = module.get_parameter("bias")
    for key, value in vars(module).items():
        is_own = isinstance(module, NetworkLayer) and key.startswith("_")
        if "hook" in key or not (is_own or hasattr(type(layer), key) or hasattr(layer, key)):
            vars(layer)[key] = value
    return layer


def exchange(first: nn.Module, second: nn.Module) -> None:
    """Make each object what the other was, so that every reference to a layer follows."""
    first.__class__, second.__class__ = second.__class__, first.__class__
    first.__dict__, second.__dict__ = second.__dict__, first.__dict__


def copy_of(model: nn.Module) -> nn.Module:
    """A deep copy. Pruned weights and kept activations have a history, which cannot be copied."""
    held = [value for module in model.modules() for value in vars(module).values()]
    computed = [value for value in held if isinstance(value, torch.Tensor) and not value.is_leaf]
    return copy.deepcopy(model, {id(tensor): tensor.detach().clone() for tensor in computed})


def _is_gpt2_layer(module: nn.Module) -> bool:
    """Known by its name, so that `transformers` need not be imported."""
    return type(module).__name__ == "Conv1D" and hasattr(module, "nf")
