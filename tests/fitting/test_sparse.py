import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.fitting.data.array import ArrayData
from tnlang.fitting.data.entries import EntriesData
from tnlang.fitting.data.sparse import SparseData
from tnlang.model.tensor import Tensor

HUGE = (3000, 2000, 1000)


def entries_of(x, shape=None):
    return tn.Entries(np.argwhere(x), x[x != 0], shape or x.shape, unlisted="zero")


def planted(order=3, rank=3, dtype=float):
    """A corner whose CP rank is known."""
    rng, shape = np.random.default_rng(0), (9, 8, 7)[:order]
    factors = [rng.standard_normal((n, rank)) * (rng.random((n, rank)) < 0.6) for n in shape]
    factors[0] = factors[0] * (1 if dtype is float else np.exp(1j * np.arange(9))[:, None])
    return tn.Model(tn.formats.cp(shape, rank), {"U": factors}).to_dense()


@settings(max_examples=30)
@given(networks(), st.booleans())
def test_any_network_meets_sparse_data_as_it_meets_the_array(net, is_complex):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(net.shape) * (rng.random(net.shape) < 0.5) * (1 + 2j * is_complex)
    x = np.asarray(x if is_complex else x.real)
    x.flat[0] = 1
    sparse = SparseData(EntriesData(np.argwhere(x).T, x[x != 0], x.shape))
    tensor = Tensor(net, arrays_for(net, complex_valued=is_complex))
    value = oracle(net, tensor.arrays)
    for data, array in (sparse, x), (sparse.residual(tensor), np.asarray(x - value)):
        assert data.error(tensor) == pytest.approx(np.linalg.norm(array - value), abs=1e-6)
        problem, expected = data.problem(net), ArrayData(array).problem(net)
        arrays = problem.form.spread(tensor.arrays)
        for name in problem.form.sources:
            np.testing.assert_allclose(
                problem.rhs(arrays, name, None), expected.rhs(arrays, name, None), atol=1e-8
            )


def test_the_gram_matrix_of_an_unfolding():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((5, 4, 6, 2)) @ [1, 1j] * (rng.random((5, 4, 6)) < 0.3)
    data = SparseData(EntriesData(np.argwhere(x).T, x[x != 0], x.shape))
    matrix = x.transpose(1, 0, 2).reshape(4, 30)
    times = data.unfolded_gram(((1, 1, 4),), ((0, 1, 5), (2, 1, 6)))
    np.testing.assert_allclose(times(np.eye(4)), matrix @ matrix.conj().T)


@pytest.mark.parametrize(
    ("format", "dtype"), [("cp", float), ("cp", complex), ("tt", float), ("tucker", float)]
)
def test_a_tensor_too_large_to_form_is_recovered(format, dtype):
    x = planted(dtype=dtype)
    model = tn.fit(entries_of(x, HUGE), getattr(tn.formats, format)(HUGE, 3), tol=1e-6)
    assert model.error <= 1e-6
    np.testing.assert_allclose(model.at(list(np.ndindex(x.shape))), x.ravel(), atol=1e-4)
    assert abs(model.at([[2999, 1, 1], [1, 1999, 999]])).max() < 1e-4


@pytest.mark.parametrize("kind", [scipy.sparse.coo_array, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("shape", [(9, 8), HUGE[:2]])
def test_a_scipy_matrix_gets_the_error_of_its_svd(kind, shape):
    x = planted(order=2)
    rows, columns = np.tile(np.argwhere(x).T, 2)  # SciPy adds repeated entries
    matrix = kind((x[rows, columns] / 2, (rows, columns)), shape)
    values = np.linalg.svd(x, compute_uv=False)
    model = tn.fit(matrix, tn.formats.tt(shape, 2))
    assert model.error == pytest.approx(values[2] / np.linalg.norm(values), rel=1e-4)
    assert model.at(np.argwhere(x)) @ x[x != 0] == pytest.approx(values[:2] @ values[:2], rel=1e-4)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("rank", [4, 9, 20])
def test_repeated_singular_values_are_all_found(dtype, rank):
    x = np.kron(np.eye(5), planted(order=2, dtype=dtype))
    values = np.linalg.svd(x, compute_uv=False)
    model = tn.fit(entries_of(x, HUGE[:2]), tn.formats.cp(HUGE[:2], rank))
    best = np.linalg.norm(values[rank:]) / np.linalg.norm(values)
    corner = model.at(list(np.ndindex(x.shape))).reshape(x.shape)
    assert np.linalg.norm(corner - x) / np.linalg.norm(x) == pytest.approx(best, abs=1e-6)
    assert model.error == pytest.approx(best, abs=1e-6)


def test_a_search_takes_a_sparse_tensor():
    shape = (200, 100, 50)
    spec = tn.formats.cp(shape, 1)
    model = tn.search(entries_of(planted(), shape), spec, method="ranks", tol=1e-5)
    assert (model.met_goal, model.network.num_parameters) == (True, 3 * sum(shape))


def test_no_entry_at_all_is_the_zero_tensor():
    for shape in HUGE, HUGE[:2]:
        model = tn.fit(entries_of(np.zeros([1] * len(shape)), shape), tn.formats.cp(shape, 2))
        assert model.error < 1e-7


def test_weights_are_those_of_the_listed_entries_and_nan_is_missing():
    x = np.outer([1.0, 2, 0, 3, 1], [1, 0, 2, 2, 1])
    for wrong, weights in (np.nan, None), (99, np.arange(16) > 0):
        spoilt = x.copy()
        spoilt[0, 0] = wrong
        model = tn.fit(entries_of(spoilt), tn.formats.cp(x.shape, 1), weights=weights, ridge=0)
        np.testing.assert_allclose(model.to_dense(), x, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"), [({"weights": [2]}, "with weights"), ({"smooth": 0}, "smooth")]
)
def test_options_that_need_the_array_are_refused_by_name(options, message):
    shape = (10**4,) * 4
    with pytest.raises(tn.Error, match=message):
        tn.fit(entries_of(np.ones((1,) * 4), shape), tn.formats.cp(shape, 1), **options)


def test_a_loop_of_many_nodes():
    x = np.zeros((3,) * 6)
    x[0, 1, 2, 0, 1, 2], x[2, 2, 1, 1, 0, 0] = 2, 1
    assert tn.fit(entries_of(x), tn.formats.ring(x.shape, 2)).error < 1e-6


def test_bad_lists():
    with pytest.raises(tn.DataError, match=r"position \(0, 1\), counting from 0, is listed 2"):
        tn.Entries([[0, 1], [1, 1], [0, 1]], [1, 2, 3], (2, 2), unlisted="zero")
    with pytest.raises(tn.DataError, match="'missing' or 'zero', not 0"):
        tn.Entries([[0]], [1], (2,), unlisted=0)
