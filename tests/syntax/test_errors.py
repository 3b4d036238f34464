import random
import re
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest

import tnlang as tn
from tnlang.syntax import MAX_SOURCE_BYTES, as_network, format_source

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.tn"))


def error_of(text):
    with pytest.raises(tn.SpecError) as caught:
        tn.parse(text)
    return caught.value


def test_an_error_shows_its_place(tmp_path):
    path = tmp_path / "a.tn"
    path.write_text("edge bond : 3\nnode A(bond)\n\tnode B(bnod)\n")
    with pytest.raises(tn.SpecError) as caught:
        tn.load(path)
    assert str(caught.value).splitlines() == [
        f"{path}:3:9: 'bnod' is not declared; did you mean 'bond'?",
        "     node B(bnod)",
        "            ^^^^",
    ]


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("leg i $2", "expected ',' or ':', but found '2'"),
        ("leg i $:\nnode A(i)", "expected a value after ':'"),
        ("leg i : 2\nnode A($i\nnode B(i)", "expected ',' or ')' after 'i'"),
        ("for n in 1..2 { node A[n]($)", "found the end of the spec"),
        ("node c() $}", "'}' has no '{'"),
        ("let a = 1; for k in 1..2 { for n in 1..$a[k] {} }", "no subscripts"),
        ("leg i : 2\nleg j $2\nnode A(i, j)", "found '2'"),
        ("rank $R = 0; leg i : 2; for n in 1..R { node A[n](i) }", "at least 1"),
        ("node c() = $Identity", "did you mean 'identity'?"),
        ("leg $in : 2", "reserved word"),
        ("for n $IN 1..2 {}", "lower case: 'in'"),
        ("$egde r : 2", "did you mean 'edge'?"),
        ("if 1 $= 1 {}", "'=='"),
        ("for n in 1..2 {} $else {}", "'else' follows the '}' of an 'if'"),
        ("$// a train", "a comment starts with '#'"),
        ("node c() = 1 $@ 2", "found '@'"),
        ("node c() = $−1", "minus sign '−' (U+2212) is not allowed; type '-'"),
        ("node c() = 2 $× 3", "type '*'"),
        ("node c$（)", "type '('"),
        ("node$\u200b c()", "zero width space"),
        ("n$\0o\0d\0e\0", "UTF-16"),
        ("$", "at least one node"),
        ("node c() = 1 $/ 0", "division by zero"),
        ("node c() = $log(0)", "domain"),
        ("node c() = $exp(1000)", "too large"),
        ("node c() = $10^400", "too large"),
        ("node c() = 1j $< 2", "complex"),
        ("node c() = $sqr(2)", "did you mean 'sqrt'?"),
        ("node c() = $sqrt(1, 2)", "2 arguments"),
        ("node c() = $normal(1)", "~ normal(s)"),
        ("node c() ~ $Normal(1)", "did you mean 'normal'?"),
        ("node $c() ~ normal(-1)", "standard deviation"),
        ("node c() = $d; node d()", "'d' is not declared before this use"),
        ("node c() = [1, 2] $* [1]", "differ in shape: (2,) and (1,)"),
        ("let a = [1]; node c() = $a[0]", "entries 1 to 1"),
        ("node d(); node c() = 2 * $d", "'d' is a node, but a number is needed"),
        ("leg i : 2; node A(i) = $[[1, 2], [3]]", "rows"),
        ("leg i : 2; leg j : 3; node A(i); node $B(j) = A", "tied to 'A'"),
        ("dim d = 2; node A($d)", "'d' is a dim, but an index is needed"),
        ("leg i[1..2] : 2; node A($i)", "runs from i[1] to i[2]"),
        ("leg i : 2; node A(i); node B($i[1])", "'i' takes no subscripts"),
        ("leg i[$4 / 2] : 2; node A(i[2])", "'//'"),
        ("leg $i : 5 / 2; node A(i)", "whole number"),
        ("leg i : $[2]; node A(i) = [1, 2]", "not a list"),
        ("dim b; for n in 1..$b { node A[n]() }", "'b' has no value"),
        ("dim b; leg $i : 2 * b; node A(i)", "'b', which has no value"),
        ("rank $R; edge r : R; node A(r, r)", "needs a value"),
        ("rank $R = [1, 2]; node c()", "one number"),
        ("for n in 1..2 { node $A() }", "every turn of a loop"),
        ("let n = 1; for $n in 1..2 { node A[n]() }", "declared twice"),
        ("for n in 1..2 { node A[n]() } scale $n", "'n' is not declared"),
        ("node $A[1..2]()", "in a loop"),
        ("leg i : 2; node A(i); output i; $output i", "at most one"),
        ("for n in 1..2 step $0 {} node c()", "step cannot be 0"),
        ("for n in 1..2 { let a = 1, $a = 2 } node c()", "declared twice"),
        ("node c() = $len(2)", "len takes a list"),
        ("dim d[1..2] = 2; leg i : $d; node A(i)", "runs from d[1] to d[2]"),
        ("leg i, j : 2; node A(i) = $j; node B(j)", "a node that has it"),
        ("leg i, j : 2; node A(i, j) = 1 $/ (i - j)", "division by zero (at i = 1, j = 1)"),
        ("leg i : 3; let x = [1, 2]; node A(i) = $x[i]", "no entry 3 (at i = 3)"),
        ("leg i : 2; node A(i) = $[1, 2] * i", "cannot depend on a position"),
        ("leg i : 2; node A(i) = $[[1], [2]][i]", "needs 2 subscripts"),
        ("leg i : 2; node A(i) = $position(2)", "has an axis 2"),
        ("array $A(2); node c()", "no node is tied to the array 'A'"),
        ("array A(2); leg i : 3; node B(i) = $A", "(3,), but the array 'A' has shape (2,)"),
        ("array A(); node B() = A; node c() = 2 * $A", "'A' is an array"),
        ("let n = 2; network F() { node a() = $n } node c() = F()", "only its parameters"),
        ("network F(n) { node a() } node c() = $F()", "F(n) takes 1 argument, not 0"),
        ("network F(n) { node a() } node c() = $F", "'F' is a network"),
        ("network F(n) { node a() } node c() = 2 * $F(1)", "whole content"),
        ("network Foo() { node a() } node c() = $foo()", "did you mean 'Foo'?"),
        ("node c() = $F(); network F() { node a() }", "not defined before"),
        ("network F() { node a() } network $F() {} node c()", "defined twice"),
        ("network $exp() { node a() } node c()", "cannot be named"),
        ("if 1 { network $F() {} } node c()", "outside all braces"),
        ("network $F() {} node c() = F()", "at least one node"),
        ("network F() { edge $r : 2; node a(r) } node c() = F()", "has 1 end"),
        ("network F() { leg i : 2; node a(i) } node c() = $F()", "F() has shape (2,)"),
        ("network F() { node a() } node c_a(); node $c() = F()", "'c_a', which is taken"),
        ("leg i, j : 2; node A(i, j) = $tt([1, 2])", "in 'tt', 'R' has 1 member"),
        ("leg i, j : 2; node A(i, j) = $cp(0)", "at least 1"),
        ("leg i, j : 2; node A(i, j) = $cp()", "one argument"),
        ("node c(); seed $0.5", "whole number"),
        ("dim d = 1; node c(); scale $1 / (d - 1)", "division by zero"),
    ],
)
def test_one_mistake_gives_one_error_at_its_place(marked, message):
    (problem,) = error_of(marked.replace("$", "")).problems
    assert message in problem.message
    assert problem.span.start == marked.index("$")


