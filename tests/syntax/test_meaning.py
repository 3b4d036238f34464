import math
import pickle
import subprocess
import sys

import pytest
from lark import Lark

import tnlang as tn
from tnlang.ir import Fill, Identity, Input, Random, Table, Tie, apply
from tnlang.syntax.parser import grammar


def contents(text):
    return [node.content for node in tn.parse(text).nodes]


def test_the_grammar_has_no_conflicts():
    assert Lark(grammar(), parser="lalr", strict=True).parse("node c()").children


@pytest.mark.parametrize(
    "expression",
    [
        "1 - 2 - 3 * 4 / 5 // 1 % 7",
        "-2**-2**2 * 3",
        "2**-1 * 4 - - + 1",
        "1 < 2 <= 2 != 3",
        "3 > 2 > 2",
        "(1 < 2) < 2",
        "not 1 == 2 and 5 or 7",
        "not 0 + 1",
        "0 and 1 / 0",
        "2 or 1 / 0 and 1 / 0",
        "(0 or 0) and 1 / 0 or 4",
        "min(3, 1, 2) + max(1, 2) + abs(-2j)",
        "1.5e-3 + .5 + 2. + 1E2 + 1.5J * 2j",
        "sqrt(4) * exp(1) + log(2) - sin(pi) * cos(1)",
        "- " * 101 + "1",
        "+".join(["1"] * 2000),
    ],
    ids=lambda expression: expression[:30],
)
def test_expressions_mean_what_they_do_in_python(expression):
    assert contents(f"node c() = {expression}") == [Fill(eval(expression, vars(math).copy()))]


def test_lists_take_subscripts_from_one():
    net = tn.parse("""
        let sizes = [2, 3], W = [[[1, 2]], [[3, -sizes[2]]]]
        for n in 1..2 { let next[n] = sizes[n] + 1; leg i[n] : next[n] }
        leg j : [[5], [6, 2]][2, 2]
        node A(i[1..2]); node w(j) = W[2,1]
    """)
    assert net.shape == (3, 4, 2)
    assert net.nodes[1].content == Table((3, -3), (2,))


@pytest.mark.parametrize("rows", ["[[1, -2.5], [3e2, 0]]", "[ [1, - 2.5,], # a\n [3e+002, 00]]"])
def test_a_table_is_the_same_however_it_is_read(rows):
    assert contents(f"leg i, j : 2; node A(i, j) = {rows}") == [Table((1, -2.5, 300, 0), (2, 2))]


def test_sizes_stay_symbolic_through_lets():
    net = tn.parse("""
        dim batch, d = 3; rank R = 2; let twice = 2 * R
        leg b : batch; edge r : twice
        node P(b, r) ~ normal(1 / sqrt(batch)); node v(r); scale d; scale 2
    """)
    assert net.index_by_name["r"].size == apply("*", 2, "R")
    assert net.nodes[0].content == Random("normal", apply("/", 1, apply("sqrt", "batch")))
    assert (net.scale, net.shape) == (("d", 2), (None,))


@pytest.mark.parametrize(
    "use",
    [
        "for n in 1..R {}",
        "if R > 1 {}",
        "node c() = R",
        "let k = [R + 1]; node c(x) = k",
        "leg j[R] : 1; node c(j[2])",
        "seed R",
    ],
)
def test_a_size_whose_value_was_used_is_pinned(use):
    net = tn.parse(f"rank R = 2, S = 1; leg x : S; node A(x); scale S; {use}")
    assert [size.pinned for size in net.sizes] == [True, False]


def test_ties_go_to_the_node_that_holds_the_array():
    text = "leg i : 2; node A(i); node B(i) = conj(A); node C(i) = conj(B); node D(i) = conj(D)"
    assert contents(text) == [Input(), Tie("A", True), Tie("A", False), Input(conjugate=True)]


def test_a_seed_holds_for_the_nodes_that_follow():
    text = "node a() ~ normal; if 1 { seed 7 } node b() ~ rademacher(2)"
    assert contents(text) == [Random("normal", 1, 0), Random("rademacher", 2, 7)]


def test_built_in_names_are_not_reserved():
    text = "leg min : 2; node identity(min) = identity; node pi(min) = pi; node c(min) = identity"
    assert contents(text) == [Identity(), Fill(math.pi), Identity()]
    assert contents("let identity = 3, pi = 4; node a() = identity; node b() = pi") == [
        Fill(3),
        Fill(4),
    ]


@pytest.mark.parametrize(
    ("ending", "output"),
    [
        ("output j, i if N > 1, i if N < 2", (("j",), ("i",))),
        ("output j, i if N > 1 # {\n if N > 1 { scale 2 }", (("j",), ("i",))),
        ("output (j, i)\n if N < 2 # if\n { scale 2 }", (("j", "i"),)),
        ("output (j, (i if N > 1)), (i if N < 2)", (("j", "i"),)),
    ],
)
def test_an_if_after_output_is_a_condition_unless_it_opens_braces(ending, output):
    assert tn.parse(f"let N = 2; leg i, j : 2; node A(i, j); {ending}").output == output


