"""Measuring a model's error on entries that it did not choose, and looking for worse ones."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tnlang.fitting.data.function import Calls
from tnlang.fitting.solvers.cross.positions import Legs
from tnlang.model.blocks import Block, blocks_of, with_arrays
from tnlang.model.gauges import orthogonalised
from tnlang.model.tensor import Tensor, unit_of
from tnlang.model.tree_svd import tree_of_tensor
from tnlang.model.trees import Tree
from tnlang.model.values import entries_at
from tnlang.transforms.rebuilding import with_ranks

_CLIMBERS, _MOST_ROUNDS, _DIAGONAL = 3, 12, 17
_KNOWN_WORK, _KNOWN_DIGITS = 10**9, 10**6
_LARGE_ENTRIES, _SKETCH_RANK = 32, 2
# Neighbours that differ by this share of the typical entry lie across a jump.
_JUMP = 0.1
# Added to every chance, so that zeros need no case of their own.
_TINY = 1e-100


class Sample(NamedTuple):
    """Random entries, with the square roots of their weights in a mean over the tensor."""

    positions: np.ndarray
    values: np.ndarray
    roots: np.ndarray

    @property
    def typical(self) -> float:
        """The root mean square of the tensor."""
        return _norm(self.values * self.roots)

    def residuals(self, tensor: Tensor) -> np.ndarray:
        """Weighted, and relative: their norm is the error."""
        gaps = abs(model_at(tensor, self.positions) - self.values) * self.roots
        return np.asarray(gaps / (self.typical or 1))

    def error(self, tensor: Tensor) -> float:
        return _norm(self.residuals(tensor))


def _norm(array: np.ndarray) -> float:
    return unit_of(array) if array.any() else 0.0


def model_at(tensor: Tensor, positions: np.ndarray) -> np.ndarray:
    values = entries_at(tensor, positions.reshape(-1, positions.shape[-1]).T)
    return values.reshape(positions.shape[:-1])


def uniform_sample(calls: Calls, count: int, rng: np.random.Generator) -> Sample:
    """Or every entry, if there are no more."""
    shape = calls.function.shape
    if math.prod(shape) <= count:
        positions = np.indices(shape).reshape(len(shape), -1).T
    else:
        positions = rng.integers(shape, size=(count, len(shape)))
    return Sample(positions, calls(positions), np.full(len(positions), len(positions) ** -0.5))


def fresh_sample(
    calls: Calls, tensor: Tensor, tree: Tree, count: int, rng: np.random.Generator
) -> Sample:
    """Half uniform, and half from where a tensor on that tree is large, weighted to match.

    Uniform entries alone would miss a narrow peak, and so say nothing of the error there.
    """
    shape, half = calls.function.shape, count // 2
    if math.prod(shape) <= count or not half:
        return uniform_sample(calls, count, rng)
    chances = chances_of(tensor, tree)
    drawn = draw(chances, tree, half, rng)
    uniform = rng.integers(shape, size=(count - half, len(shape)))
    positions = np.vstack([uniform, drawn[calls.is_inside(drawn)]])
    expected = len(uniform) + half * model_at(chances, positions) * (
        math.prod(shape) / math.prod(tensor.shape)
    )
    return Sample(positions, calls(positions), expected**-0.5)


def chances_of(tensor: Tensor, tree: Tree) -> Tensor:
    """A density of mean 1, on the same tree, from the squares of the arrays.

    Each array is in proportion to the chances of its other indices, given its edge to the root.
    """
    blocks, masses = blocks_of(tensor), dict[str, np.ndarray]()
    for node in tree.order:
        (indices, array), edge = blocks[node], tree.up.get(node)
        table, size = (abs(array) / unit_of(array)) ** 2 + _TINY, 1
        for axis, index in enumerate(indices):
            if index in masses:
                table = table * masses[index].reshape(-1, *[1] * (len(indices) - axis - 1))
            elif index != edge:
                size *= table.shape[axis]
        mass = table.sum(tuple([n for n, i in enumerate(indices) if i != edge]), keepdims=True)
        blocks[node] = Block(indices, table / mass * size)
        if edge:
            masses[edge] = mass.ravel() / mass.max() + _TINY
    return with_arrays(tensor.network, blocks)


def draw(chances: Tensor, tree: Tree, count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions from such a density."""
    blocks, drawn = blocks_of(chances), dict[str, np.ndarray]()
    for node in reversed(tree.order):
        (indices, table), edge = blocks[node], tree.up.get(node)
        table = np.moveaxis(table, indices.index(edge), 0) if edge else table[None]
        given = drawn[edge] if edge else np.zeros(count, int)
        sums, width = np.cumsum(table / table[0].sum()), table[0].size
        picks = np.searchsorted(sums, given + rng.random(count)) - given * width
        if others := [index for index in indices if index != edge]:
            digits = np.unravel_index(picks.clip(0, width - 1), table.shape[1:])
            drawn.update(zip(others, digits, strict=True))
    legs = Legs(chances.network)
    return np.asarray(np.column_stack([drawn[leg] for leg in legs.numbers]) @ legs.units)


