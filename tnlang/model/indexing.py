"""Slicing, summing and reshaping a tensor, on its nodes alone."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tnlang.memory import check_room
from tnlang.model.blocks import contract, tensor_of
from tnlang.model.editing import Editor, plain
from tnlang.model.simple_form import legs_of
from tnlang.model.tensor import Tensor


class Steps(NamedTuple):
    """Evenly spaced positions. Unlike a `range`, there may be more than 2**63 of them."""

    start: int
    step: int
    length: int


# For each axis a position or some, and None for each new axis.
Key = Sequence[int | Steps | None]


def transposed(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    output = tuple([tensor.network.output[axis] for axis in axes])
    return Tensor(replace(tensor.network, output=output, source=None), tensor.arrays)


def reshaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    editor = Editor.of(tensor := plain(tensor))
    output = editor.regroup(legs_of(tensor.network), shape)
    return tensor_of(editor.finish(), output, tensor.network)


def summed(tensor: Tensor, axes: Collection[int]) -> Tensor:
    editor, net = Editor.of(tensor := plain(tensor)), tensor.network
    legs = [leg for axis in axes for leg in net.output[axis]]
    editor.legs.difference_update(legs)
    output = tuple([axis for number, axis in enumerate(net.output) if number not in axes])
    if output:
        editor.absorb(editor.holders(legs))
    return tensor_of(editor.finish(), output, net)


def indexed(tensor: Tensor, key: Key) -> Tensor:
    editor, net = Editor.of(tensor := plain(tensor)), tensor.network
    axes = iter(net.output)
    output: list[tuple[str, ...]] = []
    gone: list[str] = []
    for part in key:
        if part is None:
            output.append((editor.new_leg(next(iter(editor.blocks))),))
        elif isinstance(part, Steps):
            output.append(_select(editor, next(axes), part))
        else:
            gone += _select(editor, next(axes), Steps(part, 1, 1))
    touched = editor.holders(gone)
    for leg in gone:
        editor.split(leg, [])
    if output:
        editor.absorb(touched)
    return tensor_of(editor.finish(), tuple(output), net)


def _select(editor: Editor, legs: tuple[str, ...], steps: Steps) -> tuple[str, ...]:
    """Keep some positions of an axis: leg by leg, for as long as they are a product of slices."""
    inside = math.prod([editor.extents[leg] for leg in legs])
    for at, leg in enumerate(legs):
        inside //= editor.extents[leg]
        start, step, length = steps
        first, offset = divmod(start, inside)
        period, beyond = divmod(inside, abs(step))
        if first == (start + step * (length - 1)) // inside:
            own, steps = Steps(first, 1, 1), Steps(offset, step, length)
        elif step % inside == 0:
            own, steps = Steps(first, step // inside, length), Steps(offset, 1, 1)
        elif not (beyond or length % period or 0 <= offset - step < inside):
            own = Steps(first, step // abs(step), length // period)
            steps = Steps(offset, step, period)
        else:
            return (*legs[:at], _gather(editor, legs[at:], steps))
        for name in editor.holders([leg]):
            indices, array = editor.blocks[name]
            window = [slice(None)] * indices.index(leg)
            array = array[(*window, slice(own.start, None, own.step))]
            editor.put(name, indices, array[(*window, slice(own.length))])
    return legs


def _gather(editor: Editor, legs: tuple[str, ...], steps: Steps) -> str:
    """Any positions of a run of legs, as one leg that all their nodes share."""
    holders = editor.holders(legs)
    size = 16 * steps.length * sum([editor.blocks[name].array.size for name in holders])
    advice = "start and end it at multiples of their last few"
    check_room("this slice cuts across the factors of its axis, and so", size, advice)
    is_huge = math.prod([editor.extents[leg] for leg in legs]) >= 2**62
    positions = np.arange(steps.length, dtype=object if is_huge else int) * steps.step + steps.start
    digits = {}
    for leg in reversed(legs):
        digits[leg] = (positions % editor.extents[leg]).astype(int)
        positions = positions // editor.extents[leg]
    for name in holders:
        block = editor.blocks[name]
        own = [index for index in block.indices if index in digits]
        rest = [index for index in block.indices if index not in digits]
        picked = contract([block], own + rest)[tuple([digits[leg] for leg in own])]
        editor.put(name, (legs[0], *rest), picked)
    editor.legs.difference_update(legs[1:])
    if editor.numbers_saved(holders) >= 0:
        editor.merge(holders)
    return legs[0]
