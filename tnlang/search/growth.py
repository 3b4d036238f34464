"""Finding the slices that lower the error most for each parameter that they add.

More slices on a bond add a second network to the model: the same nodes, but with the new slices at
the bond's ends. So an increment is judged by fitting those slices alone to the residual.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tnlang.fitting.driver import Schedule, improve
from tnlang.fitting.objective import Objective
from tnlang.ir import Network
from tnlang.model.tensor import Tensor, squared_norm
from tnlang.runtime import Memo
from tnlang.search import carry
from tnlang.search.candidate import Candidate, common, is_leg, others, size_of, unfold
from tnlang.search.carry import Slices
from tnlang.search.goal import Goal
from tnlang.search.metric import Metric, Whitening
from tnlang.search.run import Run
from tnlang.search.task import setup_cost
from tnlang.search.tidying import equalising
from tnlang.transforms.moves import merge_nodes

# The nodes that a bond joins, or would join.
Site = tuple[str, ...]

_SHARE_ADDED = 0.2
_PAIRS_FITTED = 5
_MOST_PAIRS = 120
_LARGEST_GRADIENT = 1 << 22
_LARGEST_MEMO = 1 << 27
_POWER_ITERATIONS = 4
# On loops, a full whitening would favour directions that only seem cheap.
_DAMPING = 0.1
# A new bond doubles its nodes, and most of its gain comes only when the others have adapted to it,
# whereas a large bond spends many parameters on its gauge. So the score falls with the rank.
_RANK_BIAS = 0.3


class Increment(NamedTuple):
    """A grown model, with the fall in error that its new slices bring before any refit."""

    candidate: Candidate
    site: Site
    gain: float
    score: float


class _Opening(NamedTuple):
    """Room for `added` more slices on a bond, which is new if it has no name."""

    site: Site
    bond: str | None
    rank: int
    added: int
    cost: int


def increments(run: Run, model: Candidate, goal: Goal, sites: Iterable[Site]) -> list[Increment]:
    """Ways to grow at some sites within the budget, the most promising first."""
    room = goal.budget - model.parameters
    openings = [opening for site in sites if (opening := _opening(run, model.net, site, room))]
    if not openings:
        return []
    target = run.task.target
    residual = target.residual(Tensor(model.net, model.arrays))
    # Unlike the nodes of a sweep, each of these takes its own pass over the data.
    effort_per_node = target.sweep_cost(model.net) / len(model.net.nodes)
    effort_per_node += 0 if target.data.dense is None else target.data.dense.size
    setup, metric, memo = setup_cost(model.net), Metric(model, _DAMPING), Memo()

    def score(opening: _Opening, gain: float) -> float:
        bias = opening.rank**_RANK_BIAS if len(opening.site) == 2 else 1
        return gain / opening.cost / bias

    guesses, blind = [], []
    for opening in openings:
        if not _has_gradient(model.net, opening):
            blind.append((opening, _random_slices(model, opening, run.rng), 3))
        elif not run.is_late:
            gain, slices = _leading_slices(model, opening, residual, metric, memo)
            guesses.append((score(opening, gain), opening, slices))
            run.spent += setup + effort_per_node
            if sum(result.nbytes for result, _ in memo.results.values()) > _LARGEST_MEMO:
                memo = Memo()
    guesses.sort(key=lambda guess: -guess[0])

    found = []
    for opening, slices, sweeps in [(o, s, 1) for _, o, s in guesses[:_PAIRS_FITTED]] + blind:
        if not run.is_late:
            grown, error = _fitted(model, opening, slices, residual, sweeps)
            gain = model.error - error
            found.append(Increment(grown, opening.site, gain, score(opening, gain)))
            run.spent += len(opening.site) * (setup + (sweeps + 1) * effort_per_node)
    return sorted(found, key=lambda increment: -increment.score)


def bond_sites(run: Run, net: Network) -> list[Site]:
    """The sites of the bonds that may change."""
    return list(dict.fromkeys(tuple(net.ends[bond]) for bond in run.task.frozen.free_bonds(net)))


def all_sites(run: Run, net: Network, new_hyperedges: int = 0) -> list[Site]:
    """Every pair of nodes, every hyperedge, and a sample of the unions of two bonds that meet."""
    nodes, bonds = run.task.frozen.free_nodes(net), bond_sites(run, net)
    unions = [
        tuple(node for node in nodes if node in first or node in second)
        for first, second in itertools.combinations(bonds, 2)
        if not set(first).isdisjoint(second)
    ]
    sample = [unions[n] for n in run.rng.permutation(len(unions))[:new_hyperedges]]
    # Among many nodes, only those declared near each other are paired.
    by_gap = (zip(nodes, nodes[gap:], strict=False) for gap in range(1, len(nodes)))
    pairs = itertools.islice(itertools.chain.from_iterable(by_gap), max(_MOST_PAIRS, len(nodes)))
    return list(dict.fromkeys([*pairs, *bonds, *sample]))


def _opening(run: Run, net: Network, site: Site, room: float) -> _Opening | None:
    bonds = [bond for bond in run.task.frozen.free_bonds(net) if net.ends[bond] == list(site)]
    rank = net.extents[bonds[0]] if bonds else 1
    lengths = [size_of(net, others(net, node, bonds[:1])) for node in site]
    # Past this rank, the slices of the other ends are no longer independent.
    useful = math.prod(lengths) // max(lengths)
    if len(site) == 2:
        useful //= size_of(net, [index for index in common(net, *site) if index not in bonds[:1]])
    count = int(min(max(1, _SHARE_ADDED * rank), useful - rank, room / sum(lengths)))
    if count < 1:
        return None
    return _Opening(site, bonds[0] if bonds else None, rank, count, count * sum(lengths))


def _has_gradient(net: Network, opening: _Opening) -> bool:
    """Whether merging the site's nodes sums over nothing but its bond, and leaves a small node."""
    if len(opening.site) != 2:
        return False
    indices = {i for node in opening.site for i in others(net, node, [str(opening.bond)])}
    closed = (set(net.ends[i]) <= set(opening.site) for i in indices if not is_leg(net, i))
    return not any(closed) and size_of(net, indices) <= _LARGEST_GRADIENT


