"""SciPy's LAPACK. NumPy has no blocked or pivoted QR, and its checks outlast a small matrix."""

from __future__ import annotations

import os
import threading
from functools import cache
from typing import Any

import numpy as np


@cache
def lapack(name: str, dtype: np.dtype) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


class _OneThread:
    """Keeps SciPy's own BLAS, if it has one, to one thread until the last caller has left.

    Its threads and NumPy's spin while they wait, so taking turns can be twenty times slower.
    """

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limits = _own_libraries().limit(limits=1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limits.restore_original_limits()


on_one_thread = _OneThread()


@cache
def _own_libraries() -> Any:
    import scipy.linalg
    from threadpoolctl import ThreadpoolController

    loaded = ThreadpoolController()
    paths = [library.filepath for library in loaded.lib_controllers]
    folder = os.path.realpath(scipy.__path__[0])
    return loaded.select(filepath=[path for path in paths if path.startswith(folder)])
