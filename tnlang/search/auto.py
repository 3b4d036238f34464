"""The default search: a race between seeds, whose winners get the rest of the effort."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from tnlang.ir import Network
from tnlang.model.simple_form import legs_of
from tnlang.search import seeds
from tnlang.search.candidate import Candidate
from tnlang.search.climbing import settle
from tnlang.search.escaping import beam, wander
from tnlang.search.race import choose_seeds, climb
from tnlang.search.run import Branch, Run
from tnlang.search.task import SECOND

_EFFORT = 20 * SECOND
# Tensors with fewer entries than this get less effort, and models larger than this get more.
_USUAL_ENTRIES, _USUAL_SIZE = 45_000, 15_000
_LEAST_SHARE, _MOST_SHARE = 0.05, 3.5
_RACE_SHARE = 0.6
# How many models walk on, and the share of the remaining effort that they get.
_WALKS = ((2, 0.5), (1, 1.0))
_LOSSY_PATIENCE = 12
_EXACT_PATIENCE = 6
_EXACT_ROUNDS = 3


def auto(
    run: Run, spec: Network, start: Candidate | None, may_factor: bool, share: float = 1.0
) -> None:
    """Search over the legs of `spec`. `start` is the spec itself, fitted, if a person wrote it."""
    goal = run.task.goal
    field, size = choose_seeds(run, spec, start, may_factor)
    run.effort = share * _effort(spec, size)
    race = [partial(climb, seed=seed, size=size) for seed in field]
    ends = _share_out(run, race, _RACE_SHARE)
    if start is not None:
        run.favour(ends[0])  # The spec is not rewritten for a model that is merely as good.
    leaders = sorted(ends, key=goal.promise)

    if goal.is_exact and goal.is_reached(leaders[0]):
        _find_smaller_exact(run, leaders[0], spec)
        return
    for count, part in _WALKS:
        walks = [partial(wander, model=model, patience=_LOSSY_PATIENCE) for model in leaders]
        leaders = sorted(_share_out(run, walks[:count], part), key=goal.promise)
    # Effort limits the hunt for a better model, but not the way to a first one that will do.
    if not goal.is_reached(run.best):
        run.effort = math.inf
        settle(run, run.best, goal)


def _effort(spec: Network, size: float) -> float:
    entries = min(math.prod(spec.shape), _USUAL_ENTRIES)
    extra = 1 if size == math.inf else max(size / _USUAL_SIZE, 1)
    return _EFFORT * min(
        max(math.sqrt(entries / _USUAL_ENTRIES), _LEAST_SHARE) * extra, _MOST_SHARE
    )


def _share_out(run: Run, branches: Sequence[Branch], share: float) -> list[Candidate]:
    """Follow branches with a share of the effort that is left."""
    return run.branch_out(branches, share * (run.effort - run.spent) / len(branches))


def _find_smaller_exact(run: Run, model: Candidate, spec: Network) -> None:
    """Try a beam and a walk, until the model accounts for the data or they find nothing better."""
    goal, cuts = run.task.goal, run.task.cuts
    for _ in range(_EXACT_ROUNDS):
        is_match = cuts is not None and cuts.matches(model.net)
        # The ranks of cuts do not show the structure that an internal node may have.
        if is_match and len(model.net.nodes) <= len(legs_of(model.net)):
            return
        branches: list[Branch] = [partial(wander, model=model, patience=_EXACT_PATIENCE)]
        if not any(run.task.frozen):
            capped = goal.capped((1.1 if is_match else 1.4) * model.parameters)
            branches.append(partial(beam, net=seeds.rank_one(spec), goal=capped))
        found = min(_share_out(run, branches, 0.3), key=goal.rank)
        if not goal.prefers(found, model) and (is_match or cuts is None):
            return
        model = min(model, found, key=goal.rank)
