"""Networks to and from the equations of `numpy.einsum`."""

from __future__ import annotations

import operator
import string
import unicodedata
from collections.abc import Sequence
from itertools import chain, count

from tnlang.errors import DataError, SpecError
from tnlang.ir import Index, Network, Node
from tnlang.ir.graph import index_kind
from tnlang.syntax import NetworkLike, as_network

_LETTERS = string.ascii_lowercase + string.ascii_uppercase


def from_einsum(equation: str, *shapes: Sequence[int]) -> Network:
    """The network of an einsum equation, with inputs `T[1]`, `T[2]`, ... of these shapes.

    A label is a letter, a digit or any character beyond ASCII.
    It has one size: unlike NumPy, this does not stretch a size of 1 to match another.

    >>> print(from_einsum("ij,jk", (2, 3), (3, 4)), end="")
    leg i : 2
    edge j : 3
    leg k : 4
    node T[1](i, j)
    node T[2](j, k)
    """
    if not isinstance(equation, str):
        raise DataError(f"an equation is a str such as 'ij,jk->ik', not {type(equation).__name__}")
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise DataError(f"'{equation}' has {len(terms)} operands, but {len(shapes)} were given")
    try:
        shapes = tuple([tuple(map(operator.index, shape)) for shape in shapes])
    except TypeError:
        raise DataError("from_einsum takes the operands' shapes: tuples of whole numbers") from None
    sizes: dict[str, int] = {}
    ends: dict[str, list[int]] = {}
    nodes = []
    for number, (term, shape) in enumerate(zip(terms, shapes, strict=True), 1):
        labels = _labels(term, len(shape) - len(term) + len("..."), equation)
        if len(labels) != len(shape):
            raise DataError(f"operand {number} is labelled '{term}', but has shape {shape}")
        for label, size in zip(labels, shape, strict=True):
            ends.setdefault(label, []).append(number)
            if sizes.setdefault(label, size) != size:
                raise _mismatch(label, ends[label][0], number, terms, shapes, sizes[label], size)
        nodes.append(Node(f"T[{number}]", tuple([(_name(label),) for label in labels])))

    output = _output(right if arrow else None, ends, equation)
    indices = []
    for label, size in sizes.items():
        if size < 1:
            raise DataError(
                f"label '{_shown(label)}' has size {size} in operand {ends[label][0]}; "
                "sizes are at least 1"
            )
        indices.append(Index(_name(label), index_kind(label in output, len(ends[label])), size))
    return Network((), tuple(indices), tuple(nodes), tuple([(_name(label),) for label in output]))


def to_einsum(net: NetworkLike) -> str:
    """The einsum equation that joins a network's nodes, with an operand for each, in order.

    Each index has its own label, so a fused axis is split. The scale is not part of it.

    >>> to_einsum(from_einsum("ij,jk", (2, 3), (3, 4)))
    'ij,jk->ik'
    """
    net = as_network(net)
    labels = {name: name for name in net.index_by_name if len(name) == 1 and name in _LETTERS}
    beyond_ascii = (chr(code) for code in count(0xC0) if not 0xD800 <= code <= 0xDFFF)
    symbols = chain(_LETTERS, (symbol for symbol in beyond_ascii if not symbol.isspace()))
    free = (symbol for symbol in symbols if symbol not in net.index_by_name)
    labels |= {name: next(free) for name in net.index_by_name if name not in labels}
    operands = ["".join(labels[name] for name in node.indices) for node in net.nodes]
    return f"{','.join(operands)}->{''.join(labels[name] for axis in net.output for name in axis)}"


def _labels(term: str, ellipsis_axes: int, equation: str) -> list[str]:
    """A label for each axis. Those of an ellipsis count from its end, where operands line up."""
    before, ellipsis, after = term.partition("...")
    if not (before + after).isalnum():
        for symbol in before + after:
            if symbol.isascii() and not symbol.isalnum():
                raise SpecError(f"{symbol!r} is not a label, in the equation {equation!r}")
    if not ellipsis:
        return list(term)
    return [*before, *[f"batch[{n}]" for n in range(ellipsis_axes, 0, -1)], *after]


def _output(term: str | None, ends: dict[str, list[int]], equation: str) -> dict[str, None]:
    """The labels of the result, in order."""
    batch_axes = sum(len(label) > 1 for label in ends)
    if term is None:
        single = [label for label in ends if len(label) == 1 and len(ends[label]) == 1]
        term = "..." + "".join(sorted(single))
    elif batch_axes and "..." not in term:
        raise SpecError(f"the output of '{equation}' needs a '...' for the operands' extra axes")
    output: dict[str, None] = {}
    for label in _labels(term, batch_axes, equation):
        if label in output or label not in ends:
            fault = "comes twice" if label in output else "is on no operand"
            raise SpecError(f"label '{label}' in the output of '{equation}' {fault}")
        output[label] = None
    return output


def _name(label: str) -> str:
    """The label itself wherever a spec could use it as a name."""
    if len(label) > 1 or (label.isalpha() and unicodedata.is_normalized("NFC", label)):
        return label
    return f"i{label}" if label.isascii() else f"u{ord(label):04x}"


def _shown(label: str) -> str:
    return label if len(label) == 1 else "..."


def _mismatch(
    label: str,
    first: int,
    second: int,
    terms: list[str],
    shapes: Sequence[Sequence[int]],
    *sizes: int,
) -> DataError:
    places = [
        f"{size} in operand {n} ('{terms[n - 1]}', shape {shapes[n - 1]})"
        for size, n in zip(sizes, (first, second), strict=True)
    ]
    advice = "; a size of 1 is not broadcast, so drop that axis or repeat it" if 1 in sizes else ""
    return DataError(f"label '{_shown(label)}' has size {places[0]} but {places[1]}{advice}")
