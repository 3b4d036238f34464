"""Rounding sums and products of trains, against teneva and quimb; and growth with the order.

python -m benchmarks.rounding [speed] [unseen] [tiny] [growth]
"""

import argparse
import functools
import operator
import statistics
import time
import tracemalloc
from typing import NamedTuple

import numpy as np

import tnlang as tn
from benchmarks.timing import duration, forget_plans


class Case(NamedTuple):
    """`job` names the trains x and y and the operator A. `ranks` are theirs, in that order."""

    job: str
    order: int
    size: int
    ranks: tuple[int, ...]
    tol: float | None
    max_rank: int | None = None
    # Each further direction of a bond weighs this much less, as in a train of a smooth function.
    decay: float = 1.0


CASES = {
    "speed": [
        Case("x + x", 20, 10, (10,), 1e-10),
        Case("x + x", 100, 4, (40,), 1e-6),
        Case("x + y", 50, 10, (20, 20), 1e-4, decay=0.6),
        Case("x + y", 30, 8, (60, 60), 1e-10, decay=0.7),
        Case("x + y", 40, 10, (30, 30), None, 30, decay=0.7),
        Case("eight", 50, 10, (15,), 1e-8),
        Case("x * x", 30, 10, (10,), 1e-10),
        Case("x * y", 100, 4, (10, 10), 1e-4, decay=0.4),
        Case("x * y", 20, 10, (10, 12), None, 20, decay=0.4),
        Case("A @ x", 40, 4, (30, 4), 1e-6, decay=0.5),
        Case("A @ x", 100, 2, (20, 5), None, 20, decay=0.4),
    ],
    "unseen": [
        Case("x + x", 60, 2, (16,), 1e-12),
        Case("x + x", 25, 20, (50,), None, 50),
        Case("x + y", 80, 3, (10, 14), 1e-6, decay=0.3),
        Case("x + y", 24, 16, (40, 25), 1e-3, decay=0.8),
        Case("eight", 100, 5, (10,), 1e-12),
        Case("x * x", 60, 5, (10,), 1e-5, decay=0.5),
        Case("x * y", 35, 6, (11, 10), 1e-9, decay=0.3),
        Case("x * y", 50, 2, (10, 10), None, 12, decay=0.4),
        Case("A @ x", 20, 8, (12, 10), None, 24, decay=0.4),
        Case("A @ x", 64, 2, (40, 3), 1e-10, decay=0.6),
    ],
    # Cores of a few hundred numbers, where Python's own overhead decides.
    "tiny": [
        Case("x + x", 20, 2, (10,), 1e-6),
        Case("x + y", 20, 2, (10, 10), 1e-6, decay=0.3),
        Case("A @ x", 20, 2, (10, 3), 1e-6, decay=0.5),
    ],
}


def random_cores(order, sizes, rank, decay, rng):
    """With axes (left, *sizes, right), and a product whose entries are about 1."""
    weights = decay ** np.arange(rank)
    weights /= np.linalg.norm(weights)
    cores = [rng.standard_normal((rank, *sizes, rank)) * weights for _ in range(order)]
    return [cores[0][:1], *cores[1:-1], cores[-1][..., :1] / weights[0]]


def as_model(cores):
    ranks, sizes = [len(core) for core in cores[1:]], [core.shape[1] for core in cores]
    is_matrix = cores[0].ndim == 4
    net = tn.formats.tt_matrix(sizes, sizes, ranks) if is_matrix else tn.formats.tt(sizes, ranks)
    return tn.Model(net, {"G": [cores[0][0], *cores[1:-1], cores[-1][..., 0]]})


def combined(job, x, y, add=operator.add, multiply=operator.mul, apply=operator.matmul):
    if job == "eight":
        return functools.reduce(add, [x] * 8)
    other = x if job in ("x + x", "x * x") else y
    return apply(y, x) if "@" in job else add(x, other) if "+" in job else multiply(x, other)


def teneva_runs(case, x, y):
    import teneva

    def apply(matrix, vector):
        """teneva has no operators, so its cores are formed by the quickest NumPy."""
        return [
            np.tensordot(a, g, (2, 1))
            .transpose(0, 3, 1, 2, 4)
            .reshape(len(a) * len(g), a.shape[1], -1)
            for a, g in zip(matrix, vector, strict=True)
        ]

    def run(is_eigh):
        exact = combined(case.job, x, y, teneva.add, teneva.mul, apply)
        return teneva.truncate(exact, case.tol or 1e-14, case.max_rank or 10**9, is_eigh=is_eigh)

    return {"teneva (eigh)": lambda: run(True), "teneva (svd)": lambda: run(False)}, lambda z: z


