"""How soon a result comes: einsum's first and repeated calls, gradients, and a very long chain."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import opt_einsum

import tnlang as tn
from benchmarks.contractions import load_cases, operands_for
from benchmarks.timing import best_times, cold_seconds, duration, seconds_for

CHAIN = """
let N = 10000
leg first, last : 4
edge r[1..N-1] : 4
for n in 1..N { node M[n](first if n == 1, r[n-1] if n > 1, r[n] if n < N, last if n == N) }
"""


def random_equations(count, rng):
    """Connected networks of 2 to 10 small tensors, with a few open legs."""
    for number in range(count):
        terms = [""] * (2 + number % 9)
        pairs = [(n, rng.integers(n)) for n in range(1, len(terms))]
        pairs += [rng.choice(len(terms), 2, replace=False) for _ in range(len(terms) // 2)]
        for label, pair in zip("abcdefghijklmnop", pairs, strict=False):
            for end in pair:
                terms[end] += label
        for label in "xy":
            terms[rng.integers(len(terms))] += label
        sizes = {label: int(rng.integers(2, 7)) for label in sorted("".join(terms))}
        yield ",".join(terms) + "->xy", [tuple(sizes[x] for x in term) for term in terms]


def einsum_calls():
    for library in (tn.einsum, opt_einsum.contract):  # imports aside
        library("ab,bc,cd", *[np.eye(2)] * 3)
    workloads = [case for case in load_cases().values() if len(case[1]) <= 10]
    margins, repeats = [], []
    for equation, shapes in [*random_equations(27, np.random.default_rng(0)), *workloads]:
        arrays = operands_for(equation, shapes, "float64")
        calls = [partial(f, equation, *arrays) for f in (tn.einsum, opt_einsum.contract)]
        ours, theirs = (median(cold_seconds(call) for _ in range(3)) for call in calls)
        margins.append((ours / (3 * theirs + 2e-3), ours, theirs))
        ours, theirs = best_times(calls, seconds=0.03, rounds=3)
        repeats.append(theirs / ours)
    share, ours, theirs = max(margins)
    print(
        f"first einsum: at worst {share:.2f} of (3 x opt_einsum + 2 ms), "
        f"{duration(ours)} against {duration(theirs)}"
    )
    print(f"repeated einsum: {geometric_mean(repeats):.1f}x opt_einsum, least {min(repeats):.2f}x")


def gradients():
    ratios = {}
    for name, (equation, shapes) in load_cases().items():
        net = tn.from_einsum(equation, *shapes)
        arrays = dict(zip(net.inputs, operands_for(equation, shapes, "float64"), strict=True))
        program = tn.compile(net)
        cotangent = np.ones(net.shape)
        _, pullback = program.vjp(arrays)
        calls = [partial(program, arrays), partial(pullback, cotangent)]
        calls.append(lambda f=program, a=arrays, c=cotangent: f.vjp(a)[1](c))
        forward, backward, both = best_times(calls, seconds=0.05, rounds=3)
        ratios[name] = backward / forward, both / forward
    for what, column in (("pullback", 0), ("value and pullback", 1)):
        worst = max(ratios, key=lambda name, column=column: ratios[name][column])
        mean = geometric_mean(ratio[column] for ratio in ratios.values())
        print(f"{what}: {mean:.1f} forward runs, at worst {ratios[worst][column]:.1f} ({worst})")


def main():
    einsum_calls()
    gradients()
    arrays = [np.eye(4)] * 10_000
    print("chain of 10,000:", duration(seconds_for(lambda: tn.compile(tn.parse(CHAIN))(M=arrays))))
    spec = Path(__file__).parents[1] / "examples" / "train.tn"
    command = [sys.executable, "-m", "tnlang", "check", spec]
    check = partial(subprocess.run, command, check=True, capture_output=True)
    print("tnlang check:", duration(min(seconds_for(check) for _ in range(3))))


if __name__ == "__main__":
    main()
