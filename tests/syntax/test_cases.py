"""The specs in cases.toml: each has a right value, or a line to blame."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

import tnlang as tn

CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES["valid"], ids=lambda case: case["name"])
def test_valid(case):
    net = tn.parse(case["spec"])
    assert tn.parse(str(net)) == net
    rng = np.random.default_rng(0)
    arrays = {name: rng.standard_normal(shape) for name, shape in case.get("inputs", {}).items()}
    assert list(net.inputs) == list(arrays)
    expected = np.einsum(case["einsum"], *arrays.values()) if arrays else np.array(case["value"])
    expected = expected.reshape(case.get("shape", expected.shape))
    value = tn.compile(net, effort=0)(arrays)
    assert value.shape == expected.shape
    np.testing.assert_allclose(value, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("case", CASES["invalid"], ids=lambda case: case["name"])
def test_invalid(case):
    with pytest.raises(tn.SpecError) as caught:
        tn.parse(case["spec"])
    (problem,) = caught.value.problems
    assert caught.value.line == case["line"]
    assert all(word in problem.message for word in case["mentions"])
