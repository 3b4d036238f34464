import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tnlang as tn
from tnlang.ir import with_sizes
from tnlang.runtime import formulas
from tnlang.runtime.constants import constant_array
from tnlang.syntax import rewrite
from tnlang.transforms import environment, factor_leg, inner, substitute


def entries(text):
    net = tn.parse(text) if isinstance(text, str) else text
    assert tn.parse(str(net)) == net
    return constant_array(net, net.nodes[-1])


# Each form as a spec has it and as NumPy does. All are defined for any operands.
FORMS = [
    *[(f"({{}} {op} {{}})",) * 2 for op in "+-*"],
    *[(f"({{}} {op} {{}})", f"(1 * ({{}} {op} {{}}))") for op in ("<", "<=", "==", "!=", ">")],
    *[(f"({{}} {op} (1 + abs({{}})))",) * 2 for op in ("/", "//", "%")],
    *[(f"{name}({{}})", f"np.{name}({{}})") for name in ("floor", "ceil", "abs")],
    ("(-{})", "(-{})"),
    ("({}^2)", "({} ** 2)"),
    ("(2^(-({} > 0)))", "(2.0 ** -(1 * ({} > 0)))"),
    ("min({}, {})", "np.minimum({}, {})"),
    ("max({}, {})", "np.maximum({}, {})"),
    ("(not {})", "(1 * ({} == 0))"),
    ("(i > 1 and {})", "np.where(i > 1, {}, 0)"),
    ("(j - 1 or {})", "np.where(j - 1, j - 1, {})"),
    ("x[floor({}) % 3 + 1]", "x[np.floor({}).astype(int) % 3]"),
]
SMOOTH = ["sqrt", "exp", "log", "log2", "sin", "cos", "tan", "sinh", "cosh", "tanh", "conj", "abs"]
LEAVES = [(leaf, leaf) for leaf in ("i", "j", "k", "n", "2", "-3", "0.5")]
LEAVES.append(("W[k, j]", "W[k - 1, j - 1]"))


def combined(operands):
    def fill(form, first, second):
        return tuple(text.format(a, b) for text, a, b in zip(form, first, second, strict=True))

    return st.builds(fill, st.sampled_from(FORMS), operands, operands)


@given(
    st.recursive(st.sampled_from(LEAVES), combined, max_leaves=8),
    st.sampled_from(SMOOTH),
    st.sampled_from(["1", "0.6j", "(0.5 - 2j)"]),
    st.sampled_from([2, 7, 1000]),
)
def test_formulas_equal_numpy(formula, function, factor, block):
    ours, theirs = (f"({text} + 0 * i)" for text in formula)
    x, table = [0.25, -2, 7], [[1, 2, 3], [4, 5, 6]]
    i, j, k = np.ix_(range(1, 5), range(1, 4), range(1, 3))
    names = {"np": np, "i": i, "j": j, "k": k, "n": 4, "x": np.array(x), "W": np.array(table)}
    inside = eval(theirs, names) + np.zeros((4, 3, 2))
    assume(abs(inside).max() < 1e9)
    expected = inside + getattr(np, function)(eval(factor) / (1 + inside**2))
    text = f"""let x = {x}, W = {table}; dim n = 4; leg i : n; leg j : 3; leg k : 2
        node F(i, (j, k)) = {ours} + {function}({factor} / (1 + {ours}^2))"""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(formulas, "_BLOCK", block)
        found = entries(text)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected.reshape(4, 6), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        "7^i % 15",
        "2^i + 1 == 2^i",
        "3^(i - 2) % 7",
        "(2^62 * i) // 3 % 5",
        "(-1)^(3^i)",
        "2^i",
        "(2^63 + i) % 2",
        "floor(1e18 * i) % 7",
        "i > 1 and [5, 6][i % 2 + 1] / (i - 1)",
        "i == 9 or 1 / (i - 9)",
    ],
)
def test_entries_are_those_of_single_numbers(formula):
    expected = entries(f"leg j : 90; node v(j) = [{formula} for i in 1..90]")
    np.testing.assert_allclose(entries(f"leg i : 90; node v(i) = {formula}"), expected, rtol=1e-15)


