"""Losses other than the squared one, and nonnegative arrays."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar, nnls
from scipy.special import expit, huber, kl_div, log_softmax
from sklearn.linear_model import LogisticRegression

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.fitting.data.sparse import SparseData
from tnlang.fitting.intake import objective_for
from tnlang.fitting.priors import Ridge
from tnlang.fitting.risks import risk_of
from tnlang.fitting.solvers.landscape import Landscape
from tnlang.formats import cp, dense, ring, tt, tucker
from tnlang.model.tensor import Tensor

few = settings(max_examples=settings().max_examples // 8)


def quartic(predicted, observed):
    return (predicted - observed) ** 4, 4 * (predicted - observed) ** 3


def mean_loss(loss, predicted, observed, weights):
    """Written from the manual, with SciPy's functions."""
    if loss == "huber":

        def at(power):
            each = huber(1.345, (predicted - observed) / np.exp(power)) + 0.7101645 / 2
            return np.average(np.exp(power) * each, weights=weights)

        return minimize_scalar(at, bounds=(-40, 40), options={"xatol": 1e-10}).fun
    if loss == "softmax":
        each = -observed * log_softmax(predicted, -1) * observed.shape[-1]
    elif loss == "logistic":
        each = np.logaddexp(0, predicted) - observed * predicted
    else:
        each = kl_div(observed, predicted) if loss == "poisson" else loss(predicted, observed)[0]
    return np.average(each, weights=weights)


def observations(loss, shape, rng):
    if loss == "softmax":
        return np.eye(shape[-1])[rng.integers(shape[-1], size=shape[:-1])]
    if loss == "poisson":
        return rng.poisson(2, shape) * 1.0
    return rng.integers(2, size=shape) * 1.0 if loss == "logistic" else rng.standard_normal(shape)


def positive_tensor(net, rng):
    return oracle(net, {name: rng.random(shape) ** 3 for name, shape in net.inputs.items()})


def distance(model, truth):
    return np.linalg.norm(model.to_dense() - truth) / np.linalg.norm(truth)


def is_nonnegative(model):
    return all(array.min() >= 0 for array in model.arrays.values())


def is_real(net):
    return not np.iscomplexobj(oracle(net, arrays_for(net)))


@pytest.mark.parametrize("loss", ["huber", "poisson", "logistic", "softmax", quartic])
@few
@given(networks(), st.sampled_from(["array", "entries", "samples"]), st.booleans())
def test_values_and_gradients_are_right(loss, net, kind, is_weighted):
    assume(net.inputs and len(net.shape) > 1 and net.shape[-1] > 1 and is_real(net))
    rng, is_squared = np.random.default_rng(0), loss == "poisson" or is_weighted
    inputs = {name: abs(array) + 0.1 for name, array in arrays_for(net).items()}
    predicted = oracle(net, inputs)
    assume(loss != "poisson" or predicted.min() > 1e-3)
    x = rng.random((9, net.shape[0]))
    predicted = np.tensordot(x, predicted, 1) if kind == "samples" else predicted
    target = observed = observations(loss, predicted.shape, rng)
    weights = given_weights = 0.1 + rng.random(observed.shape) if is_weighted else None
    if kind == "entries":
        indices = rng.permutation(np.argwhere(np.ones(net.shape)))
        target = tn.Entries(indices, observed[*indices.T], net.shape)
        given_weights = weights[*indices.T] if is_weighted else None
    target = tn.Samples(x, observed) if kind == "samples" else target
    objective = objective_for(target, loss=loss, weights=given_weights)
    expected = mean_loss(loss, predicted, observed, weights)
    assert objective.error(Tensor(net, inputs)) == pytest.approx(expected, rel=1e-6, abs=1e-9)
    check_gradient(objective, net, inputs, is_squared)


def check_gradient(objective, net, inputs, is_squared):
    problem = objective.data.problem(net)
    risk, nodes = risk_of(objective.loss, objective.data, problem), list(problem.form.sources)
    arrays = problem.form.spread(inputs)
    ridge = Ridge(1e-3, means=dict.fromkeys(nodes, 0.5) if is_squared else None)
    flat = Landscape(risk, arrays, nodes, ridge, nodes * is_squared)
    step = 1e-6 * np.random.default_rng(3).standard_normal(len(flat.start))
    value, gradient = flat(flat.start)
    difference = (flat(flat.start + step)[0] - flat(flat.start - step)[0]) / 2
    assert gradient @ step == pytest.approx(difference, rel=1e-4, abs=1e-12 * value)


