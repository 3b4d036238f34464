"""The constants that steer a search. Limits on memory stand beside the code that they guard."""

# ruff: noqa: RUF009
from __future__ import annotations

from dataclasses import dataclass

from tnlang.fitting.driver import Schedule

# Effort is an estimate of nanoseconds made from sizes alone, so that no result depends on a clock.
SECOND = 1e9


@dataclass
class Tuning:
    # The effort for data of `usual_entries` or more. Smaller data get less.
    effort: float = 22 * SECOND
    usual_entries: int = 45_000
    share_after_floor: float = 0.75
    # A larger model of factored legs gets more in proportion, up to so many times as much.
    usual_parameters: int = 5000
    most_times_effort: float = 4
    longest_fit: float = 2 * SECOND
    # No edge is added that makes a sweep take longer than this, and twice as long as before.
    longest_sweep: float = 0.03 * SECOND
    # What the singular values of all the cuts of one tensor may cost.
    spectra_effort: float = 0.2 * SECOND

    # Data that can be met this closely are taken to have a structure, not just to be compressed.
    nearly_exact: float = 1e-3
    # Held-out errors are noisy, so twice the parameters must earn an error lower by about 1%.
    size_penalty: float = 0.015
    # A held-out error is believed down to this share below the error on the fitted data.
    luck: float = 0.3
    # Failures in a row that end growth or a ladder of ranks, and that end a walk.
    patience: int = 3
    exact_walk_patience: int = 10
    walk_patience: int = 30

    # Fits after a move: far from the goal, near it, and near an exact one. Each begins with a
    # ridge, without which the nodes on a loop drift towards huge arrays that cancel.
    far: Schedule = Schedule(3, 1e-3, cooling=((0.5, 14), (0.1, 5)))
    near: Schedule = Schedule(4, 1e-4, cooling=((0.1, 20), (0.025, 12)))
    near_exact: Schedule = Schedule(60, 1e-4, give_up=True, cooling=((0.1, 15),))
    annealing: Schedule = Schedule(20, 2e-5, cooling=((0.5, 80), (0.2, 80), (0.07, 80), (0.02, 50)))
    quenching: Schedule = Schedule(100, 2e-3, give_up=True, cooling=((1, 15), (0.3, 15)))

    # The chances that a step of a walk takes the cheapest cut left, anneals, splits two nodes anew,
    # and may add edges. It goes on from a model that is up to `walk_slack` larger than the best.
    greed: float = 0.35
    anneal_share: float = 0.3
    resplit_share: float = 0.25
    new_edge_share: float = 0.3
    walk_slack: float = 0.02
    # Near the goal, a move may add this share of the parameters even where less would do.
    least_step: float = 0.08

    # The share that a rank grows by at once, and the most that a model does. Bonds grow together
    # if each gains `fair_gain` of what the best does.
    fair_gain: float = 0.4
    rank_step: float = 0.2
    size_step: float = 0.3
    # A large bond spends much on its gauge, and a small one gains most only once the others have
    # adapted to it. So a gain counts as divided by this power of the rank.
    rank_bias: float = 0.3
    # On loops, a full whitening of the gradient would favour directions that only seem cheap.
    whitening_damping: float = 0.1

    # The sizes that the factors of a leg should be near.
    grains: tuple[float, ...] = (4.5, 8)
    # A seed grows until it has this many times the error to reach. Annealing does the rest.
    aim: float = 1.08
    # A model may yet win if it needs this many times the parameters of the best.
    contending: float = 1.1
    # The share of the effort left that proposed graphs, or further lattices, may take.
    stage_share: float = 0.6
    # A seed or a walk may pass through models this many times the size of the best one.
    detour: float = 1.6

    # Rounds of descents through the graphs, each with the patience to fit those that they find.
    graph_rounds: tuple[tuple[int, int], ...] = ((16, 16), (80, 50))
    # A graph's arrays are tried again under this much noise, relative to their own size.
    shake: float = 0.8
    # A model this many times the size of the likeliest graph is as small as the cuts promise.
    small_enough: float = 1.25
    # A graph explains the cuts if the mean squared logarithm of offered over needed rank is less.
    explained: float = 0.03


TUNING = Tuning()
