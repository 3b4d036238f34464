"""What a projection applies to. Arrays, models and lists of them all become networks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.ir import Network
from tnlang.model.model import Model
from tnlang.model.tensor import Tensor, dense_tensor
from tnlang.runtime.inputs import as_array
from tnlang.transforms.composing import stacked


def as_operand(x: Any, what: str = "x") -> Tensor:
    """A model as it is, and an array as a network of one node."""
    if isinstance(x, Model):
        return x
    if isinstance(x, Network):
        raise DataError(
            f"{what} is a network with no arrays: give tn.Model(network, arrays), or use "
            "tn.transforms.project to get a network back"
        )
    return dense_tensor("x", as_array(what, x))


def holds_models(x: Any) -> bool:
    return isinstance(x, list | tuple) and any(isinstance(item, Model) for item in x)


def batches(items: Sequence[Any]) -> list[tuple[list[int], Tensor]]:
    """The positions of the items that share a network, and those items along a new first axis."""
    operands = [as_operand(item, f"item {n}") for n, item in enumerate(items)]
    if len(shapes := {operand.network.shape for operand in operands}) > 1:
        first, second, *_ = sorted(shapes)
        raise DataError(f"the items of a list must have one shape, not both {first} and {second}")
    groups: dict[Network, list[int]] = {}
    for position, operand in enumerate(operands):
        groups.setdefault(operand.network, []).append(position)
    result = []
    for net, positions in groups.items():
        members = [operands[position].arrays for position in positions]
        arrays = {name: np.stack([member[name] for member in members]) for name in net.inputs}
        result.append((positions, Tensor(stacked(net, len(positions), "batch"), arrays)))
    return result