@pytest.mark.parametrize("make", [cp, ring, tucker])
def test_sparse_counts_have_the_loss_of_the_dense_ones(make):
    net, counts = make((30, 20, 25), 2), np.random.default_rng(0).poisson(0.03, (30, 20, 25))
    listed = tn.Entries(np.argwhere(counts), counts[counts > 0], counts.shape, unlisted="zero")
    objective = objective_for(listed, loss="poisson")
    assert isinstance(objective.data, SparseData)
    inputs = {name: abs(array) / 3 for name, array in arrays_for(net).items()}
    expected = kl_div(counts, oracle(net, inputs)).mean()
    assert objective.error(Tensor(net, inputs)) == pytest.approx(expected)
    check_gradient(objective, net, inputs, is_squared=True)


@pytest.mark.parametrize("many_nonzeros", [1000, 10**6])
def test_counts_in_a_tensor_too_large_to_form(many_nonzeros, monkeypatch):
    monkeypatch.setattr("tnlang.fitting.loss_stages._MANY_NONZEROS", many_nonzeros)
    shape, rng = (3000,) * 4, np.random.default_rng(0)
    indices = np.unique(
        rng.integers(8, size=(3000, 4)) + rng.integers(2, size=(3000, 1)) * 99, axis=0
    )
    counts = tn.Entries(indices, np.ones(len(indices)), shape, unlisted="zero")
    model = tn.fit(counts, cp(shape, 2), loss="poisson", restarts=1)
    assert model.sum() == pytest.approx(len(indices), rel=1e-3)
    assert model.at(indices).mean() == pytest.approx(len(indices) / 2 / 8**4, rel=0.05)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("loss", ["squared", "huber", "logistic"])
@few
@given(networks(), st.booleans(), st.booleans())
def test_nonnegative_arrays_stay_so(loss, net, has_gaps, is_only_one):
    assume(net.inputs and is_real(net))
    rng = np.random.default_rng(0)
    data = np.array(observations(loss, net.shape, rng))
    data.reshape(-1)[1::3] *= np.nan if has_gaps else 1
    names = list(net.inputs)[: 1 if is_only_one else None]
    model = tn.fit(data, net, loss=loss, nonnegative=names, restarts=0, time_limit=0.03)
    assert all(model.arrays[name].min() >= 0 for name in names)
    assert np.isfinite(model.error)


@pytest.mark.parametrize("net", [cp((9, 8, 7), 4), tucker((12,) * 3, 4), ring((6, 5, 6, 5), 2)])
def test_nonnegative_structures_are_recovered(net):
    truth = positive_tensor(net, np.random.default_rng(0))
    model = tn.fit(truth, net, nonnegative=True, tol=1e-3)
    assert is_nonnegative(model)
    assert model.error == pytest.approx(distance(model, truth))
    assert model.stop_reason == "tol"


def test_one_nonnegative_node_is_nonnegative_least_squares():
    rng = np.random.default_rng(0)
    x, y = (rng.random((60, 12)) + 1) * np.logspace(-2, 2, 12), rng.standard_normal(60) + 3
    model = tn.fit(tn.Samples(x, y), dense((12,)), nonnegative=True, ridge=0)
    assert np.allclose(model.predict(x), x @ nnls(x, y)[0], atol=1e-3)


def test_only_the_named_inputs_are_nonnegative():
    rng = np.random.default_rng(0)
    truth = rng.random((9, 2)) @ rng.standard_normal((2, 8))
    model = tn.fit(truth, cp((9, 8), 2), nonnegative="U[1]", tol=1e-5)
    assert model.arrays["U[1]"].min() >= 0 > model.arrays["U[2]"].min()
    assert model.met_goal


@pytest.mark.parametrize(("make", "seen", "most"), [(cp, 1, 0.08), (ring, 1, 0.12), (cp, 0.3, 0.2)])
def test_poisson_finds_the_rates(make, seen, most):
    net, rng = make((15, 14, 16), 2), np.random.default_rng(0)
    rates = positive_tensor(net, rng)
    rates *= 3 / rates.mean()
    counts = np.where(rng.random(net.shape) < seen, rng.poisson(rates), np.nan)
    model = tn.fit(counts, net, loss="poisson", restarts=0)
    assert is_nonnegative(model)
    assert distance(model, rates) < most
    assert model.error == pytest.approx(np.nanmean(kl_div(counts, model.to_dense())))


