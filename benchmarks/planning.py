"""The planner: orders for hard networks, and its time at every size.

python -m benchmarks.planning hard | bounds | quick
"""

import argparse
import math
import random
from functools import partial

import opt_einsum

import tnlang as tn
from benchmarks import networks
from benchmarks.timing import cold_seconds, duration, seconds_for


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


def main():
    parts = {part.__name__: part for part in (hard, bounds, quick)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--only", default="", help="only the networks whose name holds this text")
    parser.add_argument("--count", type=int, help="how many random networks of each kind")
    parser.add_argument("--tuning", action="store_true", help="the half that was tuned on")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
