import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tnlang as tn
from benchmarks.networks import EASY, lattice, on_vertices
from tests.strategies import networks
from tnlang.planning import budget
from tnlang.planning.contraction import lower
from tnlang.planning.orders import search
from tnlang.planning.planner import Request, fastest_plan
from tnlang.planning.slicing import chunk_size

PRINT_A_PLAN = """
import multiprocessing, random, tnlang as tn
state = random.getstate()
print(tn.compile(tn.parse('''
let L = 5
hyperedge s[1..L, 1..L] : 3
for x in 1..L { for y in 1..L { node F[x, y](s[x, y], s[x % L + 1, y], s[x, y % L + 1]) } }
'''), effort=300, seed=3))
assert state == random.getstate() and not multiprocessing.active_children()
"""


def test_plans_repeat_across_processes_and_leave_no_trace():
    command = [sys.executable, "-c", PRINT_A_PLAN]
    first, second = (subprocess.check_output(command, text=True) for _ in range(2))
    assert "matmul" in first
    assert first == second


def test_a_matrix_chain_gets_its_best_order():
    net = tn.from_einsum("ab,bc,cd,d->a", *[(100, 100)] * 3, (100,))
    assert tn.compile(net).flops == 3 * 100 * 100


def test_a_bipartite_model_is_eliminated_one_side_first():
    net = tn.parse("""
        hyperedge u[1..14], v[1..14] : 2
        for a in 1..14 { for b in 1..14 { node F[a, b](u[a], v[b]) = [[2, 1], [1, 2]] } }
    """)
    assert tn.compile(net, effort=200).peak_bytes < 8 * 2**18


def test_an_inner_product_of_trains_is_swept_without_copies():
    train = tn.formats.tt((3,) * 20, rank=10)
    plan = fastest_plan(Request(lower(tn.transforms.inner(train, train)).contraction, 20_000))
    assert all(step.matrices for step in plan.steps)
    assert plan.flops <= 20 * 2 * 3 * 10**3


@given(networks(max_nodes=7, max_indices=9, constants=False), st.booleans())
def test_live_buffers_never_overlap(net, with_reverse):
    contraction = lower(net).contraction
    plan = fastest_plan(Request(contraction, 1000, derivatives=(0,) if with_reverse else None))
    offsets, size = plan.buffers
    owner = np.full(size, -1)

    def place(tensor):
        return owner[offsets.get(tensor.slot, size) :][: contraction.size(tensor.layout)]

    for step in plan.steps + (2 * plan.reverse.steps if with_reverse else ()):
        place(step.result)[...] = step.result.slot
        assert all((place(operand) == operand.slot).all() for operand in step.operands)


@given(st.integers(1, 10**4), st.integers(1, 10**4))
def test_chunks_are_nearly_as_large_as_allowed(size, most):
    assert min(size, most) / 3 <= chunk_size(size, most) <= most


def test_sizes_past_the_range_of_floats_do_not_break_planning():
    net = tn.transforms.project(tn.formats.tt((3,) * 400, 2), 10, rank=2)
    assert tn.compile(net, effort=100).flops < 10**6
    with pytest.raises(tn.LimitError, match="flops"):
        tn.compile(tn.parse("edge a, b, c : 10^200; node A(a, b); node B(b, c); node C(c, a)"))


def test_a_hopeless_network_is_refused_and_searched_only_once():
    net = tn.parse("""
        for a in 1..40 { edge e[a, a+1..40] : 2 }
        for n in 1..40 { node T[n](e[1..n-1, n], e[n, n+1..40]) }
    """)
    searches = search._search.cache_info().misses
    with pytest.raises(tn.LimitError, match="flops"):
        tn.compile(net)
    assert search._search.cache_info().misses == searches + 1


@pytest.mark.parametrize("effort", [1, None])
@pytest.mark.parametrize(
    ("name", "flops_for_each"),
    [("chain", 17), ("one hyperedge", 2), ("two trains", 2048), ("two trees", 64 + 3 * 256)],
)
def test_easy_networks_deeper_than_the_stack_get_their_plain_orders(name, flops_for_each, effort):
    assert tn.compile(EASY[name](1100), effort=effort).flops <= 1100 * flops_for_each


def test_many_crowded_hyperedges_are_kept_apart():
    net = tn.parse("""
        hyperedge h[1..40] : 2
        for t in 1..30 { for n in 1..40 { node E[t, n](h[n]) } }
        for n in 2..40 { node J[n](h[n-1], h[n]) }
    """)
    assert tn.compile(net, effort=0).flops < 4000


def test_a_long_search_reports_progress(monkeypatch):
    monkeypatch.setattr(budget, "_BETWEEN_REPORTS", 1e7)
    reports = []
    net = on_vertices(lattice((10, 10), random.Random(0)), lambda _: 3)
    tn.compile(net, effort=100, progress=reports.append)
    assert reports
    assert all(report.done == 0 and "planning" in report.note for report in reports)


def test_a_given_order_that_is_too_wide_is_refused():
    nodes = 2100
    net = EASY["chain"](nodes - 2)
    every_other_first = [range(2, nodes, 2), range(nodes // 2 + 2)]
    with pytest.raises(tn.LimitError, match="too wide"):
        tn.compile(net, order=every_other_first)


@pytest.mark.parametrize("effort", [0, None])
def test_a_diagonal_is_taken_and_permuted_in_one_copy(effort):
    net = tn.from_einsum("baca,cb->a", (12, 9, 13, 9), (13, 12))
    program, arrays = tn.compile(net, effort=effort), tn.random_arrays(net)
    diagonal = next(step for step in program._plan.steps if step.operands[0].slot == 0)
    assert diagonal.result in program._plan.steps[-1].operands
    assert np.allclose(program(arrays), np.einsum("baca,cb->a", *arrays.values()))
