"""The fixed formats, brought to the goal. Whatever else happens, a search is as good as these."""

from __future__ import annotations

import math
from functools import partial

from tnlang.fitting.data.model import ModelData
from tnlang.fitting.data.samples import SamplesData
from tnlang.fitting.driver import Fit
from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.search.run import Run
from tnlang.search.strategies import seeds
from tnlang.search.strategies.factoring import even_factorings, factored
from tnlang.search.strategies.ranks import best_rank
from tnlang.search.strategies.settling import annealed, shrink
from tnlang.search.strategies.smoothing import is_smoothed
from tnlang.search.strategies.trees import Trees, trimmed
from tnlang.search.tuning import TUNING

_MOST_AXES_OF_A_CORE, _MOST_DENSE = 12, 3000


def size_to_beat(run: Run) -> float:
    """No larger model can be the answer."""
    goal = run.task.goal
    return run.best.parameters if goal.is_reached(run.best) else goal.budget


def floor_of_array(run: Run, spec: Network, trees: Trees) -> tuple[Fit, Fit]:
    """The best tree, and the best of it and the formats. CP starts at the size to beat."""
    goal, order = run.task.goal, len(legs_of(spec))
    tree = trees.for_goal("a train" if order == 2 else "the best tree")
    assert tree is not None
    fits: list[Fit | None] = [tree]
    if order > 2:
        for kind in ("a Tucker core", "a train"):
            fits.append(trees.for_goal(kind, 2 * TUNING.detour * size_to_beat(run)))
    if len(seeds.long_legs(spec)) > 2:
        most = min(size_to_beat(run), math.prod(spec.shape))
        if cp := best_rank(run, "CP", partial(seeds.cp, spec), most, from_top=True):
            # A start that was stuck can make an exact rank seem too low.
            fits.append(shrink(run, cp, goal) if goal.is_exact else cp)
    best = sorted(filter(None, fits), key=goal.promise)[:2]
    if goal.is_lossy and order > 2:
        best = [annealed(run, fit) for fit in best]
    return tree, min(best, key=goal.promise)


def floor_by_fitting(run: Run, spec: Network, may_factor: bool) -> list[Fit]:
    """Each format at its best rank, after the given model if that is what the data are."""
    order, data = len(seeds.long_legs(spec)), run.task.objective.data
    fits = _given(run, data, spec, may_factor) if isinstance(data, ModelData) else []
    formats = {"CP": partial(seeds.cp, spec)} if order > 1 else {}
    if order > 2:
        formats["a train"] = partial(seeds.train, spec)
    if 2 < order <= _MOST_AXES_OF_A_CORE:
        formats["a Tucker core"] = partial(seeds.tucker, spec)
    if may_factor and (factorings := even_factorings(spec)):
        finest = factored(spec, max(factorings, key=lambda each: sum(map(len, each.values()))))
        # It is by far the smallest where it suits whole data, and then spares the others.
        train = {"a train of factors": partial(seeds.interleaved, finest)}
        formats = train | formats if data.is_complete else formats | train
    is_small = math.prod(spec.shape) <= min(run.task.goal.budget, _MOST_DENSE)
    if isinstance(data, SamplesData) and is_small:
        fits.append(run.record(run.fit_afresh(seeds.dense(spec), "fit a dense node")))
    is_persistent = run.task.goal.is_validated and not is_smoothed(run.best)
    for name, network_at in formats.items():
        if run.is_late:
            break
        is_bounded = size_to_beat(run) < math.inf and run.task.objective.held_out is None
        most = min(size_to_beat(run), data.observations * (1 if data.is_complete else 2))
        whole, run.effort = run.effort, run.spent + run.effort / 4
        fit = best_rank(run, name, network_at, most, is_bounded, is_persistent)
        run.effort = whole
        fits += [fit] if fit else []
    return fits


def _given(run: Run, data: ModelData, spec: Network, may_factor: bool) -> list[Fit]:
    """The model to recompress, rounded, if its legs are the spec's or may be their factors."""
    given = data.terms[0]
    lengths = [[net.extents[leg] for leg in legs_of(net)] for net in (given.network, spec)]
    if lengths[0] != lengths[1] and not (may_factor and 1 not in lengths[0]):
        return []
    return [trimmed(run, run.record(run.judge(given, "start from the given model")))]
