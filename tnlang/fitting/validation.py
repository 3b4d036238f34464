"""Choosing which observations to hold out, so that they are missing as the unknown ones are."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

FEWEST_TO_SPLIT = 20
# Where at most this share of a tensor is missing, copies of its gaps are held out.
SHIFTED_SHARE = 0.1
_SHARE, _MOST_HELD_OUT = 0.1, 20_000
# So many entries, from so many copies of the gaps, tell an error to about a tenth.
_ENOUGH_ENTRIES, _ENOUGH_COPIES, _MOST_COPIES = 500, 8, 2000
# Fibres count as missing whole if that explains this share of the missing entries.
_LEAST_FIBRE_SHARE = 0.02


def held_out_groups(groups: np.ndarray, rng: np.random.Generator, share: float = 1.0) -> np.ndarray:
    """Which observations to hold out: whole groups, until they make `share` of the usual number."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    wanted = int(share * min(_SHARE * len(groups), _MOST_HELD_OUT))
    is_held = np.zeros(len(sizes), bool)
    is_held[order[: 1 + np.searchsorted(np.cumsum(sizes[order]), wanted)]] = True
    return is_held[numbers]


def held_out_entries(
    coordinates: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Which entries to hold out. Copies of a position go together, and so may whole fibres."""
    axes = range(len(shape))
    positions = position_keys(coordinates, shape, axes)
    distinct, first = np.unique(positions, return_index=True)
    if (1 - SHIFTED_SHARE) <= len(distinct) / (size := math.prod(shape)) < 1:
        gaps = np.setdiff1d(np.arange(size), distinct, assume_unique=True)
        return np.isin(positions, shifted_gaps(np.array(np.unravel_index(gaps, shape)), shape, rng))
    along, share = _missing_fibres(coordinates[:, first], shape)
    held = held_out_groups(positions, rng, 1 - share)
    if share:
        across = [axis for axis in axes if axis not in along]
        held |= held_out_groups(position_keys(coordinates, shape, across), rng, share)
    return held


def shifted_gaps(gaps: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """The flat positions of observed entries that lie under shifted copies of the gaps.

    Slices that are missing whole are left out, since no model can tell anything of them.
    """
    size, missing = math.prod(shape), np.ravel_multi_index(tuple(gaps), shape)
    is_told = np.ones(len(missing), bool)
    for row, length in zip(gaps, shape, strict=True):
        is_told &= np.bincount(row)[row] < size // length
    pattern = gaps[:, is_told] if is_told.any() else np.zeros((len(shape), 1), np.intp)
    count, most = pattern.shape[1], _SHARE * (size - len(missing))
    copies = min(max(_ENOUGH_ENTRIES / count, _ENOUGH_COPIES), min(most, _MOST_HELD_OUT) / count)
    for _ in range(_MOST_COPIES):
        shifts = rng.integers(shape, size=(math.ceil(copies), len(shape))).T
        moved = np.ravel_multi_index(tuple(pattern[:, None] + shifts[..., None]), shape, "wrap")
        if len(held := np.setdiff1d(moved, missing)):
            break
    return held


def _missing_fibres(coordinates: np.ndarray, shape: tuple[int, ...]) -> tuple[list[int], float]:
    """The axes along which fibres are missing whole, and their share of the missing entries.

    In sparse data most fibres are empty by chance; but then a held-out entry leaves its fibre empty
    as often, so only the excess counts. Slices with no entry are not counted as missing.
    """
    count, axes = coordinates.shape[1], range(len(shape))
    lengths = [len(np.unique(row)) for row in coordinates]
    size = math.prod(lengths)

    def excess(along: list[int]) -> float:
        across = [axis for axis in axes if axis not in along]
        _, sizes = np.unique(position_keys(coordinates, shape, across), return_counts=True)
        in_empty_fibres = size - len(sizes) * math.prod([lengths[axis] for axis in along])
        return in_empty_fibres / max(size - count, 1) - np.count_nonzero(sizes == 1) / count

    along, share = list[int](), _LEAST_FIBRE_SHARE
    while len(along) < len(shape) - 2:
        # A longer fibre is preferred as long as it explains about as much.
        found, axis = max((excess([*along, axis]), axis) for axis in axes if axis not in along)
        if found < (0.8 * share if along else share):
            break
        along, share = [*along, axis], found
    return along, share * bool(along)


def position_keys(
    coordinates: np.ndarray, shape: tuple[int, ...], axes: Sequence[int]
) -> np.ndarray:
    """A number for each position along some axes: the flat one, or past 2^63 a hash."""
    is_small = math.prod([shape[axis] for axis in axes]) < 2**63
    keys = np.zeros(coordinates.shape[1], np.int64)
    for axis in axes:
        keys *= shape[axis] if is_small else 0x5851F42D4C957F2D
        keys += coordinates[axis]
    return keys
