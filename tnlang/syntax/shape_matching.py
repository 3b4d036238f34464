"""Checking that a node has the shape of the array or the network that it holds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tnlang.errors import Span
from tnlang.ir import Expression, names_in
from tnlang.ir.printer import shape_text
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
        value_of = partial(evaluator.present_value, span=span)
        ours, theirs = shape_text(sizes, value_of), shape_text(wanted, value_of)
    except KeyError:
        raise Fault from None
    if ours != theirs:
        raise Fault(f"node '{node}' has shape {ours}, but {owner} has shape {theirs}", span, note)
    for left, right in zip(sizes, wanted, strict=True):
        if left != right:
            evaluator.scope.pinned.update(name for s in (*left, *right) for name in names_in(s))
