"""Every operation of a model against NumPy on the dense tensors."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.model.samples import dense, drawn, gross, models, pairs, shapes, standard, trees
from tnlang import DataError, LimitError, Model, RandomProjection, formats, parse
from tnlang.ir import verify


def check(found, wanted, *operands):
    """The result is right, and if it is a model, an ordinary one with arrays of its own."""
    slack = 1e-11 * max(math.prod(map(gross, operands)), sum(map(gross, operands)))
    np.testing.assert_allclose(np.asarray(found), wanted, 1e-11, slack, strict=False)
    assert np.shape(wanted) == found.shape
    if isinstance(found, Model):
        verify(found.network)
        again = Model(parse(found.source), found.arrays)
        np.testing.assert_allclose(again.to_dense(), wanted, 1e-11, slack)
        theirs = [array for operand in operands for array in operand.arrays.values()]
        assert not any(np.shares_memory(a, b) for a in found.arrays.values() for b in theirs)


@settings(max_examples=40)
@given(pairs())
def test_sums_and_products(pair):
    (a, b), (x, y) = pair, map(dense, pair)
    check(a + b, x + y, a, b)
    check(a - b + b, x, a, b)
    check(a * b, x * y, a, b)
    check((a * b).sum(), np.sum(x * y), a, b)
    check(np.float64((a * b).norm()), np.linalg.norm(x * y), a, b)
    unformed = a * b - 2 * (a * b)
    check(np.float64(unformed.norm()), np.linalg.norm(x * y), a, b)
    check(np.asarray(unformed), -x * y, a, b)
    check(a.inner(b), np.vdot(x, y), a, b)


@given(models(), st.sampled_from([2, -0.5, 0, 1 + 2j, np.float64(3), np.uint8(3)]))
def test_numbers(a, number):
    x = dense(a)
    check(number * a, number * x, a)
    check(a - number, x - number, a)
    check(number - a.conj(), number - x.conj(), a)
    check(-a / (number + 1), -x / (number + 1), a)
    check(np.float64(a.norm()), np.linalg.norm(x), a)


@given(st.lists(st.sampled_from([4, 6, 1, 8]), min_size=3, max_size=3), st.data())
def test_matrix_products(sizes, data):
    rows, inner, columns = sizes
    a = data.draw(models((rows, inner)) | models((inner,)))
    b = data.draw(models((inner, columns)) | models((inner,)))
    x, y = dense(a), dense(b)
    for found in (a @ b, a @ y, x @ b):
        check(found, x @ y, a, b)
    if isinstance(a @ b, Model):
        check((a @ b).round(), x @ y, a, b)


@st.composite
def keys(draw, shape):
    parts = [draw(st.integers(-size, size - 1) | st.slices(size)) for size in shape]
    start = draw(st.integers(0, len(parts)))
    if draw(st.booleans()):
        parts[start : draw(st.integers(start, len(parts)))] = [...]
    if draw(st.booleans()):
        parts.insert(draw(st.integers(0, len(parts))), None)
    return tuple(parts)


@given(models(), st.booleans(), st.data())
def test_indexing(a, is_flat, data):
    a = a.reshape(-1) if is_flat else a
    key = data.draw(keys(a.shape))
    check(a[key], dense(a)[key], a)


@given(models(), st.data())
def test_sums_along_axes_and_transposes(a, data):
    order = data.draw(st.permutations(range(len(a.shape))))
    axes = tuple(order[: data.draw(st.integers(0, len(order)))])
    check(a.sum(axes), dense(a).sum(axes), a)
    check(a.transpose(order), dense(a).transpose(order), a)


@given(models(), st.data())
def test_reshaping(a, data):
    shape, rest = [], math.prod(a.shape)
    for _ in range(data.draw(st.integers(0, 3))):
        shape.append(data.draw(st.sampled_from([n for n in range(1, rest + 1) if rest % n == 0])))
        rest //= shape[-1]
    check(a.reshape(*shape, -1), dense(a).reshape(*shape, -1), a)
    check(a.reshape(*shape, -1, order="F"), dense(a).reshape(*shape, -1, order="F"), a)


@given(models())
def test_entries_and_gauges_and_types(a):
    x = dense(a)
    check(a.normalized(), x, a)
    check(a.at(np.array(list(np.ndindex(a.shape)), int)), x.ravel(), a)
    check(a.astype(complex), x, a)
    single = a.astype(np.complex64)
    assert (single * single + 2 * single).to_dense().dtype == np.complex64 or not a.arrays
    np.testing.assert_allclose(single.to_dense(), x, 0, 1e-4 * gross(a))


@given(
    models() | pairs().map(lambda pair: pair[0] + 0.01 * pair[1]),
    st.sampled_from([None, 1e-9, 0.02, 0.3]),
    st.sampled_from([None, None, 1, 2]),
)
def test_rounding_keeps_its_word(a, tol, max_rank):
    x, rounded = dense(a), a.round(tol, max_rank)
    assume(np.linalg.norm(x) > 1e-3 * gross(a))
    check(rounded, dense(rounded), a)
    true = np.linalg.norm(dense(rounded) - x) / np.linalg.norm(x)
    assert rounded.error == pytest.approx(true, 1e-6, 1e-11)
    assert rounded.met_goal == (tol is None or true <= tol)
    assert max_rank or true <= (tol or 1e-11)
    for index in rounded.network.indices:
        rank = rounded.network.extents[index.name]
        assert rank <= a.network.extents.get(index.name, rank)
        assert index.kind == "leg" or rank <= (max_rank or rank)


@given(shapes.flatmap(lambda shape: trees(shape) | standard(shape)))
def test_on_one_graph_ranks_add_and_multiply(net):
    a, b = drawn(net, 0), drawn(net, 1, True)
    for index in net.indices:
        if index.kind != "leg":
            rank = net.extents[index.name]
            assert (a + b).network.extents[index.name] == 2 * rank
            assert (a * b).network.extents[index.name] == rank**2


@settings(max_examples=30)
@given(shapes.flatmap(lambda shape: st.tuples(*[trees(shape) | standard(shape)] * 2)), st.data())
def test_results_do_not_depend_on_where_the_magnitudes_sit(nets, data):
    plain, tilted = [drawn(net) for net in nets], []
    for model in plain:
        arrays = dict(model.arrays)
        names = data.draw(st.permutations(list(arrays)))
        for up, down in zip(names[::2], names[1::2], strict=False):
            arrays[up], arrays[down] = arrays[up] * 1e280, arrays[down] * 1e-280
        tilted.append(Model(model.network, arrays))
    (a, b), (x, y) = tilted, map(dense, plain)
    check((a + b + 1).round(), x + y + 1, *plain)
    check((a * b).normalized(), x * y, *plain)
    check((a - b).sum(0), (x - y).sum(0), *plain)
    check(np.float64((a - b).norm()), np.linalg.norm(x - y), *plain)


@given(shapes.flatmap(trees), st.data())
def test_singular_values(net, data):
    edges = [index.name for index in net.indices if index.kind == "edge"]
    assume(edges)
    a, edge = drawn(net, 0, True), data.draw(st.sampled_from(edges))
    side = net.ends[edge][:1]
    for name in side:
        near = [e for i in net.node_by_name[name].indices if i != edge for e in net.ends[i]]
        side += set(near) - set(side)
    legs = sum(net.output, ())
    rows = [at for at, leg in enumerate(legs) if net.ends[leg][0] in side]
    x = np.moveaxis(dense(a).reshape([net.extents[leg] for leg in legs]), rows, range(len(rows)))
    wanted = np.linalg.svd(x.reshape(math.prod(x.shape[: len(rows)]), -1), compute_uv=False)
    found = a.singular_values(edge)
    assert len(found) <= net.extents[edge]
    check(np.pad(found, (0, 1000))[: len(wanted)], wanted, a)


def test_numpy_sums_and_reshapes_a_model_without_forming_it():
    ones = Model(formats.cp((2,) * 50, 1), {"U": np.ones((50, 2, 1))})
    assert np.sum(ones) == 2.0**50
    assert np.sum(ones, axis=0).ndim == 49
    assert np.transpose(np.reshape(ones, (4, -1))).shape == (2**48, 4)
    with pytest.raises(TypeError, match="out"):
        np.sum(ones, out=np.zeros(()))


def test_a_list_counts_as_an_array():
    model = Model(formats.dense((2,)), {"T": [5, 7]})
    assert np.array_equal([model - [1, 2], [1, 2] - model], [[4, 5], [-4, -5]])
    with pytest.raises(DataError, match=r"shapes \(2,\) and \(1,\)"):
        model - [1]
    with pytest.raises(TypeError, match="for -: 'Model' and 'NoneType'"):
        model - None
    with pytest.raises(TypeError, match="for -: 'NoneType' and 'Model'"):
        None - model


@pytest.mark.parametrize("decades", [320, 600])
def test_shared_arrays_and_the_scale_help_to_hold_an_extreme_factor(decades):
    shared = "array A(2); leg i[1..4] : 2; node c(); for n in 1..4 { node M[n](i[n]) = A }"
    model = Model(parse(shared), {"A": np.array([1, 3]) * 10.0 ** (decades / 4), "c": 1 / 3})
    assert np.isclose((model / 10**decades).sum(), 4**4 / 3, rtol=1e-12)
    model = Model(parse("leg i : 2; node v(i); scale 1e300"), {"v": [1 / 3, 1]})
    assert np.isclose((model / 10**decades).sum() * 10.0 ** (decades - 300), 4 / 3, rtol=1e-12)


def test_a_value_out_of_range_gets_advice_that_suits_a_model():
    huge = Model(formats.cp((2, 2), 1), {"U": np.full((2, 2, 1), 1e200)})
    for ask in (Model.to_dense, Model.sum, RandomProjection((2, 2), 3)):
        with pytest.raises(LimitError, match=r"1e\+\d+, .*; first multiply or divide the"):
            ask(huge)
