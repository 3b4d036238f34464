"""How a Function is called: its limits, its faults, and what survives them."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tnlang as tn

SHAPE = (6,) * 6
pytestmark = pytest.mark.filterwarnings("ignore:the error .* is above the tolerance")


def reciprocal(i):
    return 1 / (1 + i.sum(axis=1))


def true_error(model):
    dense = 1 / (1 + np.indices(SHAPE).sum(axis=0))
    return np.linalg.norm(model.to_dense() - dense) / np.linalg.norm(dense)


class Recorder:
    def __init__(self, fails_after=np.inf, error=None):
        self.batches, self.fails_after, self.error = [], fails_after, error

    def __call__(self, i):
        if sum(map(len, self.batches)) > self.fails_after:
            raise self.error
        self.batches.append(i.copy())
        values = reciprocal(i)
        i[:] = 0  # a function may do as it likes with its argument
        return values

    @property
    def rows(self):
        return [tuple(row) for batch in self.batches for row in batch]


def test_no_entry_is_asked_for_twice_even_by_a_later_fit():
    function = tn.Function(f := Recorder(), SHAPE)
    assert true_error(tn.search(function, tol=1e-6)) < 3e-6
    tn.fit(function, tn.formats.tt(SHAPE, 3))
    assert len(set(f.rows)) == len(f.rows) == function.calls
    assert len(f.rows) > 10 * len(f.batches)


def test_positions_that_need_several_words_are_kept_apart():
    model = tn.search(tn.Function(lambda i: 1.0 + i[:, 0] + i[:, -1], (4,) * 40), tol=1e-10)
    assert model.at([[3] + [0] * 38 + [2], [0] * 39 + [1]]) == pytest.approx([6, 2])


@pytest.mark.parametrize("most", [1, 30, 700, 1500])
def test_max_calls_is_kept_and_the_error_is_still_true(most):
    with pytest.warns(UserWarning, match="the calls ran out"):
        model = tn.search(tn.Function(f := Recorder(), SHAPE, max_calls=most), tol=1e-12)
    assert len(f.rows) <= most
    assert (model.stop_reason, model.met_goal) == ("max_calls", False)
    assert 0.3 < model.error / true_error(model) < 3
    assert most < 700 or model.error < 0.05


def test_time_limit_is_kept_by_cutting_batches(monkeypatch):
    f, start = Recorder(), time.time()
    monkeypatch.setattr(time, "time", lambda: start + len(f.rows))  # a second for each entry
    model = tn.search(tn.Function(f, SHAPE), tol=1e-12, time_limit=900)
    assert model.stop_reason == "time_limit"
    assert len(f.rows) <= 901
    assert true_error(model) < 0.05


def test_an_executor_shares_out_batches_and_changes_nothing():
    alone, shared = Recorder(), Recorder()
    expected = tn.search(tn.Function(alone, SHAPE), tol=1e-4)
    with ThreadPoolExecutor(3) as executor:
        model = tn.search(tn.Function(shared, SHAPE), tol=1e-4, executor=executor)
    assert sorted(shared.rows) == sorted(alone.rows)
    assert len(shared.batches) > 2 * len(alone.batches)
    assert model.to_dense() == pytest.approx(expected.to_dense(), rel=1e-12)


def test_progress_counts_calls():
    reports, function = [], tn.Function(reciprocal, SHAPE, max_calls=20_000)
    model = tn.search(function, tol=1e-8, progress=reports.append)
    assert (reports[-1].done, reports[-1].total) == (function.calls, 20_000)
    assert reports[-1].error < 1e-8 < model.history[0].error


@pytest.mark.parametrize("net", [None, tn.formats.cp(SHAPE, 2)], ids=["tree", "spec"])
def test_an_interrupt_returns_the_model_so_far(net):
    function = tn.Function(Recorder(1200, KeyboardInterrupt), SHAPE)
    model = tn.fit(function, net) if net else tn.search(function, tol=1e-12)
    assert model.stop_reason == "interrupted"
    assert model.error == pytest.approx(true_error(model), rel=0.7)
    assert net or model.error < 0.05


def test_an_exception_keeps_the_model_and_the_values():
    function = tn.Function(f := Recorder(1200, OSError("the solver died")), SHAPE)
    with pytest.raises(OSError, match="the solver died") as caught:
        tn.search(function, tol=1e-10)
    assert "`model`" in caught.value.__notes__[0]
    assert true_error(function.model) < 0.05
    f.fails_after = np.inf
    assert true_error(tn.search(function, tol=1e-10)) < 3e-10
    assert len(set(f.rows)) == len(f.rows)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_named_with_its_position(bad):
    function = tn.Function(lambda i: np.where((i == [2, 3]).all(axis=1), bad, 1), (4, 5))
    with pytest.raises(tn.DataError, match=re.escape(f"f returned {bad} at position (2, 3)")):
        tn.search(function, tol=1e-6)


@pytest.mark.parametrize("f", [lambda i: i, lambda i: 1.0, lambda i: None, lambda i: i[1:, 0]])
def test_a_wrong_result_is_named_with_a_position(f):
    with pytest.raises(tn.DataError, match=r"position \(\d, \d, \d, \d, \d, \d\)"):
        tn.search(tn.Function(f, SHAPE), tol=1e-6)


@pytest.mark.parametrize(
    ("how", "options", "message"),
    [
        (tn.search, {"weights": np.ones(SHAPE)}, "weights does not apply"),
        (tn.search, {"method": "greedy"}, "needs a spec"),
        (tn.search, {"budget": 35}, "has 36 parameters"),
        (tn.search, {"tol": -1}, "tol must be"),
        (tn.search, {"net": tn.formats.tt(SHAPE, 2), "method": "rank"}, "did you mean 'ranks'"),
        (tn.fit, {"net": tn.formats.tt(SHAPE, 2), "ridge": 0}, "ridge does not apply"),
        (tn.fit, {"net": tn.formats.tt(SHAPE, 2), "restarts": 2}, "restarts does not apply"),
        (tn.fit, {"net": tn.formats.cp(SHAPE[1:], 2)}, "shape"),
    ],
)
def test_bad_options_cost_no_call(how, options, message):
    function = tn.Function(reciprocal, SHAPE)
    with pytest.raises(tn.Error, match=message):
        how(function, **options)
    assert function.calls == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"f": np.ones(3)}, "needs a function"),
        ({"shape": ()}, "one axis or more"),
        ({"shape": (3, 0)}, "at least 1"),
        ({"max_calls": 0}, "max_calls"),
        ({"positions": [[3, 0]]}, "outside the shape"),
    ],
)
def test_a_bad_function_is_refused(arguments, message):
    with pytest.raises(tn.DataError, match=message):
        tn.Function(**{"f": reciprocal, "shape": (3, 3)} | arguments)
