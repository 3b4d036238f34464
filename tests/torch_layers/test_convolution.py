import copy
import math
import pickle
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks

torch = pytest.importorskip("torch")
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from tnlang.torch import TensorNetworkConv1d, TensorNetworkConv2d  # noqa: E402
from tnlang.torch.layers import stages  # noqa: E402

PLAIN = {TensorNetworkConv1d: torch.nn.Conv1d, TensorNetworkConv2d: torch.nn.Conv2d}


def images(*shape, dtype=torch.float64):
    return torch.randn(*shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


def assert_is_a_convolution(kind, net, shape, batch=(2,), groups=1, **geometry):
    """Beside PyTorch's own layer with the dense weight, and with the most stages and the fewest."""
    sizes = shape[1] * groups, shape[0], shape[2:]
    options = {"groups": groups, "dtype": torch.complex128, **geometry}
    grid = [2 * size + 3 + axis for axis, size in enumerate(shape[2:])]
    x = images(*batch, sizes[0], *grid, dtype=torch.complex128)
    for cost in (-1, 1):
        with mock.patch.object(stages._Planner, "_cost", return_value=cost):
            layer = kind(*sizes, net, **options)
            layer.assign(arrays_for(net, complex_valued=True), torch.arange(shape[0]))
            found = layer(x)
        model, plain = layer.to_model(), PLAIN[kind](*sizes, **options)
        plain.weight.data.copy_(torch.tensor(oracle(net, model.arrays)).reshape(shape))
        plain.bias = layer.bias
        torch.testing.assert_close(found, plain(x))
        torch.testing.assert_close(layer.weight.to(plain.weight.dtype), plain.weight)


@given(networks(), st.sampled_from(list(PLAIN)), st.data())
def test_any_network_and_geometry(net, kind, data):
    axes = 1 if kind is TensorNetworkConv1d else 2
    legs = [net.extents[leg] for axis in net.output for leg in axis]
    cuts = sorted(
        data.draw(st.lists(st.integers(0, len(legs)), min_size=axes + 2, max_size=axes + 2))
    )
    groups, outputs, *rest = [
        math.prod(legs[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)
    ]

    def sizes(least):
        return data.draw(st.tuples(*[st.integers(least, 2)] * axes))

    geometry = {"stride": sizes(1), "padding": sizes(0), "dilation": sizes(1)}
    assert_is_a_convolution(kind, net, (groups * outputs, *rest), groups=groups, **geometry)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("net", "options"),
    [
        (tn.formats.cp((6, 4, 3, 2), 3), {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}),
        (tn.formats.tucker((6, 4, 3, 2), 2), {"padding": "same", "batch": ()}),
        (tn.formats.ring((6, 4, 3, 2), 2), {"padding": 1, "padding_mode": "reflect", "stride": 2}),
        (tn.formats.tt((6, 24), 2), {"padding": "same", "padding_mode": "circular", "groups": 2}),
        (tn.formats.cp((6, 4, 6), 3), {"groups": 6, "batch": (0,)}),
        (tn.formats.tt((2, 3, 4, 6), 2), {"groups": 3}),
    ],
)
def test_the_usual_formats(net, options):
    assert_is_a_convolution(TensorNetworkConv2d, net, (6, 4, 3, 2), **options)


@pytest.mark.parametrize(
    "net",
    [
        tn.formats.cp((128, 128, 3, 3), 32),
        tn.formats.tucker((128, 128, 3, 3), (32, 32, 3, 3)),
        tn.formats.tt((128, 1152), 16),
    ],
)
def test_a_small_network_takes_few_operations(net):
    layer = TensorNetworkConv2d(128, 128, 3, net, padding=1)
    with FlopCounterMode(display=False) as counter:
        layer(images(1, 128, 32, 32, dtype=torch.float32))
    assert counter.get_total_flops() < 0.15 * 2 * 32 * 32 * 128 * 128 * 9


def test_it_starts_as_large_as_a_plain_layer_and_learns():
    layer = TensorNetworkConv1d(8, 8, 5, tn.formats.cp((8, 8, 5), 4), dtype=torch.float64)
    assert layer.weight.square().mean().item() == pytest.approx(1 / (3 * 40))
    x = images(16, 8, 20)
    wanted = x[:, :1, 2:-2].expand(-1, 8, -1)
    optimizer = torch.optim.Adam(layer.parameters(), 0.05)
    for _ in range(120):
        optimizer.zero_grad()
        (loss := (layer(x) - wanted).square().mean()).backward()
        optimizer.step()
    assert loss < 0.01


def exported(layer, x):
    free = {"images": {0: torch.export.Dim("batch")}}
    return torch.export.export(layer, (x,), dynamic_shapes=free).module()


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "copied",
    [
        exported,
        torch.jit.trace,
        lambda layer, _: torch.compile(layer, fullgraph=True, backend="eager"),
        lambda layer, _: pickle.loads(pickle.dumps(copy.deepcopy(layer))),
    ],
)
def test_traces_and_copies_serve_any_batch(copied):
    with mock.patch.object(stages._Planner, "_cost", return_value=-1):
        layer = TensorNetworkConv2d(4, 6, 3, tn.formats.ring((6, 4, 3, 3), 2), stride=2).double()
    other = copied(layer, images(3, 4, 7, 7))
    for batch in (5, 1):
        x = images(batch, 4, 7, 7)
        torch.testing.assert_close(other(x), torch.conv2d(x, layer.weight, stride=2))


def test_from_a_model():
    net = tn.formats.cp((6, 2, 3), 2)
    model, bias = tn.Model(net, tn.random_arrays(net)), torch.arange(6.0).double()
    layer = TensorNetworkConv1d.from_model(model, bias, groups=2, stride=2, dtype=torch.float64)
    x, weight = images(2, 4, 9), torch.tensor(model.to_dense())
    torch.testing.assert_close(layer(x), torch.conv1d(x, weight, bias, stride=2, groups=2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: TensorNetworkConv1d(6, 4, 3, net), r"has shape \(4, 6, 3\)"),
        (lambda net: TensorNetworkConv1d(4, 6, 3, net, groups=4), "divisible by groups"),
        (lambda net: TensorNetworkConv1d(4, 6, 3, net)(images(2, 5, 9)), "takes 4 channels"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(tn.DataError, match=message):
        call(tn.formats.cp((6, 4, 3), 2))
