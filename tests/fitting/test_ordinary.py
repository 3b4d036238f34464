"""Default fits beside the plain method, and what they say of their own errors."""

import itertools
import warnings

import numpy as np
import pytest
import sklearn.datasets
from hypothesis import given, settings
from hypothesis import strategies as st

import tnlang as tn
from benchmarks import ordinary_problems as problems
from benchmarks.datasets import gaussian_tensor, with_missing
from benchmarks.ordinary_problems import relative
from tests.fitting.test_faults import distance, peak_bytes, stop_after
from tests.oracle import oracle
from tnlang.formats import cp, dense, grid, hierarchical, ring, tt, tt_matrix, tucker

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "make",
    [
        problems.diabetes_in_raw_units,
        problems.powers_up_to_the_ninth,
        problems.wine_three_outputs,
        problems.more_features_than_samples,
        problems.product_of_sixteen_variables,
    ],
)
def test_the_plain_method_does_not_win(make, rng):
    target, net, error_of, plain_error, _ = make(rng)
    assert error_of(tn.fit(target, net)) <= 1.03 * plain_error


@settings(max_examples=8)
@given(decades=st.lists(st.integers(-12, 12), min_size=8, max_size=8), is_dense=st.booleans())
def test_predictions_do_not_depend_on_units(decades, is_dense):
    rng, units = np.random.default_rng(0), 10.0 ** np.array(decades)
    x = rng.standard_normal((60, 4, 3))
    y = x[:, 0, 0] - x[:, 1, 0] + 0.5 * rng.standard_normal(60)
    net, features = dense((4, 3)) if is_dense else cp((4, 3), 1), np.outer(units[:4], units[4:7])
    rescaled = tn.fit(tn.Samples(x * features, y * units[7]), net, restarts=0)
    predicted = tn.fit(tn.Samples(x, y), net, restarts=0).predict(x)
    assert relative(rescaled.predict(x * features) / units[7], predicted) < 1e-6


def test_one_free_node_is_solved_for_exactly(rng):
    basis, x = np.vander(np.linspace(0, 1, 12), 7), rng.standard_normal(12)
    x[3] = np.nan
    net, seen = tn.parse("leg i : 12; edge r : 7; node B(i, r); node w(r)"), ~np.isnan(x)
    model = tn.fit(x, net, fixed={"B": basis})
    np.testing.assert_allclose(model.arrays["w"], np.linalg.lstsq(basis[seen], x[seen])[0], 1e-7)


@pytest.mark.parametrize("noise", [0.5, 5])
def test_ratings_beat_the_mean_and_biases(noise, rng):
    at, values = problems.skewed_entries((400, 150), 6000, 2, noise, 100, rng)
    target, net, error_of, plain_error, _ = problems.listed(at, values, cp((400, 150), 5))
    assert error_of(tn.fit(target, net, restarts=0)) <= 1.01 * plain_error


@pytest.mark.parametrize(
    "net",
    [
        tt((2,) * 30, 2),
        ring((3,) * 9, 2),
        cp((5, 4, 6), 3),
        tucker((5, 4, 6, 3), 2),
        hierarchical((3,) * 8, 2),
        grid((3,) * 9, 2),
        tt_matrix((1, 5, 1), (4, 1, 1), 2),
        tn.parse("leg i, j : 9; edge r : 2; node A(i, r); node B(r, j); scale -3"),
    ],
)
def test_any_network_with_the_ranks_holds_a_sum_of_biases(net, rng):
    biases = [rng.standard_normal(length) * 1j for length in net.shape]
    at = rng.integers(net.shape, size=(1200, len(net.shape)))
    values = 7 + sum(bias[rows] for bias, rows in zip(biases, at.T, strict=True))
    model = tn.fit(tn.Entries(at[:1000], values[:1000], net.shape), net)
    assert relative(model.at(at[1000:]), values[1000:]) < 1e-9


def test_a_constant_is_completed_at_order_80(rng):
    at = rng.integers(10, size=(400, 80))
    model = tn.fit(tn.Entries(at[:300], np.full(300, -2.0), (10,) * 80), tt((10,) * 80, 2))
    np.testing.assert_allclose(model.at(at[300:]), -2)


@pytest.mark.parametrize("shape", [(8, 6, 5), (150, 6, 5)])
def test_an_unseen_slice_gets_the_typical_value(shape):
    x = 10 + gaussian_tensor(cp(shape, 1), 0)
    typical, x[0] = x[1:].mean(0), np.nan
    assert relative(tn.fit(x, cp(shape, 2)).to_dense()[0], typical) < 0.03


def test_repeated_entries_are_held_out_together(rng):
    at = rng.integers(12, size=(200, 3))
    entries = tn.Entries(np.tile(at, (3, 1)), np.tile(rng.standard_normal(200), 3), (12,) * 3)
    assert tn.fit(entries, cp((12,) * 3, 8), restarts=0).validation_error > 0.8


