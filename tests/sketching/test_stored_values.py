"""Saved projections are the same map for ever. If a test here fails, fix the code."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tnlang as tn
from tnlang.runtime.draws import draw

SPEC = Path(__file__).parents[1] / "fixtures" / "projection.tn"
X = np.arange(24.0).reshape(2, 3, 4)
HUGE = (2**70, "χ[1,2]", (10**6, 10**6))


def same(values):
    """Equal up to the last digits of the platform's logarithm and tangent."""
    return pytest.approx(values, rel=1e-11, abs=1e-11)


def test_the_stored_spec_keeps_its_values():
    expected = [-1.7756175996810057, 12.506019294528043, 6.737061407845175, -40.93627436181464]
    assert tn.compile(SPEC)(X=X) == same(expected)
    assert tn.RandomProjection(X.shape, 4, rank=2, seed=7)(X) == same(expected)


@pytest.mark.parametrize(
    ("kind", "normal_of_rank_2", "rademacher_of_default_rank"),
    [
        ("tt", [21.41589730574, -12.33660194964], [-66.18761213399, 0.0]),
        ("cp", [-39.56444428389, -10.15604676568], [-66.18761213399, 10.733126292]),
        ("ring", [-15.63521238622, -18.66808313712], [-147.6438959118, 30.26417023478]),
        ("stack", [-29.52717462718, -12.22836664602], [4.0, 16.0]),
        ("mpo", [4.887060503609, 42.26282462689], [-4.472135955, 36.671514831]),
        ("gaussian", [-44.20851444057, 43.73095912729], [-24.04163056034, -1.414213562373]),
    ],
)
def test_a_seed_fixes_each_kind_of_map(kind, normal_of_rank_2, rademacher_of_default_rank):
    normal = tn.RandomProjection(X.shape, 2, kind=kind, rank=2, seed=7)
    rademacher = tn.RandomProjection(X.shape, 2, kind=kind, cores="rademacher", seed=7)
    assert normal(X) == same(normal_of_rank_2)
    assert rademacher(X) == same(rademacher_of_default_rank)


def test_the_default_map_of_a_long_shape_is_fixed():
    ones = tn.Model(tn.formats.cp((3,) * 30, 1), {"U": np.ones((30, 3, 1))})
    assert tn.RandomProjection(ones.shape, 2)(ones) == same([-6154979.734283, 7274777.914591])


def test_normal_draws_are_fixed():
    first = [1.8062551304317531, 0.1323677042847222, 0.595396498872999]
    last = [-0.6161975391238348, -0.7485921638157746, -1.2051595155379684]
    assert draw("normal", 0, "P", (3,)) == same(first)
    assert draw("normal", *HUGE, 10**12 - 3, 10**12) == same(last)
    assert draw("normal", 1, "P", (300, 300)).sum() == same(-316.82932464526556)


def test_rademacher_draws_are_fixed():
    first = [[1, -1, 1, -1, -1, -1], [-1, 1, 1, 1, -1, 1]]
    across_two_words = [-1, -1, -1, 1, -1, 1, -1, -1, 1, 1, 1, 1]
    many = draw("rademacher", 1, "P", (1100, 1000)).astype("i1")
    assert draw("rademacher", 0, "P", (2, 6)).tolist() == first
    assert draw("rademacher", *HUGE, 10**12 - 70, 10**12 - 58).tolist() == across_two_words
    assert hashlib.sha256(many.tobytes()).hexdigest().startswith("bf5bd12c30765a28")


@pytest.mark.parametrize("law", ["normal", "rademacher"])
@pytest.mark.parametrize(("start", "stop"), [(0, 1), (1, 2), (63, 129), (5, 5), (32_767, 70_001)])
def test_a_block_is_a_part_of_the_whole(law, start, stop):
    whole = draw(law, 3, "P", (300, 300)).ravel()
    assert np.array_equal(draw(law, 3, "P", (300, 300), start, stop), whole[start:stop])


def test_two_processes_give_identical_bytes():
    script = (
        "import numpy as np, tnlang as tn;"
        "net = tn.formats.ring((3,) * 8, 3); x = tn.Model(net, tn.random_arrays(net));"
        "rp = tn.RandomProjection(x.shape, 20, rank=3, seed=5);"
        "print(rp(x).tobytes().hex(), rp.variance(x).hex())"
    )
    first, second = [
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": hashing}
        )
        for hashing in ("1", "2")
    ]
    assert first == second != b""
