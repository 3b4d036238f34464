"""Applying a random projection, against opt_einsum and cotengra precompiled on their best trees.

The peers get the same drawn cores, and batches already stacked. Each is timed on the trees from
its own search and on the sweeps from both ends, and keeps its quickest.
"""

import argparse
import json
import math
import time
import tracemalloc
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import opt_einsum

import tnlang as tn
from benchmarks.contractions import peer_calls, search_trees
from benchmarks.timing import best_times, duration
from tnlang.ir import evaluate
from tnlang.runtime.constants import constant_array
from tnlang.sketching.operands import as_operand, batches
from tnlang.transforms.composing import contract

MAP_RANKS = {"tt": 10, "cp": 25}


def unit_model(net, seed):
    """A random model whose arrays have norm about sqrt(rank), so that its own is near 1."""
    arrays = tn.random_arrays(net, seed)
    return tn.Model(net, {name: a / math.sqrt(a.size / a.shape[-1]) for name, a in arrays.items()})


def cases(order, size, k):
    """Each case's name, its projection and its input."""
    for form in ("tt", "cp", "dense"):
        shape = (size,) * (min(order, int(math.log(10**5, size))) if form == "dense" else order)
        for kind, rank in MAP_RANKS.items():
            rp = tn.RandomProjection(shape, k, kind=kind, rank=rank)
            if form == "dense":
                items = np.random.default_rng(0).standard_normal((32, *shape))
            else:
                net = getattr(tn.formats, form)(shape, 10)
                items = [unit_model(net, seed) for seed in range(32)]
            yield f"{kind}_{form}", rp, items[0]
            yield f"{kind}_{form}_32", rp, items


def as_einsum(rp, x):
    """The equation, operands and scale of one application."""
    net, arrays = batches(x)[0][1] if isinstance(x, list) else as_operand(x)
    net = contract(net, range(len(net.shape))[-len(rp.shape) :], rp.network)
    operands = [arrays[n.name] if n.name in arrays else constant_array(net, n) for n in net.nodes]
    return tn.to_einsum(net), operands, math.prod(evaluate(f, net.size_values) for f in net.scale)


def sweeps(count, order):
    """Paths along the chain from either end, for `count` input nodes and `order` cores."""
    for sites in (range(order), range(order)[::-1]):
        for paired in (False, True):
            chain = [[site, count + site] if count > 1 else [1 + site] for site in sites]
            if not paired:
                chain = [[node] for site in chain for node in site]
            pairs, front = [], 0 if count == 1 else None
            for group in chain:
                if len(group) == 2:
                    pairs.append(group)
                    group = [count + order + len(pairs) - 1]
                if front is not None:
                    pairs.append([front, *group])
                    group = [count + order + len(pairs) - 1]
                (front,) = group
            yield opt_einsum.paths.ssa_to_linear(pairs)


def compare(options):
    trees = (
        json.loads(options.trees.read_text()) if options.trees and options.trees.exists() else {}
    )
    ratios = {}
    print("| Map and input | First call | tnlang | opt_einsum | cotengra | Speed-up |")
    print("|---" * 6 + "|")
    for name, rp, x in cases(options.order, options.size, options.k):
        if options.names and name not in options.names:
            continue
        equation, operands, scale = as_einsum(rp, x)
        shapes = [operand.shape for operand in operands]
        if name not in trees:
            order = len(rp.shape)
            paths = [*search_trees(equation, shapes), *sweeps(len(shapes) - order, order)]
            costs = [
                opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=list(path))[1]
                for path in paths
            ]
            least = min(cost.opt_cost for cost in costs)
            trees[name] = [p for p, c in zip(paths, costs, strict=True) if c.opt_cost < 3 * least]
            if options.trees:
                options.trees.write_text(json.dumps(trees))
        start = time.perf_counter()
        value = rp(x)
        first = time.perf_counter() - start
        calls = [partial(rp, x), *peer_calls(equation, shapes, trees[name], operands).values()]
        assert np.linalg.norm(value - scale * calls[2]()) < 1e-9 * np.linalg.norm(value), name
        times = best_times(calls, rounds=3)
        ratios[name] = min(times[1:]) / times[0]
        cells = " | ".join(map(duration, (first, *times)))
        print(f"| `{name}` | {cells} | {ratios[name]:.2f} |", flush=True)
    for title, is_dense in (("train and CP inputs", False), ("dense inputs", True)):
        if chosen := [ratio for name, ratio in ratios.items() if ("dense" in name) == is_dense]:
            print(f"{title}: geometric mean {geometric_mean(chosen):.2f}, least {min(chosen):.2f}")


def growth(options):
    print("| Order | First call | Later calls | Peak memory | Variance |\n" + "|---" * 5 + "|")
    for order in (25, 50, 100, 200):
        x = unit_model(tn.formats.tt((options.size,) * order, 10), 0)
        make = partial(tn.RandomProjection, x.shape, options.k, rank=10)
        start, rp = time.perf_counter(), make()
        rp(x)
        first = time.perf_counter() - start
        times = best_times([partial(rp, x), partial(rp.variance, x)], rounds=1)
        tracemalloc.start()
        make()(x)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        cells = (
            order,
            duration(first),
            duration(times[0]),
            f"{peak / 1e6:.0f} MB",
            duration(times[1]),
        )
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases to run, such as tt_cp_32 (default: all)")
    parser.add_argument("--order", type=int, default=25)
    parser.add_argument("--size", type=int, default=3, help="of each mode")
    parser.add_argument("-k", type=int, default=1000)
    parser.add_argument("--trees", type=Path, help="a JSON file that keeps the peers' trees")
    parser.add_argument("--growth", action="store_true", help="time and memory against the order")
    options = parser.parse_args()
    (growth if options.growth else compare)(options)


if __name__ == "__main__":
    main()
