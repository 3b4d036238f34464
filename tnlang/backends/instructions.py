"""Steps as array operations: which function to call, on which views of its tensors."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_letters
from typing import Literal, NamedTuple

from tnlang.planning.contraction import Contraction, Layout
from tnlang.planning.steps import Matrices, Step, Value, fuse_runs

# `dot` is three times quicker to call than `matmul`, but clears its output first.
LARGEST_DOT_RESULT = 4096


class View(NamedTuple):
    """A tensor's entries, reshaped and then transposed."""

    shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None


class Instruction(NamedTuple):
    """All that a step does, apart from which tensors it does it to."""

    kind: Literal["dot", "matmul", "multiply", "copy", "einsum", "scatter"]
    operands: tuple[View, ...]
    result: View
    equation: str = ""


class Call(NamedTuple):
    """An instruction, and the slots that it reads and writes."""

    instruction: Instruction
    operands: tuple[int, ...]
    result: int


def to_call(contraction: Contraction, step: Step) -> Call:
    if step.matrices:
        return _matrix_product(contraction, step, step.matrices)
    layouts = [operand.layout for operand in step.operands]
    result = step.result.layout
    labels = tuple(dict.fromkeys([label for layout in (result, *layouts) for label in layout]))
    if any(len(set(layout)) < len(layout) for layout in (result, *layouts)):
        runs: list[Layout] = [(label,) for label in labels]
    else:
        runs = fuse_runs(labels, [result, *layouts])
    slots = tuple([operand.slot for operand in step.operands])

    if len(set(result)) < len(result):  # the reverse of taking a diagonal
        full, term = _term(contraction, result, runs)
        equation = f"{term}->{''.join(dict.fromkeys(term))}"
        source = _view(contraction, layouts[0], [(), *runs])
        return Call(Instruction("scatter", (source,), full, equation), slots, step.result.slot)
    if len(labels) == len(result) and all(len(set(x)) == len(x) for x in layouts):
        *views, out = [_view(contraction, layout, runs or [()]) for layout in (*layouts, result)]
        instruction = Instruction("copy" if len(views) == 1 else "multiply", tuple(views), out)
        return Call(instruction, slots, step.result.slot)
    *terms, (out, out_term) = [_term(contraction, layout, runs) for layout in (*layouts, result)]
    equation = f"{','.join(term for _, term in terms)}->{out_term}"
    instruction = Instruction("einsum", tuple([view for view, _ in terms]), out, equation)
    return Call(instruction, slots, step.result.slot)


def _matrix_product(contraction: Contraction, step: Step, matrices: Matrices) -> Call:
    rows, inner, columns = matrices
    (left, right), result = step.operands, step.result
    if rows and result.layout[-1] == rows[-1] and columns:  # BLAS writes row-major
        left, right, rows, columns = right, left, columns, rows
    tensors: tuple[Value, ...] = (left, right, result)
    loops: list[Layout] = []
    if len(result.layout) > len(rows) + len(columns):
        looped = [label for label in result.layout if label not in rows and label not in columns]
        loops = fuse_runs(looped, [tensor.layout for tensor in tensors])
    instruction = Instruction(
        "matmul" if loops else "dot",
        (
            _view(contraction, left.layout, [*loops, rows, inner]),
            _view(contraction, right.layout, [*loops, inner, columns]),
        ),
        _view(contraction, result.layout, [*loops, rows, columns]),
    )
    return Call(instruction, (left.slot, right.slot), result.slot)


def _view(contraction: Contraction, layout: Layout, runs: Sequence[Layout]) -> View:
    """One axis for each run of labels, of length 1 where the layout lacks it."""
    shape, starts, held = [], [], []
    for axis, run in enumerate(runs):
        if run and run[0] in layout:
            shape.append(contraction.size(run))
            starts.append(layout.index(run[0]))
            held.append(axis)
        else:
            shape.append(1)
    if starts == sorted(starts):
        return View(tuple(shape))
    stored, axes = list(shape), list(range(len(runs)))
    for place, (_, axis) in zip(held, sorted(zip(starts, held, strict=True)), strict=True):
        stored[place], axes[axis] = shape[axis], place
    return View(tuple(stored), tuple(axes))


def _term(contraction: Contraction, layout: Layout, runs: Sequence[Layout]) -> tuple[View, str]:
    """A tensor as einsum takes it. A leading axis of length 1 keeps scalars arrays."""
    by_first = {run[0]: number for number, run in enumerate(runs)}
    held = [by_first[label] for label in layout if label in by_first]
    shape = (1, *[contraction.size(runs[number]) for number in held])
    return View(shape), "Z" + "".join([ascii_letters[number] for number in held])
