import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine, make_circles, make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for
from tnlang.sklearn import (
    TensorizedRandomProjection,
    TensorNetworkClassifier,
    TensorNetworkRegressor,
)

TRAIN = tn.formats.tt((3, 4, 5), rank=2)


def problem(net=TRAIN, feature_axes=3, count=200, noise=0.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((count, *net.shape[:feature_axes])) + 1
    y = np.tensordot(X, oracle(net, arrays_for(net)), feature_axes) + 5
    return X, y + noise * rng.standard_normal(y.shape)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [TensorNetworkRegressor(), TensorNetworkClassifier(), TensorizedRandomProjection(5)],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_dense_weight_gives_linear_regression(fit_intercept):
    X, y = problem(tn.formats.dense((6, 2)), feature_axes=1, noise=1)
    ours = TensorNetworkRegressor(tn.formats.dense((6, 2)), fit_intercept=fit_intercept).fit(X, y)
    theirs = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    assert np.allclose(ours.coef_, theirs.coef_, atol=0.03)
    assert np.allclose(ours.intercept_, theirs.intercept_, atol=0.03)


def test_samples_may_be_tensors_or_rows():
    X, y = problem(count=90)
    regressor = TensorNetworkRegressor(TRAIN).fit(X[:70], y[:70])
    assert np.allclose(regressor.predict(X[70:]), y[70:], atol=1e-3)
    assert np.array_equal(regressor.predict(X.reshape(90, -1)), regressor.predict(X))
    with pytest.raises(tn.DataError, match=r"in fit had shape \(3, 4, 5\)"):
        regressor.predict(X.transpose(0, 3, 2, 1))


def test_a_search_finds_a_small_weight():
    X, y = problem()
    regressor = TensorNetworkRegressor(input_shape=(3, 4, 5), tol=1e-5).fit(X.reshape(200, -1), y)
    assert regressor.model_.network.num_parameters <= TRAIN.num_parameters
    assert regressor.score(X, y) > 0.9999


@pytest.mark.parametrize("features", ["polynomial", "fourier"])
def test_features_learn_interactions_in_any_units(features):
    X, y = make_friedman1(700, n_features=6, noise=0.5, random_state=0)
    X = X * np.logspace(-9, 9, 6) + 1e-9
    regressor = TensorNetworkRegressor(features=features).fit(X[:500], y[:500])
    assert regressor.score(X[500:], y[500:]) > 0.96
    assert abs(regressor.predict(X * 1e6)).max() < 100
    assert not hasattr(regressor, "coef_")


def test_a_column_of_targets_gives_the_same_model():
    X, y = make_friedman1(30, n_features=5, random_state=0)
    flat, column = (TensorNetworkRegressor(features="fourier").fit(X, t) for t in (y, y[:, None]))
    assert np.allclose(flat.predict(X)[:, None], column.predict(X))


def test_a_classifier_learns_a_curved_boundary():
    X, y = make_circles(400, noise=0.1, factor=0.4, random_state=0)
    names = np.array(["out", "in"])[y]
    classifier = TensorNetworkClassifier(features="polynomial", rank=3).fit(X[:300], names[:300])
    assert classifier.score(X[300:], names[300:]) > 0.97
    assert classifier.model_.network.inputs["G[2]"] == (3, 4, 3)


def test_a_plain_classifier_gives_logistic_regression():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 4)) + 5
    y = ((X - 5) @ rng.standard_normal((4, 3)) + [3, 0, 1] + rng.gumbel(size=(3000, 3))).argmax(1)
    ours, theirs = TensorNetworkClassifier().fit(X, y), LogisticRegression(tol=1e-8).fit(X, y)
    assert abs(ours.predict_proba(X) - theirs.predict_proba(X)).mean() < 0.01


def test_a_grid_search_picks_the_rank():
    X, y = problem(tn.formats.cp((4, 5), rank=2), feature_axes=2)
    pipeline = make_pipeline(StandardScaler(), TensorNetworkRegressor(tn.formats.cp((4, 5), 1)))
    grid = {"tensornetworkregressor__overrides": [{"R": 1}, {"R": 2}]}
    best = GridSearchCV(pipeline, grid, cv=2).fit(X.reshape(200, -1), y)
    assert best.best_estimator_[-1].model_.network.size_values["R"] == 2
    assert best.best_score_ > 0.95


def test_a_grid_search_picks_the_projection():
    X, y = problem(count=300)
    pipeline = make_pipeline(TensorizedRandomProjection(input_shape=(3, 4, 5)), Ridge(1e-6))
    grid = {"tensorizedrandomprojection__n_components": [5, 80]}
    best = GridSearchCV(pipeline, grid, cv=2).fit(X.reshape(300, -1), y)
    assert best.best_score_ > 0.99
    assert len(best.best_estimator_[0].get_feature_names_out()) == 80


def test_the_transformer_is_the_librarys_projection():
    X, _ = problem(count=4)
    projected = TensorizedRandomProjection(7, kind="cp", rank=3, random_state=2).fit_transform(X)
    assert np.allclose(projected, tn.RandomProjection((3, 4, 5), 7, kind="cp", rank=3, seed=2)(X))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (TensorNetworkRegressor(tn.formats.tt((5, 4, 3), 2)), r"features of shape \(3, 4, 5\)"),
        (TensorNetworkRegressor(features="poly"), "None, 'polynomial' or 'fourier'"),
        (TensorNetworkRegressor(TRAIN, rank=2), "rank is for when there is no network"),
        (TensorNetworkRegressor(overrides={"R": 2}), "need a network"),
        (TensorizedRandomProjection(input_shape=(8, 8)), "holds 64 numbers, but X has 60"),
    ],
)
def test_bad_parameters(estimator, message):
    with pytest.raises(tn.DataError, match=message):
        estimator.fit(*problem(count=5))


def test_few_noisy_samples_do_as_well_as_a_linear_model():
    X, y = load_diabetes(return_X_y=True)
    train, test, known, wanted = train_test_split(X, y, random_state=12)
    ours = TensorNetworkRegressor(features="polynomial").fit(train, known)
    assert (
        ours.score(test, wanted) > LinearRegression().fit(train, known).score(test, wanted) - 0.03
    )


@pytest.mark.parametrize("features", [None, "polynomial"])
def test_few_labels_in_raw_units_do_as_well_as_logistic_regression(features):
    train, test, known, wanted = train_test_split(*load_wine(return_X_y=True), random_state=0)
    theirs = make_pipeline(StandardScaler(), LogisticRegression())
    losses = [
        log_loss(wanted, model.fit(train, known).predict_proba(test))
        for model in (TensorNetworkClassifier(features=features), theirs)
    ]
    assert losses[0] < losses[1] + 0.03
