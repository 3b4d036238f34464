import pytest

from tnlang.editor.symbols import symbol_at

SPEC = """\
let N = 20, W = [[1, 2], [3, 4]]
dim batch, d = 2, wide = 3 * d
rank bad = 0
leg b : batch; leg i[1..N] : d; leg k : bad
for n in 1..N { node A[n]((b, i[n])) }  # wide
node K(i[1], i[2]) = W
node typo(nothing, k)
"""


@pytest.mark.parametrize(
    ("at", "description", "line"),
    [
        ("N] :", "let N = 20", 1),
        ("W\n", "let W = [[1, 2], [3, 4]]", 1),
        ("batch;", "dim batch  # taken from the data", 2),
        ("wide =", "dim wide = 3 * d  # 6", 2),
        ("i[2]", "leg i[2] : d  # size 2, on A[2], K", 4),
        ("n])", "for n in 1..N", 5),
        ("K(", "node K(i[1], i[2]) = [[1, 2], [3, 4]]  # shape (2, 2)", 6),
        ("k)", "leg k : bad  # size bad, on typo", 4),
    ],
)
def test_names_are_described_despite_mistakes_elsewhere(at, description, line):
    symbol = symbol_at(SPEC, SPEC.index(at))
    assert (symbol.description, symbol.declaration.line) == (description, line)


def test_a_large_family_is_cut_short():
    lines = symbol_at(SPEC, SPEC.index("A[n]")).description.splitlines()
    assert (lines[0], lines[-1]) == ("node A[1]((b, i[1]))  # shape (batch*d,)", "# and 8 more")


@pytest.mark.parametrize("at", ["wide\n", "nothing", "leg b", "20", "{ node"])
def test_other_places_have_no_symbol(at):
    assert symbol_at(SPEC, SPEC.index(at)) is None


def test_a_text_that_does_not_parse_has_no_symbols():
    assert symbol_at("leg i : 2; node A(i", 4) is None
