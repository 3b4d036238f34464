"""Images, as arrays of their stored pixel values: (rows, columns), then channels if in colour."""

from __future__ import annotations

import re
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tnlang.errors import DataError, LimitError
from tnlang.extras import needs_extra
from tnlang.io.guards import check_fits_memory

with needs_extra("data"):
    from PIL import Image, ImageOps

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")
_TIFF_BITS, _TIFF_PLANES = 258, 284


def read_image(path: Path) -> np.ndarray:
    """The frames of a stack or an animation make a leading axis."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about metadata, and sizes that are checked below
        try:
            image = Image.open(path, formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise LimitError(str(error)) from None
        with image:
            # A camera's JPEG may hold previews as further frames.
            count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
            check_fits_memory((count, image.height, image.width, len(image.getbands())), 4)
            frames = [_read_frame(path, image, number, count > 1) for number in range(count)]
    if len({frame.shape for frame in frames}) > 1:
        raise DataError(f"its {count} frames differ in size")
    return _without_idle_channels(np.stack(frames) if count > 1 else frames[0], frames[0].ndim > 2)


def _read_frame(path: Path, image: Any, number: int, is_animated: bool) -> np.ndarray:
    image.seek(number)
    if image.mode in ("RGB", "RGBA", "CMYK") and _is_deep(image):
        return _read_deep_frame(path, image, number)
    frame = ImageOps.exif_transpose(image)
    if is_animated and image.format == "GIF":  # whose frames come in differing modes
        return np.asarray(frame.convert("RGBA"))
    if frame.mode in _PLAIN_MODES:
        return np.asarray(frame)
    colours = np.asarray(frame.convert("RGBA"))
    is_grey = frame.mode == "P" and (colours[..., 1:3] == colours[..., :1]).all()
    return colours[..., 2:] if is_grey else colours


def _without_idle_channels(pixels: np.ndarray, has_channels: bool) -> np.ndarray:
    """Drop an alpha channel that is opaque everywhere, and then a lone channel's axis."""
    if not has_channels:
        return pixels
    if pixels.shape[-1] in (2, 4) and (pixels[..., -1] == np.iinfo(pixels.dtype).max).all():
        pixels = pixels[..., :-1]
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels


def _is_deep(image: Any) -> bool:
    """Whether the file has more than the 8 bits a channel that Pillow keeps of a colour image."""
    if image.format == "TIFF":
        return max(image.tag_v2[_TIFF_BITS]) > 8
    if image.format == "PPM":
        return not isinstance(image.tile[0].args, str) and image.tile[0].args[-1] > 255
    return image.format == "PNG" and ";16" in image.tile[0].args


def _read_deep_frame(path: Path, image: Any, number: int) -> np.ndarray:
    """Decode twice: as it is for the high bytes, and in the other byte order for the low ones."""
    layout = re.search(r"\bRGBA?;16([BLN])", str(image.tile[0].args))
    if not layout or (image.format == "TIFF" and image.tag_v2.get(_TIFF_PLANES, 1) != 1):
        raise DataError("this kind of 16-bit image cannot be read in full; save it as a .npy file")
    is_big_endian = layout[1] == "B" or (layout[1] == "N" and sys.byteorder == "big")
    swapped = layout[0][:-1] + ("L" if is_big_endian else "B")
    again: Any
    with Image.open(path, formats=_FORMATS) as again:
        again.seek(number)
        again.tile = [
            tile._replace(args=swapped if image.format == "PNG" else (swapped, *tile.args[1:]))
            for tile in again.tile
        ]
        high, low = (np.asarray(ImageOps.exif_transpose(half)) for half in (image, again))
    return high.astype(np.uint16) << 8 | low
