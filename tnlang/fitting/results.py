"""From a fit to the model that the caller gets, and to the warnings that go with it."""

from __future__ import annotations

import warnings
from collections.abc import Container

from tnlang.fitting.driver import Fit
from tnlang.fitting.objective import Objective
from tnlang.fitting.risks import risk_of
from tnlang.fitting.validation import FEWEST_TO_SPLIT
from tnlang.model.model import Model
from tnlang.model.simple_form import scaled

CAUSES = {
    "max_calls": "the calls ran out",
    "time_limit": "the time limit ran out",
    "interrupted": "it was interrupted",
    "boundary": "the fit stopped at the edge of the loss's domain",
}
# Little was learnt if this share of a constant's error is left.
_LITTLE = 0.9
# A held-out error is far above the fit's own at this many times that, unless it is this small.
_FAR_ABOVE, _NEGLIGIBLE = 3, 1e-4


def warn_of_gaps(objective: Objective, smooth: Container[int] = ()) -> None:
    """Along a smooth axis, a slice with no data follows its neighbours."""
    for axis, gap in objective.on_all_data().data.gaps().items():
        if axis not in smooth:
            warnings.warn(gap, stacklevel=3)


def finish(objective: Objective, fit: Fit, tol: float | None, error: float | None = None) -> Model:
    """The model in the data's own units, with its error on all of them. It warns of any doubts.

    The error is computed anew, unless it is given.
    """
    whole = objective.on_all_data()
    error = whole.error(fit) if error is None else error
    reason, met_goal, doubts = judged_against(tol, error, fit.reason)
    for doubt in _doubts(objective, fit, error) + doubts:
        warnings.warn(doubt, stacklevel=3)
    return Model(
        fit.network,
        scaled(fit.network, fit.arrays, objective.free(fit.network), whole.data.unit),
        error=error,
        validation_error=fit.held_out_error,
        stop_reason=reason,
        met_goal=met_goal,
        history=fit.history,
    )


def judged_against(tol: float | None, error: float, reason: str) -> tuple[str, bool, list[str]]:
    """The stop reason to report, whether the goal was met, and any warning."""
    if tol is not None and not error <= tol:
        cause = CAUSES.get(reason, "no better model was found")
        doubt = f"the error {error:.3g} is above the tolerance {tol:.3g}: {cause}"
        return reason if reason in CAUSES else "tol_not_met", False, [doubt]
    doubt = (
        f"{CAUSES['boundary']}, and the model may be far from the best one inside it; "
        "if the loss needs positive values, try nonnegative=True"
    )
    return reason, True, [doubt] * (reason == "boundary")


def _doubts(objective: Objective, fit: Fit, error: float) -> list[str]:
    """Why predictions of what was not observed should not be trusted."""
    data, held_out_error = objective.data, fit.held_out_error
    free = sum([fit.arrays[name].size for name in objective.free(fit.network)])
    if held_out_error is None:
        if data.is_complete or data.observations > free:
            return []
        return [
            f"{data.observations} observations cannot determine {free} parameters, and are too few "
            "to hold any out: the model may predict poorly"
        ]
    if held_out_error <= _NEGLIGIBLE and objective.loss is None:
        return []
    held_out = objective.held_out
    assert held_out is not None
    if objective.loss is None:
        constant = held_out.error_of_mean()
        is_little = held_out_error > _LITTLE * constant
    else:
        # The error may be the mean over several splits, so a constant's is taken on all data too.
        parts = held_out, objective.on_all_data().data
        risks = [risk_of(objective.loss, part, part.problem(fit.network)) for part in parts]
        constant = max([risk.error_of_constant() for risk in risks])
        # Much of a loss is noise that no model can explain, so there only a clear loss counts.
        is_little = held_out_error > constant + objective.luck(constant)
    if is_little:
        return [
            f"little was learnt: the error on held-out data is {held_out_error:.3g}, against "
            f"{constant:.3g} for their mean; the data may be too few or too noisy for this network"
        ]
    if objective.loss is None and held_out_error > _FAR_ABOVE * error:
        return [
            f"the error on held-out data is {held_out_error:.3g}, far above the {error:.3g} on the "
            "fitted data: expect the larger one wherever nothing was observed"
        ]
    if held_out.groups < FEWEST_TO_SPLIT and data.observations < 2 * free:
        return [
            f"{data.observations} observations barely determine {free} parameters, and the "
            f"{held_out.observations} held out say little: the model may predict poorly"
        ]
    return []
