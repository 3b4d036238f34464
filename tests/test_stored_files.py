"""Files that version 0.1.0 wrote. Never write them again: they stand for those that users have."""

from pathlib import Path

import numpy as np

import tnlang as tn

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_model_keeps_its_values_and_its_record():
    model = tn.load_model(FIXTURES / "format_1.npz")
    assert model.source.startswith("# Format 1")
    assert model.to_dense().tolist() == [[2 + 1j, 5 + 2.5j], [4 + 0.5j, 10 + 1.25j]]
    assert (model.error, model.validation_error, model.stop_reason) == (0.25, 0.5, "converged")
    assert model.met_goal
    assert model.history == [(6, 0.75, "start"), (6, 0.25, "sweep")]


def test_a_spec_keeps_its_draws_its_ties_and_names_that_are_now_words_of_the_language():
    model = tn.load_model(FIXTURES / "language_v1.npz")
    expected = [
        [-40.331032128010634, 78.34191794962359],
        [-273.4000942837689 + 20.942601010470014j, -95.90841688335763 - 457.2302971235308j],
    ]
    np.testing.assert_allclose(model.to_dense(), expected, rtol=1e-11)
    for net in (tn.parse(model.source), tn.parse(str(model.network))):
        np.testing.assert_allclose(tn.compile(net)(tn.random_arrays(net, 3)), expected, rtol=1e-11)
