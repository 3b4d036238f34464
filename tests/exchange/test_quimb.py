import sys

import numpy as np
import pytest
import quimb.tensor as qtn
from hypothesis import given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.exchange import from_quimb, to_quimb


def value_in_quimb(network, output):
    legs = [leg for axis in output for leg in axis]
    return network.contract(all, output_inds=legs, optimize="greedy", preserve_tensor=True).data


@settings(max_examples=40)
@given(networks(), st.booleans())
def test_any_model_keeps_its_value_there_and_back(net, complex_valued):
    arrays = arrays_for(net, complex_valued=complex_valued)
    expected = oracle(net, arrays)
    network = to_quimb(tn.Model(net, arrays))
    assert set(network.outer_inds()) == {leg for axis in net.output for leg in axis}
    assert np.allclose(value_in_quimb(network, net.output).reshape(net.shape), expected)
    back = from_quimb(network, net.output)
    assert back.shape == net.shape
    assert np.allclose(oracle(back.network, back.arrays), expected)


def test_fused_axes_come_back_from_to_dense():
    net = tn.formats.tt_matrix((2, 3), (4, 2), rank=2)
    model = tn.Model(net, arrays_for(net))
    assert np.allclose(to_quimb(model).to_dense(*net.output), model.to_dense())


def test_a_conjugated_input_and_a_tie_to_it():
    net = tn.parse("leg i, j : 2; node A(i) = conj(A); node B(j) = A")
    network = to_quimb(tn.Model(net, {"A": [1, 2j]}))
    assert np.allclose(network.to_dense(["i"], ["j"]), [[1, 2j], [-2j, 4]])


def test_a_matrix_product_state():
    state = qtn.MPS_rand_state(5, bond_dim=3, dtype="complex128", seed=0)
    model = from_quimb(state)
    assert model.shape == (2,) * 5
    assert np.allclose(model.to_dense().ravel(), state.to_dense().ravel())
    assert tn.parse(model.source) == model.network


def circuit():
    gates = qtn.Circuit(3)
    gates.h(2), gates.cx(2, 0), gates.ry(0.7, 1), gates.rz(0.3, 2), gates.cz(1, 2)
    return gates


@pytest.mark.parametrize("simplifications", ["", "D"])
def test_a_circuit_comes_back_with_its_qubits_in_order(simplifications):
    state = circuit().get_psi_simplified(simplifications)
    assert np.allclose(from_quimb(state).to_dense().ravel(), np.ravel(circuit().psi.to_dense()))


def test_an_operator_comes_back_site_by_site():
    unitary = circuit().get_uni()
    by_site = np.reshape(np.asarray(unitary.to_dense()), (2,) * 6).transpose(0, 3, 1, 4, 2, 5)
    assert np.allclose(from_quimb(unitary).to_dense(), by_site)


def test_an_operator_becomes_a_matrix():
    operator = qtn.MPO_rand(3, bond_dim=2, seed=0)
    model = from_quimb(operator, [operator.upper_inds, operator.lower_inds])
    assert np.allclose(model.to_dense(), operator.to_dense())


def test_the_exponent_that_quimb_keeps_aside_counts():
    state = qtn.MPS_rand_state(4, bond_dim=2, seed=0)
    plain = from_quimb(state).to_dense()
    state.exponent = 500
    model = from_quimb(state)
    mantissa, exponent = tn.compile(model.network).scaled(model.arrays)
    assert np.allclose(mantissa * 10.0 ** (exponent - 500), plain)


def test_neither_side_sees_changes_to_the_other():
    tensor = qtn.Tensor(np.ones((2, 3)), ("a", "b"))
    model = from_quimb(tensor)
    tensor.data[:] = 5
    to_quimb(model).tensors[0].data[:] = 7
    assert (model.to_dense() == 1).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: from_quimb(t, ["left", "rihgt"]), "did you mean 'right'"),
        (lambda t: from_quimb(t, ["left", "left"]), "'left' 2 times"),
        (lambda t: from_quimb(t.data), "not ndarray"),
        (lambda t: to_quimb(from_quimb(t).network), r"tn\.Model\(network, arrays\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(tn.DataError, match=message):
        call(qtn.Tensor(np.ones((2, 3)), ("left", "right")))


def test_without_quimb(monkeypatch):
    monkeypatch.setitem(sys.modules, "quimb.tensor", None)
    with pytest.raises(tn.Error, match=r"pip install 'tnlang\[quimb\]'"):
        from_quimb(None)


@pytest.mark.parametrize(("exponent", "dtype"), [(1000, "f8"), (-1000, "f8"), (-150, "f4")])
def test_an_exponent_that_the_arrays_cannot_hold_is_refused(exponent, dtype):
    network = qtn.TensorNetwork([qtn.Tensor(np.ones(2, dtype), "a")])
    network.exponent = exponent
    with pytest.raises(tn.LimitError):
        from_quimb(network)


def test_a_scale_that_the_arrays_cannot_hold_is_refused():
    net = tn.parse("leg i : 2; node v(i); scale 1e-200; scale 1e-200")
    with pytest.raises(tn.LimitError, match="range of float64"):
        to_quimb(tn.Model(net, {"v": [1, 2]}))
