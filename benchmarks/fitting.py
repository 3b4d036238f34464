"""Fitting: speed against TensorLy and quimb, recovery of exact targets, and growth with size.

python -m benchmarks.fitting [speed] [recovery] [regression] [completion] [growth]
"""

import argparse
import functools
import statistics
import time
import timeit
import tracemalloc
import warnings

import numpy as np

import tnlang as tn
from benchmarks import datasets, ordinary_problems
from benchmarks.timing import duration, forget_plans
from tnlang.formats import cp, ring, tt, tucker

SEEDS = range(10)
RANKS = {
    "camera": {"cp": 30, "ring": 6, "tucker": [8, 8, 8, 8]},
    "astronaut": {"cp": 30, "ring": 5, "tucker": [24, 24, 3]},
    "pines": {"cp": 12, "ring": 4, "tucker": [16, 16, 6]},
    "kinetic": {"cp": 4, "ring": 3, "tucker": [4, 4, 4, 4]},
}


def iterations_needed(peers):
    """1.01 times the first peer's final error, and how soon each peer that gets there does."""
    goal = 1.01 * list(peers[0].errors())[-1]
    counts = {
        peer.name: next((n for n, error in enumerate(peer.errors(), 1) if error <= goal), None)
        for peer in peers
    }
    return goal, {name: count for name, count in counts.items() if count}


def least_time(run):
    """The best of five runs, or of fewer when they are slow."""
    times = [timeit.timeit(run, number=1)]
    return min(times + timeit.repeat(run, number=1, repeat=min(4, int(0.4 / times[0]))))


def cold_fit_time(x, net, tol, seed):
    """Seconds to reach `tol`, with nothing planned or compiled beforehand."""
    forget_plans()
    start = time.perf_counter()
    model = tn.fit(x, net, tol=tol, seed=seed)
    return time.perf_counter() - start if model.met_goal else np.inf


def speed():
    from benchmarks.fitting_peers import quimb_peers, tensorly_peers

    # Once glibc has freed a block this large, it stops paging in every temporary array anew,
    # which would slow the peers more than tnlang.
    np.ones(3_000_000).sum()
    print("| Data | Format | Error | tnlang | Peers' defaults | Best peer setting | Lead |")
    print("|---|---|---|---|---|---|---|")
    leads = []
    for name, formats in RANKS.items():
        x = datasets.real_tensor(name)
        x = x.reshape((16,) * 4) if x.ndim == 2 else x
        for kind, rank in formats.items():
            net = getattr(tn.formats, kind)(x.shape, rank)
            peers = [*tensorly_peers(x, kind, rank, 0), *quimb_peers(x, net, 0)]
            goal, counts = iterations_needed(peers)
            peers = [peer for peer in peers if peer.name in counts]
            runs = [functools.partial(peer.run, counts[peer.name]) for peer in peers]
            timed = list(zip(map(least_time, runs), peers, strict=True))
            best, peer = min(timed, key=lambda pair: pair[0])
            default = min(seconds for seconds, peer in timed if peer.is_default)
            ours = statistics.median(cold_fit_time(x, net, goal, seed) for seed in range(5))
            leads.append((default / ours, best / ours))
            print(
                f"| {name} | {kind} {rank} | {goal:.4f} | {duration(ours)} | {duration(default)} "
                f"| {duration(best)} ({peer.name}) | {default / ours:.1f}x, {best / ours:.1f}x |"
            )
    means = [statistics.geometric_mean(column) for column in zip(*leads, strict=True)]
    print("Geometric mean: {:.2f}x over the defaults, {:.2f}x over the best".format(*means))


def distance(model, tensor):
    return np.linalg.norm(model.to_dense() - tensor) / np.linalg.norm(tensor)


def recovery():
    print("| Structure | All entries | 20% | 10% |\n|---|---|---|---|")
    for name, bonds in (datasets.HIDDEN_STRUCTURES | datasets.LOOPY_STRUCTURES).items():
        net, cells = datasets.network_of(bonds), []
        for observed in (1, 0.2, 0.1):
            recovered, start = 0, time.process_time()
            for seed in SEEDS:
                x = datasets.gaussian_tensor(net, seed)
                model = tn.fit(datasets.with_missing(x, observed, seed), net, seed=seed)
                recovered += distance(model, x) <= 1e-4
            cells.append(f"{recovered} ({(time.process_time() - start) / len(SEEDS):.2f} s)")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def samples_of(net, order, count, seed):
    weight = datasets.gaussian_tensor(net, seed)
    x = np.random.default_rng(seed).standard_normal((count, *net.shape[:order]))
    return tn.Samples(x, np.tensordot(x, weight, order)), weight


