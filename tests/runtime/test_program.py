import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tnlang as tn
from tests.oracle import oracle

MATMUL = tn.parse("dim m, n, p; leg i : m; leg k : p; edge j : n; node A(i, j); node B(j, k)")
TRAIN = tn.formats.tt((4, 5, 6, 3), rank=3)


def test_open_dims_come_from_each_call():
    program = tn.compile(MATMUL)
    assert (program.flops, program.peak_bytes) == (None, None)
    for m in (2, 5, 2):
        assert np.array_equal(program(A=np.ones((m, 3)), B=np.ones((3, 4))), np.full((m, 4), 3))
    assert program.bind(A=np.ones((2, 3))).network.shape == (2, None)


def test_costs_are_known_before_running():
    program = tn.compile(tn.from_einsum("ij,jk->ik", (200, 300), (300, 400)))
    assert (program.flops, program.peak_bytes) == (200 * 300 * 400, 8 * 200 * 400)
    assert "24,000,000" in str(program)


def test_a_family_takes_a_list():
    arrays = tn.random_arrays(TRAIN)
    program = tn.compile(TRAIN)
    assert np.array_equal(program(G=list(arrays.values())), program(arrays))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"A": np.ones((2, 3))}, "no array is given for 'B'"),
        ({"A": np.ones((2, 3)), "b": np.ones((3, 2))}, "no input 'b'; did you mean 'B'"),
        ({"A": np.ones((2, 3)), "B": np.ones((4, 2))}, "'j'.*3 for node 'A' but 4 for node 'B'"),
        ({"A": np.ones((2, 3)), "B": np.ones(3)}, r"node 'B' has axes \(j, k\)"),
        ({"A": np.ones((0, 3)), "B": np.ones((3, 2))}, "empty"),
        ({"A": "text", "B": np.ones((3, 2))}, "must hold numbers"),
        ({"A": [[1], [1, 2]], "B": np.ones((3, 2))}, "ragged"),
        ({"A": np.ma.masked_equal(np.eye(2, 3), 0), "B": np.ones((3, 2))}, "masked"),
        ([np.ones((2, 3)), np.ones((3, 2))], "as a mapping or as keywords"),
    ],
)
def test_bad_inputs_are_named_even_after_a_good_call(arrays, message):
    program = tn.compile(MATMUL)
    for _ in range(3):
        program(A=np.ones((2, 3)), B=np.ones((3, 2)))
    with pytest.raises(tn.DataError, match=message):
        program(arrays)


@pytest.mark.parametrize(
    "options",
    [
        {"memory_limit": 0},
        {"memory_limit": "1GB"},
        {"effort": -1},
        {"executor": 4},
        {"order": "greedy"},
        {"order": [(0, 1)]},
        {"order": [(0, 7)]},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(tn.DataError, match=next(iter(options))):
        tn.compile(TRAIN, **options)


@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [
        (("f4", "f4"), "f4"),
        (("f4", "c8"), "c8"),
        (("f8", "c8"), "c16"),
        (("f4", "i1"), "f8"),
        ((">f8", "?"), "f8"),
    ],
)
def test_dtypes(dtypes, expected):
    net = tn.parse("edge i : 2; node a(i); node b(i); node c() = 0.5")
    value = tn.compile(net)(a=np.ones(2, dtypes[0]), b=np.ones(2, dtypes[1]))
    assert (value.dtype, value.shape, value) == (expected, (), 1)


def test_inputs_in_any_memory_order_are_read_and_left_alone():
    arrays = tn.random_arrays(TRAIN)
    program, expected = tn.compile(TRAIN), oracle(TRAIN, arrays)
    for rearranged in (np.asfortranarray, lambda a: a[::-1].copy()[::-1], np.copy):
        given = {name: rearranged(array) for name, array in arrays.items()}
        for array in given.values():
            array.flags.writeable = False
        np.testing.assert_allclose(program(given), expected, atol=1e-12)


def test_binding_copies_and_saves_work():
    program = tn.compile(tn.from_einsum("ab,bc,cd->ad", *[(20, 20)] * 3))
    first = np.eye(20)
    bound = program.bind({"T[1]": first, "T[2]": 2 * first})
    first[...] = 0
    assert bound.flops == program.flops // 2
    assert np.array_equal(bound({"T[3]": np.eye(20)}), 2 * np.eye(20))


def test_threads_do_not_share_buffers():
    net = tn.formats.ring((12, 12, 12, 12), rank=5)
    program = tn.compile(net, effort=10)
    inputs = [tn.random_arrays(net, seed) for seed in range(8)]
    expected = [program(arrays) for arrays in inputs]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(program, inputs * 20))
    assert all(map(np.array_equal, found, expected * 20))


def test_a_pullback_outlives_later_calls():
    program, cotangent = tn.compile(TRAIN), np.ones(TRAIN.shape)
    _, pullback = program.vjp(tn.random_arrays(TRAIN, 0))
    first = pullback(cotangent)
    program.vjp(tn.random_arrays(TRAIN, 1))[1](cotangent)
    again = pullback(cotangent)
    assert all(np.array_equal(first[name], again[name]) for name in first)
    with pytest.raises(tn.DataError, match="cotangent has shape"):
        pullback(1.0)


def test_a_used_program_pickles():
    arrays = tn.random_arrays(TRAIN)
    first = arrays.pop("G[1]")
    with ThreadPoolExecutor(1) as pool:
        program = tn.compile(TRAIN, executor=pool).bind({"G[1]": first})
        value = program(arrays)
        assert np.array_equal(pickle.loads(pickle.dumps(program))(arrays), value)


def test_a_spec_never_becomes_code():
    net = tn.parse("leg exec : 2; node empty(exec); node v(exec); node dtype(); node self()")
    assert tn.compile(net)(empty=[1, 2], v=[3, 4], dtype=2, self=1).tolist() == [6, 16]


def test_einsum_keeps_bounded_memory(monkeypatch):
    monkeypatch.setattr("tnlang.runtime.einsum_cache.MOST_KEPT_BYTES", 2**20)
    tracemalloc.start()
    for size in range(200, 230):
        tn.einsum("ab,bc,ca->", *[np.eye(size)] * 3)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 4 * 2**20


def test_one_array_with_two_values_for_a_dim_is_named_once():
    f = tn.compile(tn.parse("dim n; leg i, j : n; node A(i, j)"))
    with pytest.raises(tn.DataError, match="'n' cannot be both 3 and 2 in node 'A'"):
        f(A=np.ones((3, 2)))
