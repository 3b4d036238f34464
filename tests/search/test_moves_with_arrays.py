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
from tnlang.model.tensor import Tensor
from tnlang.model.unfolding import others, size_of
from tnlang.search.moves import carrying
from tnlang.search.moves.move import frozen_parts
from tnlang.search.moves.shrinking import cuts_of, loss_of, one_slice_less, splits, truncated
from tnlang.search.moves.tidying import balanced, merged_where_free, tidied
from tnlang.search.restating import restated, with_origins

few = settings(max_examples=settings().max_examples // 2)


@st.composite
def models(draw):
    net = replace(draw(networks(constants=draw(st.booleans()))), scale=())
    return Tensor(net, arrays_for(net, complex_valued=draw(st.booleans())))


def pick(data, options):
    assume(options := list(options))
    return data.draw(st.sampled_from(options))


def free_nodes(model):
    return frozen_parts(model.network).free_nodes(model.network)


def join(data, model):
    frozen, ends = frozen_parts(model.network), itertools.combinations(free_nodes(model), 2)
    joined, _ = carrying.joined(model, pick(data, ends), frozen)
    return tidied(joined, frozen) if data.draw(st.booleans()) else joined


def split(data, model):
    node = pick(data, free_nodes(model))
    indices = data.draw(st.permutations(model.network.node_by_name[node].indices))
    first, second = sorted(data.draw(st.integers(0, len(indices))) for _ in range(2))
    shared, moved = indices[:first], indices[first:second]
    kept = others(model.network, node, indices[:second])
    rank = min(size_of(model.network, moved), size_of(model.network, kept))
    return carrying.split_node(model, node, moved, rank, shared)


def merge(data, model):
    return carrying.merge_nodes(model, *pick(data, itertools.permutations(free_nodes(model), 2)))


def tidy(_, model):
    frozen = frozen_parts(model.network)
    return merged_where_free(tidied(balanced(model, frozen), frozen), frozen)


@pytest.mark.parametrize("move", [join, split, merge, tidy])
@few
@given(model=models(), data=st.data())
def test_an_exact_move_keeps_the_value(move, model, data):
    moved = move(data, model)
    assert tn.parse(str(verify(moved.network))) == moved.network
    assert {name: array.shape for name, array in moved.arrays.items()} == moved.network.inputs
    expected = oracle(model.network, model.arrays)
    np.testing.assert_allclose(oracle(moved.network, moved.arrays), expected, atol=1e-7)


@few
@given(model=models())
def test_restating_a_spec_as_itself_changes_nothing(model):
    frozen = frozen_parts(model.network)
    marked = with_origins(model.network, frozen)
    arrays = dict(zip(marked.inputs, model.arrays.values(), strict=True))
    stated = restated(Tensor(marked, arrays), model.network, frozen, is_authored=True)
    assert stated.network == model.network
    np.testing.assert_equal(stated.arrays, model.arrays)


@few
@given(model=models())
def test_every_decrement_is_valid_and_smaller(model):
    frozen = frozen_parts(model.network)
    moves = one_slice_less(model, cuts_of(model, frozen.free_bonds(model.network)))
    for move in moves + [split for node in free_nodes(model) for split in splits(model, node)]:
        smaller = move.apply(model)
        assert verify(smaller.network).num_parameters == model.parameters - move.parameters
        assert smaller.parameters < model.parameters
        assert move.price >= 0


@pytest.mark.parametrize("net", [tn.formats.tt((4, 5, 6), 4), tn.formats.cp((4, 5, 6), 4)])
@pytest.mark.parametrize("dropped", [1, 2])
def test_the_losses_of_a_truncation_are_its_true_error(net, dropped):
    model, bond = Tensor(net, arrays_for(net, complex_valued=True)), net.indices[-1].name
    cuts = cuts_of(model, [bond])
    smaller = truncated(cuts, {bond: 4 - dropped}, model)
    before, after = oracle(net, model.arrays), oracle(smaller.network, smaller.arrays)
    error = np.linalg.norm(after - before) / np.linalg.norm(before)
    assert sum(loss_of(cuts, bond, 3 - n) for n in range(dropped)) == pytest.approx(error**2)
