"""From text to a valid network, or to all the independent errors that can be found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tnlang.errors import Span, SpecError
from tnlang.ir import Network
from tnlang.ir.verifier import find_problems
from tnlang.syntax.definitions import networks_in
from tnlang.syntax.diagnosis import problems_of
from tnlang.syntax.expansion import Expansion, TooManyProblems
from tnlang.syntax.flattening import Flat, flattened
from tnlang.syntax.instances import Body, Instantiator
from tnlang.syntax.limits import Budget, Refusal, SpecLimitError
from tnlang.syntax.parser import read_statements
from tnlang.syntax.tree import Statement

_START = Span(1, 1, 0, 0)


class Spec(NamedTuple):
    """A text with no byte order mark, its statements, and what they declare."""

    text: str
    statements: tuple[Statement, ...]
    top: Body
    bodies: Sequence[Body]  # of its named networks, for each set of arguments

    @property
    def expansion(self) -> Expansion:
        return self.top.expansion


def read_spec(text: str, path: str | None = None) -> Spec:
    """Parse and expand a text. Mistakes of meaning are kept for `checked_network` to raise."""
    statements = read_statements(text, path)
    expansion = Expansion(networks_in(statements), Budget.full())
    instantiator = Instantiator(expansion)
    try:
        expansion.run(statements)
        instances = instantiator.instances_in(expansion)
    except Refusal as refusal:
        raise SpecLimitError([refusal.problem], text, path) from None
    except TooManyProblems:
        raise SpecError(list(expansion.scope.problems.values()), text, path) from None
    top = Body(expansion, expansion.network(), instances)
    return Spec(text, statements, top, list(instantiator.bodies.values()))


def checked_flat(spec: Spec, path: str | None = None) -> Flat:
    if not (problems := problems_of(spec.expansion, spec.top.net, _START)):
        flat = flattened(spec.top)
        # Each body is sound, but a size taken from its node may not suit the rest of it.
        if spec.top.instances:
            problems = [*flat.problems] or find_problems(flat.net)
    if problems:
        raise SpecError(problems, spec.text, path)
    return flat


def checked_network(spec: Spec, path: str | None = None) -> Network:
    return checked_flat(spec, path).net
