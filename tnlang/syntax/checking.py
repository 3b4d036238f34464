"""From statements to a valid network, or to all the independent errors that can be found."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from tnlang.errors import Problem, Span, SpecError
from tnlang.ir import Network, Node
from tnlang.ir.names import split_name
from tnlang.ir.verifier import find_problems
from tnlang.syntax.expansion import Expansion, TooManyProblems
from tnlang.syntax.limits import Refusal, SpecLimitError
from tnlang.syntax.tree import Statement

_START = Span(1, 1, 0, 0)


def expand(
    statements: Sequence[Statement], text: str, path: str | None, expansion: Expansion
) -> None:
    """Run the statements, which were read from `text`, and leave their mistakes for later."""
    try:
        expansion.run(statements)
    except Refusal as refusal:
        raise SpecLimitError([refusal.problem], text, path) from None
    except TooManyProblems:
        raise SpecError(list(expansion.problems.values()), text, path) from None


def problems_of(expansion: Expansion, net: Network) -> list[Problem]:
    """The mistakes met while expanding, then those that the verifier finds in the graph."""
    met = list(expansion.problems.values())
    found = [] if met else find_problems(net, expansion.output_span)
    if not met and not found:
        return []
    if met:
        # Sizes are checked before anything else, so with no indices to join only they can fail.
        sized = replace(net, nodes=(Node("", tuple((name,) for name in net.index_by_name)),))
        legs = tuple(replace(index, kind="hyperedge") for index in net.indices)
        found = find_problems(replace(sized, indices=legs, output=()))
    found += find_problems(_wiring(net, expansion.lost), expansion.output_span)
    # The members of a family share a place, and often a mistake: one of them tells it.
    distinct = {(p.span, re.sub(r"\d+", "", p.message)): p for p in reversed(found)}
    placed = [problem._replace(span=problem.span or _START) for problem in distinct.values()]
    return met + sorted(reversed(placed), key=lambda problem: problem.span or _START)


def _wiring(net: Network, lost: set[str]) -> Network:
    """Only how the network is joined, with loose ends tied up where a faulty axis is to blame."""
    loose = {
        name
        for name, ends in net.ends.items()
        if len(ends) < 2 and not lost.isdisjoint(("", name, split_name(name)[0]))
    }
    indices = [
        replace(i, size=1, kind="hyperedge" if i.name in loose and i.kind == "edge" else i.kind)
        for i in net.indices
    ]
    nodes = [Node(node.name, node.axes, span=node.span) for node in net.nodes]
    if lost:
        nodes.append(Node("", tuple((name,) for name in loose)))
    return Network((), tuple(indices), tuple(nodes), net.output)
