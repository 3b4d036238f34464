"""Models to and from quimb's tensor networks."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from tnlang.errors import DataError, LimitError
from tnlang.exchange.tensors import scaled, tensors_of
from tnlang.extras import needs_extra
from tnlang.ir import Size
from tnlang.ir.labels import labelled_network
from tnlang.model import Model
from tnlang.model.intake import as_array


def to_quimb(model: Model) -> Any:
    """A `quimb.tensor.TensorNetwork` with the model's index names, tagged with its node names.

    Its outer indices are the legs, and `to_dense(*model.network.output)` is the model's value.
    """
    with needs_extra("quimb"):
        import quimb.tensor as qtn
    tensors = tensors_of(model)
    net = model.network
    # To quimb, an index is open exactly when it has one end. One more tensor mends each exception.
    # Those are single precision, so that they widen nothing.
    shared_legs, mends = {}, []
    for index in net.indices:
        size, has_one_end = net.extents[index.name], len(net.ends[index.name]) == 1
        if index.kind == "leg" and not has_one_end:
            inner = shared_legs[index.name] = f"{index.name}'"
            mends.append(qtn.Tensor(np.eye(size, dtype=np.float32), (inner, index.name)))
        elif index.kind != "leg" and has_one_end:
            mends.append(qtn.Tensor(np.ones(size, dtype=np.float32), (index.name,)))
    nodes = [
        qtn.Tensor(array, [shared_legs.get(index, index) for index in indices], tags=[name])
        for name, indices, array in tensors
    ]
    return qtn.TensorNetwork(nodes + mends, virtual=True)


def from_quimb(network: Any, output: Sequence[str | Sequence[str]] | None = None) -> Model:
    """The model of a quimb network or tensor, with nodes `G[n]`, legs `i[n]` and bonds `r[n]`.

    `output` lists the axes of the result, each an index name or a sequence of names to fuse.
    By default they are the outer indices: site by site for a state or an operator, and otherwise
    in the order that the tensors name them.
    """
    with needs_extra("quimb"):
        import quimb.tensor as qtn
    if not isinstance(network, qtn.Tensor | qtn.TensorNetwork):
        raise DataError(f"expected a quimb Tensor or TensorNetwork, not {type(network).__name__}")
    at_sites = _site_indices(network)
    network = qtn.TensorNetwork([network])
    ends = Counter(index for tensor in network for index in tensor.inds)
    if output is None:
        outer = [index for index, count in ends.items() if count == 1]
        output = [index for index in dict.fromkeys(at_sites + outer) if index in ends]
    axes = [(axis,) if isinstance(axis, str) else tuple(axis) for axis in output]
    legs = dict.fromkeys(index for axis in axes for index in axis if index in ends)
    bonds = dict(enumerate([index for index in ends if index not in legs], 1))
    extents = network.ind_sizes()
    indices: dict[str, tuple[str, int | str]] = {
        **{leg: (f"i[{n}]", int(extents[leg])) for n, leg in enumerate(legs, 1)},
        **{bond: (f"r[{n}]", f"R[{n}]") for n, bond in bonds.items()},
    }
    ranks = [Size(f"R[{n}]", "rank", int(extents[bond])) for n, bond in bonds.items()]
    tensors = {f"G[{n}]": tensor for n, tensor in enumerate(network, 1)}
    net = labelled_network({name: t.inds for name, t in tensors.items()}, axes, indices, ranks)
    # quimb keeps a power of ten aside, which may be too large for any one array.
    power = float(network.exponent) / len(tensors)
    if abs(power) > sys.float_info.max_10_exp - 1:
        raise LimitError(
            f"no float holds the exponent {network.exponent:g}; set it to 0, and keep it aside"
        )
    arrays = {name: scaled(as_array(t.data, "a tensor"), 10**power) for name, t in tensors.items()}
    return Model(net, arrays)


def _site_indices(network: Any) -> list[str]:
    """A simplified circuit may share these among tensors, and they are open all the same."""
    if hasattr(network, "upper_inds"):
        return list(chain(*zip(network.upper_inds, network.lower_inds, strict=True)))
    return list(getattr(network, "site_inds", ()))
