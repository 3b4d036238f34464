"""Images, as arrays of their stored pixel values: (rows, columns), then channels if in colour."""

from __future__ import annotations

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tnlang.errors import DataError, LimitError
from tnlang.extras import needs_extra
from tnlang.io.guards import check_fits_memory
from tnlang.io.pixels import upright, without_idle_channels

with needs_extra("data"):
    from PIL import ExifTags, Image

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM")
_PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")
_PNG_DEPTH_OFFSET = 24


def read_image(path: Path) -> np.ndarray:
    """The frames of an animation make a leading axis."""
    with warnings.catch_warnings(action="ignore"), _open(path) as image:  # about metadata and size
        # A camera's JPEG may hold previews as further frames.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        check_fits_memory((count, image.height, image.width, len(image.getbands())), 4)
        has_palette = image.mode == "P" or image.format == "GIF"
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        if _is_deep_colour(path, image):
            frames = [_read_deep_colour(path, image, count)]
        else:
            frames = [_read_frame(image, number) for number in range(count)]
    pixels = upright(np.stack([np.atleast_3d(frame) for frame in frames]), orientation)
    has_alpha = pixels.shape[-1] in (2, 4)
    return without_idle_channels(pixels if count > 1 else pixels[0], has_palette, has_alpha)


def _open(path: Path) -> Any:
    try:
        return Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise LimitError(str(error)) from None


def _read_frame(image: Any, number: int) -> np.ndarray:
    image.seek(number)
    is_plain = image.mode in _PLAIN_MODES and image.format != "GIF"  # whose frames differ in mode
    return np.asarray(image if is_plain else image.convert("RGBA"))


def _is_deep_colour(path: Path, image: Any) -> bool:
    """Whether the file has more than the 8 bits a channel that Pillow keeps of a colour image."""
    if image.mode not in ("LA", "RGB", "RGBA"):
        return False
    with path.open("rb") as file:
        head = file.read(2**16)
    if image.format == "PPM":
        _magic, _width, _height, top, *_ = re.sub(rb"#[^\r\n]*", b"", head).split(maxsplit=4)
        return int(top) > 255
    return image.format == "PNG" and head[_PNG_DEPTH_OFFSET] == 16


def _read_deep_colour(path: Path, image: Any, count: int) -> np.ndarray:
    if image.format != "PNG" or count > 1:
        raise DataError("of 16-bit colour images, only TIFF and still PNG files are read exactly")
    with needs_extra("data"):
        from imagecodecs import png_decode
    return png_decode(path.read_bytes())
