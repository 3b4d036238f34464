"""Specs and targets at the edge of what `search` takes."""

import numpy as np
import pytest

import tnlang as tn
from benchmarks.datasets import gaussian_tensor
from tnlang.search.run import Task

MATRIX = "rank R = 3; leg i, j : 6; edge r : R; node A(i, r); node B(r, j)"
RANK_TWO = gaussian_tensor(tn.parse(MATRIX, R=2), 0)


def test_the_spec_is_fitted_however_late_it_is():
    assert tn.search(RANK_TWO, tn.parse(MATRIX), budget=40, time_limit=0).error < 1e-6


@pytest.mark.parametrize("method", ["auto", "greedy", "ranks"])
def test_a_loss_with_a_restricted_domain(method):
    counts = abs(RANK_TWO) + 1

    def poisson(w):
        return (np.inf, w) if (w <= 0).any() else ((w - counts * np.log(w)).sum(), 1 - counts / w)

    model = tn.search(tn.Loss(poisson, (6, 6)), tn.parse(MATRIX), budget=36, method=method)
    assert model.error < poisson(np.full((6, 6), counts.mean()))[0]


def test_two_edges_from_one_node_into_an_identity():
    net = tn.parse("""
        rank R = 2; leg i, j : 6; edge a, b, c : R
        node A(i, a, c); node D(a, b, c) = identity; node B(b, j)
    """)
    assert tn.search(np.eye(6) + RANK_TWO, net, tol=0.1).error <= 0.1


def test_no_trial_starts_after_the_time_limit(monkeypatch):
    clock, fit = [0.0], Task.fit

    def fit_for_a_second(*arguments):
        clock[0] += 1
        return fit(*arguments)

    monkeypatch.setattr(Task, "fit", fit_for_a_second)
    monkeypatch.setattr("time.time", lambda: clock[0])
    data = np.random.default_rng(0).standard_normal((2,) * 8)
    tn.search(data, budget=200, method="greedy", time_limit=3)
    assert clock[0] <= 4  # the first step has 28 trials


@pytest.mark.parametrize("method", ["greedy", "ranks"])
def test_a_spec_at_its_budget_is_restarted(method):
    net = tn.formats.ring((5,) * 4, rank=3)
    data = tn.compile(net)(tn.random_arrays(net, seed=21))
    assert tn.search(data, net, budget=180, method=method).error < 1e-6


def test_an_unobserved_slice_is_named():
    data = RANK_TWO.copy()
    data[3] = np.nan
    with pytest.warns(UserWarning, match="index 3"):
        assert np.isfinite(tn.search(data, tn.parse(MATRIX), method="ranks").to_dense()).all()


@pytest.mark.parametrize("scale", ["1 / (R - 1)", "log(R)"])
def test_a_rank_that_could_break_the_scale_stays(scale):
    net = tn.parse(f"{MATRIX}; scale {scale}")
    with pytest.warns(UserWarning, match="no `rank` that is free"):
        model = tn.search(np.ones((6, 6)), net, tol=0.01, method="ranks")
    assert (model.network, model.error) == (net, pytest.approx(0, abs=0.01))


def test_a_budget_that_needs_a_free_rank_says_so():
    net = tn.parse("leg i, j : 6; edge r : 3; node A(i, r); node B(r, j)")
    with pytest.raises(tn.DataError, match="36 parameters, since the spec has no `rank`"):
        tn.search(RANK_TWO, net, budget=24, method="ranks")


def test_a_move_takes_a_path(tmp_path):
    (path := tmp_path / "matrix.tn").write_text(MATRIX)
    assert tn.transforms.set_rank(path, "R", 2) == tn.parse(MATRIX, R=2)


@pytest.mark.parametrize("job", [tn.fit, tn.search])
def test_extreme_scales_are_fitted_or_refused_by_name(job):
    for scale in ("1e49", "1e-49"):
        assert job(RANK_TWO, tn.parse(f"{MATRIX}; scale {scale}"), tol=1e-8).error <= 1e-8
    with pytest.raises(tn.LimitError, match="160 powers of ten"):
        job(RANK_TWO, tn.parse(f"{MATRIX}; scale 1e160"), tol=0.1)
    with pytest.raises(tn.DataError, match="scale is 0"):
        job(RANK_TWO, tn.parse(f"{MATRIX}; scale 0"), tol=0.1)
    with pytest.raises(tn.DataError, match="progress"):
        job(RANK_TWO, tn.parse(MATRIX), tol=0.1, progress=True)
