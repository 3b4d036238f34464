"""Spreading work over a `concurrent.futures.Executor` or a Dask client."""

from __future__ import annotations

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from functools import cached_property, partial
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
    # Everything travels as bytes: Dask's own transport leaves arrays misaligned, which makes NumPy
    # slower and changes its rounding.
    from cloudpickle import dumps

    # As the result of a task, the shared data reaches each worker once. Unlike scattered data, the
    # scheduler can also make it again when the workers that hold it die.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        held = client.submit(_Shared, dumps(task), pure=False)
        futures = deque(client.submit(_Shared.call, held, dumps(x), pure=False) for x in items)
    try:
        while futures:
            yield pickle.loads(futures.popleft().result())
    finally:
        client.cancel(list(futures))


class _Shared:
    """A task's function and data, unpacked once on each worker that runs it."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared, (self._pickled,)

    @cached_property
    def _task(self) -> Callable[[Any], Any]:
        return pickle.loads(self._pickled)

    def call(self, item: bytes) -> bytes:
        from cloudpickle import dumps

        return dumps(self._task(pickle.loads(item)))
