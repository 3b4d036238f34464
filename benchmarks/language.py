"""How long large specs take to load, and formula nodes to compute: python -m benchmarks.language"""

import subprocess
import sys
from functools import partial

import numpy as np

import tnlang as tn
from benchmarks.timing import duration, seconds_for
from tnlang.runtime.constants import constant_array

CHAIN = """
network Pair(d, R, weight) { leg a, b : d; edge r : R; node A(a, r); node B(r, b); scale weight }
let N = 1, differ = 0
rank R = 2
leg x[0..N] : 2
for n in 1..N { node U[n](x[n-1], x[n]) = Pair(2, R, n * differ + 1) }
"""
TREE = """
network Tree(low, high) {
  leg up : 2
  if low == high { node v(up) } else {
    edge a, b : 2
    let middle = (low + high) // 2
    node B(up, a, b); node L(a) = Tree(low, middle); node R(b) = Tree(middle + 1, high)
  }
}
let N = 1
leg i : 2
node T(i) = Tree(1, N // 2)
"""


def fourier(n=3163):
    j, k = np.ogrid[:n, :n]
    return np.exp(-2j * np.pi * j * k / n) / np.sqrt(n)


def shift():
    o, k, i = np.ogrid[:1000, :10, :1000]
    return (i == o + k).astype(float)


FORMULAS = {
    "Fourier matrix": (
        "dim n = 3163; leg j, k : n\n"
        "node F(j, k) = exp(-2j * pi * (j - 1) * (k - 1) / n) / sqrt(n)",
        fourier,
    ),
    "shift tensor": ("leg o, i : 1000; leg k : 10; node S(o, k, i) = i == o + k - 1", shift),
    "Vandermonde matrix": (
        "let x = [k / 10^4 for k in 1..10^4]; leg i : 10^4; leg p : 1000\n"
        "node V(i, p) = x[i]^(p - 1)",
        lambda: (np.arange(1, 10**4 + 1) / 10**4)[:, None] ** np.arange(1000),
    ),
}


def best(function, rounds=3):
    return duration(min(seconds_for(function) for _ in range(rounds)))


def main():
    for label, text, values in [
        ("the same arguments", CHAIN, {}),
        ("different arguments", CHAIN, {"differ": 1}),
        ("a recursive tree", TREE, {}),
    ]:
        times = [best(partial(tn.parse, text, N=n, **values), 2) for n in (1000, 10_000)]
        print(f"1,000 and 10,000 uses, {label}: {', '.join(times)}")
    for label, (text, by_hand) in FORMULAS.items():
        net = tn.parse(text)
        ours = partial(constant_array, net, net.nodes[0])
        np.testing.assert_allclose(ours(), by_hand(), atol=1e-9)
        print(f"{label}, 10 million entries: {best(ours)}; in NumPy {best(by_hand)}")
    command = [sys.executable, "-m", "tnlang", "check", "examples/mera.tn"]
    print("tnlang check:", best(partial(subprocess.run, command, check=True, capture_output=True)))


if __name__ == "__main__":
    main()
