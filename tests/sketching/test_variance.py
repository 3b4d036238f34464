"""The maps' moments, checked exactly: by enumeration, by Wick's theorem and by closed forms."""

import math
from dataclasses import replace

import numpy as np
import opt_einsum
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tnlang as tn
from examples.projection_distortion import measure, reference_cells
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tests.transforms.shaped import shaped_networks
from tnlang.ir import evaluate
from tnlang.sketching import choose_k
from tnlang.transforms.moments import fourth_moment, modes_of
from tnlang.transforms.projecting import KINDS

LAWS = ("normal", "rademacher")
TUCKER_ROW = tn.formats.tucker((2, 3, 2), rank=2)


def scale_of(net):
    return math.prod(evaluate(factor, net.size_values) for factor in net.scale)


def mean_of_copies(random_map, count):
    """E of the outer product of 2 or 4 copies of the map, as matrices, from its cores' moments."""
    operands = []
    for node in random_map.nodes:
        sizes = [random_map.extents[index] for index in node.indices]
        pair = np.eye(math.prod(sizes))
        moment = pair
        if count == 4:
            moment = sum(np.einsum(f"{p}->abcd", pair, pair) for p in ("ab,cd", "ac,bd", "ad,bc"))
            if node.content.law == "rademacher":
                moment[(np.arange(len(pair)),) * 4] = 1
        moment = moment * evaluate(node.content.deviation, random_map.size_values) ** count
        labels = [(index, copy) for copy in range(count) for index in node.indices]
        operands += [moment.reshape(sizes * count), labels]
    output = [(leg, copy) for copy in range(count) for axis in random_map.output for leg in axis]
    mean = opt_einsum.contract(*operands, output, optimize="greedy") * scale_of(random_map) ** count
    return mean.reshape((random_map.shape[0], math.prod(random_map.shape[1:])) * count)


def wick_variance(random_map, x):
    """`x` has a column for each position along the axes that are not projected."""
    gram = x @ x.conj().T / np.vdot(x, x)
    return np.einsum("aiajbkbl,ij,kl", mean_of_copies(random_map, 4), gram, gram).real - 1


def model_of(net, complex_valued=False):
    return tn.Model(net, arrays_for(net, complex_valued=complex_valued))


@pytest.mark.parametrize("cores", LAWS)
@pytest.mark.parametrize("rank", [None, 2])
@pytest.mark.parametrize("kind", [*KINDS, TUCKER_ROW], ids=[*KINDS, "network"])
def test_every_kind_is_unbiased(kind, rank, cores):
    shape = (2, 3, 2) if rank or kind is TUCKER_ROW else (2, 3, 4)
    random_map = tn.RandomProjection(shape, 2, kind=kind, rank=rank, cores=cores).network
    gram = np.einsum("aiaj", mean_of_copies(random_map, 2))
    assert np.allclose(gram, np.eye(math.prod(shape)), rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("kind", "k"), [("tt", 2), ("cp", 2), ("ring", 1), ("stack", 2), ("mpo", 2), ("gaussian", 3)]
)
def test_mean_and_variance_over_every_possible_rademacher_map(kind, k):
    rp = tn.RandomProjection((2, 2), k, kind=kind, rank=2, cores="rademacher")
    net, x = rp.network, np.array([[1.0, -2.0], [0.5, 3.0]])
    shapes = [[net.extents[index] for index in node.indices] for node in net.nodes]
    total = sum(map(math.prod, shapes))
    signs = 1.0 - 2 * (np.arange(2**total)[:, None] >> np.arange(total) & 1)
    operands = [x, [leg for (leg,) in net.output[1:]]]
    for node, shape in zip(net.nodes, shapes, strict=True):
        core, signs = np.split(signs, [math.prod(shape)], axis=1)
        deviation = evaluate(node.content.deviation, net.size_values)
        operands += [deviation * core.reshape(-1, *shape), ["draw", *node.indices]]
    values = opt_einsum.contract(*operands, ["draw", *net.output[0]]).reshape(-1, k) * scale_of(net)
    ratios = np.sum(values**2, axis=1) / np.sum(x**2)
    assert ratios.mean() == pytest.approx(1, rel=1e-12)
    assert rp.variance(x) == pytest.approx(ratios.var(), rel=1e-12)


@settings(max_examples=25)
@given(networks(3, 4, constants=False, ties=False), st.sampled_from(LAWS), st.booleans(), st.data())
def test_any_row_has_the_moments_of_wicks_theorem(row, cores, is_complex, data):
    assume(1 < math.prod(row.shape) <= 6 and max(map(math.prod, row.inputs.values())) <= 8)
    rp = tn.RandomProjection(row.shape, 2, kind=row, cores=cores)
    model = model_of(data.draw(shaped_networks(row.shape)), is_complex)
    x = oracle(model.network, model.arrays).reshape(-1, 1)
    assert np.allclose(np.einsum("aiaj", mean_of_copies(rp.network, 2)), np.eye(len(x)))
    expected = wick_variance(rp.network, x)
    assert rp.variance(model) == pytest.approx(expected, abs=1e-11)
    assert expected <= rp.variance() + 1e-11

    # So small a case is summed term by term; the one network must give the same.
    modes = modes_of(rp.network, model.network, rp.axes)
    moment, groups = fourth_moment(rp.network, model.network, modes)
    assert sorted(at for group in groups for at in group) == list(range(len(moment.nodes)))
    value = tn.compile(moment, effort=0)(model.arrays)
    assert value / np.vdot(x, x) ** 2 - 1 == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("kind", ["tt", "cp", "stack"])
