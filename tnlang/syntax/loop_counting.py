"""Refusing a vast loop before it runs, from a lower bound on its steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from tnlang.syntax import tree
from tnlang.syntax.scope import Fault, Scope, length_of


def refuse_if_vast(loop: tree.Loop, scope: Scope) -> None:
    """Count steps, with nothing built, until the count needs a value declared inside the loop."""
    steps = 0
    with suppress(Fault):
        for more in _steps([loop], scope):
            steps += more
            scope.steps.require(steps, loop.span)


def _steps(statements: Sequence[tree.Statement], scope: Scope) -> Iterator[int]:
    for statement in statements:
        if isinstance(statement, tree.Indices | tree.NodeStatement):
            yield sum(scope.count(p) if p.is_range else 1 for p in tree.declared_by(statement))
        if isinstance(statement, tree.Choice) and scope.holds(statement.condition):
            yield from _steps(statement.body, scope)
        if not isinstance(statement, tree.Loop) or statement.variable.name in scope.values:
            continue
        turns = scope.range_of(statement.bounds)
        yield length_of(turns)
        if not any(map(_may_vary, statement.body)):
            yield length_of(turns) * sum(_steps(statement.body, scope))
            continue
        try:
            for turn in turns:
                scope.values[statement.variable.name] = turn
                yield from _steps(statement.body, scope)
        finally:
            scope.values.pop(statement.variable.name, None)


def _may_vary(statement: tree.Statement) -> bool:
    patterns = tree.declared_by(statement)
    return isinstance(statement, tree.Loop | tree.Choice) or any(
        pattern.is_range for pattern in patterns
    )
