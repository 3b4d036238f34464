import numpy as np
import pytest

import tnlang as tn
from tests.strategies import arrays_for
from tnlang.sketching import least_squares, randomized_svd


def model_of(net, seed=0, complex_valued=False):
    return tn.Model(net, arrays_for(net, seed, complex_valued))


@pytest.mark.parametrize("options", [{}, {"k": 200, "rank": 10}])
def test_least_squares_is_within_5_percent_of_the_best_residual(options):
    shape = (3,) * 7
    columns = [model_of(tn.formats.tt(shape, 3), seed) for seed in range(10)]
    target = model_of(tn.formats.cp(shape, 4), 99)
    A, b = np.array([column.to_dense().ravel() for column in columns]).T, target.to_dense().ravel()
    best = np.linalg.norm(A @ np.linalg.lstsq(A, b)[0] - b)
    solutions = [least_squares(columns, target, seed=seed, **options) for seed in range(5)]
    assert 1 < np.median([np.linalg.norm(A @ c - b) for c in solutions]) / best < 1.05


def test_least_squares_solves_a_consistent_system_whatever_the_columns_lengths():
    columns = arrays_for(tn.formats.dense((3, 4, 5)), complex_valued=True)["T"]
    columns *= np.array([1e-20, 1, 1e20])[:, None, None]
    wanted = np.array([2e20, 1j, -3e-20])
    solution = least_squares(columns, np.tensordot(wanted, columns, 1))
    assert np.allclose(solution, wanted, atol=0)


@pytest.mark.parametrize("is_complex", [False, True])
def test_randomized_svd_is_within_2_percent_of_the_best_error(is_complex):
    model = model_of(tn.formats.tt_matrix((3,) * 4, (4, 3, 4, 3), 3), complex_valued=is_complex)
    A = model.to_dense()
    best = np.linalg.norm(np.linalg.svd(A, compute_uv=False)[10:])
    errors = []
    for seed in range(3):
        U, s, Vh = randomized_svd(model, 10, seed=seed)
        assert np.allclose(U.conj().T @ U, np.eye(10))
        assert np.allclose(Vh @ Vh.conj().T, np.eye(10))
        errors.append(np.linalg.norm(A - U * s @ Vh))
    assert 1 < np.median(errors) / best < 1.02


def test_randomized_svd_recovers_an_unfolding_of_low_rank():
    model = model_of(tn.formats.tt((4,) * 5, 3))
    U, s, Vh = randomized_svd(model, 3, row_axes=2, power_iterations=0)
    assert np.allclose(U * s @ Vh, model.to_dense().reshape(16, 64))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: least_squares(np.ones((2, 3)), np.ones(4)), r"target's shape \(4,\)"),
        (lambda: least_squares([], np.ones(4)), "one or more tensors"),
        (lambda: least_squares(np.ones((5, 9)), np.ones(9), k=4), "k must be .* at least 5"),
        (lambda: least_squares(np.full((2, 3), np.inf), np.ones(3)), "columns must be finite"),
        (lambda: randomized_svd(np.ones((3, 4)), 4), "has 3 components"),
        (lambda: randomized_svd(np.ones(3), 1), "leaves no columns"),
        (lambda: randomized_svd(np.full((3, 4), np.nan), 1), "matrix must be finite"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(tn.DataError, match=message):
        call()