def test_independent_mistakes_are_reported_together():
    error = error_of("""rank R = 0
        let broken = 1 / 0
        leg unused : broken
        edge bond, triple : R
        node A(bond, triple, triple)
        node B(bnod, triple)
        for n in 1..100 { node C[n]() = missing[n] }""")
    assert [problem.span.line for problem in error.problems] == [2, 6, 7, 1, 3, 4]


def test_syntax_errors_are_reported_together():
    error = error_of("leg i 2\nfor n 1..2 {\n  node A[n](i\n  node B(i))\n}\nnode C(i)\nNode D(i)")
    assert [problem.span.line for problem in error.problems] == [1, 2, 3, 4, 7]


def doubling(first, template):
    """Sixty lets, each twice as large as the last."""
    return first + "".join(f"; let a{n + 1} = {template.format(f'a{n}')}" for n in range(60))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("scale " + "(" * 101 + "1" + ")" * 101, "100 deep"),
        ("let a = " + "[" * 101 + "1" + "]" * 101, "100 deep"),
        ("let a = " + "[1, " * 101 + "1" + "]" * 101, "100 deep"),
        ("let a = " + "[" * 5000 + "]" * 5000, "100 deep"),
        ("let a = [1, " + "9" * 2000 + "]", "4,096 bits"),
        ("if 1 {" * 101, "100 deep"),
        ("scale " + "(" * 10**6, "100 deep"),
        ("for n in 1..10^100 {}", "1,000,000 steps"),
        ("for n in 1..600000 { node A[n]() }", "1,000,000 steps"),
        ("for a in 1..999 { for b in 1..999 { for c in 1..999 {} } }", "1,000,000 steps"),
        ("for a in 1..1000 { for b in 1..1000 { node A[a, b]() } }", "1,000,000 steps"),
        ("for a in 1..9999 { for b in 1..a { node A[a, b]() } }", "1,000,000 steps"),
        ("for a in 1..2000 { leg i[a, 1..2000] : 2 }", "1,000,000 steps"),
        ("leg i[1..1001, 1..1000] : 2", "1,000,000 steps"),
        ("node A(i[1..10^30])", "1,000,000 steps"),
        ("let a = 2^4096", "4,096 bits"),
        ("let a = 9^9^9^9", "4,096 bits"),
        ("let a = " + "9" * 5000, "4,096 bits"),
        ("rank R = 9; leg i : R^R^R; node A(i)", "4,096 bits"),
        ("let a = 1e999", "1.8e308"),
        ("let a = [1, 1e999]", "1.8e308"),
        (doubling("let a0 = 2", "{0} * {0}"), "4,096 bits"),
        (doubling("let a0 = 1", "[{0}, {0}]") + "; node c() = a60", "50,000,000 terms"),
        (doubling("dim a0", "{0} + {0}"), "10,000 terms"),
    ],
    ids=lambda value: value[:40],
)
def test_limits_are_refused_by_name(text, limit):
    error = error_of(text)
    assert isinstance(error, tn.LimitError)
    assert limit in error.problems[0].message


