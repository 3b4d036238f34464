import contextlib
import itertools
import json
import math
import random

import numpy as np
import pytest

import tnlang as tn
from tests.oracle import oracle
from tnlang.io.convert import convert_file
from tnlang.io.cotengra import parse_cotengra
from tnlang.io.cytnx import parse_cytnx
from tnlang.io.uai import parse_evidence, parse_uai, partition_function

# Variable 3 has one state, variable 4 is in no factor, and the last factor has no variables.
SIZES = [2, 3, 2, 1, 5]
FACTORS = [((1, 0), [1, 2, 3, 4, 5, 6]), ((0, 3, 2), [0.5, 0, 2, 1e-3]), ((2,), [7, 9]), ((), [3])]
UAI = """MARKOV
5
2 3 2 1 5
4
2 1 0
3 0 3 2
1 2
0

6
1 2 3 4 5 6
4
0.5 0 2 1e-3
2
7 9
1
3
"""
NET = """# a comment
A: -1, -2; up-1
  node : -1, 3;
d: ; -2, 3, A  # another
TOUT: A; up-1
ORDER: (A,node),d
"""
COTENGRA = json.dumps(
    {
        "inputs": [["a", "×", 7], ["×", "b", 7], [7, "c"], []],
        "output": ["b", "a"],
        "size_dict": {"a": 2, "×": 3, "b": 4, "7": 2, "c": 5},
    },
    ensure_ascii=False,
)


@pytest.fixture
def convert(tmp_path):
    def convert(name, text, evidence=None):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        (tmp_path / "seen.evid").write_bytes((evidence or "").encode())
        observed = None if evidence is None else tmp_path / "seen.evid"
        return tn.parse(convert_file(tmp_path / name, observed))

    return convert


def by_enumeration(evidence):
    return sum(
        math.prod(
            np.reshape(values, [SIZES[v] for v in scope])[tuple(state[v] for v in scope)]
            for scope, values in FACTORS
        )
        for state in itertools.product(*map(range, SIZES))
        if all(state[variable] == value for variable, value in evidence.items())
    )


def test_uai_lines_that_start_with_c_are_comments(convert):
    commented = "c 5 variables\n" + UAI.replace("\n\n", "\n  c the 4 tables\nc\n")
    assert convert("m.uai", commented, "c seen\n1 0 1") == convert("m.uai", UAI, "1 0 1")


@pytest.mark.parametrize(
    ("text", "evidence"),
    [
        (None, {}),
        ("0", {}),
        ("1\n0\n", {}),
        ("1 1 2", {1: 2}),
        ("1\n2 0 1 4 3", {0: 1, 4: 3}),
        ("5 0 1 1 0 2 1 3 0 4 4", {0: 1, 1: 0, 2: 1, 3: 0, 4: 4}),
    ],
)
def test_uai_gives_the_partition_function(convert, text, evidence):
    net = convert("m.uai", UAI, text)
    assert oracle(net) == pytest.approx(by_enumeration(evidence))


@pytest.mark.parametrize(("name", "text"), [("m.uai", UAI), ("m.net", NET), ("m.json", COTENGRA)])
@pytest.mark.parametrize(
    ("old", "new"), [("\n", "\r\n"), ("\n", "\r"), ("\n", " \n\n"), (" ", "\t  ")]
)
def test_spacing_and_a_byte_order_mark_change_nothing(convert, name, text, old, new):
    assert convert(name.upper(), "\ufeff" + text.replace(old, new)) == convert(name, text)


def test_uai_on_one_line_or_with_comments(convert):
    clean = convert("m.uai", UAI)
    assert convert("m.uai", UAI.replace("\n", "\u00a0")) == clean
    assert convert("m.uai", UAI.replace("\n", " # 1 2\n").replace("MARKOV", "BAYES")) == clean


def test_cytnx_keeps_names_and_the_order_of_axes(convert):
    net = convert("m.net", NET)
    assert list(net.inputs) == ["A", "Tnode", "d"]
    rng = np.random.default_rng(0)
    a, b, c = rng.random((2, 3, 4)), rng.random((2, 5)), rng.random((3, 5, 6))
    expected = np.einsum("iju,ik,jka->au", a, b, c)
    np.testing.assert_allclose(oracle(net, {"A": a, "Tnode": b, "d": c}), expected)


