"""Ordinary contractions that break other tensor libraries."""

import numpy as np
import pytest

import tnlang as tn

CHAIN = """
let N = 60
leg first, last : 3
edge r[1..N-1] : 3
for n in 1..N { node M[n](first if n == 1, r[n-1] if n > 1, r[n] if n < N, last if n == N) }
"""


def test_size_one_is_not_broadcast():
    with pytest.raises(tn.DataError, match=r"'j'(?=.*\(5, 1\))(?=.*\(2,\))"):
        tn.einsum("ij,j->", np.ones((5, 1)), np.ones(2))


def test_an_index_summed_on_one_node():
    array = np.arange(64).reshape(2, 4, 8)
    value = tn.einsum("obk,ijk->ioj", array, array)
    assert (value.shape, value[0, 0, 0]) == ((2, 2, 4), 1904)


def test_loose_parts():
    assert tn.einsum("a,bcd,efg->", np.ones(2), np.ones((2, 2, 2)), np.ones((2, 2, 2))) == 128


def test_a_scalar_operand():
    assert tn.einsum("ab,->ab", np.ones((2, 2)), 3).tolist() == [[3, 3], [3, 3]]


def test_one_node():
    assert tn.einsum("iij->j", np.ones((2, 2, 2))).tolist() == [2, 2]
    array = np.arange(6.0).reshape(2, 3)
    for equation, expected in (("ij->ji", array.T), ("ij->ij", array)):
        value = tn.einsum(equation, array)
        assert np.array_equal(value, expected)
        assert not np.shares_memory(value, array)


def test_the_gradient_of_a_trace():
    _, pullback = tn.compile(tn.parse("edge i : 2; node M(i, i)")).vjp(M=np.ones((2, 2)))
    assert np.array_equal(pullback(1.0)["M"], np.eye(2))


@pytest.mark.parametrize("length", [60, 10_000])
def test_many_indices(length):
    program = tn.compile(tn.parse(CHAIN, N=length), effort=1)
    assert np.array_equal(program(M=[np.eye(3)] * length), np.eye(3))


def test_many_axes_of_size_one():
    net = tn.formats.complete((2,) * 20, rank=1)
    arrays = {name: np.reshape([1.0, 2.0], shape) for name, shape in net.inputs.items()}
    expected = 2.0 ** np.bitwise_count(np.arange(2**20))
    assert np.array_equal(tn.compile(net, effort=1)(arrays).ravel(), expected)


def test_integers_do_not_wrap():
    value = tn.einsum("abij,ij->ab", np.full((1, 1, 3, 3), 65535, np.uint16), np.ones((3, 3), bool))
    assert (value.dtype, value.item()) == (np.float64, 589815)


def test_float16_computes_as_float32():
    value = tn.einsum("i,ji->", np.ones(2, np.float16), np.eye(2, dtype=np.float16))
    assert (value.dtype, value) == (np.float32, 2)


@pytest.mark.parametrize("order", [None, [(0, 1), (0, 1)]])
def test_an_intermediate_past_the_range(order):
    program = tn.compile(tn.parse("node a(); node b(); node c()"), order=order)
    assert program(a=1e200, b=1e200, c=1e-300) == pytest.approx(1e100)
    assert program(a=1e-200, b=1e-200, c=1e300) == pytest.approx(1e-100, rel=1e-12, abs=0)


@pytest.mark.parametrize("memory_limit", [None, 4000])
def test_zero_under_scaling(memory_limit):
    net = tn.from_einsum("ab,bc,ca->", *[(30, 30)] * 3)
    program = tn.compile(net, memory_limit=memory_limit)
    assert (program.slices > 1) == bool(memory_limit)
    assert program.scaled(T=[np.zeros((30, 30))] * 3) == (0, 0)


def test_an_impossible_memory_limit():
    with pytest.raises(tn.LimitError, match="result alone needs 8 MB"):
        tn.compile(tn.formats.cp((100, 100, 100), rank=2), memory_limit=1000)


def test_a_transposed_array():
    program = tn.compile(tn.parse("leg i : 7; leg j : 3; node A(i, j)"))
    with pytest.raises(tn.DataError, match=r"node 'A'.*transpose"):
        program(A=np.ones((3, 7)))
