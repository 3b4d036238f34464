"""Fitting a given network to a Function."""

import numpy as np
import pytest

import tnlang as tn
from tnlang import formats

SHAPE = (6,) * 5
DENSE = 1 / (1 + 0.3j + np.indices(SHAPE).sum(axis=0))


def sampled(array, **options):
    return tn.Function(lambda i: array[*i.T], array.shape, **options)


def error_of(model, array):
    return np.linalg.norm(model.to_dense() - array) / np.linalg.norm(array)


@pytest.mark.parametrize(
    "net",
    [formats.tt(SHAPE, 3), formats.tucker(SHAPE, 3), formats.hierarchical(SHAPE, 3)],
    ids=["train", "Tucker", "hierarchical"],
)
def test_a_tree_keeps_its_ranks_and_is_as_good_as_from_all_entries(net):
    model = tn.fit(sampled(DENSE), net)
    assert model.network == net
    assert error_of(model, DENSE) < 1.5 * tn.fit(DENSE, net).error
    assert model.error == pytest.approx(error_of(model, DENSE), rel=0.5)


@pytest.mark.parametrize(
    "net",
    [formats.tt((5,) * 12, 3), formats.tt_matrix((4,) * 6, (3,) * 6, 2), formats.tt((3,) * 4, 8)],
    ids=["train", "matrix", "excess ranks"],
)
def test_a_tree_is_recovered(net):
    truth = tn.Model(net, tn.random_arrays(net, seed=1))
    function = tn.Function(truth.at, net.shape)
    assert (tn.fit(function, net, tol=1e-11) - truth).norm() < 1e-11 * truth.norm()
    assert function.calls < 3000


@pytest.mark.parametrize("net", [formats.cp(SHAPE, 2), formats.ring(SHAPE, 3)], ids=["cp", "ring"])
def test_loops_and_hyperedges_go_through_a_tree(net):
    model = tn.fit(sampled(DENSE.real), net, tol=0.08)
    assert (model.network, model.stop_reason) == (net, "tol")
    assert model.error == pytest.approx(error_of(model, DENSE.real), rel=0.5)


def test_fixed_arrays_stay():
    net = formats.tt(SHAPE, 2)
    truth = tn.Model(net, tn.random_arrays(net, seed=2))
    fixed = {"G[2]": truth.arrays["G[2]"]}
    model = tn.fit(tn.Function(truth.at, SHAPE), net, fixed=fixed, tol=1e-5)
    assert (model.arrays["G[2]"] == fixed["G[2]"]).all()
    assert error_of(model, truth.to_dense()) < 3e-5


@pytest.mark.parametrize("format_", [formats.tt, formats.cp])
def test_init_shows_where_a_peak_is(format_):
    shape, peak = (30,) * 6, [4, 17, 9, 28, 0, 13]
    net = format_(shape, 1)
    pairs = zip(net.inputs.items(), peak, strict=True)
    init = {name: np.eye(30)[at].reshape(sizes) for (name, sizes), at in pairs}
    function = tn.Function(lambda i: 7.0 * (i == peak).all(axis=1), shape)
    assert tn.fit(function, net, init=init).at([peak]) == pytest.approx([7])


def test_every_entry_is_checked_once_half_are_known():
    disc = 1.0 * (((np.indices((256, 256)) - 127.3) ** 2).sum(axis=0) < 100**2)
    assert error_of(tn.search(sampled(disc), tol=1e-6, seed=2), disc) < 1e-6


@pytest.mark.parametrize(
    ("rule", "seeds"),
    [(lambda i, j: 2.0 * (i == j) - (abs(i - j) == 1), 4), (lambda i, j: 5 * i + 3 * j < 1700, 1)],
    ids=["carries", "an edge"],
)
def test_no_entry_at_a_jump_is_missed(rule, seeds):
    array = rule(*np.indices((512, 512))) * 1.0
    for seed in range(seeds):
        function = sampled(array)
        assert error_of(tn.search(function, seed=seed), array) < 1e-10
        assert function.calls < array.size / 6
