"""Model files: a spec's text and its arrays in one .npz. docs/files.md gives the layout."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.files import PathLike, replacing
from tnlang.io.guards import reading
from tnlang.io.numpy_files import as_numbers, npz_keys, read_npz_member, write_npz

FORMAT_VERSION = 1
_VERSION_KEY = "tnlang_format"
# The prefix keeps node names apart from the other members.
_ARRAY_PREFIX = "arrays/"


def write_model_file(
    path: PathLike, source: str, arrays: Mapping[str, np.ndarray], info: Mapping[str, Any]
) -> None:
    """Write a model file atomically. `info` is plain JSON data."""
    members: dict[str, Any] = {
        _VERSION_KEY: np.int64(FORMAT_VERSION),
        "spec": source,
        "info": json.dumps(dict(info)),
        **{_ARRAY_PREFIX + name: array for name, array in arrays.items()},
    }
    with replacing(path) as file:
        write_npz(file, members)


def read_model_file(path: PathLike) -> tuple[str, dict[str, np.ndarray], dict[str, Any]]:
    """The source, arrays and info that `write_model_file` was given."""
    with reading(Path(path), "a model file"), zipfile.ZipFile(path) as archive:
        keys = npz_keys(archive)
        if _VERSION_KEY not in keys:
            raise DataError("it is a plain .npz file, not a saved model")
        version = int(read_npz_member(archive, _VERSION_KEY))
        if version > FORMAT_VERSION:
            raise DataError(
                f"it has model format {version}, from a newer tnlang; "
                f"this one reads format {FORMAT_VERSION}, so upgrade tnlang to open it"
            )
        arrays = {
            key.removeprefix(_ARRAY_PREFIX): as_numbers(read_npz_member(archive, key))
            for key in keys
            if key.startswith(_ARRAY_PREFIX)
        }
        return _read_text(archive, "spec"), arrays, dict(json.loads(_read_text(archive, "info")))


def is_model_file(path: PathLike) -> bool:
    """Whether the file says that it holds a model, whatever its name and format version."""
    if not zipfile.is_zipfile(path):
        return False
    with reading(Path(path), "a .npz file"), zipfile.ZipFile(path) as archive:
        return _VERSION_KEY in npz_keys(archive)


def _read_text(archive: zipfile.ZipFile, key: str) -> str:
    array = read_npz_member(archive, key)
    if array.dtype.kind != "U" or array.ndim:
        raise DataError(f"the file is damaged: its member '{key}' is not text")
    return array.item()
