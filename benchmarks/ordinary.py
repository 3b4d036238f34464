"""`fit` with default options on ordinary problems, beside the plain method.

python -m benchmarks.ordinary [tuning] [aside] [--losses] [--seed N]
"""

import argparse
import statistics
import time
import warnings

import numpy as np

import tnlang as tn
from benchmarks import ordinary_losses, ordinary_problems
from benchmarks.timing import duration


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("halves", nargs="*", default=["tuning", "aside"])
    parser.add_argument("--losses", action="store_true", help="the problems under other losses")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    halves = (ordinary_losses if options.losses else ordinary_problems).HALVES
    warnings.simplefilter("ignore")  # the plain methods have warnings of their own
    for half in options.halves:
        print(f"| Problem ({half}) | Plain | tnlang | `validation_error` | Warns | Time |")
        print("|---|---|---|---|---|---|")
        ratios = []
        for name, make in halves[half]:
            target, net, error_of, plain, given = make(np.random.default_rng(options.seed))
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                start = time.perf_counter()
                model = tn.fit(target, net, **given or {})
                seconds = time.perf_counter() - start
            ratios.append((error := error_of(model)) / plain)
            print(
                f"| {name} | {plain:.3g} | {error:.3g} "
                f"| {model.validation_error:.3g} | {'yes' * bool(caught)} | {duration(seconds)} |",
                flush=True,
            )
        print(f"Over plain: median {statistics.median(ratios):.2f}, worst {max(ratios):.2f}\n")


if __name__ == "__main__":
    main()
