from pathlib import Path

import numpy as np
import pytest

import tnlang as tn
from tnlang.cli import main

BAD = "leg i : 2\nnode A(i, j)\n"
UNTIDY = "leg i:2   # kept\nnode   A( i )"


def test_check_reports_every_file(tnlang):
    Path("bad.tn").write_text(BAD)
    assert tnlang("check ring.tn cp.tn").stdout == ""
    errors = tnlang("check bad.tn absent.tn ring.tn", 1).stderr
    assert "bad.tn:2:11: " in errors
    assert "absent.tn: No such file" in errors
    assert "ring.tn: ok" in errors
    assert "at least 1" in tnlang("check ring.tn --set R=0", 1).stderr


def test_fmt_and_its_check(tnlang):
    Path("s.tn").write_text(UNTIDY)
    assert "s.tn" in tnlang("fmt --check s.tn", 1).stderr
    assert Path("s.tn").read_text() == UNTIDY
    tnlang("fmt s.tn")
    assert Path("s.tn").read_text() == "leg i : 2  # kept\nnode A(i)\n"
    assert tnlang("fmt --check s.tn").output == ""


def test_fmt_leaves_a_broken_file_alone(tnlang):
    Path("s.tn").write_text("leg i : (")
    assert "s.tn:1:" in tnlang("fmt s.tn", 1).stderr
    assert Path("s.tn").read_text() == "leg i : ("


def test_convert_then_run(tnlang):
    Path("m.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 1 2 30 70")
    Path("m.uai.evid").write_text("1 0 1")
    printed = tnlang("convert m.uai")
    assert "--evidence m.uai.evid" in printed.stderr
    assert tn.compile(tn.parse(printed.stdout))() == 103
    assert tnlang("convert m.uai --evidence m.uai.evid -o m.tn").output == ""
    assert float(tnlang("run m.tn --log10").stdout) == pytest.approx(2)


def test_a_converted_cytnx_network_takes_one_size_for_all_or_one_each(tnlang):
    Path("m.net").write_text("A: a, b\nB: b, c\nTOUT: c; a")
    tnlang("convert m.net -o m.tn")
    tnlang("run m.tn --set d=3 --random -o out.npy")
    A, B = tn.random_arrays(tn.load("m.tn", d=3)).values()
    np.testing.assert_allclose(np.load("out.npy"), (A @ B).T)
    assert tn.load("m.tn", d=[2, 3, 4]).size_values == {"d[1]": 2, "d[2]": 3, "d[3]": 4}


def test_draw(tnlang):
    tnlang("draw ring.tn --set N=3 -o ring.svg")
    picture = Path("ring.svg").read_text(encoding="utf-8")
    assert [f">G[{n}]<" in picture for n in (1, 3, 4)] == [True, True, False]
    assert ".svg or .png or .pdf" in tnlang("draw ring.tn -o ring.txt", 2).stderr


@pytest.mark.parametrize("command", main.list_commands(None))
def test_every_command_has_help(tnlang, command):
    assert f" {command} " in tnlang("--help").stdout
    assert "Usage:" in tnlang(f"{command} -h").stdout


def test_an_unknown_command(tnlang):
    assert "No such command" in tnlang("chek ring.tn", 2).stderr
