"""The fixed formats, brought to the goal. Whatever else happens, a search is as good as these."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tnlang.fitting.data.model import ModelData
from tnlang.fitting.data.samples import SamplesData
from tnlang.fitting.driver import Fit
from tnlang.fitting.objective import Objective
from tnlang.ir import Network
from tnlang.model.rounding import rounded
from tnlang.model.simple_form import is_tree, legs_of
from tnlang.model.tensor import Tensor
from tnlang.search.run import Run
from tnlang.search.strategies import seeds
from tnlang.search.strategies.factoring import even_factorings, factored
from tnlang.search.strategies.ranks import best_rank
from tnlang.search.strategies.settling import annealed, shrink
from tnlang.search.strategies.trees import tree_for_goal, trimmed
from tnlang.search.tuning import TUNING

Stage = Callable[[Run], Fit | None]

_MOST_AXES_OF_A_CORE, _MOST_DENSE = 12, 3000


def floor_of_array(run: Run, spec: Network, tree: Fit) -> Fit:
    """The best of a tree and the formats: by SVDs, with a rank for each edge, and by fits."""
    if len(seeds.long_legs(spec)) <= 2:
        return tree
    goal, most = run.task.goal, TUNING.detour * run.size_to_beat
    fits = [tree, tree_for_goal(run, spec, "a Tucker core", most)]
    fits += [tree_for_goal(run, spec, "a train", most)]
    fits += [stage(run) for stage in floor_stages(run.task.objective, spec, may_factor=False)]
    if goal.is_lossy:
        return min([annealed(run, fit) for fit in fits if fit], key=goal.promise)
    # A start that was stuck can make the rank of a CP seem too low.
    best = min(filter(None, fits), key=goal.rank)
    return best if is_tree(best.network) else shrink(run, best, goal)


def floor_stages(objective: Objective, spec: Network, may_factor: bool) -> list[Stage]:
    """The given model or a dense node, and each format with the best rank for all its bonds."""
    data, order = objective.data, len(seeds.long_legs(spec))

    def ladder(name: str, family: Callable[[Network, int], Network], legs: Network = spec) -> Stage:
        most = data.observations * (1 if data.is_complete else 2)
        return partial(best_rank, name=name, network_at=partial(family, legs), most=most)

    stages = [ladder("CP", seeds.cp)] * (order > 1) + [ladder("a train", seeds.train)] * (order > 2)
    if 2 < order <= (_MOST_AXES_OF_A_CORE if objective.is_plain else _MOST_AXES_OF_A_CORE / 2):
        stages.append(ladder("a Tucker core", seeds.tucker))
    if may_factor and (factorings := even_factorings(spec)):
        # It is by far the smallest where it suits whole data, and then spares the others.
        train = ladder("a train of factors", seeds.interleaved, factored(spec, factorings[0]))
        stages.insert(0 if data.is_complete else len(stages), train)
    if isinstance(data, ModelData) and objective.is_plain:
        stages.insert(0, partial(_given, data.terms[0], spec, may_factor))
    if isinstance(data, SamplesData) and math.prod(spec.shape) <= _MOST_DENSE:
        stages.insert(0, partial(_dense, spec))
    return stages


def _dense(spec: Network, run: Run) -> Fit:
    return run.record(run.fit_afresh(seeds.dense(spec), "fit a dense node"))


def _given(model: Tensor, spec: Network, may_factor: bool, run: Run) -> Fit | None:
    """The model to recompress, rounded, if its legs are the spec's or may be their factors."""
    lengths = [[net.extents[leg] for leg in legs_of(net)] for net in (model.network, spec)]
    if lengths[0] != lengths[1] and not (may_factor and 1 not in lengths[0]):
        return None
    model = rounded(model, 0, None)[0] if is_tree(model.network) else model
    return trimmed(run, run.record(run.judge(model, "start from the given model")))
