"""TIFF files, through tifffile, in the shapes that other images have."""

from __future__ import annotations

import logging
import math
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tnlang.errors import DataError
from tnlang.extras import needs_extra
from tnlang.io.guards import check_fits_memory
from tnlang.io.pixels import upright, without_idle_channels
from tnlang.ir.shapes import fits_shape

with needs_extra("data"):
    import imagecodecs  # noqa: F401  # tifffile needs it for LZW and JPEG, and would blame the file
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile

_SIGNS_OF_LOSS = re.compile(
    r"invalid (page |value )?offset|corrupted tag list|ImageJ series metadata|missing (data|Byte)"
    r"|incorrect Strip|<asarray> failed|segments, got|contains no pages|circular reference"
)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # whose decoder gives RGB
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])
_COPIES = 3  # as decoded, as stacked, and in C order


def read_tiff(path: Path, wanted: Sequence[int | None] | None) -> np.ndarray:
    """A stack's frames make a leading axis, or the axes that its metadata gives them."""
    with _refusing_losses(), _open(path) as tiff:
        parts = _parts(tiff)
        if len({part.shape for part in parts}) > 1:
            raise DataError("its frames differ in size")
        if (compression := parts[0].keyframe.compression) not in TIFF.DECOMPRESSORS:
            raise DataError(f"the installed tifffile has no decoder for {compression!r}")
        check_fits_memory((len(parts), *parts[0].shape), _COPIES * parts[0].dtype.itemsize)
        if max(_ends(tiff)) > tiff.filehandle.size:
            raise EOFError
        arrays = [_as_wanted(part, wanted) for part in parts]
    return np.stack(arrays) if len(arrays) > 1 else arrays[0]


def _open(path: Path) -> TiffFile:
    """A file that is one of a microscope's set gives its own frames, with no zeros for the rest."""
    with TiffFile(path) as tiff:
        is_part = (tiff.is_ome or tiff.is_mmstack) and any(
            part.is_multifile or any(page is None for page in part) for part in tiff.series
        )
    return TiffFile(path, is_ome=False, is_mmstack=False) if is_part else TiffFile(path)


def _parts(tiff: TiffFile) -> list[Any]:
    """The arrays that metadata describes, or else the pages; without thumbnails and masks."""
    parts: list[Any] = tiff.series
    if parts[0].kind in ("generic", "uniform"):  # which group pages by encoding, out of order
        parts = [page.aspage() for page in tiff.pages]
    return [p for p in parts if not (p.keyframe.is_reduced or p.keyframe.is_mask)] or parts


def _ends(tiff: TiffFile) -> Iterator[int]:
    """Where the list of pages and each run of pixels end. Some decoders take a part quietly."""
    yield (tiff.pages.next_page_offset or 0) + tiff.tiff.offsetsize
    for page in tiff.pages:
        yield from map(operator.add, page.dataoffsets, page.databytecounts)


@contextmanager
def _refusing_losses() -> Iterator[None]:
    """tifffile only logs that it could not reach some frames, and returns the others."""
    messages: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
        if loss := next(filter(_SIGNS_OF_LOSS.search, messages), None):
            raise DataError(f"it is cut short or damaged ({loss})")


def _as_wanted(part: Any, wanted: Sequence[int | None] | None) -> np.ndarray:
    """tifffile saves any stack of 3 or 4 frames as colour planes, so the caller's shape decides."""
    stored = part.asarray()
    image = _as_image(stored, part.keyframe)
    if wanted and part.keyframe.shaped[0] > 1 and not fits_shape(image.shape, wanted):
        return stored if fits_shape(stored.shape, wanted) else image
    return image


def _as_image(array: np.ndarray, page: Any) -> np.ndarray:
    planes, _, rows, columns, samples = page.shaped
    orientation = page.tags.valueof("Orientation", 1)
    has_palette = page.photometric == PHOTOMETRIC.PALETTE
    if planes * samples == 1 and orientation == 1 and not has_palette:
        return array
    pixels = np.moveaxis(array.reshape(-1, *page.shaped), 1, -1)
    pixels = pixels.reshape(*_frame_axes(array, page), rows, columns, planes * samples)
    has_alpha = any(extra != EXTRASAMPLE.UNSPECIFIED for extra in page.extrasamples[-1:])
    return without_idle_channels(
        upright(_as_rgb(pixels, page), orientation), has_palette, has_alpha
    )


def _frame_axes(array: np.ndarray, page: Any) -> tuple[int, ...]:
    frames = array.size * page.imagedepth // math.prod(page.shaped)
    starts = (array.shape[:end] for end in range(array.ndim))
    return next((axes for axes in starts if math.prod(axes) == frames), (frames,))


def _as_rgb(pixels: np.ndarray, page: Any) -> np.ndarray:
    """Palettes, inks and YCbCr become red, green and blue. Further channels follow as they are."""
    kind, is_unsigned = page.photometric, pixels.dtype.kind == "u"
    if kind == PHOTOMETRIC.PALETTE:
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        rgb, rest = colours.astype(np.uint8).take(pixels[..., 0], axis=0), pixels[..., 1:]
    elif kind == PHOTOMETRIC.SEPARATED and is_unsigned and pixels.shape[-1] > 3:
        top = np.iinfo(pixels.dtype).max
        light = (top - pixels[..., :3]) * (1 - pixels[..., 3:4] / top)
        rgb, rest = np.rint(light).astype(pixels.dtype), pixels[..., 4:]
    elif kind == PHOTOMETRIC.YCBCR and pixels.dtype == np.uint8 and page.compression not in _JPEG:
        light = (pixels[..., :3] - [0, 128, 128]) @ _YCBCR_TO_RGB
        rgb, rest = np.rint(light).clip(0, 255).astype(np.uint8), pixels[..., 3:]
    else:
        return pixels
    return np.concatenate([rgb, rest], axis=-1)
