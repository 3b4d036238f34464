"""Finite inputs give the right value or an error, never a silent inf, NaN or zero."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks

IN_TURN = [(0, 1), (0, 1)]


@given(networks(ties=False), st.booleans(), st.data())
def test_scaled_follows_any_scaling_of_the_inputs(net, complex_valued, data):
    arrays = arrays_for(net, complex_valued=complex_valued)
    powers = {name: data.draw(st.sampled_from([-290, -150, 0, 170, 300])) for name in arrays}
    scaled = {name: array * 10.0 ** powers[name] for name, array in arrays.items()}
    mantissa, exponent = tn.compile(net).scaled(scaled)
    expected = oracle(net, arrays)
    found = mantissa * 10.0 ** (exponent - sum(powers.values())) if mantissa.any() else mantissa
    np.testing.assert_allclose(found, expected, atol=1e-9 * max(1, np.abs(expected).max()))


@pytest.mark.parametrize("value", [1e200, 1e-200])
def test_a_result_out_of_range_points_to_scaled(value):
    with pytest.raises(tn.LimitError, match=r"1e[+-]400.*scaled"):
        tn.einsum("i,i->", [value] * 3, [value] * 3)


def test_each_entry_of_a_batch_keeps_its_own_range():
    program = tn.compile(tn.from_einsum("i,i,i->i", *[(3,)] * 3), order=IN_TURN)
    value = program(T=[[1e200, 1, 1e-200], [1e200, 2, 1e-200], [1e-300, 3, 1e300]])
    np.testing.assert_allclose(value, [1e100, 6, 1e-100], rtol=1e-12)


def test_a_harmless_underflow_is_no_error():
    np.testing.assert_array_equal(tn.einsum("i,i->i", [2, 1e-200], [3, 1e-200]), [6, 0])


def test_single_precision_has_its_own_range():
    program = tn.compile(tn.parse("node a(); node b(); node c(); scale 1e60"), order=IN_TURN)
    value = program(a=np.float32(1e-30), b=np.float32(1e-30), c=np.float32(5))
    assert (value.dtype, value) == (np.float32, pytest.approx(5, rel=1e-6))


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_products_on_blas_threads_are_checked(size):
    left = np.zeros((400, 400))
    left[-1] = size  # the last rows go to another thread, whose flags are lost
    arrays = [left, left.T.copy(), np.eye(400) / size]
    program = tn.compile(tn.from_einsum("ab,bc,cd->ad", *[(400, 400)] * 3), order=IN_TURN)
    with threadpool_limits(2):
        assert program(T=arrays)[-1, -1] == pytest.approx(400 * size, rel=1e-12, abs=0)


def test_bound_work_past_the_range():
    program = tn.compile(tn.parse("node a(); node b(); node c()"), order=IN_TURN)
    assert program.bind(a=1e200, b=1e200)(c=1e-300) == pytest.approx(1e100)


@pytest.mark.parametrize("memory_limit", [None, 3000])
def test_gradients_past_the_range(memory_limit):
    net = tn.from_einsum("ab,bc,cd,da->", *[(6, 6)] * 4)
    program = tn.compile(net, order=[(0, 1)] * 3, memory_limit=memory_limit)
    sizes = [1e200, 1e200, 1e-200, 1e-200]
    value, pullback = program.vjp(T=[size * np.eye(6) for size in sizes])
    assert value == pytest.approx(6)
    for size, gradient in zip(sizes, pullback(1).values(), strict=True):
        np.testing.assert_allclose(gradient, np.eye(6) / size, rtol=1e-12)


def test_nan_and_inf_in_the_inputs_pass_through():
    value = tn.einsum("i,i->i", [np.inf, np.inf, np.nan, 2], [0, 1, 1, 3])
    np.testing.assert_array_equal(value, [np.nan, np.inf, np.nan, 6])
    assert np.isnan(tn.compile(tn.parse("node a()")).scaled(a=np.nan)[0])


def test_the_callers_error_settings_change_nothing():
    with np.errstate(all="raise"):
        assert tn.einsum(",,->", 1e-200, 1e-200, 1e300) == pytest.approx(1e-100, rel=1e-12, abs=0)
        assert np.geterr()["under"] == "raise"


def test_an_underflow_inside_an_entrywise_sum_is_noticed():
    x, weights = np.ones((64, 512)), np.full(512, 1e-150)
    x[:, 0], weights[0] = 1e-200, 1e300
    program = tn.compile(tn.from_einsum("ib,ib,b->b", x.shape, x.shape, (512,)), order=IN_TURN)
    assert program(T=[x, x, weights])[0] == pytest.approx(64e-100, rel=1e-12, abs=0)


def test_harmless_underflows_and_zeros_need_no_exponents(monkeypatch):
    monkeypatch.delattr("tnlang.runtime.executable.Executable.extended_run")
    x = np.linspace(0, 40, 100)
    kernel = np.exp(-((x[:, None] - x) ** 2))
    program = tn.compile(tn.from_einsum("ij,jk->ik", kernel.shape, kernel.shape))
    value, pullback = program.vjp(T=[kernel, kernel])
    np.testing.assert_allclose(value, kernel @ kernel, atol=1e-280)
    np.testing.assert_allclose(pullback(kernel)["T[1]"], kernel @ kernel, atol=1e-280)
    value, pullback = program.vjp(T=[0 * kernel, kernel])
    assert not value.any()
    np.testing.assert_allclose(pullback(np.eye(100))["T[1]"], kernel)


def test_a_gradient_out_of_range_is_named():
    program = tn.compile(tn.parse("node a(); node b() = a; node c()"))
    _, pullback = program.vjp(a=np.float32(1), c=np.float32(2e38))
    with pytest.raises(tn.LimitError, match="gradient for 'a'"):
        pullback(1)


def test_one_vanishing_gradient_leaves_the_others():
    program = tn.compile(tn.parse("node a(); node b(); node c()"))
    _, pullback = program.vjp(a=np.float32(1e30), b=np.float32(1e-25), c=np.float32(1e-25))
    assert pullback(1) == {"a": 0, "b": pytest.approx(1e5), "c": pytest.approx(1e5)}


def test_a_nan_spoils_only_its_own_row():
    rows = np.array([[1e-7] * 2] * 50 + [[1e7] * 2] * 50)
    rows[20, 0] = np.nan
    program = tn.compile(tn.parse("leg b : 2; for t in 1..100 { node E[t](b) }"), effort=1)
    np.testing.assert_allclose(program(E=rows), [np.nan, 1])
    mantissa, exponent = program.scaled(E=rows * 1e10)
    np.testing.assert_allclose(mantissa * 10.0 ** (exponent - 1000), [np.nan, 1])


def test_big_endian_complex_arrays():
    assert not tn.einsum("ij,jk->ik", np.eye(100).astype(">c16"), np.zeros((100, 100))).any()


def test_log_is_like_slogdet():
    sign, log = tn.compile(tn.from_einsum("i,i->i", (3,), (3,))).log(
        T=[[-2, 0, 1e-200], [3, 1, 1e-200]]
    )
    assert sign.tolist() == [-1, 0, 1]
    np.testing.assert_allclose(log, [np.log(6), -np.inf, -400 * np.log(10)])


def test_the_logarithm_of_zero_has_no_gradient():
    _, pullback = tn.compile(tn.parse("leg i : 2; node a(i); node c()")).log_vjp(a=[0, 2], c=4)
    assert pullback([0, 1])["c"] == 0.25
    with pytest.raises(tn.DataError, match="cotangent of 0"):
        pullback([1, 1])


def test_a_cotangent_too_small_for_single_precision():
    _, pullback = tn.compile(tn.parse("leg i : 2; node a(i); node c()")).vjp(
        a=np.ones(2, "f4"), c=np.float32(1e30)
    )
    np.testing.assert_allclose(pullback([1, 1e-50])["a"], [1e30, 1e-20], rtol=1e-6)


def test_a_tied_matrix_and_its_gradient_are_held_once():
    net = tn.parse("""let N = 300; leg b : 3; hyperedge s[1..N] : 64; node A(s[1], s[2])
        for t in 2..N-1 { node M[t](s[t], s[t+1]) = A }; for t in 1..N { node E[t](b, s[t]) }""")
    rng = np.random.default_rng(0)
    moves = np.asfortranarray(rng.dirichlet(np.ones(64), 64))
    seen = rng.random((300, 3, 64)) * [[1], [1e-3], [1e-30]]
    program = tn.compile(net, effort=1, memory_limit=12 * 10**6)  # each use of A is 33 kB
    log, pullback = program.log_vjp(A=moves, E=seen)
    state, wanted = np.ones((3, 64)), 0
    for t, rows in enumerate(seen):
        state = (state @ moves if t else state) * rows
        wanted, state = wanted + np.log(state.sum(1)), state / state.sum(1, keepdims=True)
    np.testing.assert_allclose(log, wanted, rtol=1e-12)
    gradients = pullback(np.ones(3))
    assert np.sum(moves * gradients["A"]) == pytest.approx(3 * 299)  # expected transitions
    np.testing.assert_allclose(seen[-1] * gradients["E[300]"], state, rtol=1e-9)


def test_an_extended_run_leaves_its_input_alone():
    matrix = np.diag([3, 1e-320])
    program = tn.compile(tn.from_einsum("ii->i", (2, 2)))
    for value in (
        program(T=[matrix]),
        program.scaled(T=[matrix * 1])[0],
        program.scaled(T=[matrix])[0],
    ):
        assert not np.shares_memory(value, matrix)
    assert matrix[0, 0] == 3


def test_draws_too_small_for_single_precision():
    net = tn.parse("leg k : 300; edge a : 400; node P(k, a) ~ normal(1e-50); node x(a)")
    found = tn.compile(net, memory_limit=400_000)(x=np.full(400, 1e30, "f4"))
    np.testing.assert_allclose(found, tn.compile(net)(x=np.full(400, 1e30)), rtol=1e-5)