def _leading_slices(
    model: Candidate, opening: _Opening, residual: Objective, metric: Metric, memo: Memo
) -> tuple[float, dict[str, Slices]]:
    """The top singular vectors of the whitened gradient for two nodes as one, and their gain."""
    net, (first, second) = model.net, opening.site
    held = common(net, first, second)
    bond = [index for index in held if index == opening.bond]
    shared = [index for index in held if index != opening.bond]
    left, right = (metric.whitening(node, others(net, node, held)) for node in opening.site)

    merged = merge_nodes(net, first, second)
    arrays = {name: array for name, array in model.arrays.items() if name not in opening.site}
    gradient = residual.downhill(Tensor(merged, arrays), first, memo)
    matrix = unfold(merged, first, gradient, [shared, left.indices, right.indices])
    matrix = right.apply_to_gradient(left.apply_to_gradient(matrix).mT).mT
    basis = _dominant_subspace(matrix, opening.added)
    weights = matrix.mT @ basis.conj()

    # A node's whitening holds the other's present slices, whose own size must be divided out.
    scale = max(
        side.scale / (_squared_norm(model, node, far_side, shared, bond) or 1.0)
        for side, node, far_side in ((left, second, right), (right, first, left))
    )
    scale = scale or 1.0
    slices = {
        node: Slices([*shared, *side.indices], side.undo(vectors))
        for node, side, vectors in ((first, left, basis), (second, right, weights / scale))
    }
    return squared_norm(weights) / scale, slices


def _squared_norm(
    model: Candidate, node: str, side: Whitening, shared: list[str], bond: list[str]
) -> float:
    return squared_norm(side.apply(model.unfolded(node, [shared, side.indices, bond])))


def _dominant_subspace(matrices: np.ndarray, count: int) -> np.ndarray:
    """Nearly the first left singular vectors, by iterating from the largest columns."""
    if min(matrices.shape[1:]) <= 4 * count + 16:
        return carry.leading_vectors(matrices, count)
    basis = matrices[..., np.argsort(-np.linalg.norm(matrices, axis=(0, 1)))[:count]]
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(matrices @ (basis.mT.conj() @ matrices).mT.conj())[0]
    return basis


def _random_slices(
    model: Candidate, opening: _Opening, rng: np.random.Generator
) -> dict[str, Slices]:
    slices = {}
    for node in opening.site:
        array = model.arrays[node]
        draws = rng.standard_normal((array.size // opening.rank, opening.added))
        columns = draws * np.linalg.norm(array) / math.sqrt(array.size)
        rows = others(model.net, node, [str(opening.bond)])
        slices[node] = Slices(rows, columns.astype(array.dtype))
    return slices


def _fitted(
    model: Candidate, opening: _Opening, slices: dict[str, Slices], residual: Objective, sweeps: int
) -> tuple[Candidate, float]:
    """The model with these slices added, after fitting them to the residual, and its error."""
    joined, bond = (model, opening.bond) if opening.bond else carry.add_bond(model, opening.site)
    addition = carry.with_slices(joined, bond, slices)
    fit = improve(
        residual, Tensor(addition.net, addition.arrays), Schedule(sweeps, free=opening.site)
    )
    arrays, error = fit.arrays, fit.error
    old = carry.slices_of(joined, bond)
    new = carry.slices_of(replace(addition, arrays=arrays), bond)
    norms = [np.linalg.norm(new[n].columns) / (np.linalg.norm(old[n].columns) or 1) for n in old]
    both = {
        node: Slices(old[node].rows, np.hstack([old[node].columns, new[node].columns * factor]))
        for node, factor in zip(old, equalising(np.array(norms)), strict=True)
    }
    kind, rank = "an edge" if len(old) == 2 else "a hyperedge", opening.rank + opening.added
    change = f"grow {kind} to rank {rank}" if opening.bond else f"add {kind}"
    return replace(carry.with_slices(joined, bond, both), change=change), error
