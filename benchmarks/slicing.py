"""A contraction past its memory limit: measured peak, extra flops, and speed-up on Dask workers."""

import argparse
import resource
import threading
import time

import numpy as np
import psutil
from distributed import Client, LocalCluster

import tnlang as tn
from benchmarks.contractions import load_cases

GRID = """
let L = 7
rank D = 12
edge h[1..L, 1..L-1], v[1..L-1, 1..L] : D
for y in 1..L { for x in 1..L {
  node T[y, x](h[y, x-1] if x > 1, v[y-1, x] if y > 1, h[y, x] if x < L, v[y, x] if y < L)
} }
"""
LIMIT = 10**9


def timed(program, arrays):
    start = time.perf_counter()
    return program(arrays), time.perf_counter() - start


def memory(net, arrays):
    whole = tn.compile(net, memory_limit=10**12, effort=1)
    sliced = tn.compile(net, memory_limit=LIMIT, effort=1)
    before = psutil.Process().memory_info().rss
    value, seconds = timed(sliced, arrays)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"unsliced {whole.peak_bytes / 1e9:.2f} GB; {sliced.slices} slices: planned "
        f"{sliced.peak_bytes / 1e9:.2f} GB, measured {(peak - before) / 1e9:.2f} GB, "
        f"{sliced.flops / whole.flops:.2f}x the flops, {seconds:.1f} s, value {value:.10g}"
    )


def workers(net, arrays):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}
    results = []
    for count, kill in ((1, False), (2, False), (2, True)):
        cluster = LocalCluster(n_workers=count, threads_per_worker=1, **settings)
        with cluster, Client(cluster) as client:
            program = tn.compile(net, memory_limit=LIMIT // 16, effort=1, executor=client)
            if kill:
                victim = psutil.Process(cluster.workers[0].pid)
                threading.Timer(results[1][1] / 2, victim.kill).start()
            results.append(timed(program, arrays))
        value, seconds = results[-1]
        print(f"{count} workers{', one killed' * kill}: {seconds:.1f} s, value {value:.10g}")
    assert all(np.array_equal(value, results[0][0]) for value, _ in results)
    print(f"two workers are {results[0][1] / results[1][1]:.2f}x as fast as one")


def random_graph(size):
    """The workloads' random 3-regular graph of 80 nodes, with larger edges."""
    equation, shapes = load_cases()["randreg_80"]
    return tn.from_einsum(equation, *[(size,) * len(shape) for shape in shapes])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["graph", "grid", "workers"])
    part = parser.parse_args().part
    net = tn.parse(GRID) if part == "grid" else random_graph(5)
    (workers if part == "workers" else memory)(net, tn.random_arrays(net))


if __name__ == "__main__":
    main()
