"""The named networks that come with the package, in the `.tn` files of `tnlang/formats`."""

from __future__ import annotations

from functools import cache
from importlib import resources

from tnlang.syntax.parser import read_statements
from tnlang.syntax.tree import NamedNetwork


@cache
def standard_format(name: str) -> tuple[str, NamedNetwork]:
    """A format's text, and the definition in it."""
    text = (resources.files("tnlang") / "formats" / f"{name}.tn").read_text(encoding="utf-8")
    (definition,) = read_statements(text)
    assert isinstance(definition, NamedNetwork)
    return text, definition
