import numpy as np
import pytest
import tensorly as tl
from hypothesis import given
from tensorly import random

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.exchange import from_tensorly, to_tensorly

SHAPE = (3, 4, 5, 2)
FORMATS = ("cp", "tucker", "tt", "ring")


def weighted_cp():
    factors = random.random_cp(SHAPE, 3, random_state=0).factors
    return tl.cp_tensor.CPTensor((np.array([2.0, -0.5, 7.0]), factors))


def model_of(text, complex_valued=False):
    net = tn.parse(text) if isinstance(text, str) else text
    return tn.Model(net, arrays_for(net, complex_valued=complex_valued))


def assert_same_value(model, tensor):
    assert np.allclose(tensor.to_tensor().reshape(model.shape), oracle(model.network, model.arrays))


@pytest.mark.parametrize(
    ("format", "tensor"),
    [
        ("cp", weighted_cp()),
        ("tucker", random.random_tucker(SHAPE, [2, 3, 4, 1], random_state=0)),
        ("tt", random.random_tt(SHAPE, [1, 2, 3, 2, 1], random_state=0)),
        ("tt_matrix", random.random_tt_matrix((2, 3, 2, 4, 5, 3), [1, 2, 3, 1], random_state=0)),
        ("tt_matrix", random.random_tt_matrix((2, 3), [1, 1], random_state=0)),
        ("ring", random.random_tr(SHAPE, [2, 3, 1, 4, 2], random_state=0)),
        ("ring", tl.tr_tensor.TRTensor([np.ones((2, 3, 4)), np.arange(40.0).reshape(4, 5, 2)])),
    ],
)
def test_there_and_back(format, tensor):
    model = from_tensorly(tensor)
    assert_same_value(model, tensor)
    back = to_tensorly(model, format)
    assert type(back) is type(tensor)
    assert back.rank == tensor.rank
    assert np.allclose(back.to_tensor(), tensor.to_tensor())


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rank", [1, 2])
def test_complex_models(format, rank):
    model = model_of(getattr(tn.formats, format)(SHAPE, rank), complex_valued=True)
    tensor = to_tensorly(model, format)
    assert_same_value(model, tensor)
    assert np.allclose(from_tensorly(tensor).to_dense(), model.to_dense())


@pytest.mark.parametrize(
    ("format", "text"),
    [
        (
            "cp",
            "leg i, j, k : 3; hyperedge r : 2; node w(r) = [2, 3]; node c(); node A(r, i)\n"
            "node B((j, r)); node C(r, k) = A; scale 0.5; output k, (j, i)",
        ),
        ("tucker", "leg i, j : 3; edge a, b : 2; node U(a, i, b); node core(b, j, a)"),
        (
            "tt",
            "leg i, j, k : 3; edge a, b, c : 2; edge thin : 1; node C(k, c, thin)\n"
            "node B(c, a, j, b); node A(thin, b, i, a) ~ normal",
        ),
        ("ring", "leg i, j, k : 3; edge a, b : 2; node A(i, a); node B(a, j, b); node C(b, k)"),
    ],
)
def test_the_graph_counts_and_not_how_it_is_written(format, text):
    model = model_of(text)
    assert_same_value(model, to_tensorly(model, format))


@given(networks())
def test_any_model_converts_rightly_or_is_refused(net):
    model = model_of(net)
    for format in (*FORMATS, "tt_matrix"):
        try:
            tensor = to_tensorly(model, format)
        except tn.DataError:
            continue
        assert_same_value(model, tensor)


@pytest.mark.parametrize(
    ("have", "want", "message"),
    [
        ("ring", "tt", r"not a train in the order of its output: node 'G\[1\]'"),
        ("tt", "cp", r"not a CP tensor: node 'G\[2\]'"),
        ("cp", "tucker", "not a Tucker tensor"),
        ("tucker", "ring", "node 'core' has no leg"),
        ("hierarchical", "tucker", "have no leg"),
        ("tt", "tt_matrix", "not a train matrix"),
        ("tt", "mps", "format must be 'cp', 'tucker', 'tt', 'ring' or"),
    ],
)
def test_another_format_is_refused(have, want, message):
    with pytest.raises(tn.DataError, match=message):
        to_tensorly(model_of(getattr(tn.formats, have)(SHAPE, 2)), want)


def test_a_rank_one_cp_tensor_may_have_vectors_for_factors():
    u, v, w = np.arange(1.0, 3), np.arange(1.0, 4), np.arange(1.0, 5)
    model = from_tensorly(tl.cp_tensor.CPTensor((np.array([2.0]), [u, v, w])))
    assert np.allclose(model.to_dense(), 2 * np.einsum("i,j,k", u, v, w))


def test_a_bare_list_of_factors_is_refused():
    with pytest.raises(tn.DataError, match="TRTensor or TTMatrix, not list"):
        from_tensorly([np.ones((2, 2))] * 2)
