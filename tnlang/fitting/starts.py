"""Arrays to start a fit from."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.sparse import SparseData
from tnlang.fitting.objective import Objective
from tnlang.fitting.solvers.bayesian import standard_normal
from tnlang.ir import Network
from tnlang.model.entries import places_of
from tnlang.model.normal_equations import Layout
from tnlang.model.simple_form import legs_of, scaled, simple_form
from tnlang.model.svd import leading_part
from tnlang.model.tensor import Arrays, Tensor, squared_norm, unit_of
from tnlang.model.unfolding import own_legs, unfolding

# Random vectors find a subspace of sparse data soon enough, unless it is this small a part.
_SPARSE_SPECTRAL_RATIO = 4
_OVERSAMPLING, _SPARSE_ITERATIONS, _COMPLETE_ITERATIONS = 4, 12, 3
_ROUNDING = 1e-12
_MOST_DECADES, _DECADES_OFF = 40, 3
_SPREAD_AROUND_ONES = 0.3


def random_start(
    objective: Objective,
    net: Network,
    rng: np.random.Generator,
    given: Arrays | None = None,
    is_positive: bool = False,
) -> Tensor:
    """Random arrays for the inputs that are neither given nor fixed, as large as suits the data.

    A long product of random signs is all but orthogonal to any data; a positive one is not.
    """
    given = objective.fixed | (given or {})
    return _suited(objective, net, drawn_arrays(objective, net, rng, given, is_positive), given)


def spectral_start(
    objective: Objective, net: Network, rng: np.random.Generator, given: Arrays
) -> Tensor:
    """Arrays that begin with the data's leading singular vectors along their own legs."""
    data, given, legs = objective.data, objective.fixed | given, legs_of(net)
    is_tied = len(simple_form(net).sources) > len(net.inputs)
    if is_tied or not (data.dense is not None or isinstance(data, EntriesData | SparseData)):
        return random_start(objective, net, rng, given)
    drawn = drawn_arrays(objective, net, rng, given)
    if isinstance(data, EntriesData | SparseData):
        aligned = _aligned(
            net, drawn, given, lambda own, n: _sparse_vectors(data, net, own, n, rng)
        )
        return _suited(objective, net, aligned, given)
    assert data.dense is not None
    tensor = data.dense.reshape([net.extents[leg] for leg in legs])

    def vectors(own: list[str], count: int) -> np.ndarray:
        return leading_part(unfolding(tensor, legs, own), count, rng)[0]

    return Tensor(net, _aligned(net, drawn, given, vectors))


def near_the_data(objective: Objective, net: Network, init: Arrays) -> Arrays:
    """A caller's start, scaled to the data's size if it is far from that."""
    problem, rng = objective.data.problem(net, objective.free(net)), np.random.default_rng(0)
    drawn, given = drawn_arrays(objective, net, rng, objective.fixed), problem.in_units(init)
    sizes = {name: unit_of(given[name]) / unit_of(drawn[name]) for name in given}
    tamed = drawn | {name: np.asarray(given[name] / sizes[name]) for name in given}
    norm = problem.norm(problem.form.spread(tamed)) / problem.reference
    if objective.loss is not None or not 0 < norm < math.inf:
        return init
    uses = [problem.form.sources[node][0] for node in problem.form.occurrences(given)]
    if abs(math.log10(norm) + sum([math.log10(sizes[name]) for name in uses])) <= _DECADES_OFF:
        return init
    rescaled = problem.out_of_units(scaled(net, tamed, given, 1 / norm))
    return {name: rescaled[name] for name in init}


def drawn_arrays(
    objective: Objective,
    net: Network,
    rng: np.random.Generator,
    given: Arrays,
    is_positive: bool = False,
) -> Arrays:
    """Arrays whose product has a norm near 1 at any order; for entries, each of those has."""
    known = simple_form(net).spread(given).values()
    dtype, arrays = np.result_type(objective.data.dtype, *{a.dtype for a in known}), dict(given)
    legs, nonnegative = set(legs_of(net)), objective.nonnegative_inputs(net)
    unsummed = legs if isinstance(objective.data, EntriesData) else set()
    for name, shape in net.inputs.items():
        if name not in given:
            draws, share = standard_normal(rng, shape, dtype), 1.0
            # Each node takes its share of every index.
            for index in set(net.node_by_name[name].indices) - unsummed:
                power = 1 if is_positive and index not in legs else 0.5
                share *= net.extents[index] ** (power / len(net.ends[index]))
            draws = 1 + _SPREAD_AROUND_ONES * draws if is_positive else draws
            arrays[name] = np.asarray((abs(draws) if name in nonnegative else draws) / share)
    return arrays


