"""A network together with its arrays, and the record of the fit that found them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tnlang.checks import whole_number
from tnlang.errors import DataError
from tnlang.files import PathLike
from tnlang.hooks import call_hook
from tnlang.io import write_model_file
from tnlang.ir import Network, bind_shapes
from tnlang.model import arguments, arithmetic, gauges, indexing, norms, rounding
from tnlang.model.intake import as_coordinates, as_floats, check_number, input_arrays
from tnlang.model.magnitudes import as_float, reciprocal
from tnlang.model.precision import in_single, is_single, with_dtype
from tnlang.model.tensor import Arrays, Tensor, as_double, copied, dense_tensor, in_double
from tnlang.model.unformed import Unformed, held_arrays, in_layers
from tnlang.model.values import entries_at, value_of
from tnlang.syntax import NetworkLike, as_network, parse, rewrite

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RECORD = ("error", "validation_error", "stop_reason", "met_goal", "history")


class Step(NamedTuple):
    """A row of a model's history: a sweep of a fit, or a move of a search."""

    parameters: int
    error: float
    change: str


class Model(Tensor):
    """A network and an array for each of its inputs. Open dims are taken from the arrays.

    >>> from tnlang import parse
    >>> model = Model(parse("leg i, j : 2; node u(i); node v(j)"), {"u": [1, 2], "v": [1, 10]})
    >>> model.at([[0, 1], [1, 1]])
    array([10., 20.])
    >>> float((2 * model + 1)[1].sum())
    46.0
    """

    # Unlike a bare tensor, it is the user's to change.
    __setattr__ = object.__setattr__
    # NumPy's numbers and arrays leave it to this class to combine with them.
    __array_priority__ = 100

    error: float | None = None
    validation_error: float | None = None
    stop_reason: str | None = None
    met_goal = True
    # Of an operation's result: its terms and factors, and the network that someone wrote.
    _unformed: Unformed | None = None
    _written: Network | None = None

    def __init__(
        self,
        network: NetworkLike,
        arrays: Mapping[str, Any],
        *,
        error: float | None = None,
        validation_error: float | None = None,
        stop_reason: str | None = None,
        met_goal: bool = True,
        history: Iterable[Step] = (),
    ) -> None:
        net = as_network(network)
        given = input_arrays(net, arrays, "the model", single=True)
        if missing := [name for name in net.inputs if name not in given]:
            raise DataError(f"the model has no array for {', '.join(map(repr, missing))}")
        if not all(map(is_single, given.values())):
            given = {name: as_double(array) for name, array in given.items()}
        super().__init__(with_shapes(net, given), {name: given[name].copy() for name in net.inputs})
        self.error = error
        self.validation_error = validation_error
        self.stop_reason = stop_reason
        self.met_goal = met_goal
        self.history = list(history)

    @cached_property
    def arrays(self) -> Arrays:
        unformed, self._unformed = self._unformed, None
        assert unformed is not None
        return unformed.new_arrays()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def parameters(self) -> int:
        return self.network.num_parameters or 0

    @property
    def source(self) -> str:
        """The spec as text: the author's own, for as long as only ranks have changed."""
        net, written = self.network, self._written
        if net.source is None and written and written.source and _graph(written) == _graph(net):
            return rewrite(written.source, net)
        return net.source or str(net)

    def to_dense(self) -> np.ndarray:
        """The whole tensor."""
        return value_of(in_layers(self._value))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise DataError("a model holds no dense array that could be viewed without a copy")
        return np.asarray(self.to_dense(), dtype)

    def at(self, indices: ArrayLike) -> np.ndarray:
        """The entries at `indices`, of shape (count, order), without forming the tensor."""
        coordinates = as_coordinates(indices, self.shape)
        if not coordinates.shape[1]:
            return np.zeros(0)
        return entries_at(in_layers(self._value), coordinates)

    def predict(self, X: ArrayLike | Model) -> np.ndarray:
        """Each `X[n]` contracted with the leading axes of the tensor, which is not formed."""
        inputs = X if isinstance(X, Model) else as_floats(X, "X")
        order = len(inputs.shape) - 1
        if order < 1 or inputs.shape[1:] != self.shape[:order]:
            raise DataError(
                f"X must have an axis of samples and then leading axes of the model's shape "
                f"{self.shape}, but its shape is {inputs.shape}"
            )
        return _applied(inputs, self, order)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Model):
            arguments.check_same_shape("add or subtract", self.shape, other.shape)
            return self._result(arithmetic.add(self._value, other._value), other, is_fresh=True)
        if (number := arguments.as_number(other)) is None:
            return self._with_array(np.add, other)
        return self._result(arithmetic.plus_number(self._value, number) if number else self._value)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Model):
            arguments.check_same_shape("multiply", self.shape, other.shape)
            return self._result(arithmetic.multiply(self._value, other._value), other)
        if (number := arguments.as_number(other)) is None:
            return self._with_array(np.multiply, other)
        return self._result(arithmetic.scaled(self._value, number))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Model:
        return self._result(arithmetic.scaled(self._value, -1))

    def __sub__(self, other: Any) -> Any:
        operand = other if isinstance(other, Model) else arguments.as_number(other)
        return self._with_array(np.subtract, other) if operand is None else self + -operand

    def __rsub__(self, other: Any) -> Any:
        return (-self).__add__(other)

    def __truediv__(self, other: Any) -> Model:
        if (number := arguments.as_number(other)) is None:
            raise TypeError(
                f"a model can be divided only by a number, not {type(other).__name__!r}"
            )
        return self._result(arithmetic.scaled(self._value, reciprocal(number)))

    def __matmul__(self, other: Any) -> Any:
        """A model for a model, and an array for an array."""
        other = other if isinstance(other, Model) else as_floats(other, "the array", single=True)
        arguments.check_product_shapes(self.shape, other.shape)
        if not isinstance(other, Model) or len(self.shape) == len(other.shape) == 1:
            return _applied(self, other, 1)[()]
        return self._result(arithmetic.matrix_product(self._value, other._value), other)

    def __rmatmul__(self, other: Any) -> Any:
        array = as_floats(other, "the array", single=True)
        arguments.check_product_shapes(array.shape, self.shape)
        return _applied(array, self, 1)[()]

    def __getitem__(self, key: Any) -> Any:
        """NumPy's basic indexing."""
        parts = arguments.as_key(key, self.shape)
        shape = [part.length if part else 1 for part in parts if not isinstance(part, int)]
        if 0 in shape:
            return np.zeros(shape)
        tensor = self._value if shape else in_layers(self._value)
        return self._result_or_number(indexing.indexed(tensor, parts))

    def sum(self, axis: int | Iterable[int] | None = None, *, out: None = None) -> Any:
        """Over some axes, or all of them. `out` is there because `numpy.sum` passes it."""
        if out is not None:
            raise TypeError("a model's sum cannot be written to out")
        order = len(self.shape)
        axes = range(order) if axis is None else set(arguments.as_axes(axis, self.shape))
        tensor = self._value if len(axes) < order else in_layers(self._value)
        return self._result_or_number(indexing.summed(tensor, axes))

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """The same entries in another shape, by default row-major. One size may be -1."""
        sizes = arguments.as_new_shape(arguments.listed(shape), self.shape)
        if order not in ("C", "F"):
            raise DataError(f"order must be 'C' or 'F', not {order!r}")
        if order == "F" and sizes:
            return self.transpose().reshape(sizes[::-1]).transpose()
        return self._result_or_number(indexing.reshaped(self._value, sizes))

    def transpose(self, *axes: Any) -> Model:
        """With its axes in another order: by default, reversed."""
        is_default = not axes or axes[0] is None
        given = range(len(self.shape))[::-1] if is_default else arguments.listed(axes)
        if len(order := arguments.as_axes(given, self.shape)) != len(self.shape):
            raise DataError(f"transpose needs every axis of shape {self.shape}, not {tuple(given)}")
        return self._result(indexing.transposed(self._value, order))

    def conj(self) -> Model:
        return self._result(arithmetic.conjugated(self._value))

    def norm(self) -> float:
        """The square root of the sum of the entries' squared magnitudes."""
        return as_float(norms.norm(self._value), "the norm")

    def inner(self, other: Model | ArrayLike) -> Any:
        """The sum of conj(self) * other."""
        other = other if isinstance(other, Model) else as_floats(other, "the array", single=True)
        arguments.check_same_shape("take the inner product of", self.shape, other.shape)
        return value_of(norms.inner_product(_to_run(self), _to_run(other)))[()]

    def round(self, tol: float | None = None, max_rank: int | None = None) -> Model:
        """Lower ranks, within a relative error `tol` and up to `max_rank`; the result's `error`.

        With neither, only what is redundant goes. If both cannot hold, `met_goal` is false.
        """
        check_number("tol", tol)
        most = None if max_rank is None else whole_number("max_rank", max_rank)
        method = rounding.rounded_in_single if self._is_single else rounding.rounded
        tensor, error = method(self._value, float(tol or 0), most)
        model = self._result(tensor, is_fresh=True)
        model.error, model.met_goal = error, tol is None or error <= tol + rounding.ROUNDING
        model.stop_reason = None if tol is None else "tol" if model.met_goal else "tol_not_met"
        return model

    def singular_values(self, edge: str) -> np.ndarray:
        """Those of a tree, unfolded across the edge of that name, largest first."""
        return gauges.singular_values(self._value, edge)

    def normalized(self) -> Model:
        """The same value in a standard gauge, with all of the scale in one node."""
        return self._result(gauges.normalized(self._value))

    def astype(self, dtype: DTypeLike) -> Model:
        """The same model with arrays of float32, float64, complex64 or complex128."""
        model = self._made(with_dtype(self._value, dtype))
        vars(model).update({name: copy(getattr(self, name)) for name in RECORD})
        return model

    def save(self, path: PathLike) -> None:
        """Write an `.npz` file that `load_model` opens. A failure leaves an old file whole."""
        write_model_file(path, self.source, self.arrays, {n: getattr(self, n) for n in RECORD})

    def plot_history(self, path: PathLike | None = None) -> Figure:
        """Plot the error over the fit or the search, and write the picture if given a path."""
        return call_hook("plot_history", self, path)

    def __repr__(self) -> str:
        error = "" if self.error is None else f", error {self.error:.3g}"
        return f"<Model of shape {self.shape}: {self.network.num_parameters} parameters{error}>"

    def _repr_svg_(self) -> str | None:
        return self.network._repr_svg_()

    @property
    def _value(self) -> Tensor:
        """Once its arrays are formed, they may have been changed, and only they count."""
        return self if self._unformed is None or "arrays" in vars(self) else self._unformed

    @property
    def _is_single(self) -> bool:
        return bool(arrays := held_arrays(self._value)) and all(map(is_single, arrays))

    def _result(self, tensor: Tensor, other: Model | None = None, is_fresh: bool = False) -> Model:
        """An operation's result, with arrays of its own, in the precision of its operands."""
        wants_single = self._is_single and (other is None or other._is_single)
        needs_cast = wants_single and not all(map(is_single, held_arrays(tensor)))
        if isinstance(tensor, Unformed) and not needs_cast:
            return self._made(tensor)
        tensor = in_single(tensor) if wants_single else in_double(tensor)
        return self._made(tensor if is_fresh else copied(tensor))

    def _result_or_number(self, tensor: Tensor) -> Any:
        return self._result(tensor) if tensor.network.output else value_of(tensor)[()]

    def _made(self, tensor: Tensor) -> Model:
        """A model with nothing to check, whose text will follow this one's."""
        model = object.__new__(Model)
        value = {"_unformed": tensor} if isinstance(tensor, Unformed) else {"arrays": tensor.arrays}
        written = self.network if self.network.source else self._written
        vars(model).update(value, network=tensor.network, history=[], _written=written)
        return model

    def _with_array(self, operation: np.ufunc, other: Any) -> Any:
        """With a dense operand, the dense result is the cheaper one."""
        if isinstance(other, list | tuple):
            other = as_floats(other, "the array")
        if not isinstance(other, np.ndarray):
            return NotImplemented
        arguments.check_same_shape("combine", self.shape, other.shape)
        return operation(self.to_dense(), other)


def _to_run(operand: Model | np.ndarray) -> Tensor:
    return in_layers(operand._value) if isinstance(operand, Model) else dense_tensor("x", operand)


def _applied(first: Model | np.ndarray, second: Model | np.ndarray, axes: int) -> np.ndarray:
    if 0 in (shape := first.shape[:-axes] + second.shape[axes:]):
        return np.zeros(shape)
    return value_of(arithmetic.contracted(_to_run(first), _to_run(second), axes))


def _graph(net: Network) -> tuple[Any, ...]:
    return net.output, net.shape, net.scale, net.nodes


def with_shapes(net: Network, arrays: Arrays, result: tuple[int, ...] | None = None) -> Network:
    """The network with its open dims taken from some inputs and the result, in its text too."""
    bound = bind_shapes(net, {name: array.shape for name, array in arrays.items()}, result)
    if bound.open_dims:
        raise DataError(f"the dim '{bound.open_dims[0]}' has no value, and no array gives it one")
    return bound if bound is net or net.source is None else parse(rewrite(net.source, bound))
