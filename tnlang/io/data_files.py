"""Reading a data file by the reader that its name calls for."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tnlang.errors import DataError, suggestion
from tnlang.files import PathLike
from tnlang.io.coordinates import Coordinates, read_tns
from tnlang.io.guards import reading
from tnlang.io.numpy_files import as_numbers, npz_keys, read_npy, read_npz_member

Wanted = Sequence[int | None] | None

_ARCHIVES = (".npz", ".mat")
_IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
_MOST_KEYS_LISTED = 12


def read_data(name: PathLike, wanted: Wanted = None) -> np.ndarray | Coordinates:
    """Read `FILE`, or the array `KEY` of `FILE:KEY`.

    `wanted` is the shape that the caller expects. It settles what a format leaves unsaid: a
    MATLAB array's number of axes, and the sizes of a coordinate list. It is not checked here.
    """
    path, key = _split_key(os.fspath(name))
    suffix = path.suffix.lower()
    if suffix in _ARCHIVES:
        key = _choose_key(path, array_names(path), key)
        return read_arrays(path, {key: wanted})[key]
    with reading(path, "an image that Pillow reads" if suffix in _IMAGES else f"a {suffix} file"):
        if suffix == ".npy":
            return as_numbers(read_npy(path))
        if suffix == ".tns":
            return read_tns(path, wanted)
        if suffix in _IMAGES:
            from tnlang.io.images import read_image

            return as_numbers(read_image(path))
        raise DataError(
            f"a data file's name must end in .npy, .npz, .mat, .tns or {', '.join(_IMAGES)}"
        )


def array_names(name: PathLike) -> list[str]:
    """The keys of the numeric arrays in a .npz or .mat file."""
    path = Path(name)
    suffix = path.suffix.lower()
    with reading(path, f"a {suffix} file"):
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return npz_keys(archive)
        if suffix == ".mat":
            from tnlang.io.matlab import mat_shapes

            return list(mat_shapes(path))
        raise DataError("only .npz and .mat files hold arrays by name")


def read_arrays(name: PathLike, wanted: Mapping[str, Wanted]) -> dict[str, np.ndarray]:
    """Some of the `array_names` of a file, each with the shape that the caller expects."""
    path = Path(name)
    with reading(path, f"a {path.suffix} file"):
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                return {key: as_numbers(read_npz_member(archive, key)) for key in wanted}
        from tnlang.io.matlab import read_mat_variables, with_axis_count

        arrays = read_mat_variables(path, list(wanted))
        return {
            key: with_axis_count(as_numbers(array), None if shape is None else len(shape))
            for (key, shape), array in zip(wanted.items(), arrays, strict=True)
        }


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
        raise DataError(f"{path}: it holds {listed}; pick one, as in {path}:{keys[0]}")
    if key is not None and key not in keys:
        raise DataError(f"{path}: it holds {listed}, but no array '{key}'{suggestion(key, keys)}")
    return keys[0] if key is None else key
