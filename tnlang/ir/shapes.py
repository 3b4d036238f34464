"""Giving sizes their values: by name, or from the shapes of arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tnlang.errors import DataError
from tnlang.ir.expressions import names_in
from tnlang.ir.graph import Axes, Network, sizes_in
from tnlang.ir.verifier import verify


def with_sizes(net: Network, values: Mapping[str, int]) -> Network:
    """The network with other values for some of its dims and ranks."""
    sizes = [replace(s, value=values[s.name]) if s.name in values else s for s in net.sizes]
    return verify(replace(net, sizes=tuple(sizes), source=None))


def unknown_dims(net: Network) -> list[str]:
    """The open dims that the network's value depends on."""
    if not (open_dims := net.open_dims):
        return []
    expressions = [*(index.size for index in net.indices), *net.scale]
    used = {name for expression in expressions for name in names_in(expression)}
    used.update(name for node in net.nodes for name in sizes_in(node.content))
    return [dim for dim in open_dims if dim in used]


def bind_shapes(
    net: Network, inputs: Mapping[str, Sequence[int]], result: Sequence[int] | None = None
) -> Network:
    """Check the shapes of some inputs and of a wanted result, and take open dims from them."""
    arrays = [(f"node '{name}'", net.node_by_name[name].axes, inputs[name]) for name in inputs]
    if result is not None:
        arrays.append(("the network's result", net.output, result))
    found: dict[str, tuple[int, str]] = {}
    for owner, axes, shape in arrays:
        _check_known_sizes(net, owner, axes, tuple(shape))
        for axis, length in zip(axes, shape, strict=True):
            _bind_open_dim(net, owner, axis, length, found)
    return with_sizes(net, {dim: value for dim, (value, _) in found.items()}) if found else net


def fits_shape(shape: Sequence[int | None], wanted: Sequence[int | None]) -> bool:
    """Whether a shape is the wanted one, in which None stands for any size."""
    return len(shape) == len(wanted) and all(
        want in (None, length) for want, length in zip(wanted, shape, strict=True)
    )


def _check_known_sizes(net: Network, owner: str, axes: Axes, shape: tuple[int, ...]) -> None:
    wanted = net.shape_of(axes)
    if fits_shape(shape, wanted):
        return
    names = ", ".join(axis[0] if len(axis) == 1 else f"({', '.join(axis)})" for axis in axes)
    shown = str(wanted).replace("None", "any")
    message = f"{owner} has axes ({names}) and shape {shown}, but the array has shape {shape}"
    if fits_shape(shape[::-1], wanted):
        message += "; did you mean its transpose?"
    elif None not in wanted and sorted(wanted) == sorted(shape):
        message += "; transpose its axes into that order"
    raise DataError(message)


def _bind_open_dim(
    net: Network, owner: str, axis: tuple[str, ...], length: int, found: dict[str, tuple[int, str]]
) -> None:
    unknown = [index for index in axis if net.extents[index] is None]
    if not unknown:
        return
    (index,) = unknown
    known = math.prod(net.extents[other] for other in axis if other != index)
    if length == 0:
        raise DataError(f"the array for {owner} is empty along '{index}'; sizes are at least 1")
    if length % known:
        raise DataError(
            f"axis ({', '.join(axis)}) of {owner} needs a multiple of {known}, not {length}"
        )
    dim = str(net.index_by_name[index].size)
    value, origin = found.setdefault(dim, (length // known, owner))
    if value != length // known and origin == owner:
        raise DataError(f"the dim '{dim}' cannot be both {value} and {length // known} in {owner}")
    if value != length // known:
        raise DataError(
            f"index '{index}' has size '{dim}', which is {value} for {origin} "
            f"but {length // known} for {owner}"
        )
