import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for
from tests.transforms.shaped import shaped_networks
from tnlang.ir import verify
from tnlang.runtime import constants
from tnlang.transforms import project
from tnlang.transforms.projecting import KINDS

shapes = st.lists(st.sampled_from([2, 3, 4, 6, 1]), min_size=1, max_size=3).map(tuple)
options = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(KINDS),
        "rank": st.sampled_from([2, 1, None]),
        "cores": st.sampled_from(["normal", "rademacher"]),
        "seed": st.integers(0, 3),
    }
)


def model_of(net, seed=0, complex_valued=False):
    return tn.Model(net, arrays_for(net, seed, complex_valued))


@settings(max_examples=25)
@given(shapes, options, st.booleans(), st.data())
def test_one_input_gives_one_output_in_any_format(shape, options, is_complex, data):
    model = model_of(data.draw(shaped_networks(shape)), complex_valued=is_complex)
    dense = oracle(model.network, model.arrays)
    rp = tn.RandomProjection(shape, 4, **options)
    expected = np.tensordot(oracle(rp.network), dense, len(shape))
    projected = verify(project(model.network, 4, **options))
    assert projected.inputs == model.network.inputs
    assert tn.parse(str(projected)) == projected
    for value in (rp(model), rp(dense), *rp([model, model]), oracle(projected, model.arrays)):
        assert np.allclose(value, expected)


@settings(max_examples=15)
@given(shapes, options, st.complex_numbers(max_magnitude=10))
def test_the_map_is_linear(shape, options, factor):
    x, y = model_of(tn.formats.ring(shape, 2), 1), model_of(tn.formats.cp(shape, 3), 2)
    rp = tn.RandomProjection(shape, 4, **options)
    assert np.allclose(rp(factor * x.to_dense() + y.to_dense()), factor * rp(x) + rp(y))


def test_a_mixed_list_keeps_its_order():
    shape = (3, 4, 2)
    formats = [tn.formats.tt(shape, 2), tn.formats.tucker(shape, 2), tn.formats.tt(shape, 2)]
    items = [model_of(net, seed) for seed, net in enumerate(formats)]
    dense = np.stack([item.to_dense() for item in items])
    rp = tn.RandomProjection(shape, 5)
    assert np.allclose(rp([items[0], dense[1], items[1], items[2]]), rp(dense[[0, 1, 1, 2]]))
    assert np.allclose(rp(list(dense)), rp(dense))


def test_other_axes_lead_in_the_result():
    model = model_of(tn.formats.tt((5, 3, 2, 4), 2))
    matrix = oracle(tn.RandomProjection((4, 3), 6, rank=2).network)
    expected = np.einsum("aibj,kji->abk", model.to_dense(), matrix)
    projected = project(model.network, 6, rank=2, axes=[-1, 1])
    assert np.allclose(oracle(projected, model.arrays), expected)
    assert np.allclose(tn.RandomProjection((3, 2, 4), 6, rank=2, axes=[2, 0])(model), expected)


def test_an_open_batch_dim_stays_open():
    net = tn.parse("dim batch; leg n : batch; leg i, j : 3; node X(n, i, j)")
    x = np.arange(36.0).reshape(4, 3, 3)
    value = tn.compile(project(net, 5, axes=[1, 2]))(X=x)
    assert np.allclose(value, tn.RandomProjection((3, 3), 5)(x))
    with pytest.raises(tn.SpecError, match="axis 0 has no size yet"):
        project(net, 5)


def test_a_second_projection_takes_another_name():
    net = tn.formats.dense((4, 5))
    first = project(net, 6, rank=2)
    with pytest.raises(tn.SpecError, match=r"'sketch\[1\]' differ in shape"):
        project(first, 3)
    x = arrays_for(net)
    second = tn.RandomProjection((6,), 3, name="again")
    assert np.allclose(oracle(project(first, 3, name="again"), x), second(oracle(first, x)))


def test_a_model_keeps_its_own_random_nodes():
    rp = tn.RandomProjection((4,), 3)
    for seed in (1, 2):
        net = tn.parse(f"seed {seed}; leg i : 4; node P(i) ~ normal; node v(i)")
        assert np.allclose(rp(model_of(net)), rp(oracle(net, arrays_for(net))))


def test_a_row_may_be_a_file_with_open_dims(tmp_path):
    (tmp_path / "row.tn").write_text("dim d; leg i, j : d; edge r : 2; node A(i, r); node B(r, j)")
    rp = tn.RandomProjection((5, 5), 3, kind=str(tmp_path / "row.tn"))
    assert np.allclose(oracle(rp.network), oracle(tn.RandomProjection((5, 5), 3, rank=2).network))


