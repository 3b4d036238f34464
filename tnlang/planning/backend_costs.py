"""What the time model needs to know of the library that will run a plan."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

_AVX512_KERNELS = {"skylakex", "cooperlake", "sapphirerapids"}
_MOST_USEFUL_THREADS = 8


class BackendCosts(NamedTuple):
    threads: int = 1
    # OpenBLAS's AVX-512 kernels are twice as wide, and take small factors without repacking them.
    avx512: bool = True
    # Other array libraries have no `out=`, and copy a factor that a product reuses in a loop.
    is_numpy: bool = True


OTHER_LIBRARY = BackendCosts(avx512=False, is_numpy=False)


def numpy_backend() -> BackendCosts:
    """Read from the BLAS library's settings, not measured, so that plans repeat."""
    library = _library()
    if library is None:  # one that hides its threads, such as Apple's
        return BackendCosts(2, avx512=False)
    kernels = str(getattr(library, "architecture", "")).lower()
    return BackendCosts(
        min(library.num_threads or 1, _MOST_USEFUL_THREADS), kernels in _AVX512_KERNELS
    )


@cache
def _library() -> Any:
    import numpy  # noqa: F401 (loads its BLAS)
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return min(found, key=lambda library: "numpy" not in library.filepath, default=None)
