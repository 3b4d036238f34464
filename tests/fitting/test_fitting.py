"""What `fit` recovers with its defaults, and what its options do."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import tnlang as tn
from benchmarks.datasets import (
    HIDDEN_STRUCTURES,
    LOOPY_STRUCTURES,
    gaussian_tensor,
    network_of,
    with_missing,
)
from tests.fitting.test_faults import distance, stop_after
from tests.oracle import oracle
from tests.strategies import arrays_for
from tnlang.formats import cp, hierarchical, ring, tt, tt_matrix, tucker

NOISE = np.random.default_rng(0).standard_normal((5, 6, 4))
MATRIX = "dim m, n; rank R = 2  # low\nleg i : m; leg j : n; edge r : R; node U(i, r); node V(r, j)"


@pytest.mark.parametrize("observed", [1, 0.1])
@pytest.mark.parametrize("name", ["ring", "hyperloop"])
def test_loopy_targets_are_recovered(name, observed):
    net = network_of(LOOPY_STRUCTURES[name])
    x = gaussian_tensor(net, 0)
    assert distance(tn.fit(with_missing(x, observed, 0), net), x) < 1e-8


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize(
    "spec",
    [
        "leg b : 3; leg i, j : 4; edge r : 2; node A(b, i, r); node B(b, r, j)",
        "leg y[1..2], x[1..2] : 3; edge r : 2; node A((y[1], x[1]), r); node B(x[2], r, y[2])\n"
        "output (y[1..2]), (x[1..2])",
        "leg i, j : 4; edge r, t : 2; hyperedge h : 3; node A(i, t, r, t)\n"
        "node B(r, j, h); scale -3",
        "leg i, j : 5; edge p : 3; edge r : 2; node P(i, p) ~ normal(1)\n"
        "node A(p, r); node B(r, j)",
        "leg i, j, k : 4; edge a, b, c : 2; node I(a, b, c) = identity\n"
        "node A(i, a); node B(j, b); node C(k, c)",
        "leg i, j, k : 4; hyperedge r : 2; node A(i, r); node B(j, r) = A; node C(k, r) = A",
        "leg i, j : 4; edge r : 2; node A(i, r); node B(j, r) = conj(A)",
        "leg i, j : 4; node A(i) = conj(A); node B(j); node c()",
        "node c()",
    ],
)
def test_every_feature_of_the_language_can_be_fitted(spec, complex_valued):
    net = tn.parse(spec)
    x = oracle(net, arrays_for(net, 5, complex_valued))
    assert distance(tn.fit(x, net), x) < 1e-7


@pytest.mark.parametrize("net", [hierarchical((4,) * 6, 3), tucker((90, 8, 70), 3)])
def test_a_tree_starts_at_its_svd(net):
    x = gaussian_tensor(net, 0)
    x += 0.01 * x.std() * np.random.default_rng(0).standard_normal(x.shape)
    model = tn.fit(x, net, tol=0.0101)
    assert [step.change for step in model.history] == ["svd"]
    assert model.history[0].error == pytest.approx(distance(model, x))


@pytest.mark.parametrize("complex_valued", [False, True])
def test_long_legs_are_shortened_without_loss(complex_valued):
    net = ring((60, 40, 50), 2)
    x = oracle(net, arrays_for(net, 5, complex_valued))
    assert distance(tn.fit(x, net), x) < 1e-9
    x += 0.1 * x.std() * np.random.default_rng(0).standard_normal(x.shape)
    model = tn.fit(x, net)
    assert model.error < 0.1
    assert model.history[-1].error == pytest.approx(distance(model, x))


def test_excess_rank_does_not_overfit_noisy_entries():
    x = gaussian_tensor(cp((20, 20, 20), 2), 0)
    noisy = x + 0.3 * x.std() * np.random.default_rng(0).standard_normal(x.shape)
    model = tn.fit(with_missing(noisy, 0.15, 0), cp(x.shape, 10), restarts=0)
    assert distance(model, x) < 0.2
    assert 0.25 < model.validation_error < 0.4


def test_excess_rank_does_not_spoil_exact_entries():
    x = gaussian_tensor(tt((7,) * 4, 2), 0)
    assert distance(tn.fit(with_missing(x, 0.3, 0), tt(x.shape, 5)), x) < 1e-5


def test_no_spike_hides_between_the_observed_entries():
    # The best fits from these starts, even on held-out entries, are 35 times too large elsewhere.
    net = network_of(HIDDEN_STRUCTURES["cp"])
    x = gaussian_tensor(net, 4)
    assert distance(tn.fit(with_missing(x, 0.2, 4), net, seed=4, restarts=2), x) < 1


def test_very_sparse_entries_are_completed():
    net, rng = cp((150,) * 3, 2), np.random.default_rng(0)
    truth = tn.Model(net, arrays_for(net, 5))
    seen, unseen = rng.integers(0, 150, (2, 15_000, 3))
    model = tn.fit(tn.Entries(seen, truth.at(seen), net.shape), net, restarts=0)
    np.testing.assert_allclose(model.at(unseen), truth.at(unseen), atol=1e-8)


def test_complex_entries_are_completed():
    net = tt((6,) * 4, 2)
    x = oracle(net, arrays_for(net, 5, complex_valued=True))
    assert distance(tn.fit(with_missing(x, 0.3, 0), net), x) < 1e-8


def test_regression_needs_fewer_samples_than_the_weight_has_entries():
    net = cp((8, 8, 8), 2)
    weight = gaussian_tensor(net, 0)
    x = np.random.default_rng(1).standard_normal((200, 8, 8, 8))
    model = tn.fit(tn.Samples(x * 1e-40, np.tensordot(x, weight, 3)), net)
    assert distance(model, weight * 1e40) < 1e-8


@pytest.mark.parametrize("complex_valued", [False, True])
def test_many_samples_give_the_least_squares_weight(complex_valued):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((400, 6)) * np.logspace(0, 3, 6), rng.standard_normal((400, 4))
    x = x + 1j * x[::-1] if complex_valued else x
    y = 0.01 * y + x @ (NOISE[0] / np.logspace(0, 3, 6)[:, None])
    model, best = tn.fit(tn.Samples(x, y), tn.formats.dense((6, 4))), np.linalg.lstsq(x, y)[0]
    least = np.linalg.norm(x @ best - y) / np.linalg.norm(y)
    assert model.error == pytest.approx(least, rel=0.01)
    assert model.history[-1].error == pytest.approx(model.error)


def test_a_model_too_large_to_form_is_recompressed():
    source = cp((10,) * 20, 3)
    truth = tn.Model(source, arrays_for(source, 5))
    model = tn.fit(truth, tt(source.shape, 3))
    at = np.random.default_rng(0).integers(0, 10, (200, 20))
    assert model.error < 1e-6
    np.testing.assert_allclose(model.at(at), truth.at(at), atol=1e-6)


def test_a_model_is_recompressed_across_factorings():
    source = tt_matrix((2, 3, 2), (2, 2, 3), 2)
    truth = tn.Model(source, arrays_for(source, 5))
    model = tn.fit(truth, tt_matrix((4, 3), (3, 4), 3))
    assert model.error == pytest.approx(distance(model, truth.to_dense()))


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_loss_is_minimised_at_any_scale(scale):
    net = tt((4, 4, 4), 2)
    x = scale * gaussian_tensor(net, 0)
    model = tn.fit(tn.Loss(lambda w: (np.sum((w - x) ** 2), 2 * (w - x)), x.shape), net)
    assert distance(model, x) < 1e-7


def test_a_loss_may_be_negative_and_have_a_domain():
    rates = 9 * abs(gaussian_tensor(cp((4, 5), 1), 0))

    def poisson(w):
        return (np.sum(w - rates * np.log(w)) if (w > 0).all() else np.inf), 1 - rates / w

    model = tn.fit(tn.Loss(poisson, rates.shape), cp((4, 5), 1))
    assert distance(model, rates) < 1e-5
    assert model.error == pytest.approx(poisson(model.to_dense())[0])
    assert model.error < 0


def test_an_all_zero_target_has_an_absolute_error():
    model = tn.fit(np.zeros((3, 3, 3)), ring((3, 3, 3), 2))
    assert max(model.error, abs(model.to_dense()).max()) < 1e-12


def test_open_dims_come_from_the_target_and_the_text_is_kept():
    model = tn.fit(NOISE[0], tn.parse(MATRIX))
    values = np.linalg.svd(NOISE[0], compute_uv=False)
    assert model.error == pytest.approx(np.linalg.norm(values[2:]) / np.linalg.norm(values))
    assert "# low" in model.source
    assert tn.parse(model.source).shape == (6, 4)


def test_fixed_inputs_keep_their_arrays():
    basis = 1e5 * NOISE[1, :, :2]
    model = tn.fit(NOISE[0], tn.parse(MATRIX), fixed={"U": basis})
    np.testing.assert_array_equal(model.arrays["U"], basis)
    np.testing.assert_allclose(model.arrays["V"], np.linalg.lstsq(basis, NOISE[0])[0])


def test_a_fit_goes_on_from_init_and_leaves_it_alone():
    x, net = 1e6 * NOISE, cp(NOISE.shape, 3)
    first = tn.fit(x, net, restarts=0)
    before = first.to_dense()
    assert tn.fit(x, net, init=first, seed=9).history[0].error <= first.error
    np.testing.assert_array_equal(first.to_dense(), before)


def test_a_start_of_zeros_does_not_trap_the_fit():
    net = cp((3, 3), 1)
    assert tn.fit(np.ones((3, 3)), net, init={"U": np.zeros((2, 3, 1))}).error < 1e-12


def test_tol_stops_the_fit_and_a_miss_is_never_silent():
    net = cp(NOISE.shape, 3)
    model = tn.fit(NOISE, net, tol=0.8)
    assert (model.stop_reason, model.met_goal) == ("tol", True)
    assert all(step.error > 0.8 for step in model.history[:-1])
    with pytest.warns(UserWarning, match="above the tolerance 0.1"):
        model = tn.fit(NOISE, net, tol=0.1, restarts=1.0, seed=2.0)
    assert (model.stop_reason, model.met_goal) == ("tol_not_met", False)


@pytest.mark.parametrize("observed", [1, 0.8])
def test_a_time_limit_or_an_interrupt_gives_the_best_model_so_far(observed):
    x, net = with_missing(NOISE, observed, 0), cp(NOISE.shape, 3)
    assert tn.fit(x, net, time_limit=0).stop_reason == "time_limit"
    seen = []

    def progress(state):
        seen.append(state.error)
        stop_after(40)(state)

    model = tn.fit(x, net, progress=progress)
    assert (model.stop_reason, len(seen)) == ("interrupted", 40)
    if observed == 1:
        assert model.error == pytest.approx(min(seen))


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_results_do_not_depend_on_the_executor(pool):
    net = cp(NOISE.shape, 3)
    with pool(2) as executor:
        model = tn.fit(NOISE, net, executor=executor)
    np.testing.assert_equal(model.arrays, tn.fit(NOISE, net).arrays)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: tn.fit(NOISE.T, net), "transpose"),
        (lambda net: tn.fit(net, NOISE), "the network comes second"),
        (lambda net: tn.fit(None, net), "array of numbers"),
        (lambda net: tn.fit([[1, 2], [3]], net), "not an array of numbers"),
        (lambda net: tn.fit(np.zeros((0, 3)), net), "empty"),
        (lambda net: tn.fit(NOISE * np.nan, net), "no observed entry"),
        (lambda net: tn.fit(NOISE, net, tol=-1), "tol must be"),
        (lambda net: tn.fit(NOISE, net, tol=np.nan), "tol must be"),
        (lambda net: tn.fit(NOISE, net, restarts=1.5), "restarts must be"),
        (lambda net: tn.fit(NOISE, net, seed=-1), "seed must be"),
        (lambda net: tn.fit(NOISE, net, time_limit="1"), "time_limit must be"),
        (lambda net: tn.fit(NOISE, net, executor=4), "executor must be"),
        (lambda net: tn.fit(NOISE, net, progress=True), "progress must be"),
        (lambda net: tn.fit(NOISE, net, fixed=["U[1]"]), "must map node names"),
        (lambda net: tn.fit(NOISE, net, fixed={"u[1]": 1}), r"did you mean 'U\[1\]'"),
        (lambda net: tn.fit(NOISE, net, fixed={"U": 1}), "3 nodes"),
        (lambda net: tn.fit(NOISE, net, init={"U[1]": np.ones((2, 5))}), "transpose"),
        (lambda net: tn.fit(NOISE, net, fixed=tn.random_arrays(net)), "nothing to fit"),
        (lambda net: tn.fit(NOISE, cp(NOISE.shape, 10**12)), "memory"),
        (lambda net: tn.Entries([[0, 0, 4]], [1], (5, 6, 4)), r"row 0 .* is outside"),
        (lambda net: tn.Entries([[0, -1, 0]], [1], (5, 6, 4)), "count from 0"),
        (lambda net: tn.Entries([[0, 0.5, 0]], [1], (5, 6, 4)), "whole numbers"),
        (lambda net: tn.Entries(np.zeros((3, 9), int), np.ones(9), (5, 6, 4)), "transpose"),
        (lambda net: tn.Entries([[0, 0, 0]], [1, 2], (5, 6, 4)), r"values of shape \(1,\)"),
        (lambda net: tn.Samples(NOISE, np.ones(4)), "first axis of one length"),
        (lambda net: tn.fit(tn.Loss(lambda w: (w.sum(), w**0), NOISE.shape), net), "no minimum"),
        (lambda net: tn.fit(tn.Loss(np.sum, NOISE.shape), net), "must return a pair"),
        (lambda net: tn.fit(tn.Loss(lambda w: (1, w[0]), NOISE.shape), net), "has shape"),
        (lambda net: tn.fit(tn.Loss(lambda w: (np.nan, w), NOISE.shape), net), "not finite"),
    ],
)
def test_bad_targets_and_options_are_named(call, message):
    with pytest.raises(tn.Error, match=message):
        call(cp(NOISE.shape, 2))
