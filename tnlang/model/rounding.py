"""Lowering a tensor's ranks within an error, and knowing that error."""

from __future__ import annotations

import math
import sys

import numpy as np

from tnlang.model.blocks import with_ranks_of
from tnlang.model.editing import plain
from tnlang.model.norms import distance
from tnlang.model.precision import in_single
from tnlang.model.refitting import truncated_and_refitted
from tnlang.model.sites import sites_of
from tnlang.model.sweeps import truncated
from tnlang.model.tensor import Tensor, in_double
from tnlang.model.trees import as_tree

# An error this far above a tolerance meets it, as far as floats can tell.
ROUNDING = 1e-13


def rounded(tensor: Tensor, tol: float, max_rank: int | None) -> tuple[Tensor, float]:
    """The same graph with lower ranks, and its relative error. `max_rank` comes before `tol`."""
    tensor, most = plain(tensor), max_rank or sys.maxsize
    net = tensor.network
    tree = as_tree(net)
    if tree is None:
        return truncated_and_refitted(in_double(tensor), tol, most)
    blocks, error = truncated(sites_of(tensor, tree.network), tree, tol, lambda _: most)
    return with_ranks_of(blocks, net), error


def rounded_in_single(tensor: Tensor, tol: float, max_rank: int | None) -> tuple[Tensor, float]:
    """The same with arrays of single precision, whose own rounding is a part of the error."""
    share = float(np.finfo(np.float32).eps) * math.sqrt(len(tensor.network.nodes))
    lowered = in_single(rounded(tensor, max(tol - share, share / 4), max_rank)[0])
    error, _ = distance(tensor, lowered)
    if error > tol > 0 and max_rank is None:
        return tensor, 0.0
    return lowered, error
