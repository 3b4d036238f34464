"""A tensor's entries, whole or chosen, whatever the range of its partial products."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from tnlang.errors import RangeError
from tnlang.model.blocks import Block, blocks_of, loose_tensor
from tnlang.model.entries import BLOCK_NUMBERS, Lookup, blocks, places_of, slice_numbers, values_at
from tnlang.model.magnitudes import exponent_of, shifted
from tnlang.model.simple_form import legs_of, simple_form
from tnlang.model.tensor import Arrays, Tensor, as_double
from tnlang.runtime import cached_program

# Underflow in a product of arrays with norms up to 1 costs no digit of an entry above this.
_SAFE = 1e-280

_lookup = lru_cache(maxsize=8)(Lookup)


def value_of(tensor: Tensor) -> np.ndarray:
    try:
        return np.asarray(cached_program(tensor.network)(tensor.arrays))
    except RangeError as error:
        raise error.advising("first multiply or divide the model by a power of ten") from None


def scaled_value(tensor: Tensor) -> tuple[np.ndarray, Fraction]:
    """The dense tensor as a moderate array, and its factor."""
    mantissa, decades = cached_program(tensor.network).scaled(tensor.arrays)
    return mantissa, Fraction(10) ** decades


def entries_at(tensor: Tensor, coordinates: np.ndarray) -> np.ndarray:
    """The entries at some positions, given as a column each."""
    form, count = simple_form(tensor.network), coordinates.shape[1]
    arrays = {name: as_double(array) for name, array in form.spread(tensor.arrays).items()}
    exponents = {name: exponent_of(array) for name, array in arrays.items()}
    small = {name: shifted(array, -exponents[name]) for name, array in arrays.items()}
    lookup, exponent = _lookup(form.network, count), sum(exponents.values())
    numbers = [slice_numbers(coordinates, places) for places in lookup.places]
    with np.errstate(all="ignore"):
        values = values_at(lookup, small, numbers, count)
        restored = shifted(values, exponent)
    is_safe = abs(values).min() > _SAFE or _least_power(arrays) - exponent > math.log2(_SAFE)
    if is_safe and np.isfinite(restored).all() and restored.any() == values.any():
        return restored
    return _guarded_entries(Tensor(form.network, arrays), coordinates)


def _least_power(arrays: Arrays) -> float:
    """The least power of two that a nonzero product of their entries can have."""
    return sum([math.log2(abs(a).min(initial=math.inf, where=a != 0)) for a in arrays.values()])


def _guarded_entries(tensor: Tensor, coordinates: np.ndarray) -> np.ndarray:
    """Each node's slices at the entries, contracted by a program, which watches the range."""
    net, legs, values = tensor.network, set(legs_of(tensor.network)), []
    digits = {
        leg: slice_numbers(coordinates, [place])
        for leg, place in zip(legs, places_of(net, list(legs)), strict=True)
    }
    width = max(1, 256 * BLOCK_NUMBERS // tensor.parameters)
    for window in blocks(coordinates.shape[1], width):
        sliced = [Block(("<entry>",), np.ones(window.stop - window.start))]
        for indices, array in blocks_of(tensor).values():
            if own := [at for at, index in enumerate(indices) if index in legs]:
                picks = tuple([digits[indices[at]][window] for at in own])
                array = np.moveaxis(array, own, range(len(own)))[picks]
                indices = ("<entry>", *[index for index in indices if index not in legs])
            sliced.append(Block(indices, array))
        values.append(value_of(loose_tensor(sliced, (("<entry>",),))))
    return np.concatenate(values)
