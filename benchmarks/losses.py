"""Losses and nonnegative fits against TensorLy, pyttb and scikit-learn.

python -m benchmarks.losses [nonnegative] [counts] [sparse] [outliers] [estimators] [--seed N]

It needs pyttb. Run it on one BLAS thread. Every time of tnlang's includes its planning.
"""

import argparse
import resource
import statistics
import warnings
from functools import partial

import numpy as np

import tnlang as tn
from benchmarks.datasets import gaussian_tensor
from benchmarks.sparse import timed, topics
from benchmarks.timing import duration, forget_plans
from tnlang.formats import cp, ring, tucker

# Errors this near count as the same, so that a peer is not charged for its last digits.
SAME_ERROR, SAME_LOSS = 1.001, 1.0001


def race(title, data, net, goal, theirs, seed, **options):
    """Print and return how much sooner a fit reaches the goal. A miss counts as 1, or less."""
    forget_plans()
    limit = max(5 * theirs, 1)
    model, ours = timed(tn.fit, data, net, tol=goal, seed=seed, time_limit=limit, **options)
    ratio = theirs / ours if model.met_goal else min(theirs / ours, 1)
    miss = "" if model.met_goal else f" (missed: {model.error:.5g})"
    print(f"| {title} | {goal:.5g} | {duration(theirs)} | {duration(ours)}{miss} | {ratio:.1f}x |")
    return ratio


def tensorly_data():
    from tensorly import datasets

    loaders = {
        "covid19": (datasets.load_covid19_serology, 4, (6, 3, 4)),
        "IL2": (datasets.load_IL2data, 4, (4, 3, 4, 3)),
        "kinetic": (datasets.load_kinetic, 4, (4, 4, 4, 4)),
        "pines": (datasets.load_indian_pines, 10, (10, 10, 5)),
    }
    for name, (load, rank, ranks) in loaders.items():
        x = np.nan_to_num(np.asarray(load().tensor, float))
        # Only the serology, which is standardised, is negative by more than noise.
        x = x - x.min() if name == "covid19" else x
        yield name, np.ascontiguousarray(x[:72, :72] if name == "pines" else x), rank, ranks


def nonnegative(seed):
    """The goal is the error of TensorLy's default run. Its time is the least of its settings'."""
    import tensorly as tl
    from tensorly.decomposition import non_negative_parafac_hals, non_negative_tucker_hals

    ratios = []
    for name, x, rank, ranks in tensorly_data():
        hals = partial(non_negative_parafac_hals, x, rank, random_state=seed)
        core = partial(non_negative_tucker_hals, x, ranks, random_state=seed)
        cases = [
            ("CP", cp(x.shape, rank), hals, tl.cp_to_tensor),
            ("Tucker", tucker(x.shape, ranks), core, tl.tucker_to_tensor),
        ]
        for kind, net, solve, dense in cases:
            goal, times = None, []
            for options in ({}, {"init": "random"}):
                (found, errors), seconds = timed(solve, return_errors=True, **options)
                error = np.linalg.norm(dense(found) - x) / np.linalg.norm(x)
                goal = goal or SAME_ERROR * error
                if error <= goal:
                    needed = 1 + np.argmax(np.array(errors) * (error / errors[-1]) <= goal)
                    is_whole = needed == len(errors)
                    times.append(seconds if is_whole else timed(solve, needed, **options)[1])
            title = f"{name} {kind}"
            ratios.append(race(title, x, net, goal, min(times), seed, nonnegative=True))
    print(f"geometric mean: {statistics.geometric_mean(ratios):.1f}x")


def against_cp_apr(title, data, rank, seed, seconds, algorithms):
    """The goal is the best loss that any algorithm has after so many seconds, or at its end."""
    import pyttb

    is_sparse = isinstance(data, tn.Entries)
    entries = data if is_sparse else tn.Entries(np.argwhere(data), data[data > 0], data.shape)
    x = pyttb.sptensor(entries.indices, entries.values[:, None], data.shape)
    net, counts, runs = cp(data.shape, rank), entries.values, []
    for algorithm, form in algorithms:
        np.random.seed(seed)
        given = x if form == "sparse" else x.full()
        start, spent, curve = "random", 0.0, []
        # Each call makes a few iterations, so that the loss between them is not charged.
        while spent < seconds:
            options = {"algorithm": algorithm, "init": start, "printitn": 0}
            steps = 1 if is_sparse else max(5, len(curve))
            (start, _, _), lap = timed(pyttb.cp_apr, given, rank, maxiters=steps, **options)
            factors = [start.factor_matrices[0] * start.weights, *start.factor_matrices[1:]]
            model = tn.Model(net, {"U": factors})
            loss = model.sum() - counts.sum() + counts @ np.log(counts / model.at(entries.indices))
            curve.append((spent := spent + lap, loss / np.prod(data.shape, dtype=float)))
            if len(curve) > 1 and abs(curve[-2][1] / curve[-1][1] - 1) < 1e-6:
                break
        runs += [(at, loss, algorithm) for at, loss in curve]
    goal = SAME_LOSS * min(loss for _, loss, _ in runs)
    theirs, _, algorithm = min(run for run in runs if run[1] <= goal)
    return race(f"{title}, {algorithm}", data, net, goal, theirs, seed, loss="poisson")


