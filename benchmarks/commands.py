"""Time each command from start to exit, with its peak memory, on small and large files.

python -m benchmarks.commands
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.io
from PIL import Image

from tnlang.memory import format_bytes

ROOT = Path(__file__).parents[1]
SMALL = [
    "check ring.tn",
    "fmt --check ring.tn",
    "info ring.tn",
    "run ring.tn --random -o ring.npy",
    "fit ring.npy ring.tn -o ring.npz",
    "search ring.npy --tol 1e-6",
    "project ring.npz -k 100 -o out.npy",
    "draw ring.tn -o out.svg",
]
LARGE = [
    "run sum.tn X=400MB.npy",
    "run sum.tn X=400MB.npz",
    "run sum.tn X=400MB.mat",
    "run sum.tn X=12-megapixels.png",
    "run sum.tn X=1500000-entries.tns",
    "convert 10000-factors.uai -o chain.tn",
    "run chain.tn --log10",
]


def write_large_files():
    rng = np.random.default_rng(0)
    Path("sum.tn").write_text(
        "dim d[1..3]; for n in 1..3 { hyperedge i[n] : d[n] }; node X(i[1..3])"
    )
    array = rng.standard_normal((500, 500, 200))
    np.save("400MB.npy", array)
    np.savez("400MB.npz", array)
    scipy.io.savemat("400MB.mat", {"x": array})
    pixels = rng.integers(256, size=(3000, 4000, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("12-megapixels.png", compress_level=1)
    positions = np.unravel_index(rng.choice(200**3, 1_500_000, replace=False), (200,) * 3)
    entries = np.column_stack([np.transpose(positions) + 1, rng.random(1_500_000)])
    np.savetxt("1500000-entries.tns", entries, "%d %d %d %.6f")
    count = 10_000
    words = ["MARKOV", count + 1, *[4] * (count + 1), count]
    words += [f"2 {n} {n + 1}" for n in range(count)]
    words += [" ".join(map(str, [16, *table])) for table in rng.random((count, 16)).round(6)]
    Path("10000-factors.uai").write_text("\n".join(map(str, words)))


def measure(line):
    """Seconds and peak bytes. A small launcher keeps this process's own memory out of the peak."""
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", launcher, sys.executable, "-m", "tnlang", *line.split()]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"tnlang {line}\n{done.stderr}")
    seconds, peak = done.stdout.split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def report(lines, repeats):
    for line in lines:
        seconds, peak = min(measure(line) for _ in range(repeats))
        print(f"| `{line}` | {seconds:.2f} s | {format_bytes(peak)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=["small", "large"])
    only = parser.parse_args().only
    print("| `tnlang` | Time | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        if only != "large":
            shutil.copy(ROOT / "examples" / "ring.tn", scratch)
            report(SMALL, repeats=3)
        if only != "small":
            write_large_files()
            report(LARGE, repeats=1)


if __name__ == "__main__":
    main()
