"""Ordinary inputs that break other libraries' fits."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import tnlang as tn
from benchmarks.datasets import gaussian_tensor, with_missing
from tests.oracle import oracle
from tests.strategies import arrays_for
from tnlang.formats import cp, ring, tt, tucker


def distance(model, tensor):
    return np.linalg.norm(model.to_dense() - tensor) / np.linalg.norm(tensor)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def stop_after(sweeps):
    def progress(state):
        if state.done >= sweeps:
            raise KeyboardInterrupt

    return progress


def test_an_integer_target_gets_a_float_fit():
    x = np.arange(24).reshape(3, 4, 2)
    model = tn.fit(x, cp(x.shape, 2), restarts=0)
    assert all(array.dtype == float for array in model.arrays.values())
    assert model.error == pytest.approx(distance(model, x))
    assert model.error < 0.02


@pytest.mark.parametrize(
    ("x", "net"),
    [
        (np.ones((2, 3, 4)), cp((2, 3, 4), 2)),
        (np.random.default_rng(0).random((2, 3, 4)), tucker((2, 3, 4), 6)),
        (np.random.default_rng(0).random((2, 3, 4)), ring((2, 3, 4), 7)),
    ],
)
def test_a_rank_too_high_gives_an_exact_finite_fit(x, net):
    model = tn.fit(x, net)
    assert distance(model, x) < 1e-10
    assert max(abs(array).max() for array in model.arrays.values()) < 1e3


@pytest.mark.parametrize("observed", [1, 0.7])
def test_the_scale_of_the_data_does_not_matter(observed):
    x = with_missing(np.random.default_rng(0).random((5, 6, 4)), observed, 0)
    scales = (1, 1e-12, 1e12, 1e-250, 1e250)
    errors = [tn.fit(x * scale, cp(x.shape, 1), restarts=0).error for scale in scales]
    assert errors == pytest.approx([errors[0]] * len(scales), rel=1e-6)


@pytest.mark.parametrize("net", [tt((4, 4, 4), 2), cp((4, 4, 4), 2)])
def test_a_complex_target(net):
    x = oracle(net, arrays_for(net, 7, complex_valued=True))
    assert distance(tn.fit(x, net), x) < 1e-9


def test_a_large_core_needs_only_megabytes():
    x = np.random.default_rng(0).standard_normal((64, 64, 64))
    assert (
        peak_bytes(lambda: tn.fit(x, tucker(x.shape, 50), progress=stop_after(3))) < 15 * x.nbytes
    )


def test_a_long_thin_target_needs_memory_near_its_own_size():
    net = cp((512, 3, 3, 512), 4)
    x, models = gaussian_tensor(net, 0), []
    assert peak_bytes(lambda: models.append(tn.fit(x, net, tol=1e-8))) < 5 * x.nbytes
    assert models[0].met_goal


def test_hidden_entries_are_never_read():
    net = tt((5, 5, 5), 2)
    x = gaussian_tensor(net, 0)
    hidden = np.isnan(with_missing(x, 0.7, 0))
    forms = [np.where(hidden, np.nan, x)]
    forms += [np.ma.array(np.where(hidden, under, x), mask=hidden) for under in (0, x, np.inf)]
    forms += [tn.Entries(np.argwhere(~hidden), x[~hidden], x.shape)]
    first, *others = [tn.fit(form, net, tol=1e-2).arrays for form in forms]
    for arrays in others:
        np.testing.assert_equal(arrays, first)


def test_the_reported_error_is_that_on_all_observed_entries():
    x = with_missing(np.random.default_rng(0).random((6, 6, 6)), 0.6, 0)
    model, seen = tn.fit(x, cp(x.shape, 2), restarts=0), ~np.isnan(x)
    residual = (model.to_dense() - x)[seen]
    assert model.error == pytest.approx(np.linalg.norm(residual) / np.linalg.norm(x[seen]))
    assert model.history[-1].error == pytest.approx(model.error)


def test_an_unobserved_slice_is_named_and_predicted():
    net = cp((6, 5, 4), 1)
    x = gaussian_tensor(net, 0)
    x[:, 3] = np.nan
    with pytest.warns(UserWarning, match="axis 1 has no observed entry at index 3"):
        model = tn.fit(x, net)
    assert abs(model.to_dense()[:, 3]).max() < 10 * np.nanmax(abs(x))


@pytest.mark.filterwarnings("ignore:axis")
def test_a_huge_sparse_target_needs_memory_for_its_entries_only():
    shape, rng = (15_000, 15_000, 10_000), np.random.default_rng(0)

    def peak(count):
        entries = tn.Entries(rng.integers(0, shape, (count, 3)), rng.random(count), shape)
        return peak_bytes(lambda: tn.fit(entries, cp(shape, 2), progress=stop_after(1)))

    assert peak(150_000) < 400 * 150_000
    assert peak(1_500_000) < 400 * 1_500_000


@pytest.mark.parametrize(
    ("target", "position"),
    [
        (lambda x: x, r"\(1, 2\)"),
        (lambda x: np.where(np.eye(3), np.nan, x), r"\(1, 2\)"),
        (lambda x: tn.Entries(np.argwhere(x), x.ravel(), x.shape), r"\(5,\)"),
        (lambda x: tn.Samples(x, np.ones((3, 3))), r"\(1, 2\)"),
        (lambda x: tn.Samples(np.ones((3, 3)), x), r"\(1, 2\)"),
    ],
)
def test_an_inf_is_refused_with_its_position(target, position):
    x = np.ones((3, 3))
    x[1, 2] = np.inf
    with pytest.raises(tn.DataError, match=f"inf at position {position}"):
        tn.fit(target(x), cp((3, 3), 1))


def test_tensor_valued_regression():
    net = tt((4, 4, 3, 3), 2)
    weight = gaussian_tensor(net, 0)
    # A dense weight would need 16 samples.
    x = np.random.default_rng(1).standard_normal((12, 4, 4))
    model = tn.fit(tn.Samples(x, np.tensordot(x, weight, 2)), net, tol=1e-9)
    assert distance(model, weight) < 1e-6


def test_a_seed_gives_one_result_in_every_process():
    code = (
        "import numpy as np, tnlang as tn; x = np.random.default_rng(0).random((4, 4, 4));"
        "y = np.where(x < 0.2, np.nan, x); net = tn.formats.ring(x.shape, 2);"
        "print([tn.fit(d, net, seed=3, restarts=1).to_dense().tolist() for d in (x, y)])"
    )
    runs = [
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
        for _ in range(2)
    ]
    assert runs[0].stdout == runs[1].stdout


def test_a_leg_of_size_one_needs_no_counterpart_in_a_model():
    net = tn.parse("leg a : 1; leg b, c : 400; node u(a); node v(b, c); output (a, b), c")
    target = tn.Model(cp((400, 400), 1), {"U": np.ones((2, 400, 1))})
    assert tn.fit(target, net, fixed={"v": np.ones((400, 400)) / 3}).arrays["u"] == pytest.approx(3)
