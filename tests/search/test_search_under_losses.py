import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.fitting.test_losses import distance, is_nonnegative, is_real, positive_tensor
from tests.strategies import networks
from tnlang.formats import cp, tt

CLASSIFIER = """# A weight for each pixel and class.
rank R = 1  # too low
leg i : 8; leg j : 7; leg c : 4
hyperedge r : R
node rows(i, r); node columns(j, r); node classes(c, r)
"""


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=settings().max_examples // 8)
@given(networks(), st.booleans(), st.sampled_from(["squared", "huber"]))
def test_nonnegative_arrays_stay_so(net, has_spec, loss):
    assume(net.inputs and is_real(net))
    data, budget = np.random.default_rng(0).standard_normal(net.shape), 2 * net.num_parameters + 30
    spec = net if has_spec else None
    model = tn.search(data, spec, budget=budget, loss=loss, nonnegative=True, time_limit=0.1)
    assert is_nonnegative(model)


def test_each_nonnegative_rank_is_found():
    net = tt((7, 8, 6, 7), [2, 4, 3])
    truth = positive_tensor(net, np.random.default_rng(0))
    model = tn.search(truth, tt(net.shape, [1, 1, 1]), tol=1e-3, nonnegative=True)
    assert is_nonnegative(model)
    assert model.network.inputs == net.inputs
    assert distance(model, truth) <= 1e-3


def test_with_no_spec_a_format_is_chosen():
    net = cp((9, 8, 7), 3)
    model = tn.search(positive_tensor(net, np.random.default_rng(0)), tol=1e-3, nonnegative=True)
    assert is_nonnegative(model)
    assert (model.parameters, model.stop_reason) == (net.num_parameters, "tol")


def test_held_out_counts_choose_the_rank():
    net, rng = cp((12, 13, 11), 3), np.random.default_rng(0)
    rates = positive_tensor(net, rng)
    model = tn.search(rng.poisson(20 * rates / rates.mean()), cp(net.shape, 1), loss="poisson")
    assert is_nonnegative(model)
    assert model.network.size_values["R"] == 3


def test_sparse_counts_need_no_goal():
    rates = np.kron(np.eye(2).reshape(2, 2, 1), np.full((4, 4, 10), 8))
    counts = np.random.default_rng(0).poisson(np.pad(rates, [(0, 24), (0, 24), (0, 0)]))
    model = tn.search(counts, cp(counts.shape, 1), loss="poisson")
    assert model.network.size_values["R"] == 2


def test_held_out_labels_choose_the_rank_of_a_spec():
    rng, net = np.random.default_rng(0), tn.parse(CLASSIFIER, R=3)
    x, weight = rng.standard_normal((1500, 8, 7)), tn.compile(net)(tn.random_arrays(net, 1))
    scores = np.tensordot(x, weight)
    labels = np.eye(4)[(4 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(1)]
    model = tn.search(tn.Samples(x, labels), tn.parse(CLASSIFIER), loss="softmax")
    assert model.source == CLASSIFIER.replace("R = 1", "R = 3")
    assert model.validation_error < 0.6


@pytest.mark.parametrize("option", [{"method": "greedy"}, {"factor_legs": True}, {"smooth": 0}])
def test_options_that_need_least_squares_are_refused(option):
    with pytest.raises(tn.DataError, match=f"a search with {next(iter(option))}"):
        tn.search(np.ones((4, 4)), tol=0.1, nonnegative=True, **option)
