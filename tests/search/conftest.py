import pytest

from tnlang.search.tuning import TUNING


@pytest.fixture
def little_effort(monkeypatch):
    """For tests of what must hold however soon the hunt for a better model ends."""
    monkeypatch.setattr(TUNING, "effort", TUNING.effort / 20)
