"""MATLAB's .mat files: up to v7 through SciPy, and v7.3, which is HDF5, through h5py."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sized
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from tnlang.errors import DataError
from tnlang.extras import needs_extra
from tnlang.io import mat5
from tnlang.io.coordinates import Coordinates
from tnlang.io.guards import check_fits_memory
from tnlang.memory import check_room

_MAT5_VERSION, _HDF5_VERSION = 1, 2
_NUMERIC_CLASSES = {"double", "single", "logical", "sparse"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_TOOLBOX_CLASSES = {"tensor", "sptensor"}


def mat_names(path: Path) -> list[str]:
    """The arrays, and Tensor Toolbox's tensors. Text, cells and other objects are passed over."""
    if (version := _version(path)) == _HDF5_VERSION:
        with _open_hdf5(path) as file:
            return [name for name, item in file.items() if _is_tensor(item)]
    if version == _MAT5_VERSION:
        return [v.name for v in mat5.variables(path) if v.kind in {"numeric", *_TOOLBOX_CLASSES}]
    listing = scipy.io.whosmat(path, appendmat=False)
    return [name for name, _, kind in listing if kind in _NUMERIC_CLASSES]


def read_mat_variables(
    path: Path, wanted: Mapping[str, Sized | None]
) -> dict[str, np.ndarray | Coordinates]:
    """Some variables, each with as many axes as its wanted shape where MATLAB leaves that open."""
    return {
        name: _with_axes(data, None if shape is None else len(shape))
        for (name, shape), data in zip(wanted.items(), _read(path, list(wanted)), strict=True)
    }


def _read(path: Path, names: list[str]) -> list[np.ndarray | Coordinates]:
    if (version := _version(path)) == _HDF5_VERSION:
        with _open_hdf5(path) as file:
            return [_from_hdf5(file[name]) for name in names]
    if version == _MAT5_VERSION:
        size = sum(v.size for v in mat5.variables(path) if v.name in names)
        check_room("expanding it", 2 * size)  # MATLAB's order is then copied to NumPy's
        mat5.check_survival(path, names)
    loaded: Any = scipy.io.loadmat(path, appendmat=False, variable_names=names)
    return [_from_scipy(loaded[name]) for name in names]


def _with_axes(data: np.ndarray | Coordinates, count: int | None) -> np.ndarray | Coordinates:
    """Undo MATLAB's rule that an array has at least two axes, and no further last ones of size 1.

    >>> row = np.ones((1, 3))
    >>> [_with_axes(row, count).shape for count in (None, 1, 2, 3)]
    [(3,), (3,), (1, 3), (1, 3, 1)]
    """
    shape = data.shape
    if count is not None and count >= len(shape):
        shape += (1,) * (count - len(shape))
    elif len(shape) == 2 and 1 in shape:
        shape = () if shape == (1, 1) and count != 1 else (math.prod(shape),)
    if shape == data.shape:
        return data
    return (data.to_dense() if isinstance(data, Coordinates) else data).reshape(shape)


def _version(path: Path) -> int:
    return scipy.io.matlab.matfile_version(path, appendmat=False)[0]


def _from_scipy(value: Any) -> np.ndarray | Coordinates:
    if scipy.sparse.issparse(value):
        return _from_sparse_matrix(value)
    if not isinstance(value, scipy.io.matlab.MatlabObject):
        return value
    return _from_toolbox(dict(zip(value.dtype.names or (), value.item(), strict=True)))


def _from_sparse_matrix(sparse: Any) -> Coordinates:
    matrix = sparse.tocsc()
    matrix.check_format(full_check=True)  # tocoo trusts the stored positions
    listed = matrix.tocoo()
    return Coordinates(np.stack(listed.coords).T, listed.data, matrix.shape, "zero")


def _from_toolbox(fields: Mapping[str, Any]) -> np.ndarray | Coordinates:
    """A `tensor` has the fields data and size; a `sptensor` has subs, vals and size."""
    shape = tuple(int(size) for size in fields["size"].ravel())
    if "data" in fields:
        return fields["data"].reshape(shape, order="F")
    values = fields["vals"].ravel()
    positions = fields["subs"].reshape(len(values), len(shape))
    if not ((positions >= 1) & (positions <= shape) & (positions % 1 == 0)).all():
        raise DataError(f"its sptensor lists a position outside its size {shape}")
    is_plain = fields.keys() == {"subs", "vals", "size"}  # another field may say otherwise
    return Coordinates(positions.astype(np.intp) - 1, values, shape, "zero" if is_plain else None)


def _open_hdf5(path: Path) -> Any:
    with needs_extra("data"):
        import h5py
    return h5py.File(path, "r")


def _is_tensor(item: Any) -> bool:
    if "MATLAB_class" not in item.attrs:
        return hasattr(item, "dtype")
    return np.bytes_(item.attrs["MATLAB_class"]).decode() in _NUMERIC_CLASSES | _TOOLBOX_CLASSES


def _from_hdf5(item: Any) -> np.ndarray | Coordinates:
    if hasattr(item, "dtype"):
        if item.attrs.get("MATLAB_object_decode"):  # its data is then a handle, not its values
            raise DataError("it holds an object that only MATLAB can read; save its array")
        return _hdf5_array(item)
    if "MATLAB_sparse" not in item.attrs:
        return _from_toolbox({name: _hdf5_array(field) for name, field in item.items()})
    data, rows, starts = (
        _hdf5_array(item[part]) if part in item else np.zeros(0, int)
        for part in ("data", "ir", "jc")
    )
    shape = int(item.attrs["MATLAB_sparse"]), len(starts) - 1
    return _from_sparse_matrix(scipy.sparse.csc_array((data, rows, starts), shape=shape))


def _hdf5_array(dataset: Any) -> np.ndarray:
    if dataset.attrs.get("MATLAB_empty"):  # its data is then its shape
        return np.zeros((0, 0))
    check_fits_memory(dataset.shape[::-1], 2 * dataset.dtype.itemsize)
    values = np.asarray(dataset).T
    return values["real"] + 1j * values["imag"] if values.dtype.names else values
