from dataclasses import replace

import pytest

from tnlang.errors import SpecError
from tnlang.ir import Fill, Index, Network, Node, Size, Tie, apply, verify
from tnlang.transforms.moves import (
    add_edge,
    add_hyperedge,
    factor_leg,
    merge_nodes,
    remove_edge,
    set_rank,
    split_node,
)


def node(name, indices, *content):
    return Node(name, tuple((index,) for index in indices), *content)


TRAIN = verify(
    Network(
        (Size("d", "dim", 12), Size("R", "rank", 2)),
        (*(Index(name, "leg", "d") for name in "ijk"), *(Index(n, "edge", "R") for n in "ab")),
        (node("A", "ia"), node("B", "ajb"), node("C", "bk")),
        (("i",), ("j",), ("k",)),
    )
)


def test_a_rank_resizes_every_edge_that_shares_it():
    assert set_rank(TRAIN, "R", 5).inputs == {"A": (12, 5), "B": (5, 12, 5), "C": (5, 12)}


def test_an_edge_leaves_a_shared_rank_and_keeps_its_own():
    once = set_rank(TRAIN, "a", 5)
    assert once.size_values == {"d": 12, "R": 2, "R2[1]": 5}
    assert set_rank(once, "b", 3).size_values == {"d": 12, "R": 3, "R2[1]": 5}


def test_resizing_an_edge_leaves_the_scale_alone():
    net = replace(set_rank(TRAIN, "a", 5), scale=(apply("/", 1, "R"),))
    assert set_rank(net, "b", 3).size_values["R"] == 2


def test_new_bonds_are_last_axes_with_declared_ranks():
    net = add_hyperedge(add_edge(TRAIN, "A", "C", 3), ["A", "B", "C"], 4)
    assert net.node_by_name["A"].indices == ("i", "a", "r[1]", "h[1]")
    assert net.size_values == {"d": 12, "R": 2, "R2[1]": 3, "H[1]": 4}
    assert remove_edge(remove_edge(net, "h[1]"), "r[1]") == TRAIN


def test_a_rank_goes_with_its_last_edge():
    assert "R" in remove_edge(TRAIN, "a").size_values
    assert remove_edge(remove_edge(TRAIN, "a"), "b").size_values == {"d": 12}


def test_split_makes_an_internal_node_and_merge_undoes_it():
    net = split_node(TRAIN, "B", ["a", "b"], 3)
    assert net.inputs == {"A": (12, 2), "B": (12, 3), "C": (2, 12), "G[1]": (2, 2, 3)}
    assert merge_nodes(net, "B", "G[1]").inputs == {"A": (12, 2), "B": (12, 2, 2), "C": (2, 12)}


def test_a_shared_edge_becomes_a_hyperedge():
    net = split_node(TRAIN, "B", ["b"], 1, shared=["a"])
    assert net.index_by_name["a"].kind == "hyperedge"
    assert net.ends["a"] == ["A", "B", "G[1]"]


def test_factoring_keeps_every_shape():
    net = factor_leg(factor_leg(TRAIN, "j", (3, 4)), "j[2]", (2, 2))
    assert net.output == (("i",), ("j[1]", "j[2,1]", "j[2,2]"), ("k",))
    assert (net.shape, net.inputs) == (TRAIN.shape, TRAIN.inputs)


@pytest.mark.parametrize(
    ("move", "arguments", "message"),
    [
        (set_rank, ("d", 3), "'d' is not a rank, an edge or a hyperedge"),
        (set_rank, ("R", 0), "at least 1"),
        (add_edge, ("A", "A"), "different nodes"),
        (add_edge, ("A", "c"), "did you mean 'C'"),
        (add_hyperedge, ([],), "different nodes"),
        (remove_edge, ("i",), "not an edge"),
        (split_node, ("A", ["j"], 2), "no index 'j'"),
        (split_node, ("A", ["a"], 2, ["a"]), "both moved and shared"),
        (merge_nodes, ("A", "A"), "itself"),
        (factor_leg, ("a", (1, 2)), "not a leg"),
        (factor_leg, ("i", (5, 2)), "not the product"),
        (factor_leg, ("i", (-3, -4)), "at least 1"),
    ],
)
def test_a_move_that_does_not_apply_names_the_cause(move, arguments, message):
    with pytest.raises(SpecError, match=message):
        move(TRAIN, *arguments)


@pytest.mark.parametrize("content", [Fill(1), Tie("A")])
def test_constant_and_tied_nodes_keep_their_shape(content):
    net = verify(replace(TRAIN, nodes=(*TRAIN.nodes[:2], node("C", "kb", content))))
    with pytest.raises(SpecError, match="constant, random or tied"):
        add_edge(net, "B", "C")