def regression():
    print("| Weight | Outputs | Samples | A dense solve needs | Recovered |\n|---|---|---|---|---|")
    for name, net, order, count in [
        ("cp 2 of 10x10x10", cp((10, 10, 10), 2), 3, 300),
        ("train 3 of 8x8x8", tt((8, 8, 8), 3), 3, 350),
        ("ring 2 of 6x6x6x5", ring((6, 6, 6, 5), 2), 3, 80),
        ("train 2 of 8x8x3x3", tt((8, 8, 3, 3), 2), 2, 25),
    ]:
        problems = [samples_of(net, order, count, seed) for seed in SEEDS]
        recovered = sum(distance(tn.fit(data, net), weight) <= 1e-4 for data, weight in problems)
        outputs, dense = np.prod(net.shape[order:], dtype=int), np.prod(net.shape[:order])
        print(f"| {name} | {outputs} | {count} | {dense} | {recovered} |", flush=True)


PATCHES = """
leg y[1], x[1] : 8; leg y[2], x[2] : 2; leg y[3..4], x[3..4] : 4; leg y[5], x[5] : 2; leg c : 3
edge r[1] : 64; edge r[2] : 80; edge r[3] : 25; edge r[4] : 6
node A(y[1], x[1], r[1]); node E(r[4], y[5], x[5], c)
for n in 2..4 { node G[n](r[n-1], y[n], x[n], r[n]) }
output (y[1..5]), (x[1..5]), c
"""


def completion():
    import skimage.data

    print("| Data | Network | Plain | tnlang | Time |\n|---|---|---|---|---|")
    rng = np.random.default_rng(0)
    for factor in (1, 10):
        shape = (20_000 * factor, 5000 * factor, 30)
        at, values = ordinary_problems.skewed_entries(shape, 600_000 * factor, 3, 0.5, 3.5, rng)
        count = 375_000 * factor
        problem = ordinary_problems.listed(at[:count], values[:count], cp(shape, 8))
        report(f"{len(problem.target.values):,} ratings", "cp 8", problem)
    x, net = skimage.data.astronaut().astype(float), tn.parse(PATCHES)
    problem = ordinary_problems.masked(x, rng.random(x.shape) > 0.1, net)
    problem = problem._replace(error_of=lambda model: distance(model, x))
    report("10% of `astronaut`", f"train of {net.num_parameters:,}", problem, smooth=(0, 1))


def report(data, network, problem, **options):
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # of slices with no rating
        model = tn.fit(problem.target, problem.network, **options)
    seconds = duration(time.perf_counter() - start)
    errors = f"{problem.plain_error:.3f} | {problem.error_of(model):.3f}"
    print(f"| {data} | {network} | {errors} | {seconds} |", flush=True)


def growing_problems(factor):
    """Each kind of target, with `factor` times the usual amount of data."""
    rng = np.random.default_rng(0)

    def noisy(array):
        return array + 0.05 * array.std() * rng.standard_normal(array.shape)

    def model_of(net):
        return tn.Model(net, tn.random_arrays(net, seed=1))

    net = cp((100 * factor, 100, 100), 8)
    yield f"array {net.shape}, cp 8", noisy(model_of(net).to_dense()), net
    net = tucker((100 * factor, 100, 100), 10)
    yield f"array {net.shape}, tucker 10", noisy(model_of(net).to_dense()), net
    net, count = cp((300, 300, 300), 4), 100_000 * factor
    indices = rng.integers(0, 300, (count, 3))
    entries = tn.Entries(indices, noisy(model_of(net).at(indices)), net.shape)
    yield f"{count} entries of {net.shape}, cp 4", entries, net
    net = tt((8, 8, 8), 3)
    x = rng.standard_normal((2000 * factor, *net.shape))
    yield (
        f"{len(x)} samples of {net.shape}, tt 3",
        tn.Samples(x, noisy(model_of(net).predict(x))),
        net,
    )
    shape = (4,) * (10 * factor)
    yield f"model, cp 5 of order {len(shape)} to tt 5", model_of(cp(shape, 5)), tt(shape, 5)
    net = tt((20 * factor, 20, 20), 3)
    y = noisy(model_of(net).to_dense())

    def log_cosh(w):
        return np.logaddexp(w - y, y - w).sum(), np.tanh(w - y)

    yield f"loss of {net.shape}, tt 3", tn.Loss(log_cosh, net.shape), net


def growth():
    print("| Target | Time | Sweeps | Peak memory | Error |\n|---|---|---|---|---|")
    for pair in zip(growing_problems(1), growing_problems(10), strict=True):
        for name, data, net in pair:
            states, start = [], time.perf_counter()
            model = tn.fit(data, net, progress=states.append)
            seconds = time.perf_counter() - start
            tracemalloc.start()
            tn.fit(data, net, restarts=0)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            cells = (
                name,
                duration(seconds),
                len(states),
                f"{peak / 1e6:.0f} MB",
                f"{model.error:.3g}",
            )
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    parts = {part.__name__: part for part in (speed, recovery, regression, completion, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default all")
    tn.fit(np.eye(3), cp((3, 3), 2))  # the imports are not part of any time
    for name in parser.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
