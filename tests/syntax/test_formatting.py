import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tnlang as tn
from tests.strategies import networks
from tnlang.syntax import format_source

ROOT = Path(__file__).parents[2]
SPECS = sorted([*ROOT.glob("examples/*.tn"), *ROOT.glob("tnlang/formats/*.tn")])
TOKEN = re.compile(r"#.*|\d+\.\d+(?:e-?\d+)?j?|\w+|\.\.|//|\*\*|[<>=!]=|\S")
GAPS = [" ", " ", " ", "  ", "\t", "\u00a0", "\n", "\n\n\n", " # a [ {;\n", "\n#b\n\n", "", "", ""]


@st.composite
def messy_specs(draw):
    """A valid spec, with random white space, comments and semicolons between its tokens."""
    clean = draw(st.sampled_from(SPECS).map(Path.read_text) | networks().map(str)) + "node z()"
    random = draw(st.randoms(use_true_random=True))
    gaps = random.choice([GAPS, GAPS[:6], GAPS[:1] * 20 + GAPS])
    text = ""
    for token in TOKEN.findall(clean):
        if token in ("node", "leg", "for", "}") and random.random() < 0.3:
            text += ";"
        if re.match(r"\w\w", text[-1:] + token):
            text += " "
        text += token + ("\n" if token[0] == "#" else random.choice(gaps))
    return text.replace("\n", random.choice(["\n", "\r\n", "\r"]))


@given(messy_specs())
def test_the_three_promises(text):
    def words(spec):
        tokens = TOKEN.findall(spec.replace("\r", "\n"))
        return [token.rstrip() for token in tokens if token != ";"]

    formatted = format_source(text)
    assert words(formatted) == words(text)  # every comment and loop, in its place
    assert format_source(formatted) == formatted
    assert tn.parse(formatted) == tn.parse(text)


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.name)
def test_our_own_specs_are_formatted(path):
    assert format_source(path.read_text()) == path.read_text()


@given(networks())
def test_printed_networks_are_formatted(net):
    assert format_source(str(net)) == str(net)


@pytest.mark.parametrize(
    ("text", "formatted"),
    [
        ("", ""),
        ("\n\n# only this  \n\n", "# only this\n"),
        ("leg i,j:2;;node A( i,j, )", "leg i, j : 2\nnode A(i, j,)\n"),
        ("\ufeffleg i:2\r\n\r\n\r\nnode A(i)", "\ufeffleg i : 2\r\n\r\nnode A(i)\r\n"),
        ("let a=- 2 ** b+max (1,2)*[1,2] [ 1 ]", "let a = -2**b + max(1, 2) * [1, 2][1]\n"),
        ("node A[ 1, 2 ](r[n - 1,2],r[n%N+1])", "node A[1,2](r[n-1, 2], r[n % N + 1])\n"),
        ("if not a{let b=1;let c=2;}if 1{ }", "if not a { let b = 1; let c = 2 }\nif 1 {}\n"),
        (
            "for n in a + 1 .. b\n{\n\nlet c=1;let d=2\n\n}",
            "for n in a+1..b {\n  let c = 1\n  let d = 2\n}\n",
        ),
        ("let W=[[1,2],\n[3,4]]", "let W = [[1, 2],\n         [3, 4]]\n"),
        ("let W=[\n[1,2],\n    [3,4]\n  ]", "let W = [\n  [1, 2],\n  [3, 4]\n]\n"),
        ("let a=1,\nb=2", "let a = 1,\n    b = 2\n"),
        ("let a=1#x\nlet long=2#y", "let a = 1     #x\nlet long = 2  #y\n"),
        ("for n in 0 < 1. .. 3 {}", "for n in 0<1. ..3 {}\n"),
    ],
)
def test_layout(text, formatted):
    assert format_source(text) == formatted


def test_a_syntax_error_names_the_file():
    with pytest.raises(tn.SpecError, match=r"a\.tn:1:7: expected"):
        format_source("leg i = 2", "a.tn")
