import pytest

from tnlang.search import auto


@pytest.fixture
def little_effort(monkeypatch):
    """For tests of what must hold however soon the hunt for a better model ends."""
    monkeypatch.setattr(auto, "_EFFORT", auto._EFFORT / 20)
