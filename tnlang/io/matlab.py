"""MATLAB's .mat files: up to v7 through SciPy, and v7.3, which is HDF5, through h5py."""

from __future__ import annotations

import faulthandler
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from tnlang.errors import DataError
from tnlang.extras import needs_extra
from tnlang.io.guards import check_fits_memory

_HDF5_VERSION = 2
_NUMERIC_CLASSES = {"double", "single", "logical", "sparse"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def mat_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The numeric variables of a file. Text, cells and structs are passed over."""
    if not _is_hdf5(path):
        variables = scipy.io.whosmat(path, appendmat=False)
        return {name: shape for name, shape, kind in variables if kind in _NUMERIC_CLASSES}
    with _open_hdf5(path) as file:
        return {name: _hdf5_shape(item) for name, item in file.items() if _is_numeric(item)}


def read_mat_variables(path: Path, names: list[str]) -> list[np.ndarray]:
    shapes = mat_shapes(path)
    for name in names:
        check_fits_memory(shapes[name], 8)
    if _is_hdf5(path):
        with _open_hdf5(path) as file:
            return [_read_hdf5_variable(file[name], shapes[name]) for name in names]
    # SciPy's reader crashes the interpreter on some damaged files, so another process tries first.
    # Reading twice is quicker than sending the arrays back.
    with ProcessPoolExecutor(1, initializer=faulthandler.disable) as pool:
        try:
            pool.submit(_try_loading, path, names).result()
        except BrokenExecutor:
            raise DataError("the file is damaged: reading it crashed SciPy") from None
    return _load_variables(path, names)


def _try_loading(path: Path, names: list[str]) -> None:
    _load_variables(path, names)


def _load_variables(path: Path, names: list[str]) -> list[np.ndarray]:
    loaded: Any = scipy.io.loadmat(path, appendmat=False, variable_names=names)
    values = [loaded[name] for name in names]
    return [_dense(value) if scipy.sparse.issparse(value) else value for value in values]


def with_axis_count(array: np.ndarray, count: int | None) -> np.ndarray:
    """Undo MATLAB's rule that an array has at least two axes, and no further last ones of size 1.

    >>> row = np.ones((1, 3))
    >>> [with_axis_count(row, count).shape for count in (None, 1, 2, 3)]
    [(3,), (3,), (1, 3), (1, 3, 1)]
    """
    if count is not None and count >= array.ndim:
        return array.reshape(array.shape + (1,) * (count - array.ndim))
    if array.ndim == 2 and 1 in array.shape:
        return array.reshape(() if array.size == 1 and count != 1 else -1)
    return array


def _is_hdf5(path: Path) -> bool:
    return scipy.io.matlab.matfile_version(path, appendmat=False)[0] == _HDF5_VERSION


def _open_hdf5(path: Path) -> Any:
    with needs_extra("data"):
        import h5py
    return h5py.File(path, "r")


def _is_numeric(item: Any) -> bool:
    if "MATLAB_class" not in item.attrs:
        return hasattr(item, "dtype")
    return np.bytes_(item.attrs["MATLAB_class"]).decode() in _NUMERIC_CLASSES


def _hdf5_shape(item: Any) -> tuple[int, ...]:
    if "MATLAB_sparse" in item.attrs:
        return int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
    return item.shape[::-1]


def _read_hdf5_variable(item: Any, shape: tuple[int, ...]) -> np.ndarray:
    if item.attrs.get("MATLAB_empty"):  # its data is then its shape
        raise DataError("the array has no entries")
    if "MATLAB_sparse" not in item.attrs:
        return _hdf5_values(item).T
    if "data" not in item:
        return np.zeros(shape)
    parts = _hdf5_values(item["data"]), item["ir"][()], item["jc"][()]
    return _dense(scipy.sparse.csc_array(parts, shape=(shape[0], shape[1])))


def _hdf5_values(dataset: Any) -> np.ndarray:
    values = np.asarray(dataset)
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _dense(sparse: Any) -> np.ndarray:
    matrix = sparse.tocsc()
    matrix.check_format(full_check=True)  # toarray trusts the stored positions
    return matrix.toarray()
