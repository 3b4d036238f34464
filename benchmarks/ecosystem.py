"""The scikit-learn estimators and the PyTorch layer, beside what they stand in for.

Run as `python -m benchmarks.ecosystem [sklearn] [torch]`.
"""

import argparse
import math
from functools import partial

import numpy as np

import tnlang as tn
from benchmarks.timing import best_times, duration


def report(title, *functions, rounds=3):
    print(f"| {title} | {' | '.join(map(duration, best_times(functions, rounds=rounds)))} |")


def time_sklearn():
    from sklearn.linear_model import Ridge
    from sklearn.random_projection import GaussianRandomProjection

    from tnlang.sklearn import TensorizedRandomProjection, TensorNetworkRegressor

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
        report(name, *(partial(job, X[:count], y[:count]) for count in (1_000, 10_000)))


def time_torch():
    import opt_einsum
    import torch

    from tnlang.torch import TensorNetworkLinear

    def training_step(forward, x):
        torch.autograd.backward(forward(x), x.detach())

    def by_opt_einsum(layer, factors, batch):
        """The same product with its best order worked out beforehand."""
        inputs, legs = tn.to_einsum(layer.network).split("->")
        rows, columns = legs[: len(factors)], legs[len(factors) :]
        shapes = [*layer.network.inputs.values(), (batch, *factors)]
        equation = f"{inputs},Z{columns}->Z{rows}"
        product = opt_einsum.contract_expression(equation, *shapes, optimize="optimal")
        return lambda x: product(*layer.cores, x.view(-1, *factors)).reshape(x.shape) + layer.bias

    print("| Forward and backward | tnlang | opt_einsum | dense `Linear` |\n|---|---|---|---|")
    for factors in [(4, 4, 4, 4), (8, 8, 8, 8)]:
        width = math.prod(factors)
        layer = TensorNetworkLinear(width, width, tn.formats.tt_matrix(factors, factors, 8))
        dense = torch.nn.Linear(width, width)
        for batch in (64, 640):
            x = torch.randn(batch, width, requires_grad=True)
            forwards = layer, by_opt_einsum(layer, factors, batch), dense
            torch.testing.assert_close(forwards[0](x), forwards[1](x), atol=1e-4, rtol=0)
            steps = (partial(training_step, forward, x) for forward in forwards)
            report(f"{width} x {width}, batch {batch}", *steps)


PARTS = {
    "sklearn": time_sklearn,
    "torch": time_torch,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default, all of them")
    for part in parser.parse_args().parts or PARTS:
        PARTS[part]()
        print()


if __name__ == "__main__":
    main()