def positive_tensor(net, rng, mean):
    x = tn.compile(net)({name: rng.gamma(0.5, size=shape) for name, shape in net.inputs.items()})
    return x * (mean / x.mean())


def counts(seed):
    from sklearn.datasets import load_digits

    rng = np.random.default_rng([seed, 1])
    problems = {
        "50 x 60 x 70": (rng.poisson(positive_tensor(cp((50, 60, 70), 8), rng, 3)), 8),
        "20^4": (rng.poisson(positive_tensor(cp((20,) * 4, 5), rng, 0.5)), 5),
        "digits": (load_digits().images, 8),
    }
    algorithms = [("mu", "dense"), ("pdnr", "dense")]
    for title, (x, rank) in problems.items():
        against_cp_apr(title, x * 1.0, rank, seed, 3, algorithms)


def sparse(seed):
    x = topics((2000, 3000, 4000), 1_350_000, np.random.default_rng([seed, 2]))
    against_cp_apr(f"{len(x.values):,} nonzeros", x, 10, seed, 25, [("mu", "sparse")])
    model, seconds = timed(tn.fit, x, ring(x.shape, 3), loss="poisson", seed=seed, time_limit=5)
    print(f"a ring of rank 3: {model.error:.5g} after {duration(seconds)}")


def outliers(seed):
    """Hidden rings, with 3% of their entries off by some multiple of the usual size."""
    for shape, rank in ((7,) * 5, 3), ((10,) * 4, 4), ((20,) * 3, 3), ((5,) * 6, 2):
        net, rng = ring(shape, rank), np.random.default_rng([seed, 3])
        truth, cells = gaussian_tensor(net, seed), []
        for size in (10, 1000):
            errors = size * truth.std() * rng.standard_normal(shape) * (rng.random(shape) < 0.03)
            model = tn.fit(truth + errors, net, loss="huber", seed=seed)
            cells.append(np.linalg.norm(model.to_dense() - truth) / np.linalg.norm(truth))
        print(f"| {shape}, rank {rank} | " + " | ".join(f"{cell:.1g}" for cell in cells) + " |")


def estimators(seed):
    """Mean scores on a quarter of the samples. The peers get scaled columns and a search for C."""
    from sklearn import datasets, linear_model, svm
    from sklearn.base import clone
    from sklearn.model_selection import GridSearchCV, train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler

    from tnlang.sklearn import TensorNetworkClassifier, TensorNetworkRegressor

    grid = {"C": [0.1, 1, 10, 100]}
    classifiers = TensorNetworkClassifier, linear_model.LogisticRegressionCV(), svm.SVC()
    regressors = TensorNetworkRegressor, linear_model.RidgeCV(), svm.SVR()
    problems = {
        "digits": (datasets.load_digits(return_X_y=True), classifiers, 3),
        "Friedman-1": (datasets.make_friedman1(2000, noise=1, random_state=seed), regressors, 1),
        "diabetes": (datasets.load_diabetes(return_X_y=True), regressors, 5),
        "breast cancer": (datasets.load_breast_cancer(return_X_y=True), classifiers, 5),
        "wine": (datasets.load_wine(return_X_y=True), classifiers, 5),
        "iris": (datasets.load_iris(return_X_y=True), classifiers, 5),
    }
    for name, ((X, y), (ours, linear, machine), splits) in problems.items():
        y = y / y.std() if ours is TensorNetworkRegressor else y
        models = [ours(features="polynomial"), ours(features="fourier")]
        models += [make_pipeline(MinMaxScaler(), m) for m in (linear, GridSearchCV(machine, grid))]
        scores, longest = np.zeros((splits, len(models))), 0.0
        for split, column in np.ndindex(scores.shape):
            train, test, known, wanted = train_test_split(X, y, random_state=seed + split)
            model, seconds = timed(clone(models[column]).fit, train, known)
            scores[split, column] = model.score(test, wanted)
            longest = max(longest, seconds * (column < 2))
        cells = " | ".join(f"{score:.3f}" for score in scores.mean(0))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        worst = scores[:, 0].min()
        print(f"| {name} | {cells} | {worst:.3f} | {duration(longest)} | {peak} MB |")


def main():
    parts = {part.__name__: part for part in (nonnegative, counts, sparse, outliers, estimators)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.parts:
        parts[name](options.seed)


if __name__ == "__main__":
    main()
