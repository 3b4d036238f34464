from pathlib import Path

import numpy as np
import pytest

import tnlang as tn

SPEC = "# low rank\r\ndim m, n\r\nrank R = 1  # a guess\r\nleg i : m; leg j : n; edge r : R\r\n"
SPEC += "node U(i, r); node V(r, j)\r\n"
RNG = np.random.default_rng(0)
U, V = RNG.standard_normal((12, 2)), RNG.standard_normal((2, 10))
X = U @ V


@pytest.fixture(autouse=True)
def _data(_in_a_folder_of_specs):
    Path("s.tn").write_bytes(SPEC.encode())
    np.save("x.npy", X)


def saved():
    return tn.load_model("m.npz")


def interrupt(_):
    raise KeyboardInterrupt


def test_fit_prints_its_figures_and_saves_the_model(tnlang):
    result = tnlang("fit x.npy s.tn -o m.npz --seed 1 --restarts 1 --time-limit 60")
    figures = dict(line.split(": ") for line in result.stdout.splitlines())
    best = np.linalg.svd(X, compute_uv=False)[1] / np.linalg.norm(X)
    assert float(figures["error"]) == pytest.approx(best, rel=1e-2)
    assert figures["parameters"] == "22"
    assert result.stderr == ""
    assert saved().error == pytest.approx(float(figures["error"]), rel=1e-5)


def test_a_missed_tolerance_exits_3_after_saving(tnlang):
    assert tnlang("fit x.npy s.tn --tol 1e-6 -o m.npz", 3).stderr.startswith("warning: the error")
    assert saved().stop_reason == "tol_not_met"


def test_fit_completes_a_coordinate_list(tnlang):
    seen = np.argwhere(np.random.default_rng(1).random(X.shape) < 0.9)
    np.savetxt("x.tns", np.column_stack([seen + 1, X[tuple(seen.T)]]))
    tnlang("fit x.tns s.tn --unlisted missing --set R=2 -o m.npz")
    np.testing.assert_allclose(saved().to_dense(), X, atol=1e-2)


@pytest.mark.parametrize("command", ["fit", "search --budget 6"])
def test_unlisted_entries_are_not_guessed(tnlang, command):
    entries = "1 1 2\n2 2 2\n3 3 2\n"
    Path("x.tns").write_text(entries)
    Path("sparse.tns").write_text(f"sptensor\n2\n3 3\n3\n{entries}")
    assert "add --unlisted zero" in tnlang(f"{command} x.tns s.tn", 1).stderr
    for data in ("x.tns --unlisted zero", "sparse.tns"):
        tnlang(f"{command} {data} s.tn -o m.npz")
        assert saved().error == pytest.approx((2 / 3) ** 0.5, rel=1e-3)


def test_fit_with_a_fixed_input_then_from_that_model(tnlang):
    np.save("u.npy", U)
    tnlang("fit x.npy s.tn --set R=2 --fixed U=u.npy -o m.npz")
    np.testing.assert_allclose(saved().arrays["V"], V, atol=1e-5)
    for start in ("s.tn --set R=2 --init m.npz", "m.npz"):
        tnlang(f"fit x.npy {start} --tol 1e-4 -o m.npz")
        alike = np.corrcoef(saved().arrays["V"], V)[[0, 1], [2, 3]]
        np.testing.assert_allclose(alike, 1, rtol=1e-4)
    assert "with -o" in tnlang("search x.npy m.npz --tol 0.1 --write", 2).stderr


def test_fit_regresses(tnlang):
    features = np.random.default_rng(2).standard_normal((200, *X.shape))
    np.savez("samples.npz", X=features, Y=np.tensordot(features, X))
    tnlang("fit samples.npz:Y s.tn --features samples.npz:X --set R=2 -o m.npz")
    np.testing.assert_allclose(saved().to_dense(), X, atol=1e-2)


def test_fit_recompresses_a_model(tnlang):
    tn.Model(tn.load("s.tn", R=4), {"U": np.tile(U, 2), "V": np.tile(V, (2, 1))}).save("big.npz")
    tnlang("fit big.npz s.tn --set R=2 --tol 1e-5 -o m.npz")
    np.testing.assert_allclose(saved().to_dense(), 2 * X, atol=1e-3)


def test_search_prints_only_the_spec_on_standard_output(tnlang):
    result = tnlang("search x.npy --tol 1e-6 -o m.npz")
    assert tn.parse(result.stdout) == saved().network
    assert saved().network.num_parameters <= 44
    assert result.stderr.split()[:2] == ["parameters", "error"]
    (row,) = [line for line in result.stderr.splitlines() if line.endswith("<- result")]
    assert int(row.split()[0]) == saved().network.num_parameters
    assert f"parameters: {saved().network.num_parameters}" in result.stderr


def test_write_changes_only_the_rank(tnlang):
    result = tnlang("search x.npy s.tn --tol 1e-6 --method ranks --write")
    assert Path("s.tn").read_bytes() == result.stdout_bytes
    assert "rank R = 2  # a guess\r\nleg i : m; leg j" in result.stdout_bytes.decode()


def test_write_waits_for_the_goal(tnlang):
    result = tnlang("search x.npy s.tn --tol 1e-6 --budget 25 --write -o m.npz", 3)
    assert "s.tn is unchanged" in result.stderr
    assert Path("s.tn").read_bytes() == SPEC.encode()
    assert saved().network.num_parameters <= 25


def with_progress(monkeypatch, callback):
    search = tn.search
    monkeypatch.setattr(tn, "search", lambda *a, **k: search(*a, **k | {"progress": callback}))


