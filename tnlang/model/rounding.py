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
from tnlang.model.sweeps import truncated
from tnlang.model.tensor import Tensor, copied, in_double
from tnlang.model.trees import as_tree
from tnlang.model.unformed import terms_of

# An error this far above a tolerance meets it, as far as floats can tell.
ROUNDING = 1e-13


def rounded(tensor: Tensor, tol: float, max_rank: int | None) -> tuple[Tensor, float]:
    """New arrays of lower ranks on the same graph, and the error. `max_rank` overrules `tol`."""
    tensor, most = plain(tensor), max_rank or sys.maxsize
    net = tensor.network
    tree = as_tree(net, net.nodes[-1].name)  # so the cores of a train come out in their own order
    if tree is None:
        lowered, error = truncated_and_refitted(in_double(tensor), tol, most)
        return copied(lowered), error
    blocks, error = truncated(terms_of(tensor, tree.network), tree, tol, lambda _: most)
    return with_ranks_of(blocks, net), error


def rounded_in_single(tensor: Tensor, tol: float, max_rank: int | None) -> tuple[Tensor, float]:
    """The same with arrays of single precision, whose own rounding is a part of the error."""
    share = float(np.finfo(np.float32).eps) * math.sqrt(len(tensor.network.nodes))
    lowered = in_single(rounded(tensor, max(tol - share, share / 4), max_rank)[0])
    error, _ = distance(tensor, lowered)
    if error > tol > 0 and max_rank is None:
        return copied(tensor), 0.0
    return lowered, error
