from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from tnlang.errors import DataError, LimitError
from tnlang.io import read_data

STACK = np.random.default_rng(0).integers(255, size=(7, 5, 6), dtype=np.uint8)
GREY = {"photometric": "minisblack"}


def assert_reads(expected):
    np.testing.assert_array_equal(read_data("x.tif"), expected, strict=True)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((5, 6), {}),
        ((5, 6), {"byteorder": ">", "compression": "zlib"}),
        ((5, 6), {"compression": "lzw", "bigtiff": True}),
        ((5, 6), {"photometric": "miniswhite"}),
        ((5, 6, 1), {}),
        ((2, 5, 6), {"tile": (16, 16)}),
        ((2, 7, 5, 6), {}),
        ((2, 7, 5, 6), {"ome": True}),
        ((5, 6, 2), {**GREY, "planarconfig": "contig"}),
        ((2, 7, 5, 6, 3), {"photometric": "rgb"}),
        ((5, 6, 4), {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        ((2, 3, 5, 6), {"photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_any_type_of_sample_is_read_exactly(shape, options):
    for dtype in ["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8", "c8"]:
        pixels = np.random.default_rng(0).integers(-(2**31), 2**31, size=shape).astype(dtype)
        tifffile.imwrite("x.tif", pixels, **options)
        assert_reads(np.moveaxis(pixels, 1, -1) if "separate" in options.values() else pixels)


def test_an_imagej_stack_with_one_header_keeps_every_frame():
    tifffile.imwrite("x.tif", STACK, imagej=True, truncate=True)
    assert_reads(STACK)


def test_a_stack_is_turned_frame_by_frame():
    tifffile.imwrite("x.tif", STACK, extratags=[(274, "H", 1, 6, False)])
    assert_reads(np.rot90(STACK, -1, axes=(1, 2)))


def test_frames_written_one_by_one_make_a_stack_without_the_thumbnail():
    for frame in STACK:
        tifffile.imwrite("x.tif", frame, append=True)
    tifffile.imwrite("x.tif", STACK[0, :2], append=True, subfiletype=1)
    assert_reads(STACK)
    tifffile.imwrite("x.tif", STACK[0, :3], append=True)
    with pytest.raises(DataError, match="differ in size"):
        read_data("x.tif")


def test_pages_keep_their_order_whatever_their_encoding():
    for frame, compression in zip(STACK[:4], [None, "zlib"] * 2, strict=True):
        tifffile.imwrite("x.tif", frame, append=True, metadata=None, compression=compression)
    assert_reads(STACK[:4])


def test_one_file_of_a_set_gives_its_own_frames():
    tifffile.imwrite("x.tif", np.stack([STACK, STACK]), ome=True)
    description = tifffile.tiffcomment("x.tif")
    tifffile.imwrite("x.tif", STACK, description=description, metadata=None)
    assert_reads(STACK)


def test_a_description_that_an_editor_left_behind_is_no_damage():
    tifffile.imwrite("x.tif", STACK[0], description='{"shape": [50, 60]}', metadata=None)
    assert_reads(STACK[0])


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", None), ("1", "group4"), *product(["RGB", "YCbCr"], ["tiff_lzw", "packbits", "jpeg"])],
)
def test_what_pillow_writes_reads_as_pillow_shows_it(mode, compression):
    Image.fromarray(STACK[..., :3]).convert(mode).save("x.tif", compression=compression)
    with Image.open("x.tif") as image:
        shown = np.asarray(image.convert("1" if mode == "1" else "RGB"), float)
    np.testing.assert_allclose(read_data("x.tif"), shown, atol=2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"compression": "lzw"},
        {"imagej": True, "truncate": True},
        {"ome": True},
    ],
)
def test_a_cut_stack_is_refused_or_still_whole(options):
    tifffile.imwrite("x.tif", STACK, **options)
    whole = Path("x.tif").read_bytes()
    for length in range(2, len(whole), 7):
        Path("x.tif").write_bytes(whole[:length])
        with suppress(DataError):
            assert_reads(STACK)
    Path("x.tif").write_bytes(whole[: len(whole) // 4])
    with pytest.raises(DataError, match=r"^x\.tif: it is cut short"):
        read_data("x.tif")


def test_a_compression_with_no_decoder_is_no_damage():
    tifffile.imwrite("x.tif", STACK[0])
    with tifffile.TiffFile("x.tif", mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(tifffile.COMPRESSION.NEXT)
    with pytest.raises(DataError, match=r"^x\.tif: the installed tifffile has no decoder .*NEXT"):
        read_data("x.tif")


def test_a_compressed_stack_is_refused_before_it_is_expanded(monkeypatch):
    tifffile.imwrite("x.tif", np.zeros((2, 2000, 2000), np.uint8), compression="zlib")
    monkeypatch.setattr("tnlang.memory.available_memory", lambda: 10**6)
    monkeypatch.setattr("tnlang.memory.SURELY_AVAILABLE", 0)
    with pytest.raises(LimitError, match=r"^x\.tif: .* memory"):
        read_data("x.tif")


def test_three_frames_saved_as_colour_planes_take_the_shape_that_is_wanted():
    stack = np.arange(90.0).reshape(3, 5, 6)
    tifffile.imwrite("x.tif", stack, photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(read_data("x.tif", (3, None, 6)), stack)
    np.testing.assert_array_equal(read_data("x.tif", (5, 6, 3)), np.moveaxis(stack, 0, -1))
