import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest

import tnlang as tn
from tnlang.memory import room_in_cgroups
from tnlang.runtime import Memo, kernel, slicing

# Six tensors, all joined to each other: any order makes an intermediate far larger than they are.
KNOT = tn.parse("""
rank D = 5
leg out : 7
for a in 1..6 { edge e[a, a+1..6] : D }
for n in 1..6 { node T[n](out if n == 1, e[1..n-1, n], e[n, n+1..6]) }
""")
LIMIT = 400_000


@pytest.fixture(scope="module")
def knot():
    arrays = tn.random_arrays(KNOT)
    return arrays, tn.compile(KNOT, effort=1)(arrays)


@pytest.fixture
def short_tasks(monkeypatch):
    monkeypatch.setattr(slicing, "_SHORTEST_TASK", 1e6)


def peak_of(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_sliced_run_stays_under_its_limit(knot):
    arrays, expected = knot
    program = tn.compile(KNOT, memory_limit=2 * LIMIT, effort=1)
    assert tn.compile(KNOT, effort=1).peak_bytes > 4 * LIMIT > 2 * program.peak_bytes
    assert "slices:" in str(program)
    value, peak = peak_of(lambda: program(arrays))
    np.testing.assert_allclose(value, expected, rtol=1e-9)
    assert peak < 2 * LIMIT + 2**17  # the generated code itself takes a little


def test_the_limit_holds_for_each_calls_dtype(knot):
    arrays, expected = knot
    program = tn.compile(KNOT, memory_limit=2 * LIMIT, effort=1)
    arrays = {name: array.astype(complex) for name, array in arrays.items()}
    value, peak = peak_of(lambda: program(arrays))
    np.testing.assert_allclose(value, expected, rtol=1e-9)
    assert peak < 2 * LIMIT + 2**17


def test_sliced_gradients_and_exponents_match(knot):
    arrays, expected = knot
    program = tn.compile(KNOT, memory_limit=2 * LIMIT, effort=1)
    wanted = tn.compile(KNOT, effort=1).vjp(arrays)[1](np.arange(7.0))
    for name, gradient in program.vjp(arrays)[1](np.arange(7.0)).items():
        np.testing.assert_allclose(gradient, wanted[name], atol=1e-9 * np.abs(gradient).max())
    mantissa, exponent = program.scaled({name: 1e100 * array for name, array in arrays.items()})
    np.testing.assert_allclose(mantissa * 10.0 ** (exponent - 600), expected, rtol=1e-9)


def test_random_nodes_too_large_to_hold_are_drawn_in_blocks():
    net = tn.parse("""
        leg k : 301; edge a : 40; edge b : 30
        node P(k, a, b) ~ normal(2); node Q(a, k) ~ rademacher; node x(b)
    """)
    expected = tn.compile(net)(x=np.ones(30))
    program = tn.compile(net, memory_limit=LIMIT)
    value, peak = peak_of(lambda: program(x=np.ones(30)))
    np.testing.assert_allclose(value, expected, atol=1e-9)
    assert peak < 8 * 301 * 40 * 30 / 2


def test_absurdly_many_slices_are_refused():
    with pytest.raises(tn.LimitError, match=r"needs .*B .*slices.* 1 MB"):
        tn.compile(tn.parse(KNOT.source, D=200), memory_limit=10**6)


def test_progress_counts_slices(knot, short_tasks):
    reports = []
    program = tn.compile(KNOT, memory_limit=LIMIT, effort=1, progress=reports.append)
    program(knot[0])
    assert len(reports) > 1
    assert reports[-1].done == reports[-1].total == program.slices


@pytest.mark.parametrize(
    "pool",
    [
        lambda: ThreadPoolExecutor(1),
        lambda: ThreadPoolExecutor(3),
        lambda: ProcessPoolExecutor(1, get_context("spawn")),
    ],
)
def test_executors_give_the_very_same_value(knot, short_tasks, pool):
    arrays, _ = knot
    huge = {name: 1e100 * array for name, array in arrays.items()}
    alone = tn.compile(KNOT, memory_limit=4 * LIMIT, effort=1)
    with pool() as executor:
        shared = tn.compile(KNOT, memory_limit=4 * LIMIT, effort=1, executor=executor)
        assert np.array_equal(shared(arrays), alone(arrays))
        assert np.array_equal(shared.scaled(huge)[0], alone.scaled(huge)[0])
        ours, theirs = (f.vjp(arrays)[1](np.ones(7))["T[2]"] for f in (shared, alone))
        assert np.array_equal(ours, theirs)


def test_a_dask_cluster_gives_the_same_results_and_survives_a_killed_worker(knot, short_tasks):
    import psutil
    from distributed import Client, LocalCluster

    arrays, _ = knot
    ring = tn.formats.ring((4, 4, 4), 2)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        victims = [worker.pid for worker in cluster.workers.values()][:1]

        def kill_a_worker(_):
            while victims:
                psutil.Process(victims.pop()).kill()

        options = {"memory_limit": LIMIT, "effort": 1}
        value = tn.compile(KNOT, executor=client, progress=kill_a_worker, **options)(arrays)
        data = tn.compile(ring)(tn.random_arrays(ring)) + 0.1
        for job in (partial(tn.fit, data, ring, restarts=2), partial(tn.search, data, budget=40)):
            assert np.array_equal(job(executor=client).to_dense(), job().to_dense())
    assert not victims
    assert np.array_equal(value, tn.compile(KNOT, **options)(arrays))


@pytest.mark.parametrize(
    "make",
    [
        lambda shape: np.ones(shape, np.uint8),
        lambda shape: np.ones(shape, order="F"),
        lambda shape: np.broadcast_to(1.0, shape),
        lambda shape: np.full(shape, 1e200),
    ],
)
def test_copies_of_large_inputs_count_against_the_limit(make):
    array = make((100, 100, 100))
    weights = np.full((100, 100), float(array[0, 0, 0]))
    net = tn.from_einsum("ijk,jk,->i", array.shape, weights.shape, ())
    program = tn.compile(net, memory_limit=2 * 10**6, order=[(0, 1), (0, 1)])
    value, peak = peak_of(lambda: program(T=[array, weights, 1 / weights[0, 0]]))
    np.testing.assert_allclose(value, 10**4 * weights[0, 0])
    assert peak < 2 * 10**6 + 2**17


def test_open_dims_keep_only_the_latest_random_arrays():
    program = tn.compile(
        tn.parse("dim d; leg k : 100; edge j : d; node P(k, j) ~ normal; node x(j)")
    )

    def call_at_many_sizes():
        for size in range(1000, 1040):
            program(x=np.ones(size))

    assert peak_of(call_at_many_sizes)[1] < 20 * 8 * 100 * 1040


def test_gradients_count_against_the_limit():
    net = tn.from_einsum("ia,ja,ij->", (500, 200), (500, 200), (500, 500))
    arrays, limit = tn.random_arrays(net), 4 * 10**6  # the gradients take 3.6 MB
    with pytest.raises(tn.LimitError, match="gradients take"):
        tn.compile(net, memory_limit=limit // 2, effort=1).vjp(arrays)
    program = tn.compile(KNOT, memory_limit=3 * LIMIT, effort=1)
    arrays = tn.random_arrays(KNOT)
    _, peak = peak_of(lambda: program.vjp(arrays)[1](np.ones(7)))
    assert peak < 3 * LIMIT + 2**17


def test_a_wider_call_is_refused_only_past_a_mebibyte():
    for side, is_refused in ((20, False), (300, True)):
        net = tn.formats.cp((side, side), 2)
        program, arrays = tn.compile(net, memory_limit=10 * side**2), tn.random_arrays(net)
        first, second = (1j * array for array in arrays.values())
        with pytest.raises(tn.LimitError, match="result alone") if is_refused else nullcontext():
            np.testing.assert_allclose(program(U=[first, second]), first @ second.T)


def test_a_kernel_too_large_for_memory_is_sliced_or_refused(knot, monkeypatch):
    for module in ("kernels", "sized"):
        monkeypatch.setattr(f"tnlang.runtime.{module}.SURELY_AVAILABLE", 0)
        monkeypatch.setattr(f"tnlang.runtime.{module}.default_limit", lambda: LIMIT)
    compiled = kernel(KNOT, calls=1)
    value, peak = peak_of(lambda: compiled(knot[0], Memo()))
    np.testing.assert_allclose(value, knot[1], rtol=1e-9)
    assert peak < LIMIT + 2**18
    outer = tn.formats.cp((1000,) * 4, 1)
    with pytest.raises(tn.LimitError, match="result alone"):
        kernel(outer)(tn.random_arrays(outer))


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/slurm/job/step", "", ("memory.max", "memory.current", "file")),
        (
            "4:memory:/slurm/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
        ),
    ],
)
def test_the_limits_of_enclosing_cgroups(tmp_path, line, folder, names):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"5:cpu:/other\n{line}\n")
    job = tmp_path / "sys/fs/cgroup" / folder / "slurm/job"
    (job / "step").mkdir(parents=True)
    (job / "step" / names[0]).write_text("max\n")
    for name, text in zip([*names[:2], "memory.stat"], [1000, 700, f"{names[2]} 200"], strict=True):
        (job / name).write_text(f"{text}\n")
    assert room_in_cgroups(tmp_path) == [500]
