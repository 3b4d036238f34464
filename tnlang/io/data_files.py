"""Reading a data file by the reader that its name calls for."""

from __future__ import annotations

import os
import shlex
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tnlang.errors import DataError, suggestion
from tnlang.files import PathLike
from tnlang.io.coordinates import Coordinates
from tnlang.io.guards import reading
from tnlang.io.numpy_files import as_numbers, npz_keys, read_npy, read_npz_member
from tnlang.io.tns import read_tns

Wanted = Sequence[int | None] | None

_ARCHIVES = (".npz", ".mat")
_TEXTS = (".tns", ".tns.gz")
_IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
_MOST_KEYS_LISTED = 12


def read_data(name: PathLike, wanted: Wanted = None) -> np.ndarray | Coordinates:
    """Read `FILE`, or the array `KEY` of `FILE:KEY`. A sparse tensor stays a list of entries.

    `wanted` is the shape that the caller expects. It settles what a format leaves unsaid: a
    MATLAB array's number of axes, a list's sizes, whether a TIFF's planes are frames. It is not
    checked here.
    """
    path, key = _split_key(os.fspath(name))
    ending = path.name.lower()
    if ending.endswith(_ARCHIVES):
        key = _choose_key(path, array_names(path), key)
        return _read_members(path, {key: wanted})[key]
    if ending.endswith(_TEXTS):
        with reading(path, "a tensor as text in UTF-8"):
            return _checked(read_tns(path, wanted))
    if ending.endswith(_IMAGES):
        with reading(path, "an image"):
            return as_numbers(_read_image(path, wanted))
    with reading(path, "a .npy file"):
        if ending.endswith(".npy"):
            return as_numbers(read_npy(path))
        raise DataError(
            f"a data file's name must end in .npy, {', '.join(_ARCHIVES + _TEXTS + _IMAGES)}"
        )


def read_array(name: PathLike, wanted: Wanted = None) -> np.ndarray:
    """As `read_data`, with zeros for the entries that a list leaves out."""
    return as_dense(name, read_data(name, wanted))


def array_names(name: PathLike) -> list[str]:
    """The keys of the numeric arrays in a .npz or .mat file."""
    path = Path(name)
    suffix = path.suffix.lower()
    with reading(path, f"a {suffix} file"):
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return npz_keys(archive)
        if suffix == ".mat":
            from tnlang.io.matlab import mat_names

            return mat_names(path)
        raise DataError("only .npz and .mat files hold arrays by name")


def read_arrays(name: PathLike, wanted: Mapping[str, Wanted]) -> dict[str, np.ndarray]:
    """Some of the `array_names` of a file, each with the shape that the caller expects."""
    path = Path(name)
    return {key: as_dense(path, data) for key, data in _read_members(path, wanted).items()}


def _read_members(path: Path, wanted: Mapping[str, Wanted]) -> dict[str, np.ndarray | Coordinates]:
    with reading(path, f"a {path.suffix} file"):
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                return {key: as_numbers(read_npz_member(archive, key)) for key in wanted}
        from tnlang.io.matlab import read_mat_variables

        return {key: _checked(data) for key, data in read_mat_variables(path, wanted).items()}


def _read_image(path: Path, wanted: Wanted) -> np.ndarray:
    """The contents pick the reader, since converters often leave the wrong ending."""
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM")
    if is_tiff:
        from tnlang.io.tiff import read_tiff

        return read_tiff(path, wanted)
    from tnlang.io.images import read_image

    return read_image(path)


def _checked(data: np.ndarray | Coordinates) -> np.ndarray | Coordinates:
    return data if isinstance(data, Coordinates) else as_numbers(data)


def as_dense(name: PathLike, data: np.ndarray | Coordinates) -> np.ndarray:
    """What was read from that file, with zeros for the entries that a list leaves out."""
    with reading(_split_key(os.fspath(name))[0], "a list of entries"):
        return data.to_dense() if isinstance(data, Coordinates) else data


def _split_key(name: str) -> tuple[Path, str | None]:
    file, _, key = name.rpartition(":")
    if file.lower().endswith(_ARCHIVES) and not os.path.exists(name):
        return Path(file), key
    return Path(name), None


def _choose_key(path: Path, keys: list[str], key: str | None) -> str:
    listed = ", ".join(keys[:_MOST_KEYS_LISTED]) + ", ..." * (len(keys) > _MOST_KEYS_LISTED)
    if not keys:
        raise DataError(f"{path}: it holds no array of numbers")
    if key is None and len(keys) > 1:
        example = shlex.quote(f"{path}:{keys[0]}")
        raise DataError(f"{path}: it holds {listed}; pick one, as in {example}")
    if key is not None and key not in keys:
        raise DataError(f"{path}: it holds {listed}, but no array '{key}'{suggestion(key, keys)}")
    return keys[0] if key is None else key
