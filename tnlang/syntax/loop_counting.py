"""Refusing a vast loop before it runs, from a lower bound on its steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from tnlang.syntax import tree
from tnlang.syntax.evaluation import Evaluator, length_of
from tnlang.syntax.limits import Fault


def refuse_if_vast(loop: tree.Loop, evaluator: Evaluator) -> None:
    """Count steps, with nothing built, until the count needs a value declared inside the loop."""
    steps = 0
    with suppress(Fault):
        for more in _steps([loop], evaluator):
            steps += more
            evaluator.steps.require(steps, loop.span)


def _steps(statements: Sequence[tree.Statement], evaluator: Evaluator) -> Iterator[int]:
    values = evaluator.scope.values
    for statement in statements:
        if isinstance(statement, tree.Indices | tree.NodeStatement):
            yield sum(evaluator.count(p) if p.is_range else 1 for p in tree.declared_by(statement))
        if isinstance(statement, tree.Definition) and evaluator.scope.expired:
            raise Fault  # a let from an earlier loop may get another value here
        if isinstance(statement, tree.Choice):
            yield from _steps(evaluator.chosen(statement), evaluator)
        if not isinstance(statement, tree.Loop) or statement.variable.name in values:
            continue
        turns = evaluator.range_of(statement.bounds)
        yield length_of(turns)
        if not any(map(_may_vary, statement.body)):
            yield length_of(turns) * sum(_steps(statement.body, evaluator))
            continue
        try:
            for turn in turns:
                values[statement.variable.name] = turn
                yield from _steps(statement.body, evaluator)
        finally:
            values.pop(statement.variable.name, None)


def _may_vary(statement: tree.Statement) -> bool:
    patterns = tree.declared_by(statement)
    return isinstance(statement, tree.Loop | tree.Choice) or any(
        pattern.is_range for pattern in patterns
    )
