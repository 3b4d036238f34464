"""UAI graphical models. Variable n becomes the hyperedge x[n], and factor n the node f[n]."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tnlang.errors import DataError
from tnlang.ir import Fill, Index, Network, Node, Table, verify

_COMMENT = re.compile(r"#.*|^[ \t]*c.*", re.MULTILINE)
_WHOLE_NUMBER = re.compile(r"[0-9]{1,18}")
_NONZERO_MANTISSA = re.compile(r"[^eE]*[1-9]")


class GraphicalModel(NamedTuple):
    """Each factor is its variables and its values, the last variable changing fastest."""

    sizes: list[int]
    factors: list[tuple[list[int], list[float]]]


class _Words:
    """The words of a text, taken in order. Spacing and line breaks mean nothing."""

    def __init__(self, text: str) -> None:
        self._lines = _COMMENT.sub("", text).split("\n")
        self._words = " ".join(self._lines).split()
        self._taken = 0

    def __len__(self) -> int:
        return len(self._words)

    def take(self, count: int, what: str) -> list[str]:
        if self._taken + count > len(self._words):
            raise DataError(f"the file ends before {what}")
        self._taken += count
        return self._words[self._taken - count : self._taken]

    def whole_number(self, what: str, least: int = 0, below: float = math.inf) -> int:
        (word,) = self.take(1, what)
        if not _WHOLE_NUMBER.fullmatch(word) or not least <= int(word) < below:
            allowed = f"of at least {least}" if below == math.inf else f"below {below}"
            raise self.fault(f"{what} must be a whole number {allowed}")
        return int(word)

    def numbers(self, count: int, what: str) -> list[float]:
        words = self.take(count, f"the last of {what}")
        for position, word in enumerate(words):
            if not _is_float(word):
                raise self.fault(f"{what} must be numbers that a float holds", count - position)
        return list(map(float, words))

    def check_end(self, what: str) -> None:
        if self._taken < len(self._words):
            raise self.fault(f"the file should end after {what}", back=0)

    def fault(self, message: str, back: int = 1) -> DataError:
        """An error that blames a word already taken."""
        position = self._taken - back
        ends = np.cumsum([len(line.split()) for line in self._lines])
        line = np.searchsorted(ends, position, side="right") + 1
        return DataError(f"line {line}: {message}, but found {self._words[position][:40]!r}")


def _is_float(word: str) -> bool:
    try:
        value = float(word)
    except ValueError:
        return False
    return math.isfinite(value) if value else not _NONZERO_MANTISSA.match(word)


def parse_uai(text: str) -> GraphicalModel:
    words = _Words(text)
    if words.take(1, "its first word")[0].upper() not in ("MARKOV", "BAYES"):
        raise words.fault("a UAI model starts with MARKOV or BAYES")
    sizes = [
        words.whole_number(f"the size of variable {number}", least=1)
        for number in range(words.whole_number("the number of variables", least=1))
    ]
    scopes = [
        [
            words.whole_number(f"a variable of factor {number}", below=len(sizes))
            for _ in range(words.whole_number(f"the number of variables of factor {number}"))
        ]
        for number in range(words.whole_number("the number of factors"))
    ]
    factors = []
    for number, scope in enumerate(scopes):
        count = words.whole_number(f"the table of factor {number}")
        _check_table_size(words, number, count, [sizes[variable] for variable in scope])
        factors.append((scope, words.numbers(count, f"the values of factor {number}")))
    words.check_end(f"its {len(factors)} tables")
    return GraphicalModel(sizes, factors)


def _check_table_size(words: _Words, number: int, count: int, shape: list[int]) -> None:
    if sum(map(math.log2, shape)) > 60:
        raise DataError(f"factor {number} has too many variables for its table to be listed")
    if count != math.prod(shape):
        raise words.fault(f"the table of factor {number} must have {math.prod(shape)} values")


def parse_evidence(text: str, sizes: list[int]) -> dict[int, int]:
    """The observed state of some variables."""
    words = _Words(text)
    # The older form starts with the number of samples, which gives it an even length.
    if len(words) % 2 == 0 and words.whole_number("its first number") != 1:
        raise DataError("evidence is a count and then as many pairs, each a variable and its state")
    evidence: dict[int, int] = {}
    count = words.whole_number("the number of observed variables")
    for _ in range(count):
        variable = words.whole_number("an observed variable", below=len(sizes))
        state = words.whole_number(f"the state of variable {variable}", below=sizes[variable])
        if evidence.setdefault(variable, state) != state:
            raise words.fault(f"variable {variable} is already in state {evidence[variable]}")
    words.check_end(f"its {count} observations")
    return evidence


def partition_function(model: GraphicalModel, evidence: Mapping[int, int]) -> Network:
    """The sum of the factors' product over every state that agrees with the evidence."""
    summed = {v: size for v, size in enumerate(model.sizes) if size > 1 and v not in evidence}
    nodes = []
    for number, (whole_scope, values) in enumerate(model.factors):
        scope = [variable for variable in whole_scope if model.sizes[variable] > 1]
        table = np.reshape(values, [model.sizes[variable] for variable in scope])
        table = table[tuple(evidence.get(variable, slice(None)) for variable in scope)]
        axes = tuple((f"x[{variable}]",) for variable in scope if variable in summed)
        content = Table(tuple(table.ravel().tolist()), table.shape) if axes else Fill(table.item())
        nodes.append(Node(f"f[{number}]", axes, content))
    in_a_factor = {variable for scope, _ in model.factors for variable in scope}
    nodes += [Node(f"free[{v}]", ((f"x[{v}]",),), Fill(1)) for v in summed if v not in in_a_factor]
    indices = tuple(Index(f"x[{v}]", "hyperedge", size) for v, size in summed.items())
    return verify(Network((), indices, tuple(nodes) or (Node("one", (), Fill(1)),), ()))
