"""The experiment of Rakhshan and Rabusseau, "Tensorized Random Projections" (AISTATS 2020).

How far is Z = |f(x)|^2 from 1, on average, for a train x of rank 10 and norm 1? The results are
compared with projection_distortion.csv, which a separate NumPy program made from other draws.
"""

import argparse
import csv
from itertools import groupby
from pathlib import Path

import numpy as np

import tnlang as tn

ROWS_AT_ONCE = 5000


def reference_cells():
    with Path(__file__).with_suffix(".csv").open(newline="") as file:
        return list(csv.DictReader(file))


def unit_train(size, order):
    net = tn.formats.tt((size,) * order, rank=10)
    arrays = tn.random_arrays(net)
    both = {f"{side}_{name}": array for side in "ab" for name, array in arrays.items()}
    norm = np.sqrt(tn.compile(tn.transforms.inner(net, net), effort=1)(both))
    return tn.Model(net, {name: array / norm ** (1 / order) for name, array in arrays.items()})


def squared_rows(x, kind, rank, cores, count):
    """The squares of many independent rows' outputs. The mean of any k of them is a sample of Z."""
    if kind == "gaussian":
        # A dense map of 3^25 columns cannot be drawn, but it treats all unit vectors alike.
        x, rank = np.full(4, 0.5), None
    at_once = min(count, ROWS_AT_ONCE)
    outputs = [
        tn.RandomProjection(x.shape, at_once, kind=kind, rank=rank, cores=cores, seed=seed)(x)
        for seed in range(count // at_once)
    ]
    return at_once * np.concatenate(outputs) ** 2


def distortion(squares, k):
    """The mean of |Z - 1| and its standard error.

    Z has heavy tails, which samples miss. As E Z = 1, the bounded 2 max(0, 1 - Z) serves too.
    """
    samples = 2 * np.maximum(0, 1 - squares.reshape(-1, k).mean(axis=1))
    return samples.mean(), samples.std(ddof=1) / np.sqrt(len(samples))


def measure(cells, count):
    """Each reference cell with our value, and their distance in standard errors."""
    columns = ("d", "N", "kind", "rank", "cores")
    for (size, order, kind, rank, cores), curve in groupby(cells, lambda c: [*map(c.get, columns)]):
        squares = squared_rows(unit_train(int(size), int(order)), kind, int(rank), cores, count)
        for cell in curve:
            value, error = distortion(squares, int(cell["k"]))
            spread = np.hypot(error, float(cell["folded_standard_error"]))
            yield cell | {"ours": value, "distance": (value - float(cell["folded"])) / spread}


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.4), layout="constrained")
    normal = [cell for cell in results if cell["cores"] == "normal"]
    settings = [(key, list(run)) for key, run in groupby(normal, lambda c: (c["d"], c["N"]))]
    panels = figure.subplots(1, len(settings), sharey=True, squeeze=False)[0]
    for panel, ((size, order), cells) in zip(panels, settings, strict=True):
        for (kind, rank), curve in groupby(cells, lambda cell: (cell["kind"], cell["rank"])):
            k, ours, theirs = np.array([[c["k"], c["ours"], c["folded"]] for c in curve], float).T
            label = kind if kind == "gaussian" else f"{kind}, rank {rank}"
            (line,) = panel.loglog(k, ours, "--" if kind == "cp" else "-", label=label)
            panel.loglog(k, theirs, "o", color=line.get_color(), markersize=3)
        panel.set(title=f"{order} modes of size {size}", xlabel="k")
        panel.set_xticks(k, [f"{value:g}" for value in k])
    panels[0].set_ylabel("mean |Z - 1|")
    panels[0].legend(fontsize="small", ncols=2, title="lines: tnlang; dots: reference")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50, help="thousands of rows for each map")
    parser.add_argument("--plot", type=Path, help="where to save a picture (needs the draw extra)")
    parser.add_argument("--quick", action="store_true", help="only the first two maps")
    options = parser.parse_args()
    cells, rows = reference_cells(), 5000 * max(options.rows // 5, 1)
    if options.quick:
        cells, rows = cells[:10], 10_000

    print("   d   N  map       rank  cores          k    ours  reference")
    line = "{d:>4}{N:>4}  {kind:<10}{rank:>4}  {cores:<11}{k:>5}{ours:>8.3f}{folded:>11}"
    results = []
    for cell in measure(cells, rows):
        results.append(cell)
        print(line.format(**cell), flush=True)
    distances = np.array([cell["distance"] for cell in results])
    print(
        f"{len(results)} cells differ from the reference by {np.sqrt(np.mean(distances**2)):.2f} "
        f"standard errors (root mean square), and at most by {np.abs(distances).max():.1f}"
    )
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
