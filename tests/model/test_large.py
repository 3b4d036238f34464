"""Models whose dense tensors, or whose partial products, are out of reach."""

import pickle
import tracemalloc

import numpy as np
import pytest

import tnlang as tn
from tests.model.samples import drawn, relative
from tnlang import DataError, LimitError, Model
from tnlang.formats import cp, dense, grid, hierarchical, ring, tt, tt_matrix


def ranks(model):
    return [model.network.extents[i.name] for i in model.network.indices if i.kind != "leg"]


def unit(net, seed=0):
    model = drawn(net, seed)
    return model / model.norm()


def tilted(model, factors):
    pairs = zip(model.arrays.items(), factors, strict=True)
    return Model(model.network, {name: array * factor for (name, array), factor in pairs})


def test_a_difference_of_trees_keeps_its_digits():
    a, b = [unit(tt((3,) * 100, 8), seed) for seed in range(2)]
    assert ((a + 1e-11 * b) - a.normalized()).norm() == pytest.approx(1e-11, abs=1e-13)
    rounded = (a + 1e-11 * b).round(max_rank=8)
    assert rounded.error == pytest.approx((rounded - a - 1e-11 * b).norm(), abs=1e-13)
    assert max(ranks((a + 1e-11 * b).round(1e-13))) == 16


@pytest.mark.parametrize("decay", [0.05, 0.4])
@pytest.mark.parametrize(
    ("tol", "max_rank"), [(1e-3, None), (3e-7, None), (1e-11, None), (None, 9)]
)
@pytest.mark.parametrize("is_complex", [False, True])
def test_every_way_of_truncating_reports_its_true_error(decay, tol, max_rank, is_complex):
    a, b = [drawn(tt((6,) * 6, 10), seed, is_complex) for seed in range(2)]
    for array in [*a.arrays.values()][:-1] + [*b.arrays.values()][:-1]:
        array *= decay ** np.arange(10)
    for exact in (a * b, a + b - 0.5 * a):
        rounded = exact.round(tol, max_rank)
        true = relative(rounded.to_dense(), exact.to_dense())
        assert rounded.error == pytest.approx(true, 1e-5, 2e-14)
        assert true <= (tol or 1)


def test_a_norm_past_the_range_of_floats():
    a = tilted(drawn(tt((10,) * 400, 2)), [10] * 400)
    with pytest.raises(LimitError, match=r"the norm is about 1e\+6\d\d"):
        a.norm()
    doubled = (a + a.normalized()).round(1e-10)
    assert set(ranks(doubled)) == {2}
    assert (doubled / 10**600).norm() == pytest.approx(2 * (a / 10**600).norm(), 1e-12)


def test_it_does_not_matter_where_the_magnitudes_sit():
    a, b = drawn(tt((3,) * 4, 2), 0), drawn(tt((3,) * 4, 2), 1)
    x, y = a.to_dense(), b.to_dense()
    tilt = np.array([1e250, 1e250, 1e-250, 1e-250])
    a, b = tilted(a, tilt), tilted(b, 1 / tilt)
    assert relative((a + b).round().to_dense(), x + y) < 1e-14
    assert relative((a * a).round().to_dense(), x * x) < 1e-14
    assert relative((a - b).sum((0, 1)).to_dense(), (x - y).sum((0, 1))) < 1e-14
    assert relative(a.at([[0, 1, 2, 0]]), x[0, 1, 2, 0]) < 1e-14
    assert relative(a.predict(np.eye(3)), x) < 1e-14


@pytest.mark.parametrize("step", [1e200, 1e3])
def test_terms_that_lead_on_different_sides_both_count(step):
    half = round(400 / np.log10(step))
    factors = [
        np.full((2, 2), 0.5**0.5) * [[1, s], [1, -s]] for s in [step] * half + [1 / step] * half
    ]
    terms = Model(cp((2,) * len(factors), 2), {"U": factors})
    train = terms + 0 * drawn(tt(terms.shape, 1)) if step < 1e9 else terms
    assert terms.norm() == pytest.approx(2**0.5, 1e-12)
    assert train.round().norm() == pytest.approx(2**0.5, 1e-12)
    assert terms.normalized().arrays["weights"] == pytest.approx([1, 1], 1e-12)
    assert terms.at([[0] * len(factors)]) == pytest.approx(2 * 0.5**half, 1e-12, 0)


def test_rounding_a_product_never_forms_its_cores():
    a, b = [unit(tt((8,) * 40, 12), seed) for seed in range(2)]
    tracemalloc.start()
    product = a * b
    product.round(max_rank=5), product.norm(), product.sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * product.parameters / 3


def test_a_train_matrix_is_not_expanded_to_meet_a_long_axis():
    matrix = drawn(tt_matrix((2,) * 18, (2,) * 18, 2))
    x = np.random.default_rng(0).standard_normal((1, 2**18))
    net = dense(x.shape)
    wanted = (matrix.transpose() @ x.T).T
    for found in (matrix.predict(x), x @ matrix, Model(net, dict.fromkeys(net.inputs, x)) @ matrix):
        assert relative(np.asarray(found), wanted) < 1e-13


def test_a_product_is_independent_of_its_factors_and_follows_its_own_arrays():
    a = drawn(tt((3, 4, 5), 2))
    product, x = a * a, a.to_dense()
    a.arrays["G[1]"][:] = 0
    assert relative(pickle.loads(pickle.dumps(product)).to_dense(), x * x) < 1e-14
    product.arrays["G[1]"] *= 2
    assert product.norm() == pytest.approx(2 * np.linalg.norm(x * x))


