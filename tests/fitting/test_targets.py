"""Every kind of target, on random networks that use the whole language."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.fitting.alternating import sweep
from tnlang.fitting.descent import Objective
from tnlang.fitting.targets import as_target
from tnlang.runtime import Memo

LEAST_SQUARES = ["array", "entries", "samples", "model"]
few = settings(max_examples=settings().max_examples // 3)


def data_for(kind, shape, complex_valued):
    """Data of that kind, and the error that a tensor has on them."""
    rng = np.random.default_rng(1)

    def draw(*shape):
        return rng.standard_normal(shape) + (
            1j * rng.standard_normal(shape) if complex_valued else 0
        )

    def relative(found, wanted):
        return np.linalg.norm(np.ravel(found - wanted)) / np.linalg.norm(np.ravel(wanted))

    array = draw(*shape)
    if kind == "array":
        return array, lambda w: relative(w, array)
    assume(shape)
    if kind == "entries":
        indices, values = rng.integers(0, shape, (30, len(shape))), draw(30)
        return tn.Entries(indices, values, shape), lambda w: relative(w[*indices.T], values)
    if kind == "samples":
        order = (len(shape) + 1) // 2
        x, y = draw(9, *shape[:order]), draw(9, *shape[order:])
        return tn.Samples(x, y), lambda w: relative(np.tensordot(x, w, order), y)
    if kind == "model":
        other = tn.formats.cp(shape, 2)
        model = tn.Model(other, arrays_for(other, 2, complex_valued))
        return model, lambda w: relative(w, oracle(other, model.arrays))

    def loss(w):
        return np.sum(abs(w - array) ** 4), 4 * abs(w - array) ** 2 * (w - array)

    return tn.Loss(loss, shape, array.dtype), lambda w: loss(w)[0]


@pytest.mark.parametrize("kind", [*LEAST_SQUARES, "loss"])
@few
@given(net=networks(), complex_valued=st.booleans())
def test_errors_and_gradients_are_right(kind, net, complex_valued):
    assume(net.inputs)
    data, error_of = data_for(kind, net.shape, complex_valued)
    target, arrays = as_target(data), arrays_for(net, 0, complex_valued)
    error = target.error(net, arrays)
    assert error == pytest.approx(error_of(oracle(net, arrays) * target.unit))
    zeros = {name: 0 * array for name, array in arrays.items()}
    assert target.residual(net, arrays).error(net, zeros) == pytest.approx(error)

    objective = Objective(target.problem(net), arrays, list(arrays))
    point = objective.pack(arrays)
    step = 1e-6 * np.random.default_rng(3).standard_normal(len(point))
    value, gradient = objective(point)
    difference = (objective(point + step)[0] - objective(point - step)[0]) / 2
    assert gradient @ step == pytest.approx(difference, rel=1e-5, abs=1e-12 * value)


@pytest.mark.parametrize("kind", LEAST_SQUARES)
@few
@given(net=networks(ties=False), complex_valued=st.booleans())
def test_a_sweep_never_raises_the_loss_and_ends_at_a_best_array(kind, net, complex_valued):
    assume(net.inputs)
    problem = as_target(data_for(kind, net.shape, complex_valued)[0]).problem(net)
    arrays, free = problem.plain.spread(arrays_for(net, 0, complex_valued)), list(net.inputs)
    assume(all(shape[1] < 100 for name in free for shape in problem.gram_shapes(name)))
    for relaxation in (1.0, 1.3, 1.0):
        before = problem.error(arrays)
        arrays, estimate = sweep(problem, arrays, free, Memo(), relaxation=relaxation)
        assert problem.error(arrays) <= before + 1e-7
        assert estimate == pytest.approx(problem.error(arrays), abs=1e-5)
    last = free[-1]
    gradient = problem.gradients(arrays, [last])[1][last]
    assert np.linalg.norm(gradient) <= 1e-6 * (1 + np.linalg.norm(problem.rhs(arrays, last, None)))