def test_an_interrupted_search_saves_but_does_not_write(tnlang, monkeypatch):
    with_progress(monkeypatch, interrupt)
    tnlang("search x.npy s.tn --budget 50 --write -o m.npz", 130)
    assert saved().stop_reason == "interrupted"
    assert Path("s.tn").read_bytes() == SPEC.encode()


def test_write_spares_edits_made_during_the_search(tnlang, monkeypatch):
    with_progress(monkeypatch, lambda _: Path("s.tn").write_text("# new work"))
    assert "was edited" in tnlang("search x.npy s.tn --tol 1e-6 --write", 1).stderr
    assert Path("s.tn").read_text() == "# new work"


@pytest.mark.parametrize("command", ["fit", "search"])
@pytest.mark.parametrize(
    ("output", "message"),
    [("absent/m.npz", "cannot write"), ("folder.npz", "regular file"), ("x.npz", "also an input")],
)
def test_a_bad_output_is_refused_before_the_work(tnlang, monkeypatch, command, output, message):
    monkeypatch.setattr(tn, command, lambda *_, **__: pytest.fail("the work began"))
    Path("folder.npz").mkdir()
    np.savez("x.npz", x=X)
    assert message in tnlang(f"{command} x.npz:x s.tn --tol 0.1 -o {output}", 1).stderr


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("fit x.npy ring.tn", 1, "(12, 10)"),
        ("fit inf.npy s.tn", 1, "inf"),
        ("fit s.tn x.npy", 1, "x.npy"),
        ("search x.npy s.tn --budget 3", 1, "budget"),
        ("search x.npy --tol 0.1 --write", 2, "--write needs a SPEC"),
        ("search x.npy --tol -1", 2, "--tol"),
        ("project x.npy -k 5 -o p.npy --kind train", 1, "train"),
        ("project x.npy -k 5 -o p.npy --axes x", 2, "list of axes"),
    ],
)
def test_errors(tnlang, line, code, message):
    np.save("inf.npy", np.where(X > 1, np.inf, X))
    assert message in tnlang(line, code).stderr


def test_project_is_the_same_map_for_an_array_a_model_and_python(tnlang):
    tn.Model(tn.load("s.tn", R=2), {"U": U, "V": V}).save("m.npz")
    expected = tn.RandomProjection(X.shape, 6, kind="cp", rank=3, cores="rademacher", seed=4)(X)
    for data in ("x.npy", "m.npz"):
        tnlang(f"project {data} -k 6 --kind cp --rank 3 --cores rademacher --seed 4 -o p.npy")
        np.testing.assert_allclose(np.load("p.npy"), expected)
    tnlang("project x.npy -k 6 --axes 1 -o p.npy")
    assert np.load("p.npy").shape == (12, 6)


def test_write_waits_for_a_search_that_ran_out_of_time(tnlang):
    result = tnlang("search x.npy s.tn --budget 500 --write --time-limit 0")
    assert "ran out of time" in result.stderr
    assert Path("s.tn").read_bytes() == SPEC.encode()


def test_weights_and_a_ridge_reach_the_fit(tnlang):
    x, y, weights = np.vander(np.arange(6.0), 2), np.arange(6.0) ** 2, np.arange(6.0)
    for name, array in {"x": x, "y": y, "w": weights}.items():
        np.save(name, array)
    Path("s.tn").write_text("leg i : 2; node w(i)")
    tnlang("fit y.npy s.tn --features x.npy --weights w.npy --ridge 3 -o m.npz")
    best = np.linalg.solve(x.T * weights @ x + 3 * np.eye(2), x.T * weights @ y)
    np.testing.assert_allclose(tn.load_model("m.npz").to_dense(), best)


def test_smooth_axes_reach_the_fit(tnlang):
    wave = np.sin(np.arange(200) / 20)
    np.save("x", np.where(np.arange(200) % 5, np.nan, wave))
    Path("s.tn").write_text("leg i : 200; node w(i)")
    tnlang("fit x.npy s.tn --smooth 0 -o m.npz")
    np.testing.assert_allclose(tn.load_model("m.npz").to_dense()[:190], wave[:190], atol=0.05)
    assert "such as 0,1" in tnlang("fit x.npy s.tn --smooth rows", 2).stderr


def test_a_loss_and_nonnegative_inputs(tnlang):
    np.save("counts.npy", np.round(abs(X) * 5))
    tnlang("search counts.npy s.tn --loss poisson --budget 44 -o m.npz --write")
    assert "R = 2" in Path("s.tn").read_text()
    assert saved().sum() == pytest.approx(np.load("counts.npy").sum(), rel=1e-3)
    tnlang("fit x.npy s.tn --nonnegative-input U -o m.npz")
    assert saved().arrays["U"].min() >= 0 > saved().arrays["V"].min()
    tnlang("fit x.npy s.tn --nonnegative --loss huber -o m.npz")
    assert saved().arrays["V"].min() >= 0
    assert "needs labels of 0 or 1" in tnlang("fit x.npy s.tn --loss logistic", 1).stderr


def test_features_may_be_a_model(tnlang):
    samples = tn.product_features([RNG.standard_normal((400, size)) for size in X.shape])
    samples.save("features.npz")
    np.save("y.npy", np.tensordot(samples.to_dense(), X))
    tnlang("fit y.npy s.tn --features features.npz --set R=2 --tol 1e-5 -o m.npz")
    np.testing.assert_allclose(saved().to_dense(), X, atol=1e-2)
