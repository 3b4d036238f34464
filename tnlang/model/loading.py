"""Opening a saved model, and checking the record of its fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tnlang.errors import DataError, Error
from tnlang.files import PathLike
from tnlang.io import read_model_file
from tnlang.model.intake import check_number
from tnlang.model.model import RECORD, Model, Step
from tnlang.syntax import parse


def load_model(path: PathLike) -> Model:
    """Open a file that `Model.save` wrote."""
    source, arrays, info = read_model_file(path)
    try:
        return Model(parse(source), arrays, **_checked_record(info))
    except Error as error:
        raise DataError(f"{path}: the model file is damaged: {error}") from error


def _checked_record(info: Mapping[str, Any]) -> dict[str, Any]:
    try:
        record = {name: info[name] for name in RECORD}
        record["history"] = [Step(int(n), float(e), str(c)) for n, e, c in record["history"]]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise DataError(f"its record of the fit is not valid ({error!r})") from error
    for name in ("error", "validation_error"):
        check_number(name, record[name], -np.inf)
    if not (isinstance(record["stop_reason"], str | None) and isinstance(record["met_goal"], bool)):
        raise DataError("its stop reason is not valid")
    return record
