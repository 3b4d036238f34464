import json

import numpy as np
import pytest

from tnlang.errors import DataError
from tnlang.io import is_model_file, read_model_file, write_model_file

SOURCE = "# χ is the bond\r\nleg i : 2\nnode A(i)\n"
NAMES = ["G[1,2]", "χ", "file", "allow_pickle", "spec", "info", "tnlang_format", "a", "A"]


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.npz"
    write_model_file(path, SOURCE, {"A": np.array([1.0, 2.0])}, {"error": 0.25})
    return path


def test_round_trip_with_any_node_name(tmp_path):
    arrays = {name: np.full((2,) * (n % 3), n + 1j) for n, name in enumerate(NAMES)}
    info = {"error": float("inf"), "history": [[1, 0.5, "é"]]}
    write_model_file(tmp_path / "model", SOURCE, arrays, info)
    source, read, read_info = read_model_file(tmp_path / "model")
    assert (source, list(read), read_info) == (SOURCE, NAMES, info)
    for name in NAMES:
        np.testing.assert_array_equal(read[name], arrays[name], strict=True)


@pytest.mark.parametrize("dtype", ["f4", "c8", "f8", "c16"])
def test_arrays_keep_their_precision(tmp_path, dtype):
    array = (np.arange(2) / 3).astype(dtype)
    write_model_file(tmp_path / "m.npz", SOURCE, {"A": array}, {})
    np.testing.assert_array_equal(read_model_file(tmp_path / "m.npz")[1]["A"], array, strict=True)


def test_plain_numpy_opens_it(saved):
    with np.load(saved) as file:
        assert file["tnlang_format"] == 1
        assert str(file["spec"]) == SOURCE
        assert json.loads(str(file["info"])) == {"error": 0.25}
        assert file["arrays/A"].tolist() == [1, 2]


def test_a_newer_format_says_so(tmp_path):
    np.savez(tmp_path / "new.npz", tnlang_format=2, other_layout=1)
    assert is_model_file(tmp_path / "new.npz")
    with pytest.raises(DataError, match="format 2, from a newer tnlang"):
        read_model_file(tmp_path / "new.npz")


def test_plain_arrays_are_not_a_model(tmp_path):
    np.savez(tmp_path / "plain.npz", x=np.ones(2))
    assert not is_model_file(tmp_path / "plain.npz")
    with pytest.raises(DataError, match="not a saved model"):
        read_model_file(tmp_path / "plain.npz")


def test_pickled_members_are_refused(saved):
    np.savez(saved, **{**np.load(saved), "arrays/A": np.array([print], dtype=object)})
    with pytest.raises(DataError, match="pickled"):
        read_model_file(saved)


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 7):
        saved.write_bytes(whole[:length])
        with pytest.raises(DataError, match=r"model\.npz"):
            read_model_file(saved)


def test_a_flipped_bit_in_an_array_is_caught(saved):
    one, two = np.float64(1).tobytes(), np.float64(0.5).tobytes()
    saved.write_bytes(saved.read_bytes().replace(one, two))
    with pytest.raises(DataError, match="damaged"):
        read_model_file(saved)
