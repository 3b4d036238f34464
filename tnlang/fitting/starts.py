"""Arrays to start a fit from."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from tnlang.errors import DataError
from tnlang.fitting.targets.base import Target
from tnlang.fitting.targets.entries import EntriesTarget
from tnlang.ir import Network
from tnlang.model.entries import places_of
from tnlang.model.normal_equations import Layout
from tnlang.model.simple_form import legs_of, scaled, simple_form
from tnlang.model.svd import leading_part
from tnlang.model.tensor import Arrays, squared_norm
from tnlang.model.unfolding import own_legs, unfolding

# Random vectors find a subspace of sparse data soon enough, unless it is this small a part.
_SPARSE_SPECTRAL_RATIO = 4
_MOST_DECADES = 40
_OVERSAMPLING, _SPARSE_ITERATIONS = 4, 12


def good_start(
    target: Target, net: Network, rng: np.random.Generator, given: Arrays, is_first: bool
) -> Arrays:
    """Promising arrays for the inputs that are not given. Later starts are more random."""
    if len(simple_form(net).sources) > len(net.inputs):
        return random_start(target, net, rng, given)
    if isinstance(target, EntriesTarget):
        return _sparse_start(target, net, rng, given)
    if target.dense is None or not is_first:
        return random_start(target, net, rng, given)
    legs = legs_of(net)
    tensor = target.dense.reshape([net.extents[leg] for leg in legs])

    def vectors(own: list[str], count: int) -> np.ndarray:
        return leading_part(unfolding(tensor, legs, own), count, rng)[0]

    return _aligned(net, _drawn(target, net, rng, given), given, vectors)


def random_start(
    target: Target,
    net: Network,
    rng: np.random.Generator,
    given: Mapping[str, np.ndarray] | None = None,
) -> Arrays:
    """Random arrays for the inputs that are not given, at a scale that suits the target."""
    given = given or {}
    arrays = _normalised(target, net, _drawn(target, net, rng, given), given)
    return arrays if target.is_squared else _suited_to_loss(target, net, arrays, given)


def _drawn(
    target: Target, net: Network, rng: np.random.Generator, given: Mapping[str, np.ndarray]
) -> Arrays:
    dtype = np.result_type(
        target.dtype, *{a.dtype for a in simple_form(net).spread(given).values()}
    )
    arrays = dict(given)
    for name, shape in net.inputs.items():
        if name not in given:
            # Each node takes its share of every index, which keeps long products near 1.
            indices = net.node_by_name[name].indices
            share = math.prod([net.extents[i] ** (1 / len(net.ends[i])) for i in indices])
            arrays[name] = np.asarray(standard_normal(rng, shape, dtype) / math.sqrt(share))
    return arrays


def _normalised(target: Target, net: Network, arrays: Arrays, given: Iterable[str]) -> Arrays:
    problem, drawn = target.problem(net), [name for name in arrays if name not in given]
    norm = problem.norm(problem.plain.spread(arrays)) if drawn else 0
    return scaled(net, arrays, drawn, 1 / norm) if 0 < norm < math.inf else arrays


def _aligned(
    net: Network, arrays: Arrays, given: Arrays, vectors: Callable[[list[str], int], np.ndarray]
) -> Arrays:
    """The arrays with the data's `vectors` as their first columns along each node's own legs."""
    plain = simple_form(net)
    spread = plain.spread(arrays)
    nodes = [name for name in plain.sources if name not in given and own_legs(plain.network, name)]
    for name in nodes:
        own = own_legs(plain.network, name)
        layout = Layout(plain.network, name, own, ())
        columns = layout.fold(spread[name])[:, 0].copy()
        basis, count = vectors(own, columns.shape[1]), columns.shape[1]
        columns[:, : basis.shape[1]] = basis * (np.linalg.norm(columns) / math.sqrt(count))
        spread[name] = layout.unfold(columns)
    return arrays | plain.collect(spread, nodes)


def _sparse_start(
    target: EntriesTarget, net: Network, rng: np.random.Generator, given: Arrays
) -> Arrays:
    values = target.values
    has_mean = bool(abs(values.sum()) > 4 * np.linalg.norm(values))

    def vectors(own: list[str], count: int) -> np.ndarray:
        length = math.prod([net.extents[leg] for leg in own])
        constant = np.full((length, int(has_mean)), length**-0.5)
        others = [leg for leg in legs_of(net) if leg not in own]
        if length < _SPARSE_SPECTRAL_RATIO * (count + 1) or count == has_mean or not others:
            return constant
        # Around a mean, structure shows in pairs of legs, which far fewer entries reveal.
        groups = [[leg] for leg in others] if has_mean else [others]
        found = sparse_leading_vectors(
            target.numbers(places_of(net, own)),
            [target.numbers(places_of(net, group)) for group in groups],
            values - has_mean * values.mean(),
            (length, count - has_mean),
            rng,
        )
        return np.hstack([constant, found])

    return _normalised(
        target, net, _aligned(net, _drawn(target, net, rng, given), given, vectors), given
    )


def _suited_to_loss(target: Target, net: Network, arrays: Arrays, given: Iterable[str]) -> Arrays:
    """The arrays where the loss is finite, at the power of ten where it is least."""
    drawn = [name for name in net.inputs if name not in given]
    if drawn and not math.isfinite(target.error(net, arrays)):
        arrays |= {name: np.asarray(abs(arrays[name]), arrays[name].dtype) for name in drawn}
    if not math.isfinite(target.error(net, arrays)):
        raise DataError(
            "the loss is not finite at the start, even with positive arrays; "
            "widen its domain, or give `fit` an init= inside it"
        )
    if not drawn:
        return arrays

    def best_at(decade: int) -> tuple[float, Arrays]:
        positive = scaled(net, arrays, drawn, 10.0**decade)
        signs = positive, positive | {drawn[0]: np.asarray(-positive[drawn[0]])}
        return min([(target.error(net, signed), signed) for signed in signs], key=lambda x: x[0])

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


def standard_normal(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    if dtype.kind == "c":
        return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / math.sqrt(2)
    return rng.standard_normal(shape)


def sparse_leading_vectors(
    rows: np.ndarray,
    columns: Sequence[np.ndarray],
    values: np.ndarray,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """An array of that shape: the leading left singular vectors of some sampled matrices.

    Each of `columns` places the values in one matrix. Only pairs of values in one column tell
    anything: a value's product with itself, and the few largest values, would drown them.
    """
    from scipy.sparse import csr_array, hstack

    cap = 2 * math.sqrt(squared_norm(values) / len(values))
    clipped = values * (cap / np.maximum(abs(values), cap)) if cap else values
    numbered = [np.unique(numbers, return_inverse=True) for numbers in columns]
    parts = [csr_array((clipped, (rows, at)), (shape[0], len(used))) for used, at in numbered]
    matrix = hstack(parts, format="csr")
    adjoint = matrix.conj().T.tocsr()
    own = len(parts) * np.bincount(rows, abs(clipped) ** 2, shape[0])[:, None]
    basis = rng.standard_normal((shape[0], shape[1] + _OVERSAMPLING))
    for _ in range(_SPARSE_ITERATIONS):
        basis = np.linalg.qr(basis).Q
        before, basis = basis, matrix @ (adjoint @ basis) - own * basis
    return before @ np.linalg.eigh(before.conj().T @ basis).eigenvectors[:, ::-1][:, : shape[1]]
