"""What `search` finds, and what it promises of every result."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import tnlang as tn
from benchmarks.datasets import (
    HIDDEN_STRUCTURES,
    gaussian_tensor,
    hidden_graph,
    hidden_tensor,
    with_missing,
)
from tests.oracle import oracle
from tests.strategies import networks

RNG = np.random.default_rng(0)
TRAIN = tn.formats.tt((5, 6, 4), [2, 3])
EXACT = gaussian_tensor(TRAIN, 0)
NOISY = EXACT + 0.2 * EXACT.std() * RNG.standard_normal(EXACT.shape)


def error_of(model, data):
    """The error of the printed spec with the model's arrays."""
    difference = oracle(tn.parse(model.source), model.arrays) - data
    return np.linalg.norm(np.ravel(difference)) / np.linalg.norm(np.ravel(data))


@pytest.mark.filterwarnings("ignore:the spec has no `rank`")
@settings(max_examples=settings().max_examples // 3, suppress_health_check=list(HealthCheck))
@given(
    net=networks(max_nodes=4, max_indices=6),
    method=st.sampled_from(["auto", "greedy", "ranks"]),
    share=st.floats(0.3, 2),
)
def test_the_budget_holds_and_the_error_is_true(little_effort, net, method, share):
    assume(net.inputs)
    data = np.random.default_rng(1).standard_normal(net.shape)
    budget = max(1, round(share * net.num_parameters))
    try:
        model = tn.search(data, tn.parse(str(net)), budget=budget, method=method)
    except tn.DataError as error:
        assume("too small" not in str(error))
        raise
    assert sum(array.size for array in model.arrays.values()) <= budget
    assert model.error == pytest.approx(error_of(model, data), abs=1e-7)


@pytest.mark.parametrize("name", ["train", "ring", "triangle", "cp"])
def test_a_hidden_structure_is_found(name):
    data, parameters = hidden_tensor(HIDDEN_STRUCTURES[name], seed=0)
    model = tn.search(data, tol=1e-6)
    assert model.network.num_parameters == parameters
    assert (model.stop_reason, model.met_goal) == ("tol", True)
    assert error_of(model, data) <= 1e-6


@pytest.mark.parametrize(
    "net", [tn.formats.tucker((6, 6, 6), [2, 3, 3]), tn.formats.hierarchical((3,) * 10, 2)]
)
def test_internal_nodes_are_found(little_effort, net):
    model = tn.search(gaussian_tensor(net, 0), tol=1e-8)
    assert model.network.num_parameters <= net.num_parameters


@pytest.mark.parametrize("number", [4, 9, 18], ids=["two rings", "grid", "wheel"])
def test_loops_between_short_legs_are_found(number):
    _, data, _, parameters = hidden_graph(number)
    model = tn.search(data, tol=1e-6)
    assert model.network.num_parameters <= parameters
    assert error_of(model, data) <= 1e-6


@pytest.mark.parametrize(("shape", "budget"), [((96, 48), 1200), ((211, 30), 2000)])
def test_a_matrix_is_never_worse_than_its_svd(little_effort, shape, budget):
    data = np.random.default_rng(4).standard_normal(shape)
    squares = np.linalg.svd(data, compute_uv=False) ** 2
    model = tn.search(data, budget=budget)
    assert model.network.num_parameters <= budget
    assert model.error**2 <= (1 + 1e-9) * squares[budget // sum(shape) :].sum() / squares.sum()


@pytest.mark.parametrize(
    ("name", "rank"),
    [("tt", 3), ("tt", [4, 2, 3]), ("tucker", 3), ("tucker", [4, 3, 2, 3]), ("cp", 3)],
)
def test_no_fixed_format_does_better_at_its_own_size(little_effort, name, rank):
    net = getattr(tn.formats, name)((7, 5, 6, 7), rank)
    data = gaussian_tensor(net, 1)
    data += 0.3 * data.std() * np.random.default_rng(5).standard_normal(data.shape)
    assert tn.search(data, budget=net.num_parameters).error <= 1.001 * tn.fit(data, net).error


def test_a_photograph_is_far_smaller_than_in_any_tree(little_effort):
    """Its SVD takes 3,584 parameters, and the best tree of its factors about 2,000."""
    data = pytest.importorskip("skimage.data").camera().reshape(128, 4, 128, 4).mean((1, 3))
    model = tn.search(data, tol=0.1)
    assert model.parameters <= 1400
    assert np.linalg.norm(model.to_dense() - data) <= 0.1 * np.linalg.norm(data)


def test_a_fifth_of_the_entries_give_the_hidden_structure():
    data, parameters = hidden_tensor(HIDDEN_STRUCTURES["triangle"], seed=0)
    model = tn.search(with_missing(data, 0.2, 0))
    assert model.parameters == parameters
    assert error_of(model, data) <= 1e-6


@pytest.mark.parametrize("shape", [(1009,), (53, 4, 47)])
def test_awkward_axes_are_padded(little_effort, shape, tmp_path):
    data = np.sin(0.05 * sum(np.indices(shape)))
    tn.search(data, tol=1e-6).save(tmp_path / "model.npz")
    model, last = tn.load_model(tmp_path / "model.npz"), np.subtract(shape, 1)
    assert model.network.num_parameters < 200
    assert "==" in model.source
    np.testing.assert_allclose(model.to_dense(), data, atol=1e-4)
    assert model.at([last]) == pytest.approx(data[*last], abs=1e-4)


@pytest.mark.parametrize("start", [1, 7])
def test_held_out_entries_choose_the_rank_of_full_data(start):
    data = gaussian_tensor(tn.formats.cp((12, 11, 10), 3), 0)
    data += 0.3 * data.std() * np.random.default_rng(6).standard_normal(data.shape)
    model = tn.search(data, tn.formats.cp(data.shape, start), method="ranks")
    assert model.network.size_values["R"] == 3
    assert model.validation_error == pytest.approx(model.error, rel=0.3)


def test_a_loss_gives_one_structure_at_any_scale_and_shift(little_effort):
    def structure(scale, shift):
        def loss(w):
            return scale * np.sum((w - EXACT) ** 2) + shift, 2 * scale * (w - EXACT)

        tol = scale * 0.01 * np.sum(EXACT**2) + shift
        return tn.search(tn.Loss(loss, EXACT.shape), tol=tol).source

    assert structure(1, 0) == structure(1e-6, 0) == structure(1e4, -1e6) == structure(1, 1e3)


@pytest.mark.parametrize("method", ["auto", "greedy", "ranks"])
def test_fixed_arrays_stay(little_effort, method):
    arrays = tn.random_arrays(TRAIN, seed=1)
    fixed, start = {"G[1]": arrays["G[1]"]}, tn.formats.tt(TRAIN.shape, [2, 1])
    model = tn.search(oracle(TRAIN, arrays), start, tol=1e-6, fixed=fixed, method=method)
    assert model.network.inputs == TRAIN.inputs
    np.testing.assert_array_equal(model.arrays["G[1]"], fixed["G[1]"])


def test_weights_of_zero_hide_wrong_entries(little_effort):
    data = gaussian_tensor(tn.formats.cp((9, 9, 9), 2), 0)
    weights = np.random.default_rng(7).random(data.shape) > 0.2
    assert error_of(tn.search(np.where(weights, data, 99), weights=weights), data) < 1e-4


def test_uneven_kronecker_factors_are_found(little_effort):
    data = np.kron(RNG.standard_normal((3, 14)), RNG.standard_normal((10, 3)))
    model = tn.search(data, tol=1e-8)
    assert (model.shape, model.network.num_parameters) == ((30, 42), 42 + 30)
    assert tn.search(data, tol=1e-8, factor_legs=False).network.num_parameters > 500


def test_factoring_compresses_a_smooth_signal(little_effort):
    data = np.sin(np.linspace(0, 40, 1024))
    model = tn.search(data, tol=1e-6)
    assert model.network.num_parameters < 100
    assert error_of(model, data) <= 1e-6


def test_greedy_adds_one_slice_at_a_time_and_no_node():
    model = tn.search(EXACT, tol=1e-6, method="greedy")
    assert model.met_goal
    assert len(model.network.nodes) == 3
    errors = [step.error for step in model.history]
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize("method", ["auto", "greedy", "ranks"])
@pytest.mark.parametrize("kind", ["missing", "samples", "model", "loss", "complex"])
def test_every_kind_of_target_is_recovered(little_effort, kind, method):
    rng = np.random.default_rng(2)
    net = tn.formats.tt((6, 7, 6), 2)
    arrays = tn.random_arrays(net, seed=5)
    if kind == "complex":
        arrays = {name: a + 1j * rng.standard_normal(a.shape) for name, a in arrays.items()}
    weight, x = oracle(net, arrays), rng.standard_normal((200, 6, 7))
    target, tol = {
        "missing": (with_missing(weight, 0.7, 0), None),
        "samples": (tn.Samples(x, np.tensordot(x, weight, 2)), None),
        "model": (tn.Model(net, arrays), 1e-6),
        "loss": (tn.Loss(lambda w: (np.sum((w - weight) ** 2), 2 * (w - weight)), net.shape), 1e-6),
        "complex": (weight, 1e-6),
    }[kind]
    start = tn.formats.tt(net.shape, [1, 1]) if method == "ranks" else None
    model = tn.search(target, start, tol=tol, method=method)
    assert error_of(model, weight) < 1e-3
    assert model.network.num_parameters <= (3 if method == "greedy" else 1) * net.num_parameters
    assert (model.validation_error is not None) == (tol is None)


def test_a_model_is_recompressed_without_going_dense(little_effort):
    small = tn.formats.tt((7,) * 14, 2)
    arrays = tn.random_arrays(small, seed=1)
    large = tn.formats.tt(small.shape, 4)
    padded = {
        name: np.pad(arrays[name], [(0, gap) for gap in np.subtract(shape, arrays[name].shape)])
        for name, shape in large.inputs.items()
    }
    model = tn.search(tn.Model(large, padded), tol=1e-5, time_limit=20)
    assert model.network.num_parameters == small.num_parameters


def test_a_rough_picture_is_completed_from_its_neighbourhoods(little_effort):
    from scipy.ndimage import gaussian_filter

    picture = gaussian_filter(np.random.default_rng(3).standard_normal((48, 48)), 3)
    model = tn.search(with_missing(picture, 0.2, 0))
    assert error_of(model, picture) < 0.35
    assert any("smoothed" in step.change for step in model.history)


@pytest.mark.parametrize(
    "data",
    [
        np.array(3.0),
        np.arange(7),
        RNG.standard_normal((5, 3)),
        RNG.standard_normal((1, 4, 1, 3)),
        np.ones((1, 1)),
        1e-250 * EXACT,
        1e250 * EXACT,
        RNG.standard_normal((3, 3, 3)),
    ],
    ids=["scalar", "vector", "matrix", "ones", "one", "tiny", "huge", "noise"],
)
def test_an_odd_tensor_gets_a_model_no_larger_than_itself(little_effort, data):
    model = tn.search(data, tol=1e-6)
    assert model.network.num_parameters <= data.size
    largest = abs(data).max()
    np.testing.assert_allclose(model.to_dense() / largest, data / largest, atol=1e-5)


def test_zeros_get_the_smallest_model():
    model = tn.search(np.zeros((5, 7, 3)), tol=1e-9)
    assert model.network.num_parameters == 15
    assert abs(model.to_dense()).max() <= 1e-9


def test_a_missed_tolerance_warns_and_keeps_the_budget(little_effort):
    with pytest.warns(UserWarning, match="above the tolerance"):
        model = tn.search(NOISY, tol=1e-3, budget=40)
    assert (model.met_goal, model.stop_reason) == (False, "tol_not_met")
    assert model.network.num_parameters <= 40


def test_a_time_limit_gives_the_best_so_far():
    with pytest.warns(UserWarning, match="time limit"):
        model = tn.search(NOISY, tol=0.1, time_limit=0)
    assert model.stop_reason == "time_limit"
    assert model.error == pytest.approx(error_of(model, NOISY))


@pytest.mark.parametrize("moves", [1, 5])
def test_an_interrupt_gives_the_best_so_far(moves):
    seen = []

    def interrupt(progress):
        seen.append(progress)
        if progress.done == moves:
            raise KeyboardInterrupt

    model = tn.search(NOISY, budget=60, progress=interrupt)
    assert model.stop_reason == "interrupted"
    assert (model.network.num_parameters, model.error) == pytest.approx(seen[-1][2:4])
    assert model.history[-1][:2] == pytest.approx(seen[-1][2:4])


@pytest.mark.parametrize("method", ["auto", "greedy", "ranks"])
def test_workers_do_not_change_the_result(little_effort, method):
    alone = tn.search(NOISY, TRAIN, tol=0.15, method=method, seed=3)
    with ThreadPoolExecutor(3) as pool:
        shared = tn.search(NOISY, TRAIN, tol=0.15, method=method, seed=3, executor=pool)
    assert (shared.source, shared.history) == (alone.source, alone.history)
    np.testing.assert_equal(shared.arrays, alone.arrays)


def test_a_seed_gives_one_result_in_any_process(monkeypatch):
    script = (
        "import numpy as np, tnlang as tn;"
        "m = tn.search(np.sin(np.arange(96.0) ** 2).reshape(8, 4, 3), budget=45, seed=7);"
        "print(m.source, m.history, m.to_dense().tobytes().hex())"
    )
    outputs = set()
    for hash_seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        outputs.add(subprocess.check_output([sys.executable, "-c", script]))
    assert len(outputs) == 1


def test_a_spec_too_large_for_memory_is_refused():
    with pytest.raises(tn.LimitError):
        tn.search(EXACT, tn.formats.tt(EXACT.shape, 10**9), tol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": 0.1, "fixed": {"G": 1}}, "fixed needs a spec"),
        ({"budget": 13}, "smallest model that this search can build has 14 parameters"),
        ({"budget": 2.5}, "budget must be a whole number"),
        ({"tol": -1}, "tol must be"),
        ({"tol": float("nan")}, "tol must be"),
        ({"tol": 0.1, "method": "gredy"}, "did you mean 'greedy'"),
        ({"tol": 0.1, "method": "ranks"}, "needs a spec"),
        ({"tol": 0.1, "method": "ranks", "net": TRAIN, "factor_legs": True}, "cannot factor"),
        ({"tol": 0.1, "factor_legs": "yes"}, "factor_legs must be"),
        ({"tol": 0.1, "time_limit": -1}, "time_limit must be"),
        ({"tol": 0.1, "seed": -1}, "seed must be"),
        ({"tol": 0.1, "executor": 4}, "executor must be"),
        ({"tol": 0.1, "net": tn.formats.tt((4, 6, 5), 2)}, "transpose"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(tn.DataError, match=message):
        tn.search(np.ones((5, 6, 4)) if "budget" not in options else np.ones((5, 5, 4)), **options)
