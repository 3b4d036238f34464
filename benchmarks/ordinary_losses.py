"""Thirty ordinary problems under a loss or with nonnegative arrays, each beside the plain method.

That is scikit-learn's linear model for the loss, on scaled features or with a bias for each slice,
and with its penalty chosen by cross-validation. Every second problem is set aside.
"""

import numpy as np
import skimage.data
import sklearn.datasets
from scipy.special import expit, kl_div, log_softmax
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tensorly.datasets import load_covid19_serology, load_indian_pines

import tnlang as tn
from benchmarks.datasets import gaussian_tensor, real_tensor
from benchmarks.ordinary_problems import Problem, skewed_entries, with_ones
from tnlang.formats import cp, dense, ring, tt, tucker

# Of predictions, against data that the fit did not see.
ERRORS = {
    "squared": lambda m, y: np.linalg.norm(m - y) / np.linalg.norm(y),
    "huber": lambda m, y: abs(m - y).mean() / abs(y).mean(),
    "poisson": lambda m, y: kl_div(y, m).mean(),
    "logistic": lambda m, y: (np.logaddexp(0, m) - y * m).mean(),
    "softmax": lambda m, y: -(y * log_softmax(m, 1)).sum(1).mean(),
}


def linear_predictions(loss, x, y, unseen):
    folds, strengths = KFold(4, shuffle=True, random_state=0), np.logspace(-3, 3, 7)
    if loss in ("logistic", "softmax"):
        model = linear_model.LogisticRegressionCV(Cs=strengths, cv=folds, scoring="neg_log_loss")
        model.fit(x, y.argmax(1) if loss == "softmax" else y)
        return (model.predict_log_proba if y.ndim > 1 else model.decision_function)(unseen)
    model, strengths = {
        "squared": (linear_model.Ridge(), strengths),
        "huber": (linear_model.HuberRegressor(), [1e-4, 1 / y.std(), 10 / y.std()]),
        "poisson": (linear_model.PoissonRegressor(), 10 * strengths / len(y)),
    }[loss]
    scoring = "neg_median_absolute_error" if loss == "huber" else None
    search = GridSearchCV(model, {"alpha": strengths}, cv=folds, scoring=scoring)
    return search.fit(x, y).predict(unseen)


def listed(at, values, net, loss, seen):
    """Under the squared loss the arrays are nonnegative."""
    error, slices = ERRORS[loss], OneHotEncoder().fit_transform(at)
    plain = linear_predictions(loss, slices[seen], values[seen], slices[~seen])
    return Problem(
        tn.Entries(at[seen], values[seen], net.shape),
        net,
        lambda model: error(model.at(at[~seen]), values[~seen]),
        error(plain, values[~seen]),
        {"loss": loss, "nonnegative": loss == "squared"},
    )


def completion(x, share, make, rank, loss, rng):
    at, values = np.argwhere(np.ones(x.shape)), np.asarray(x, float).ravel()
    return listed(at, values, make(x.shape, rank), loss, rng.random(x.size) < share)


def regression(x, y, net, loss, rng, share=0.6):
    error, seen = ERRORS[loss], rng.permutation(len(x)) < share * len(x)
    y = np.eye(y.max() + 1)[y] if loss == "softmax" else y * 1.0
    rows = StandardScaler().fit_transform(x.reshape(len(x), -1))
    return Problem(
        tn.Samples(x[seen], y[seen]),
        net,
        lambda model: error(model.predict(x[~seen]), y[~seen]),
        error(linear_predictions(loss, rows[seen], y[seen], rows[~seen]), y[~seen]),
        {"loss": loss},
    )


def table(load, loss, rng):
    x, y = load(return_X_y=True)
    shape = (x.shape[1] + 1, y.max() + 1) if loss == "softmax" else (x.shape[1] + 1,)
    return regression(with_ones(x), y, dense(shape), loss, rng)


def images(x, y, net, loss, rng, share=0.6):
    return regression(x - x.mean(0), y, net, loss, rng, share)


def digits(count=300):
    return sklearn.datasets.load_digits().images[:count]


def serology():
    return np.asarray(load_covid19_serology().tensor)


def pines():
    return np.asarray(load_indian_pines().tensor[:40, :40, ::10], float)


def standard(net, rng):
    x = gaussian_tensor(net, int(rng.integers(1000)))
    return x / x.std()


def positive(net, mean, rng):
    x = tn.compile(net)({name: rng.gamma(0.7, size=shape) for name, shape in net.inputs.items()})
    return x * (mean / x.mean())


def labels(odds, rng):
    return rng.random(odds.shape) < expit(odds)


def spoilt(x, rng):
    return x + x.std() * rng.normal(0, np.where(rng.random(x.shape) < 0.05, 10, 0.1))


