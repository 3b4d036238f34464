"""No output replaces an input, unless it is the same model improved."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tnlang as tn

SPEC = "let c = 1; dim n; leg i : n; node v(i); scale c"


@pytest.fixture(autouse=True)
def _inputs(_in_a_folder_of_specs):
    for name in ("v.tn", "spec.svg", "spec.npy"):
        Path(name).write_text(SPEC)
    np.save("x.npy", np.arange(3.0))
    np.savez("mine.npz", v=np.ones(3), other=np.arange(5))
    tn.Model(tn.parse(SPEC), {"v": np.ones(3)}).save("m.npz")
    shutil.copy("m.npz", "copy.npz")
    tn.Model(tn.parse("leg i : 3; node v(i); node w(i)"), dict.fromkeys("vw", [1] * 3)).save(
        "vw.npz"
    )
    Path("m.uai").write_text("MARKOV 1 2 1 1 0 2 1 1")
    Path("seen.tn").write_text("1 0 1")
    Path("link.npy").hardlink_to("x.npy")


@pytest.mark.parametrize(
    "line",
    [
        "fit x.npy v.tn --init mine.npz -o mine.npz",
        "fit x.npy v.tn --init vw.npz -o vw.npz",
        "fit x.npy v.tn --fixed v=mine.npz:v -o mine.npz",
        "fit x.npy v.tn --features mine.npz:v -o mine.npz",
        "fit x.npy m.npz --init copy.npz -o m.npz",
        "fit x.npy m.npz --set c=2 -o m.npz",
        "fit m.npz m.npz -o m.npz",
        "search x.npy m.npz --tol 0.1 -o m.npz",
        "run v.tn v=x.npy -o link.npy",
        "project x.npy -k 2 --kind spec.npy -o spec.npy",
        "convert m.uai --evidence seen.tn -o seen.tn",
        "draw spec.svg -o ./spec.svg",
    ],
)
def test_an_input_is_kept(tnlang, line):
    output = Path(line.split()[-1])
    before = output.read_bytes()
    assert "also an input" in tnlang(line, 1).stderr
    assert output.read_bytes() == before


@pytest.mark.parametrize("start", ["m.npz", "v.tn --init m.npz", "copy.npz --init m.npz"])
def test_a_fit_may_replace_the_model_that_it_goes_on_from(tnlang, start):
    tnlang(f"fit x.npy {start} -o m.npz")
    np.testing.assert_allclose(tn.load_model("m.npz").to_dense(), [0, 1, 2], atol=1e-6)
