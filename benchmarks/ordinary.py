"""`fit` with default options on ordinary problems, beside the plain method.

python -m benchmarks.ordinary [tuning] [aside] [--seed N]
"""

import argparse
import statistics
import time
import warnings

import numpy as np

import tnlang as tn
from benchmarks.ordinary_problems import HALVES
from benchmarks.timing import duration


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("halves", nargs="*", help=f"some of {', '.join(HALVES)}; by default both")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for half in options.halves or HALVES:
        print(f"| Problem ({half}) | Plain | tnlang | `validation_error` | Warns | Time |")
        print("|---|---|---|---|---|---|")
        ratios = []
        for make in HALVES[half]:
            target, net, error_of, plain = make(np.random.default_rng(options.seed))
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                start = time.perf_counter()
                model = tn.fit(target, net)
                seconds = time.perf_counter() - start
            ratios.append((error := error_of(model)) / plain)
            print(
                f"| {make.__name__.replace('_', ' ')} | {plain:.3g} | {error:.3g} "
                f"| {model.validation_error:.3g} | {'yes' * bool(caught)} | {duration(seconds)} |",
                flush=True,
            )
        print(f"Over plain: median {statistics.median(ratios):.2f}, worst {max(ratios):.2f}\n")


if __name__ == "__main__":
    main()
