import math
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks

torch = pytest.importorskip("torch")
from tnlang.torch import TensorNetworkEmbedding  # noqa: E402

TRAIN = tn.formats.tt_matrix((3, 4), (2, 3), rank=2)


@given(networks(), st.booleans(), st.data())
def test_any_network_gives_the_rows_of_its_table(net, forms_the_table, data):
    legs = [net.extents[leg] for axis in net.output for leg in axis]
    split = data.draw(st.integers(0, len(legs)))
    count, width = data.draw(st.integers(1, math.prod(legs[:split]))), math.prod(legs[split:])
    layer = TensorNetworkEmbedding(count, width, net, dtype=torch.complex128)
    layer.assign(arrays_for(net, complex_valued=True), None)
    table = torch.tensor(oracle(net, layer.to_model().arrays)).reshape(-1, width)[:count]
    tokens = torch.arange(2 * count).reshape(2, -1).flip(1) % count
    with mock.patch.object(layer, "_is_table_quicker", return_value=forms_the_table):
        torch.testing.assert_close(layer(tokens), table[tokens], check_dtype=False)
    torch.testing.assert_close(layer.weight, table, check_dtype=False)


def test_a_table_too_large_to_form():
    net = tn.formats.tt_matrix((1000,) * 4, (4,) * 4, rank=3)
    vectors = TensorNetworkEmbedding(10**12 - 11, 256, net)(torch.arange(0, 10**12, 3**20))
    assert vectors.std().item() == pytest.approx(1, rel=0.3)


def test_the_padding_token_is_zero_and_teaches_nothing():
    layer = TensorNetworkEmbedding(11, 6, TRAIN, padding_idx=-1)
    vectors = layer(torch.tensor([10, 3], dtype=torch.int32))
    assert not vectors[0].any()
    assert not layer.weight[10].any()
    gradients = [
        torch.autograd.grad(v.sum(), layer.cores[0], retain_graph=True)[0] for v in vectors
    ]
    assert [bool(gradient.any()) for gradient in gradients] == [False, True]


def test_a_model_keeps_its_row_for_the_padding_token():
    model = tn.Model(TRAIN, tn.random_arrays(TRAIN))
    layer = TensorNetworkEmbedding.from_model(model, padding_idx=2, dtype=torch.float64)
    torch.testing.assert_close(layer(torch.arange(12)), torch.tensor(model.to_dense()))


@pytest.mark.parametrize("net", [TRAIN, tn.formats.tt((12, 6), 2)])
@pytest.mark.parametrize("token", [-1, 11, 12, 400])
@pytest.mark.parametrize("others", [1, 5000])
def test_a_token_out_of_range_is_named(net, token, others):
    with pytest.raises(IndexError, match=f"token {token} is not among the 11"):
        TensorNetworkEmbedding(11, 6, net)(torch.tensor([token] + [0] * others))


def test_an_export_serves_any_batch():
    layer = TensorNetworkEmbedding(11, 6, TRAIN, padding_idx=0)
    free = {"tokens": {0: torch.export.Dim("batch")}}
    exported = torch.export.export(layer, (torch.ones(3, 2).long(),), dynamic_shapes=free).module()
    for tokens in (torch.arange(10).reshape(5, 2), torch.ones(1, 2).long()):
        torch.testing.assert_close(exported(tokens), layer.weight[tokens])
    assert layer(torch.ones(0, 2).long()).shape == (0, 2, 6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TensorNetworkEmbedding(13, 6, TRAIN), "at least 13 rows and exactly 6 columns"),
        (lambda: TensorNetworkEmbedding(12, 6, TRAIN, padding_idx=12), "padding_idx 12"),
        (lambda: TensorNetworkEmbedding(12, 6, TRAIN)(torch.ones(2)), "int32 or int64"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(tn.DataError, match=message):
        call()
