"""SciPy's LAPACK. NumPy has no blocked or pivoted QR, and its checks outlast a small matrix."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np


@cache
def lapack(name: str, dtype: np.dtype) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


def on_one_thread() -> AbstractContextManager[Any]:
    """Keep SciPy's own BLAS, if it has one, to one thread.

    Its threads and NumPy's spin while they wait, so taking turns can be twenty times slower.
    """
    return _own_libraries().limit(limits=1)


@cache
def _own_libraries() -> Any:
    import scipy.linalg
    from threadpoolctl import ThreadpoolController

    loaded = ThreadpoolController()
    paths = [library.filepath for library in loaded.lib_controllers]
    folder = os.path.realpath(scipy.__path__[0])
    return loaded.select(filepath=[path for path in paths if path.startswith(folder)])
