"""Each method of finding an order, apart from the search that chooses among them."""

import math
import random
from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given
from scipy.sparse import csr_array

from benchmarks.networks import independent_sets, lattice, network, regular_graph
from tests.strategies import networks
from tnlang.planning.budget import Meter
from tnlang.planning.contraction import lower
from tnlang.planning.orders.annealing import anneal
from tnlang.planning.orders.dissection import _cut, dissect
from tnlang.planning.orders.elimination import eliminate
from tnlang.planning.orders.exhaustive import best_orders
from tnlang.planning.orders.greedy import greedy, sweep
from tnlang.planning.orders.random_greedy import random_greedy
from tnlang.planning.orders.trials import GaveUp, Trial
from tnlang.planning.tree import Tree

METHODS = [
    greedy,
    lambda tree: greedy(tree, by_shrinkage=True),
    lambda tree: sweep(tree, 0),
    lambda tree: eliminate(tree, random.Random(0)),
    lambda tree: dissect(tree, random.Random(0)),
    lambda tree: random_greedy(tree, random.Random(0), 10**30),
    lambda tree: anneal(tree, built(tree.contraction, greedy), 1e5, random.Random(0)),
]


def built(contraction, method, *options, most_work=math.inf, most_labels=100):
    tree = Trial(contraction, Meter(""), most_work, most_labels)
    method(tree, *options)
    return tree


def every_order(tensors, made):
    if len(tensors) == 1:
        yield ()
    for pair in combinations(tensors, 2):
        rest = [tensor for tensor in tensors if tensor not in pair]
        yield from ((pair, *order) for order in every_order([*rest, made], made + 1))


@given(networks(max_nodes=8, max_indices=9, constants=False))
def test_every_method_uses_each_tensor_once(net):
    contraction = lower(net).contraction
    for method in METHODS:
        tree = built(contraction, method)
        assert sorted(sum(tree.pairs, ())) == list(range(2 * len(contraction.operands) - 2))
        assert tree.labels[-1] == set(contraction.output)
        assert tree.sizes == [contraction.size(labels) for labels in tree.labels]


@given(networks(max_nodes=5, max_indices=8, max_size=9, constants=False))
def test_the_exhaustive_search_finds_the_cheapest_order(net):
    contraction = lower(net).contraction
    count = len(contraction.operands)
    assume(2 <= count <= 5)

    def cost(order):
        tree = Tree(contraction, order)
        return sum(tree.flops) + 16 * sum(tree.sizes[count:])

    cheapest = min(map(cost, every_order(range(count), count)))
    assert cost(next(best_orders(Tree(contraction), 16))) == cheapest


@pytest.mark.parametrize("method", METHODS)
def test_every_method_stops_when_out_of_work_or_too_wide(method):
    contraction = lower(network(lattice((12, 12), random.Random(0)))).contraction
    for limit in ({"most_work": 1e5}, {"most_labels": 8}):
        with pytest.raises(GaveUp):
            built(contraction, method, **limit)


def test_annealing_improves_a_greedy_order():
    rng = random.Random(1)
    contraction = lower(independent_sets(regular_graph(160, 3, rng))).contraction
    start = built(contraction, greedy)
    assert sum(built(contraction, anneal, start, 1e8, rng).flops) < sum(start.flops) / 20


def test_a_cut_goes_across_a_strip_where_it_is_lightest():
    strip = lattice((30, 4), random.Random(0))
    graph = np.zeros((120, 120))
    for (x, y), (u, v) in strip:
        graph[4 * x + y, 4 * u + v] = graph[4 * u + v, 4 * x + y] = 1
    weights = np.full(120, 8)
    weights[48:52] = 7
    assert _cut(csr_array(graph), weights, 0.25, random.Random(0)).tolist() == [48, 49, 50, 51]
