"""What the image readers share. Pixels have the axes (..., rows, columns, channels)."""

from __future__ import annotations

import numpy as np


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Turn an image as viewers do, by its TIFF or EXIF orientation."""
    if orientation in (3, 4, 6, 7):
        pixels = pixels[..., ::-1, :, :]
    if orientation in (2, 3, 7, 8):
        pixels = pixels[..., ::-1, :]
    return pixels.swapaxes(-3, -2) if orientation in (5, 6, 7, 8) else pixels


def without_idle_channels(pixels: np.ndarray, has_palette: bool, has_alpha: bool) -> np.ndarray:
    """Drop a grey palette's repeats, a wholly opaque alpha, and then a lone channel's axis."""
    if has_palette and (pixels[..., 1:3] == pixels[..., :1]).all():
        pixels = pixels[..., 2:]
    has_opacity = has_alpha and pixels.dtype.kind == "u"
    if has_opacity and (pixels[..., -1] == np.iinfo(pixels.dtype).max).all():
        pixels = pixels[..., :-1]
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels
