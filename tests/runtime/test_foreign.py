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


@pytest.fixture
def like_a_gpu(monkeypatch):
    def refuse(*_, **__):
        raise TypeError("can't convert a device's tensor to numpy")

    monkeypatch.setattr(torch.Tensor, "numpy", refuse)


@pytest.mark.parametrize("size", [1.0, 1e-25, 1e25])
def test_tensors_that_numpy_cannot_view(like_a_gpu, size):
    program = tn.compile(tn.from_einsum("i,i,i->i", *[(3,)] * 3), order=[(0, 1), (0, 1)])
    a = torch.tensor([size, 0, 1])
    found = program(T=[a, a, torch.tensor([1 / size, 1, 2])])
    assert found.tolist() == pytest.approx([size, 0, 2], rel=1e-5, abs=0)


def test_a_captured_call_reads_no_value_and_copies_no_constant(like_a_gpu, monkeypatch):
    chain = "hyperedge i : 2; node c(i) = [1, 2]; node a(i); for t in 1..20 { node E[t](i) = a }"
    program, a = tn.compile(tn.parse(chain), effort=1), torch.ones(2)
    program(a=a)
    with monkeypatch.context() as capture:
        capture.setattr(torch.Tensor, "is_cuda", True)
        capture.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        for name in ("item", "tolist", "__float__", "__int__", "__bool__"):
            capture.setattr(torch.Tensor, name, lambda _: pytest.fail("a value was read"))
        capture.setattr(torch, "asarray", lambda *_, **__: pytest.fail("a constant was copied"))
        value = program(a=a)
    assert value.item() == 3


def test_a_constant_made_for_inference_serves_autograd():
    program = tn.compile(tn.parse("edge i : 2; node a(i); node c(i) = [1, 2]"))
    with torch.inference_mode():
        program(a=torch.ones(2))
    a = torch.ones(2, requires_grad=True)
    program(a=a).backward()
    assert a.grad.tolist() == [1, 2]


def test_autocast_leaves_a_programs_precision_alone():
    with torch.autocast("cpu", torch.float16):
        value = tn.einsum("ij,jk->ik", torch.full((2, 2), 1e3), torch.full((2, 2), 1e3))
    assert (value.dtype, value[0, 0].item()) == (torch.float32, 2e6)


def test_torch_compile_runs_a_program_as_it_is():
    program = tn.compile(tn.parse("leg i : 2; node a(i); node b(i) = a; scale 1e-40"))
    compiled = torch.compile(lambda a: 2 * tn.einsum("i->", program(a=a)), backend="eager")
    assert compiled(torch.full((2,), 1e25)).item() == pytest.approx(4e10, rel=1e-5)


def test_autograd_through_logarithms_past_the_range():
    program = tn.compile(tn.parse("leg b : 2; for t in 1..40 { node E[t](b) }"), effort=1)
    rows = torch.tensor([[1e-9, 1e9]] * 40, requires_grad=True)
    program.log(E=rows)[1].sum().backward()
    torch.testing.assert_close(rows.grad, 1 / rows.detach(), rtol=1e-4, atol=0)
