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
    from PIL import Image, ImageOps, TiffImagePlugin

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")
_NOT_EXACT = "Pillow would change the values of this kind of {}; save it as a .npy file"


def read_image(path: Path) -> np.ndarray:
    """The frames of a stack or an animation make a leading axis."""
    with warnings.catch_warnings(action="ignore"), _open(path) as image:  # about metadata and size
        # A camera's JPEG may hold previews as further frames.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        check_fits_memory((count, image.height, image.width, len(image.getbands())), 4)
        has_palette = image.mode == "P" or image.format == "GIF"
        frames = [_read_frame(path, image, number) for number in range(count)]
    if len({frame.shape for frame in frames}) > 1:
        raise DataError(f"its {count} frames differ in size")
    pixels = np.stack(frames) if count > 1 else frames[0]
    return _without_idle_channels(pixels, has_palette) if frames[0].ndim > 2 else pixels


def _open(path: Path) -> Any:
    try:
        return Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise LimitError(str(error)) from None


def _read_frame(path: Path, image: Any, number: int) -> np.ndarray:
    image.seek(number)
    if image.format == "TIFF" and not _is_exact_tiff(image):
        raise DataError(_NOT_EXACT.format("TIFF"))
    if image.mode in ("RGB", "RGBA", "CMYK") and _is_deep(image):
        return _read_deep_frame(path, image, number)
    frame = ImageOps.exif_transpose(image)
    is_plain = frame.mode in _PLAIN_MODES and image.format != "GIF"  # whose frames differ in mode
    return np.asarray(frame if is_plain else frame.convert("RGBA"))


def _without_idle_channels(pixels: np.ndarray, has_palette: bool) -> np.ndarray:
    """Drop a grey palette's repeats, a wholly opaque alpha, and then a lone channel's axis."""
    if has_palette and (pixels[..., 1:3] == pixels[..., :1]).all():
        pixels = pixels[..., 2:]
    if pixels.shape[-1] in (2, 4) and (pixels[..., -1] == np.iinfo(pixels.dtype).max).all():
        pixels = pixels[..., :-1]
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels


def _is_exact_tiff(image: Any) -> bool:
    """On some TIFFs Pillow silently drops channels, mistakes signs or swaps bytes."""
    tags = image.tag_v2
    if tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) != len(image.getbands()):
        return False
    bits, is_unsigned = _tiff_bits(image), tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,))[0] == 1
    if is_unsigned:
        is_planar = tags.get(TiffImagePlugin.PLANAR_CONFIGURATION, 1) != 1
        return bits <= (8 if is_planar and len(image.getbands()) > 1 else 16)
    return bits > 8 and (tags.prefix == b"II" or tags.get(TiffImagePlugin.COMPRESSION, 1) == 1)


def _tiff_bits(image: Any) -> int:
    return max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,)))


def _is_deep(image: Any) -> bool:
    """Whether the file has more than the 8 bits a channel that Pillow keeps of a colour image."""
    if image.format == "TIFF":
        return _tiff_bits(image) > 8
    if image.format == "PPM":
        return not isinstance(image.tile[0].args, str) and image.tile[0].args[-1] > 255
    return image.format == "PNG" and ";16" in image.tile[0].args


def _read_deep_frame(path: Path, image: Any, number: int) -> np.ndarray:
    """Decode twice: as it is for the high bytes, and in the other byte order for the low ones."""
    layout = re.search(r"\bRGBA?;16([BLN])", str(image.tile[0].args))
    if not layout:
        raise DataError(_NOT_EXACT.format("16-bit image"))
    is_big_endian = layout[1] == "B" or (layout[1] == "N" and sys.byteorder == "big")
    swapped = layout[0][:-1] + ("L" if is_big_endian else "B")
    with _open(path) as again:
        again.seek(number)
        again.tile = [
            tile._replace(args=swapped if image.format == "PNG" else (swapped, *tile.args[1:]))
            for tile in again.tile
        ]
        high, low = (np.asarray(ImageOps.exif_transpose(half)) for half in (image, again))
    return high.astype(np.uint16) << 8 | low
