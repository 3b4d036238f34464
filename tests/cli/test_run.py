from pathlib import Path

import click
import numpy as np
import pytest
import scipy.io

import tnlang as tn
from tests.oracle import oracle
from tnlang.cli.options import parse_size

A, B = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)


def spec(text):
    Path("s.tn").write_text(text, encoding="utf-8")


def test_inputs_by_name_and_from_an_archive(tnlang):
    np.save("b.npy", B.astype(">i2", order="F"))
    np.savez("both.npz", A=A, B=0 * B, notes=np.array(["text"]))
    result = tnlang("run matmul.tn B=b.npy --arrays both.npz -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), A @ B)
    assert result.stdout == ""
    assert result.stderr == "warning: both.npz: the spec has no input for 'notes'\n"
    assert tnlang("run matmul.tn A=both.npz:A B=b.npy").stdout == f"{A @ B}\n"


def test_matlab_vectors_and_coordinate_lists(tnlang):
    spec("dim n; edge i : n; edge j : 3; node u(i); node M(i, j); node v(j); node c()")
    scipy.io.savemat("w.mat", {"u": [[1], [2]], "v": [[1, 10, 100]], "c": 0.5})
    Path("m.tns").write_text("1 1 4\n2 2 3\n")
    assert tnlang("run s.tn --arrays w.mat M=m.tns").stdout == "32.0\n"


def test_a_family_from_one_file(tnlang):
    cores = np.random.default_rng(0).random((3, 3, 7, 3))
    np.save("cores.npy", cores)
    np.save("twice.npy", 2 * cores[1])
    tnlang("run ring.tn --set N=3 'G[2]=twice.npy' G=cores.npy -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), 2 * np.einsum("aib,bjc,cka->ijk", *cores))
    assert "5 members" in tnlang("run ring.tn G=cores.npy", 1).stderr


def test_random_fills_the_rest_by_seed(tnlang):
    spec("dim n; leg i : n; leg k : 4; edge j : 3; node A(i, j); node B(j, k)")
    np.save("a.npy", A)
    tnlang("run s.tn A=a.npy --random --seed 3 -o out.npy")
    drawn = tn.random_arrays(tn.load("s.tn", n=2), seed=3)
    np.testing.assert_allclose(np.load("out.npy"), A @ drawn["B"])


@pytest.mark.parametrize(
    "flags", ["", "--memory-limit 30kB", "--effort 100", "--order '[(0,1),(0,1),(0,1)]'"]
)
def test_plan_options_keep_the_value(tnlang, flags):
    tnlang(f"run train.tn --random --set R=[2,3,2] -o out.npy {flags}")
    net = tn.load("train.tn", R=[2, 3, 2])
    np.testing.assert_allclose(np.load("out.npy"), oracle(net, tn.random_arrays(net)), atol=1e-12)


def test_a_saved_model_is_expanded(tnlang):
    tn.Model("matmul.tn", {"A": A, "B": B}).save("m.npz")
    tnlang("run m.npz -o one.npy")
    tnlang("run matmul.tn --arrays m.npz -o two.npy")
    assert np.load("one.npy").tolist() == np.load("two.npy").tolist() == (A @ B).tolist()


@pytest.mark.parametrize(("value", "printed"), [("0.1", "0.1"), ("1 - 2j", "1-2j")])
def test_a_scalar_is_a_bare_number(tnlang, value, printed):
    spec(f"node c() = {value}")
    assert tnlang("run s.tn").stdout == f"{printed}\n"


def test_log10_goes_past_the_range_of_floats(tnlang):
    spec("let x = 1e200; for n in 1..3 { node c[n]() = x }")
    assert "--log10" in tnlang("run s.tn", 1).stderr
    assert float(tnlang("run s.tn --log10").stdout) == pytest.approx(600)
    assert tnlang("run s.tn --log10 --set x=0").stdout == "-inf\n"
    negative = tnlang("run s.tn --log10 --set x=-1e-200")
    assert float(negative.stdout) == pytest.approx(-600)
    assert "negative" in negative.stderr


def test_a_large_result_is_abridged_with_advice(tnlang):
    result = tnlang("run train.tn --random")
    assert "..." in result.stdout
    assert "-o OUT.npy" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("matmul.tn", 1, "no array for 'A', 'B'"),
        ("matmul.tn a=a.npy", 1, "did you mean 'A'"),
        ("matmul.tn --random A=a.npy", 1, "transpose"),
        ("matmul.tn --random A=absent.npy", 1, "absent.npy: No such file"),
        ("absent.tn", 1, "absent.tn: No such file"),
        ("matmul.tn --random --set q=1", 1, "cannot set 'q'"),
        ("matmul.tn --random --memory-limit 10", 1, "memory limit"),
        ("matmul.tn --random --order 3", 1, "order"),
        ("matmul.tn --random -o absent/out.npy", 1, "cannot write"),
        ("matmul.tn --random A=twice.tns", 1, "twice.tns: position (1, 1)"),
        ("matmul.tn --random -o a.npy/out.npy", 1, "a.npy/out.npy"),
        ("matmul.tn --random A=a.npy -o ./a.npy", 1, "also an input"),
        ("ring.tn --random --set N=40", 1, "the result alone needs"),
        ("matmul.tn a.npy", 2, "needs a name"),
        ("matmul.tn A=a.npy A=a.npy", 2, "given twice"),
        ("matmul.tn --memory-limit lots", 2, "such as 500MB"),
        ("matmul.tn --order '[(0'", 2, "list of pairs"),
        ("matmul.tn -o out.mat", 2, "must end in .npy"),
    ],
)
def test_errors(tnlang, arguments, code, message):
    np.save("a.npy", A.T)
    Path("twice.tns").write_text("1 1 5\n1 1 6\n")
    result = tnlang(f"run {arguments}", code)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("text", ["", "GB", "-1GB", "1PB", "1iB", "1e400", "1,5GB"])
def test_bad_sizes(text):
    with pytest.raises(click.BadParameter, match="not a size"):
        parse_size(text)


def test_the_names_in_a_file_stay_text_in_a_message(tnlang):
    np.savez("my data.npz", **{"G[1]": 1, "\x1b]0;title\x07": 2})
    message = tnlang("run matmul.tn 'A=my data.npz'", 1).stderr.strip()
    assert message.isprintable()
    assert message.endswith("as in 'my data.npz:G[1]'")
