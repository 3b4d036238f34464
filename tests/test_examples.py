"""Every example runs, as a user would run it."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tnlang as tn
from tnlang.cli import main

EXAMPLES = Path(__file__).parents[1] / "examples"


def examples(pattern):
    return pytest.mark.parametrize("path", sorted(EXAMPLES.glob(pattern)), ids=lambda p: p.name)


@examples("*.tn")
def test_spec(path, tmp_path):
    out = tmp_path / "out.npy"
    for command in (["check"], ["fmt", "--check"], ["info"], ["run", "--random", "-o", str(out)]):
        result = CliRunner().invoke(main, [*command, str(path)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    value = np.load(out)
    assert value.shape == tn.load(path).shape
    assert np.isfinite(value).all()
    assert value.any()


@examples("*.py")
def test_script(path, tmp_path, monkeypatch, capsys):
    if re.search(r"^\s*(import|from) \S*torch\b", path.read_text(encoding="utf-8"), re.MULTILINE):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path), "--quick"])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out
    assert not list(tmp_path.iterdir()), "an example writes files only where it is told to"
