"""Networks as other tools state them: each tensor lists labels, and a shared label is summed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from tnlang.errors import DataError, suggestion
from tnlang.ir.expressions import Expression
from tnlang.ir.graph import Index, Network, Node, Size, index_kind
from tnlang.ir.verifier import verify


def labelled_network(
    tensors: Mapping[str, Sequence[str]],
    output: Sequence[Sequence[str]],
    indices: Mapping[str, tuple[str, Expression]],
    sizes: Sequence[Size] = (),
) -> Network:
    """`output` has the labels fused on each axis, and `indices` each label's name and size."""
    if not tensors:
        raise DataError("it lists no tensors")
    ends = Counter(label for labels in tensors.values() for label in labels)
    legs = Counter(label for axis in output for label in axis)
    for label, count in legs.items():
        if label not in ends:
            hint = suggestion(str(label), ends)
            raise DataError(f"the output names {label!r}, which is on no tensor{hint}")
        if count > 1:
            raise DataError(f"the output names {label!r} {count} times")
    names = {label: name for label, (name, _) in indices.items()}
    declared = [
        Index(name, index_kind(label in legs, ends[label]), size)
        for label, (name, size) in indices.items()
    ]
    nodes = [Node(name, tuple((names[x],) for x in labels)) for name, labels in tensors.items()]
    axes = tuple(tuple(names[label] for label in axis) for axis in output)
    return verify(Network(tuple(sizes), tuple(declared), tuple(nodes), axes))
