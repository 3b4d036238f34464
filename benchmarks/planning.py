"""The planner: orders for hard networks, its time at every size, and plans for random einsums.

python -m benchmarks.planning hard | bounds | quick | einsums
"""

import argparse
import math
import random
from functools import partial
from statistics import geometric_mean, median

import numpy as np
import opt_einsum

import tnlang as tn
from benchmarks import networks
from benchmarks.contractions import operands_for
from benchmarks.timing import best_times, cold_seconds, duration, seconds_for


def plan_or_refusal(net, **options):
    try:
        program = tn.compile(net, **options)
    except tn.LimitError:
        return "refused"
    return f"2^{math.log2(program.flops):.1f} flops" + f", {program.slices:,} slices" * (
        program.slices > 1
    )


def show_planning(name, net, **options):
    outcome = []
    seconds = seconds_for(lambda: outcome.append(plan_or_refusal(net, **options)))
    print(f"| {name} | {len(net.nodes):,} | {duration(seconds)} | {outcome[0]} |", flush=True)


def hard(options):
    for name, make in networks.HARD.items():
        if options.only in name:
            for seed in range(1 - options.tuning, 2 * (options.count or 1), 2):
                show_planning(name, make(random.Random(seed)))


def bounds(options):
    tn.compile(tn.formats.tt((2,) * 4, 2))  # imports aside
    for name, make in networks.LARGE.items():
        if options.only in name:
            show_planning(name, make(random.Random(1 - options.tuning)))


def quick(options):
    """The least effort: its time beside opt_einsum's greedy search, and the flops of both."""
    for name, make in networks.EASY.items():
        for order in (3, 10, 1000) if options.only in name else ():
            net = make(order)
            terms = [node.indices for node in net.nodes]
            symbols = {index: chr(0x4E00 + n) for n, index in enumerate(net.extents)}
            *words, last = ["".join(map(symbols.get, x)) for x in (*terms, sum(net.output, ()))]
            shapes = [tuple(map(net.extents.get, term)) for term in terms]
            peer = partial(
                opt_einsum.contract_path,
                f"{','.join(words)}->{last}",
                *shapes,
                shapes=True,
                optimize="greedy",
            )
            ours = partial(tn.runtime.kernel, net, calls=1)
            times = [min(cold_seconds(call) for _ in range(2)) for call in (ours, peer)]
            theirs = peer()[1]
            flops = sum(
                math.prod(theirs.size_dict[x] for x in set(step[2]) - set(",->"))
                for step in theirs.contraction_list
            )
            cells = " | ".join(map(duration, times))
            print(f"| {name} | {len(terms):,} | {cells} | {ours().flops / flops:.2f} |", flush=True)


def einsums(options):
    """Calls of a compiled program, against opt_einsum's expression on the better of two paths."""
    ratios = {}
    first = 0 if options.tuning else 4001  # lower odd seeds showed faults that were then fixed
    for seed in range(first, first + 2 * (options.count or 1000), 2):
        equation, shapes = networks.random_einsum(seed)
        arrays = operands_for(equation, shapes, "float64")
        net = tn.from_einsum(equation, *shapes)
        inputs = dict(zip(net.inputs, arrays, strict=True))
        calls = [partial(tn.compile(net, effort=options.effort), inputs)]
        paths = {
            tuple(opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=search)[0])
            for search in ("auto", "dp")
        }
        for path in paths:
            expression = opt_einsum.contract_expression(equation, *shapes, optimize=list(path))
            calls.append(partial(expression, *arrays))
        assert np.allclose(calls[0](), calls[1]()), equation
        ours, *theirs = best_times(calls, seconds=0.002, rounds=2)
        if ours > min(theirs):  # a close case gets a longer look
            ours, *theirs = best_times(calls, seconds=0.03)
        ratios[seed] = min(theirs) / ours
    values = ratios.values()
    print(
        f"{len(ratios):,} einsums: geometric mean {geometric_mean(values):.2f}, "
        f"median {median(values):.2f}, {sum(ratio < 0.8 for ratio in values)} below 0.8"
    )
    for seed in sorted(ratios, key=ratios.get)[:5]:
        print(f"{ratios[seed]:.2f} (seed {seed})", *networks.random_einsum(seed))


def main():
    parts = {part.__name__: part for part in (hard, bounds, quick, einsums)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--only", default="", help="only the networks whose name holds this text")
    parser.add_argument("--count", type=int, help="how many random networks of each kind")
    parser.add_argument("--effort", type=int, help="for the einsums")
    parser.add_argument("--tuning", action="store_true", help="the half that was tuned on")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
