"""A network together with its arrays, and the record of the fit that found them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tnlang.errors import DataError, Error
from tnlang.files import PathLike
from tnlang.hooks import call_hook
from tnlang.io import read_model_file, write_model_file
from tnlang.ir import Network, bind_shapes
from tnlang.model.entries import Lookup, slice_numbers, values_at
from tnlang.model.intake import as_coordinates, as_floats, check_number, input_arrays
from tnlang.model.simple_form import simple_form, with_samples
from tnlang.model.tensor import Arrays, Tensor
from tnlang.runtime import compile
from tnlang.syntax import NetworkLike, as_network, parse, rewrite

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
    """

    # Unlike a bare tensor, it is the user's to change.
    __setattr__ = object.__setattr__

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
        given = input_arrays(net, arrays, "the model")
        if missing := [name for name in net.inputs if name not in given]:
            raise DataError(f"the model has no array for {', '.join(map(repr, missing))}")
        super().__init__(with_shapes(net, given), {name: given[name].copy() for name in net.inputs})
        self.error = error
        self.validation_error = validation_error
        self.stop_reason = stop_reason
        self.met_goal = met_goal
        self.history = list(history)

    @property
    def source(self) -> str:
        """The spec as text: the author's own, where the network came from one."""
        return self.network.source or str(self.network)

    def to_dense(self) -> np.ndarray:
        """The whole tensor."""
        return compile(self.network, effort=1)(self.arrays)

    def at(self, indices: ArrayLike) -> np.ndarray:
        """The entries at `indices`, of shape (count, order), without forming the tensor."""
        coordinates = as_coordinates(indices, self.shape)
        plain, count = simple_form(self.network), coordinates.shape[1]
        if not count:
            return np.zeros(0)
        sampler = Lookup(plain.network, count)
        numbers = [slice_numbers(coordinates, places) for places in sampler.places]
        return values_at(sampler, plain.spread(self.arrays), numbers, count)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each `X[n]` contracted with the leading axes of the tensor, which is not formed."""
        inputs = as_floats(X, "X")
        order = inputs.ndim - 1
        if order < 1 or inputs.shape[1:] != self.shape[:order]:
            raise DataError(
                f"X must have an axis of samples and then leading axes of the model's shape "
                f"{self.shape}, but its shape is {inputs.shape}"
            )
        if not len(inputs):
            return np.zeros((0, *self.shape[order:]))
        applied = with_samples(simple_form(self.network), inputs)
        return compile(applied.network, effort=1)(applied.spread(self.arrays))

    def save(self, path: PathLike) -> None:
        """Write an `.npz` file that `load_model` opens. A failure leaves an old file whole."""
        write_model_file(path, self.source, self.arrays, {n: getattr(self, n) for n in _RECORD})

    def plot_history(self, path: PathLike | None = None) -> Figure:
        """Plot the error over the fit or the search, and write the picture if given a path."""
        return call_hook("plot_history", self, path)

    def __repr__(self) -> str:
        error = "" if self.error is None else f", error {self.error:.3g}"
        return f"<Model of shape {self.shape}: {self.network.num_parameters} parameters{error}>"

    def _repr_svg_(self) -> str | None:
        return self.network._repr_svg_()


def with_shapes(net: Network, arrays: Arrays, result: tuple[int, ...] | None = None) -> Network:
    """The network with its open dims taken from some inputs and the result, in its text too."""
    bound = bind_shapes(net, {name: array.shape for name, array in arrays.items()}, result)
    if bound.open_dims:
        raise DataError(f"the dim '{bound.open_dims[0]}' has no value, and no array gives it one")
    return bound if bound is net or net.source is None else parse(rewrite(net.source, bound))


_RECORD = ("error", "validation_error", "stop_reason", "met_goal", "history")


def load_model(path: PathLike) -> Model:
    """Open a file that `Model.save` wrote."""
    source, arrays, info = read_model_file(path)
    try:
        return Model(parse(source), arrays, **_checked_record(info))
    except Error as error:
        raise DataError(f"{path}: the model file is damaged: {error}") from error


def _checked_record(info: Mapping[str, Any]) -> dict[str, Any]:
    try:
        record = {name: info[name] for name in _RECORD}
        record["history"] = [Step(int(n), float(e), str(c)) for n, e, c in record["history"]]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise DataError(f"its record of the fit is not valid ({error!r})") from error
    for name in ("error", "validation_error"):
        check_number(name, record[name], -np.inf)
    if not (isinstance(record["stop_reason"], str | None) and isinstance(record["met_goal"], bool)):
        raise DataError("its stop reason is not valid")
    return record
