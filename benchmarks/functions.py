"""`tn.search` on sampled functions, beside teneva's cross with its cache.

    python -m benchmarks.functions [--others] [--no-peer] [--seed N] [PATTERN ...]

teneva is given long axes as binary digits, and a complex function as one more axis of two parts. It
stops as soon as it is within `tol` on entries that cost it no calls, and is then rounded as far as
stays so. Each row shows the best of its settings and of two orders of the digits.
"""

import argparse
import math
import time
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import tnlang as tn
from benchmarks.function_problems import OTHERS, PROBLEMS

TOLERANCES = (1e-4, 1e-8, 1e-12)
MOST_PEER_CALLS = 500_000
# The first rank, and what each half of a sweep adds.
PEER_SETTINGS = ((4, 3), (3, 1), (1, 2), (1, 1))


class Result(NamedTuple):
    calls: int
    parameters: int
    error: float
    seconds: float

    def __str__(self):
        return f"{self.calls:9,} {self.parameters:8,} {self.error:8.1e} {self.seconds:5.1f} s"


class Metered:
    """A function that counts the distinct positions that it is given, and its own time."""

    def __init__(self, f):
        self.f, self.batches, self.seconds = f, [], 0.0

    def __call__(self, positions):
        start = time.perf_counter()
        self.batches.append(positions)
        values = self.f(positions)
        self.seconds += time.perf_counter() - start
        return values

    def calls(self):
        return len({row.tobytes() for batch in self.batches for row in batch})


def entries(problem, count, seed):
    positions = np.random.default_rng(seed).integers(
        problem.shape, size=(count, len(problem.shape))
    )
    return positions, problem.f(positions)


def error_of(at, positions, values):
    return np.linalg.norm(at(positions) - values) / np.linalg.norm(values)


def ours(problem, tol, seed):
    f, start = Metered(problem.f), time.perf_counter()
    model = tn.search(tn.Function(f, problem.shape), tol=tol, seed=seed)
    seconds = time.perf_counter() - start - f.seconds
    error = error_of(model.at, *entries(problem, 10_000, 1001))
    return Result(f.calls(), model.parameters, error, seconds)


def digit_orders(shape):
    """Lists of (axis, stride, size): axis by axis and, for several long ones, scale by scale."""
    if max(shape) <= 64:
        return [[(axis, 1, size) for axis, size in enumerate(shape)]]
    bits = [(a, size >> n, 2) for a, size in enumerate(shape) for n in range(1, size.bit_length())]
    return [bits, sorted(bits, key=lambda bit: -bit[1])][: len(shape)]


def rounded_train(cores, tol):
    """By SVDs: `teneva.truncate` works with Gram matrices, which lose the digits past 1e-8."""
    net = tn.formats.tt([core.shape[1] for core in cores], [len(core) for core in cores[1:]])
    pairs = zip(cores, net.inputs.items(), strict=True)
    arrays = {name: core.reshape(shape) for core, (name, shape) in pairs}
    arrays = list(tn.Model(net, arrays).round(tol).arrays.values())
    return [arrays[0][None], *arrays[1:-1], arrays[-1][..., None]]


def peer(problem, tol, seed, digits, start_rank, rise, most_calls):
    import teneva

    # Its own test of convergence is not used here, and takes gigabytes once ranks pass 50.
    teneva.accuracy = lambda *_: 1.0
    axes, strides, sizes = np.array(digits).T
    units = (axes[:, None] == np.arange(len(problem.shape))) * strides[:, None]
    known, tested = entries(problem, 2000, 1000), entries(problem, 10_000, 1001)
    is_complex, f = np.iscomplexobj(known[1]), Metered(problem.f)

    def real(rows):
        values = f(rows[:, : len(sizes)] @ units)
        return np.where(rows[:, -1], values.imag, values.real) if is_complex else values

    def error(cores, positions, values):
        def part(*last):
            rows, lines = np.ones((len(positions), 1)), positions[:, axes] // strides % sizes
            for core, line in zip(cores, [*lines.T, *last], strict=True):
                products = (rows @ core.reshape(len(core), -1)).reshape(len(rows), *core.shape[1:])
                rows = products[np.arange(len(rows)), line]
            return rows[:, 0]

        found = part(0) + 1j * part(1) if is_complex else part()
        return error_of(lambda _: found, positions, values)

    def is_done(cores, *_):
        start = time.perf_counter()
        sweeps.append((error(cores, *known), teneva.copy(cores)))
        f.seconds += time.perf_counter() - start
        return bool(sweeps[-1][0] <= tol)

    sweeps, start = [], time.perf_counter()
    last = teneva.cross(
        real,
        teneva.rand([*sizes, *[2] * is_complex], start_rank, seed=seed),
        m=most_calls * (1 + is_complex),
        dr_min=rise,
        dr_max=rise,
        cache={},
        m_cache_scale=math.inf,
        nswp=100,
        cb=is_done,
    )
    seconds = time.perf_counter() - start - f.seconds
    reached, cores = min([*sweeps, (error(last, *known), last)], key=lambda sweep: sweep[0])
    for share in (2, 1, 0.5, 0.25, 0.1, 0.01):
        rounded = rounded_train(cores, share * tol)
        if error(rounded, *known) <= max(tol, 1.1 * reached):
            break
    return Result(f.calls(), sum(core.size for core in rounded), error(rounded, *tested), seconds)


def best_peer(problem, tol, seed):
    """A setting stops at the calls of the best so far. If the first fails, no other is tried."""
    results = []
    for setting in PEER_SETTINGS:
        for digits in digit_orders(problem.shape):
            most = min([MOST_PEER_CALLS] + [r.calls for r in results if r.error <= 3 * tol])
            results.append(peer(problem, tol, seed, digits, *setting, most))
        best = min(results, key=lambda result: (max(result.error, 3 * tol), result.calls))
        if best.error > 3 * tol:
            break
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", help="parts of the names of the functions to run")
    parser.add_argument("--others", action="store_true", help="the functions kept out of tuning")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"{'':35}" + "    calls    params    error    time  " * (2 - options.no_peer))
    rows = []
    for name, problem in (OTHERS if options.others else PROBLEMS).items():
        for tol in TOLERANCES * any(part in name for part in options.patterns or [""]):
            results = [ours(problem, tol, options.seed)]
            if not options.no_peer:
                results.append(best_peer(problem, tol, options.seed))
                rows.append((problem.suits_a_train, *results))
            print(f"{name:28} {tol:5.0e}", *results, sep=" ", flush=True)
    for title, chosen in (("suit a train", [row for row in rows if row[0]]), ("all", rows)):
        for field in ("calls", "parameters", "seconds") * bool(chosen):
            ratios = [getattr(theirs, field) / getattr(mine, field) for _, mine, theirs in chosen]
            print(f"{title}: teneva's {field} over tnlang's, {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
