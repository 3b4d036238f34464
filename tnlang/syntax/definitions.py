"""The named networks that a spec can use: its own, and the `.tn` files of `tnlang/formats`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources

from tnlang.ir.names import FUNCTIONS, LAWS
from tnlang.syntax.limits import Fault
from tnlang.syntax.parser import read_statements
from tnlang.syntax.tree import NamedNetwork, Pattern, Statement


@cache
def standard_format(name: str) -> tuple[str, NamedNetwork]:
    """A format's text, and the definition in it."""
    text = (resources.files("tnlang") / "formats" / f"{name}.tn").read_text(encoding="utf-8")
    (definition,) = read_statements(text)
    assert isinstance(definition, NamedNetwork)
    return text, definition


def networks_in(statements: Sequence[Statement]) -> dict[str, NamedNetwork]:
    """The sound definitions among a spec's statements."""
    networks: dict[str, NamedNetwork] = {}
    for statement in statements:
        if isinstance(statement, NamedNetwork) and _may_name_a_network(statement.name):
            networks.setdefault(statement.name.name, statement)
    return networks


def _may_name_a_network(pattern: Pattern) -> bool:
    return not pattern.is_member and pattern.name not in (*FUNCTIONS, *LAWS)


def bad_definition(network: NamedNetwork, networks: Mapping[str, NamedNetwork]) -> Fault:
    """Why a definition is not among the sound ones."""
    name, _, span = network.name
    if name in networks:
        first = ("it is first defined here", networks[name].name.span)
        return Fault(f"the network '{name}' is defined twice", span, first)
    if not _may_name_a_network(network.name):
        return Fault(f"a network cannot be named '{name}'", span)
    return Fault("a network is defined outside all braces", span)
