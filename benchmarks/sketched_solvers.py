"""How close sketched least squares and the randomized SVD come to the best, over seeds."""

import argparse

import numpy as np

import tnlang as tn
from tnlang.sketching import least_squares, randomized_svd


def random_model(net, seed):
    return tn.Model(net, tn.random_arrays(net, seed))


def least_squares_ratios(seeds, **options):
    """Ten trains of 3^10 entries as columns, and an unrelated one as the target."""
    *columns, target = [random_model(tn.formats.tt((3,) * 10, 5), seed) for seed in range(11)]
    A, b = np.array([column.to_dense().ravel() for column in columns]).T, target.to_dense().ravel()
    solutions = [least_squares(columns, target, seed=seed, **options) for seed in seeds]
    best = np.linalg.norm(A @ np.linalg.lstsq(A, b)[0] - b)
    return [np.linalg.norm(A @ solution - b) / best for solution in solutions]


def svd_ratios(seeds, **options):
    """Twenty components of a 729 x 729 train matrix, whose singular values fall slowly."""
    model = random_model(tn.formats.tt_matrix((3,) * 6, (3,) * 6, 4), 0)
    A = model.to_dense()
    best = np.linalg.norm(np.linalg.svd(A, compute_uv=False)[20:])
    factors = [randomized_svd(model, 20, seed=seed, **options) for seed in seeds]
    return [np.linalg.norm(A - U * s @ Vh) / best for U, s, Vh in factors]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=21)
    seeds = range(parser.parse_args().seeds)
    print("| Solver | Options | Median above the best | Worst |\n" + "|---" * 4 + "|")
    for name, ratios_of, options in (
        ("least_squares", least_squares_ratios, {}),
        ("least_squares", least_squares_ratios, {"k": 200, "rank": 10}),
        ("randomized_svd", svd_ratios, {}),
        ("randomized_svd", svd_ratios, {"power_iterations": 0}),
    ):
        excess = np.array(ratios_of(seeds, **options)) - 1
        given = ", ".join(f"`{option}={value}`" for option, value in options.items()) or "defaults"
        print(f"| `{name}` | {given} | {np.median(excess):.1%} | {excess.max():.1%} |", flush=True)


if __name__ == "__main__":
    main()
