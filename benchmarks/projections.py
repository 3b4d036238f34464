"""Applying a random projection, against opt_einsum and cotengra precompiled on their best trees.

The peers get the same drawn cores as constants, and take a batch stacked or item by item, whichever
is quicker. Each is tried on the trees of cotengra's searches and on sweeps along the chain, and
keeps its quickest. That takes minutes; `--trees FILE` keeps the choice between runs.
"""

import argparse
import json
import math
import time
import tracemalloc
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import cotengra
import numpy as np
import opt_einsum

import tnlang as tn
from benchmarks.contractions import search_trees
from benchmarks.timing import best_times, duration
from tnlang.ir import evaluate
from tnlang.runtime.constants import constant_array
from tnlang.sketching.operands import as_operand, batches
from tnlang.transforms.composing import contract

MAP_RANKS = {"tt": 10, "cp": 25}
PEERS = {
    "opt_einsum": [opt_einsum.contract_expression],
    "cotengra": [
        partial(cotengra.einsum_expression, sort_contraction_indices=sort) for sort in (False, True)
    ],
}


def unit_model(net, seed):
    """A random model, scaled so that its norm is near 1."""
    arrays = tn.random_arrays(net, seed)
    return tn.Model(net, {name: a / math.sqrt(a.size / a.shape[-1]) for name, a in arrays.items()})


def cases(order, size):
    """Each case's name, its projection as a function of k, and its input."""
    for form in ("tt", "cp", "dense"):
        if form == "dense":
            shape = (size,) * min(order, int(math.log(10**5, size)))
            items = np.random.default_rng(0).standard_normal((32, *shape))
        else:
            shape = (size,) * order
            net = getattr(tn.formats, form)(shape, 10)
            items = [unit_model(net, seed) for seed in range(32)]
        for kind, rank in MAP_RANKS.items():
            make = partial(tn.RandomProjection, shape, kind=kind, rank=rank)
            yield f"{kind}_{form}", make, items[0]
            yield f"{kind}_{form}_32", make, items


class Einsum:
    """One application of a projection, as the peers see it."""

    def __init__(self, rp, x):
        operand = batches(x)[0][1] if isinstance(x, list) else as_operand(x)
        net, arrays = operand.network, operand.arrays
        self.inputs = [arrays[node.name] for node in net.nodes]
        net = contract(net, range(len(net.shape))[-len(rp.shape) :], rp.network)
        self.cores = [constant_array(net, node) for node in net.nodes[len(self.inputs) :]]
        self.equation = tn.to_einsum(net)
        self.shapes = [array.shape for array in (*self.inputs, *self.cores)]
        self.scale = math.prod(evaluate(factor, net.size_values) for factor in net.scale)

    def call(self, peer, variant, path):
        count = len(self.inputs)
        expression = PEERS[peer][variant](
            self.equation,
            *self.shapes[:count],
            *self.cores,
            constants=list(range(count, len(self.shapes))),
            optimize=[tuple(pair) for pair in path],
        )
        return partial(expression, *self.inputs)

    def sweeps(self):
        """Paths along the chain from either end; for a dense input, the map is formed first."""
        count, total = len(self.inputs), len(self.shapes)
        if count == 1:
            chains = [[*range(1, total), 0]]
        else:
            chains = [
                [node for site in sites for node in (site, count + site)[::step]]
                for sites in (range(count), range(count)[::-1])
                for step in (1, -1)
            ]
        for first, *rest in chains:
            pairs = zip([first, *range(total, 2 * total - 2)], rest, strict=True)
            yield opt_einsum.paths.ssa_to_linear(list(pairs))

    def flops(self, path):
        options = {"shapes": True, "optimize": list(path)}
        return opt_einsum.contract_path(self.equation, *self.shapes, **options)[1].opt_cost

    def best_trees(self):
        """For each peer, the variant and the path on which it is quickest."""
        found = search_trees(self.equation, self.shapes)
        flops = {tuple(map(tuple, path)): self.flops(path) for path in (*found, *self.sweeps())}
        paths = [path for path in flops if flops[path] < 3 * min(flops.values())]
        return {
            peer: min(
                [(variant, path) for variant in range(len(variants)) for path in paths],
                key=lambda choice, peer=peer: seconds_of(self.call(peer, *choice)),
            )
            for peer, variants in PEERS.items()
        }


def seconds_of(call):
    """The CPU time of a call, repeated while it is short."""
    times = []
    while sum(times) < 0.3 and len(times) < 5:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def compare(options):
    kept = options.trees and options.trees.exists()
    trees = json.loads(options.trees.read_text()) if kept else {}
    seconds, ratios = {}, {}
    print("| Map and input | First call | tnlang | opt_einsum | cotengra | Speed-up |")
    print("|---" * 6 + "|")
    for name, make, x in cases(options.order, options.size):
        if options.names and name not in options.names:
            continue
        if name not in trees:
            # On a batch, trying every tree with all the rows would take too long.
            rows = min(options.k, 100) if name.endswith("_32") else options.k
            trees[name] = Einsum(make(rows), x).best_trees()
            if options.trees:
                options.trees.write_text(json.dumps(trees))
        rp = make(options.k)
        einsum = Einsum(rp, x)
        start = time.perf_counter()
        value = rp(x)
        first = time.perf_counter() - start
        calls = [partial(rp, x), *[einsum.call(peer, *trees[name][peer]) for peer in PEERS]]
        assert np.linalg.norm(value - einsum.scale * calls[2]()) < 1e-9 * np.linalg.norm(value)
        times = best_times(calls, rounds=options.rounds)
        if singly := seconds.get(name.removesuffix("_32")):
            times[1:] = np.minimum(times[1:], 32 * np.array(singly[1:]))
        seconds[name] = times
        ratios[name] = min(times[1:]) / times[0]
        cells = " | ".join(map(duration, (first, *times)))
        print(f"| `{name}` | {cells} | {ratios[name]:.2f} |", flush=True)
    for title, is_dense in (("train and CP inputs", False), ("dense inputs", True)):
        if chosen := [ratio for name, ratio in ratios.items() if ("dense" in name) == is_dense]:
            print(f"{title}: geometric mean {geometric_mean(chosen):.2f}, least {min(chosen):.2f}")


def growth(options):
    print("| Order | First call | Later calls | Variance | Peak memory |\n" + "|---" * 5 + "|")
    for order in (25, 50, 100, 200):
        x = unit_model(tn.formats.tt((options.size,) * order, 10), 0)
        make = partial(tn.RandomProjection, x.shape, options.k, rank=10)
        start, rp = time.perf_counter(), make()
        rp(x)
        first = time.perf_counter() - start
        times = best_times([partial(rp, x)], rounds=options.rounds)
        start = time.perf_counter()
        rp.variance(x)
        cells = " | ".join(map(duration, (first, *times, time.perf_counter() - start)))
        tracemalloc.start()
        make()(x)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(f"| {order} | {cells} | {peak / 1e6:.0f} MB |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases to run, such as tt_cp_32 (default: all)")
    parser.add_argument("--order", type=int, default=25)
    parser.add_argument("--size", type=int, default=3, help="of each mode")
    parser.add_argument("-k", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3, help="of timing, of which the best counts")
    parser.add_argument("--trees", type=Path, help="a JSON file that keeps the peers' trees")
    parser.add_argument("--growth", action="store_true", help="time and memory against the order")
    options = parser.parse_args()
    (growth if options.growth else compare)(options)


if __name__ == "__main__":
    main()
