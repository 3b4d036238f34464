"""Finding the slices that lower the error most for each parameter that they add.

More slices on a bond add a second network to the model: the same nodes, but with the new slices at
the bond's ends. A few sweeps over those ends fit it to the residual, and tell what it gains.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial

from tnlang.fitting.driver import Schedule, improve
from tnlang.ir import Network
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import common, others, size_of
from tnlang.search.moves import carrying
from tnlang.search.moves.move import Move
from tnlang.search.run import Run
from tnlang.search.tuning import TUNING

# The nodes that a bond joins, or would join.
Site = tuple[str, ...]


def increments(run: Run, model: Tensor, sites: Iterable[Site], room: float) -> list[Move]:
    """Ways to add up to `room` parameters at some sites, the most promising first."""
    objective, found = run.task.objective_for(model), []
    residual, before = objective.residual(model), objective.error(model)
    power = 1 if objective.loss else 2
    for site in sites:
        joined, bond = carrying.joined(model, site, run.task.frozen)
        rank = joined.network.extents[bond]
        count, cost = _step(joined.network, bond, room)
        if count < 1 or run.is_late:
            continue
        slices = carrying.faint_slices(joined, bond, count, run.rng)
        schedule = Schedule(TUNING.slice_sweeps, free=site, deadline=run.task.deadline)
        fit = improve(residual, carrying.with_slices(joined, bond, slices), schedule)
        share = len(site) / len(fit.arrays)
        run.spent += share * run.task.effort_of(fit.network, 2 + len(fit.history))
        price = (before**power - fit.error**power) / cost / rank**TUNING.rank_bias
        kind = carrying.kind_of(site)
        change = f"grow {kind} to rank {rank + count}" if joined is model else f"add {kind}"
        found.append(Move(change, site, cost, price, partial(_grown, run, fit, bond)))
    return sorted(found, key=lambda move: -move.price)


def _step(net: Network, bond: str, room: float) -> tuple[int, int]:
    """How many slices a bond should get at once, and their parameters."""
    ends, rank = net.ends[bond], net.extents[bond]
    lengths = [size_of(net, others(net, node, [bond])) for node in ends]
    # Past this rank, the slices of the other ends are no longer independent.
    useful = math.prod(lengths) // max(lengths)
    if len(ends) == 2:
        useful //= size_of(net, common(net, *ends)) // rank
    count = int(min(max(1, TUNING.rank_step * rank), useful - rank, room / sum(lengths)))
    return count, count * sum(lengths)


def _grown(run: Run, addition: Tensor, bond: str, model: Tensor) -> Tensor:
    """The model with the slices of another beside its own."""
    slices = carrying.slices_of(addition, bond)
    return carrying.with_more(*carrying.joined(model, list(slices), run.task.frozen), slices)
