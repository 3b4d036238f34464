import math

import numpy as np
import opt_einsum
import pytest
from hypothesis import given

import tnlang as tn
from tests.oracle import array_of, oracle
from tests.strategies import arrays_for, networks
from tnlang.ir import evaluate, verify


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ki", [(2, 3), (3, 4)]),
        (" b a , a C ", [(2, 3), (3, 4)]),
        ("ii", [(2, 2)]),
        ("iij->ij", [(2, 2, 3)]),
        ("i,i,i,j->", [(2,), (2,), (2,), (3,)]),
        ("ab,->ab", [(2, 3), ()]),
        ("", [()]),
        ("...ij,...jk", [(5, 2, 3), (4, 5, 3, 1)]),
        ("i...j,j->...i", [(2, 4, 5, 3), (3,)]),
        ("...,...i->i...", [(), (2,)]),
        ("...i->i", [(2,)]),
        ("T->...T", [(2,)]),
    ],
)
def test_the_network_has_the_value_that_numpy_gives(equation, shapes):
    net = verify(tn.from_einsum(equation, *shapes))
    arrays = arrays_for(net)
    np.testing.assert_allclose(
        oracle(net, arrays), np.einsum(equation, *arrays.values()), strict=True
    )
    assert list(net.inputs.values()) == shapes
    assert tn.parse(str(net)) == net


@pytest.mark.parametrize("equation", ["1a,a2->21", "2a,a1", "b0,01"])
def test_digits_are_labels_as_in_opt_einsum(equation):
    arrays = np.random.default_rng(0).standard_normal((2, 3, 3))
    net = tn.from_einsum(equation, *(array.shape for array in arrays))
    assert tn.parse(str(net)) == net
    np.testing.assert_allclose(tn.einsum(equation, *arrays), opt_einsum.contract(equation, *arrays))


def test_any_character_beyond_ascii_is_a_label():
    net = tn.from_einsum("α×,×\u2126,\u2126Ω->Ωα", (2, 3), (3, 4), (4, 5))
    assert tn.parse(str(net)) == net
    assert net.shape == (5, 2)


@pytest.mark.parametrize(
    ("equation", "shapes", "message"),
    [
        (
            "ij,j->",
            [(5, 1), (2,)],
            "'j' has size 1 in operand 1 .* but 2 in operand 2 .* not broad",
        ),
        ("...,...", [(1, 2), (3, 2)], r"'\.\.\.' has size 1 in operand 1 .* 3 in operand 2"),
        ("ii", [(2, 3)], "'i' has size 2 in operand 1 .* but 3 in operand 1"),
        ("ij,jk", [(2, 3)], "2 operands, but 1"),
        ("ij", [(2,)], "operand 1 is labelled 'ij'"),
        ("ij...", [(2,)], "operand 1 is labelled"),
        ("i", [(0,)], "at least 1"),
        ("i", [(2.0,)], "whole numbers"),
        ("ij", [np.ones((2, 2))], "shapes"),
        ("i", [3], "shapes"),
        ("i->ii", [(2,)], "comes twice"),
        ("i->j", [(2,)], "on no operand"),
        ("...i->i", [(3, 2)], "needs a '...'"),
        ("i+", [(2, 2)], "'[+]' is not a label"),
        ("i..", [(2, 2, 2)], "'.' is not a label"),
        ("i->i->i", [(2,)], "'-' is not a label"),
        (None, [], "an equation is a str"),
    ],
)
def test_bad_equations(equation, shapes, message):
    with pytest.raises(tn.Error, match=message):
        tn.from_einsum(equation, *shapes)


@given(networks())
def test_the_equation_of_a_network_gives_its_value(net):
    arrays = arrays_for(net)
    operands = [
        array_of(net, node, arrays).reshape([net.extents[index] for index in node.indices])
        for node in net.nodes
    ]
    scale = math.prod(evaluate(factor, net.size_values) for factor in net.scale)
    value = scale * np.einsum(tn.to_einsum(net), *operands).reshape(net.shape)
    np.testing.assert_allclose(value, oracle(net, arrays), atol=1e-9)


def test_more_indices_than_letters():
    net = tn.formats.ring((1,) * 150, 2)
    equation = tn.to_einsum(net)
    assert len(set(equation) - set(",->")) == 300
    assert tn.from_einsum(equation, *net.inputs.values()).shape == net.shape


def test_a_label_is_its_own_name_wherever_a_spec_allows():
    net = tn.from_einsum("aχ1→...", (2,) * 5)
    assert net.nodes[0].indices == ("a", "χ", "i1", "u2192", "batch[1]")
