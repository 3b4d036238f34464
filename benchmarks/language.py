"""Time reading, printing, formatting and rewriting specs, at one size and at ten times it.

python -m benchmarks.language
"""

import random
import subprocess
import sys
import time
from pathlib import Path

import tnlang as tn
from benchmarks.timing import best_times, duration
from tnlang.syntax import format_source, rewrite

TRAIN = Path(__file__).parents[1] / "examples" / "train.tn"


def looped_train(nodes):
    return tn.load(TRAIN, N=nodes, R=2).source


def flat_ring(nodes):
    lines = [f"leg i[{n}] : 2\nedge r[{n}] : 3" for n in range(nodes)]
    lines += [f"node G[{n}](r[{n}], i[{n}], r[{(n + 1) % nodes}])" for n in range(nodes)]
    return "\n".join(lines)


def tables(numbers):
    """Constants of 100 numbers each, as in a converted graphical model."""
    rng = random.Random(0)

    def table():
        return [[[round(rng.random(), 8) for _ in range(4)] for _ in range(5)] for _ in range(5)]

    lines = [f"node F[{n}](a, b, c) = {table()}" for n in range(numbers // 100)]
    return "\n".join(["hyperedge a, b : 5", "hyperedge c : 4", "node G[1](); node G[2]()", *lines])


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def main():
    check = [sys.executable, "-m", "tnlang", "check", str(TRAIN)]
    small = {
        "tnlang check, whole process": lambda: subprocess.run(
            check, capture_output=True, check=True
        ),
        "load examples/train.tn": lambda: tn.load(TRAIN),
        "formats.tt": lambda: tn.formats.tt((3, 4, 5, 6), rank=2),
        "from_einsum": lambda: tn.from_einsum("ij,jk,kl->il", (2, 3), (3, 4), (4, 5)),
    }
    for name, seconds in zip(small, best_times(list(small.values()), rounds=3), strict=True):
        print(f"{name:30}{duration(seconds):>10}")
    print(f"\n{'':30}" + "".join(f"{name:>10}" for name in ("parse", "print", "format", "rewrite")))
    for make, size in ((looped_train, 1000), (flat_ring, 1000), (tables, 100_000)):
        for scaled in (size, 10 * size):
            text = make(scaled)
            net, parsing = timed(tn.parse, text)
            grown = tn.transforms.add_edge(net, "G[1]", "G[2]")
            jobs = [(str, net), (format_source, text), (rewrite, text, grown)]
            times = [parsing, *(timed(*job)[1] for job in jobs)]
            label = f"{make.__name__} {scaled:,}"
            print(f"{label:30}" + "".join(f"{duration(seconds):>10}" for seconds in times))


if __name__ == "__main__":
    main()
