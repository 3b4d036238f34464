"""`einsum`, on programs kept by equation and signature."""

from __future__ import annotations

from typing import Any

from tnlang.errors import DataError
from tnlang.runtime.inputs import as_array, is_foreign
from tnlang.runtime.interpreter import Array
from tnlang.runtime.job import Options
from tnlang.runtime.program import Program
from tnlang.runtime.variants import (
    MOST_KEPT_BYTES,
    Variant,
    forget_oldest,
    placement_of,
    signature_of,
)

_MOST_PROGRAMS = 512
# The number of calls is unknown, so a first call plans for about as long as it runs.
_OPTIONS = Options(effort=2)

_variants: dict[tuple[Any, ...], Variant] = {}


def einsum(equation: str, *operands: Any) -> Array:
    """As `numpy.einsum`, but planned, cached, and with no broadcasting of size-1 axes.

    >>> einsum("ij,j->i", [[1, 2], [3, 4]], [1, 1])
    array([3., 7.])
    """
    try:
        variant = _variants[(equation, *map(signature_of, operands))]
    except (KeyError, AttributeError, TypeError):
        pass
    else:
        return variant.run(operands)
    arrays = [as_array(f"operand {number}", operand) for number, operand in enumerate(operands)]
    if not isinstance(equation, str):
        raise DataError(
            f"the equation must be text such as 'ij,jk->ik', not {type(equation).__name__}"
        )
    key = (equation, *map(signature_of, arrays))
    if any(map(is_foreign, arrays)):  # kept out of the quick lookup, which ignores devices
        key += tuple(map(placement_of, arrays))
    variant = _variants.get(key) or _compile(key, equation, arrays)
    return variant.run(arrays)


def _compile(key: tuple[Any, ...], equation: str, arrays: list[Array]) -> Variant:
    from tnlang.formats import from_einsum

    net = from_einsum(equation, *[tuple(array.shape) for array in arrays])
    variant = _variants[key] = Program(net, _OPTIONS).variant_for(arrays)
    forget_oldest(_variants, _MOST_PROGRAMS, MOST_KEPT_BYTES)
    return variant
