"""The limits that keep any spec quick to load, and the two ways in which expanding one stops."""

from __future__ import annotations

from typing import NamedTuple

from tnlang.errors import LimitError, Problem, Span, SpecError

MAX_SOURCE_BYTES = 16 * 2**20
MAX_NESTING = 100
MAX_STEPS = 1_000_000
MAX_BODIES = 40_000
MAX_OPERATIONS = 50_000_000
MAX_FORMULA_TERMS = 10_000
MAX_PROBLEMS = 100


class SpecLimitError(SpecError, LimitError):
    """A spec goes past one of the language's limits."""


class Refusal(Exception):
    """Raised where a limit is passed; the caller that knows the source makes it an error."""

    def __init__(self, message: str, span: Span) -> None:
        self.problem = Problem(message, span)


class Fault(Exception):
    """A mistake in a spec. With no message, it follows from one that is already reported."""

    def __init__(
        self, message: str = "", span: Span | None = None, *notes: tuple[str, Span | None]
    ) -> None:
        self.problem = Problem(message, span, notes)


class Allowance:
    """An amount of work that is used up."""

    def __init__(self, limit: int, unit: str) -> None:
        self.left = limit
        self._message = f"the spec needs more than the limit of {limit:,} {unit}"

    def require(self, amount: int, span: Span) -> None:
        if amount > self.left:
            raise Refusal(self._message, span)

    def spend(self, amount: int, span: Span) -> None:
        self.require(amount, span)
        self.left -= amount


class Budget(NamedTuple):
    """What one spec may use, the bodies of its networks included."""

    steps: Allowance
    definitions: Allowance
    operations: Allowance

    @classmethod
    def full(cls) -> Budget:
        return cls(
            Allowance(MAX_STEPS, "steps of expansion (loop turns, nodes and indices)"),
            Allowance(MAX_STEPS, "lets, dims and ranks"),
            Allowance(MAX_OPERATIONS, "terms (of expressions, axes and constants)"),
        )
