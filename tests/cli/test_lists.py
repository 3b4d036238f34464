"""What the commands make of the entries and the sizes that a list does not give."""

from pathlib import Path

import numpy as np

import tnlang as tn


def write_list(name, array, kept=None):
    at = np.argwhere(np.ones(array.shape) if kept is None else kept)
    np.savetxt(name, np.column_stack([at + 1, array[tuple(at.T)]]))


def test_the_unlisted_targets_of_a_regression_are_not_guessed(tnlang):
    X, weight = np.random.default_rng(0).standard_normal((40, 3)), np.array([1.0, 2, 3])
    kept = np.arange(40) % 4 > 0
    np.save("X.npy", X)
    write_list("y.tns", X @ weight, kept)
    tn.formats.dense((3,)).save("w.tn")
    fit = "fit y.tns w.tn --features X.npy -o m.npz"
    assert "add --unlisted" in tnlang(fit, 1).stderr
    assert "every sample's Y" in tnlang(f"{fit} --unlisted missing", 1).stderr
    tnlang(f"{fit} --unlisted zero --ridge 0")
    plain = np.linalg.lstsq(X, X @ weight * kept)[0]
    np.testing.assert_allclose(tn.load_model("m.npz").to_dense(), plain, atol=1e-3)


def test_a_list_of_every_entry_needs_no_option(tnlang):
    x = np.outer([1.0, 2], [3, 4, 5])
    write_list("x.tns", x)
    tn.formats.cp(x.shape, 1).save("s.tn")
    tnlang("fit x.tns s.tn -o m.npz")
    np.testing.assert_allclose(tn.load_model("m.npz").to_dense(), x)
    Path("x.tns").write_text("1 1 3\n" * 6)
    assert "add --unlisted" in tnlang("fit x.tns s.tn", 1).stderr


def test_a_projection_says_which_shape_it_took(tnlang):
    Path("x.tns").write_text("2 3 1.5\n")
    assert "taken to be (2, 3)" in tnlang("project x.tns -k 2 -o s.npy").stderr
    Path("x.tns").write_text("2\n4 4\n2 3 1.5\n")
    assert not tnlang("project x.tns -k 2 -o s.npy").stderr