def test_a_long_projection_prints_as_a_short_spec_that_follows_overrides():
    net = tn.formats.tt((3,) * 100, 5)
    text = str(project(net, 200, rank=10))
    assert len(text.splitlines()) < 25
    assert tn.parse(text, sketch_k=7, sketch_R=3) == project(net, 7, rank=3)


def test_the_cores_are_drawn_once_for_all_inputs(monkeypatch):
    drawn, draw = [], constants.draw
    monkeypatch.setattr(constants, "draw", lambda *args: drawn.append(args[2]) or draw(*args))
    rp = tn.RandomProjection((3, 3, 3), 8, rank=2)
    for x in (np.ones((3, 3, 3)), np.ones((2, 3, 3, 3)), model_of(tn.formats.cp((3, 3, 3), 2))):
        rp(x)
    assert sorted(drawn) == ["sketch[1]", "sketch[2]", "sketch[3]"]


def test_a_map_too_large_to_hold_gives_the_same_values():
    model = model_of(tn.formats.cp((3,) * 6, 2))
    program = tn.compile(project(model.network, 500, rank=8), memory_limit=200_000, effort=1)
    assert program.slices > 1
    assert np.allclose(program(model.arrays), tn.RandomProjection(model.shape, 500, rank=8)(model))


def test_float32_holds_at_order_200():
    net = tn.formats.cp((3,) * 200, 1)
    unit = {name: a / np.linalg.norm(a) for name, a in arrays_for(net).items()}
    program = tn.compile(project(net, 8, rank=20), effort=1)
    single = program({name: array.astype(np.float32) for name, array in unit.items()})
    assert single.dtype == np.float32
    assert np.allclose(single, program(unit), rtol=1e-2, atol=0)


def test_a_pickled_projection_is_the_same_map_without_its_cores():
    rp, x = tn.RandomProjection((10, 10, 10), 100), np.ones((10, 10, 10))
    value, stored = rp(x), pickle.dumps(rp)
    assert len(stored) < 5000
    assert np.array_equal(pickle.loads(stored)(x), value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must be a whole number of at least 1, not 0"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"rank": 0}, "rank must be a whole number"),
        ({"seed": -1}, "seed must be a whole number of at least 0"),
        ({"shape": ()}, "no axis to project"),
        ({"shape": (3, None)}, "each size of the shape"),
        ({"kind": "rnig"}, "did you mean 'ring'"),
        ({"kind": None}, "kind must be 'tt'"),
        ({"kind": "stack", "rank": 4}, "4 does not divide 10"),
        ({"kind": tn.formats.tt((3, 5), 2)}, r"row has shape \(3, 5\)"),
        ({"kind": tn.parse("leg i : 3; leg j : 4; node A(i, j) = 1")}, "'A' is tied, constant"),
        ({"cores": "uniform"}, "cores must be 'normal' or 'rademacher'"),
        ({"axes": [2]}, "some of the 2 axes"),
        ({"axes": [0, -2]}, "names an axis twice"),
        ({"name": "my map"}, "name must be a plain name"),
        ({"shape": (3,) * 200, "kind": "cp"}, "use kind='tt'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(tn.Error, match=message):
        tn.RandomProjection(**{"shape": (3, 4), "k": 10} | arguments)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones((4, 3)), r"takes shape \(3, 4\), after any batch axes, not \(4, 3\)"),
        (np.ones((5, 12)), "reshape it first"),
        ("text", "must hold numbers"),
        (tn.formats.dense((3, 4)), "a network with no arrays"),
        ([model_of(tn.formats.dense((3, 4))), np.ones(3)], "must have one shape"),
    ],
)
def test_bad_inputs_are_named(x, message):
    with pytest.raises(tn.DataError, match=message):
        tn.RandomProjection((3, 4), 10)(x)


def test_a_map_that_would_take_hours_to_draw_is_refused():
    model = model_of(tn.formats.cp((3,) * 25, 1))
    with pytest.raises(tn.LimitError, match="use kind='tt'"):
        tn.RandomProjection(model.shape, 10, kind="gaussian")(model)


def test_an_empty_batch_gives_an_empty_result():
    assert tn.RandomProjection((3, 4), 10)(np.ones((0, 3, 4))).shape == (0, 10)