def test_repeated_samples_are_held_out_together(rng):
    x, y = rng.standard_normal((40, 60)), rng.standard_normal(40)
    model = tn.fit(tn.Samples(np.tile(x, (3, 1)), np.tile(y, 3)), dense((60,)))
    assert model.validation_error > 0.7


@pytest.mark.parametrize("share", [0.05, 0.4])
def test_whole_fibres_are_held_out_where_whole_fibres_are_missing(share, rng):
    x = rng.uniform(0.5, 1.5, (10, 14, 1)) * (1 + 0.01 * rng.standard_normal((10, 14, 12)))
    hidden = np.broadcast_to(rng.random((10, 14, 1)) < share, x.shape)
    model = tn.fit(np.where(hidden, np.nan, x), cp(x.shape, 10), restarts=0)
    assert model.validation_error > relative(model.to_dense()[hidden], x[hidden]) / 2 > 0.05


def test_a_good_completion_raises_no_doubt():
    x = gaussian_tensor(tt((8, 8, 8), 2), 0)
    with warnings.catch_warnings(action="error"):
        assert distance(tn.fit(with_missing(x, 0.5, 0), tt(x.shape, 2)), x) < 1e-9


@pytest.mark.parametrize(
    ("observed", "message"), [(0.4, "little was learnt"), (0.05, "too few to hold any out")]
)
def test_a_poor_completion_is_never_silent(observed, message, rng):
    x = with_missing(rng.standard_normal((7, 7, 7)), observed, 0)
    with pytest.warns(UserWarning, match=message):
        tn.fit(x, cp(x.shape, 3), restarts=0)


def test_overfitting_is_never_silent(rng):
    x = rng.standard_normal((150, 120))
    y = x.sum(1) + rng.standard_normal(150)
    with pytest.warns(UserWarning, match="far above"):
        tn.fit(tn.Samples(x, y), dense((120,)), ridge=0)


def test_starts_that_disagree_are_never_silent():
    def bumps(w):
        return np.sum(w**2 / 1e3 - np.cos(40 * w) + 1), w / 500 + 40 * np.sin(40 * w)

    with pytest.warns(UserWarning, match="2 starts ended in different local minima"):
        tn.fit(tn.Loss(lambda w: bumps(w - 3), (1,)), dense((1,)), init={"T": [90]}, restarts=1)


def test_the_wall_of_a_loss_is_not_called_convergence():
    best = np.array([-1, 5])

    def loss(w):
        return (np.sum((w - best) ** 2) if w.min() > 0 else np.inf), 2 * (w - best)

    with pytest.warns(UserWarning, match="edge of the loss's domain"):
        assert tn.fit(tn.Loss(loss, (2,)), dense((2,))).stop_reason == "boundary"


@pytest.mark.parametrize("observed", [0.9999, 0.7])
def test_an_array_with_few_gaps_is_swept_as_a_full_one(observed):
    net = cp((40, 30, 50), 3)
    x = gaussian_tensor(net, 0)
    gappy, models = with_missing(x, observed, 0), []
    assert peak_bytes(lambda: models.append(tn.fit(gappy, net))) < 20 * x.nbytes
    assert {step.change for step in models[0].history} == {"sweep"}
    assert max(distance(models[0], x), models[0].validation_error) < 1e-9


def test_a_large_core_is_solved_for_without_its_gram_matrix():
    net = tucker((12,) * 4, 6)
    x = gaussian_tensor(net, 0)
    assert distance(tn.fit(with_missing(x, 0.45, 0), net, tol=1e-4), x) < 1e-3


def test_a_deadline_acts_inside_a_sweep(monkeypatch):
    x, ticks, sweeps = (
        with_missing(gaussian_tensor(cp((9, 9, 9), 2), 0), 0.5, 0),
        itertools.count(),
        [],
    )
    monkeypatch.setattr("time.time", lambda: float(next(ticks)))
    model = tn.fit(x, cp(x.shape, 2), time_limit=4, progress=sweeps.append)
    assert (model.stop_reason, sweeps) == ("time_limit", [])
    assert model.error < 1.1


def test_a_loss_too_large_for_memory_is_refused():
    with pytest.raises(tn.LimitError, match="a Loss of shape"):
        tn.fit(tn.Loss(lambda w: (w.sum(), w), (2,) * 40), tt((2,) * 40, 4))


def test_features_as_fixed_nodes_need_little_memory(rng):
    net = tn.parse("""let N = 24; leg b : 200; edge s[1..N] : 2; edge r[1..N-1] : 4
        for n in 1..N { node G[n](r[n-1] if n > 1, s[n], r[n] if n < N); node P[n](b, s[n]) }""")
    x = rng.random((24, 200))
    fixed = {"P": list(np.stack([np.ones_like(x), x], -1))}
    assert peak_bytes(lambda: tn.fit(x.sum(0), net, fixed=fixed, progress=stop_after(2))) < 3e7


