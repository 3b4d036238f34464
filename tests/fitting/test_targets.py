"""Every kind of target, on random networks that use the whole language."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.fitting.data.filled import FilledData
from tnlang.fitting.intake import objective_for
from tnlang.fitting.objective import Objective
from tnlang.fitting.priors import Ridge
from tnlang.fitting.risks import risk_of
from tnlang.fitting.solvers.landscape import Landscape
from tnlang.fitting.solvers.least_squares import Sweeper
from tnlang.model.tensor import Tensor

LEAST_SQUARES = ["array", "entries", "samples", "model", "weighted entries", "weighted samples"]
few = settings(max_examples=settings().max_examples // 4)


def objective_of_kind(kind, shape, complex_valued):
    """An objective of that kind, and the error that a tensor has there."""
    rng = np.random.default_rng(1)

    def draw(*shape):
        return rng.standard_normal(shape) + (
            1j * rng.standard_normal(shape) if complex_valued else 0
        )

    def relative(found, wanted):
        roots = 1 if weights is None else np.sqrt(weights)
        return np.linalg.norm(np.ravel(roots * (found - wanted))) / np.linalg.norm(
            np.ravel(roots * wanted)
        )

    def weights_for(values):
        return (
            rng.integers(0, 4, values.shape) + np.eye(1, values.size).reshape(values.shape)
            if "weighted" in kind
            else None
        )

    array, weights = draw(*shape), None
    if kind == "array":
        return objective_for(array), lambda w: relative(w, array)
    assume(shape)
    if kind == "gaps":
        assume(array.size > 3)
        gap = rng.integers(array.size)
        data = FilledData(array.copy(), np.array([gap]))
        return Objective(data), lambda w: relative(np.delete(w, gap), np.delete(array, gap))
    if "entries" in kind:
        indices, values = rng.integers(0, shape, (30, len(shape))), draw(30)
        weights = weights_for(values)
        objective = objective_for(tn.Entries(indices, values, shape), weights=weights)
        return objective, lambda w: relative(w[*indices.T], values)
    if "samples" in kind:
        order = (len(shape) + 1) // 2
        x, y = draw(9, *shape[:order]), draw(9, *shape[order:])
        weights = weights_for(y)
        objective = objective_for(tn.Samples(x, y), weights=weights)
        return objective, lambda w: relative(np.tensordot(x, w, order), y)
    if kind == "model":
        other = tn.formats.cp(shape, 2)
        model = tn.Model(other, arrays_for(other, 2, complex_valued))
        return objective_for(model), lambda w: relative(w, oracle(other, model.arrays))

    def loss(w):
        return np.sum(abs(w - array) ** 4), 4 * abs(w - array) ** 2 * (w - array)

    return objective_for(tn.Loss(loss, shape, array.dtype)), lambda w: loss(w)[0]


@pytest.mark.parametrize("kind", [*LEAST_SQUARES, "gaps", "loss"])
@few
@given(net=networks(), complex_valued=st.booleans())
def test_errors_and_gradients_are_right(kind, net, complex_valued):
    assume(net.inputs)
    objective, error_of = objective_of_kind(kind, net.shape, complex_valued)
    tensor = Tensor(net, arrays_for(net, 0, complex_valued))
    error = objective.error(tensor)
    assert error == pytest.approx(error_of(oracle(net, tensor.arrays) * float(objective.data.unit)))
    zeros = Tensor(net, {name: 0 * array for name, array in tensor.arrays.items()})
    assert objective.residual(tensor).error(zeros) == pytest.approx(error)

    problem = objective.data.problem(net, net.inputs)
    arrays = problem.form.spread(problem.in_units(tensor.arrays))
    if objective.loss is None:
        assert problem.error(arrays) == pytest.approx(error)
    risk = risk_of(objective.loss, objective.data, problem)
    flat = Landscape(risk, arrays, list(problem.form.sources), Ridge(0.3))
    step = 1e-6 * np.random.default_rng(3).standard_normal(len(flat.start))
    value, gradient = flat(flat.start)
    difference = (flat(flat.start + step)[0] - flat(flat.start - step)[0]) / 2
    assert gradient @ step == pytest.approx(difference, rel=1e-5, abs=1e-12 * value)


@pytest.mark.parametrize("kind", LEAST_SQUARES)
@few
@given(net=networks(ties=False), complex_valued=st.booleans())
def test_a_sweep_never_raises_the_loss_and_ends_at_a_best_array(kind, net, complex_valued):
    assume(net.inputs)
    problem = objective_of_kind(kind, net.shape, complex_valued)[0].data.problem(net)
    arrays, free = problem.form.spread(arrays_for(net, 0, complex_valued)), list(net.inputs)
    assume(all(problem.has_equations(name) for name in free))
    assume(all(shape[1] < 100 for name in free for shape in problem.gram_shapes(name)))
    sweep = Sweeper(problem, free)
    for relaxation in (1.0, 1.3, 1.0):
        before = problem.error(arrays)
        arrays, estimate = sweep(arrays, Ridge(), relaxation)
        assert problem.error(arrays) <= before + 1e-7
        assert estimate == pytest.approx(problem.error(arrays), abs=1e-5)
    last = free[-1]
    gradient = problem.gradients(arrays, [last])[1][last]
    assert np.linalg.norm(gradient) <= 1e-6 * (1 + np.linalg.norm(problem.rhs(arrays, last, None)))
