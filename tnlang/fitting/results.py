"""From a solver's arrays to the model that the caller gets."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

from tnlang.fitting.targets import Target
from tnlang.ir import Network
from tnlang.model.model import Model, Step
from tnlang.model.simple_form import scaled
from tnlang.model.tensor import Arrays

_CAUSES = {"time_limit": "the time limit ran out", "interrupted": "it was interrupted"}


def warn_of_gaps(target: Target) -> None:
    for gap in target.gaps():
        warnings.warn(gap, stacklevel=3)


def finish(
    target: Target,
    net: Network,
    arrays: Arrays,
    *,
    stop_reason: str,
    history: Iterable[Step],
    tol: float | None,
    validation_error: float | None = None,
    free: Iterable[str] | None = None,
) -> Model:
    """The model in the data's own units, with its error recomputed, and a warning if over `tol`."""
    error = target.error(net, arrays)
    met_goal = bool(tol is None or error <= tol)
    if not met_goal:
        stop_reason = stop_reason if stop_reason in _CAUSES else "tol_not_met"
        cause = _CAUSES.get(stop_reason, "no better model was found")
        message = f"the error {error:.3g} is above the tolerance {tol:.3g}: {cause}"
        warnings.warn(message, stacklevel=3)
    return Model(
        net,
        scaled(net, arrays, net.inputs if free is None else free, target.unit),
        error=error,
        validation_error=validation_error,
        stop_reason=stop_reason,
        met_goal=met_goal,
        history=history,
    )
