"""Nested dissection: cut the graph of labels in two, and sum the labels of the cut last."""

from __future__ import annotations

import math
import random
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, dijkstra, maximum_flow

from tnlang.planning.orders.elimination import eliminate, neighbours_of_labels
from tnlang.planning.orders.trials import Trial

Numbers = NDArray[np.intp]

_CUT_WORK = 0.7e6  # for each cut tried
_EDGE_WORK = 250
_CUTS_TRIED = 4
_SMALLEST_PART = 40  # labels; min-fill does as well below this
_UNCUTTABLE = 2**30


def dissect(tree: Trial, rng: random.Random) -> None:
    """Cut to a random depth, and leave the order within each part and each cut to min-fill."""
    near = neighbours_of_labels(tree)
    ends = np.fromiter(chain.from_iterable(map(sorted, near)), np.int32)
    starts = np.cumsum([0, *map(len, near)], dtype=np.int32)  # as SciPy's graphs need
    graph = csr_array((np.ones(len(ends)), ends, starts), shape=(len(near), len(near)))
    weights = np.array([round(4 * math.log2(size)) for size in tree.contraction.sizes])
    depth = rng.randint(1, 4)
    stages = np.zeros(len(near), np.intp)
    parts = [(np.setdiff1d(np.arange(len(near)), tree.contraction.output), depth)]
    for labels, stage in parts:
        _, piece_of = connected_components(graph[labels][:, labels])
        for piece in np.flatnonzero(np.bincount(piece_of) >= _SMALLEST_PART):
            part = labels[piece_of == piece]
            inside = graph[part][:, part]
            tree.spend(_CUTS_TRIED * (_CUT_WORK + _EDGE_WORK * inside.nnz))
            share = rng.uniform(0.2, 0.4)
            cuts = [_cut(inside, weights[part], share, rng) for _ in range(_CUTS_TRIED)]
            cut = min(cuts, key=lambda cut: int(weights[part[cut]].sum()))
            stages[part[cut]] = stage
            if stage > 1:
                parts.append((np.delete(part, cut), stage - 1))
    eliminate(tree, rng, stages.tolist())


def _cut(graph: Any, weights: Numbers, share: float, rng: random.Random) -> Numbers:
    """The lightest vertices that part a connected graph's two ends, each this share of it."""
    count = len(weights)
    far, distances = rng.randrange(count), []
    for _ in range(3):  # the second and third searches start at opposite ends
        distances.append(dijkstra(graph, indices=[far], unweighted=True)[0])
        far = int(distances[-1].argmax())
    lined_up = np.argsort(distances[1] - distances[2], kind="stable")
    end = int(share * count)

    # A vertex is an entrance and an exit, joined by an arc as wide as its weight.
    vertices, source, sink = np.arange(count), 2 * count, 2 * count + 1
    tails, heads = graph.nonzero()
    tails = np.concatenate([vertices, count + tails, [source] * end, count + lined_up[-end:]])
    heads = np.concatenate([count + vertices, heads, lined_up[:end], [sink] * end])
    widths = np.full(len(tails), _UNCUTTABLE, np.int32)
    widths[:count] = weights
    arcs = csr_array((widths, (tails.astype(np.int32), heads.astype(np.int32))), (sink + 1,) * 2)
    spare = arcs - maximum_flow(arcs, source, sink).flow
    reached = breadth_first_order(spare > 0, source, return_predecessors=False)
    return np.setdiff1d(reached[reached < count], reached - count)