def quimb_runs(case, x, y):
    import quimb.tensor as qtn

    def chain(cores):
        arrays = [cores[0][0], *cores[1:-1], cores[-1][..., 0]]
        if cores[0].ndim == 4:
            return qtn.MatrixProductOperator(arrays, shape="ludr")
        return qtn.MatrixProductState(arrays, shape="lpr")

    def multiply(first, second):
        """quimb has no such product."""
        return chain(
            [
                (a[:, None, :, :, None] * b[None, :, :, None, :]).reshape(
                    len(a) * len(b), a.shape[1], -1
                )
                for a, b in zip(first, second, strict=True)
            ]
        )

    pair = (x, y) if "*" in case.job else (chain(x), chain(y))
    cutoff = (case.tol or 1e-14) ** 2 / (case.order - 1)
    options = {"max_bond": case.max_rank, "cutoff": cutoff, "cutoff_mode": "rsum2"}

    def run(method):
        exact = combined(case.job, *pair, multiply=multiply, apply=lambda a, v: a.apply(v))
        exact.compress(method=method, **options)
        return exact

    def lazily(method):
        layers = pair[1].apply(pair[0], contract=False)
        chosen = {"max_bond": case.max_rank, "cutoff": 0.0} if "src" in method else options
        return qtn.tensor_network_1d_compress(layers, method=method, **chosen)

    def cores_of(state):
        state.permute_arrays("lpr")
        first, *middle, last = [state[n].data for n in range(case.order)]
        return [first[None], *middle, last[..., None]]

    runs = {f"quimb ({m})": functools.partial(run, m) for m in ("svd", "svd:eig")}
    if "@" in case.job:
        methods = ("dm", "zipup", "src") if case.max_rank else ("dm", "zipup")
        runs |= {f"quimb ({m})": functools.partial(lazily, m) for m in methods}
    return runs, cores_of


def seconds_of(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def compare(case, rng):
    """Our time when warm and when cold, and the quickest peer setting that is as accurate."""
    x = random_cores(case.order, [case.size], case.ranks[0], case.decay, rng)
    y = random_cores(
        case.order, [case.size] * (1 + ("@" in case.job)), case.ranks[-1], case.decay, rng
    )
    first, second = as_model(x), as_model(y)
    first = first.reshape(-1) if "@" in case.job else first

    def ours():
        return combined(case.job, first, second).round(case.tol, case.max_rank)

    rounded = ours()
    exact = combined(case.job, first, second)
    error = (exact - rounded).norm() / (norm := exact.norm())
    assert abs(rounded.error - error) <= 1e-6 * error + 2e-13, (rounded.error, error)
    runs, times = {"tnlang": ours}, {"tnlang": seconds_of(ours)}
    for settings, cores_of in (teneva_runs(case, x, y), quimb_runs(case, x, y)):
        for name, run in settings.items():
            theirs = as_model(cores_of(run())).reshape(exact.shape)
            goal = case.tol or 1.05 * error + 1e-7
            # A setting that leaves the ranks much higher has not done the job.
            if (
                exact - theirs
            ).norm() <= goal * norm and theirs.parameters < 1.5 * rounded.parameters:
                runs[name], times[name] = run, seconds_of(run)
    rivals = sorted(times.keys() - {"tnlang"}, key=times.get)[:2]
    for name in ["tnlang", *rivals] * 3:
        times[name] = min(times[name], seconds_of(runs[name]))
    cold = min(forget_plans() or seconds_of(ours) for _ in range(2))
    rival = min(rivals, key=times.get)
    return rounded, times["tnlang"], cold, rival, times[rival]


def speed(cases):
    # Once glibc has freed a block this large, it stops paging in every temporary array anew.
    np.ones(3_000_000).sum()
    print("| Job | Shape | Ranks | Goal | Left | Error | tnlang | Cold | Best peer | Lead |")
    print("|---|---|---|---|---|---|---|---|---|---|")
    leads = []
    for case in cases:
        rounded, ours, cold, peer, theirs = compare(case, np.random.default_rng(0))
        leads.append((theirs / ours, theirs / cold))
        goal = f"tol {case.tol:g}" if case.tol else f"rank {case.max_rank}"
        decay = f", decay {case.decay}" if case.decay < 1 else ""
        rank = max(array.shape[0] for array in list(rounded.arrays.values())[1:])
        print(
            f"| {case.job} | {case.size}^{case.order} | {', '.join(map(str, case.ranks))}{decay} "
            f"| {goal} | {rank} | {rounded.error:.2g} | {duration(ours)} | {duration(cold)} "
            f"| {duration(theirs)}, {peer} | {theirs / ours:.2f}x |"
        )
    warm, cold = zip(*leads, strict=True)
    print(
        f"\nGeometric mean {statistics.geometric_mean(warm):.2f}x, least {min(warm):.2f}x; "
        f"cold {statistics.geometric_mean(cold):.2f}x, least {min(cold):.2f}x"
    )


def growth():
    print("| Job | Order | Time | Per node | Peak memory | Over the result |")
    print("|---" * 6 + "|")
    rng = np.random.default_rng(0)
    for job, ranks in (("x + y", (20, 20)), ("x * y", (10, 10))):
        for order in (30, 100, 300, 1000):
            x, y = [as_model(random_cores(order, [4], rank, 0.5, rng)) for rank in ranks]

            def run(job=job, x=x, y=y):
                return combined(job, x, y).round(max_rank=20)

            seconds = min(seconds_of(run) for _ in range(3))
            tracemalloc.start()
            size = 8 * run().parameters
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"| {job} | {order} | {duration(seconds)} | {duration(seconds / order)} "
                f"| {peak / 1e6:.3g} MB | {peak / size:.1f}x |"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*CASES, "growth"])
    for part in parser.parse_args().parts:
        growth() if part == "growth" else speed(CASES[part])
