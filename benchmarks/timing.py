"""Timing functions side by side."""

import math
import time


def best_times(functions, seconds=0.3, rounds=7):
    """Seconds per call for each function: the best of some rounds, taken in turn."""
    counts = []
    for function in functions:
        function()
        function()
        start = time.perf_counter()
        function()
        counts.append(max(1, int(seconds / rounds / (time.perf_counter() - start))))
    best = [math.inf] * len(functions)
    for _ in range(rounds):
        for number, (function, count) in enumerate(zip(functions, counts, strict=True)):
            start = time.perf_counter()
            for _ in range(count):
                function()
            best[number] = min(best[number], (time.perf_counter() - start) / count)
    return best


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
