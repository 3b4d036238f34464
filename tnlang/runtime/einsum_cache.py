"""`einsum`, on programs kept by equation and signature."""

from __future__ import annotations

from sys import modules
from typing import Any

from tnlang.backends.base import Array
from tnlang.backends.libraries import dynamo_escape, is_foreign
from tnlang.errors import DataError
from tnlang.runtime.executable import Executable
from tnlang.runtime.inputs import as_array
from tnlang.runtime.program import Program
from tnlang.runtime.signatures import MOST_KEPT_BYTES, forget_oldest, key_of, shape_of, signature_of
from tnlang.runtime.sized import Options

_MOST_PROGRAMS = 512
# The number of calls is unknown, so a first call plans for about as long as it runs.
_OPTIONS = Options(effort=2)

_executables: dict[tuple[Any, ...], Executable] = {}


def einsum(equation: str, *operands: Any) -> Array:
    """As `numpy.einsum`, but planned, cached, and with no broadcasting of size-1 axes.

    >>> einsum("ij,j->i", [[1, 2], [3, 4]], [1, 1])
    array([3., 7.])
    """
    if "torch._dynamo" in modules and (escape := dynamo_escape()):
        return escape(einsum)(equation, *operands)
    try:
        executable = _executables[(equation, *map(signature_of, operands))]
    except (KeyError, AttributeError, TypeError):
        pass
    else:
        return executable.value(operands)
    arrays = [as_array(f"operand {number}", operand) for number, operand in enumerate(operands)]
    if not isinstance(equation, str):
        raise DataError(
            f"the equation must be text such as 'ij,jk->ik', not {type(equation).__name__}"
        )
    key = (equation, *map(signature_of, arrays))
    if any(map(is_foreign, arrays)):  # kept out of the quick lookup, which ignores devices
        key = equation, key_of(arrays)
    return (_executables.get(key) or _compile(key, equation, arrays)).value(arrays)


def _compile(key: tuple[Any, ...], equation: str, arrays: list[Array]) -> Executable:
    from tnlang.formats import from_einsum

    program = Program(from_einsum(equation, *map(shape_of, arrays)), _OPTIONS)
    executable = _executables[key] = program.compiled_for(Executable, arrays)
    forget_oldest(_executables, _MOST_PROGRAMS, MOST_KEPT_BYTES)
    return executable
