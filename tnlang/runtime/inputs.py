"""The caller's arrays: matched to the network's inputs, checked, and given one dtype."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tnlang.backends.base import Array
from tnlang.backends.libraries import dtype_name, is_foreign
from tnlang.checks import whole_number
from tnlang.errors import DataError, suggestion
from tnlang.ir import Network
from tnlang.memory import check_room
from tnlang.runtime.draws import draw

if TYPE_CHECKING:
    from tnlang.syntax import NetworkLike

_MOST_NAMES_LISTED = 8


def to_network(net: NetworkLike) -> Network:
    if isinstance(net, Network):
        return net
    from tnlang.syntax import as_network  # Lark is slow to import, and einsum never needs it

    return as_network(net)


def random_arrays(net: NetworkLike, seed: int = 0) -> dict[str, NDArray[np.float64]]:
    """Standard normal arrays for a network's inputs."""
    net, seed = to_network(net), whole_number("seed", seed, least=0)
    shapes = net.inputs
    if any(None in shape for shape in shapes.values()):
        raise DataError(f"random arrays need a value for {listed(net.open_dims)}")
    check_room("drawing the inputs", 8 * sum(map(math.prod, shapes.values())))
    # The prefix keeps them independent of any random node of the same name.
    return {name: draw("normal", seed, f"input {name}", shape) for name, shape in shapes.items()}


def listed(names: Collection[str]) -> str:
    shown = ", ".join(f"'{name}'" for name in list(names)[:_MOST_NAMES_LISTED])
    extra = len(names) - _MOST_NAMES_LISTED
    return f"{shown} and {extra:,} more" if extra > 0 else shown


def by_input_name(
    net: Network,
    wanted: Collection[str],
    arrays: Mapping[str, Any] | None,
    named: Mapping[str, Any],
) -> dict[str, Any]:
    """The given arrays by the name of their node, with families spelled out."""
    if arrays is not None and not isinstance(arrays, Mapping):
        raise DataError(
            f"give the arrays as a mapping or as keywords, by name: {listed(wanted)}; "
            f"got {type(arrays).__name__}"
        )
    given: dict[str, Any] = {}
    for key, value in (*(arrays or {}).items(), *named.items()):
        members = {key: value} if key in wanted else _family(net, wanted, key, value)
        if twice := members.keys() & given.keys():
            raise DataError(f"{listed(sorted(twice))} is given twice")
        given |= members
    return given


def _family(net: Network, wanted: Collection[str], key: str, value: Any) -> dict[str, Any]:
    members = [name for name in net.input_families.get(key, ()) if name in wanted]
    if not members:
        if key in net.inputs:
            raise DataError(f"'{key}' is bound already")
        if key in net.node_by_name:
            raise DataError(f"node '{key}' is not an input: the spec gives its values")
        known = [*wanted, *net.input_families]
        raise DataError(f"the network has no input '{key}'{suggestion(str(key), known)}")
    is_list = np.iterable(value) and not isinstance(value, Mapping)
    arrays = list(value) if is_list else []
    if len(arrays) != len(members):
        found = f"{len(arrays)}" if is_list else type(value).__name__
        raise DataError(
            f"'{key}' is a family of {len(members)} nodes: list as many arrays, not {found}"
        )
    return dict(zip(members, arrays, strict=True))


def as_array(name: str, value: Any) -> Array:
    """Another library's array as it is, and anything else as a NumPy array of numbers."""
    if is_foreign(value):
        return value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise DataError(f"the array for '{name}' has masked entries; fill them first")
    try:
        array = np.asarray(value)
    except ValueError:
        raise DataError(f"the array for '{name}' is ragged: its rows differ in length") from None
    if array.dtype.kind not in "biufc":
        found = f"dtype {array.dtype}" if array.ndim else type(value).__name__
        raise DataError(f"the array for '{name}' must hold numbers, not {found}")
    if array.dtype.char in "gG" and array.dtype.itemsize > (8 if array.dtype.kind == "f" else 16):
        raise DataError(f"the array for '{name}' is {array.dtype}; convert it to double precision")
    return array


def working_dtype(dtypes: Iterable[Any], complex_constants: bool) -> str:
    """Single precision if every input is at most that, else double; complex if anything is."""
    names = set(map(dtype_name, dtypes))
    single = bool(names) and names <= {"bfloat16", "float16", "float32", "complex64"}
    if complex_constants or any(name.startswith("complex") for name in names):
        return "complex64" if single else "complex128"
    return "float32" if single else "float64"
