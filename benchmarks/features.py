"""Every feature's time and memory, from Python and from the command, at one size and ten times it.

Each job runs once in a process of its own, so nothing is cached but the imports.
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

import tnlang as tn
from benchmarks.timing import duration
from tnlang.memory import format_bytes
from tnlang.syntax import format_source

RSS_UNIT = 1 if sys.platform == "darwin" else 1024

# Name and usual size, the Python job on the inputs `d`, and the same job as a command.
FEATURES = [
    ("Start-up", None, "check ring.tn"),
    ("Parse 3,000 lines", lambda d: tn.load("long.tn"), "check long.tn"),
    ("Format 3,000 lines", lambda d: format_source(d.long.source), "fmt long.tn"),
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
    ("Save 1,000 arrays", lambda d: d.model.save("out.npz"), None),
    ("Load 1,000 arrays", lambda d: tn.load_model("long.npz"), None),
    ("Draw 100 nodes", lambda d: tn.drawing.draw(d.grid, "out.svg"), "draw grid.tn -o out.svg"),
]


def model_of(net):
    """Arrays scaled to keep a long chain's value near 1."""
    arrays = tn.random_arrays(net, seed=1)
    return tn.Model(net, {name: a / math.sqrt(a.size / a.shape[-1]) for name, a in arrays.items()})


def make_inputs(times):
    """The inputs at `times` their usual size, also written as files in the current folder."""
    d, rng, count = SimpleNamespace(), np.random.default_rng(0), 1000 * times
    lines = [f"dim d{n} = 2\nedge r[{n}] : 3" for n in range(count)]
    lines += [f"node G[{n}](r[{n}], r[{(n + 1) % count}])" for n in range(count)]
    d.long = tn.parse("\n".join(lines))
    d.wide = tn.formats.tucker((100 * times, 250, 200), 12)
    d.long_arrays, d.wide_arrays = tn.random_arrays(d.long), tn.random_arrays(d.wide)
    d.model = tn.Model(d.long, d.long_arrays)

    shape = (20 * times, 24, 25, 10)
    d.ring, d.cp = tn.formats.ring(shape, 3), tn.formats.cp(shape, 5)
    d.start = {"ranks": tn.formats.ring(shape, 1)}
    d.x = model_of(d.ring).to_dense()
    d.x += 0.01 * d.x.std() * rng.standard_normal(shape)
    at = np.argwhere(rng.random(shape) < 0.2)
    d.entries = tn.Entries(at, d.x[tuple(at.T)], shape)
    data = model_of(d.cp).to_dense()
    d.loss = tn.Loss(
        lambda w: (np.hypot(1, w - data).sum(), (w - data) / np.hypot(1, w - data)), shape
    )
    d.weight = tn.formats.tt((8, 9, 10), 3)
    features = rng.standard_normal((count, 8, 9, 10))
    y = model_of(d.weight).predict(features) + 0.02 * rng.standard_normal(count)
    d.samples = tn.Samples(features, y)
    d.train = model_of(tn.formats.tt((4,) * 10 * times, 8))
    d.half, d.grid = tn.formats.tt(d.train.shape, 4), tn.formats.grid((2,) * 100 * times, 3)

    for name in ("long", "wide", "ring", "weight", "half", "grid"):
        Path(f"{name}.tn").write_text(getattr(d, name).source)
    for name, array in (("x", d.x), ("y", y), ("features", features)):
        np.save(name, array)
    np.savetxt("x.tns", np.column_stack([at + 1, d.x[tuple(at.T)]]), "%d %d %d %d %.9g")
    d.train.save("train.npz")
    d.model.save("long.npz")
    return d


def _run_job(number):
    before = psutil.Process().memory_info().rss
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        FEATURES[number][1](_run_job.inputs)
    seconds = time.perf_counter() - start
    return seconds, max(0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT - before)


def in_python(number, inputs):
    """Seconds, and the growth of the process's memory."""
    _run_job.inputs = inputs
    gc.freeze()  # or the child would copy every page of this process while it collects
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(_run_job, number).result()


def as_command(line):
    environment = os.environ | {"PYTHONPATH": str(Path(tn.__file__).parents[1])}
    start = time.perf_counter()
    command = [sys.executable, "-m", "tnlang", *line.split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, 3):
        sys.exit(f"tnlang {line}\n{done.stderr}")
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the features named with one of these")
    words = parser.parse_args().words
    for module in ("cotengra", "scipy.optimize", "matplotlib.figure", "tnlang.search"):
        importlib.import_module(module)
    rows = {
        number: [name]
        for number, (name, _, _) in enumerate(FEATURES)
        if not words or any(word in name for word in words)
    }
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            inputs = make_inputs(times)
            for number, row in rows.items():
                _, job, line = FEATURES[number]
                seconds, memory = in_python(number, inputs) if job else (None, None)
                row += [duration(seconds), format_bytes(memory)] if job else ["", ""]
                row.append(duration(as_command(line)) if line else "")
                print(*row, file=sys.stderr)
    print(
        "| Job | Python | Memory | Command | 10x: Python | Memory | Command |\n" + "|---" * 7 + "|"
    )
    for row in rows.values():
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
