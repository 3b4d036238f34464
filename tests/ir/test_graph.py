import pickle
from dataclasses import replace

import pytest

import tnlang as tn
from tnlang.ir import Node, Tie, apply, bind_shapes, evaluate, verify, with_sizes

SPEC = (
    "dim batch; rank R = 3; leg b : batch; leg i : 4; edge r : 2 * R; node A((b, i), r); node v(r)"
)


def test_open_dims_leave_sizes_unknown():
    net = tn.parse(SPEC)
    assert (net.shape, net.num_parameters) == ((None, 4), None)
    assert net.inputs == {"A": (None, 6), "v": (6,)}


def test_a_fused_axis_gives_its_open_dim():
    net = bind_shapes(tn.parse(SPEC), {"A": (20, 6)})
    assert (net.shape, net.num_parameters) == ((5, 4), 126)
    with pytest.raises(tn.DataError, match="multiple of 4, not 21"):
        bind_shapes(tn.parse(SPEC), {"A": (21, 6)})


def test_sizes_stay_symbolic():
    assert with_sizes(tn.parse(SPEC), {"R": 5}).inputs["v"] == (10,)


def test_equality_ignores_where_things_stand_in_the_text():
    net = tn.parse(SPEC)
    assert net == tn.parse(SPEC.replace(";", "\n")) == pickle.loads(pickle.dumps(net))


def test_a_tie_must_follow_its_target():
    net = tn.parse("node a()")
    with pytest.raises(tn.SpecError, match="'a' is not an earlier"):
        verify(replace(net, nodes=(Node("b", (), Tie("a")), *net.nodes)))


def test_a_long_formula_does_not_recurse():
    total = "R"
    for _ in range(1500):
        total = apply("+", total, "R")
    assert evaluate(total, {"R": 2}) == 3002


@pytest.mark.parametrize(
    "ending",
    ["node c(i) = [{0}, 2]", "node c(i) = {0}", "node c(i); scale {0}", "node c(i); scale d * {0}"],
)
def test_a_real_constant_differs_from_the_same_complex_one(ending):
    real, same, other = (
        tn.parse("dim d = 2; leg i : d; " + ending.format(one)) for one in ("1", "1", "(1 + 0j)")
    )
    assert real == same
    assert hash(real) == hash(same)
    assert real != other
    assert hash(real) != hash(other)
    assert tn.parse(str(other)) == other
