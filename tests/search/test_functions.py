"""Searching for the network of a Function."""

import numpy as np
import pytest

import tnlang as tn

PEAK = np.array([5, 20, 11, 27, 3, 14])


def reciprocal(i):
    return 1 / (1 + i.sum(axis=1) / 9)


def chain(i):
    return np.exp(-(np.diff(i) ** 2).sum(axis=1) / 98)


def true_error(model, f, count=3000):
    positions = np.random.default_rng(99).integers(model.shape, size=(count, len(model.shape)))
    values = f(positions)
    unit = abs(values).max()
    return np.linalg.norm((model.at(positions) - values) / unit) / np.linalg.norm(values / unit)


@pytest.mark.parametrize("tol", [1e-4, 1e-12])
@pytest.mark.parametrize(
    ("f", "shape"),
    [
        (lambda i: 1e290 * reciprocal(i), (10,) * 7),
        (lambda i: 1e-290 * chain(i) / (1 + 1j * i[:, 0]), (5, 1, 7, 2, 6, 3)),
        (lambda i: np.cos(300 * (i[:, 0] / 2**30) ** 2), (2**30,)),
        (lambda i: np.sin(i[:, 0] / 3000 + i[:, 1] / 500), (10007, 360)),
    ],
    ids=["large", "small and complex", "long", "padded"],
)
def test_the_tolerance_is_met_and_the_error_is_true(f, shape, tol):
    model = tn.search(tn.Function(f, shape), tol=tol)
    assert (model.shape, model.stop_reason) == (shape, "tol")
    assert true_error(model, f) < 3 * max(model.error, 1e-14) <= 3 * tol
    assert tn.parse(model.source).inputs == model.network.inputs


@pytest.mark.parametrize("shape", [(1,), (7,), (2, 2), (1, 5, 1, 1, 3)])
def test_small_tensors(shape):
    model = tn.search(tn.Function(reciprocal, shape), tol=1e-10)
    assert model.to_dense() == pytest.approx(1 / (1 + np.indices(shape).sum(axis=0) / 9))


def test_shuffled_variables_cost_little_more():
    order = np.random.default_rng(0).permutation(10)
    functions = [tn.Function(f, (8,) * 10) for f in (chain, lambda i: chain(i[:, order]))]
    plain, shuffled = [tn.search(function, tol=1e-6) for function in functions]
    assert shuffled.parameters <= 1.1 * plain.parameters < 2000
    assert functions[1].calls < 2 * functions[0].calls < 15_000


def test_a_branching_tree_is_found():
    children = np.arange(1, 15)

    def f(i):
        return np.prod(1 + (i[:, children] == i[:, (children - 1) // 2]), axis=1)

    model = tn.search(tn.Function(f, (3,) * 15), tol=1e-10)
    bonds = [index.name for index in model.network.indices if index.kind == "edge"]
    assert max(model.network.extents[bond] for bond in bonds) == 3
    assert true_error(model, f) < 1e-10


def test_digits_of_like_weight_are_put_together_where_that_pays():
    function = tn.Function(lambda i: 1 / (1 + ((i[:, 0] - i[:, 1]) / 30) ** 2), (4096, 4096))
    assert tn.search(function, tol=1e-6).parameters < 3000


def test_factor_legs_can_be_turned_off():
    model = tn.search(tn.Function(reciprocal, (256, 101)), tol=1e-6, factor_legs=False)
    assert list(map(len, model.network.output)) == [1, 1]


def test_a_budget_is_kept_and_used():
    model = tn.search(tn.Function(reciprocal, (10,) * 8), budget=700)
    assert model.stop_reason == "budget"
    assert 500 < model.parameters <= 700
    assert true_error(model, reciprocal) < 1e-4


@pytest.mark.parametrize("tol", [1e-4, 1e-10])
def test_a_spec_is_rewritten(tol):
    spec = """# mine
        rank R = 1
        leg a, b, c, d : 32
        edge x, y, z : R
        node A(a, x); node B(x, b, y); node C(y, c, z); node D(z, d)"""
    model = tn.search(tn.Function(reciprocal, (32,) * 4), tn.parse(spec), tol=tol, method="ranks")
    assert "# mine" in model.source
    assert list(model.arrays) == ["A", "B", "C", "D"]
    assert true_error(model, reciprocal) < 3 * model.error <= 3 * tol


def test_zeros_get_a_warning_and_positions_mend_it():
    def f(i):
        return 3.0 * (i == PEAK).all(axis=1)

    with pytest.warns(UserWarning, match="entries that were seen are zero"):
        tn.search(tn.Function(f, (32,) * 6), tol=1e-6)
    model = tn.search(tn.Function(f, (32,) * 6, positions=[PEAK]), tol=1e-6)
    assert (model[*PEAK], model.sum()) == pytest.approx((3, 3))


@pytest.mark.parametrize("background", [0, 1])
def test_a_narrow_peak_is_found_by_its_tails(background):
    def f(i):
        return background + 1e4 * np.exp(-((i - PEAK) ** 2).sum(axis=1) / 8)

    assert tn.search(tn.Function(f, (32,) * 6), tol=1e-6)[*PEAK] == pytest.approx(1e4 + background)


def test_a_kink_that_few_entries_reach_is_found():
    def f(i):
        return 1 + np.maximum(np.where([0, 1, 1, 0, 1, 0], i, 9 - i).sum(axis=1) - 42, 0)

    assert true_error(tn.search(tn.Function(f, (10,) * 6), tol=1e-8), f, 50_000) < 3e-8


@pytest.mark.parametrize("offset", [0, 37])
def test_a_band_of_a_sparse_matrix_is_followed(offset):
    model = tn.search(tn.Function(lambda i: i[:, 0] == i[:, 1] + offset, (256, 256)), tol=1e-6)
    assert model.to_dense() == pytest.approx(np.eye(256, k=-offset), abs=1e-9)


@pytest.mark.parametrize("g", [np.reciprocal, np.log])
def test_entries_next_to_a_singularity_are_right(g):
    dense = g(1.0 + np.indices((6,) * 6).sum(axis=0))
    for seed in range(4):
        model = tn.search(tn.Function(lambda i: dense[*i.T], dense.shape), tol=1e-10, seed=seed)
        assert np.linalg.norm(model.to_dense() - dense) < 3e-10 * np.linalg.norm(dense)


def test_a_known_entry_that_is_missed_gets_a_warning():
    def f(i):
        return 1 + 5 * (i == i[:, :1]).all(axis=1)

    with pytest.warns(UserWarning, match=r"far off at position \((\d+)(, \1){5}\)"):
        tn.search(tn.Function(f, (32,) * 6, max_calls=1200), tol=0.1)


def test_noise_ends_the_search_with_a_true_error():
    rng = np.random.default_rng(0)
    function = tn.Function(lambda i: reciprocal(i) + 1e-5 * rng.normal(size=len(i)), (10,) * 8)
    with pytest.warns(UserWarning, match="above the tolerance"):
        model = tn.search(function, tol=1e-10)
    assert 1e-5 < true_error(model, reciprocal) < 3 * model.error < 1e-2
    assert function.calls < 200_000