def test_a_train_keeps_all_its_digits():
    x = np.sqrt(np.arange(4096) / 4096 + 1e-3).reshape([2] * 12)
    model = tn.fit(x, tt(x.shape, 10))
    assert model.error == pytest.approx(distance(model, x), abs=1e-15)
    assert model.error < 1e-12


@pytest.mark.parametrize("length", [4, 20])
def test_the_error_is_true_for_a_model_whose_terms_cancel(length, rng):
    halves = rng.standard_normal((4, length, 2))
    factors = [np.hstack([u, u + 1e-8 * rng.standard_normal(u.shape)]) for u in halves]
    factors[0][:, 2:] *= -1
    target = tn.Model(cp((length,) * 4, 4), {"U": factors})
    model = tn.fit(target, tt(target.shape, 2))
    assert model.error == pytest.approx(distance(model, target.to_dense()), rel=1e-4)
    assert model.error < 0.9


def test_a_model_whose_norm_is_past_the_range_of_floats_is_fitted():
    net = cp((10,) * 640, 2)
    model = tn.fit(tn.Model(net, {"U": np.ones((640, 10, 2))}), tt(net.shape, 1))
    np.testing.assert_allclose(model.at(np.zeros((1, 640), int)), 2)


@pytest.mark.parametrize("ridge", [0, 30])
def test_a_ridge_is_that_of_ridge_regression(ridge, rng):
    x, y, weights = rng.standard_normal((50, 6)) * 3, 9 * rng.standard_normal(50), rng.random(50)
    model = tn.fit(tn.Samples(x, y), dense((6,)), ridge=ridge, weights=weights)
    best = np.linalg.solve(x.T * weights @ x + ridge * np.eye(6), x.T * weights @ y)
    np.testing.assert_allclose(model.to_dense(), best)


@pytest.mark.parametrize("tied", ["", " = U"])
def test_a_ridge_on_factors_shrinks_the_singular_values(tied, rng):
    basis = np.linalg.qr(rng.standard_normal((6, 2))).Q
    net = tn.parse(f"leg i, j : 6; edge r : 2; node U(i, r); node V(j, r){tied}")
    model = tn.fit(basis * [90, 50] @ basis.T, net, ridge=10)
    shrunk = np.subtract([90, 50], 5 if tied else 10)
    np.testing.assert_allclose(np.linalg.svd(model.to_dense())[1][:2], shrunk, rtol=1e-2)


def test_weights_scale_each_entry_and_zero_means_missing(rng):
    x, rows = rng.standard_normal((7, 5)), rng.uniform(0.1, 9, (7, 1))
    values = np.linalg.svd(np.sqrt(rows) * x, compute_uv=False)
    model = tn.fit(x, cp(x.shape, 2), weights=rows)
    assert model.error == pytest.approx(np.linalg.norm(values[2:]) / np.linalg.norm(values), 1e-3)
    assert model.validation_error is None

    seen = rng.random(x.shape) < 0.8
    models = (
        tn.fit(x, cp(x.shape, 1), weights=seen),
        tn.fit(np.where(seen, x, np.nan), cp(x.shape, 1)),
    )
    np.testing.assert_allclose(*[oracle(each.network, each.arrays) for each in models])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -np.eye(3)}, r"-1.0 at position \(0, 0\); weights cannot be negative"),
        ({"weights": np.full((3, 3), np.nan)}, "weights holds nan"),
        ({"weights": np.ones(3)}, r"shape \(3, 3\), as the data do, not \(3,\)"),
        ({"weights": np.zeros((3, 3))}, "all the weights are zero"),
        ({"weights": np.full((3, 3), 1j)}, "must be real"),
        ({"ridge": -1}, "ridge must be"),
        ({"smooth": 2}, "axis 2, but the tensor has 2 axes"),
        ({"smooth": True}, "smooth must be axes"),
    ],
)
def test_bad_weights_ridges_and_axes_are_named(options, message):
    with pytest.raises(tn.DataError, match=message):
        tn.fit(np.eye(3), cp((3, 3), 1), **options)


def test_smoothness_fills_an_image_from_few_pixels():
    y, x = np.mgrid[:40, :40] / 40
    image = np.sin(9 * x * y + 3 * y)[..., None] * [1, 0.8, 0.5] + 2
    gappy, net = with_missing(image, 0.05, 0), tucker(image.shape, [8, 8, 2])
    rough, smooth = (tn.fit(gappy, net, smooth=axes, restarts=0) for axes in (None, (0, 1)))
    assert distance(smooth, image) < min(0.06, distance(rough, image) / 2)


