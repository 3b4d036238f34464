"""The array libraries: their quickest operations, their costs, and how to read their values."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from tnlang.backends.base import Array
from tnlang.backends.instructions import LARGEST_DOT_RESULT, Instruction
from tnlang.errors import DataError
from tnlang.extras import needs_extra
from tnlang.planning.backend_costs import OTHER_LIBRARY, BackendCosts, numpy_backend

Product = Callable[[Array, Array], Array]  # one of a single operand ignores the second


class TracedError(DataError):
    """An array has no values to read."""

    def __init__(self) -> None:
        super().__init__("this needs the arrays' values, which cannot be read inside a trace")


class Library:
    """Any library with the array API. As it stands, it serves CuPy."""

    def __init__(self, xp: Any) -> None:
        self.xp = xp

    def costs(self, dtype: str, calls: int) -> BackendCosts:
        """What the planner should assume for this many calls."""
        return OTHER_LIBRARY

    def permute(self, array: Array, *axes: int) -> Array:
        return array.transpose(axes)

    def product(self, instruction: Instruction) -> Product:
        """The function that an instruction applies to its views."""
        kind, views, _, equation = instruction
        if kind in ("dot", "matmul"):
            return operator.matmul
        if kind == "multiply":
            return operator.mul
        if kind == "copy":
            return lambda array, _: array  # the next reshape makes the copy
        einsum = self.xp.einsum
        return partial(einsum, equation) if len(views) == 2 else lambda a, _: einsum(equation, a)

    def converted(self, array: Array, dtype: Any, device: Any) -> Array:
        """One of the library's arrays, or of NumPy's, as the library's in this dtype."""
        if isinstance(array, np.ndarray):  # a copy, as they dislike read-only and reversed arrays
            native = np.array(array, array.dtype.newbyteorder("="), order="C")
            return self.xp.asarray(native, dtype=dtype, device=device)
        return array if array.dtype == dtype else self.xp.astype(array, dtype)

    def readable(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """The arrays outside autograd, as NumPy's if they are on the CPU; or a `TracedError`."""
        return arrays

    def autocast_test(self, device: Any) -> Callable[[], bool] | None:
        """What tells whether the library would now lower the precision, if it ever does."""
        return None

    def call(self, device: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function with no warnings about floats, and no change of its precision."""
        with np.errstate(all="ignore"):
            return function(*arguments)


class _Numpy(Library):
    permute = staticmethod(np.ndarray.transpose)  # type: ignore[assignment]

    def __reduce__(self) -> str:
        return "NUMPY"

    def costs(self, dtype: str, calls: int) -> BackendCosts:
        # A few calls do not repay the milliseconds that looking up the BLAS library takes.
        model = numpy_backend() if calls > 10 else BackendCosts(threads=2)
        # BLAS repacks complex factors however small they are.
        return model._replace(avx512=False) if dtype.startswith("complex") else model

    def product(self, instruction: Instruction) -> Product:
        kind, views, (shape, _), equation = instruction
        if kind == "dot" and shape[0] * shape[1] <= LARGEST_DOT_RESULT:
            return np.ndarray.dot
        if kind == "multiply":
            return partial(np.multiply, order="C")
        if kind == "copy" and views[0].axes is None and views[0].shape == shape:
            return lambda array, _: array.copy()
        if kind == "einsum" and len(views) == 1:  # a diagonal would be a view
            return lambda array, _: np.require(np.einsum(equation, array), requirements="O")
        if kind not in ("copy", "scatter"):
            return super().product(instruction)

        def spread(array: Array, _: Array) -> Array:
            result = np.empty(shape, array.dtype)
            if kind == "scatter":
                scatter(equation, array, result)
            else:
                result[...] = array
            return result

        return spread

    def converted(self, array: Array, dtype: Any, device: Any) -> Array:
        return array if array.dtype == dtype else array.astype(dtype, order="C")


class _Torch(Library):
    def __init__(self, xp: Any) -> None:
        import torch

        self.xp = xp
        self.torch: Any = torch

    def permute(self, array: Array, *axes: int) -> Array:
        return array.permute(*axes)

    def product(self, instruction: Instruction) -> Product:
        kind, views, _, equation = instruction
        if kind == "dot":
            return self.torch.mm
        if kind == "einsum" and len(views) == 1:
            source, kept = equation.split("->")
            if "".join([letter for letter in source if letter in kept]) == kept != source:
                axes = [axis for axis, letter in enumerate(source) if letter not in kept]
                if len(set(source)) == len(source):
                    return lambda array, _: array.sum(axes)  # in a third of einsum's time
        if kind == "matmul" and len(views[0].shape) == 3:
            left, right = [view.shape[view.axes[0] if view.axes else 0] for view in views]
            if left == right:
                return self.torch.bmm  # which `matmul` takes twice as long to reach
        return super().product(instruction)

    def converted(self, array: Array, dtype: Any, device: Any) -> Array:
        if not isinstance(array, np.ndarray):
            return array.to(dtype)
        with self.torch.inference_mode(False):  # a constant is kept, and autograd may need it
            return super().converted(array, dtype, device)

    def is_tracing(self) -> bool:
        return self.torch.compiler.is_compiling() or self.torch.jit.is_tracing()

    def readable(self, arrays: Sequence[Array]) -> Sequence[Array]:
        if self.is_tracing():
            raise TracedError
        try:
            return [(a.detach() if a.requires_grad else a).numpy() for a in arrays]
        except (AttributeError, RuntimeError, TypeError):
            return [self._readable(array) for array in arrays]

    def _readable(self, array: Array) -> Array:
        if not isinstance(array, self.torch.Tensor):
            return array
        array = array.detach()
        if array.is_cuda and self.torch.cuda.is_current_stream_capturing():
            raise TracedError
        try:
            return array.resolve_conj().numpy()
        except (RuntimeError, TypeError):  # on a GPU, in bfloat16, or wrapped by `torch.func`
            pass
        try:
            array[(0,) * array.ndim].item()
        except (RuntimeError, TypeError):
            raise TracedError from None
        return array

    def call(self, device: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.without_autocast(device, function, *arguments)

    def without_autocast(self, device: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.autocast_dtype(device) is None:
            return function(*arguments)
        with self.torch.autocast(device.type, enabled=False):
            return function(*arguments)

    def autocast_test(self, device: Any) -> Callable[[], bool] | None:
        return (
            None if device.type == "meta" else partial(self.torch.is_autocast_enabled, device.type)
        )

    def autocast_dtype(self, device: Any) -> Any:
        kind, torch = device.type, self.torch
        is_on = kind != "meta" and torch.is_autocast_enabled(kind)
        return torch.get_autocast_dtype(kind) if is_on else None


class _Jax(Library):
    def readable(self, arrays: Sequence[Array]) -> Sequence[Array]:
        import jax

        found = []
        for array in arrays:
            if isinstance(array, jax.core.Tracer):
                array = jax.lax.stop_gradient(array)  # `grad` alone leaves the values readable
            if isinstance(array, jax.core.Tracer):
                raise TracedError
            is_here = isinstance(array, jax.Array) and next(iter(array.devices())).platform == "cpu"
            found.append(np.asarray(array) if is_here else array)
        return found


NUMPY = _Numpy(np)
_BY_PACKAGE = {"torch": _Torch, "jax": _Jax, "jaxlib": _Jax, "cupy": Library}
_by_class: dict[type, Library] = {}


def scatter(equation: str, diagonal: Array, out: Array) -> None:
    out[...] = 0
    np.einsum(equation, out)[...] = diagonal


@cache
def dtype_name(dtype: Any) -> str:
    """NumPy's name for any library's dtype, whatever its byte order."""
    if isinstance(dtype, type):
        dtype = np.dtype(dtype)
    return dtype.name if isinstance(dtype, np.dtype) else str(dtype).rpartition(".")[2]


def library_of(array: Any) -> Library:
    """PyTorch, JAX or CuPy for one of their arrays, and NumPy for anything else."""
    kind = array.__class__
    if kind not in _by_class:
        packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
        package = next(filter(_BY_PACKAGE.__contains__, packages), None)
        _by_class[kind] = NUMPY if package is None else _imported(_BY_PACKAGE[package], array)
    return _by_class[kind]


def dynamo_escape() -> Any:
    """While `torch.compile` reads Python code, a decorator that has a function run as it is.

    Call it only if "torch._dynamo" is in `sys.modules`.
    """
    compiler = sys.modules["torch"].compiler
    return compiler.disable if compiler.is_dynamo_compiling() else None


def is_foreign(array: Any) -> bool:
    return library_of(array) is not NUMPY


def shared_library(arrays: Sequence[Array]) -> Library:
    """The library of some arrays, to which NumPy's among them will be converted."""
    libraries = set(map(library_of, arrays)) - {NUMPY}
    if len(libraries) > 1:
        raise DataError("the arrays belong to more than one library")
    return libraries.pop() if libraries else NUMPY


def _imported(kind: Any, array: Array) -> Library:
    with needs_extra("arrays"):
        from array_api_compat import array_namespace
    try:
        return _instance(kind, array_namespace(array))
    except TypeError:  # something of the library's that is no array
        return NUMPY


@cache
def _instance(kind: Any, xp: Any) -> Library:
    return kind(xp)
