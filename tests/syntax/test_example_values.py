"""The examples of named networks, arrays and formulas, each against a computation of its own."""

from functools import reduce
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import correlate

import tnlang as tn
from tests.strategies import arrays_for

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, complex_valued=False, **overrides):
    net = tn.load(EXAMPLES / f"{name}.tn", **overrides)
    assert len(net.source.splitlines()) < 25
    arrays = arrays_for(net, complex_valued=complex_valued)
    return tn.compile(net, effort=0)(arrays), arrays


def test_the_energy_of_a_train():
    energy, arrays = run("heisenberg", complex_valued=True, N=6, J=0.7)
    state = reduce(lambda a, b: np.tensordot(a, b, 1), arrays.values()).ravel()
    spins = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2
    pair = sum(np.kron(spin, spin) for spin in spins)
    terms = [reduce(np.kron, [np.eye(2**n), pair, np.eye(2 ** (4 - n))]) for n in range(5)]
    assert np.isclose(energy, 0.7 * state.conj() @ sum(terms) @ state)


def test_a_mera():
    value, arrays = run("mera")
    state = arrays["psi_up_up_top"]
    for prefix in ("psi_up_", "psi_"):
        sites = range(1, state.ndim + 1)
        for n in sites:
            state = np.tensordot(state, arrays[f"{prefix}W[{n}]"], (0, 2))
        state = np.moveaxis(state, 0, -1)
        for n in sites:
            state = np.tensordot(state, arrays[f"{prefix}U[{n}]"], ((0, 1), (2, 3)))
        state = np.moveaxis(state, -1, 0)
    np.testing.assert_allclose(value, state, atol=1e-9)


@pytest.mark.parametrize("qubits", [1, 5])
def test_the_quantum_fourier_transform(qubits):
    expected = np.fft.ifft(np.eye(2**qubits), norm="ortho")
    np.testing.assert_allclose(run("qft", N=qubits)[0], expected, atol=1e-12)


def automaton_values(arrays, length):
    def weight(word):
        steps = [arrays["A"][:, letter] for letter in word]
        return np.linalg.multi_dot([arrays["start"], *steps, arrays["stop"]])

    return np.reshape([weight(word) for word in product(range(2), repeat=length)], (2,) * length)


def test_an_automaton_is_learnt_from_its_values():
    value, truth = run("automaton", states=2)
    assert list(truth) == ["A", "start", "stop"]
    np.testing.assert_allclose(value, automaton_values(truth, 5))
    model = tn.fit(value, tn.load(EXAMPLES / "automaton.tn", states=2), seed=1)
    learnt = automaton_values(model.arrays, 5)
    assert np.linalg.norm(learnt - value) < 1e-5 * np.linalg.norm(value)


def test_a_convolution_with_a_cp_kernel():
    value, arrays = run("convolution", width=7)
    kernel = np.einsum("fr,cr,lr,kr->fclk", *[arrays[f"kernel_U[{n}]"] for n in (1, 2, 3, 4)])
    expected = [correlate(arrays["image"], each, mode="valid")[0] for each in kernel]
    np.testing.assert_allclose(value, expected, atol=1e-10)
