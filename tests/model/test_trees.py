import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from tests.model.samples import dense, drawn, gross, models, pairs, relative, shapes, trees
from tnlang import Model
from tnlang.formats import cp, grid, tt, tucker
from tnlang.model.gauges import orthogonalised
from tnlang.model.lapack import on_one_thread
from tnlang.model.norms import distance, unit_tensor
from tnlang.model.tensor import Tensor
from tnlang.model.tree_svd import tree_of_array, tree_of_tensor

RNG = np.random.default_rng(0)


@given(models(), st.data())
def test_a_tree_reports_its_true_error(model, data):
    net, wanted = data.draw(trees(model.shape)), dense(model)
    for fitted, error in (tree_of_array(net, wanted, RNG), tree_of_tensor(net, model, RNG)):
        assert {name: array.shape for name, array in fitted.arrays.items()} == net.inputs
        gap = np.linalg.norm(dense(fitted) - wanted)
        assert error * np.linalg.norm(wanted) == pytest.approx(gap, 1e-6, 1e-13 * gross(model))


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
@pytest.mark.parametrize(
    ("net", "most"), [(tt((2,) * 12, 8), 1e-12), (tucker((64, 8, 8), 8), 1e-7)]
)
def test_a_tree_of_a_smooth_array_keeps_its_digits(net, most, scale):
    x = np.sqrt(np.arange(4096) / 4096 + 1e-3).reshape(net.shape)
    fitted, error = tree_of_array(net, x * scale, RNG)
    true = relative(Model(net, fitted.arrays).to_dense() / scale, x)
    assert true < most
    assert error == pytest.approx(true, 1e-2, 2e-15)


def test_many_terms_become_a_train_at_any_order():
    ones = Model(cp((10,) * 400, 3), {"U": np.ones((400, 10, 3)) * 10})
    train, error = tree_of_tensor(tt(ones.shape, 2), ones, RNG)
    assert error < 1e-13
    assert distance(ones, train) == (pytest.approx(0, abs=1e-12), True)
    unit, size = unit_tensor(ones)
    assert float(size / 10**600) == pytest.approx(3, 1e-12)
    entry = Model(unit.network, unit.arrays).at([[0] * 400])
    assert entry == pytest.approx(1e-200, 1e-12, 0)


@given(pairs())
def test_distance_is_that_of_the_dense_tensors(pair):
    error, is_resolved = distance(*pair)
    assert is_resolved
    if np.linalg.norm(dense(pair[0])) > 1e-6:
        assert error == pytest.approx(relative(dense(pair[1]), dense(pair[0])), 1e-8, 1e-12)


def test_distance_claims_only_what_inner_products_resolve(monkeypatch):
    monkeypatch.setattr("tnlang.model.tree_svd.MOST_WORK", 0)
    model = drawn(grid((10,) * 9, 2))
    for change, is_resolved in ((1e-3, True), (1e-11, False)):
        near = model.arrays | {(name := min(model.arrays)): model.arrays[name] * (1 + change)}
        error, found = distance(model, Tensor(model.network, near))
        assert found == is_resolved
        assert error == pytest.approx(change, 1e-5) if is_resolved else change < error < 1e-6


@given(shapes.flatmap(trees), st.data())
def test_gauging_moves_the_norm_to_one_node(net, data):
    model, centre = drawn(net, 0, True), data.draw(st.sampled_from(sorted(net.inputs)))
    gauged = orthogonalised(model, centre)
    assert relative(dense(gauged), dense(model)) < 1e-12
    assert math.isclose(np.linalg.norm(gauged.arrays[centre]), np.linalg.norm(dense(model)))


def test_overlapping_sweeps_give_the_threads_back_once():
    def threads():
        return [library["num_threads"] for library in threadpool_info()]

    drawn(tt((2, 2), 1)).norm()
    with threadpool_limits(2):
        before = threads()
        on_one_thread.__enter__()
        during = threads()
        drawn(tt((2, 2), 1)).norm()
        assert threads() == during
        on_one_thread.__exit__()
        assert threads() == before
