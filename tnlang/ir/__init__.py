"""The intermediate representation: a flat, immutable graph."""

from tnlang.ir.expressions import (
    Expression,
    Formula,
    Number,
    Table,
    apply,
    evaluate,
    names_in,
    position,
)
from tnlang.ir.graph import (
    Axes,
    Computed,
    Fill,
    Identity,
    Index,
    Input,
    Network,
    Node,
    Random,
    Size,
    Tie,
    is_complex,
    sizes_in,
)
from tnlang.ir.names import Names
from tnlang.ir.shapes import bind_shapes, with_sizes
from tnlang.ir.verifier import verify

__all__ = [
    "Axes",
    "Computed",
    "Expression",
    "Fill",
    "Formula",
    "Identity",
    "Index",
    "Input",
    "Names",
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
    "is_complex",
    "names_in",
    "position",
    "sizes_in",
    "verify",
    "with_sizes",
]