FOURIER = "dim n = 4; leg j, k : n; node F(j, k) = exp(-2j * pi * (j - 1) * (k - 1) / n) / sqrt(n)"


def fourier(n):
    return np.fft.fft(np.eye(n), norm="ortho")


def test_a_formula_follows_its_dims():
    np.testing.assert_allclose(
        entries(with_sizes(tn.parse(FOURIER), {"n": 6})), fourier(6), 0, 1e-14
    )
    assert len(str(tn.parse(FOURIER, n=10**6))) < 120
    text = FOURIER.replace("n = 4; leg j, k : n", "n; leg j : n; edge k : n; node x(k)")
    transform = tn.compile(tn.parse(text))
    for x in (np.arange(3.0), np.arange(5.0)):
        np.testing.assert_allclose(transform(x=x), fourier(len(x)) @ x, atol=1e-12)


def test_a_formula_keeps_its_values_through_transforms():
    net = tn.parse(FOURIER + " * j")
    value = fourier(4) * np.arange(1, 5)[:, None]
    factored = factor_leg(net, "j", (2, 2))
    trace = substitute(tn.parse("edge i : 4; node A(i, i)"), "A", net)
    around = environment(tn.parse(FOURIER + " * j; node G(k, j) = conj(F)"), "F")
    for made, expected in [
        (factored, value),
        (inner(net, factored), np.vdot(value, value)),
        (trace, np.trace(value)),
        (around, np.einsum("kj,ja,kb->jkab", value.conj(), np.eye(4), np.eye(4))),
    ]:
        assert tn.parse(str(made)) == made
        np.testing.assert_allclose(tn.compile(made)(), expected, atol=1e-12)
    np.testing.assert_allclose(entries(rewrite(net.source, factored)), value, atol=1e-12)


def test_lists_in_formulas_print_in_loops():
    entries("""let x = [0.05, 1]; leg i[1..4] : 2
        for n in 1..4 { node v[n](i[n]) = 2^[n, 0.05][i[n]] - x[(i[n] > 1.05) + 1] }""")


@pytest.mark.parametrize(
    ("formula", "reason"),
    [("1 / (i - 3) > 0", "'/'"), ("i // (i - 3)", "'//'"), ("[1, 2][abs(i - 3)]", "no such entry")],
)
def test_an_entry_with_no_value_is_an_error(formula, reason):
    with pytest.raises(tn.SpecError, match=rf"'v' fails at position \[3\]: .*{reason}"):
        tn.compile(tn.parse(f"leg i : 5; node v(i) = {formula}"))()


def test_a_formula_too_large_for_memory_is_refused():
    net = tn.parse("hyperedge i, j : 10^7; node A(i, j) = i + j")
    with pytest.raises(tn.LimitError):
        tn.compile(net)()
    with pytest.raises(tn.LimitError, match="'A' needs 800 TB"):
        entries(net)


@pytest.mark.parametrize("base", ["-(1 + 0j)", "conj(-1 + 0j)", "[-(1 + 0j), -(1 + 0j)][i]"])
def test_a_root_keeps_its_branch_in_printing(base):
    net = tn.parse(f"leg i : 2; node v(i) = ({base})^(i / 2)")
    assert np.allclose([entries(net), entries(str(net))], [1j, -1])


@pytest.mark.parametrize("large", ["{}^53", "[{0}^53, {0}^53][i]"])
def test_formulas_in_whole_numbers_and_in_floats_share_no_program(large):
    exact, rounded = (
        tn.Model(tn.parse(f"leg i : 2; node v(i) = ({large.format(two)} + i) % 2"), {})
        for two in ("2", "2.0")
    )
    assert exact.to_dense().tolist() == [1, 0]
    assert rounded.to_dense().tolist() == [0, 0]