def test_what_just_meets_the_limits_loads():
    deep = "1 + -(" * 100 + "1" + ")" * 100
    net = tn.parse(f"let a = 2^4095; scale {deep}; " + "if 1 {" * 99 + "node c()" + "}" * 99)
    assert net.scale == (1,)


def test_a_large_constant_needs_memory_in_proportion():
    text = f"leg i : 100000; node A(i) = {[0.25] * 100_000}"
    tn.parse("node c()")
    tracemalloc.start()
    try:
        assert len(tn.parse(text).nodes[0].content.values) == 100_000
        assert tracemalloc.get_traced_memory()[1] < 20 * len(text)
    finally:
        tracemalloc.stop()


def test_a_source_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.tn").open("wb") as file:
        file.truncate(MAX_SOURCE_BYTES + 1)
    with pytest.raises(tn.LimitError, match=r"huge\.tn: .* 16 MB"):
        tn.load(tmp_path / "huge.tn")
    with pytest.raises(tn.LimitError, match="16 MB"):
        tn.parse("é" * (MAX_SOURCE_BYTES // 2 + 1))


def test_text_and_paths_are_not_mixed_up():
    with pytest.raises(tn.DataError, match="parse first"):
        as_network("leg i : 2\nnode A(i)")
    with pytest.raises(tn.DataError, match="not int"):
        as_network(3)
    with pytest.raises(tn.DataError, match="load takes a path"):
        tn.parse(EXAMPLES[0])
    with pytest.raises(tn.SpecError, match="load takes a path"):
        tn.parse(str(EXAMPLES[0]))


def mutations(seed):
    """An endless run of the examples, each with a few tokens dropped, added or changed."""
    rng = random.Random(seed)
    specs = [re.findall(r"\s+|\w+|\.\.|.", re.sub("#.*", "", p.read_text())) for p in EXAMPLES]
    pool = [token for spec in specs for token in spec]
    pool += 5 * [*"~;#\r\0−é^/%.", "//", "1e308", "2j", "0.5", "[]", "[1,2]", "-1", "conj(A)"]
    words = ["output", "scale", "seed", "not", "and", "or", "identity", "normal", "pi"]
    pool += 5 * [f" {word} " for word in words]
    while True:
        tokens = list(rng.choice(specs))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(tokens))
            tokens[at : at + rng.randint(0, 2)] = rng.choices(pool, k=rng.randint(0, 2))
        yield "".join(tokens)


def check_mutation(text):
    """Whether the text is a valid spec. Nothing but tnlang's own errors may come out."""
    with suppress(tn.SpecError):
        formatted = format_source(text)
        assert format_source(formatted) == formatted
    try:
        net = tn.parse(text)
    except tn.SpecError as error:
        assert error.line is not None  # noqa: PT017
        assert "^" in str(error)  # noqa: PT017
        return False
    assert tn.parse(str(net)) == tn.parse(formatted) == net
    return True


def test_mutated_specs_raise_only_spec_errors():
    verdicts = [check_mutation(text) for text, _ in zip(mutations(0), range(500), strict=False)]
    assert 20 < sum(verdicts) < 480
