import numpy as np
import pytest

import tnlang as tn


@pytest.fixture
def model():
    net = tn.formats.tt((4, 5, 6), 2)
    model = tn.Model(net, tn.random_arrays(net, 0))
    (model + model).save("sum.npz")
    return model


def test_round_saves_the_smaller_model(tnlang, model):
    assert "parameters: 40 (from 120)" in tnlang("round sum.npz --tol 1e-9 -o small.npz").stdout
    small = tn.load_model("small.npz")
    np.testing.assert_allclose(small.to_dense(), 2 * model.to_dense())
    assert small.source == model.source


def test_a_rank_too_low_for_the_tolerance_is_reported_and_saved(tnlang, model):
    result = tnlang("round sum.npz --tol 1e-9 --max-rank 1 -o small.npz", code=3)
    assert "above --tol 1e-09" in result.stderr
    small = tn.load_model("small.npz")
    assert small.error == pytest.approx((small - 2 * model).norm() / 2 / model.norm())


def test_round_refuses_its_own_input_and_plain_arrays(tnlang, model):
    assert "also an input" in tnlang("round sum.npz --max-rank 1 -o sum.npz", code=1).stderr
    np.savez("data.npz", x=model.to_dense())
    assert "not a saved model" in tnlang("round data.npz -o out.npz", code=1).stderr
    assert "tol must be" in tnlang("round sum.npz --tol nan -o out.npz", code=1).stderr
