"""Timing functions side by side."""

import functools
import gc
import math
import time

from tnlang.runtime import einsum_cache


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


def forget_plans():
    """Empty tnlang's caches, so that the next call plans and compiles as a first one does."""
    einsum_cache._executables.clear()
    for cache in gc.get_objects():
        if isinstance(cache, functools._lru_cache_wrapper) and "tnlang" in cache.__module__:
            cache.cache_clear()


def seconds_for(function):
    gc.collect()  # so that no single call pays for everyone's garbage
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def cold_seconds(function):
    forget_plans()
    return seconds_for(function)


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
