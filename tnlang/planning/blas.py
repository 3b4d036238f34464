"""What the time model needs to know of the BLAS library that NumPy uses."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

_AVX512_KERNELS = {"skylakex", "cooperlake", "sapphirerapids"}
_MOST_USEFUL_THREADS = 8


class Blas(NamedTuple):
    threads: int = 1
    # OpenBLAS's AVX-512 kernels are twice as wide, and take small factors without repacking them.
    avx512: bool = True


def current_blas() -> Blas:
    """Read from the library's settings, not measured, so that plans repeat."""
    library = _library()
    if library is None:  # one that hides its threads, such as Apple's
        return Blas(2, avx512=False)
    kernels = str(getattr(library, "architecture", "")).lower()
    return Blas(min(library.num_threads or 1, _MOST_USEFUL_THREADS), kernels in _AVX512_KERNELS)


@cache
def _library() -> Any:
    import numpy  # noqa: F401 (loads its BLAS)
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return min(found, key=lambda library: "numpy" not in library.filepath, default=None)
