import numpy as np
import pytest

import tnlang as tn

jax = pytest.importorskip("jax")

NET = tn.parse("""
leg x : 3; edge a, b, c : 9
node A(x, a, b); node B(b, c); node C(c, a) ~ normal
""")


@pytest.mark.parametrize("memory_limit", [None, 1500])
def test_values_and_gradients_under_jit(memory_limit):
    arrays = tn.random_arrays(NET)
    program = tn.compile(NET, memory_limit=memory_limit)
    value, pullback = tn.compile(NET).vjp(arrays)
    given = {name: jax.numpy.asarray(array) for name, array in arrays.items()}
    found = program(given)
    assert isinstance(found, jax.Array)
    np.testing.assert_allclose(found, value, rtol=1e-4)
    gradients = jax.jit(jax.grad(lambda inputs: program(inputs).sum()))(given)
    np.testing.assert_allclose(gradients["B"], pullback(np.ones(3))["B"], atol=1e-4)


def test_an_intermediate_past_the_range():
    program = tn.compile(tn.parse("node a(); node b(); node c()"), order=[(0, 1), (0, 1)])
    a, c = jax.numpy.float32(1e30), jax.numpy.float32(1e-30)
    assert program(a=a, b=a, c=c).item() == pytest.approx(1e30, rel=1e-4)


def test_slices_with_a_short_last_chunk_under_jit():
    net = tn.formats.tt((7, 11, 13), 7)
    program, arrays = tn.compile(net, effort=1, memory_limit=4600), tn.random_arrays(net)
    found = jax.jit(program)({name: jax.numpy.asarray(array) for name, array in arrays.items()})
    np.testing.assert_allclose(found, program(arrays), atol=1e-3)


def test_logarithms_keep_their_range_under_jit():
    program = tn.compile(tn.parse("leg b : 2; hyperedge h : 3; for t in 1..6 { node E[t](b, h) }"))
    rows = jax.numpy.ones((6, 2, 3)) * jax.numpy.array([[1e-12], [1e12]])
    log, gradient = jax.jit(jax.value_and_grad(lambda E: program.log(E=E)[1][0]))(rows)
    assert log == pytest.approx(np.log(3e-72), rel=1e-6)
    np.testing.assert_allclose(gradient[:, 0], 1e12 / 3, rtol=1e-5)
    with pytest.raises(tn.DataError, match="inside a trace"):
        jax.jit(lambda E: program.scaled(E=E))(rows)
