"""Every feature's time and memory, from Python and from the command, at one size and ten times it.

Each job runs in a process of its own, so nothing is cached but the imports. From Python it runs
on one BLAS thread and with the default threads; a command runs with the default.
"""

import argparse
import contextlib
import gc
import importlib
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import tnlang as tn
from benchmarks.timing import duration, forget_plans
from tnlang.memory import format_bytes
from tnlang.sklearn import TensorNetworkClassifier
from tnlang.syntax import format_source

LAZY_MODULES = [f"tnlang.{name}" for name in ("fitting", "search", "sketching", "drawing")]
RSS_UNIT = 1 if sys.platform == "darwin" else 1024

# Name and usual size, the Python job on the inputs `d`, and the same job as a command.
FEATURES = [
    ("Start-up", None, "check ring.tn"),
    ("Parse 3,000 lines", lambda d: tn.load("long.tn"), "check long.tn"),
    ("Format 3,000 lines", lambda d: format_source(d.long.source), "fmt long.tn"),
    ("Expand 1,000 named networks", lambda d: tn.load("named.tn"), "check named.tn"),
    ("Convert 1,000 UAI factors", None, "convert chain.uai -o out.tn"),
    (
        "A formula of 1,000,000 entries",
        lambda d: tn.compile("formula.tn")(),
        "run formula.tn -o out.npy",
    ),
    ("Compile 1,000 nodes", lambda d: tn.compile(d.long, effort=1), "info long.tn"),
    (
        "Run 1,000 nodes, scaled",
        lambda d: tn.compile(d.long, effort=1).scaled(d.long_arrays),
        "run long.tn --random --log10",
    ),
    (
        "Run to 5,000,000 entries",
        lambda d: tn.compile(d.wide, effort=1)(d.wide_arrays),
        "run wide.tn --random -o out.npy",
    ),
    (
        "Gradient of the same",
        lambda d: (lambda v, pull: pull(v))(*tn.compile(d.wide, effort=1).vjp(d.wide_arrays)),
        None,
    ),
    (
        "Run 200,000,000 flops in slices",
        lambda d: tn.compile(d.knot, effort=1, memory_limit=10**6)(tn.random_arrays(d.knot)),
        "run knot.tn --random --memory-limit 1MB",
    ),
    ("A first einsum, batch of 2,000", lambda d: tn.einsum("bij,ia,jc,ace->eb", *d.batch), None),
    (
        "Round a sum of trains of 30",
        lambda d: d.sum.round(1e-3),
        "round sum.npz --tol 1e-3 -o out.npz",
    ),
    ("Round a product of the same", lambda d: (d.sum * d.sum).round(max_rank=12), None),
    (
        "Round a sum of rings of 12",
        lambda d: d.rings.round(0.03),
        "round rings.npz --tol 0.03 -o out.npz",
    ),
    (
        "Round a CP of 40 terms",
        lambda d: d.terms.round(0.03),
        "round terms.npz --tol 0.03 -o out.npz",
    ),
    (
        "Norm and inner product of rings of 12",
        lambda d: (d.rings.norm(), d.rings.inner(d.rings)),
        None,
    ),
    ("5,000 entries of a tree of 25", lambda d: d.tree.at(d.positions), None),
    ("Slice, sum and normalize the same", lambda d: d.tree[1, :2].sum(3).normalized(), None),
    ("Fit a ring, 120,000 entries", lambda d: tn.fit(d.x, d.ring), "fit x.npy ring.tn"),
    (
        "Complete from 24,000 entries",
        lambda d: tn.fit(d.entries, d.ring),
        "fit x.tns ring.tn --unlisted missing",
    ),
    (
        "Regress on 1,000 samples",
        lambda d: tn.fit(d.samples, d.weight),
        "fit y.npy weight.tn --features features.npy",
    ),
    ("Recompress a train of 10", lambda d: tn.fit(d.train, d.half), "fit train.npz half.tn"),
    ("Fit a loss, 120,000 entries", lambda d: tn.fit(d.loss, d.cp, restarts=0), None),
    (
        "Fit counts, 120,000 entries",
        lambda d: tn.fit(d.counts, d.cp, loss="poisson"),
        "fit counts.npy cp.tn --loss poisson",
    ),
    (
        "Fit nonnegative, 120,000 entries",
        lambda d: tn.fit(d.counts, d.cp, nonnegative=True),
        "fit counts.npy cp.tn --nonnegative",
    ),
    (
        "Fit a sparse tensor, 24,000 entries",
        lambda d: tn.fit(d.sparse, d.cp),
        "fit x.tns cp.tn --unlisted zero",
    ),
    (
        "Classify 300 samples",
        lambda d: TensorNetworkClassifier(features="polynomial").fit(*d.classes),
        None,
    ),
    ("Search a function of 4 variables", lambda d: tn.search(d.function, tol=1e-6), None),
    *[
        (
            f"Search `{method}`, 120,000 entries",
            lambda d, method=method: tn.search(d.x, d.start.get(method), tol=0.02, method=method),
            f"search x.npy {start} --tol 0.02 --method {method}",
        )
        for method, start in (("auto", ""), ("greedy", ""), ("ranks", "ring.tn --set R=1"))
    ],
    (
        "Project a train of 10",
        lambda d: tn.RandomProjection(d.train.shape, 200, rank=10)(d.train),
        "project train.npz -k 200 --rank 10 -o out.npy",
    ),
    (
        "Variance for the same",
        lambda d: tn.RandomProjection(d.train.shape, 200, rank=10).variance(d.train),
        None,
    ),
    (
        "Project 120,000 entries",
        lambda d: tn.RandomProjection(d.x.shape, 200)(d.x),
        "project x.npy -k 200 -o out.npy",
    ),
    (
        "Least squares on 5 trains",
        lambda d: tn.sketching.least_squares(d.columns, d.columns[0]),
        None,
    ),
    (
        "SVD of a train matrix of 4,000 rows",
        lambda d: tn.sketching.randomized_svd(d.matrix, 10),
        None,
    ),
    ("Save 1,000 arrays", lambda d: d.model.save("out.npz"), None),
    ("Load 1,000 arrays", lambda d: tn.load_model("long.npz"), None),
    ("Draw 100 nodes", lambda d: tn.drawing.draw(d.grid, "out.svg"), "draw grid.tn -o out.svg"),
]


