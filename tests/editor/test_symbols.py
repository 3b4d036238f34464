import pytest

from tnlang.editor.completion import completions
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
    assert (lines[0], lines[-1]) == ("node A[1]((b, i[1]))  # shape (2*batch,)", "# and 8 more")


@pytest.mark.parametrize("at", ["wide\n", "nothing", "leg b", "20", "{ node"])
def test_other_places_have_no_symbol(at):
    assert symbol_at(SPEC, SPEC.index(at)) is None


def test_a_text_that_does_not_parse_has_no_symbols():
    assert symbol_at("leg i : 2; node A(i", 4) is None


NAMED = """\
let R = 9
# Two factors.
network Pair(d, R) {
  leg i, j : d; edge r : R
  node A(i, r); node B(r, j)
}
network Unused(n) { let L = [k^n for k in 1..3]; node c() = L[1] }
array S(2); leg a, b : 2
node Pair(a, b) = Pair(2, 3); node T(a, b) = tt(2); node M(a) = S
"""


@pytest.mark.parametrize(
    ("at", "description", "declaration"),
    [
        ("Pair(2", "# Two factors.\nnetwork Pair(d, R)", "Pair(d"),
        ("Pair(a", "node Pair(a, b) = Pair(2, 3)  # shape (2, 2)", "Pair(a"),
        ("R\n  node", "# in Pair(2, 3)\nlet R = 3", "R) {"),
        ("r); node B", "# in Pair(2, 3)\nedge r : 3  # size 3, on A, B", "r : R"),
        ("n for", "network Unused(n)", "n) {"),
        ("k^", "[k^n for k in 1..3]", "k in"),
        ("L[1]", "let L = [k^n for k in 1..3]", "L = "),
        ("S\n", "array S(2)", "S(2)"),
        ("M(a)", "node M(a) = S  # shape (2,)", "M(a)"),
        ("tt(", "# A tensor train.\nnode W(...) = tt(R)", None),
    ],
)
def test_networks_their_parameters_and_arrays(at, description, declaration):
    symbol = symbol_at(NAMED, NAMED.index(at))
    assert symbol.description == description
    assert (symbol.declaration and symbol.declaration.start) == (
        declaration and NAMED.index(declaration)
    )


def test_completion_offers_what_is_in_sight_of_unfinished_text():
    def offered(ending):
        text = NAMED[: NAMED.index(ending) + len(ending)]
        return {word: detail for word, _, detail in completions(text, len(text))}

    inside, outside = offered("edge r : "), offered("= Pa")
    assert inside["d"] == inside["Pair"] == outside["Pair"] == "network Pair(d, R)"
    assert {"i", "tt", "sqrt", "else"} <= inside.keys()
    assert {"R", "S", "a", "Unused"} <= outside.keys()
    assert not {"Unused", "a"} & inside.keys()
    assert not {"d", "i", "Pa", "factors"} & outside.keys()
    assert not offered("# Two")


def test_an_index_declared_beside_a_faulty_one_is_described():
    text = "leg a, b[0.5] : 2; node v(a)"
    assert symbol_at(text, text.index("a")).description == "leg a : 2  # size 2, on v"


@pytest.mark.parametrize("offset", [6, 7, 20])
def test_nothing_is_described_between_or_after_the_words(offset):
    assert symbol_at("leg i : 2; node v(i) ", offset) is None