def test_cotengra_with_hyperedges_and_scalars(convert):
    net = convert("m.json", COTENGRA)
    rng = np.random.default_rng(0)
    arrays = {name: rng.random(shape) for name, shape in net.inputs.items()}
    expected = np.einsum("axh,xbh,hc,->ba", *arrays.values())
    np.testing.assert_allclose(oracle(net, arrays), expected)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.uai", "", "empty"),
        ("m.uai", NET, "line 2: .*MARKOV or BAYES"),
        ("m.uai", UAI[:-3], "ends before the last of the values of factor 3"),
        ("m.uai", UAI + "1\n", "line 18: the file should end"),
        ("m.uai", UAI.replace("2 1 0", "2 1 5"), "line 5: .*factor 0 .*below 5, but found '5'"),
        ("m.uai", UAI.replace("\n6\n", "\n5\n"), "line 10: .*must have 6 values"),
        *(
            ("m.uai", UAI.replace("1e-3", word), f"line 13: .*factor 1.*'{word}'")
            for word in ("0,001", "nan", "1e999", "1e-999")
        ),
        ("m.uai", "MARKOV 999999999999999 2", "ends before the size of variable 1"),
        ("m.uai", "MARKOV 1 2 1 9999 " + "0 " * 9999 + "4", "too many variables"),
        ("m.uai", UAI.encode("utf-16"), "UTF-8"),
        ("m.uai", b"1 " * 9_000_000, "limit of 16 MB"),
        ("m.net", "A: 1, 2\nB: 2, 3\n", "'1' is used once and is not in TOUT"),
        ("m.net", "A: 1\nB: 1\nTOUT: 1", "'1' is used 2 times and is in TOUT"),
        ("m.net", "A: 1\nB: 1\nTOUT: 2", "names '2', which is on no tensor"),
        ("m.net", "A: 1\nA: 1\n", "line 2: 'A' is given twice"),
        ("m.net", "A: 1 2\nB: 1 2\n", "line 1: .*comma"),
        ("m.net", "A: 1\nB: 1\nC:", "line 3: .*no labels"),
        ("m.net", "*Vertices 3", "line 1: expected 'name: labels'"),
        ("m.net", "TOUT:", "no tensors"),
        ("m.json", COTENGRA[:-5], "not valid JSON"),
        ("m.json", "[" * 10**5, "not valid JSON"),
        ("m.json", "[]", "has the keys"),
        ("m.json", COTENGRA.replace('"c": 5', '"c": 2.5'), "'c' must be a whole .* 2.5"),
        ("m.json", COTENGRA.replace('["b", "a"]', '["b", "b"]'), "'b' 2 times"),
        ("m.json", COTENGRA.replace("[]", "3"), "list of index labels"),
        ("m.txt", UAI, r"must end in \.uai"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_bad_files_name_the_cause(convert, name, text, message):
    with pytest.raises(tn.Error, match=f"{name}: .*{message}"):
        convert(name, text)


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ("1 5 0", "observed variable .* below 5"),
        ("1 0 2", "state of variable 0 .* below 2"),
        ("2 0 0 0 1", "already in state 0"),
        ("2 0 1 1", "as many pairs"),
        ("2 0 1", "ends before"),
        ("1 0 1 1 1", "should end"),
    ],
)
def test_bad_evidence_names_its_own_file(convert, evidence, message):
    with pytest.raises(tn.DataError, match=rf"seen\.evid: .*{message}"):
        convert("m.uai", UAI, evidence)


def mutated(text, rng):
    pieces = [*'0123456789 \n,;:#-.e[]{}"\0é²', "9" * 5000, "1e400", "TOUT", "in", "null", ""]
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        inserted = rng.choice([rng.choice(pieces), text[rng.randrange(len(text) + 1) :][:9]])
        text = text[:start] + inserted + text[start + rng.choice([0, 0, 1, 1, 2, 20]) :]
    return text


FUZZED = {
    UAI: lambda text: partition_function(parse_uai(text), {}),
    "2 0 1 4 3": lambda text: partition_function(parse_uai(UAI), parse_evidence(text, SIZES)),
    NET: parse_cytnx,
    COTENGRA: parse_cotengra,
}


@pytest.mark.parametrize("seed_text", FUZZED, ids=["uai", "evidence", "net", "json"])
def test_fuzzed_text_gives_a_valid_spec_or_a_data_error(seed_text):
    rng, networks = random.Random(0), set()
    for _ in range(500):
        with contextlib.suppress(tn.DataError):
            networks.add(FUZZED[seed_text](mutated(seed_text, rng)))
    assert len(networks) > 1
    for net in networks:
        assert tn.parse(str(net)) == net


@pytest.mark.parametrize("line", ["A a, b", "A B: a, b", "A: a: b"])
def test_a_cytnx_line_is_one_name_and_its_labels(line):
    with pytest.raises(tn.DataError, match="line 1: expected 'name: labels'"):
        parse_cytnx(f"{line}\nTOUT: a, b")