def test_ranges_go_last_subscript_fastest():
    net = tn.parse("leg s[0..1, -1..0], t[2..1] : 2; node A(s[0..1, -1..0], (t[1..0]))")
    assert net.nodes[0].indices == ("s[0,-1]", "s[0,0]", "s[1,-1]", "s[1,0]")


def test_networks_and_errors_can_be_pickled():
    net = tn.parse("leg i : 2; node A(i)  # mine")
    assert pickle.loads(pickle.dumps(net)).source == net.source
    with pytest.raises(tn.LimitError) as caught:
        tn.parse("scale 2^5000")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_light_paths_import_nothing_heavy():
    script = """
import sys, tnlang as tn
tn.from_einsum("ij", (2, 2)); assert "lark" not in sys.modules
tn.parse("node c()"); assert "numpy" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("short", "plain"),
    [
        ("[[1, 1], [1, -1]] / 2", "[[0.5, 0.5], [0.5, -0.5]]"),
        ("2 * [[1, 2], [3, 4]] - abs([[-1, 0], [0, 1]])", "[[1, 4], [6, 7]]"),
        ("[[a^b for b in 1..2] for a in 3..1 step -2]", "[[3, 9], [1, 1]]"),
        ("[[len([1, 2, 3]), max([4, 9, 2])], [floor(-0.5), ceil(log2(5))]]", "[[3, 9], [-1, 3]]"),
        ("[[1, 2, 3], [4, 5, 6]][2..1 step -1, 1..3 step 2]", "[[4, 6], [1, 3]]"),
        ("conj([[1j, 2], [3, 4]] * ([[1, 2], [3, 4]] < 3))", "[[-1j, 2], [0, 0]]"),
    ],
)
def test_arithmetic_on_lists(short, plain):
    assert tn.parse(f"leg i, j : 2; node A(i, j) = {short}") == tn.parse(
        f"leg i, j : 2; node A(i, j) = {plain}"
    )


def test_else_steps_and_lets_in_loops():
    net = tn.parse("""
        for n in 7..1 step -2 {
          if n > 5 { let m = 0 } else if n > 3 { let m = n } else { let m = -n }
          node A[n]() = m
        }
        for n in 1..1 { let m = 9; node B() = m }""")
    values = {node.name: node.content.value for node in net.nodes}
    assert values == {"A[7]": 0, "A[5]": 5, "A[3]": -3, "A[1]": -1, "B": 9}


def test_the_newer_words_are_still_names():
    net = tn.parse("""let step = 2, network = 1, else = 3, len = 1, cp = 2
        leg pi, identity : 2; node array(pi) = pi; node tan(identity) = identity
        for n in step..else step step { node position[n]() = len + cp }
        output pi, identity
        if network and (else) { node floor() = conj(position[2]) }""")
    assert str(net).splitlines()[1:] == [
        "node array(pi) = 3.141592653589793",
        "node tan(identity) = identity",
        "node position[2]() = 3",
        "node floor() = conj(position[2])",
    ]


def test_an_axis_condition_ends_before_a_definition_or_an_else():
    net = tn.parse("""leg i : 2; node A(i) if [k for k in 1..2][1] { output i if 1 } else { }
        node B(i if 1)
        network F() { node a() }""")
    assert list(net.inputs) == ["A", "B"]


@pytest.mark.parametrize(
    "statement",
    [
        "scale 2^-N",
        "scale 1 / 2^N",
        "scale d^-N",
        "scale 1e-400",
        "let z = exp(-N) + exp(-2 * N); scale -3j * sqrt(z)",
        "node w() = exp(-N)",
        "node w() ~ normal(0.5^N)",
        "network F(z) { node w() = z }; node v() = F(0.5^N)",
    ],
)
def test_a_factor_that_underflows_is_refused_and_not_taken_for_zero(statement):
    with pytest.raises(tn.SpecError, match="too small for a float"):
        tn.parse(f"let N = 2000; dim d = 2; node c(); {statement}")


def test_a_scale_that_underflows_at_the_size_of_the_data_is_refused():
    program = tn.compile(tn.parse("dim n; hyperedge i : n; node v(i); scale 2^-n"))
    assert program(v=[1.0] * 4) == 0.25
    with pytest.raises(tn.SpecError, match="too small for a float"):
        program(v=[1.0] * 2000)


def test_true_zeros_and_single_entries_may_vanish():
    for zero in ("0.0", "1.0 - 1", "0 * 2^-2000", "sin(0)", "0.0^2", "0e5"):
        assert tn.parse(f"node c(); scale {zero}").scale == (0,)
    net = tn.parse("leg i : 2; node v(i) = [1 + exp(-800), exp(-800)]")
    assert tn.compile(net)().tolist() == [1, 0]
    assert tn.parse(str(net)) == net
