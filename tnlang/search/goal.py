"""What a search is after, and which of two models comes closer to it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from tnlang.fitting.driver import Fit
from tnlang.search.tuning import TUNING

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Goal:
    """The fewest parameters within `tol`; failing that, the least error within `budget`.

    A loss has no natural zero or unit, so with `is_loss` its values are only ever compared.
    """

    tol: float
    budget: float = math.inf
    is_loss: bool = False
    # Whether held-out data judge the models.
    is_validated: bool = False
    # Whether the caller asked for `tol`, or it only marks where a model counts as exact.
    is_tol_given: bool = True

    @property
    def is_exact(self) -> bool:
        """Whether only a model of the data's own structure can meet the goal."""
        return not self.is_loss and self.tol <= TUNING.nearly_exact and self.budget == math.inf

    @property
    def is_lossy(self) -> bool:
        """Whether it is a compression, in which error and size trade smoothly."""
        return not (self.is_exact or self.is_loss or self.is_validated)

    @property
    def has_tol(self) -> bool:
        """Whether a fit that cannot reach `tol` is of no use."""
        return not self.is_loss and self.is_tol_given and self.budget == math.inf

    def rank(self, fit: Fit) -> tuple[float, float, int]:
        """A key that sorts the better model first."""
        error = max(judged_error(fit), self.tol)
        if self.is_reached(fit):
            error = self.tol
        elif self.is_validated:
            error *= fit.parameters ** math.copysign(TUNING.size_penalty, error)
        return max(fit.parameters - self.budget, 0), error, fit.parameters

    def prefers(self, first: Fit, second: Fit) -> bool:
        return self.rank(first) < self.rank(second)

    def is_progress(self, new: Fit, old: Fit) -> bool:
        """Whether a model is better by more than rounding."""
        fall = judged_error(old) - judged_error(new)
        is_clear = self.is_loss or self.is_reached(new) or new.parameters < old.parameters
        return (is_clear or fall > _ROUNDING * old.error) and self.prefers(new, old)

    def is_reached(self, fit: Fit) -> bool:
        return max(fit.error, judged_error(fit)) <= self.tol

    def may_shrink(self, fit: Fit) -> bool:
        """Whether a smaller model could be a better one."""
        return fit.parameters > self.budget or self.is_reached(fit) or self.is_validated

    def size_needed(self, fit: Fit) -> float:
        """A guess at the parameters that a model of this kind needs to meet `tol`."""
        if self.is_loss:
            return fit.parameters if self.is_reached(fit) else math.inf
        # On real data it grows a little faster than what is explained over what is not.
        missed, allowed = (min(error**2, 0.99) for error in (judged_error(fit), self.tol))
        shortfall = (missed / (1 - missed) * (1 - allowed) / allowed) ** 1.25
        return fit.parameters * max(shortfall, 1 if self.is_exact else 0.8)

    def promise(self, fit: Fit) -> tuple[float, ...]:
        """A key that sorts first the model that is likely to end best, wherever it stands now."""
        if self.is_lossy and self.budget == math.inf:
            return (self.size_needed(fit),)
        return self.rank(fit)

    def slack(self, fit: Fit) -> float:
        """The squared error that a model has to spare."""
        return 0.0 if self.is_loss else max(self.tol**2 - max(fit.error, judged_error(fit)) ** 2, 0)

    def capped(self, parameters: float) -> Goal:
        return replace(self, budget=min(self.budget, parameters))


def judged_error(fit: Fit) -> float:
    """The held-out error, if there is one. Far below the fit's own it is taken for luck."""
    least = fit.error - TUNING.luck * abs(fit.error)
    return fit.error if fit.held_out_error is None else max(least, fit.held_out_error)
