"""Whatever the order, layout or slicing, a program gives the oracle's value."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.planning.planner import build_plan
from tnlang.runtime import Memo, kernel
from tnlang.runtime.executable import Executable
from tnlang.runtime.gradients import Differentiator
from tnlang.runtime.guard.quick_checks import no_quick_check
from tnlang.runtime.guard.range_check import RangeCheck
from tnlang.runtime.sized import Options, SizedNetwork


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
def planned(draw, net):
    """A sized network whose plans have any order, any chunks and any width of layout search."""
    sized = SizedNetwork(net, list(net.inputs), {}, Options(), {})
    whole = sized.lowered.contraction
    waiting, order = list(range(len(whole.operands))), []
    while len(waiting) > 1:
        pair = [waiting.pop(draw(st.integers(0, len(waiting) - 1))) for _ in range(2)]
        waiting.append(len(whole.operands) + len(order))
        order.append(tuple(pair))
    sizes = tuple(
        size - draw(st.integers(0, size - 1)) * draw(st.booleans()) for size in whole.sizes
    )
    assume(math.prod(-(-a // b) for a, b in zip(whole.sizes, sizes, strict=True)) <= 32)
    beam = draw(st.sampled_from([0, 1, 6]))
    sized.plan = lambda request, *_: build_plan(request, tuple(order), sizes, beam)
    return sized


def plain_and_extended():
    """Runs a loop's body twice, the second time with every plain run in doubt."""
    yield
    with mock.patch.object(RangeCheck, "holds", return_value=False):
        yield


@given(networks(max_nodes=11, max_indices=8, max_size=4), st.data())
def test_every_order_layout_and_slicing_gives_one_value(net, data):
    arrays = arrays_for(net)
    given = list(arrays.values())
    executable = Executable(data.draw(planned(net)), given)
    executable._quick_check = no_quick_check
    values = [executable.value(given) for _ in plain_and_extended()]
    assert_close(np.stack(values), np.stack([oracle(net, arrays)] * 2))


@given(networks(max_nodes=11, max_indices=8, max_size=4, ties=False), st.data())
def test_every_order_layout_and_slicing_gives_one_gradient(net, data):
    arrays, directions = arrays_for(net), arrays_for(net, seed=1)
    given = list(arrays.values())
    cotangent = np.random.default_rng(2).standard_normal(net.shape)
    differentiator = Differentiator(data.draw(planned(net)), given)
    found = [differentiator.vjp(given)[1](cotangent) for _ in plain_and_extended()]
    for name, direction in directions.items():
        # The value is linear in each input, so this is the exact directional derivative.
        expected = np.vdot(cotangent, oracle(net, arrays | {name: direction}))
        for gradients in found:
            assert np.vdot(gradients[name], direction) == pytest.approx(expected, abs=1e-7)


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