def _suited(objective: Objective, net: Network, arrays: Arrays, given: Arrays) -> Tensor:
    """The drawn arrays in the features' units, and as large as the data."""
    drawn = [name for name in net.inputs if name not in given]
    if drawn:
        problem = objective.data.problem(net, drawn)
        norm = problem.norm(problem.form.spread(arrays)) / problem.reference
        arrays = scaled(net, arrays, drawn, 1 / norm) if 0 < norm < math.inf else arrays
        arrays = problem.out_of_units(arrays)
    if objective.loss is not None:
        arrays = _suited_to_loss(
            lambda each: objective.error(Tensor(net, each)), net, arrays, drawn
        )
    return Tensor(net, arrays)


def _aligned(
    net: Network, arrays: Arrays, given: Arrays, vectors: Callable[[list[str], int], np.ndarray]
) -> Arrays:
    """The arrays with the data's `vectors` as their first columns along each node's own legs."""
    form = simple_form(net)
    spread = form.spread(arrays)
    nodes = [name for name in form.sources if name not in given and own_legs(form.network, name)]
    for name in nodes:
        own = own_legs(form.network, name)
        layout = Layout(form.network, name, own, ())
        columns = layout.fold(spread[name])[:, 0].copy()
        basis, count = vectors(own, columns.shape[1]), columns.shape[1]
        columns[:, : basis.shape[1]] = basis * (np.linalg.norm(columns) / math.sqrt(count))
        spread[name] = layout.unfold(columns)
    return arrays | form.collect(spread, nodes)


def _sparse_vectors(
    data: EntriesData | SparseData,
    net: Network,
    own: list[str],
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    length = math.prod([net.extents[leg] for leg in own])
    others = [leg for leg in legs_of(net) if leg not in own]
    if isinstance(data, SparseData):
        gram = data.unfolded_gram(places_of(net, own), places_of(net, others))
        values, vectors = _leading_eigenpairs(gram, (length, count), _COMPLETE_ITERATIONS, rng)
        return vectors[:, values > _ROUNDING * values[0]]  # the others would miss every entry
    if length < _SPARSE_SPECTRAL_RATIO * (count + 1) or not others:
        return np.zeros((length, 0))
    rows, columns = (data.numbers(places_of(net, legs)) for legs in (own, others))
    return _sparse_leading_vectors(rows, columns, data.values, (length, count), rng)


def _sparse_leading_vectors(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """An array of that shape: the leading left singular vectors of a sampled matrix.

    Only pairs of values in one column tell anything: a value's product with itself, and the few
    largest values, would drown them.
    """
    from scipy.sparse import csr_array

    cap = 2 * math.sqrt(squared_norm(values) / len(values))
    clipped = values * (cap / np.maximum(abs(values), cap)) if cap else values
    used, numbers = np.unique(columns, return_inverse=True)
    matrix = csr_array((clipped, (rows, numbers)), (shape[0], len(used)))
    adjoint = matrix.conj().T.tocsr()
    own = np.bincount(rows, abs(clipped) ** 2, shape[0])[:, None]
    return _leading_eigenpairs(
        lambda basis: matrix @ (adjoint @ basis) - own * basis, shape, _SPARSE_ITERATIONS, rng
    )[1]


def _leading_eigenpairs(
    times: Callable[[np.ndarray], np.ndarray],
    shape: tuple[int, int],
    iterations: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Subspace iteration on a Hermitian matrix. The vectors make an array of that shape."""
    product = rng.standard_normal((shape[0], shape[1] + _OVERSAMPLING))
    for _ in range(iterations):
        product = times(basis := np.linalg.qr(product).Q)
    values, vectors = np.linalg.eigh(basis.conj().T @ product)
    return values[::-1][: shape[1]], basis @ vectors[:, ::-1][:, : shape[1]]


def _suited_to_loss(
    error: Callable[[Arrays], float], net: Network, arrays: Arrays, drawn: list[str]
) -> Arrays:
    """The arrays where the loss is finite, at the power of ten where it is least."""
    if drawn and not math.isfinite(error(arrays)):
        arrays |= {name: np.asarray(abs(arrays[name]), arrays[name].dtype) for name in drawn}
    if not math.isfinite(error(arrays)):
        raise DataError(
            "the loss is not finite at the start, even with positive arrays; "
            "widen its domain, or give `fit` an init= inside it"
        )
    if not drawn:
        return arrays

    def best_at(decade: int) -> tuple[float, Arrays]:
        positive = scaled(net, arrays, drawn, 10.0**decade)
        signs = positive, positive | {drawn[0]: np.asarray(-positive[drawn[0]])}
        return min([(error(signed), signed) for signed in signs], key=lambda x: x[0])

    first = best_at(0)
    for direction in (1, -1):
        best = first
        for decade in range(1, _MOST_DECADES):
            found = best_at(direction * decade)
            if found[0] > best[0] + 1e-12 * abs(best[0]):
                if best is not first:
                    return best[1]
                break
            best = found if found[0] < best[0] else best
    return first[1]
