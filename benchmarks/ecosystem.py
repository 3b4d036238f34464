"""The scikit-learn estimators, beside what they stand in for.

Run as `python -m benchmarks.ecosystem`.
"""

import math
from functools import partial

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.random_projection import GaussianRandomProjection

import tnlang as tn
from benchmarks.timing import best_times, duration
from tnlang.sklearn import TensorizedRandomProjection, TensorNetworkRegressor


def main():
    print("| Samples of 8 x 8 x 8 | 1,000 samples | 10,000 samples |\n|---|---|---|")
    shape, rng = (8, 8, 8), np.random.default_rng(0)
    net = tn.formats.tt(shape, 3)
    X = rng.standard_normal((10_000, math.prod(shape)))
    y = X @ tn.compile(net)(tn.random_arrays(net, seed=1)).ravel() + rng.standard_normal(len(X))
    jobs = {
        "regressor, train of rank 3": TensorNetworkRegressor(net).fit,
        "`Ridge`": Ridge().fit,
        "projection to 100": TensorizedRandomProjection(100, input_shape=shape).fit_transform,
        "`GaussianRandomProjection`": GaussianRandomProjection(100, random_state=0).fit_transform,
    }
    for name, job in jobs.items():
        calls = [partial(job, X[:count], y[:count]) for count in (1_000, 10_000)]
        print(f"| {name} | {' | '.join(map(duration, best_times(calls, rounds=3)))} |")


if __name__ == "__main__":
    main()