def test_axes_that_are_left_alone_count_in_the_norm(kind, is_complex):
    rp = tn.RandomProjection((2, 3, 2), 2, kind=kind, rank=2, axes=[2, 0])
    x = arrays_for(tn.formats.dense(rp.shape), complex_valued=is_complex)["T"]
    expected = wick_variance(rp.network, x.transpose(2, 0, 1).reshape(4, 3))
    assert rp.variance(x) == pytest.approx(expected, rel=1e-11)


def closed_form(kind, order, rank, k):
    growth = 1 + 2 / rank
    return {
        "gaussian": 2 / k,
        "tt": (3 * growth ** (order - 1) - 1) / k,
        "cp": (2 + (3**order - 3) / rank) / k,
        "ring": (growth**order + 2 * (1 - 1 / rank) ** order - 1) / k,
        "mpo": (1 + 2 / k) * growth ** (order - 1) - 1,
        "stack": (growth**order - 1) / (k / rank),
    }[kind]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("order", "rank", "k"), [(1, 3, 6), (3, 1, 7), (12, 5, 50)])
def test_rank_one_inputs_attain_the_closed_forms(kind, order, rank, k):
    rp = tn.RandomProjection((3,) * order, k, kind=kind, rank=rank)
    expected = closed_form(kind, order, rank, k)
    assert rp.variance() == pytest.approx(expected, rel=1e-11)
    assert rp.variance(model_of(tn.formats.cp(rp.shape, 1))) == pytest.approx(expected, rel=1e-11)


def test_the_uniform_vector_is_the_worst_case_of_rademacher_cores():
    rp = tn.RandomProjection((2, 3, 2, 3), 10, rank=2, cores="rademacher")
    assert rp.variance() == pytest.approx(rp.variance(np.ones(rp.shape)), rel=1e-12)
    assert rp.variance() < closed_form("tt", 4, 2, 10)


def test_the_variance_of_an_mpo_does_not_vanish():
    x = model_of(tn.formats.tt((3,) * 8, 2))
    many, more = (tn.RandomProjection(x.shape, k, kind="mpo", rank=4) for k in (10**3, 10**9))
    assert more.variance(x) > 0.99 * many.variance(x) > 1
    assert more.variance() == pytest.approx(1.5**7 - 1)


@pytest.mark.parametrize("cores", LAWS)
def test_the_variance_does_not_depend_on_the_format_or_the_scale(cores):
    model = model_of(tn.formats.tt((2,) * 10, 2))
    legs = sum(model.network.output, ())
    fused = replace(model.network, output=tuple(zip(legs[::2], legs[1::2], strict=True)))
    tiny = tn.Model(fused, {name: 1e-100 * array for name, array in model.arrays.items()})
    rp = tn.RandomProjection((4,) * 5, 20, rank=3, cores=cores)
    dense = model.to_dense().reshape(rp.shape)
    assert rp.variance(tiny) == pytest.approx(rp.variance(1e150 * dense), rel=1e-10)


@pytest.mark.parametrize("shape", [(7,), (1000, 1000), (2,) * 30, (3,) * 200, (17,) * 40])
def test_the_default_map_is_usable_at_any_order(shape):
    assert tn.RandomProjection(shape, 1).variance() < 3 * math.e**2 - 1


def test_a_variance_beyond_the_range_of_floats_is_infinite():
    assert tn.RandomProjection((2,) * 660, 10, kind="cp", rank=2).variance() == math.inf


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((3, 4)), "must not be 0"),
        (np.full((3, 4), np.nan), "must be finite"),
        (np.ones((2, 3, 4)), r"one input of shape \(3, 4\)"),
    ],
)
def test_an_input_that_has_no_variance_is_named(x, message):
    with pytest.raises(tn.DataError, match=message):
        tn.RandomProjection((3, 4), 5).variance(x)


def test_a_hopeless_exact_variance_is_refused():
    x = np.ones((3,) * 12)
    with pytest.raises(tn.LimitError, match=r"variance\(\) with no input"):
        tn.RandomProjection(x.shape, 10, rank=2).variance(x)


@pytest.mark.parametrize(("kind", "rank"), [("tt", 5), ("cp", 9), ("stack", 4), ("mpo", 10**5)])
def test_choose_k_is_the_least_that_meets_chebyshevs_bound(kind, rank):
    k = choose_k((3,) * 6, 0.5, confidence=0.9, points=5, kind=kind, rank=rank)
    fewer = k - (rank if kind == "stack" else 1)
    assert closed_form(kind, 6, rank, k) <= 0.1 * 0.5**2 / 10 < closed_form(kind, 6, rank, fewer)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distortion": 0}, "distortion must be above 0"),
        ({"distortion": math.nan}, "distortion must be above 0"),
        ({"distortion": 1e-200}, "range of floats"),
        ({"distortion": 0.1, "confidence": 95}, "confidence must be above 0 and below 1"),
        ({"distortion": 0.1, "points": 0}, "points must be a whole number"),
        ({"distortion": 0.1, "kind": "mpo", "rank": 2}, "never falls below 3"),
    ],
)
def test_choose_k_explains_what_it_cannot_do(options, message):
    with pytest.raises(tn.Error, match=message):
        choose_k((3, 3, 3), **options)


def test_sampled_distortions_agree_with_the_reference_values():
    cells = [c for c in reference_cells() if (c["N"], c["rank"]) in (("12", "5"), ("12", "4"))]
    distances = [cell["distance"] for cell in measure(cells, 10_000)]
    assert len(distances) == 15
    assert np.abs(distances).max() < 4
