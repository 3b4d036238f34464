"""Thirty ordinary completions and regressions, each with the plain method's error beside it.

Half use real data. Every second one is set aside: no constant of `fit` was chosen on it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import skimage.data
import sklearn.datasets
import tensorly.datasets

import tnlang as tn
from benchmarks.datasets import gaussian_tensor, real_tensor
from tnlang.formats import cp, dense, hierarchical, ring, tt, tucker


class Problem(NamedTuple):
    target: Any
    network: tn.Network
    # The relative error on data that the fit does not see: a model's, and the plain method's.
    error_of: Callable[[tn.Model], float]
    plain_error: float
    options: dict[str, Any] | None = None


def relative(found, wanted):
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def regression(x, y, net, rng, share=0.6):
    """The plain method is least squares on scaled features."""
    seen = rng.permutation(len(x)) < share * len(x)
    rows = x.reshape(len(x), -1)
    rows = rows / np.maximum(np.linalg.norm(rows[seen], axis=0), 1e-300)
    weight = np.linalg.lstsq(rows[seen], y[seen].reshape(seen.sum(), -1))[0]
    plain = relative((rows[~seen] @ weight).reshape(y[~seen].shape), y[~seen])
    target = tn.Samples(x[seen], y[seen])
    return Problem(target, net, lambda model: relative(model.predict(x[~seen]), y[~seen]), plain)


def bias_error(seen, values, unseen, wanted, shape):
    """The plain method is the better of the mean, and the mean plus a bias for each slice."""
    biases, rest = [np.zeros(length, values.dtype) for length in shape], values - values.mean()
    for _ in range(20):
        for bias, rows in zip(biases, seen.T, strict=True):
            rest += bias[rows]
            bias[:] = 0
            np.add.at(bias, rows, rest)
            bias /= np.bincount(rows, minlength=len(bias)) + 2
            rest -= bias[rows]
    offsets = sum(bias[rows] for bias, rows in zip(biases, unseen.T, strict=True))
    return min(relative(values.mean() + shift, wanted) for shift in (0 * offsets, offsets))


def listed(at, values, net):
    """Entries, of which the last fifth is unseen."""
    cut = len(at) * 4 // 5
    plain = bias_error(at[:cut], values[:cut], at[cut:], values[cut:], net.shape)
    target = tn.Entries(at[:cut], values[:cut], net.shape)
    return Problem(target, net, lambda model: relative(model.at(at[cut:]), values[cut:]), plain)


def masked(x, hidden, net):
    x = np.asarray(x, np.result_type(x, float))
    hidden = np.broadcast_to(hidden, x.shape)
    seen, unseen = ~hidden & ~np.isnan(x), hidden & ~np.isnan(x)
    plain = bias_error(np.argwhere(seen), x[seen], np.argwhere(unseen), x[unseen], x.shape)
    target = np.where(hidden, np.nan, x)
    return Problem(target, net, lambda model: relative(model.to_dense()[unseen], x[unseen]), plain)


def noisy(x, level, rng):
    return x + level * x.std() * rng.standard_normal(x.shape)


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def skewed_entries(shape, count, rank, noise, mean, rng):
    """A mean, biases and a CP, at positions whose slices have counts by a power law."""
    odds = [1 / (np.arange(length) + 5.0) for length in shape]
    at = np.stack([rng.choice(len(p), count, p=p / p.sum()) for p in odds], 1)
    at = rng.permutation(np.unique(at, axis=0))
    biases = sum(rng.normal(0, 0.5, n)[rows] for n, rows in zip(shape, at.T, strict=True))
    factors = [rng.normal(0, 0.7, (n, rank))[rows] for n, rows in zip(shape, at.T, strict=True)]
    return at, mean + biases + np.prod(factors, 0).sum(1) + rng.normal(0, noise, len(at))


def function_entries(function, net, count, rng):
    at = rng.integers(net.shape, size=(count, len(net.shape)))
    return listed(at, function(at / np.subtract(net.shape, 1)), net)


def diabetes_in_raw_units(rng):
    x, y = sklearn.datasets.load_diabetes(return_X_y=True, scaled=False)
    return regression(with_ones(x), y, dense((11,)), rng)


def tumour_area_from_other_measures(rng):
    x = sklearn.datasets.load_breast_cancer().data
    return regression(with_ones(np.delete(x, 23, 1)), x[:, 23], dense((30,)), rng)


def wine_three_outputs(rng):
    x = sklearn.datasets.load_wine().data
    return regression(with_ones(x[:, 3:]), x[:, :3], cp((11, 3), 3), rng)


def lower_half_of_digits(rng):
    x = sklearn.datasets.load_digits().images
    return regression(x[:, :4], x[:, 4:].reshape(-1, 32), tt((4, 8, 32), [4, 32]), rng)


def iris_quadratic_features(rng):
    x = sklearn.datasets.load_iris().data
    lifted = with_ones(x[:, :3])
    return regression(lifted[:, :, None] * lifted[:, None], x[:, 3], cp((4, 4), 4), rng)


def wine_table_with_gaps(rng):
    x = sklearn.datasets.load_wine().data
    return masked(x, rng.random(x.shape) < 0.3, cp(x.shape, 4))


def digits_from_a_third(rng):
    x = sklearn.datasets.load_digits().images[:600]
    return masked(x, rng.random(x.shape) < 0.67, cp(x.shape, 12))


def serology_with_gaps(rng):
    x = tensorly.datasets.load_covid19_serology().tensor
    return masked(x, rng.random(x.shape) < 0.6, tucker(x.shape, [6, 4, 4]))


def serology_without_whole_fibres(rng):
    x = tensorly.datasets.load_covid19_serology().tensor
    return masked(x, rng.random((*x.shape[:2], 1)) < 0.3, cp(x.shape, 6))


def il2_without_whole_fibres(rng):
    x = tensorly.datasets.load_IL2data().tensor
    return masked(x, rng.random((13, 4, 1, 8)) < 0.3, tt(x.shape, 4))


def kinetic_from_a_hundredth(rng):
    x = real_tensor("kinetic")
    return masked(x, rng.random(x.shape) < 0.99, ring(x.shape, 3))


def pines_with_dead_pixels(rng):
    x = real_tensor("pines")
    return masked(x, rng.random((64, 64, 1)) < 0.05, tucker(x.shape, [12, 12, 5]))


def faces_from_a_tenth(rng):
    x = skimage.data.lfw_subset()[:100]
    return masked(x, rng.random(x.shape) < 0.9, tt(x.shape, 8))


def coins_from_a_twentieth(rng):
    x = skimage.data.coins()
    return masked(x, rng.random(x.shape) < 0.95, cp(x.shape, 15))


def photograph_with_a_hole(rng):
    x, hole = real_tensor("astronaut"), np.zeros((128, 128, 1), bool)
    hole[50:75, 30:60] = True
    return masked(x, hole, cp(x.shape, 25))


def units_over_twenty_decades(rng):
    units = 10.0 ** rng.uniform(-10, 10, 40)
    x = rng.standard_normal((300, 40)) * units
    return regression(x, noisy(x @ (rng.standard_normal(40) / units), 0.05, rng), dense((40,)), rng)


def powers_up_to_the_ninth(rng):
    t = rng.uniform(0, 50, 800)
    return regression(
        t[:, None] ** np.arange(10), noisy(np.sin(t / 5), 1e-4, rng), dense((10,)), rng
    )


def units_along_two_modes(rng):
    net = tucker((7, 6, 5), 2)
    units = np.logspace(-4, 4, 7)[:, None, None] * np.logspace(3, -3, 5)
    x = rng.standard_normal((900, *net.shape)) * units
    y = np.tensordot(x, gaussian_tensor(net, 1) / units, 3)
    return regression(x, noisy(y, 0.1, rng), net, rng)


def correlated_features_for_a_ring(rng):
    net = ring((5, 4, 6, 3), 2)
    x = np.cumsum(rng.standard_normal((700, 5, 4, 6)), axis=3) + 3
    return regression(x, noisy(np.tensordot(x, gaussian_tensor(net, 2), 3), 0.2, rng), net, rng)


def regression_on_noise(rng):
    return regression(
        rng.standard_normal((400, 8, 8)), rng.standard_normal(400), cp((8, 8), 3), rng
    )


def more_features_than_samples(rng):
    x = rng.standard_normal((200, 300)) * 10.0 ** rng.uniform(-3, 3, 300)
    y = x @ (rng.standard_normal(300) / x.std(0))
    return regression(x, noisy(y, 0.3, rng), dense((300,)), rng)


def complex_regression(rng):
    x = (rng.standard_normal((500, 6, 5)) + 1j * rng.standard_normal((500, 6, 5))) * np.logspace(
        0, 6, 5
    )
    weight = gaussian_tensor(tt((6, 5), 2), 3) / np.logspace(0, 6, 5)
    return regression(x, noisy(np.tensordot(x, weight, 2), 0.05, rng), tt((6, 5), 2), rng)


def ratings_matrix_around_a_thousand(rng):
    return listed(*skewed_entries((2000, 800), 40_000, 2, 0.5, 1000, rng), cp((2000, 800), 6))


def ratings_as_a_train(rng):
    shape = (1500, 10, 600)
    return listed(*skewed_entries(shape, 30_000, 2, 0.7, 3, rng), tt(shape, 4))


def centred_ratings_as_tucker(rng):
    shape = (900, 400, 20, 6)
    at, values = skewed_entries(shape, 25_000, 1, 0.5, 0, rng)
    return listed(at, 1e-9 * values, tucker(shape, 3))


def noise_as_a_ring(rng):
    shape = (30, 20, 25, 15)
    return listed(rng.integers(shape, size=(4000, 4)), rng.normal(-7, 1, 4000), ring(shape, 3))


def product_of_sixteen_variables(rng):
    return function_entries(lambda x: np.prod(1 + 0.5 * x, 1), cp((5,) * 16, 3), 6000, rng)


def neighbours_of_twenty_variables(rng):
    def energy(x):
        return noisy(np.sum(np.diff(x) ** 2, 1), 0.01, rng)

    return function_entries(energy, tt((4,) * 20, 4), 15_000, rng)


def norm_on_a_tree(rng):
    net = hierarchical((6,) * 12, 3)
    return function_entries(lambda x: np.sqrt(1 + np.sum(x**2, 1)), net, 10_000, rng)


def repeated_complex_measurements(rng):
    net = tt((8, 9, 7, 6), 3)
    x = 5 + gaussian_tensor(tt(net.shape, 2), 4) * np.exp(1j * np.arange(6))
    at = np.repeat(rng.integers(net.shape, size=(700, 4)), 4, axis=0)
    return listed(at, noisy(x[*at.T], 0.2, rng), net)


REAL = [
    diabetes_in_raw_units,
    tumour_area_from_other_measures,
    wine_three_outputs,
    lower_half_of_digits,
    iris_quadratic_features,
    wine_table_with_gaps,
    digits_from_a_third,
    serology_with_gaps,
    serology_without_whole_fibres,
    il2_without_whole_fibres,
    kinetic_from_a_hundredth,
    pines_with_dead_pixels,
    faces_from_a_tenth,
    coins_from_a_twentieth,
    photograph_with_a_hole,
]
MADE_UP = [
    units_over_twenty_decades,
    powers_up_to_the_ninth,
    units_along_two_modes,
    correlated_features_for_a_ring,
    regression_on_noise,
    more_features_than_samples,
    complex_regression,
    ratings_matrix_around_a_thousand,
    ratings_as_a_train,
    centred_ratings_as_tucker,
    noise_as_a_ring,
    product_of_sixteen_variables,
    neighbours_of_twenty_variables,
    norm_on_a_tree,
    repeated_complex_measurements,
]
PROBLEMS = [(make.__name__.replace("_", " "), make) for make in REAL + MADE_UP]
HALVES = {"tuning": PROBLEMS[::2], "aside": PROBLEMS[1::2]}
