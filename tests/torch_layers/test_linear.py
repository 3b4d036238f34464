import copy
import io
import pickle

import numpy as np
import pytest

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for
from tnlang.planning.planner import fastest_plan

torch = pytest.importorskip("torch")
from tnlang.torch import TensorNetworkLinear, compress_linear  # noqa: E402

TRAIN = tn.formats.tt_matrix((2, 3), (4, 5), rank=3)
FACTORS = tn.formats.tt((6, 9), rank=2)
# The weight is symmetric, with a constant and a random node, and a leg on two nodes.
MIXED = """
leg out, in_ : 6
edge a, b : 2
node A(out, a); node twin(in_, b) = A; node C(a, b) = [[1, 2], [2, 0]]; node gain(in_) ~ normal
scale 3
"""


def features(*shape, dtype=torch.float32):
    return torch.randn(*shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


def dense_weight(layer):
    model = layer.to_model()
    value = oracle(model.network, model.arrays)
    return torch.tensor(value).reshape(layer.out_features, layer.in_features)


@pytest.mark.parametrize(
    ("inputs", "outputs", "net"),
    [
        (20, 6, TRAIN),
        (6, 6, tn.parse(MIXED)),
        (12, 10, tn.formats.ring((2, 5, 3, 4), rank=2)),
        (12, 1, tn.formats.cp((3, 4), rank=2)),
        (1, 12, tn.formats.cp((3, 4), rank=2)),
        (7, 5, tn.parse("dim m, n; leg i : m; leg j : n; edge r : 2; node U(i, r); node V(r, j)")),
        (7, 7, tn.parse("leg i, j : 7; edge r : 2; node V(j, r); node U(r, i); output (i, j)")),
        (7, 5, tn.formats.cp((5, 7), rank=2)),
        (6, 6, tn.parse("leg i, j : 6; edge r : 2; node U(i, r); node V(j, r) = U")),
    ],
)
def test_it_is_a_linear_layer_with_the_networks_value(inputs, outputs, net):
    layer = TensorNetworkLinear(inputs, outputs, net, dtype=torch.float64)
    layer.bias.data += 1
    weight = dense_weight(layer)
    torch.testing.assert_close(layer.weight, weight)
    for batch in [(), (3,), (2, 4), (0,)]:
        x = features(*batch, inputs, dtype=torch.float64)
        torch.testing.assert_close(layer(x), x @ weight.T + 1)


@pytest.mark.parametrize("first_core_scale", [1, 0])
def test_gradients(first_core_scale):
    layer = TensorNetworkLinear(20, 6, TRAIN, bias=False, dtype=torch.float64)
    layer.cores[0].data *= first_core_scale
    x = features(3, 20, dtype=torch.float64).requires_grad_()
    by_einsum = torch.einsum("ajr,rbk,njk->nab", *layer.cores, x.reshape(3, 4, 5)).reshape(3, 6)
    wanted = torch.autograd.grad(by_einsum, [x, *layer.cores], features(3, 6).double())
    found = torch.autograd.grad(layer(x), [x, *layer.cores], features(3, 6).double())
    torch.testing.assert_close(found, wanted)


def test_a_weight_too_large_to_form():
    layer = TensorNetworkLinear(64**3, 64**3, tn.formats.tt_matrix((64,) * 3, (64,) * 3, rank=1))
    assert layer(features(1, 4**9)).std().item() == pytest.approx(3**-0.5, rel=0.2)


@pytest.mark.parametrize(
    "net", [tn.formats.ring((4,) * 6, rank=5), tn.parse(MIXED.replace("6", "64"))]
)
def test_it_starts_as_large_as_a_linear_layer_and_by_its_seed_alone(net):
    state = torch.get_rng_state()
    first, again, other = (TensorNetworkLinear(64, 64, net, seed=seed).weight for seed in (1, 1, 2))
    assert first.std().item() == pytest.approx((3 * 64) ** -0.5, rel=0.25)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_copies_and_state():
    layer, x = TensorNetworkLinear(20, 6, TRAIN), features(3, 20)
    expected = layer(x)
    file = io.BytesIO()
    torch.save(layer.state_dict(), file)
    loaded = TensorNetworkLinear(20, 6, TRAIN, seed=1)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    copies = [loaded, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))]
    assert list(layer.state_dict()) == ["bias", "cores.0", "cores.1"]
    layer.cores[0].data.zero_()
    for other in copies:
        assert torch.equal(other(x), expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_other_precisions(dtype):
    layer, x = TensorNetworkLinear(20, 6, TRAIN), features(3, 20)
    expected = layer(x).to(dtype)
    torch.testing.assert_close(layer.to(dtype)(x.to(dtype)), expected, atol=0.03, rtol=0)
    assert layer.weight.dtype == dtype
    assert layer.to_model().shape == (6, 20)


def test_a_long_product_does_not_overflow_in_half_precision():
    net = tn.formats.tt((2, 2, 2), rank=1)
    arrays = [
        np.full(shape, size)
        for shape, size in zip(net.inputs.values(), [1e-4, 300, 300], strict=True)
    ]
    layer = TensorNetworkLinear(4, 2, net, dtype=torch.float16)
    layer.assign(dict(zip(net.inputs, arrays, strict=True)), None)
    found = layer(torch.full((1, 4), 300, dtype=torch.float16))
    assert found[0, 0].item() == pytest.approx(4 * 300 * 9, rel=0.01)


def test_a_complex_model_stays_complex():
    model = tn.Model(TRAIN, arrays_for(TRAIN, complex_valued=True))
    weight = TensorNetworkLinear.from_model(model).weight
    assert np.allclose(weight.detach(), model.to_dense(), atol=1e-5)


def test_a_trained_layer_is_replaced_by_a_smaller_one():
    linear = torch.nn.Linear(16, 12).eval()
    linear.weight.data = features(12, 2) @ features(16, 2).T
    layer, x = compress_linear(linear, tol=1e-4), features(3, 16)
    assert layer.network.num_parameters <= 2 * (12 + 16)
    assert not layer.training
    assert layer.bias.data_ptr() != linear.bias.data_ptr()
    torch.testing.assert_close(layer(x), linear(x), atol=1e-2, rtol=0)


def exported(layer, x):
    free = {"features": {0: torch.export.Dim("batch")}}
    return torch.export.export(layer, (x,), dynamic_shapes=free).module()


def compiled(layer, _):
    return torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("trace", [exported, torch.jit.trace, compiled])
@pytest.mark.parametrize(("inputs", "net"), [(20, TRAIN), (6, tn.parse(MIXED)), (9, FACTORS)])
def test_a_trace_serves_any_batch(trace, inputs, net):
    layer = TensorNetworkLinear(inputs, 6, net)
    traced = trace(layer, features(3, inputs))
    for batch in (7, 1, 300):
        x = features(batch, inputs).requires_grad_()
        found, wanted = traced(x), x @ dense_weight(layer).float().T
        torch.testing.assert_close(found, wanted)
        torch.testing.assert_close(*[torch.autograd.grad(y.sum(), x) for y in (found, wanted)])


@pytest.mark.parametrize(
    ("net", "rounding"),
    [(TRAIN, 0.02), (tn.formats.tt((6, 20), 2), 0.02), (tn.formats.ring((6, 4, 5), 2), 0)],
)
def test_autocast_gives_the_dtype_that_linear_does(net, rounding):
    layer, x = TensorNetworkLinear(20, 6, net), features(3, 20)
    expected = layer(x)
    with torch.autocast("cpu", torch.bfloat16):
        found = layer(x)
        assert layer(x.bfloat16()).dtype == torch.nn.Linear(20, 6)(x).dtype
    torch.testing.assert_close(found, expected.bfloat16(), atol=rounding, rtol=0)
    found.sum().backward()
    assert layer.cores[0].grad.dtype == torch.float32


def test_batches_of_like_size_share_a_plan():
    layer = TensorNetworkLinear(20, 6, tn.formats.tt_matrix((2, 3), (4, 5), rank=2))
    weight, before = dense_weight(layer).float(), fastest_plan.cache_info().misses
    for batch in range(2, 100):
        torch.testing.assert_close(layer(features(batch, 20)), features(batch, 20) @ weight.T)
    assert fastest_plan.cache_info().misses - before <= 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TensorNetworkLinear(6, 20, TRAIN), r"\(out_features, in_features\) = \(20, 6\)"),
        (lambda: TensorNetworkLinear(20, 6, TRAIN)(features(2, 10)), "takes 20 features"),
        (lambda: compress_linear(torch.nn.ReLU(), tol=0.1), "not ReLU"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(tn.DataError, match=message):
        call()
