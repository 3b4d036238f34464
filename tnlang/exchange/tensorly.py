"""Models to and from TensorLy's CP, Tucker, train and ring tensors, and its train matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tnlang import formats
from tnlang.errors import DataError
from tnlang.exchange.tensors import Tensor, scaled, tensors_of
from tnlang.extras import needs_extra
from tnlang.ir import Network
from tnlang.model import Model
from tnlang.model.intake import as_array

Arrays = list[NDArray[Any]]


def from_tensorly(tensor: Any) -> Model:
    """The model of a `CPTensor`, `TuckerTensor`, `TTTensor`, `TRTensor` or `TTMatrix`.

    It has the matching format. The weights of a CP tensor go into its first factor.
    """
    with needs_extra("tensorly"):
        import tensorly as tl
    kinds = (
        tl.cp_tensor.CPTensor,
        tl.tucker_tensor.TuckerTensor,
        tl.tt_tensor.TTTensor,
        tl.tr_tensor.TRTensor,
        tl.tt_matrix.TTMatrix,
    )
    if not isinstance(tensor, kinds):
        raise DataError(
            "expected TensorLy's CPTensor, TuckerTensor, TTTensor, TRTensor or TTMatrix, "
            f"not {type(tensor).__name__}"
        )
    arrays = [as_array(factor, "a factor") for factor in tensor.factors]
    arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]  # CP of rank one
    shape = [array.shape[-2] for array in arrays]
    ranks = [array.shape[-1] for array in arrays]
    if isinstance(tensor, tl.cp_tensor.CPTensor):
        net = formats.cp(shape, rank=ranks[0])
        arrays[0] = arrays[0] * as_array(tensor.weights, "the weights")
    elif isinstance(tensor, tl.tucker_tensor.TuckerTensor):
        net = formats.tucker(shape, rank=ranks)
        arrays.insert(0, as_array(tensor.core, "the core"))
    elif isinstance(tensor, tl.tt_tensor.TTTensor):
        net = formats.tt(shape, rank=ranks[:-1])
    elif isinstance(tensor, tl.tt_matrix.TTMatrix):
        net = formats.tt_matrix([array.shape[1] for array in arrays], shape, rank=ranks[:-1])
    else:
        net = formats.ring(shape, rank=ranks[-1:] + ranks[:-1])
    inputs = zip(net.inputs.items(), arrays, strict=True)
    return Model(net, {name: array.reshape(wanted) for (name, wanted), array in inputs})


def to_tensorly(model: Model, format: Literal["cp", "tucker", "tt", "ring", "tt_matrix"]) -> Any:
    """The TensorLy tensor of a model whose graph has that format, whatever its names.

    It has one mode for each leg, in the order of the output: where that fuses legs, reshape the
    dense tensor to `model.network.shape`.
    """
    with needs_extra("tensorly"):
        import tensorly as tl
    if format not in _ARRANGERS:
        raise DataError(
            f"format must be 'cp', 'tucker', 'tt', 'ring' or 'tt_matrix', not {format!r}"
        )
    title, arrange = _ARRANGERS[format]
    tensors = tensors_of(model)
    try:
        arrays = arrange(_Graph(model.network, tensors))
    except _MismatchError as mismatch:
        raise DataError(f"the model is not {title}: {mismatch}") from None
    dtype = np.result_type(*arrays)
    arrays = [tl.tensor(array.astype(dtype)) for array in arrays]
    if format == "cp":
        return tl.cp_tensor.CPTensor((arrays[0], arrays[1:]))
    if format == "tucker":
        return tl.tucker_tensor.TuckerTensor((arrays[0], arrays[1:]))
    if format == "tt_matrix":
        return tl.tt_matrix.TTMatrix(arrays)
    return tl.tt_tensor.TTTensor(arrays) if format == "tt" else tl.tr_tensor.TRTensor(arrays)


class _MismatchError(Exception):
    """Why a model does not have the wanted format."""


class _Graph:
    """A model's tensors without their bonds of size 1, which join nothing, and without scalars."""

    def __init__(self, net: Network, tensors: list[Tensor]) -> None:
        self.net = net
        self.legs = [leg for axis in net.output for leg in axis]
        if len(self.legs) < 2:
            raise _MismatchError(f"that has at least 2 legs, not {len(self.legs)}")
        for leg in self.legs:
            if len(net.ends[leg]) > 1:
                raise _MismatchError(f"the leg '{leg}' has {len(net.ends[leg])} ends")
        self.tensors: dict[str, Tensor] = {}
        scalars = []
        for name, indices, array in tensors:
            kept = tuple(i for i in indices if self.is_leg(i) or net.extents[i] > 1)
            if kept:
                self.tensors[name] = Tensor(
                    name, kept, array.reshape([net.extents[i] for i in kept])
                )
            else:
                scalars.append(array.item())
        first = self.holder(self.legs[0])
        self.tensors[first.name] = first._replace(array=reduce(scaled, scalars, first.array))

    def is_leg(self, index: str) -> bool:
        return self.net.index_by_name[index].kind == "leg"

    def holder(self, leg: str) -> Tensor:
        return self.tensors[self.net.ends[leg][0]]

    def bonds(self, tensor: Tensor) -> list[str]:
        return [index for index in tensor.indices if not self.is_leg(index)]

    def edges_between(self, first: Tensor, second: Tensor) -> list[str]:
        pair = sorted([first.name, second.name])
        return [bond for bond in self.bonds(first) if sorted(self.net.ends[bond]) == pair]

    def without_legs(self) -> list[Tensor]:
        return [t for t in self.tensors.values() if len(self.bonds(t)) == len(t.indices)]

    def arranged(self, tensor: Tensor, *axes: Sequence[str]) -> NDArray[Any]:
        """The tensor's array with these axes, each fused from some of its indices, or from none."""
        order = [index for axis in axes for index in axis]
        if sorted(order) != sorted(tensor.indices):
            raise _MismatchError(
                f"node '{tensor.name}' has the indices ({', '.join(tensor.indices)}), "
                f"where the format has room for ({', '.join(order)})"
            )
        shape = self.net.shape_of(tuple(map(tuple, axes)))
        return tensor.array.transpose([tensor.indices.index(i) for i in order]).reshape(shape)


