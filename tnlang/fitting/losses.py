"""What a fit minimises, given the model's values and the data's."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tnlang.errors import DataError, suggestion
from tnlang.fitting import targets
from tnlang.model.intake import as_array, as_floats

# Huber's threshold, in standard deviations, and the mean square of normal noise clipped there.
_THRESHOLD, _CLIPPED_VARIANCE = 1.345, 0.7101645
_LEAST_SCALE = 1e-14
_CERTAIN = 1e-4

Evaluation = Callable[[np.ndarray, np.ndarray, Any], tuple[float, np.ndarray]]


class Criterion(NamedTuple):
    """`evaluate(predicted, observed, weights)` gives the mean loss and its gradient.

    The loss is infinite for predictions out of bounds. Weights are None, or have a mean of 1.
    """

    evaluate: Evaluation
    # None for a caller's `Loss` of the whole tensor, which has no observations.
    name: str | None = None
    # Which data it cannot take, and what they must be instead.
    rejects: Callable[[np.ndarray], np.ndarray] | None = None
    domain: str = ""
    # The best prediction of some data that does not tell their entries apart.
    constant: Callable[[np.ndarray], np.ndarray] | None = None
    # A loss that is as good as its least, where that is reached only by infinite predictions.
    negligible: float = -math.inf
    # Given predictions and data: the values and weights of the nearest least-squares problem. Under
    # "poisson", the predictions and those values are logarithms.
    linearised: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, Any]] | None = None
    # If it fits parameters of its own: the loss with them settled on some predictions and data.
    settled: Callable[[np.ndarray, np.ndarray], Criterion] | None = None


def loss_named(option: Any) -> Criterion | None:
    """The loss that the option `loss` asks for, or None for least squares."""
    if isinstance(option, Criterion):
        return option
    if callable(option):
        return Criterion(partial(_mean_of, partial(_checked, option)), "your loss")
    if isinstance(option, str) and option in LOSSES:
        return LOSSES[option]
    hint = suggestion(option, LOSSES) if isinstance(option, str) else ""
    if isinstance(option, targets.Loss):
        hint = "; a Loss goes in place of the data"
    names = ", ".join(map(repr, LOSSES))
    raise DataError(f"loss must be {names} or a function, not {option!r}{hint}")


def in_units(loss: Criterion, unit: float) -> Criterion:
    """The same loss, of values that have been divided by a power of two."""
    return loss if unit == 1 else loss._replace(evaluate=partial(_in_units, loss.evaluate, unit))


def _in_units(
    evaluate: Evaluation, unit: float, predicted: np.ndarray, observed: np.ndarray, weights: Any
) -> tuple[float, np.ndarray]:
    value, gradient = evaluate(predicted * unit, observed * unit, weights)
    return value, gradient * unit


def _mean_of(
    function: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    predicted: np.ndarray,
    observed: np.ndarray,
    weights: np.ndarray | None,
) -> tuple[float, np.ndarray]:
    """`function` gives each entry's loss and derivative."""
    with np.errstate(all="ignore"):
        each, slopes = function(predicted, observed)
        value = float(each.mean() if weights is None else np.vdot(each, weights) / each.size)
        if not math.isfinite(value):
            return math.inf, np.zeros(predicted.shape)
        return value, slopes * ((1 if weights is None else weights) / each.size)


def squared(predicted: np.ndarray, observed: np.ndarray, weights: None) -> tuple[float, np.ndarray]:
    """For minibatches. Other solvers of least squares need no function."""
    return _mean_of(lambda a, b: ((a - b) ** 2, 2 * (a - b)), predicted, observed, weights)


