"""A model as other libraries see one: plain arrays with one index to an axis, and nothing else."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnlang.errors import DataError, LimitError
from tnlang.ir import Input, Node, Tie, evaluate
from tnlang.model import Model
from tnlang.runtime.constants import constant_array


class Tensor(NamedTuple):
    name: str
    indices: tuple[str, ...]
    array: NDArray[Any]


def tensors_of(model: Model) -> list[Tensor]:
    """A fresh tensor for each node, with constants and ties written out and the scale taken in."""
    if not isinstance(model, Model):
        raise DataError(
            f"expected a Model, not {type(model).__name__}; tn.Model(network, arrays) makes one"
        )
    net = model.network
    arrays = [
        np.array(_array_of(model, node)).reshape([net.extents[index] for index in node.indices])
        for node in net.nodes
    ]
    # Factors go to different nodes, since their product alone may be out of range.
    for number, factor in enumerate(net.scale):
        place = number % len(arrays)
        arrays[place] = scaled(arrays[place], evaluate(factor, net.size_values))
    return [
        Tensor(node.name, node.indices, array)
        for node, array in zip(net.nodes, arrays, strict=True)
    ]


def scaled(array: NDArray[Any], factor: Any) -> NDArray[Any]:
    """The product, which is refused rather than turned into zeros or infinities."""
    with np.errstate(all="ignore"):
        product = array * factor
    size = abs(product).max()
    if factor != 1 and factor and array.any() and not np.finfo(size).tiny <= size < np.inf:
        raise LimitError(
            f"with the network's scale in it, an array leaves the range of {size.dtype}"
        )
    return product


def _array_of(model: Model, node: Node) -> NDArray[Any]:
    net, content = model.network, node.content
    source = net.node_by_name[content.target] if isinstance(content, Tie) else node
    is_given = source.name in model.arrays
    array = model.arrays[source.name] if is_given else constant_array(net, source)
    return array.conj() if isinstance(content, Input | Tie) and content.conjugate else array
