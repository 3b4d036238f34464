"""Programs called with PyTorch's or JAX's arrays."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks

torch = pytest.importorskip("torch")

TRIANGLE = tn.from_einsum("xab,bc,ca->x", (5, 23, 23), (23, 23), (23, 23))


def tensors(arrays, **options):
    return {name: torch.tensor(array, **options) for name, array in arrays.items()}


@given(networks(), st.booleans())
def test_tensors_give_a_tensor(net, complex_valued):
    assume(net.inputs)
    arrays = arrays_for(net, complex_valued=complex_valued)
    given = tensors(arrays)
    value = tn.compile(net)(given)
    assert isinstance(value, torch.Tensor)
    np.testing.assert_allclose(value.numpy(), oracle(net, arrays), atol=1e-9, strict=False)
    assert value.shape == net.shape
    assert all(value.data_ptr() != tensor.data_ptr() for tensor in given.values())


@settings(max_examples=25)
@given(networks(max_nodes=4, max_indices=4), st.booleans())
def test_autograd_flows_through(net, complex_valued):
    assume(net.inputs)
    given = tensors(arrays_for(net, complex_valued=complex_valued), requires_grad=True)
    program = tn.compile(net)

    def function(*values):
        return program(dict(zip(given, values, strict=True)))

    assert torch.autograd.gradcheck(function, tuple(given.values()), fast_mode=True)


@pytest.mark.parametrize("memory_limit", [None, 3000])
def test_slices_and_exponents_keep_values_and_gradients(memory_limit):
    arrays = tn.random_arrays(TRIANGLE)
    value, pullback = tn.compile(TRIANGLE).vjp(arrays)
    program = tn.compile(TRIANGLE, memory_limit=memory_limit)
    for power in (0, 200):
        given = tensors(arrays, requires_grad=True)
        mantissa, exponent = program.scaled({n: t * 10.0**power for n, t in given.items()})
        found = mantissa * 10.0 ** (exponent - 3 * power)
        found.sum().backward()
        np.testing.assert_allclose(found.detach(), value, rtol=1e-9)
        np.testing.assert_allclose(given["T[2]"].grad, pullback(np.ones(5))["T[2]"], atol=1e-9)


def test_constants_and_numpy_arrays_follow_the_tensors():
    net = tn.parse("edge i : 2; node a(i); node b(i); node c() = 0.5")
    value = tn.compile(net)(a=torch.ones(2), b=np.ones(2, np.float32))
    assert (value.dtype, value.item()) == (torch.float32, 1)
    assert tn.einsum("i,i", torch.ones(2, dtype=torch.int8), torch.ones(2)).dtype == torch.float64


def test_the_result_is_on_the_inputs_device():
    program = tn.compile(tn.parse("leg i : 2; node a(i); node c(i) = [1, 2]"))
    for device in ("cpu", "meta"):
        assert program(a=torch.ones(2, device=device)).device.type == device


def test_the_range_of_floats():
    program = tn.compile(tn.parse("node a(); node b(); node c()"), order=[(0, 1), (0, 1)])
    for size in (1e30, 1e-30):
        given = tensors({"a": size, "b": size, "c": 1 / size})
        assert program(given).item() == pytest.approx(size, rel=1e-5, abs=0)
    with pytest.raises(tn.LimitError, match="scaled"):
        program(tensors({"a": 1e30, "b": 1e30, "c": 1.0}))


def test_vmap():
    program = tn.compile(tn.from_einsum("i,i->", (3,), (3,)))
    assert torch.vmap(lambda row: program(T=[row, row]))(torch.ones(2, 3)).tolist() == [3, 3]


@pytest.mark.parametrize("memory_limit", [None, 10_000])
@pytest.mark.parametrize("size", [1.0, 1e200])
def test_gradients_at_zero(memory_limit, size):
    program = tn.compile(
        tn.from_einsum("ij,jk,ki,->", *[(30, 30)] * 3, ()), memory_limit=memory_limit
    )
    zeros = torch.zeros(30, 30, dtype=torch.float64, requires_grad=True)
    large = torch.full((30, 30), size, dtype=torch.float64)
    program(T=[zeros, large, large, 1 / size]).backward()
    np.testing.assert_allclose(zeros.grad, 30 * size)


@pytest.mark.parametrize("power", [-50, 50])
def test_constants_beyond_single_precision(power):
    program = tn.compile(tn.parse(f"leg i : 2; node a(i); scale 1e{power}"))
    value = program(a=torch.full((2,), 10 ** (-0.6 * power)))
    np.testing.assert_allclose(value, 10 ** (0.4 * power), rtol=1e-5)


def test_a_bound_tensor_serves_many_backward_passes():
    weight = torch.ones(3, requires_grad=True)
    program = tn.compile(tn.parse("edge i : 3; node w(i); node x(i)")).bind(w=weight)
    for _ in range(2):
        program(x=torch.ones(3)).backward()
    assert weight.grad.tolist() == [2, 2, 2]
