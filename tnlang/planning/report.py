"""A plan as a table for people."""

from __future__ import annotations

from collections.abc import Sequence

from tnlang.memory import format_bytes, format_count
from tnlang.planning.contraction import Lowered
from tnlang.planning.plan import Plan
from tnlang.planning.steps import Step

_MOST_ROWS = 40
_MOST_NAMES = 8


def describe(plan: Plan, lowered: Lowered) -> str:
    lines = _table(plan, lowered)
    lines.append(f"flops: {format_count(plan.flops)}; peak memory: {format_bytes(8 * plan.peak)}")
    if plan.slices > 1:
        cuts = [f"{lowered.index_names[x]} in {count}" for x, count in plan.chunk_counts.items()]
        lines.append(
            f"slices: {plan.slices:,} ({', '.join(cuts)}); "
            f"overhead: {plan.slicing_overhead:.2f}x the flops"
        )
    return "\n".join(lines)


def _table(plan: Plan, lowered: Lowered) -> list[str]:
    names = [source.node.name for source in lowered.sources]
    names += [f"#{number}" for number in range(1, len(plan.steps) + 1)]
    folded = {step.result.slot for step in plan.phases[0]}

    def row(step: Step) -> list[str]:
        slot, layout = step.result
        axes = [lowered.index_names[label] for label in layout[:_MOST_NAMES]]
        return [
            names[slot],
            _operation(step) + " (once)" * (slot in folded),
            " * ".join(names[operand.slot] for operand in step.operands),
            f"({', '.join(axes + ['...'] * (len(layout) > _MOST_NAMES))})",
            format_count(plan.piece.size(layout)),
            format_count(plan.step_flops(step)),
        ]

    costliest = sorted(plan.steps, key=plan.step_flops, reverse=True)[:_MOST_ROWS]
    rows = [row(step) for step in sorted(costliest, key=lambda step: step.result.slot)]
    lines = _align([["step", "kind", "operands", "result", "size", "flops"], *rows])
    if len(plan.steps) > _MOST_ROWS:
        lines.append(f"and {len(plan.steps) - _MOST_ROWS:,} cheaper steps")
    return lines


def _operation(step: Step) -> str:
    if step.matrices:
        return "matmul"
    if len(step.labels) > len(step.result.layout):
        return "sum"
    return "multiply" if len(step.operands) == 2 else "copy"


def _align(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map("{:{}{}}".format, row, "<<<<>>", widths)) for row in rows]
