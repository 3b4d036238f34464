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

    # The chances that a step of a walk takes the cheapest cut left, and that it may add edges.
    greed: float = 0.35
    new_edge_share: float = 0.3
    # The sweeps that fit new slices to the residual.
    slice_sweeps: int = 3
    # The share that a rank grows by at once, and the most that a model does. Near the goal it may
    # grow by `least_step` even where less would do.
    rank_step: float = 0.2
    size_step: float = 0.3
    least_step: float = 0.08
    # Bonds grow together if each gains this share of what the best does.
    fair_gain: float = 0.4
    # A small bond gains most only once the others have adapted to it. So a gain counts as divided
    # by this power of the rank.
    rank_bias: float = 0.3

    # The sizes that the factors of a leg should be near.
    grains: tuple[float, ...] = (4.5, 8)
    # Annealing wins back this many times the error to reach: after a seed's growth, and in a walk.
    aim: float = 1.08
    walk_aim: float = 1.04
    # A model may yet win if it needs this many times the parameters of the best.
    contending: float = 1.1
    # A seed or a walk may pass through models this many times the size of the best one.
    detour: float = 1.6

    # Rounds of descents through the graphs, each with the patience to fit those that they find,
    # and the share of the effort that those fits may take.
    graph_rounds: tuple[tuple[int, int], ...] = ((16, 16), (80, 50))
    graph_share: float = 0.6
    # A model this many times the size of the likeliest graph is as small as the cuts promise.
    small_enough: float = 1.25
    # A graph explains the cuts if the mean squared logarithm of offered over needed rank is less.
    explained: float = 0.03


TUNING = Tuning()
