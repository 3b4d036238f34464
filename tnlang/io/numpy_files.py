"""NumPy's .npy and .npz files. Headers are checked before data is read; nothing is unpickled."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from tnlang.errors import DataError
from tnlang.files import PathLike, replacing
from tnlang.io.guards import check_fits_memory


def write_array(path: PathLike, array: np.ndarray) -> None:
    """Write a .npy file under exactly this name, atomically."""
    with replacing(path) as file:
        np.save(file, array, allow_pickle=False)


def write_npz(file: IO[bytes], members: Mapping[str, ArrayLike]) -> None:
    """As `numpy.savez`, which in NumPy 2.0 leaves the archive open after a failure."""
    with zipfile.ZipFile(file, "w") as archive:
        for key, value in members.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(value), allow_pickle=False)


def read_npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        return _read_stream(file, path.stat().st_size)


def npz_keys(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_npz_member(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    member = archive.getinfo(f"{key}.npy")
    with archive.open(member) as file:
        return _read_stream(file, member.file_size)


def _read_stream(file: IO[bytes], size: int) -> np.ndarray:
    major, _ = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(file, max_header_size=2**16)
    if dtype.hasobject:
        raise DataError("it holds pickled Python objects, not an array of numbers")
    needed, held = math.prod(shape) * dtype.itemsize, size - file.tell()
    if needed != held:
        fault = "it is cut short" if held < needed else "it has data past the array's end"
        raise DataError(f"{fault}: shape {shape} takes {needed:,} bytes, but there are {held:,}")
    check_fits_memory(shape, dtype.itemsize)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False, max_header_size=2**16)


def as_numbers(array: np.ndarray) -> np.ndarray:
    """The array in C order and native byte order, so that results ignore how it was stored."""
    if array.dtype.kind not in "biufc":
        raise DataError(f"it holds values of type {array.dtype}, not numbers")
    if array.size == 0:
        raise DataError(f"the array has shape {array.shape}, and so no entries")
    return np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")
