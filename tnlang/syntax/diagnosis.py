"""All the independent mistakes that can be found in one namespace."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache

from tnlang.errors import Problem, Span, suggestion
from tnlang.ir import Network, Node
from tnlang.ir.names import family_of
from tnlang.ir.verifier import find_problems
from tnlang.syntax.expansion import Expansion


def problems_of(expansion: Expansion, net: Network, whole: Span) -> list[Problem]:
    """The mistakes met while expanding, then those that the verifier finds in the graph.

    Those with no place of their own get `whole`.
    """
    met = list(expansion.scope.problems.values())
    if met or expansion.is_partial or expansion.misspelt:
        net = _with_loose_ends_tied(net, expansion)
    found = find_problems(net, expansion.output_span)
    if found:
        # The verifier stops at a bad size, but how the nodes are joined does not depend on it.
        found += find_problems(_without_sizes(net), expansion.output_span)
    if not (met or expansion.spoiled):
        found += [
            Problem(f"no node is tied to the array '{name}'", expansion.nodes[name].span)
            for name in sorted(expansion.unused_arrays)
        ]
    distinct: dict[tuple[Span, str], Problem] = {}
    for problem in found:
        span = problem.span or whole
        # The members of a family share a place, and often a mistake: the first of them tells it.
        distinct.setdefault(
            (span, re.sub(r"\d+", "", problem.message)), problem._replace(span=span)
        )
    return met + [distinct[key] for key in sorted(distinct, key=lambda key: key[0])]


def _with_loose_ends_tied(net: Network, expansion: Expansion) -> Network:
    """The network with one more node, for the indices that a faulty axis may have meant."""

    @cache
    def is_meant(family: str) -> bool:
        return expansion.is_partial or bool(suggestion(family, expansion.misspelt))

    loose = {name for name, at in net.ends.items() if len(at) < 2 and is_meant(family_of(name))}
    indices = [
        replace(index, kind="hyperedge") if index.name in loose and index.kind == "edge" else index
        for index in net.indices
    ]
    holder = Node("", tuple((name,) for name in loose))
    return replace(net, indices=tuple(indices), nodes=(*net.nodes, holder))


def _without_sizes(net: Network) -> Network:
    indices = tuple(replace(index, size=1) for index in net.indices)
    nodes = tuple(Node(node.name, node.axes, span=node.span) for node in net.nodes)
    return Network((), indices, nodes, net.output)