def test_smoothness_is_dropped_where_it_does_not_help():
    x = gaussian_tensor(cp((12, 12, 12), 2), 0)
    assert distance(tn.fit(with_missing(x, 0.3, 0), cp(x.shape, 2), smooth=0), x) < 1e-8


def test_smoothness_helps_a_regression(rng):
    weight, x = np.sin(np.arange(100) / 12), rng.standard_normal((50, 100))
    assert distance(tn.fit(tn.Samples(x, x @ weight), dense((100,)), smooth=0), weight) < 0.01


@pytest.mark.parametrize(
    ("net", "ridge"), [(dense((8, 8)), None), (dense((8, 8)), 0), (cp((8, 8), 3), None)]
)
def test_features_that_are_rare_or_never_seen_get_no_wild_weights(net, ridge):
    x, y = sklearn.datasets.load_digits(return_X_y=True)
    plain, x = x[300:] @ np.linalg.lstsq(x[:300], y[:300])[0], x.reshape(-1, 8, 8)
    model = tn.fit(tn.Samples(x[:300], y[:300]), net, ridge=ridge, restarts=0)
    assert relative(model.predict(x[300:]), y[300:]) < 1.05 * relative(plain, y[300:])


@pytest.mark.parametrize("signal", [0, 1])
def test_a_tied_completion_beats_the_mean(signal, rng):
    net, factor = (
        tn.parse("leg i, j : 30; edge r : 3; node A(i, r); node B(j, r) = A"),
        rng.normal(size=(30, 2)),
    )
    x = 3 + signal * factor @ factor.T
    noisy = with_missing(x + 0.3 * rng.standard_normal(x.shape), 0.3, 0)
    assert distance(tn.fit(noisy, net, restarts=2), x) < (0.08 if signal else 0.04)


def test_many_measurements_of_every_entry_give_their_means(rng):
    x, at = rng.standard_normal((6, 6)), rng.integers(6, size=(1500, 2))
    values = x[*at.T] + 0.05 * rng.standard_normal(1500)
    one_hot = np.eye(36)[at @ [6, 1]].reshape(-1, 6, 6)
    for data in tn.Entries(at, values, x.shape), tn.Samples(one_hot, values):
        model = tn.fit(data, dense(x.shape))
        assert distance(model, x) < 0.02 < model.validation_error < 0.1


def test_entries_of_next_to_no_weight_are_as_good_as_missing(rng):
    x = gaussian_tensor(cp((30, 30), 2), 0)
    weights = np.where(rng.random(x.shape) < 0.3, 1, 1e-9)
    model = tn.fit(
        x + 0.3 * rng.standard_normal(x.shape), cp(x.shape, 5), weights=weights, restarts=0
    )
    assert distance(model, x) < 0.35


def test_a_few_noisy_entries_are_not_fitted_worse_than_by_their_mean(rng):
    x = with_missing(5 + 0.3 * rng.standard_normal((5, 5)), 0.75, 0)
    assert distance(tn.fit(x, cp(x.shape, 1)), np.full(x.shape, 5)) < 0.03


@pytest.mark.parametrize("scale", [1e-200, 1e-80, 1e90])
def test_a_start_far_from_the_scale_of_the_data_is_brought_to_it(scale):
    net = cp((5, 6), 2)
    assert tn.fit(scale * gaussian_tensor(net, 0), net, init=tn.random_arrays(net)).error < 1e-10


def test_an_overwhelming_ridge_gives_zero(rng):
    model = tn.fit(1e-9 * rng.standard_normal((4, 4)), tucker((4, 4), 2), ridge=1e3)
    assert (model.error, model.to_dense().any()) == (pytest.approx(1), False)


@pytest.mark.parametrize("seed", range(3))
def test_collinear_features_that_explain_nothing_get_no_runaway_weights(seed):
    x = np.random.default_rng(seed).standard_normal((25, 1, 1, 3)) * np.ones((4, 5, 1))
    model = tn.fit(tn.Samples(x, np.ones(25)), tt((4, 5, 3), 1), restarts=1)
    assert abs(model.to_dense()).max() < 1e4


def test_the_luck_of_the_best_of_many_starts_is_not_reported(rng):
    x = gaussian_tensor(cp((10, 10, 10), 3), 1)
    with pytest.warns(UserWarning, match="little was learnt|far above|barely determine"):
        model = tn.fit(with_missing(x, 0.09, 0), cp(x.shape, 3), restarts=12)
    assert model.validation_error > distance(model, x) / 2


def test_a_regression_on_noise_is_no_worse_than_zero(rng):
    samples = tn.Samples(rng.standard_normal((300, 12, 12)), rng.standard_normal(300))
    assert np.linalg.norm(tn.fit(samples, cp((12, 12), 4), restarts=0).to_dense()) < 0.3
