"""Random einsums of every kind, compiled, against opt_einsum precompiled on its best orders."""

import argparse
import math
from functools import partial
from statistics import geometric_mean
from string import ascii_lowercase

import numpy as np
import opt_einsum

import tnlang as tn
from benchmarks.timing import best_times, duration

MOST_ENTRIES, MOST_FLOPS = 2**20, 2**25


def random_einsum(rng, most):
    """Up to `most` operands, with batch indices, hyperedges, lone sums and a few diagonals."""
    while True:
        terms, output = [[] for _ in range(rng.integers(1, most + 1))], []
        labels = ascii_lowercase[: rng.integers(1, most + 5)]
        for label in labels:
            ends = rng.choice([1, 2, 3], p=[0.35, 0.5, 0.15])
            repeats = rng.random() < 0.03
            for term in rng.choice(len(terms), min(ends, len(terms) + repeats), replace=repeats):
                terms[term].append(label)
            if rng.random() < (0.85 if ends == 1 else 0.2):
                output.append(label)
        largest = rng.choice([4, 16, 64, 512])
        sizes = {label: round(2 * (largest / 2) ** rng.random()) for label in labels}
        *terms, output = ["".join(rng.permutation(term)) for term in (*terms, output)]
        *shapes, shape = [tuple(sizes[label] for label in term) for term in (*terms, output)]
        if all(terms) and max(map(math.prod, [*shapes, shape])) <= MOST_ENTRIES:
            equation = f"{','.join(terms)}->{output}"
            _, path = opt_einsum.contract_path(equation, *shapes, shapes=True, optimize="greedy")
            if path.opt_cost <= MOST_FLOPS and path.largest_intermediate <= MOST_ENTRIES:
                return equation, shapes


def calls_for(equation, shapes, rng, on_torch):
    arrays = [rng.standard_normal(shape) for shape in shapes]
    if on_torch:
        import torch

        arrays = list(map(torch.from_numpy, arrays))
    net = tn.from_einsum(equation, *shapes)
    ours = partial(tn.compile(net), dict(zip(net.inputs, arrays, strict=True)))
    paths = {
        tuple(opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=search)[0])
        for search in ("auto-hq", "dp")
    }
    expressions = [opt_einsum.contract_expression(equation, *shapes, optimize=[*p]) for p in paths]
    peers = [partial(expression, *arrays) for expression in expressions]
    times = best_times(peers, seconds=0.002, rounds=2)
    theirs = peers[times.index(min(times))]
    wanted = np.asarray(theirs())
    np.testing.assert_allclose(ours(), wanted, atol=1e-9 * abs(wanted).max())
    return ours, theirs, any(np.may_share_memory(wanted, np.asarray(array)) for array in arrays)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--operands", type=int, default=6, help="the most in one einsum")
    parser.add_argument("--torch", action="store_true")
    options = parser.parse_args()
    rng, rows, views = np.random.default_rng(options.seed), [], 0
    while len(rows) < options.count:
        equation, shapes = random_einsum(rng, options.operands)
        *calls, is_view = calls_for(equation, shapes, rng, options.torch)
        if is_view:  # opt_einsum returns its input, transposed; tnlang always makes a new array
            views += 1
            continue
        ours, theirs = best_times(calls, seconds=0.003, rounds=3)
        if theirs < ours:  # a short timing is noisy
            ours, theirs = best_times(calls, seconds=0.03, rounds=5)
        rows.append(
            (theirs / ours, ours, equation, shapes, np.asarray(calls[1]()).flags.c_contiguous)
        )
    print(f"left out {views} that are only views")
    # On NumPy, tnlang's result is row-major. The peer's often is not, which saves it a copy.
    for name, chosen in (
        ("all", rows),
        ("where the peer's is row-major", [r for r in rows if r[4]]),
    ):
        ratios = [row[0] for row in chosen]
        print(
            f"{name}: {len(ratios)}, geometric mean {geometric_mean(ratios):.2f}, "
            f"least {min(ratios):.2f}, below 0.8: {sum(ratio < 0.8 for ratio in ratios)}"
        )
    for ratio, seconds, *case in sorted(rows)[:12]:
        print(f"{ratio:.2f}", duration(seconds), *case)


if __name__ == "__main__":
    main()
