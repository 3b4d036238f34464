import json
from pathlib import Path

import pytest
from hypothesis import given

import tnlang as tn
from tests.strategies import networks
from tnlang.cli.cost_formulas import Formulas


def value_of(formula, net):
    """Evaluate a formula as the language itself would, beside the network's sizes."""
    sizes = "".join(f"dim {name} = {value}\n" for name, value in net.size_values.items())
    return tn.parse(f"{sizes}dim total = 1 + {formula}\nnode c()").size_values["total"] - 1


def test_text_has_shapes_formulas_and_the_plan(tnlang):
    Path("s.tn").write_text(str(tn.load("train.tn")).replace("[2, 3, 6]", "3"))
    lines = tnlang("info s.tn").stdout.splitlines()
    assert "result: (d, d, d, d) = (7, 7, 7, 7)" in lines
    assert "input G[1]: (d, R[1]) = (7, 3)" in lines
    assert "parameters: d*R[1] + d*R[3] + d*R[1]*R[2] + d*R[2]*R[3] = 168" in lines
    assert any(line.startswith("step") for line in lines)


def test_like_terms_are_collected(tnlang):
    Path("s.tn").write_text(
        "rank R = 3; dim d = 7; leg i[1..4] : d; edge r[1..3] : R\n"
        "for n in 1..4 { node G[n](r[n-1] if n > 1, i[n], r[n] if n < 4) }"
    )
    assert "parameters: 2*d*R + 2*d*R^2 = 168\n" in tnlang("info s.tn").stdout


@pytest.mark.parametrize("name", ["matmul", "train", "ring", "cp", "tucker", "grid", "ising"])
def test_json_formulas_give_its_numbers(tnlang, name):
    facts, net = json.loads(tnlang(f"info {name}.tn --json").stdout), tn.load(f"{name}.tn")
    assert facts["shape"] == list(net.shape)
    assert facts["parameters"] == net.num_parameters == value_of(facts["parameters_formula"], net)
    unsliced = facts["flops"] / facts["slicing_overhead"]
    assert value_of(facts["flops_formula"], net) == pytest.approx(unsliced)


@given(networks(constants=False, ties=False))
def test_the_parameter_formula_of_any_network(net):
    formula = Formulas(net).total(node.indices for node in net.nodes)
    assert value_of(formula, net) == net.num_parameters


def test_a_computed_size_stays_in_parentheses(tnlang):
    Path("s.tn").write_text("rank R = 3; leg i, j : R + 1; node A(i, j)")
    assert "parameters: (R + 1)^2 = 16\n" in tnlang("info s.tn").stdout


def test_open_dims_give_formulas_without_numbers(tnlang):
    Path("s.tn").write_text("dim n; leg i[1..9] : n; edge j : 3; node A(i[1..9], j); node b(j)")
    assert "parameters: 3 + 3*n^9\nflops: 3*n^9\n" in tnlang("info s.tn").stdout
    assert "input b: (3)\n" in tnlang("info s.tn").stdout
    assert f"result: ({', '.join('n' * 9)})\n" in tnlang("info s.tn").stdout
    facts = json.loads(tnlang("info s.tn --json").stdout)
    assert (facts["shape"], facts["parameters"], facts["flops"]) == ([None] * 9, None, None)
    assert json.loads(tnlang("info s.tn --json --set n=2").stdout)["flops"] == 3 * 2**9


def test_slices_and_their_overhead(tnlang):
    assert "overhead" in tnlang("info ring.tn --memory-limit 145kB").stdout
    facts = json.loads(tnlang("info ring.tn --memory-limit 145kB --json").stdout)
    assert facts["slices"] > 1
    assert facts["peak_bytes"] <= 145_000


def test_a_refused_plan_still_shows_the_parameters(tnlang):
    result = tnlang("info ring.tn --set N=40", 1)
    assert "and 20 more inputs\nparameters: 40*d*R^2 = 2,520" in result.stdout
    assert "the result alone needs" in result.stderr
