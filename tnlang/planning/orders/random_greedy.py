"""cotengra's greedy search, with random weights and noise."""

from __future__ import annotations

import math
import random

from cotengra.pathfinders.path_basic import ContractionProcessor

from tnlang.planning.orders.trials import GaveUp, Trial
from tnlang.planning.tree import order_from_path

_OPERAND_WORK = 100e3


def random_greedy(tree: Trial, rng: random.Random, most_flops: int) -> None:
    """One trial. It cannot be interrupted, so it pays first, and `most_flops` keeps it narrow."""
    count, (_, output, sizes, _) = len(tree.labels), tree.contraction
    tree.spend(_OPERAND_WORK * count)
    # Floats overflow to inf in its scores, where long integers would raise.
    extents = {label: float(size) for label, size in enumerate(sizes)}
    search = ContractionProcessor(
        list(map(sorted, tree.labels)), output, extents, track_flops=True, flops_limit=most_flops
    )
    search.simplify()
    weight, noise = rng.uniform(0.1, 4), math.exp(rng.uniform(math.log(0.001), 0))
    if not search.optimize_greedy(costmod=weight, temperature=noise, seed=rng.getrandbits(32)):
        raise GaveUp
    search.optimize_remaining_by_size()
    for pair in order_from_path(search.ssa_path, count):
        tree.multiply(*pair)