def _poisson(rates: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The negative log-likelihood, less that of rates equal to the counts."""
    if rates.min() < 0:
        return np.array(math.inf), rates
    is_zero = counts == 0
    ratios = counts / (rates + is_zero)
    each = np.log(ratios + is_zero) * counts
    each += rates
    each -= counts
    return each, 1 - ratios


def _logistic(odds: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    signs = 1 - 2 * labels
    against = signs * odds
    each = np.maximum(against, 0) + np.log1p(np.exp(-abs(against)))
    return each, -signs * np.expm1(-each)


def _softmax(
    classes: int, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """The cross-entropy of each row. Entries that are listed come row after row."""
    logs = log_probabilities(scores.reshape(-1, classes))
    chosen = (labels if weights is None else labels * weights).reshape(logs.shape) / len(logs)
    gradient = np.exp(logs) * chosen.sum(1, keepdims=True) - chosen
    return -float(np.vdot(chosen, logs)), gradient.reshape(scores.shape)


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """The logarithm of the softmax along the last axis."""
    shifted = scores - scores.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def softmax(classes: int) -> Criterion:
    evaluate, constant = partial(_softmax, classes), partial(_log_shares, classes)
    return Criterion(
        evaluate, "softmax", _is_no_label, "one-hot rows of 0 and 1", constant, _CERTAIN
    )


def _huber(
    predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """The least, over a scale s, of the mean of s (huber(residual / s) + a constant).

    So the threshold follows the noise, the loss has the data's unit, and it stays convex.
    """
    residuals = predicted - observed
    unit = float(abs(residuals).mean())
    if not 0 < unit < math.inf:
        return (math.inf if unit else 0.0), np.zeros(residuals.shape)
    residuals /= unit
    scale = _huber_scale(residuals**2, weights)
    slopes = np.clip(residuals / scale, -_THRESHOLD, _THRESHOLD)
    gradient = slopes * ((1 if weights is None else weights) / slopes.size)
    value = np.vdot(gradient, residuals) + scale / 2 * (
        _CLIPPED_VARIANCE - np.vdot(gradient, slopes)
    )
    return unit * float(value), gradient


def _huber_scale(squares: np.ndarray, weights: np.ndarray | None) -> float:
    """The scale at which clipped residuals have the variance of clipped normal noise.

    The equation is concave and piecewise linear in its square, so Newton's method ends exactly.
    """
    weighted, variance = squares if weights is None else squares * weights, math.inf
    while variance > _LEAST_SCALE**2:
        is_inside = squares <= _THRESHOLD**2 * variance
        inside = np.count_nonzero(is_inside) if weights is None else np.vdot(weights, is_inside)
        room = _CLIPPED_VARIANCE * squares.size - _THRESHOLD**2 * (squares.size - inside)
        found = float(np.vdot(weighted, is_inside) / room) if room > 0 else 0.0
        if not found < variance * (1 - 1e-9):
            return math.sqrt(variance)
        variance = found
    return _LEAST_SCALE


def _winsorised(predicted: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, float]:
    residuals = observed - predicted
    unit = float(abs(residuals).mean()) or 1.0
    most = _THRESHOLD * unit * _huber_scale((residuals / unit) ** 2, None)
    return predicted + np.clip(residuals, -most, most), 1.0


def _linearised_poisson(logs: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rates = np.exp(logs)
    return logs + counts / rates - 1, rates


def _linearised_logistic(odds: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    variances = 1 / (2 + 2 * np.cosh(odds))
    return odds + (labels - 1 / (1 + np.exp(-odds))) / variances, variances


def _is_negative(values: np.ndarray) -> np.ndarray:
    return values < 0


def _is_no_label(values: np.ndarray) -> np.ndarray:
    return (values != 0) & (values != 1)


def _median(values: np.ndarray) -> np.ndarray:
    return np.full(values.shape, np.median(values))


def _mean(values: np.ndarray) -> np.ndarray:
    return np.full(values.shape, values.mean())


def _log_odds(labels: np.ndarray) -> np.ndarray:
    return np.full(labels.shape, math.log((labels.sum() + 0.5) / ((1 - labels).sum() + 0.5)))


def _log_shares(classes: int, labels: np.ndarray) -> np.ndarray:
    return np.resize(np.log(labels.reshape(-1, classes).sum(0) + 0.5), labels.shape)


LOSSES = {
    "squared": None,
    "huber": Criterion(_huber, "huber", constant=_median, linearised=_winsorised),
    "poisson": Criterion(
        partial(_mean_of, _poisson),
        "poisson",
        _is_negative,
        "counts of at least 0",
        _mean,
        linearised=_linearised_poisson,
    ),
    "logistic": Criterion(
        partial(_mean_of, _logistic),
        "logistic",
        _is_no_label,
        "labels of 0 or 1",
        _log_odds,
        _CERTAIN,
        _linearised_logistic,
    ),
    "softmax": softmax(0),  # the data tell the number of classes
}


def _checked(
    function: Callable[[np.ndarray, np.ndarray], Any], predicted: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A caller's loss of each entry. It gets copies, which it is free to write to."""
    returned = function(predicted.copy(), observed.copy())
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise DataError("the function `loss` must return a pair: each entry's loss and derivative")
    each, slopes = (as_array(part, "what the function `loss` returns") for part in returned)
    if not each.shape == slopes.shape == predicted.shape or np.iscomplexobj(each + slopes):
        raise DataError(
            f"the function `loss` must return two real arrays of shape {predicted.shape}, as it is "
            f"given, not {each.dtype} of shape {each.shape} and {slopes.dtype} of {slopes.shape}"
        )
    return np.where(np.isfinite(slopes), each, math.inf), slopes


def of_whole_tensor(
    given: targets.Loss, predicted: np.ndarray, observed: np.ndarray, weights: None
) -> tuple[float, np.ndarray]:
    """A caller's `Loss`. The data are zeros, or minus a model that the network is added to."""
    returned = given.function(np.asarray(predicted - observed))
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise DataError("the function of a Loss must return a pair: its value and its gradient")
    value = as_array(returned[0], "the value of the loss")
    if value.size != 1 or abs(value.imag) > 1e-8 * abs(value.real):
        raise DataError(f"the value of the loss must be one real number, not {returned[0]!r}")
    if not np.isfinite(value):
        return math.inf, np.zeros(given.shape)
    gradient = as_floats(returned[1], "the gradient of the loss")
    if gradient.shape != given.shape:
        raise DataError(
            f"the gradient of the loss has shape {gradient.shape}, but W has {given.shape}"
        )
    if np.iscomplexobj(gradient) and not np.iscomplexobj(predicted) and given.dtype.kind != "c":
        raise DataError("the gradient of the loss is complex; give the Loss dtype=complex")
    return value.real.item(), gradient
