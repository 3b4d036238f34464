"""Changes that keep a model's value, and leave it no larger and easier to fit."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from tnlang.search import carry
from tnlang.search.candidate import Candidate, common, fold, is_leg, others, size_of
from tnlang.search.freedom import Frozen

# Singular values are kept above this share of the largest, so that none is divided by zero.
_FLOOR = 1e-14


def tidied(model: Candidate, frozen: Frozen) -> Candidate:
    """Remove the bonds of rank one, and fuse those that join the same nodes."""
    result, seen = model, dict[tuple[str, ...], str]()
    for bond in frozen.free_bonds(model.net):
        if model.net.extents[bond] == 1:
            result = carry.remove_edge(result, bond)
        elif (parallel := seen.setdefault(tuple(model.net.ends[bond]), bond)) != bond:
            result = carry.fuse_bonds(result, parallel, bond)
    return replace(model, net=result.net, arrays=result.arrays)


def merged_where_free(model: Candidate, frozen: Frozen) -> Candidate:
    """Merge nodes for as long as that saves parameters."""
    while True:
        pairs = itertools.combinations(frozen.free_nodes(model.net), 2)
        savings = {pair: _merging_saves(model, frozen, *pair) for pair in pairs}
        best = max(savings, key=savings.__getitem__, default=None)
        if best is None or savings[best] <= 0:
            return model
        merged = tidied(carry.merge_nodes(model, *best), frozen)
        model = replace(model, net=merged.net, arrays=merged.arrays, change=merged.change)


def _merging_saves(model: Candidate, frozen: Frozen, first: str, second: str) -> int:
    net = model.net
    indices = {*net.node_by_name[first].indices, *net.node_by_name[second].indices}
    summed = {i for i in indices if not is_leg(net, i) and set(net.ends[i]) <= {first, second}}
    if summed & frozen.bonds:
        return 0
    return model.arrays[first].size + model.arrays[second].size - size_of(net, indices - summed)


def balanced(model: Candidate, frozen: Frozen) -> Candidate:
    """Give the slices at the ends of each bond equal norms, and make those of edges orthogonal.

    This fixes the gauge that fitting leaves adrift. Whitenings and ridges depend on it.
    """
    net, arrays = model.net, dict(model.arrays)
    for bond in frozen.free_bonds(net):
        ends = net.ends[bond]
        held = common(net, *ends) if len(ends) == 2 else (bond,)
        shared = [index for index in held if index != bond]
        groups = {node: [shared, others(net, node, held), [bond]] for node in ends}
        current = replace(model, arrays=arrays)
        stacks = [current.unfolded(node, groups[node]) for node in ends]
        is_thin_edge = len(ends) == 2 and all(s.shape[1] >= s.shape[2] for s in stacks)
        stacks = _orthogonal(*stacks) if is_thin_edge else _equal_columns(stacks)
        for node, stack in zip(ends, stacks, strict=True):
            arrays[node] = fold(net, node, stack, groups[node])
    return replace(model, arrays=arrays)


def _orthogonal(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    (q_first, r_first), (q_second, r_second) = np.linalg.qr(first), np.linalg.qr(second)
    u, values, vh = np.linalg.svd(r_first @ r_second.mT)
    roots = np.sqrt(np.maximum(values, _FLOOR * values.max()))[:, None, :]
    return [q_first @ (u * roots), q_second @ (vh.mT * roots)]


def _equal_columns(stacks: list[np.ndarray]) -> list[np.ndarray]:
    norms = np.array([np.linalg.norm(stack, axis=1, keepdims=True) for stack in stacks])
    return list(map(np.multiply, stacks, equalising(norms)))


def equalising(norms: np.ndarray) -> np.ndarray:
    """Factors that make norms equal along the first axis and keep their product.

    >>> equalising(np.array([1.0, 4.0]))
    array([2. , 0.5])
    """
    logarithms = np.log(np.where(norms.all(axis=0), norms, 1.0))
    return np.exp(logarithms.mean(axis=0) - logarithms)
