"""Whatever the order, layout or slicing, a program gives the oracle's value."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.planning.planner import build_plan
from tnlang.runtime import Memo, kernel
from tnlang.runtime.engines import BufferEngine, CallEngine, ToNumpy
from tnlang.runtime.job import Job, Options
from tnlang.runtime.slices import sliced_derivatives, sliced_value
from tnlang.runtime.wide import Wide


def assert_close(found, expected, tolerance=1e-10):
    assert found.shape == np.shape(expected)
    scale = max(1, np.abs(expected).max())
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


@given(networks(), st.booleans(), st.sampled_from([0, None, 10**6]))
def test_a_program_matches_the_oracle(net, complex_valued, effort):
    arrays = arrays_for(net, complex_valued=complex_valued)
    program = tn.compile(net, effort=effort)
    first, second = program(arrays), program(arrays)
    assert type(first) is np.ndarray
    assert_close(first, oracle(net, arrays))
    assert np.array_equal(first, second)
    assert not any(np.shares_memory(first, other) for other in (second, *arrays.values()))


@given(networks(), st.booleans())
def test_a_kernel_matches_the_oracle(net, complex_valued):
    arrays, memo = arrays_for(net, complex_valued=complex_valued), Memo()
    for shared in (None, memo, memo):
        assert_close(kernel(net)(arrays, shared), oracle(net, arrays))


@given(networks(), st.booleans())
def test_scaled_matches_the_oracle(net, complex_valued):
    arrays = arrays_for(net, complex_valued=complex_valued)
    mantissa, exponent = tn.compile(net).scaled(arrays)
    assert_close(np.asarray(mantissa * 10.0**exponent), oracle(net, arrays))


@given(networks(), st.booleans(), st.data())
def test_binding_keeps_the_value(net, complex_valued, data):
    arrays = arrays_for(net, complex_valued=complex_valued)
    fixed = {name: a for name, a in arrays.items() if data.draw(st.booleans())}
    program = tn.compile(net).bind(fixed)
    free = {name: a for name, a in arrays.items() if name not in fixed}
    assert_close(program(free), oracle(net, arrays))


@st.composite
def plans(draw, net, derivatives=False):
    """A job, and a plan for it with any order, any chunks and any width of layout search."""
    job = Job(net, list(net.inputs), {}, Options(), {})
    whole = job.request.contraction
    waiting, order = list(range(len(whole.operands))), []
    while len(waiting) > 1:
        pair = [waiting.pop(draw(st.integers(0, len(waiting) - 1))) for _ in range(2)]
        waiting.append(len(whole.operands) + len(order))
        order.append(tuple(pair))
    sizes = tuple(
        size - draw(st.integers(0, size - 1)) * draw(st.booleans()) for size in whole.sizes
    )
    slots = tuple(job.operands.argument_of) if derivatives else None
    request = replace(job.request, derivatives=slots)
    return job, build_plan(request, tuple(order), sizes, beam=draw(st.sampled_from([0, 1, 6])))


def engines_and_operands(job, plan, arrays):
    static = job.operands.static_arrays(frozenset(), single=False)
    operands = [
        static[n] if n in static else arrays[x.name] for n, x in enumerate(job.operands.nodes)
    ]
    convert = ToNumpy(np.dtype(float))
    return operands, [
        BufferEngine(plan, convert, static),
        CallEngine(plan, convert),
        CallEngine(plan, convert, wide=True),
    ]


def plain(value):
    return value.to_array(np.dtype(float)) if isinstance(value, Wide) else value


@given(networks(max_nodes=11, max_indices=8, max_size=4), st.data())
def test_every_order_layout_and_slicing_gives_one_value(net, data):
    job, plan = data.draw(plans(net))
    assume(plan.slices <= 48)
    arrays = arrays_for(net)
    operands, engines = engines_and_operands(job, plan, arrays)
    for engine in engines:
        value = plain(sliced_value(engine, operands, None, None))
        assert_close(value.reshape(net.shape), oracle(net, arrays))


@given(networks(max_nodes=11, max_indices=8, max_size=4, ties=False), st.data())
def test_every_order_layout_and_slicing_gives_one_gradient(net, data):
    job, plan = data.draw(plans(net, derivatives=True))
    assume(plan.slices <= 32)
    arrays, directions = arrays_for(net), arrays_for(net, seed=1)
    cotangent = np.random.default_rng(2).standard_normal(net.shape)
    operands, engines = engines_and_operands(job, plan, arrays)
    for engine in engines:
        derivatives = sliced_derivatives(engine, operands, cotangent, None, None)
        for slot, derivative in zip(job.operands.argument_of, derivatives, strict=True):
            name = job.operands.nodes[slot].name
            # The value is linear in each input, so this is the exact directional derivative.
            expected = np.vdot(cotangent, oracle(net, arrays | {name: directions[name]}))
            assert np.vdot(plain(derivative), directions[name]) == pytest.approx(expected, abs=1e-7)


@given(networks(), st.booleans(), st.booleans())
def test_gradients_match_finite_differences(net, complex_valued, one_is_real):
    arrays = arrays_for(net, 0, complex_valued)
    directions = arrays_for(net, 1, complex_valued)
    for name in list(arrays)[:one_is_real]:
        arrays[name], directions[name] = arrays[name].real, directions[name].real
    rng = np.random.default_rng(2)
    cotangent = rng.standard_normal(net.shape) + 1j * rng.standard_normal(net.shape)

    def loss(step):
        moved = {name: arrays[name] + step * directions[name] for name in arrays}
        return np.vdot(cotangent, oracle(net, moved)).real

    value, pullback = tn.compile(net).vjp(arrays)
    gradients = pullback(cotangent)
    assert_close(value, oracle(net, arrays))
    assert {n: (g.shape, g.dtype) for n, g in gradients.items()} == {
        n: (np.shape(a), a.dtype) for n, a in arrays.items()
    }
    slope = sum(np.vdot(gradients[name], directions[name]).real for name in arrays)
    assert slope == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-5, abs=1e-5)
