"""Moves keep the graph valid, and exact ones keep the value."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.oracle import oracle
from tests.strategies import arrays_for, networks
from tnlang.ir import verify
from tnlang.ir.resizing import resizable_bonds, resizable_ranks
from tnlang.search import carry
from tnlang.search.candidate import Candidate, others, size_of
from tnlang.search.freedom import frozen_parts
from tnlang.search.metric import Metric
from tnlang.search.naming import restated
from tnlang.search.shrinking import decrements, truncation
from tnlang.search.tidying import balanced, merged_where_free, tidied
from tnlang.transforms import moves

few = settings(max_examples=settings().max_examples // 2)


@st.composite
def models(draw):
    net = replace(draw(networks(constants=draw(st.booleans()))), scale=())
    return Candidate(net, arrays_for(net, complex_valued=draw(st.booleans())))


def pick(data, options):
    assume(options := list(options))
    return data.draw(st.sampled_from(options))


def free_nodes(model):
    return frozen_parts(model.net).free_nodes(model.net)


def resize(data, model):
    name = pick(data, [*resizable_ranks(model.net), *resizable_bonds(model.net)])
    value = {**model.net.size_values, **model.net.extents}[name]
    return carry.set_rank(model, name, value + 2, np.random.default_rng(0))


def join(data, model):
    nodes = free_nodes(model)
    ends = pick(data, [*itertools.combinations(nodes, 2), *itertools.combinations(nodes, 3)])
    joined, bond = carry.add_bond(model, ends)
    return carry.remove_edge(joined, bond) if data.draw(st.booleans()) else joined


def split(data, model):
    node = pick(data, free_nodes(model))
    indices = data.draw(st.permutations(model.net.node_by_name[node].indices))
    first, second = sorted(data.draw(st.integers(0, len(indices))) for _ in range(2))
    shared, moved = indices[:first], indices[first:second]
    kept = others(model.net, node, indices[:second])
    rank = min(size_of(model.net, moved), size_of(model.net, kept))
    return carry.split_node(model, node, moved, rank, shared)


def merge(data, model):
    return carry.merge_nodes(
        model, *pick(data, itertools.permutations(moves.own_inputs(model.net), 2))
    )


def factor(data, model):
    leg = pick(data, itertools.chain(*model.net.output))
    return carry.factor_legs(model, {leg: (1, model.net.extents[leg])})


def tidy(_, model):
    frozen = frozen_parts(model.net)
    return merged_where_free(tidied(balanced(model, frozen), frozen), frozen)


def rotate(data, model):
    bonds = frozen_parts(model.net).free_bonds(model.net)
    bond = pick(data, bonds)
    return truncation(model, Metric(model), bond, model.net.extents[bond]).candidate


@pytest.mark.parametrize("move", [resize, join, split, merge, factor, tidy, rotate])
@few
@given(model=models(), data=st.data())
def test_an_exact_move_keeps_the_value(move, model, data):
    moved = move(data, model)
    assert tn.parse(str(verify(moved.net))) == moved.net
    assert {name: array.shape for name, array in moved.arrays.items()} == moved.net.inputs
    expected = oracle(model.net, model.arrays)
    np.testing.assert_allclose(oracle(moved.net, moved.arrays), expected, atol=1e-7)


@few
@given(model=models())
def test_restating_a_spec_as_itself_changes_nothing(model):
    stated = restated(model, model.net, frozen_parts(model.net), is_authored=True)
    assert stated.net == model.net
    np.testing.assert_equal(stated.arrays, model.arrays)


@few
@given(model=models())
def test_every_decrement_is_valid_and_smaller(model):
    for smaller, damage in decrements(model, frozen_parts(model.net), 0.01, with_splits=True):
        assert verify(smaller.net).num_parameters == smaller.parameters < model.parameters
        assert damage >= 0


@pytest.mark.parametrize("net", [tn.formats.tt((4, 5, 6), 3), tn.formats.cp((4, 5, 6), 3)])
def test_the_damage_of_a_truncation_is_its_true_error(net):
    model = Candidate(net, arrays_for(net, complex_valued=True))
    smaller, damage = truncation(model, Metric(model), frozen_parts(net).free_bonds(net)[0], 2)
    before, after = oracle(net, model.arrays), oracle(smaller.net, smaller.arrays)
    assert damage == pytest.approx((np.linalg.norm(after - before) / np.linalg.norm(before)) ** 2)
