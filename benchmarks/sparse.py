"""Sparse tensors: reading against numpy.loadtxt, and fitting against pyttb and SciPy's svds.

python -m benchmarks.sparse [large] [sweeps] [fits] [--seed N]

It needs pyttb. Run it on one BLAS thread.
"""

import argparse
import collections
import gzip
import re
import resource
import sysconfig
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import tnlang as tn
from benchmarks.timing import duration
from tnlang import io

RANK, SWEEPS = 10, 3


def summed(positions, values, shape):
    positions, numbers = np.unique(positions, axis=0, return_inverse=True)
    return tn.Entries(positions, np.bincount(numbers.ravel(), values), shape, unlisted="zero")


def uniform(shape, count, rng):
    flat = np.sort(rng.choice(np.prod(shape), count, replace=False))
    positions = np.stack(np.unravel_index(flat, shape), 1)
    return tn.Entries(positions, rng.exponential(size=count), shape, unlisted="zero")


def topics(shape, count, rng):
    """Counts of events from 2 * RANK topics, each with a power law on each axis."""
    parts = []
    for size in rng.multinomial(count, rng.dirichlet(np.full(2 * RANK, 3))):
        draws = [rng.permutation(n)[(n ** rng.random(size)).astype(int) - 1] for n in shape]
        parts.append(np.stack(draws, 1))
    return summed(np.concatenate(parts), np.ones(count), shape)


def blocks(shape, count, rng):
    """Outer products of short signed vectors, and as many entries of noise."""
    side, noise = round((count / 2 / RANK) ** (1 / len(shape))), uniform(shape, count // 2, rng)
    positions, values = [noise.indices], [0.3 * rng.standard_normal(count // 2)]
    for _ in range(RANK):
        inside = np.indices((side,) * len(shape)).reshape(len(shape), -1)
        chosen = [
            rng.choice(n, side, replace=False)[at] for n, at in zip(shape, inside, strict=True)
        ]
        positions.append(np.stack(chosen, 1))
        values.append(np.prod([rng.standard_normal(side)[at] for at in inside], 0))
    return summed(np.concatenate(positions), np.concatenate(values), shape)


def words(shape, count, rng):
    """Real data: log(1 + count) of the runs of words in Python's own library."""
    files = rng.permutation(sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")))
    text = re.findall(rb"[a-z]+", b" ".join(file.read_bytes() for file in files).lower())[:count]
    numbers = {word: n for n, (word, _) in enumerate(collections.Counter(text).most_common())}
    runs = np.lib.stride_tricks.sliding_window_view([numbers[word] for word in text], len(shape))
    runs = runs[(runs < shape).all(1)]
    counts = summed(runs, np.ones(len(runs)), shape)
    return tn.Entries(counts.indices, np.log1p(counts.values), shape, unlisted="zero")


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def as_pyttb(x):
    import pyttb

    return pyttb.sptensor(x.indices, x.values[:, None], x.shape)


def our_sweep(x):
    """The mean seconds of a few sweeps of `tn.fit` after its first, and the seconds to that one."""
    net = tn.formats.cp(x.shape, RANK)
    start, stamps = time.perf_counter(), []

    def note(_):
        stamps.append(time.perf_counter())
        if len(stamps) > SWEEPS:
            raise KeyboardInterrupt

    tn.fit(x, net, progress=note)
    return (stamps[-1] - stamps[0]) / (len(stamps) - 1), stamps[0] - start


def their_sweep(x):
    """The same for cp_als, which reports no progress: the difference between two runs."""
    import pyttb

    tensor, options = as_pyttb(x), {"stoptol": 0, "printitn": 0, "fixsigns": False}
    pyttb.cp_als(pyttb.sptenrand((2, 2), nonzeros=2), 1, printitn=0)  # its first call compiles
    first, more = (timed(pyttb.cp_als, tensor, RANK, maxiters=n, **options)[1] for n in (1, 3))
    return (more - first) / 2, first


def print_sweeps(name, x):
    ours = our_sweep(x)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    theirs = their_sweep(x)
    for title, mine, other in zip(("a sweep", "to the first"), ours, theirs, strict=True):
        print(f"{name}, {title}: {duration(mine)}, pyttb {duration(other)}, {other / mine:.1f}x")
    return peak


def large(rng):
    x = uniform((100_000, 50_000, 1000), 5_000_000, rng)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "x.tns.gz")
        with gzip.open(path, "wt", compresslevel=1) as file:
            for rows in np.array_split(np.arange(len(x.values)), 50):
                lines = zip(*(x.indices[rows].T + 1).tolist(), x.values[rows].tolist(), strict=True)
                file.writelines(map("%d %d %d %.6f\n".__mod__, lines))
        rounds = [[timed(read, path)[1] for read in (io.read_data, np.loadtxt)] for _ in range(2)]
    ours, plain = np.min(rounds, axis=0)
    print(f"reading: {duration(ours)}, loadtxt {duration(plain)}, {ours / plain:.2f}x as long")
    print(f"peak memory before pyttb ran: {print_sweeps('5,000,000 nonzeros', x):.2f} GB")


def sweeps(rng):
    for make, shape, count in (
        (uniform, (300, 200, 100), 5000),
        (words, (5000,) * 3, 500_000),
        (topics, (20_000, 5000, 300, 24), 500_000),
        (blocks, (200,) * 6, 100_000),
    ):
        print_sweeps(f"{make.__name__} {shape}", make(shape, count, rng))


def peers(x):
    """Each peer's error, from its default start and from its spectral one."""
    import pyttb

    def by_svds():
        matrix = scipy.sparse.csr_array((x.values, x.indices.T), x.shape)
        values = scipy.sparse.linalg.svds(matrix, RANK, rng=0)[1]
        return np.sqrt(1 - values @ values / (x.values @ x.values))

    def by_cp_als(init):
        np.random.seed(0)
        tensor = as_pyttb(x)
        if init == "nvecs":  # cp_als refuses its own, which are complex for a sparse tensor
            init = pyttb.ktensor([tensor.nvecs(n, RANK).real.copy() for n in range(tensor.ndims)])
        return 1 - pyttb.cp_als(tensor, RANK, init=init, printitn=0)[2]["fit"]

    if len(x.shape) == 2:
        return {"svds": by_svds}
    return {f"cp_als, {init}": lambda init=init: by_cp_als(init) for init in ("random", "nvecs")}


def fits(rng):
    for peer in peers(x := uniform((30, 30, 30), 2000, rng)).values():  # imports aside
        peer()
    tn.fit(x, tn.formats.cp(x.shape, 2), restarts=0)
    for make in (topics, blocks, words):
        for shape in (4000, 3000), (2000, 1000, 500), (500, 400, 300, 200):
            x = make(shape, 60_000, rng)
            model, seconds = timed(tn.fit, x, tn.formats.cp(shape, RANK))
            cells = [f"{make.__name__} {shape}", f"{model.error:.4f} in {duration(seconds)}"]
            for name, peer in peers(x).items():
                error, seconds = timed(peer)
                cells.append(f"{name} {error:.4f} in {duration(seconds)}")
            print("| " + " | ".join(cells) + " |")


def main():
    parts = {part.__name__: part for part in (large, sweeps, fits)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.parts:
        parts[name](np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
