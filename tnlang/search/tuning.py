"""The constants that steer a search. Limits on memory stand beside the code that they guard."""

from __future__ import annotations

from dataclasses import dataclass

# Effort is an estimate of nanoseconds made from sizes alone, so that no result depends on a clock.
SECOND = 1e9

# Stages of a fit, each a ridge and a number of sweeps. Without a ridge, the nodes on a loop drift
# towards huge arrays that cancel, where sweeps crawl and truncation does great harm.
Cooling = tuple[tuple[float, int], ...]


@dataclass
class Tuning:
    # The effort for data of `usual_entries` or more. Smaller data get less.
    effort: float = 14 * SECOND
    usual_entries: int = 45_000
    longest_fit: float = 2 * SECOND
    # No edge is added that makes a sweep take this long, plus 30 sweeps of the smallest model.
    longest_sweep: float = 0.03 * SECOND
    # What the singular values of all the cuts of one tensor may cost.
    spectra_effort: float = 0.2 * SECOND

    # Data that can be met this closely are taken to have a structure, not just to be compressed.
    nearly_exact: float = 1e-3
    # Held-out errors are noisy, so twice the parameters must earn an error lower by about 1%.
    size_penalty: float = 0.015
    # Failures in a row that end growth or a ladder of ranks, and that end a walk.
    patience: int = 3
    walk_patience: int = 8

    cooling: Cooling = ((0.2, 12),)
    annealing: Cooling = ((0.3, 40), (0.1, 40), (0.025, 30))

    # The share that a rank grows by at once, and the most that a model does.
    rank_step: float = 0.2
    size_step: float = 0.3
    # A new bond doubles its nodes, and gains most only once the others have adapted to it, whereas
    # a large bond spends many parameters on its gauge. So gains count as times this power of rank.
    rank_bias: float = 0.3
    # On loops, a full whitening of the gradient would favour directions that only seem cheap.
    whitening_damping: float = 0.1

    # The sizes that the factors of a leg should be near.
    grains: tuple[float, ...] = (5.5, 4, 9)
    # Seeds are compared at this many times the error that they are to reach.
    race_error: float = 1.3
    # A seed or a walk may pass through models this many times the size of the best one.
    detour: float = 1.6

    # Descents through the graphs that could explain the ranks of the cuts, and graphs fitted.
    graph_starts: int = 24
    graphs_fitted: int = 24


TUNING = Tuning()