def test_an_axis_longer_than_any_integer_of_numpy():
    vector = unit(tt((2,) * 70, 2))
    flat, matrix = vector.reshape(-1), drawn(tt_matrix((2,) * 70, (2,) * 70, 1))
    assert flat[2**69 + 1] == pytest.approx(vector[(1, *[0] * 68, 1)], 1e-12, 0)
    assert flat[2**69 :].norm() == pytest.approx(vector[1].norm())
    assert flat[2**69 - 3 : 2**69 + 4][4] == pytest.approx(flat[2**69 + 1], 1e-12, 0)
    assert max(ranks((matrix @ flat - flat).round(1e-12))) == 4
    with pytest.raises(LimitError, match="cuts across the factors"):
        flat[1:]


@pytest.mark.parametrize(
    "net", [ring((4,) * 8, 3), cp((5,) * 12, 6), grid((3,) * 6, 2), hierarchical((4,) * 16, 3)]
)
def test_a_doubled_model_rounds_back_to_its_own_ranks(net):
    a = unit(net)
    rounded = (a + 2 * a + 1e-7 * unit(net, 1)).round(1e-6)
    assert ranks(rounded) == ranks(a)
    assert rounded.error == pytest.approx((rounded - 3 * a - 1e-7 * unit(net, 1)).norm() / 3, 1e-4)


def test_a_long_ring_spends_its_tolerance_on_the_weak_terms():
    a = drawn(ring((3,) * 16, 3))
    for array in list(a.arrays.values())[::2]:
        array *= [1, 1, 1e-2]
    rounded = a.round(0.06)
    assert ranks(rounded).count(2) >= 8
    assert rounded.error == pytest.approx((rounded - a).norm() / a.norm(), 1e-6)
    assert rounded.error <= 0.06


def test_refitting_finds_fewer_terms_than_any_choice_of_the_old_ones():
    a = drawn(cp((2, 2, 6), 9))
    assert ranks(a.round(1e-6)) <= [5]
    assert not (missed := a.round(1e-6, max_rank=1)).met_goal
    assert missed.stop_reason == "tol_not_met"


def test_the_standard_gauge_is_the_same_from_any_other():
    terms, train = drawn(cp((3, 4, 5), 3), 0, True), drawn(tt((3, 4, 5), 2), 0, True)
    shuffled = Model(terms.network, {n: a[:, ::-1] for n, a in terms.arrays.items()})
    for first, second in ((terms, tilted(shuffled, [2j, -1, 0.5j])), (train, train.round())):
        for name, array in first.normalized().arrays.items():
            np.testing.assert_allclose(second.normalized().arrays[name], array, atol=1e-12)
    *factors, weights = terms.normalized().arrays.values()
    np.testing.assert_allclose([np.linalg.norm(factor, axis=0) for factor in factors], 1)
    assert list(weights) == sorted(abs(weights), reverse=True)
    assert np.linalg.norm(train.normalized().arrays["G[1]"]) == pytest.approx(train.norm())


def test_results_keep_their_text_precision_and_use(tmp_path):
    net = tn.parse("# mine\nrank R = 2; leg i, j : 9; edge r : R; node A(i, r); node B(r, j)")
    a = drawn(net).astype(np.float32)
    assert (a * a + a).source == net.source.replace("R = 2", "R = 6")
    (a + a).round(1e-5).save(tmp_path / "a.npz")
    again = tn.load_model(tmp_path / "a.npz")
    assert again.source == net.source
    assert again.to_dense().dtype == np.float32
    assert again.error == pytest.approx((again.astype(float) - a - a).norm() / 2 / a.norm(), 1e-3)
    assert tn.fit(a * a, (a + a).network).error < 1e-6


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a + a[0]", r"shapes \(3, 4, 5\) and \(4, 5\)"),
        ("a * np.ones(5)", r"shapes \(3, 4, 5\) and \(5,\)"),
        ("a.inner(a[1:])", r"shapes \(3, 4, 5\) and \(2, 4, 5\)"),
        ("a[0] @ a[0]", r"shapes \(4, 5\) and \(4, 5\)"),
        ("a @ a", "one or two axes"),
        ("a[0, -5]", "-5 is out of range for axis 1, of size 4"),
        ("a[0, 0, 0, 0]", "4 indices are too many"),
        ("a[[0, 1]]", "axis 0 takes a whole number or a slice"),
        ("a[::0]", "slice of axis 0"),
        ("a.sum(3)", "no axis 3"),
        ("a.sum((0, -3))", "twice"),
        ("a.transpose(0, 1)", "every axis"),
        ("a.reshape(7, -1)", r"\(3, 4, 5\) to \(7, -1\)"),
        ("a * np.inf", "finite"),
        ("a.round(-1)", "tol must be"),
        ("a.round(max_rank=0)", "max_rank must be"),
        ("a.singular_values('r[1]')", "not an edge of a tree"),
        ("a.singular_values('i[1]')", "no edge"),
        ("a.astype(int)", "float32"),
        ("(1j * a).astype(float)", "complex model"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(DataError, match=message):
        eval(line, {"a": drawn(ring((3, 4, 5), 2)), "np": np})


@pytest.mark.parametrize("tol", [None, 1e-9])
def test_redundant_terms_go_and_tiny_ones_stay(tol):
    a = drawn(cp((9, 8, 7, 6), 6))
    a.arrays["U[1]"] *= [1, 1e-2, 1e-4, 1e-6, 1e-8, 1e-11]
    rounded = (a + a).round(tol)
    assert ranks(rounded) == [5 if tol else 6]
    assert relative(rounded.to_dense(), 2 * a.to_dense()) <= (tol or 1e-13)
