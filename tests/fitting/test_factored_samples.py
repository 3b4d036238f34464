"""Samples given as a model."""

import numpy as np
import pytest

import tnlang as tn
from tests.strategies import arrays_for
from tnlang.fitting.intake import objective_for
from tnlang.formats import cp, dense, ring, tt, tt_matrix, tucker

RNG = np.random.default_rng(0)


def model_of(net, seed=0):
    return tn.Model(net, arrays_for(net, seed))


def with_constants(count, order):
    x = np.random.default_rng(1).uniform(-1, 1, (order, count))
    return x, tn.product_features(np.stack([np.ones_like(x), x], -1))


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("net", [ring((4, 6, 2), 2), tt_matrix((2, 2), (3, 2), 2)])
@pytest.mark.parametrize(
    "X",
    [
        tn.product_features([RNG.random((12, 4)), RNG.random((12, 6))]),
        model_of(ring((12, 4, 6), 2)),
        model_of(tt_matrix((3, 4), (4, 6), 2)).reshape(12, 4, 6),
    ],
)
def test_errors_are_those_of_the_formed_samples(X, net, loss):
    y, weights = RNG.standard_normal((12, *net.shape[2:])), np.arange(12.0)
    errors = []
    for inputs in X, X.to_dense():
        objective = objective_for(tn.Samples(inputs, y), weights=weights, loss=loss)
        errors.append(objective.error(model_of(net) / float(objective.data.unit)))
    assert errors[0] == pytest.approx(errors[1])


@pytest.mark.parametrize("has_constants", [True, False])
@pytest.mark.parametrize("net", [tt((2,) * 5, 2), cp((2,) * 5, 2), tucker((2,) * 3, 2)])
def test_a_hidden_weight_is_recovered(net, has_constants):
    order, weight = len(net.shape), model_of(net, 3)
    gaussian = tn.product_features(np.random.default_rng(0).standard_normal((order, 400, 2)))
    X = with_constants(400, order)[1] if has_constants else gaussian
    model = tn.fit(tn.Samples(X, weight.predict(X)), net, tol=1e-5)
    assert (model - weight).norm() < 1e-3 * weight.norm()


def test_a_weight_of_high_order_is_learnt():
    x, X = with_constants(1500, 40)
    y = x[3] - x[30] + x[10] * x[11]
    model = tn.fit(tn.Samples(X[:1200], y[:1200]), tt((2,) * 40, 3), restarts=0, tol=0.15)
    assert np.linalg.norm(model.predict(X[1200:]) - y[1200:]) < 0.25 * np.linalg.norm(y[1200:])


def test_many_samples_go_in_minibatches():
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((25_000, 30)), rng.standard_normal(30) / 2
    y = x @ weight + rng.logistic(size=len(x)) > 0
    model = tn.fit(tn.Samples(x, y), dense((30,)), loss="logistic", restarts=0)
    assert model.history[0].change == "pass"
    assert np.linalg.norm(model.to_dense() - weight) < 0.06 * np.linalg.norm(weight)


def test_a_search_chooses_the_rank():
    weight, (_, X) = model_of(cp((2,) * 4, 2), 3), with_constants(2000, 4)
    model = tn.search(tn.Samples(X, weight.predict(X)), cp((2,) * 4, 1), tol=1e-3)
    assert model.network.size_values["R"] == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_time_limit_or_an_interrupt_gives_a_model():
    def interrupt(_):
        raise KeyboardInterrupt

    x, X = with_constants(200, 30)
    samples, net = tn.Samples(X, x[0]), tt((2,) * 30, 2)
    assert tn.fit(samples, net, time_limit=0).stop_reason == "time_limit"
    assert tn.fit(samples, net, progress=interrupt).stop_reason == "interrupted"


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([], "a list of arrays"),
        ([np.ones((3, 2)), np.ones((4, 2))], r"features\[1\] has shape \(4, 2\)"),
        (np.ones((3, 2)), r"features\[0\] has shape \(2,\)"),
        ([[[1, np.nan]]], r"features\[0\] holds nan at position \(0, 1\)"),
    ],
)
def test_bad_features(features, message):
    with pytest.raises(tn.DataError, match=message):
        tn.product_features(features)


@pytest.mark.parametrize("phase", [1, 1j])
@pytest.mark.parametrize("net", [tt((2,) * 6, 2), ring((2,) * 6, 3), cp((2,) * 6, 6)])
def test_one_term_for_each_feature_is_the_plain_answer(net, phase):
    x, X = with_constants(40, 6)
    y = 1000 + phase * np.arange(6) @ x
    model = tn.fit(tn.Samples(X[:30], y[:30]), net, weights=np.arange(1, 31), restarts=0)
    assert model.history[-1].change == "one term for each feature"
    np.testing.assert_allclose(model.predict(X[30:]), y[30:], rtol=1e-10)
