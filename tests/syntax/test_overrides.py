import numpy as np
import pytest

import tnlang as tn

TRAIN = """\
let N = 3, ϕ = 1  # cores
dim d
rank R[1..N-1] = [2, 3]
leg i[1..N] : d
for n in 1..N-1 { let inner[n] = 1; edge r[n] : R[n] }
for n in 1..N { node G[n](r[n-1] if n > 1, i[n], r[n] if n < N) }
"""
PIECES = (
    "rank R[1..2] = 2\nrank R[4] = 3\nleg a : R[1]; leg b : R[2]; leg c : R[4]\nnode A(a, b, c)"
)


@pytest.mark.parametrize(
    ("overrides", "old", "new"),
    [
        ({"R": 5}, "[2, 3]", "5"),
        ({"R": (4, np.int64(5))}, "[2, 3]", "[4, 5]"),
        ({"R": np.array([4, 5])}, "[2, 3]", "[4, 5]"),
        ({"R": " [N, 2 * N] # a comment"}, "[2, 3]", "[N, 2 * N]"),
        ({"R[2]": 9}, "[2, 3]", "[2, 9]"),
        ({"R[2]": 9, "R": 1}, "[2, 3]", "[1, 9]"),
        ({"d": 7}, "dim d", "dim d = 7"),
        ({"φ": np.float32(-0.5)}, "ϕ = 1", "ϕ = -0.5"),
        ({"ϕ": [[1 - 2j]]}, "ϕ = 1", "ϕ = [[1.0 - 2.0j]]"),
    ],
)
def test_overrides_are_written_into_the_source(overrides, old, new):
    net = tn.parse(TRAIN, **overrides)
    assert net.source == TRAIN.replace(old, new)
    assert net == tn.parse(net.source)


def test_an_override_can_change_the_size_of_a_family():
    shapes = tn.parse(TRAIN, N=4, d=2, R=[3, 4, 5]).inputs.values()
    assert list(shapes) == [(2, 3), (3, 2, 4), (4, 2, 5), (5, 2)]


def test_a_family_declared_in_pieces_is_set_as_one():
    assert tn.parse(PIECES, R=7).shape == (7, 7, 7)
    assert tn.parse(PIECES, R=[5, 6, 7]).shape == (5, 6, 7)
    with pytest.raises(tn.SpecError, match="3 members, but the list has 2"):
        tn.parse(PIECES, R=[5, 6])


def test_a_family_that_is_partly_inside_a_loop_is_not_partly_set():
    text = "rank R[0] = 1; for n in 1..2 { rank R[n] = 2 } leg i : R[0]; node A(i)"
    assert tn.parse(text, **{"R[0]": 3}).shape == (3,)
    with pytest.raises(tn.SpecError, match="not a top-level"):
        tn.parse(text, R=3)


def test_any_name_can_be_overridden():
    assert tn.parse("let text = 1, path = 1; node c() = text + path", text=2, path=3) == tn.parse(
        "node c() = 5"
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"D": 2}, "did you mean 'd'"),
        ({"unheard": 2}, "it has"),
        ({"inner": 2}, "not a top-level"),
        ({"G": 2}, "not a top-level"),
        ({"R[3]": 2}, "no such member"),
        ({"R": [1, 2, 3]}, "2 members"),
        ({"R": 0}, "at least 1"),
        ({"R": 2.5}, "whole number"),
        ({"R": None}, "finite number"),
        ({"R": float("nan")}, "finite number"),
        ({"R": 2**5000}, "4,096 bits"),
        ({"R": "2; node extra()"}, "one value"),
        ({"R": "2, S = 3"}, "one value"),
        ({"R": "2,3"}, "a list in brackets"),
        ({"R": ""}, "cannot set 'R'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_override_is_explained(overrides, message):
    with pytest.raises(tn.SpecError, match=message):
        tn.parse(TRAIN, **overrides)
