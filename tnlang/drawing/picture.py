"""A matplotlib figure that needs no pyplot, shows itself in Jupyter and saves repeatably."""

from __future__ import annotations

import io
import math
from pathlib import Path
from typing import IO, Any

import matplotlib
from matplotlib.figure import Figure

from tnlang.errors import DataError, LimitError
from tnlang.files import PathLike, replacing

# Leaving the date out makes one picture one file.
_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "png": {},
    "pdf": {"CreationDate": None},
}
_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "tnlang", "savefig.bbox": "standard"}
_DOTS_PER_INCH = 150
_LEAST_DOTS_PER_INCH = 40
_MOST_PIXELS = 40e6
_MOST_PIXELS_A_SIDE = 65_000


def format_of(path: PathLike) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in _METADATA:
        raise DataError(f"cannot draw to '{path}': the name must end in .svg, .png or .pdf")
    return suffix


class Picture(Figure):
    def write(self, path: PathLike) -> None:
        """Save as SVG, PNG or PDF, by the file's name; a failure leaves an old file whole."""
        file_format = format_of(path)
        with replacing(path) as file:
            self._save(file, file_format)

    def _repr_svg_(self) -> str:
        text = io.StringIO()
        self._save(text, "svg")
        return text.getvalue()

    def _save(self, file: IO[Any], file_format: str) -> None:
        width, height = self.get_size_inches()
        dpi = min(
            _DOTS_PER_INCH,
            math.sqrt(_MOST_PIXELS / (width * height)),
            _MOST_PIXELS_A_SIDE / max(width, height),
        )
        if file_format == "png" and dpi < _LEAST_DOTS_PER_INCH:
            raise LimitError("the picture is too large to be legible as a PNG; use .svg or .pdf")
        with matplotlib.rc_context(_SETTINGS):
            self.savefig(file, format=file_format, dpi=dpi, metadata=_METADATA[file_format])
