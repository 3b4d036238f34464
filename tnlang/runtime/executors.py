"""Spreading work over a `concurrent.futures.Executor` or a Dask client."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeVar

from tnlang.errors import DataError

Result = TypeVar("Result")


def check_executor(executor: Any) -> None:
    if not (executor is None or isinstance(executor, Executor) or hasattr(executor, "scatter")):
        raise DataError(
            "executor must be a concurrent.futures.Executor or a dask.distributed.Client, "
            f"not {type(executor).__name__}"
        )


def parallel_map(
    executor: Any, function: Callable[..., Result], items: Iterable[Any], shared: Iterable[Any] = ()
) -> Iterator[Result]:
    """Yield `function(*shared, item)` for each item, in order. Closing it cancels the rest."""
    check_executor(executor)
    task = partial(function, *shared)
    if executor is None:
        yield from map(task, items)
    elif isinstance(executor, Executor):
        yield from executor.map(task, items)
    else:
        yield from _dask_map(executor, task, list(items))


def _dask_map(client: Any, task: partial[Result], items: list[Any]) -> Iterator[Result]:
    # As the result of a task, the shared data reaches each worker once. Unlike scattered data, the
    # scheduler can also make it again when the workers that hold it die.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        held = client.submit(partial, task, pure=False)
        # Wrapped, an item is opaque to Dask, which would otherwise rebuild its containers.
        calls = [partial(_call, item) for item in items]
        futures = deque(client.submit(call, held, pure=False) for call in calls)
    try:
        while futures:
            yield futures.popleft().result()
    finally:
        client.cancel(list(futures))


def _call(item: Any, task: Callable[[Any], Result]) -> Result:
    return task(item)
