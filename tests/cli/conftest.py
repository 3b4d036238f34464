import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from tnlang.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def _in_a_folder_of_specs(tmp_path, monkeypatch):
    for spec in EXAMPLES.glob("*.tn"):
        shutil.copy(spec, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tnlang():
    """Run a command line in this process, and check its exit code."""

    def run(line, code=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
