"""What a search is after, and which of two models comes closer to it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tnlang.search.candidate import Candidate

# Data that can be met this closely are taken to have a structure, rather than to be compressed.
_NEARLY_EXACT = 1e-3
# Held-out errors are noisy, so twice the parameters must earn an error lower by about 1%.
_SIZE_PENALTY = 0.015
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Goal:
    """The fewest parameters within `tol`; failing that, the least error within `budget`."""

    tol: float
    budget: float = math.inf

    def rank(self, candidate: Candidate) -> tuple[float, float, int]:
        """A key that sorts the better model first."""
        error = judged_error(candidate)
        if error <= self.tol:
            error = self.tol
        elif candidate.held_out_error is not None:
            error *= candidate.parameters**_SIZE_PENALTY
        return max(candidate.parameters - self.budget, 0), error, candidate.parameters

    def prefers(self, first: Candidate, second: Candidate) -> bool:
        return self.rank(first) < self.rank(second)

    def is_progress(self, new: Candidate, old: Candidate) -> bool:
        """Whether a model is better by more than rounding."""
        fall = judged_error(old) - judged_error(new)
        is_clear = self.is_reached(new) or new.parameters < old.parameters
        return (is_clear or fall > _ROUNDING * abs(old.error)) and self.prefers(new, old)

    def is_reached(self, candidate: Candidate) -> bool:
        return judged_error(candidate) <= self.tol

    def size_needed(self, candidate: Candidate) -> float:
        """A guess at the parameters that a model of this kind needs to meet `tol`."""
        shortfall = max(judged_error(candidate) / self.tol, 1 if self.is_exact else 0.9)
        return candidate.parameters * shortfall**2

    def promise(self, candidate: Candidate) -> tuple[float, ...]:
        """A key that sorts first the model that is likely to end best, wherever it stands now."""
        is_lossy = self.tol > _NEARLY_EXACT and self.budget == math.inf
        if is_lossy and candidate.held_out_error is None:
            return (self.size_needed(candidate),)
        return self.rank(candidate)

    @property
    def is_exact(self) -> bool:
        return 0 <= self.tol <= _NEARLY_EXACT

    def scaled(self, factor: float) -> Goal:
        """The goal for a model with about `factor` times the error: above 1, an easier one."""
        return Goal(self.tol * factor if self.tol > 0 else self.tol, self.budget / factor**2)

    def capped(self, parameters: float) -> Goal:
        return Goal(self.tol, min(self.budget, parameters))


def judged_error(candidate: Candidate) -> float:
    """The error on the data, or on the held-out data where that is larger."""
    held_out = candidate.held_out_error
    return candidate.error if held_out is None else max(candidate.error, held_out)
