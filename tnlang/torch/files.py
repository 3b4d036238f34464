"""A model's structures and weights in one safetensors file. docs/layers.md gives the layout."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from tnlang.backends.libraries import dtype_name
from tnlang.errors import DataError, SpecError
from tnlang.files import PathLike, replacing
from tnlang.io.guards import reading
from tnlang.syntax import parse
from tnlang.torch.layers.base import NetworkLayer
from tnlang.torch.replacing import Blueprint, blueprint_of, exchange, obstacle, stand_in

FORMAT_VERSION = 1
_VERSION_KEY = "tnlang_layers_format"

State = dict[str, torch.Tensor]


def save(model: nn.Module, path: PathLike) -> None:
    """Write every weight and buffer of a model, and the spec of each layer that has a network."""
    if not isinstance(model, nn.Module):
        raise DataError(f"save takes the model, and then the path, not a {type(model).__name__}")
    layers = {
        name: {"kind": blueprint.kind, "arguments": blueprint.arguments, "spec": str(layer.network)}
        for name, layer in model.named_modules()
        if isinstance(layer, NetworkLayer) and (blueprint := blueprint_of(layer))
    }
    tensors, aliases, first_keys = {}, {}, dict[int, str]()
    for key, tensor in model.state_dict(keep_vars=True).items():
        if not isinstance(tensor, torch.Tensor) or tensor.is_meta:
            raise DataError(f"the model's state '{key}' is not a tensor with values")
        if (first := first_keys.setdefault(id(tensor), key)) != key:
            aliases[key] = first
        else:
            tensors[key] = tensor.detach().to("cpu", copy=True).contiguous()
    dtypes = {key: dtype_name(buffer.dtype) for key, buffer in model.named_buffers()}
    metadata = {
        "layers": layers,
        "aliases": aliases,
        "buffers": dtypes,
        _VERSION_KEY: FORMAT_VERSION,
    }
    with replacing(path) as file:
        file.write(safetensors.torch.save(tensors, {k: json.dumps(v) for k, v in metadata.items()}))


def load(model: nn.Module, path: PathLike) -> nn.Module:
    """Give a model of the original architecture a file's layers and weights, and return it.

    The tensors keep the file's dtypes, and go to the model's devices. If the file does not match,
    the model is not changed.
    """
    if not isinstance(model, nn.Module):
        raise DataError(f"load takes a model, and then the path, not a {type(model).__name__}")
    with reading(Path(path), "a file of layers"):
        metadata, state = _read(path)
        pairs = [_stand_in(model, name, entry, state) for name, entry in metadata["layers"].items()]
        dtypes = {key: getattr(torch, name) for key, name in metadata["buffers"].items()}
        for pair in pairs:
            exchange(*pair)
        try:
            state = _placed(state, model.state_dict(keep_vars=True))
        except BaseException:
            for pair in pairs:
                exchange(*pair)
            raise
    # Buffers that are not stored must still suit the weights.
    for key, buffer in model.named_buffers():
        buffer.data = buffer.to(dtypes.get(key, buffer.dtype))
    model.load_state_dict(state, assign=True)
    return model


def _read(path: PathLike) -> tuple[dict[str, Any], State]:
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if _VERSION_KEY not in metadata:
            raise DataError("it is a plain safetensors file, not one that tnlang.torch.save wrote")
        if (version := int(metadata[_VERSION_KEY])) > FORMAT_VERSION:
            raise DataError(
                f"it has layer format {version}, from a newer tnlang; "
                f"this one reads format {FORMAT_VERSION}, so upgrade tnlang to open it"
            )
        # Copies, as the file is only mapped, and may be written over.
        state = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    entries = {key: json.loads(metadata[key]) for key in ("layers", "aliases", "buffers")}
    return entries, state | {key: state[first] for key, first in entries["aliases"].items()}


def _stand_in(
    model: nn.Module, name: str, entry: dict[str, Any], state: State
) -> tuple[nn.Module, nn.Module]:
    """The model's layer of that name, and the one to put in its place, not yet with its values."""
    stored = Blueprint(entry["kind"], entry["arguments"])
    try:
        old = model.get_submodule(name)
    except AttributeError:
        raise DataError(f"it has a layer '{name}', and the model has none") from None
    if (found := blueprint_of(old)) != stored:
        found_text = found or type(old).__name__
        raise DataError(f"its layer '{name}' is {stored}, but the model's is {found_text}")
    if not isinstance(old, NetworkLayer) and (cause := obstacle(old)):
        raise DataError(f"the model's layer '{name}' cannot be replaced: {cause}")
    try:
        net = parse(entry["spec"])
    except SpecError as error:
        raise DataError(f"the spec of its layer '{name}' is damaged: {error}") from None
    keys = [f"{name}.cores.{number}".removeprefix(".") for number in range(len(net.inputs))]
    if [*net.inputs.values()] != [key in state and state[key].shape for key in keys]:
        raise DataError(f"the cores of its layer '{name}' do not match that layer's spec")
    return old, stand_in(old, net)


def _placed(stored: State, own: dict[str, Any]) -> State:
    """The file's tensors on the devices of the model's own, with one parameter for tied ones."""
    for key in [*own, *stored]:
        shapes = [tuple(s[key].shape) if key in s else "nothing" for s in (stored, own)]
        if shapes[0] != shapes[1]:
            layer, _, part = key.rpartition(".")
            raise DataError(
                f"for the {part} of layer '{layer}' it has {shapes[0]}, and the model {shapes[1]}"
            )
    placed: dict[int, torch.Tensor] = {}
    for key, tensor in own.items():
        moved = stored[key].to(tensor.device)
        if isinstance(tensor, nn.Parameter):
            moved = nn.Parameter(moved, tensor.requires_grad)
        placed.setdefault(id(stored[key]), moved)
    return {key: placed[id(tensor)] for key, tensor in stored.items()}