def model_of(net, seed=1, decay=1.0):
    """A value near 1 however long the chain. Along each last axis, slices fall by `decay`."""
    arrays = tn.random_arrays(net, seed).items()
    arrays = {name: a * decay ** np.arange(a.shape[-1]) for name, a in arrays}
    return tn.Model(
        net, {n: a * math.sqrt(a.shape[-1]) / np.linalg.norm(a) for n, a in arrays.items()}
    )


def unit(net, seed, decay=0.6):
    model = model_of(net, seed, decay)
    return model / model.norm()


def smooth_distance(gap):
    roots = np.sqrt(1 + gap * gap)
    return roots.sum(), gap / roots


def make_specs(d, times, rng):
    count = 1000 * times
    lines = [f"dim d{n} = 2\nedge r[{n}] : 3" for n in range(count)]
    lines += [f"node G[{n}](r[{n}], r[{(n + 1) % count}])" for n in range(count)]
    d.long = tn.parse("\n".join(lines))
    d.named = tn.parse(f"""network Pair() {{ leg i, k : 3; edge j : 2; node A(i, j); node B(j, k) }}
        edge r[1..{count}] : 3
        for n in 1..{count} {{ node P[n](r[n], r[n % {count} + 1]) = Pair() }}""")
    d.formula = tn.parse(f"leg i : {count}; leg j : 1000; node K(i, j) = cos(i / j) / (i + j)")
    d.knot = tn.from_einsum("abz,acz,bd,cd,bc->z", *[(70, 70, 290 * times)] * 2, *[(70, 70)] * 3)
    d.wide = tn.formats.tucker((100 * times, 250, 200), 12)
    d.grid = tn.formats.grid((2,) * 100 * times, 3)
    d.long_arrays, d.wide_arrays = tn.random_arrays(d.long), tn.random_arrays(d.wide)
    d.batch = list(map(rng.standard_normal, [(2 * count, 30, 20), (30, 7), (20, 9), (7, 9, 5)]))
    scopes = [f"2 {n} {n + 1}" for n in range(count)]
    tables = [f"4 {' '.join(map(str, row))}" for row in rng.random((count, 4))]
    lines = ["MARKOV", count + 1, "2 " * (count + 1), count, *scopes, *tables]
    Path("chain.uai").write_text("\n".join(map(str, lines)))


def make_models(d, times, rng):
    formats = tn.formats
    d.model = tn.Model(d.long, d.long_arrays)
    d.train = model_of(formats.tt((4,) * 10 * times, 8))
    d.half = formats.tt(d.train.shape, 4)
    d.columns = [unit(formats.tt((4,) * 10, 3), seed) for seed in range(5 * times)]
    train, ring = formats.tt((5,) * 30 * times, 7), formats.ring((4,) * 12 * times, 3)
    d.sum, d.rings = [unit(net, 1, 0.4) + 0.01 * unit(net, 2, 0.4) for net in (train, ring)]
    d.terms = unit(formats.cp((35, 25, 45, 15), 40 * times), 1, 0.93 ** (1 / times))
    d.tree = unit(formats.hierarchical((6,) * 25 * times, 5), 1)
    d.positions = rng.integers(6, size=(5000, d.tree.ndim))
    d.matrix = unit(formats.tt_matrix((4 * times, 10, 10, 10), (4 * times, 10, 10, 10), 5), 1)
    for name, model in {
        "long": d.model,
        **{n: getattr(d, n) for n in ("train", "sum", "rings", "terms")},
    }.items():
        model.save(f"{name}.npz")