def _cp_arrays(graph: _Graph) -> Arrays:
    """The weights, then the factors."""
    rank = list(dict.fromkeys(graph.bonds(graph.holder(graph.legs[0]))))
    factors = [graph.arranged(graph.holder(leg), [leg], rank) for leg in graph.legs]
    weights = [graph.arranged(tensor, rank) for tensor in graph.without_legs()]
    return [math.prod(weights, start=np.ones(factors[0].shape[1], factors[0].dtype)), *factors]


def _tucker_arrays(graph: _Graph) -> Arrays:
    """The core, then the factors. A leg on the core itself gets an identity for its factor."""
    cores = graph.without_legs()
    if len(cores) > 1:
        raise _MismatchError(f"both '{cores[0].name}' and '{cores[1].name}' have no leg")
    core = cores[0] if cores else max(graph.tensors.values(), key=lambda t: len(t.indices))
    axes, factors = [], []
    for leg in graph.legs:
        holder = graph.holder(leg)
        if holder is core:
            axes.append([leg])
            factors.append(np.eye(graph.net.extents[leg], dtype=core.array.dtype))
        else:
            axes.append(graph.edges_between(holder, core))
            factors.append(graph.arranged(holder, [leg], axes[-1]))
    return [graph.arranged(core, *axes), *factors]


def _chain_arrays(graph: _Graph, is_closed: bool = False, legs_per_core: int = 1) -> Arrays:
    if inner := graph.without_legs():
        raise _MismatchError(f"node '{inner[0].name}' has no leg")
    count, odd = divmod(len(graph.legs), legs_per_core)
    if odd:
        raise _MismatchError(f"that has an even number of legs, not {len(graph.legs)}")
    cores = [graph.holder(leg) for leg in graph.legs[:count]]
    # bonds[n] leads on from core n, and so the last one leads back to the first core.
    bonds = [graph.edges_between(core, cores[(n + 1) % len(cores)]) for n, core in enumerate(cores)]
    if not is_closed:
        bonds[-1] = []
    elif len(cores) == 2:
        bonds = [bonds[0][-1:], bonds[0][:-1]]
    return [
        graph.arranged(core, bonds[n - 1], *([leg] for leg in graph.legs[n::count]), bonds[n])
        for n, core in enumerate(cores)
    ]


_ARRANGERS: dict[str, tuple[str, Callable[[_Graph], Arrays]]] = {
    "cp": ("a CP tensor", _cp_arrays),
    "tucker": ("a Tucker tensor", _tucker_arrays),
    "tt": ("a train in the order of its output", _chain_arrays),
    "ring": ("a ring in the order of its output", partial(_chain_arrays, is_closed=True)),
    "tt_matrix": ("a train matrix", partial(_chain_arrays, legs_per_core=2)),
}
