"""Running plans: on NumPy buffers, past the range of floats, in slices, and on other arrays."""

from tnlang.runtime.einsum_cache import einsum
from tnlang.runtime.inputs import random_arrays
from tnlang.runtime.kernels import Kernel, Memo, kernel
from tnlang.runtime.program import Program, cached_program, compile

__all__ = [
    "Kernel",
    "Memo",
    "Program",
    "cached_program",
    "compile",
    "einsum",
    "kernel",
    "random_arrays",
]