def make_data(d, times, rng):
    shape, count = (20 * times, 24, 25, 10), 1000 * times
    d.ring, d.cp = tn.formats.ring(shape, 3), tn.formats.cp(shape, 5)
    d.start = {"ranks": tn.formats.ring(shape, 1)}
    d.x = model_of(d.ring).to_dense()
    d.x += 0.01 * d.x.std() * rng.standard_normal(shape)
    at = np.argwhere(rng.random(shape) < 0.2)
    d.entries = tn.Entries(at, d.x[tuple(at.T)], shape)
    d.sparse = tn.Entries(at, d.x[tuple(at.T)], shape, unlisted="zero")
    rates = tn.Model(d.cp, {name: rng.gamma(1, size=size) for name, size in d.cp.inputs.items()})
    d.counts = rng.poisson(rates.to_dense())
    data = model_of(d.cp).to_dense()
    data /= data.std()
    d.loss = tn.Loss(lambda w: smooth_distance(w - data), shape)
    d.weight = tn.formats.tt((8, 9, 10), 3)
    features = rng.standard_normal((count, 8, 9, 10))
    y = model_of(d.weight).predict(features)
    y += 0.02 * y.std() * rng.standard_normal(count)
    d.samples = tn.Samples(features, y)
    points = rng.uniform(-1, 1, (300 * times, 6))
    d.classes = points, points[:, 0] * points[:, 3] + 0.3 * points[:, 5] > 0
    d.function = tn.Function(lambda at: 1 / (1 + (at**2).mean(1) / 144), (12,) * 4 * times)
    for name, array in {"x": d.x, "y": y, "features": features, "counts": d.counts}.items():
        np.save(name, array)
    np.savetxt("x.tns", np.column_stack([at + 1, d.x[tuple(at.T)]]), "%d %d %d %d %.9g")


def make_inputs(times):
    """The inputs at `times` their usual size, also written as files in the current folder."""
    d, rng = SimpleNamespace(), np.random.default_rng(0)
    for make in (make_specs, make_models, make_data):
        make(d, times, rng)
    for name, value in vars(d).items():
        if isinstance(value, tn.Network):
            Path(f"{name}.tn").write_text(value.source or str(value))
    forget_plans()
    tn.parse("node a()")  # loading the grammar counts as an import
    return d


def _run_job(number):
    before = psutil.Process().memory_info().rss
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        FEATURES[number][1](_run_job.inputs)
        seconds = time.perf_counter() - start
    return seconds, max(0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT - before)


def in_python(number, inputs, threads):
    """Seconds, and the growth of the process's memory."""
    _run_job.inputs = inputs
    gc.freeze()  # or the child would copy every page of this process while it collects
    with threadpool_limits(threads), ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(_run_job, number).result()


def as_command(line):
    environment = os.environ | {"PYTHONPATH": str(Path(tn.__file__).parents[1])}
    start = time.perf_counter()
    command = [sys.executable, "-m", "tnlang", *line.split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, 3):
        sys.exit(f"tnlang {line}\n{done.stderr}")
    return time.perf_counter() - start


def cells(number, inputs, with_command):
    """One size's times on one thread, with the default threads and as a command; and its memory."""
    _, job, line = FEATURES[number]
    command = duration(as_command(line)) if line and with_command else ""
    if not job:
        return ["", "", command, ""]
    runs = [in_python(number, inputs, threads) for threads in (1, None)]
    if runs[0][0] < 0.3:  # the system's first touch of memory can outlast a short job
        runs = [
            min(run, in_python(number, inputs, n)) for run, n in zip(runs, (1, None), strict=True)
        ]
    (alone, memory), (shared, _) = runs
    return [duration(alone), duration(shared), command, format_bytes(memory)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the features named with one of these")
    parser.add_argument("--no-commands", action="store_true")
    options = parser.parse_args()
    for module in ("cotengra", "scipy.optimize", "matplotlib.figure", *LAZY_MODULES):
        importlib.import_module(module)
    rows = {
        number: [name]
        for number, (name, _, _) in enumerate(FEATURES)
        if not options.words or any(word in name for word in options.words)
    }
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            inputs = make_inputs(times)
            for number, row in rows.items():
                found = cells(number, inputs, not options.no_commands)
                row += found[:-1] if times == 1 else found
                print(*row, sep=" | ", file=sys.stderr)
    print("| Job | One thread | Default | Command | 10x: one thread | Default | Command | Memory |")
    print("|---" * 8 + "|")
    for row in rows.values():
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
