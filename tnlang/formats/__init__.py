"""The usual tensor formats, and networks to and from einsum equations."""

from tnlang.formats.equations import from_einsum, to_einsum
from tnlang.formats.standard import (
    complete,
    cp,
    dense,
    grid,
    hierarchical,
    ring,
    tt,
    tt_matrix,
    tucker,
)

__all__ = [
    "complete",
    "cp",
    "dense",
    "from_einsum",
    "grid",
    "hierarchical",
    "ring",
    "to_einsum",
    "tt",
    "tt_matrix",
    "tucker",
]
