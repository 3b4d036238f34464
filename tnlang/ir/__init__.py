"""The intermediate representation: a flat, immutable graph."""

from tnlang.ir.expressions import Expression, Formula, Number, apply, evaluate, names_in
from tnlang.ir.graph import (
    Axes,
    Fill,
    Identity,
    Index,
    Input,
    Network,
    Node,
    Random,
    Size,
    Table,
    Tie,
)
from tnlang.ir.shapes import bind_shapes, with_sizes
from tnlang.ir.verifier import verify

__all__ = [
    "Axes",
    "Expression",
    "Fill",
    "Formula",
    "Identity",
    "Index",
    "Input",
    "Network",
    "Node",
    "Number",
    "Random",
    "Size",
    "Table",
    "Tie",
    "apply",
    "bind_shapes",
    "evaluate",
    "names_in",
    "verify",
    "with_sizes",
]
