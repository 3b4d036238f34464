import numpy as np
import pytest

import tnlang as tn

SHAPE = (2, 3, 4, 5, 6)
WITH_RANK = ["tt", "ring", "cp", "tucker", "hierarchical", "grid", "complete"]


@pytest.mark.parametrize(
    ("name", "order", "equation"),
    [
        ("tt", 3, "ad,dbe,ec->abc"),
        ("ring", 3, "dae,ebf,fcd->abc"),
        ("cp", 3, "ar,br,cr->abc"),
        ("tucker", 3, "def,ad,be,cf->abc"),
        ("hierarchical", 3, "de,dfg,af,bg,ce->abc"),
        ("hierarchical", 5, "fg,fhi,gjk,hlm,al,bm,ci,dj,ek->abcde"),
        ("grid", 4, "aeg,beh,cfg,dfh->abcd"),
        ("complete", 3, "ade,bdf,cef->abc"),
    ],
)
def test_how_the_nodes_are_joined(name, order, equation):
    assert tn.to_einsum(getattr(tn.formats, name)(SHAPE[:order], rank=2)) == equation


@pytest.mark.parametrize("name", WITH_RANK)
@pytest.mark.parametrize("order", [1, 2, 5])
def test_a_format_has_the_shape_asked_for_and_keeps_its_source(name, order):
    net = getattr(tn.formats, name)(SHAPE[:order], rank=np.int64(2))
    assert net.shape == SHAPE[:order]
    assert "for n in" in net.source
    assert tn.parse(net.source) == net
    assert not any(size.pinned for size in net.sizes)


def test_each_edge_can_have_its_own_rank():
    assert tn.formats.tucker((5, 6), np.array([2, 3])).inputs["core"] == (2, 3)
    assert tn.formats.ring((5, 6), (2, 3)).inputs == {"G[1]": (2, 5, 3), "G[2]": (3, 6, 2)}
    assert tn.formats.complete((9,) * 4, range(1, 7)).inputs["G[3]"] == (9, 2, 4, 6)
    assert tn.formats.hierarchical((9,) * 4, range(1, 7)).inputs["B[3]"] == (2, 5, 6)


def test_the_other_formats():
    assert tn.formats.dense((2, 3)).inputs == {"T": (2, 3)}
    assert tn.formats.dense(()).shape == ()
    assert tn.formats.tt_matrix((2, 3), (4, 5), 6).inputs == {"G[1]": (2, 4, 6), "G[2]": (6, 3, 5)}
    assert tn.formats.grid((5,) * 6, 2, columns=2).inputs["G[3]"] == (5, 2, 2, 2)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("tt", ((2, 3, 4), [1, 2, 2, 1]), "a list of 2"),
        ("tt", ((2, 3), 0), "at least 1"),
        ("tt", ((2, 3), 2.5), "whole number"),
        ("tt", ((2, 3), None), "whole number"),
        ("cp", ((2, 3), [2, 2]), "whole number"),
        ("cp", ((2, 0), 2), "each size"),
        ("ring", (7, 2), "a shape is"),
        ("ring", ((), 2), "a shape is"),
        ("ring", (np.ones((2, 2)), 2), "shape"),
        ("tt_matrix", ((2, 2), (4,), 2), "same number of factors"),
    ],
)
def test_bad_arguments(name, arguments, message):
    with pytest.raises(tn.DataError, match=message):
        getattr(tn.formats, name)(*arguments)


def test_a_rank_may_be_an_array_with_no_axes_but_a_shape_no_set():
    assert tn.formats.tt(np.array([4, 5]), np.array(3)).inputs == {"G[1]": (4, 3), "G[2]": (3, 5)}
    with pytest.raises(tn.DataError, match="sequence"):
        tn.formats.tt({5, 4}, 3)
