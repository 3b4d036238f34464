"""Files as people really save them."""

import unicodedata

import pytest

import tnlang as tn

CLEAN = """\
# Données
rank χ = 2
leg entrée[1..2], ińdex : 3
edge r : χ
node Ω(entrée[1], r) = [[1, 2],
  [3, 4], [5, 6]]
node β(r, entrée[2], ińdex)
"""
VARIANTS = {
    "byte order mark": lambda text: "\ufeff" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "tabs": lambda text: text.replace(" ", "\t"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "narrow no-break spaces": lambda text: text.replace(" ", "\u202f"),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
def test_a_variant_loads_like_the_clean_file(variant, tmp_path):
    path = tmp_path / "spec.tn"
    path.write_bytes(variant(CLEAN).encode())
    assert tn.load(path) == tn.parse(CLEAN)
    assert tn.load(path, χ=2).source == variant(CLEAN)


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
@pytest.mark.parametrize(("text", "place"), [("leg i 2", (1, 7)), ("# a\n\nnode A(j)\n", (3, 8))])
def test_a_variant_has_its_errors_in_the_same_place(variant, text, place):
    with pytest.raises(tn.SpecError) as caught:
        tn.parse(variant(text))
    assert (caught.value.line, caught.value.column) == place


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["# Données\nnode é()", "# plain\nnode c()"])
def test_another_encoding_is_named_as_the_cause(encoding, text, tmp_path):
    path = tmp_path / "spec.tn"
    path.write_bytes(text.encode(encoding))
    if text.encode(encoding) == text.encode():
        assert tn.load(path).inputs == {"c": ()}
    else:
        with pytest.raises(tn.SpecError, match=r"spec\.tn:1:.* it as UTF-8"):
            tn.load(path)


def test_a_data_file_in_the_place_of_a_spec_is_not_called_badly_encoded(tmp_path):
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\x01\x00")
    with pytest.raises(tn.SpecError, match=r"x\.npy: it is not a spec"):
        tn.load(tmp_path / "x.npy")


def test_an_excerpt_sends_no_commands_to_the_terminal():
    with pytest.raises(tn.SpecError) as caught:
        tn.parse("node c() = x  # \x1b[2J\x9b2J\x07")
    assert all(line.isprintable() for line in str(caught.value).split("\n"))
