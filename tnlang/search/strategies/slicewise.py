"""The search under a loss or with nonnegative arrays, where no SVD can tell what a bond is worth.

Its moves only drop and copy slices, so every array keeps its signs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tnlang.ir import Network
from tnlang.model.tensor import Arrays, Tensor
from tnlang.search.run import Run
from tnlang.search.strategies import seeds
from tnlang.search.strategies.ranks import Ranks, all_at, best_rank
from tnlang.search.tuning import TUNING
from tnlang.transforms import moves

# A new slice starts as a copy of an old one, times random numbers up to this.
_NEW_SLICE = 0.3
_MOST_LEGS_OF_A_CORE = 6


def search_ranks(run: Run, spec: Network, ranks: Ranks) -> None:
    """Try one value for all the ranks of a spec, and then move each by itself."""
    if ranks:
        _climb(run, "the spec", partial(all_at, spec, ranks))
        _move_each(run, ranks)


def search_formats(run: Run, legs: Network) -> None:
    """Choose among the usual formats, and then move each bond of the best."""
    order = len(seeds.long_legs(legs))
    families = {"a CP": seeds.cp} if order > 1 else {}
    families |= {"a train": seeds.train} if order > 2 else {}
    families |= {"a Tucker": seeds.tucker} if 2 < order <= _MOST_LEGS_OF_A_CORE else {}
    for name, family in families.items():
        _climb(run, name, partial(family, legs))
    bonds = run.task.frozen.free_bonds(run.best.network)
    _move_each(run, {bond: [bond] for bond in bonds})


def _climb(run: Run, name: str, network_at: Callable[[int], Network]) -> None:
    goal, objective, best = run.task.goal, run.task.objective, run.best
    most = min(goal.budget, max(4 * objective.data.observations, 2 * best.parameters))
    if goal.is_reached(best):
        most = min(most, best.parameters)
    run.effort = run.spent + TUNING.effort
    if not run.is_late:
        best_rank(run, name, network_at, most, goal.budget < math.inf and not objective.held_out)


def _move_each(run: Run, ranks: Ranks) -> None:
    """Step each rank down, or else up, for as long as that gives a better model."""
    run.effort, before = run.spent + TUNING.effort, None
    while run.best is not before:
        before = run.best
        for rank, bonds in ranks.items():
            if not _stepped(run, rank, bonds, -1) and not run.task.goal.is_reached(run.best):
                _stepped(run, rank, bonds, 1)


def _stepped(run: Run, rank: str, bonds: Sequence[str], step: int) -> bool:
    goal, first = run.task.goal, run.best
    while run.may_go_on:
        model = run.best
        if (value := model.network.size_values.get(rank) or model.network.extents[rank]) + step < 1:
            break
        net = moves.set_rank(model.network, rank, value + step)
        if (net.num_parameters or 0) > goal.budget:
            break
        start = _resized(model, net, bonds, run.rng)
        fit = run.fit_afresh(net, f"set rank {rank} to {value + step}", init=start)
        if not goal.is_progress(fit, model):
            break
        run.record(fit)
    return run.best is not first


def _resized(model: Tensor, net: Network, bonds: Sequence[str], rng: np.random.Generator) -> Arrays:
    """Arrays for a network whose bonds lack their weakest slices, or have faint copies of some."""
    old, arrays = model.network, {}
    held = {name: old.node_by_name[name].indices for name in model.arrays}
    unfused = {n: model.arrays[n].reshape([old.extents[i] for i in held[n]]) for n in held}
    orders = {}
    for bond in bonds:
        strengths = np.ones(old.extents[bond])
        for name in sorted(set(old.ends[bond]).intersection(held)):
            slices = np.moveaxis(unfused[name], held[name].index(bond), 0)
            strengths *= np.linalg.norm(slices.reshape(len(slices), -1), axis=1)
        orders[bond] = np.resize(np.argsort(-strengths), net.extents[bond])
    for name, array in unfused.items():
        for axis, bond in enumerate(held[name]):
            if bond in orders:
                array = array.take(orders[bond], axis)
                added = np.moveaxis(array, axis, 0)[old.extents[bond] :]
                added *= _NEW_SLICE * rng.random(added.shape)
        arrays[name] = array.reshape(net.inputs[name])
    return arrays