def skewed(shape, count, make, rank, loss, rng):
    at, values = skewed_entries(shape, count, 2, 0, -1, rng)
    values = labels(2 * values, rng) if loss == "logistic" else rng.poisson(np.exp(values))
    return listed(at, values * 1.0, make(shape, rank), loss, rng.random(len(at)) < 0.7)


def hidden_weight(net, count, loss, rng):
    x = rng.standard_normal((count, *net.shape))
    y = np.tensordot(x, standard(net, rng), x.ndim - 1)
    y = labels(3 * y / y.std(), rng) if loss == "logistic" else spoilt(y, rng)
    return regression(x, y, net, loss, rng, 0.2)


PROBLEMS = {
    "inked pixels": lambda r: completion(digits() > 7, 0.3, cp, 4, "logistic", r),
    "bright bands": lambda r: completion(pines() > 3000, 0.1, tucker, 4, "logistic", r),
    "positive antibodies": lambda r: completion(serology() > 0.5, 0.3, tt, 3, "logistic", r),
    "a silhouette": lambda r: completion(skimage.data.horse()[::4, ::4], 0.2, cp, 8, "logistic", r),
    "rare labels": lambda r: completion(r.random((60, 50, 8)) < 0.03, 0.3, cp, 4, "logistic", r),
    "coin tosses": lambda r: completion(r.random((9,) * 4) < 0.5, 0.3, ring, 2, "logistic", r),
    "labels of a CP": lambda r: completion(
        labels(3 * standard(cp((30, 30, 20), 3), r), r), 0.2, cp, 3, "logistic", r
    ),
    "labels of a train": lambda r: completion(
        labels(3 * standard(tt((10,) * 4, 3), r), r), 0.3, tt, 3, "logistic", r
    ),
    "clicks": lambda r: skewed((400, 300), 12_000, cp, 5, "logistic", r),
    "clicks by day": lambda r: skewed((200, 100, 7), 12_000, cp, 6, "logistic", r),
    "photons": lambda r: completion(r.poisson(pines() / 2000), 0.1, cp, 6, "poisson", r),
    "ink as counts": lambda r: completion(digits(), 0.3, tt, 5, "poisson", r),
    "visits": lambda r: skewed((400, 300), 12_000, cp, 4, "poisson", r),
    "visits by day": lambda r: skewed((200, 100, 7), 12_000, tucker, 3, "poisson", r),
    "counts of a CP": lambda r: completion(
        r.poisson(positive(cp((30, 30, 20), 4), 1, r)), 0.2, cp, 4, "poisson", r
    ),
    "counts of a ring": lambda r: completion(
        r.poisson(positive(ring((10,) * 4, 2), 5, r)), 0.2, ring, 2, "poisson", r
    ),
    "noisy bands": lambda r: completion(r.poisson(pines() / 2000), 0.1, cp, 6, "squared", r),
    "noisy ink": lambda r: completion(r.poisson(digits() / 4), 0.15, cp, 8, "squared", r),
    "clean bands": lambda r: completion(pines(), 0.1, cp, 6, "squared", r),
    "faces": lambda r: completion(skimage.data.lfw_subset()[:40], 0.1, tt, 4, "squared", r),
    "heavy tails": lambda r: completion(5 + r.standard_t(2, (40, 30, 10)), 0.2, cp, 5, "huber", r),
    "spoilt antibodies": lambda r: completion(spoilt(serology(), r), 0.15, cp, 4, "huber", r),
    "a spoilt train": lambda r: completion(
        spoilt(standard(tt((10,) * 4, 3), r), r), 0.2, tt, 3, "huber", r
    ),
    "spoilt spectra": lambda r: completion(
        spoilt(real_tensor("kinetic")[:16, ..., ::4], r), 0.1, tucker, 3, "huber", r
    ),
    "tumours": lambda r: table(sklearn.datasets.load_breast_cancer, "logistic", r),
    "wines": lambda r: table(sklearn.datasets.load_wine, "softmax", r),
    "faces or not": lambda r: images(
        skimage.data.lfw_subset(), np.arange(200) < 100, cp((25, 25), 2), "logistic", r
    ),
    "digits from a tenth": lambda r: images(
        digits(1797), sklearn.datasets.load_digits().target, tt((8, 8, 10), 8), "softmax", r, 0.1
    ),
    "labels from a train": lambda r: hidden_weight(tt((6, 6, 6), 2), 3000, "logistic", r),
    "outliers from a CP": lambda r: hidden_weight(cp((8, 8, 4), 2), 1500, "huber", r),
}
HALVES = {"tuning": list(PROBLEMS.items())[::2], "aside": list(PROBLEMS.items())[1::2]}
