"""What a projection applies to. Arrays, models and lists of them all become networks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tnlang.errors import DataError
from tnlang.ir import Index, Network, Node
from tnlang.model.model import Model
from tnlang.runtime.inputs import as_array
from tnlang.transforms.composing import stacked


class Operand(NamedTuple):
    network: Network
    arrays: Mapping[str, Any]


def as_operand(x: Any, what: str = "x") -> Operand:
    """A model as it is, and an array as a network of one node."""
    if isinstance(x, Model):
        return Operand(x.network, x.arrays)
    if isinstance(x, Network):
        raise DataError(
            f"{what} is a network with no arrays: give tn.Model(network, arrays), or use "
            "tn.transforms.project to get a network back"
        )
    array = as_array(what, x)
    return Operand(one_node("x", tuple(array.shape)), {"x": array})


def holds_models(x: Any) -> bool:
    return isinstance(x, list | tuple) and any(isinstance(item, Model) for item in x)


def batches(items: Sequence[Any]) -> list[tuple[list[int], Operand]]:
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
        result.append((positions, Operand(stacked(net, len(positions), "batch"), arrays)))
    return result


@lru_cache(maxsize=64)
def one_node(name: str, shape: tuple[int, ...]) -> Network:
    legs = tuple([Index(f"axis[{n}]", "leg", size) for n, size in enumerate(shape)])
    axes = tuple([(leg.name,) for leg in legs])
    return Network((), legs, (Node(name, axes),), axes)
