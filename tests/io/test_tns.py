import gzip
from pathlib import Path

import numpy as np
import pytest

from tnlang.errors import DataError, Error, LimitError
from tnlang.io import read_array, read_data

X = np.array([[0, 1.5, 0], [0, 0, 0], [-2, 0, 4]])
ENTRIES = "1 2 1.5\n3 1 -2\n3 3 4\n"
FROM_ZERO = "0 1 1.5\n2 0 -2\n2 2 4\n"
FORMS = {
    "plain": ENTRIES,
    "from 0": FROM_ZERO,
    "floats": "1.0e+00 2.0e+00 1.5\n3.0 1.0 -2e0\n3 3 4\n",
    "sizes": "2\n3 3\n" + ENTRIES,
    "sizes, from 0": "2\n3 3\n" + FROM_ZERO,
    "count and sizes": "2 3\n3 3\n" + ENTRIES,
    "sizes and count": "2\n3 3\n3\n" + ENTRIES,
    "sptensor": "sptensor\n2 \n3 3 \n3 \n" + ENTRIES,
    "sptensor, from 0": "sptensor\n2\n3 3\n3\n" + FROM_ZERO,
    "tensor": "tensor\n2\n3 3\n" + "".join(f"{value}\n" for value in X.ravel("F")),
}
VARIANTS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t").upper().rstrip(),
    "spaces": lambda text: text.replace(" ", "\u00a0 "),
    "comments": lambda text: "# é\n\n" + text.replace("\n", " # 1 2\n \n"),
}


def write(name, text):
    content = text.encode() if isinstance(text, str) else text
    Path(name).write_bytes(gzip.compress(content) if name.lower().endswith(".gz") else content)
    return name


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same_however_it_is_saved(form):
    for variant in VARIANTS.values():
        for name in ("x.tns", "x.tns.gz", "X.TNS.GZ"):
            array = read_array(write(name, variant(FORMS[form])))
            np.testing.assert_array_equal(array, X, strict=True)


def test_only_a_sptensor_says_what_is_unlisted():
    said = {
        form for form in FORMS if getattr(read_data(write("x.tns", FORMS[form])), "unlisted", 0)
    }
    assert said == {"sptensor", "sptensor, from 0"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 3\n1 5\n3 7\n", [5, 3, 7]),
        ("1\n3\n2 5\n", [0, 5, 0]),
        ("sptensor\n2\n1 2\n0\n", [[0, 0]]),
        ("tensor\n1\n2\n3\nnan\n", [3, np.nan]),
        ("tensor\n2\n2 2\n1 2 3 4\n", [[1, 3], [2, 4]]),
    ],
)
def test_small_cases(text, expected):
    np.testing.assert_array_equal(read_array(write("x.tns", text)), expected)


def test_a_long_file_is_read_in_pieces(monkeypatch):
    monkeypatch.setattr("tnlang.io.tns._PIECE", 5)
    monkeypatch.setattr("tnlang.io.tns._KEPT_SHARE", 0)
    for text in FORMS.values():
        np.testing.assert_array_equal(read_array(write("x.tns", VARIANTS["comments"](text))), X)
    with pytest.raises(DataError, match="line 4: it has 4 numbers"):
        read_data(write("x.tns", ENTRIES + "1 1 1 1\n"))


def test_sizes_come_from_the_header_or_else_the_wanted_shape():
    write("x.tns", "1 2 1.5\n")
    assert read_array("x.tns", (2, None)).tolist() == [[0, 1.5], [0, 0]]
    assert read_data("x.tns", (1, 1)).shape == (1, 2)
    assert read_data(write("x.tns", "2\n4 5\n1 2 1.5\n"), (9, 9)).shape == (4, 5)


def test_a_list_is_not_made_dense_when_repeated_or_huge():
    with pytest.raises(DataError, match=r"^x\.tns: position \(1, 2\).* is listed 2 times"):
        read_array(write("x.tns", "1 2 5\n2 2 1\n1 2 6\n"))
    with pytest.raises(LimitError, match="memory"):
        read_array(write("x.tns", "9000000 9000000 9000000 1\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# a\n1 1 2\n-1 1 2\n", "line 3: .* count from 1 or from 0, not -1"),
        ("1 1.5 2\n", "line 1: positions are whole"),
        ("1 nan 2\n", "line 1: positions are whole"),
        ("1 1e30 2\n", "line 1: positions are whole"),
        ("1 1 2\n\n1 2\n1 1 2\n", "line 3: it has 2 numbers, where the lines before it call for 3"),
        ("1 1 2\n1 2", "it is cut short at line 2"),
        ("1 1 2,5\n", "line 1: '2,5' is not a number"),
        ("1 1 2\n1 2 1e999\n", "line 2: the value 1e999 is not finite"),
        ("7\n", "line 1: an entry needs"),
        ("# nothing\n", "it has no entries"),
        ("2\n3 3\n", "it has no entries"),
        ("1 1 2\n".encode("utf-16"), "it is not .* UTF-8"),
        ("3\n3 3\n" + ENTRIES, "line 1 gives the order 3, but line 2 has 2 sizes"),
        ("3\n3 3 3\n" + ENTRIES, "line 3: it has 3 numbers, where the lines before it call for 4"),
        ("2\n3 0\n" + ENTRIES, "line 2: expected the sizes"),
        ("2\n3 2\n" + ENTRIES, "its header gives axis 2 the size 2, but .* position 3 there"),
        ("2\n3 3\n0 1 1\n" + ENTRIES, "its header .* position 3 there, counting from 0"),
        ("sptensor\n2\n3 3\n4\n" + ENTRIES, "it is cut short: .* 4 entries, but 3 follow"),
        ("sptensor\n2\n3 3\n2\n" + ENTRIES, "its header promises 2 entries, but 3 follow"),
        ("sptensor\n2\n3 3\n", "it is cut short"),
        ("sptensor\n2\n", "it is cut short"),
        ("tensor\n2\n999999 999999\n1\n", "it is cut short: .* 999,998,000,001 entries"),
        ("tensor\n1\n2\n1\nx\n", "line 5: 'x' is not a number"),
        ("matrix\n2\n2 2\n1\n2\n3\n4\n", "MATLAB lists a 'matrix' by columns and pyttb by rows"),
        ("ktensor\n1\n2\n1\n1.0\n", "it holds the factors of a ktensor"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_names_the_cause(text, message):
    with pytest.raises(Error, match=rf"^x\.tns: {message}"):
        read_data(write("x.tns", text))


def test_every_cut_of_a_compressed_file_is_refused():
    whole = gzip.compress(ENTRIES.encode())
    for length in range(2, len(whole)):
        Path("x.tns.gz").write_bytes(whole[:length])
        with pytest.raises(DataError, match=r"^x\.tns\.gz: it is cut short"):
            read_data("x.tns.gz")


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 1 1 1\n", "expands past"), ("#" * 999 + "\n", "expands past"), ("1 ", "a line is longer")],
    ids=["entries", "comments", "one line"],
)
def test_a_file_that_expands_past_memory_is_refused_unparsed(monkeypatch, line, message):
    monkeypatch.setattr("tnlang.io.tns.available_memory", lambda: 10**7)
    monkeypatch.setattr(np, "loadtxt", lambda *_, **__: pytest.fail("it was parsed"))
    Path("x.tns.gz").write_bytes(gzip.compress(line.encode() * (2**20 // len(line))) * 10**4)
    with pytest.raises(LimitError, match=rf"^x\.tns\.gz: .*{message}"):
        read_data("x.tns.gz")
