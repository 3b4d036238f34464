"""Under a loss, default fits predict unseen data as well as the plain method, or better."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import tnlang as tn
from benchmarks.ordinary_losses import ERRORS, PROBLEMS
from tnlang.fitting.intake import objective_for
from tnlang.formats import cp, ring, tt, tucker
from tnlang.model.tensor import Tensor

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("positive antibodies", 0.95),
        ("labels of a CP", 0.8),
        ("rare labels", 1.01),
        ("photons", 1),
        ("counts of a CP", 0.8),
        ("noisy bands", 1),
        ("heavy tails", 1),
        ("tumours", 1.1),
    ],
)
def test_the_plain_method_does_not_win(name, most):
    target, net, error_of, plain_error, options = PROBLEMS[name](np.random.default_rng(2))
    assert error_of(tn.fit(target, net, restarts=0, **options)) < most * plain_error


@pytest.mark.parametrize("net", [cp((60, 40, 5), 3), tucker((60, 40, 5), 2), ring((60, 40, 5), 2)])
def test_biases_are_the_plain_answer_for_labels(net):
    rng = np.random.default_rng(0)
    odds = sum(np.ix_(*[rng.normal(-0.3, 1, length) for length in net.shape]))
    labels = np.where(rng.random(net.shape) < 0.2, rng.random(net.shape) < expit(odds), np.nan)
    model = tn.fit(labels, net, loss="logistic", restarts=0)
    assert model.history[-1].change == "mean and biases"
    assert np.std(model.to_dense() - odds) < 0.35 * odds.std()


@pytest.mark.parametrize("net", [tt((2, 2, 2, 3), 3), tucker((2, 2, 2, 3), 3), cp((2, 2, 2, 3), 7)])
def test_a_linear_model_is_the_plain_answer_for_classes(net):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (3, 2300))
    scores = x.T @ rng.normal(0, 2, (3, 3)) + [1, 0, -1]
    labels = np.eye(3)[(scores + rng.gumbel(size=scores.shape)).argmax(1)]
    X = tn.product_features(np.stack([np.ones_like(x), x], -1))
    model = tn.fit(tn.Samples(X[:300], labels[:300]), net, loss="softmax", restarts=0)
    assert model.history[-1].change == "one term for each feature"
    found, best = (ERRORS["softmax"](s[300:], labels[300:]) for s in (model.predict(X), scores))
    assert found < best + 0.03


def test_events_held_out_from_huge_counts_tell_the_rank():
    shape, rng = (3000,) * 3, np.random.default_rng(0)
    events = rng.integers(12, size=(2000, 3)) + rng.integers(2, size=(2000, 1)) * 99
    counts = tn.Entries(*np.unique(events, axis=0, return_counts=True), shape, unlisted="zero")
    objective = objective_for(counts, loss="poisson").validated(rng)
    rates = np.zeros((3000, 2))
    rates[:12, 0] = rates[99:111, 1] = 10 / 12
    truth = Tensor(cp(shape, 2), {f"U[{n}]": rates for n in (1, 2, 3)})
    judges = objective_for(counts, loss="poisson"), replace(objective, data=objective.held_out)
    whole, held_out = (judge.error(truth) for judge in judges)
    assert held_out == pytest.approx(whole, rel=0.1)
    assert tn.search(counts, cp(shape, 1), loss="poisson").network.size_values["R"] == 2


def test_a_feature_that_was_constant_gets_no_great_weight():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 4)) * [1, 1, 0, 0] + [0, 0, 1, -1e-3]
    labels = rng.random(2000) < expit(x[:, 0] + 1)
    weight = tn.fit(tn.Samples(x, labels), tn.formats.dense((4,)), loss="logistic").to_dense()
    assert abs(weight).max() < 2
