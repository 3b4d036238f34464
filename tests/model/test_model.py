import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.formats import tt
from tnlang.io import read_model_file, write_model_file

STORED = Path(__file__).parents[1] / "fixtures" / "model_v1.npz"


@given(networks(), st.booleans())
def test_a_model_reads_like_its_tensor(net, complex_valued):
    assume(net.shape)
    arrays, rng = arrays_for(net, 0, complex_valued), np.random.default_rng(0)
    model, tensor = tn.Model(net, arrays), oracle(net, arrays)
    indices = rng.integers(0, net.shape, (rng.integers(20), len(net.shape)))
    x = rng.standard_normal((3, *net.shape[:2]))
    np.testing.assert_allclose(model.to_dense(), tensor, atol=1e-9)
    np.testing.assert_allclose(model.at(indices), tensor[*indices.T], atol=1e-9)
    np.testing.assert_allclose(model.predict(x), np.tensordot(x, tensor, x.ndim - 1), atol=1e-9)


def test_at_and_predict_never_form_the_tensor():
    net = tt((1000,) * 4, 2)
    model = tn.Model(net, {name: np.ones(shape) for name, shape in net.inputs.items()})
    np.testing.assert_array_equal(model.at([[999, 0, 5, 7]] * 100_000), 8)
    wide = tn.Model(tn.formats.cp((10**5, 10**5), 1), {"U": [np.ones((10**5, 1))] * 2})
    np.testing.assert_array_equal(wide.predict(np.ones((2, 10**5))), 1e5)


def test_a_model_survives_saving_and_pickling(tmp_path):
    x = np.random.default_rng(0).random((6, 7))
    x[0, 0] = np.nan
    model = tn.fit(x, tt(x.shape, 1), restarts=0)
    model.save(tmp_path / "m.npz")
    for copy in (tn.load_model(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_equal(vars(copy), vars(model))
        assert copy.source == model.source


def test_a_file_of_format_1_opens_with_the_same_values():
    model = tn.load_model(STORED)
    np.testing.assert_array_equal(model.to_dense(), [[0.5, 1 + 1j, 1.5], [1, 2 + 2j, 3]])
    assert model.source.startswith("# A stored model: χ is its rank.")
    assert (model.error, model.validation_error) == (0.25, 0.5)
    assert (model.stop_reason, model.met_goal) == ("tol_not_met", False)
    assert model.history == [(5, 0.75, "svd"), (5, 0.25, "sweep")]


@pytest.mark.parametrize(
    "damage",
    [
        lambda source, arrays, info: (source + "?", arrays, info),
        lambda source, arrays, info: (source, {}, info),
        lambda source, arrays, info: (source, arrays | {"u": np.ones(9)}, info),
        lambda source, arrays, info: (source, arrays, {}),
        lambda source, arrays, info: (source, arrays, info | {"error": "low"}),
        lambda source, arrays, info: (source, arrays, info | {"history": [[1]]}),
        lambda source, arrays, info: (source, arrays, info | {"met_goal": 7}),
    ],
)
def test_a_damaged_model_file_is_refused(damage, tmp_path):
    write_model_file(tmp_path / "m.npz", *damage(*read_model_file(STORED)))
    with pytest.raises(tn.DataError, match=r"m\.npz: the model file is damaged"):
        tn.load_model(tmp_path / "m.npz")


def test_wrong_arguments_are_named():
    model = tn.load_model(STORED)
    with pytest.raises(tn.DataError, match="outside the shape"):
        model.at([[2, 0]])
    with pytest.raises(tn.DataError, match=r"its shape is \(4, 3\)"):
        model.predict(np.ones((4, 3)))
    with pytest.raises(tn.DataError, match="no array for 'v'"):
        tn.Model(model.network, {"u": model.arrays["u"]})


def test_a_model_shows_itself_in_a_notebook():
    pytest.importorskip("matplotlib")
    model = tn.load_model(STORED)
    assert "<svg" in model._repr_svg_()
    assert model.plot_history().axes
