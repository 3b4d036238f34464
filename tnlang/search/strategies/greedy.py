"""The greedy search of Hashemizadeh, Liu, Miller and Rabusseau.

See "Adaptive Learning of Tensor Network Structures". Each step tries a rank-one increment on every
pair of nodes, optimises each from the current arrays, and keeps the one with the lowest loss.
"""

from __future__ import annotations

import itertools

from tnlang.fitting.driver import Fit, Schedule
from tnlang.model.tensor import Tensor
from tnlang.search.moves import carrying
from tnlang.search.run import Run
from tnlang.search.tuning import TUNING

_TRIAL_SWEEPS, _REFIT_SWEEPS = 3, 30


def greedy(run: Run, model: Fit) -> None:
    goal, best, failures = run.task.goal, model, 0
    while not goal.is_reached(model) and failures < TUNING.patience and run.may_go_on:
        pairs = itertools.combinations(run.task.frozen.free_nodes(model.network), 2)
        grown = [_incremented(run, model, *pair) for pair in pairs if not run.is_late]
        allowed = [trial for trial in grown if trial[0].parameters <= goal.budget]
        if not allowed:
            return
        trials = run.fit_all(allowed, Schedule(_TRIAL_SWEEPS, 0.0, goal.tol))
        winner = min(trials, key=lambda trial: trial.error)
        refit = Schedule(_REFIT_SWEEPS, 3e-3, goal.tol)
        model = run.record(run.fit(winner, winner.history[0].change, refit))
        best, failures = (model, 0) if goal.is_progress(model, best) else (best, failures + 1)


def _incremented(run: Run, model: Tensor, first: str, second: str) -> tuple[Tensor, str]:
    joined, edge = carrying.joined(model, [first, second], run.task.frozen)
    rank = joined.network.extents[edge] + 1
    change = f"grow an edge to rank {rank}" if joined is model else "add an edge"
    return carrying.raised(joined, edge, run.rng), change
