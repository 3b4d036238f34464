"""Checking that a node has the shape of the array or the network that it holds."""

from __future__ import annotations

from collections.abc import Sequence

from tnlang.errors import Span
from tnlang.ir import Expression, apply, names_in
from tnlang.ir.printer import expression_text
from tnlang.syntax.arithmetic import computed
from tnlang.syntax.evaluation import Evaluator
from tnlang.syntax.limits import Fault

Sizes = Sequence[Sequence[Expression]]  # of the indices on each axis


def require_shape(
    evaluator: Evaluator,
    node: str,
    sizes: Sizes,
    owner: str,
    wanted: Sizes,
    span: Span,
    note: tuple[str, Span],
) -> None:
    """Sizes that agree in value only, and not as formulas, are pinned to that value."""
    if sizes == wanted:
        return
    try:
        ours, theirs = (_shape_text(evaluator, each, span) for each in (sizes, wanted))
    except KeyError:
        raise Fault from None
    if ours != theirs:
        raise Fault(f"node '{node}' has shape {ours}, but {owner} has shape {theirs}", span, note)
    for left, right in zip(sizes, wanted, strict=True):
        if left != right:
            evaluator.scope.pinned.update(name for s in (*left, *right) for name in names_in(s))


def _shape_text(evaluator: Evaluator, sizes: Sizes, span: Span) -> str:
    lengths = []
    for run in sizes:
        known, unknown = 1, list[Expression]()
        for size in run:
            value = evaluator.present_value(size, span)
            if value is None:
                unknown.append(size)
            else:
                known = computed(span, apply, "*", known, value)
        lengths.append(
            "*".join(map(expression_text, [known] * (known != 1 or not unknown) + unknown))
        )
    return f"({', '.join(lengths)}{',' * (len(lengths) == 1)})"
