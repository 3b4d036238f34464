"""Calling a compiled program, against opt_einsum and cotengra precompiled on their best trees.

Each peer is timed on several trees, from both libraries' searches and from tnlang's own, and keeps
its quickest. Finding those trees takes minutes; `--trees FILE` keeps them between runs.
"""

import argparse
import json
import math
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import cotengra
import numpy as np
import opt_einsum

import tnlang as tn
from benchmarks.timing import best_times, duration

MANY_SMALL_STEPS = {"tucker_tiny", "tt_inner_25", "tt_inner_100", "ising_14", "factor_graph"}


def load_cases():
    """Each workload's einsum equation and shapes, by name."""
    cases = {}
    for case in json.loads(Path(__file__).with_suffix(".json").read_text()):
        symbols = {index: opt_einsum.get_symbol(n) for n, index in enumerate(case["sizes"])}
        *terms, output = ["".join(map(symbols.get, x)) for x in (*case["inputs"], case["output"])]
        shapes = [tuple(case["sizes"][index] for index in term) for term in case["inputs"]]
        cases[case["name"]] = f"{','.join(terms)}->{output}", shapes
    return cases


def operands_for(equation, shapes, dtype):
    """Random arrays, scaled so that the result and the intermediates are near 1."""
    rng = np.random.default_rng(0)
    inputs, output = equation.split("->")
    arrays = []
    for term, shape in zip(inputs.split(","), shapes, strict=True):
        array = rng.standard_normal(shape)
        if np.dtype(dtype).kind == "c":
            array = (array + 1j * rng.standard_normal(shape)) / math.sqrt(2)
        for label, size in zip(term, shape, strict=True):
            array /= 1 if label in output else size ** (0.5 / inputs.count(label))
        arrays.append(array.astype(dtype))
    return arrays


def search_trees(equation, shapes):
    """Paths from the peers' own searches, at high effort and for several objectives."""
    problem = cotengra.utils.eq_to_inputs_output(equation)
    problem = (*problem, cotengra.utils.shapes_inputs_to_size_dict(shapes, problem[0]))
    trees = [cotengra.array_contract_tree(*problem, optimize="greedy")]
    for minimize in ("flops", "combo-16", "combo-64", "combo-256"):
        if len(shapes) <= 10:
            optimizer = cotengra.OptimalOptimizer(minimize=minimize, search_outer=True)
            trees.append(optimizer.search(*problem))
        else:
            tree = cotengra.RandomGreedyOptimizer(128, seed=0, parallel=False).search(*problem)
            tree = tree.simulated_anneal(minimize=minimize, tsteps=20, numiter=30, seed=0)
            trees.append(tree.subtree_reconfigure(minimize=minimize, seed=0, maxiter=200))
    least = min(tree.total_flops() for tree in trees)
    return [tree.get_path() for tree in trees if tree.total_flops() < 30 * least]


def peer_calls(equation, shapes, paths, arrays):
    """For each peer, its call on the tree where it is quickest."""
    paths = {tuple(tuple(sorted(pair)) for pair in path) for path in paths}
    options = {
        "opt_einsum": [
            opt_einsum.contract_expression(equation, *shapes, optimize=list(path)) for path in paths
        ],
        "cotengra": [
            cotengra.einsum_expression(
                equation, *shapes, optimize=path, sort_contraction_indices=sort
            )
            for path in paths
            for sort in (False, True)
        ],
    }
    return {
        peer: quickest([partial(expression, *arrays) for expression in expressions])
        for peer, expressions in options.items()
    }


def quickest(calls):
    first = []
    for call in calls:
        start = time.perf_counter()
        try:
            call()
        except ValueError:  # opt_einsum passes NumPy's limit on axes for some trees
            continue
        first.append((time.perf_counter() - start, call))
    bar = 3 * min(seconds for seconds, _ in first) + 0.01
    calls = [call for seconds, call in first if seconds < bar]
    return calls[np.argmin(best_times(calls, seconds=0.02, rounds=3))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads to run (default: all)")
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--torch", action="store_true", help="on PyTorch, against opt_einsum alone")
    parser.add_argument("--trees", type=Path, help="a JSON file that keeps the peers' trees")
    options = parser.parse_args()
    trees = (
        json.loads(options.trees.read_text()) if options.trees and options.trees.exists() else {}
    )

    ratios = {}
    print("| Workload | Compile | tnlang | opt_einsum | cotengra | Speed-up |\n" + "|---" * 6 + "|")
    for name, (equation, shapes) in load_cases().items():
        if options.names and name not in options.names:
            continue
        if name not in trees:
            trees[name] = search_trees(equation, shapes)
            if options.trees:
                options.trees.write_text(json.dumps(trees))
        arrays = operands_for(equation, shapes, options.dtype)
        if options.torch:
            import torch

            arrays = [torch.from_numpy(array) for array in arrays]
        net = tn.from_einsum(equation, *shapes)
        start = time.perf_counter()
        program = tn.compile(net)
        compiling = time.perf_counter() - start
        ours = partial(program, dict(zip(net.inputs, arrays, strict=True)))
        paths = [*trees[name], opt_einsum.paths.ssa_to_linear(program._plan.order)]
        calls = [ours, *peer_calls(equation, shapes, paths, arrays).values()]
        value, expected = np.asarray(calls[0]()), np.asarray(calls[2]())
        tolerance = math.sqrt(np.finfo(options.dtype).eps) * 10
        assert np.linalg.norm(value - expected) < tolerance * np.linalg.norm(expected), name
        times = best_times(calls)
        ratios[name] = min(times[1 : 3 - options.torch]) / times[0]
        cells = " | ".join(map(duration, (compiling, *times)))
        print(f"| `{name}` | {cells} | {ratios[name]:.2f} |", flush=True)
    small = [ratio for name, ratio in ratios.items() if name in MANY_SMALL_STEPS]
    print(f"geometric mean {geometric_mean(ratios.values()):.2f}, least {min(ratios.values()):.2f}")
    if small:
        print(f"many small steps: {geometric_mean(small):.2f}")


if __name__ == "__main__":
    main()