@pytest.mark.parametrize(("unit", "size"), [(1, 20), (1e-200, 20), (1e200, 1e4)])
def test_huber_ignores_gross_outliers(unit, size):
    net, rng = ring((7, 6, 7, 6), 2), np.random.default_rng(0)
    truth = oracle(net, arrays_for(net, 5))
    errors = size * truth.std() * rng.standard_normal(net.shape) * (rng.random(net.shape) < 0.03)
    model = tn.fit((truth + errors) * unit, net, loss="huber")
    assert distance(model / unit, truth) < 0.01


def test_a_ridge_gives_logistic_regression():
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((200, 5)), rng.random(200)
    y = rng.random(200) < expit(x @ rng.standard_normal(5))
    model = tn.fit(tn.Samples(x, y), dense((5,)), loss="logistic", ridge=2, weights=weights)
    theirs = LogisticRegression(C=1 / 4, fit_intercept=False, tol=1e-9).fit(x, y, weights)
    assert np.allclose(model.to_dense(), theirs.coef_[0], atol=1e-3)


def test_held_out_labels_keep_a_classifier_from_overfitting():
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((2200, 6, 5)), rng.standard_normal((6, 5, 3)) / 4
    labels = np.eye(3)[(np.tensordot(x, weight) + rng.gumbel(size=(2200, 3))).argmax(1)]
    model = tn.fit(tn.Samples(x[:200], labels[:200]), tt((6, 5, 3), [5, 3]), loss="softmax")
    assert mean_loss("softmax", model.predict(x[200:]), labels[200:], None) < 0.95 < np.log(3)


def test_the_validation_error_is_a_mean_loss_too():
    x = np.random.default_rng(0).standard_normal((300, 3, 3))
    y = 1000 * x[:, 0, 0] + 100 * np.random.default_rng(1).standard_normal(300)
    model = tn.fit(tn.Samples(x, y > 0), cp((3, 3), 1), loss="logistic", restarts=2)
    assert model.validation_error < 0.3


def test_softmax_completes_missing_rows():
    rng = np.random.default_rng(0)
    classes = (rng.integers(3, size=(30, 1)) + np.zeros(20, int) + (np.arange(20) < 10)) % 3
    data = np.where(rng.random((30, 20, 1)) < 0.5, np.eye(3)[classes], np.nan)
    model = tn.fit(data, tt((30, 20, 3), 3), loss="softmax", restarts=1)
    assert (model.to_dense().argmax(-1) == classes).mean() > 0.97


def test_a_function_is_a_loss():
    def pinball(predicted, observed):
        slopes = (predicted > observed) - 0.9
        return slopes * (predicted - observed), slopes

    y = np.random.default_rng(0).exponential(size=1001)
    model = tn.fit(tn.Samples(np.ones((1001, 1)), y), dense((1,)), loss=pinball, ridge=0)
    assert model.to_dense()[0] == pytest.approx(np.quantile(y, 0.9), rel=1e-3)


ONES = np.ones((3, 2))
ROWS = np.array([[1, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (ONES - 3 * np.eye(3, 2, -2), {"loss": "poisson"}, r"-2 at position \(2, 0\)"),
        (ONES + np.eye(3, 2, 1), {"loss": "logistic"}, r"2 at position \(0, 1\).*labels of 0 or 1"),
        (tn.Entries([[0, 0], [2, 1]], [1, -1], (3, 2)), {"loss": "poisson"}, r"position \(2, 1\)"),
        (ROWS, {"loss": "softmax"}, r"row \(2,\) of the data.*holds 2 ones"),
        (np.array([[1, 0], [np.nan, 1], [1, 0]]), {"loss": "softmax"}, r"row \(1,\) is not"),
        (tn.Samples(-ONES.T, ONES[1:]), {"loss": "poisson"}, "features X cannot be negative"),
        (1j * ONES, {"loss": "huber"}, "complex"),
        (1j * ONES, {"nonnegative": True}, "must be real"),
        (ONES, {"loss": "poison"}, "did you mean 'poisson'"),
        (ONES, {"loss": lambda a, b: a}, "must return a pair"),
        (ONES, {"loss": lambda a, b: (a.sum(), a)}, r"two real arrays of shape \(3, 2\)"),
        (ONES, {"loss": "huber", "smooth": 0}, "squared loss only"),
        (ONES, {"nonnegative": ["V"]}, "'V', which is not an input"),
        (ONES, {"nonnegative": 1}, "True, False or names"),
        (ONES, {"nonnegative": "U", "init": {"U[1]": -ONES[:, :1]}}, "cannot be negative"),
        (tn.Loss(lambda w: (0, w), (3, 2)), {"loss": "huber"}, "takes no `loss`"),
    ],
)
def test_bad_input(target, options, message):
    with pytest.raises(tn.DataError, match=message):
        tn.fit(target, cp((3, 2), 1), **options)