def large_entries(tensor: Tensor, tree: Tree, rng: np.random.Generator) -> np.ndarray:
    """Positions where any tensor is large, found on a tree of its shape."""
    host = with_ranks(tree.network, dict.fromkeys(tree.up.values(), _SKETCH_RANK))
    laid = (tensor, 0) if tensor.network == tree.network else tree_of_tensor(host, tensor, rng)
    if laid is None:
        return np.zeros((0, len(tensor.shape)), np.intp)
    return draw(chances_of(orthogonalised(laid[0], tree.root), tree), tree, _LARGE_ENTRIES, rng)


def diagonal(shape: tuple[int, ...]) -> np.ndarray:
    """From the first corner through the centre to the last: on a grid, often the rarest entries."""
    positions = np.outer(np.linspace(0, 1, _DIAGONAL), shape).astype(np.intp)
    return np.unique(np.minimum(positions, np.array(shape) - 1), axis=0)


def nudged(
    sample: Sample, legs: Legs, shape: tuple[int, ...], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Neighbours of the sample's larger entries, once some of their last digits are made zero.

    A step back from there carries through all those digits. Each length of carry needs a rank of
    its own, yet the longest is met at a single place, which random entries would never find.
    """
    larger = sample.positions[abs(sample.values) >= abs(sample.values).mean() / 2]
    positions, strides = rng.choice(larger, count), legs.units.max(axis=1)
    is_kept = strides >= rng.choice(strides, (count, 1))
    moved = (legs.digits(positions) * is_kept) @ legs.units + rng.integers(-1, 2, positions.shape)
    return np.asarray(moved % shape)


def across_jumps(
    tensor: Tensor, sample: Sample, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Pairs of neighbours where the model is steepest, by bisection between random entries."""
    ends, rows = rng.choice(sample.positions, (2, count)), np.arange(count)
    values = model_at(tensor, ends)
    for _ in range(max(tensor.shape).bit_length()):
        middle = ends[0] + (ends[1] - ends[0]) // 2
        between = model_at(tensor, middle)
        nearer = abs(values - between).argmin(axis=0)
        ends[nearer, rows], values[nearer, rows] = middle, between
    return np.concatenate(ends[:, abs(values[0] - values[1]) > _JUMP * sample.typical])


def misfits(tensor: Tensor, positions: np.ndarray, values: np.ndarray, floor: float) -> np.ndarray:
    """Residuals, each against its own entry, or against `floor` if that is larger."""
    gaps = abs(model_at(tensor, positions) - values)
    return np.asarray(gaps / np.maximum(abs(values), floor or 1))


def worst_known(calls: Calls, tensor: Tensor, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Of the entries that cost no call, as many as are quick to check: positions and misfits."""
    most = min(_KNOWN_WORK // tensor.parameters + 1, _KNOWN_DIGITS // len(tensor.shape))
    positions, values = calls.latest(most)
    sizes = misfits(tensor, positions, values, floor)
    order = np.argsort(-sizes)
    return positions[order], sizes[order]


def climbed(
    calls: Calls, tensor: Tensor, starts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Positions of larger residuals. Each round steps along every leg, then joins the gains."""

    def heights(positions: np.ndarray) -> np.ndarray:
        return np.asarray(abs(model_at(tensor, positions) - calls(positions)))

    legs, points, every = (
        Legs(tensor.network),
        starts[:_CLIMBERS],
        np.arange(len(starts[:_CLIMBERS])),
    )
    for _ in range(_MOST_ROUNDS):
        steps = np.array([[0 * point, *legs.steps(point, rng)[:, 0]] for point in points])
        found = heights(points[:, None] + steps)
        best = points + steps[every, found.argmax(axis=1)]
        joined = points + (steps * (found > found[:, :1])[..., None]).sum(axis=1)
        both = heights(np.stack([best, joined], axis=1))
        points = np.where(both[:, 1:] > both[:, :1], joined, best)
        if (both.max(axis=1) <= 2 * found[:, 0]).all():
            break
    return points
