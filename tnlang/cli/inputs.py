"""Turning the files named on a command line into networks and arrays."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

import tnlang as tn
from tnlang import io
from tnlang.errors import DataError, suggestion
from tnlang.ir import Network, bind_shapes
from tnlang.runtime.inputs import listed

Arrays = dict[str, np.ndarray]
Unlisted = Literal["zero", "missing"]


def load_spec_or_model(path: str, overrides: Mapping[str, str]) -> tuple[Network, Arrays]:
    """A spec has no arrays; a model file has them all."""
    if not path.lower().endswith(".npz") and not io.is_model_file(path):
        return tn.load(path, **overrides), {}
    model = tn.load_model(path)
    net = tn.parse(model.source, **overrides) if overrides else model.network
    if net.inputs != model.network.inputs:
        raise DataError(f"{path}: --set changes the shapes of the model's saved arrays")
    return net, model.arrays


def is_saved_start(output: str, start: str, net: Network) -> bool:
    """Whether the output is the file that a fit starts from, and holds a model of its network."""
    if not (io.is_model_file(output) and io.is_model_file(start) and Path(output).samefile(start)):
        return False
    saved = tn.load_model(output)
    shapes = {name: array.shape for name, array in saved.arrays.items()}
    return shapes.keys() == net.inputs.keys() and bind_shapes(net, shapes) == saved.network


def read_target(
    data: str, features: str | None, unlisted: Unlisted | None, shape: Sequence[int | None] | None
) -> Any:
    """What `fit` and `search` work on. `unlisted` is the option, which overrules the file."""
    if not features and io.is_model_file(data):
        if unlisted:
            raise DataError("--unlisted is for a list of entries, not for a model")
        return tn.load_model(data)
    read = io.read_data(data, None if features else shape)
    if not isinstance(read, io.Coordinates):
        if unlisted:
            warnings.warn(f"{data}: it holds every entry, so --unlisted is ignored", stacklevel=1)
    elif not (unlisted := unlisted or read.unlisted) and not read.is_complete:
        raise DataError(
            f"{data}: it does not say what its unlisted entries are; add --unlisted zero for a "
            "sparse tensor, such as FROSTT's, or --unlisted missing to complete it"
        )
    elif unlisted and not features:
        return _as_entries(data, read, unlisted)
    elif unlisted == "missing" and not read.is_complete:
        raise DataError(f"{data}: a regression needs every sample's Y; leave the others out of X")
    if not features:
        return io.as_dense(data, read)
    samples = tn.load_model(features) if io.is_model_file(features) else io.read_array(features)
    return tn.Samples(samples, io.as_dense(data, read))


def _as_entries(name: str, read: io.Coordinates, unlisted: Unlisted) -> tn.Entries:
    try:
        return tn.Entries(read.indices, read.values, read.shape, unlisted)
    except DataError as error:
        raise DataError(f"{name}: {error}") from None


def read_named_arrays(net: Network, files: Mapping[str, str]) -> Arrays:
    """Read NAME=FILE pairs. A family's file holds its members along a first axis."""
    shapes = _shapes_by_name(net)
    for name in files:
        if name not in shapes:
            raise DataError(f"the spec has no input '{name}'{suggestion(name, shapes)}")
    return _by_input(net, {name: io.read_array(file, shapes[name]) for name, file in files.items()})


def read_archive(net: Network, path: str) -> Arrays:
    """The arrays of a model file, or of a .npz or .mat file whose keys name inputs or families."""
    shapes = _shapes_by_name(net)
    stored = io.read_model_file(path)[1] if io.is_model_file(path) else None
    keys = io.array_names(path) if stored is None else list(stored)
    if unused := [key for key in keys if key not in shapes]:
        warnings.warn(f"{path}: the spec has no input for {listed(unused)}", stacklevel=1)
    wanted = {key: shapes[key] for key in keys if key in shapes}
    arrays = io.read_arrays(path, wanted) if stored is None else {k: stored[k] for k in wanted}
    return _by_input(net, arrays)


def _shapes_by_name(net: Network) -> dict[str, tuple[int | None, ...]]:
    inputs = net.inputs
    return inputs | {name: (len(m), *inputs[m[0]]) for name, m in net.input_families.items()}


def _by_input(net: Network, arrays: Arrays) -> Arrays:
    """Take families apart. A member that is also given by itself keeps that array."""
    families = net.input_families
    members: Arrays = {}
    for name in families.keys() & arrays.keys():
        if arrays[name].shape[:1] != (len(families[name]),):
            raise DataError(
                f"the array for '{name}' has shape {arrays[name].shape}, but its first axis must "
                f"run over the family's {len(families[name])} members; or give each by its own name"
            )
        members.update(zip(families[name], arrays[name], strict=True))
    return members | {name: array for name, array in arrays.items() if name not in families}
