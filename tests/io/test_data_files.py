import io
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from PIL import Image, ImageOps

from tnlang.errors import DataError, Error, LimitError
from tnlang.io import array_names, read_array, read_data, write_array

CUBE = np.arange(24.0).reshape(2, 3, 4)
GREY = np.arange(12, dtype=np.uint8).reshape(3, 4) * 20
COLOUR = np.stack([GREY, GREY[::-1], 255 - GREY], axis=-1)


def write(name, content):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def save_mat73(name, **arrays):
    """As MATLAB writes v7.3: HDF5 after a 512-byte header, axes reversed, complex as pairs."""
    with h5py.File(name, "w", userblock_size=512) as file:
        for key, array in arrays.items():
            stored = np.atleast_2d(array).T
            if np.iscomplexobj(stored):
                stored = np.rec.fromarrays([stored.real, stored.imag], names="real,imag")
            file.create_dataset(key, data=stored).attrs["MATLAB_class"] = np.bytes_("double")
    with open(name, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_mat5(name, **arrays):
    scipy.io.savemat(name, arrays, do_compression=True)


def png_bytes(pixels, colour_type, size=None):
    """A 16-bit PNG, which Pillow writes only in grey."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    height, width = size or pixels.shape[:2]
    header = struct.pack(">IIBBBBB", width, height, 16, colour_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def npy_header(shape):
    file = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f8", ">f8", ">i2", "u1", "f2", ">c16"])
def test_npy_in_any_layout(order, dtype):
    np.save("x.npy", CUBE.astype(dtype, order=order))
    array = read_data("x.npy")
    np.testing.assert_array_equal(array, CUBE)
    assert array.dtype.isnative
    assert array.flags.c_contiguous


def test_write_array_keeps_the_name_and_a_scalar():
    write_array("X.NPY", np.array(3.0))
    np.testing.assert_array_equal(read_data("X.NPY"), np.array(3.0), strict=True)


@pytest.mark.parametrize(
    ("name", "save"),
    [("x.npz", np.savez_compressed), ("x.mat", save_mat5), ("x.mat", save_mat73)],
)
def test_keys_pick_an_array(name, save):
    save(name, cube=CUBE)
    np.testing.assert_array_equal(read_data(name), CUBE)
    save(name, cube=CUBE, wave=CUBE * (1 + 2j))
    assert array_names(name) == ["cube", "wave"]
    np.testing.assert_array_equal(read_data(f"{name}:wave"), CUBE * (1 + 2j))
    with pytest.raises(DataError, match=f"cube, wave.*{name}:cube"):
        read_data(name)
    with pytest.raises(DataError, match="did you mean 'cube'"):
        read_data(f"{name}:cub")


@pytest.mark.parametrize("save", [save_mat5, save_mat73])
@pytest.mark.parametrize(
    ("stored", "wanted", "shape"),
    [
        ((1, 3), (3,), (3,)),
        ((3, 1), (None,), (3,)),
        ((3, 1), None, (3,)),
        ((1, 3), (3, 1), (1, 3)),
        ((1, 1), (), ()),
        ((1, 1), (1,), (1,)),
        ((2, 3), (2, 3, 1), (2, 3, 1)),
        ((2, 3), (6,), (2, 3)),
    ],
)
def test_matlab_axes_follow_the_wanted_shape(save, stored, wanted, shape):
    save("x.mat", x=np.ones(stored))
    assert read_data("x.mat", wanted).shape == shape


def test_mat5_passes_over_text_and_expands_sparse():
    save_mat5("x.mat", title="results", options={"a": 1}, x=scipy.sparse.csc_array(CUBE[0]))
    np.testing.assert_array_equal(read_array("x.mat"), CUBE[0])
    assert read_data("x.mat").unlisted == "zero"


def save_object(name, version, kind, **fields):
    """As MATLAB saves an object of Tensor Toolbox."""
    fields = {key: np.array(value, float, ndmin=2) for key, value in fields.items()}
    if version == 5:
        record = np.array([[tuple(fields.values())]], [(key, object) for key in fields])
        save_mat5(name, X=scipy.io.matlab.MatlabObject(record, kind), title="a tensor")
    else:
        save_mat73(name, **{f"X/{key}": value for key, value in fields.items()})
        with h5py.File(name, "r+") as file:
            file["X"].attrs.update(MATLAB_class=np.bytes_(kind), MATLAB_object_decode=2)


@pytest.mark.parametrize("version", [5, 7.3])
def test_tensor_toolbox_objects(version):
    save_object("x.mat", version, "tensor", data=CUBE, size=[2, 3, 4, 1])
    np.testing.assert_array_equal(read_data("x.mat"), CUBE[..., None], strict=True)
    listed = {"subs": np.argwhere(CUBE) + 1, "vals": CUBE[CUBE > 0][:, None]}
    save_object("x.mat", version, "sptensor", **listed, size=CUBE.shape)
    np.testing.assert_array_equal(read_array("x.mat"), CUBE)
    save_object("x.mat", version, "sptensor", **listed, size=[10**6] * 3)
    assert read_data("x.mat")[2:4] == ((10**6,) * 3, "zero")
    save_object("x.mat", version, "sptensor", **listed, size=[2, 3, 3])
    with pytest.raises(DataError, match=r"outside its size \(2, 3, 3\)"):
        read_data("x.mat")


def test_other_objects_and_the_workspace_of_saved_functions_are_passed_over():
    def part(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def variable(number, *parts):
        return part(14, part(6, struct.pack("<II", number, 0)) + b"".join(parts))

    unnamed = variable(9, part(5, struct.pack("<II", 1, 8)), part(1, b""), part(2, bytes(8)))
    string = variable(17, part(1, b"label"), part(1, b"MCOS"), part(1, b"string"), unnamed)
    save_object("x.mat", 5, "inline", formula=CUBE)
    scipy.io.savemat(cube := io.BytesIO(), {"x": CUBE})
    with open("x.mat", "ab") as file:
        file.write(string + cube.getvalue()[128:] + unnamed)
    np.testing.assert_array_equal(read_data("x.mat"), CUBE)


def test_mat5_is_read_by_a_daemon_process_and_by_a_script_with_no_main_guard():
    save_mat5("x.mat", x=CUBE)
    script = """if True:
        import multiprocessing, tnlang.io
        multiprocessing.set_start_method("spawn")
        multiprocessing.current_process().daemon = True
        print(tnlang.io.read_data("x.mat").sum())"""
    done = subprocess.run([sys.executable, write("s.py", script)], capture_output=True, text=True)
    assert done.stdout == "276.0\n", done.stderr


def test_a_missing_library_is_not_blamed_on_the_file(monkeypatch):
    save_mat73("x.mat", x=CUBE)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(Error, match=r"pip install 'tnlang\[data\]'"):
        read_data("x.mat")


def test_a_compressed_object_is_refused_before_it_is_expanded(monkeypatch):
    save_object("x.mat", 5, "tensor", data=np.zeros((1200, 1000)), size=[1200, 1000])
    monkeypatch.setattr("tnlang.memory.available_memory", lambda: 10**6)
    monkeypatch.setattr("tnlang.memory.SURELY_AVAILABLE", 0)
    with pytest.raises(LimitError, match=r"x\.mat: expanding it needs 19\.2 MB"):
        read_data("x.mat")


def test_damage_that_crashes_scipy_is_an_error():
    scipy.io.savemat("x.mat", {"x": CUBE})
    tag = struct.pack("II", 9, CUBE.nbytes)  # doubles; type 0 does not exist
    with open("x.mat", "rb") as file:
        damaged = file.read().replace(tag, struct.pack("II", 0, CUBE.nbytes))
    with pytest.raises(DataError, match="damaged"):
        read_data(write("x.mat", damaged))


def test_mat73_text_sparse_and_empty():
    save_mat73("x.mat", title=[104, 105], nothing=[0, 3])
    matrix = scipy.sparse.csc_array(CUBE[0])
    with h5py.File("x.mat", "r+") as file:
        file["title"].attrs["MATLAB_class"] = np.bytes_("char")
        file["nothing"].attrs["MATLAB_empty"] = 1
        group = file.create_group("x")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=3)
        group.update(
            data=matrix.data, ir=matrix.indices.astype("u8"), jc=matrix.indptr.astype("u8")
        )
    assert array_names("x.mat") == ["nothing", "x"]
    np.testing.assert_array_equal(read_array("x.mat:x"), CUBE[0])
    with pytest.raises(DataError, match="no entries"):
        read_data("x.mat:nothing")


@pytest.mark.parametrize(
    ("pixels", "mode", "name"),
    [
        *((GREY, mode, "x.png") for mode in ("L", "LA", "P")),
        *((COLOUR, mode, "x.png") for mode in ("RGB", "RGBA", "P")),
        *((GREY, "L", name) for name in ("x.bmp", "x.gif", "x.pgm", "x.tif")),
        *((COLOUR, "RGB", name) for name in ("x.bmp", "x.gif", "x.ppm", "X.TIFF")),
        *((GREY, mode, "x.tif") for mode in ("LA", "P")),
        *((COLOUR, mode, "x.tif") for mode in ("CMYK", "RGBA", "P")),
    ],
)
def test_images_give_their_pixels_in_any_mode(pixels, mode, name):
    image = Image.fromarray(pixels)
    (image.quantize() if mode == "P" else image.convert(mode)).save(name)
    np.testing.assert_array_equal(read_data(name), pixels, strict=True)


def test_real_transparency_is_kept():
    pixels = np.dstack([COLOUR, GREY])
    Image.fromarray(pixels).save("x.png")
    np.testing.assert_array_equal(read_data("x.png"), pixels)


@pytest.mark.parametrize(("channels", "colour_type"), [((), 0), ((2,), 4), ((3,), 2), ((4,), 6)])
def test_16_bit_png_keeps_every_bit(channels, colour_type):
    pixels = np.random.default_rng(0).integers(2**16, size=(3, 4, *channels))
    np.testing.assert_array_equal(read_data(write("x.png", png_bytes(pixels, colour_type))), pixels)


def test_depth_that_would_be_lost_is_refused():
    with pytest.raises(DataError, match="16-bit"):
        read_data(write("x.ppm", b"P6 # 2 2 255\n1 1 65535\n" + bytes(range(6))))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["x.png", "x.tif"])
def test_a_photo_is_turned_as_viewers_turn_it(name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for file in ("x.png", "x.tif"):
        Image.fromarray(COLOUR).save(file, exif=exif)
    with Image.open("x.png") as image:
        np.testing.assert_array_equal(read_data(name), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("pixels", [GREY, COLOUR])
def test_an_animation_has_a_leading_axis(pixels):
    first, second = Image.fromarray(pixels), Image.fromarray(255 - pixels)
    first.save("x.gif", save_all=True, append_images=[second])
    np.testing.assert_array_equal(read_data("x.gif"), [pixels, 255 - pixels])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npy", "1 2 3\n4 5 6\n", r"not a \.npy file"),
        ("x.npy", npy_header((10**6, 10**6)), "cut short"),
        ("x.npy", npy_header((1,)) + bytes(16), "past the array's end"),
        ("x.npy", npy_header((0, 3)), "no entries"),
        ("x.npz", npy_header((1,)) + bytes(8), r"not a \.npz file"),
        ("x.mat", "# Created by Octave\n" * 20, r"not a \.mat file"),
        ("x.png", "<html></html>", "not an image"),
        ("x.png", png_bytes(np.ones((1, 1)), 0, size=(10**6, 10**6)), "exceeds limit"),
        ("x.csv", "1,2\n", r"must end in \.npy"),
        *((f"x.{suffix}", "", "empty") for suffix in ("npy", "npz", "mat", "png", "tns")),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_bad_files_name_the_cause(name, content, message):
    with pytest.raises(Error, match=f"^{name}: .*{message}") as caught:
        read_data(write(name, content))
    assert "pickle" not in str(caught.value)


def test_a_missing_file_is_named():
    with pytest.raises(DataError, match=r"absent\.npz: No such file"):
        read_data("absent.npz:x")


@pytest.mark.parametrize("array", [np.array(["a"]), np.array([None]), np.zeros(2, "f8,f8")])
def test_arrays_of_other_things_are_refused(array):
    np.save("x.npy", array)
    with pytest.raises(DataError, match="numbers"):
        read_data("x.npy")


def test_an_oversized_member_is_refused_before_it_is_expanded():
    header = npy_header((10**13,))
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", header)
        archive.getinfo("x.npy").file_size = len(header) + 8 * 10**13
    with pytest.raises(LimitError, match="memory"):
        read_data("x.npz")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.npy", lambda name: np.save(name, CUBE)),
        ("x.npz", lambda name: np.savez_compressed(name, CUBE)),
        ("x.mat", lambda name: save_mat5(name, x=CUBE)),
        ("x.mat", lambda name: save_mat73(name, x=CUBE)),
        ("x.png", Image.fromarray(COLOUR).save),
    ],
)
def test_a_truncated_file_is_refused_or_still_whole(name, save):
    save(name)
    expected = read_data(name)
    with open(name, "rb") as file:
        whole = file.read()
    for length in range(1, len(whole), len(whole) // 30):
        try:
            array = read_data(write(name, whole[:length]))
        except DataError:
            continue
        np.testing.assert_array_equal(array, expected)


def test_the_preview_in_a_cameras_jpeg_is_no_frame():
    photo, preview = Image.new("L", (6, 4), 200), Image.new("L", (3, 2))
    photo.save("x.jpg", "MPO", save_all=True, append_images=[preview])
    np.testing.assert_array_equal(read_data("x.jpg"), np.full((4, 6), 200))
