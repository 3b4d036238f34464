"""Choosing which observations to hold out, so that they are missing as the unknown ones are."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tnlang.model.tensor import squared_norm

FEWEST_TO_SPLIT = 20
# Where at most this share of a tensor is missing, copies of its gaps are held out.
SHIFTED_SHARE = 0.1
HELD_SHARE, _MOST_HELD_OUT = 0.1, 20_000
# So many entries, from so many copies of the gaps, tell an error to about a tenth.
_ENOUGH_ENTRIES, _ENOUGH_COPIES, _MOST_COPIES = 500, 8, 2000
# Fibres count as missing whole if that explains this share of the missing entries.
_LEAST_FIBRE_SHARE = 0.02
# A fibre errs as one, so up to this many times the usual share is held out to get enough of them.
_ENOUGH_FIBRES, _MOST_EXTRA = 30, 2.5
_REPEATS_OF_A_CATEGORY = 10


def held_out_groups(groups: np.ndarray, rng: np.random.Generator, share: float = 1.0) -> np.ndarray:
    """Which observations to hold out: whole groups, until they make `share` of the usual number."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    wanted = int(share * min(HELD_SHARE * len(groups), _MOST_HELD_OUT))
    is_held = np.zeros(len(sizes), bool)
    is_held[order[: 1 + np.searchsorted(np.cumsum(sizes[order]), wanted)]] = True
    return is_held[numbers]


def held_out_samples(
    rows: np.ndarray, sizes: np.ndarray, outputs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Samples with equal features go together, unless they are so many as to be categories."""
    # A random projection tells equal rows from the others.
    probe = rng.standard_normal(len(sizes)) / np.maximum(sizes, 1e-150)
    groups = _first_seen(np.vecdot(probe, rows))
    if len(groups) >= _REPEATS_OF_A_CATEGORY * len(np.unique(groups)):
        groups = _copies(groups, outputs.reshape(len(outputs), -1).sum(1))
    return held_out_groups(groups, rng)


def held_out_entries(
    coordinates: np.ndarray, values: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Which entries to hold out, and in how many groups: copies of a position, or whole fibres."""
    strides = position_strides(shape)
    positions = strides @ coordinates
    distinct, first = np.unique(positions, return_index=True)
    coverage = len(distinct) / (size := math.prod(shape))
    if len(positions) >= 2 * len(distinct):
        copies = _copies(positions, values)
        if len(np.unique(copies)) >= 2 * len(distinct):
            # Where an entry was observed, what is unknown is another measurement of it.
            held = held_out_groups(copies, rng, coverage)
            if HELD_SHARE * (1 - coverage) * len(distinct) >= 1:
                held |= held_out_groups(positions, rng, 1 - coverage)
            return held, len(np.unique(copies[held]))
    if (1 - SHIFTED_SHARE) <= coverage < 1:
        gaps = np.setdiff1d(np.arange(size), distinct, assume_unique=True)
        shifted = shifted_gaps(np.array(np.unravel_index(gaps, shape)), shape, rng)
        return np.isin(positions, shifted), len(shifted)
    along, share = _missing_fibres(coordinates[:, first], distinct, strides)
    held, groups = held_out_groups(positions, rng, 1 - share), positions
    if share:
        groups = positions - strides[along] @ coordinates[along]
        shortfall = _ENOUGH_FIBRES / (HELD_SHARE * len(np.unique(groups)))
        held |= held_out_groups(groups, rng, share * min(max(shortfall, 1), _MOST_EXTRA))
    return held, len(np.unique(groups[held]))


def error_of_choosing(residuals: Sequence[np.ndarray]) -> float:
    """The norm of the residual to expect from the best of some models, free of its luck.

    Each half of the observations judges the model that the other half chooses.
    """
    halves = np.array([[squared_norm(half) for half in np.array_split(r, 2)] for r in residuals])
    first, second = halves.argmin(axis=0)
    return math.sqrt(halves[first, 1] + halves[second, 0])


def shifted_gaps(gaps: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """The flat positions of observed entries that lie under shifted copies of the gaps.

    Slices that are missing whole are left out, since no model can tell anything of them.
    """
    size, missing = math.prod(shape), np.ravel_multi_index(tuple(gaps), shape)
    is_told = np.ones(len(missing), bool)
    for row, length in zip(gaps, shape, strict=True):
        is_told &= np.bincount(row)[row] < size // length
    pattern = gaps[:, is_told] if is_told.any() else np.zeros((len(shape), 1), np.intp)
    count, most = pattern.shape[1], HELD_SHARE * (size - len(missing))
    copies = min(max(_ENOUGH_ENTRIES / count, _ENOUGH_COPIES), min(most, _MOST_HELD_OUT) / count)
    for _ in range(_MOST_COPIES):
        shifts = rng.integers(shape, size=(math.ceil(copies), len(shape))).T
        moved = np.ravel_multi_index(tuple(pattern[:, None] + shifts[..., None]), shape, "wrap")
        if len(held := np.setdiff1d(moved, missing)):
            break
    return held


def _missing_fibres(
    coordinates: np.ndarray, positions: np.ndarray, strides: np.ndarray
) -> tuple[list[int], float]:
    """The axes along which fibres are missing whole, and their share of the missing entries.

    In sparse data most fibres are empty by chance; but then a held-out entry leaves its fibre empty
    as often, so only the excess counts. Slices with no entry are not counted as missing.
    """
    count, axes = coordinates.shape[1], range(len(strides))
    lengths = [len(np.unique(row)) for row in coordinates]
    size = math.prod(lengths)

    def excess(along: list[int]) -> float:
        _, sizes = np.unique(positions - strides[along] @ coordinates[along], return_counts=True)
        in_empty_fibres = size - len(sizes) * math.prod([lengths[axis] for axis in along])
        return in_empty_fibres / max(size - count, 1) - np.count_nonzero(sizes == 1) / count

    along, share = list[int](), _LEAST_FIBRE_SHARE
    while len(along) < len(axes) - 2:
        # A longer fibre is preferred as long as it explains about as much.
        found, axis = max((excess([*along, axis]), axis) for axis in axes if axis not in along)
        if found < (0.8 * share if along else share):
            break
        along, share = [*along, axis], found
    return along, share * bool(along)


def position_strides(shape: tuple[int, ...]) -> np.ndarray:
    """What gives a position its number: the flat one, or past 2^63 a hash."""
    if math.prod(shape) >= 2**63:
        return np.random.default_rng(0).integers(2**63, size=len(shape))
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)


def _copies(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A number that observations share if they are the same in both ways."""
    return _first_seen(keys) * len(keys) + _first_seen(values)


def _first_seen(keys: np.ndarray) -> np.ndarray:
    """For each key, the position of its first copy."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]
