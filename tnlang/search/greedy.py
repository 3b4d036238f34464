"""The greedy search of Hashemizadeh, Liu, Miller and Rabusseau.

See "Adaptive Learning of Tensor Network Structures". Each step tries a rank-one increment on every
pair of nodes, optimises each from the current arrays, and keeps the one with the lowest loss.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

from tnlang.search import carry
from tnlang.search.candidate import Candidate
from tnlang.search.run import Run
from tnlang.search.task import Sweeps

_TRIAL_SWEEPS = 3
_REFIT_SWEEPS = 30
_PATIENCE = 3


def greedy(run: Run, model: Candidate) -> None:
    goal, best, failures = run.task.goal, model, 0
    while not goal.is_reached(model) and failures < _PATIENCE and run.may_go_on:
        pairs = itertools.combinations(run.task.frozen.free_nodes(model.net), 2)
        grown = [_incremented(run, model, *pair) for pair in pairs if not run.is_late]
        allowed = [trial for trial in grown if trial.parameters <= goal.budget]
        if not allowed:
            return
        trials = run.fit_all(allowed, Sweeps(_TRIAL_SWEEPS, 0.0, goal.tol))
        winner = min(trials, key=lambda trial: trial.error)
        model = run.record(run.fit(winner, Sweeps(_REFIT_SWEEPS, 3e-3, goal.tol)))
        best, failures = (model, 0) if goal.is_progress(model, best) else (best, failures + 1)


def _incremented(run: Run, model: Candidate, first: str, second: str) -> Candidate:
    net = model.net
    edges = [b for b in run.task.frozen.free_bonds(net) if net.ends[b] == [first, second]]
    joined, edge = (model, edges[0]) if edges else carry.add_bond(model, [first, second])
    rank = joined.net.extents[edge] + 1
    change = f"grow an edge to rank {rank}" if edges else "add an edge"
    return replace(carry.set_rank(joined, edge, rank, run.rng), change=change)
