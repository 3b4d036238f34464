"""Functions from networks to networks. None touches the caller's arrays."""

from tnlang.transforms.composing import environment, inner, substitute
from tnlang.transforms.moves import (
    add_edge,
    add_hyperedge,
    factor_leg,
    merge_nodes,
    remove_edge,
    set_rank,
    split_node,
)
from tnlang.transforms.projecting import project
from tnlang.transforms.simplifying import simplify

__all__ = [
    "add_edge",
    "add_hyperedge",
    "environment",
    "factor_leg",
    "inner",
    "merge_nodes",
    "project",
    "remove_edge",
    "set_rank",
    "simplify",
    "split_node",
    "substitute",
]
