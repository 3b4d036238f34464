"""Reading another tool's network by the converter that its name calls for."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tnlang.errors import DataError, LimitError
from tnlang.files import PathLike
from tnlang.io.cotengra import parse_cotengra
from tnlang.io.cytnx import parse_cytnx
from tnlang.io.guards import reading
from tnlang.io.uai import parse_evidence, parse_uai, partition_function
from tnlang.ir import Network
from tnlang.syntax import MAX_SOURCE_BYTES

_Parsed = TypeVar("_Parsed")
_TOO_LARGE = f"it is larger than the limit of {MAX_SOURCE_BYTES >> 20} MB"


def convert_file(path: PathLike, evidence: PathLike | None = None) -> str:
    """The spec for a UAI model (.uai), a Cytnx network (.net) or a cotengra network (.json)."""
    text = str(_read_network(path, evidence))
    if len(text.encode()) > MAX_SOURCE_BYTES:
        raise LimitError(f"{path}: as a spec {_TOO_LARGE}")
    return text


def _read_network(path: PathLike, evidence: PathLike | None) -> Network:
    suffix = Path(path).suffix.lower()
    if suffix == ".uai":
        model = _parse_file(path, "a UAI model", parse_uai)
        if evidence is None:
            return partition_function(model, {})
        observed = _parse_file(evidence, "evidence", lambda text: parse_evidence(text, model.sizes))
        return partition_function(model, observed)
    if evidence is not None:
        raise DataError(f"{path}: only a .uai model takes evidence")
    if suffix == ".net":
        return _parse_file(path, "a Cytnx network", parse_cytnx)
    if suffix == ".json":
        return _parse_file(path, "a cotengra network", parse_cotengra)
    raise DataError(f"{path}: the name of a file to convert must end in .uai, .net or .json")


def _parse_file(path: PathLike, kind: str, parse: Callable[[str], _Parsed]) -> _Parsed:
    with reading(Path(path), f"{kind} in UTF-8"), open(path, encoding="utf-8-sig") as file:
        text = file.read(MAX_SOURCE_BYTES + 1)
        if len(text) > MAX_SOURCE_BYTES:
            raise LimitError(_TOO_LARGE)
        return parse(text)
