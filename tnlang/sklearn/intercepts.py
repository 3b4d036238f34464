"""Class intercepts beside a weight of any structure: the loss is its least over them."""

from __future__ import annotations

from functools import partial

import numpy as np

from tnlang.fitting.losses import Loss, log_probabilities, softmax

_MOST_STEPS, _LONGEST_STEP, _ACCURACY = 50, 2.0, 1e-7
# It keeps the intercept of a class with no sample finite.
_RIDGE = 1e-6


def softmax_with_intercepts(classes: int) -> Loss:
    loss = softmax(classes)
    return loss._replace(evaluate=partial(_evaluate, loss), name="softmax with intercepts")


def best_intercepts(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Newton's method, with steps of bounded length."""
    shares, intercepts = labels.mean(0), -scores.mean(0)
    for _ in range(_MOST_STEPS):
        chances = np.exp(log_probabilities(scores + intercepts))
        expected = chances.mean(0)
        hessian = np.diag(expected + _RIDGE) - chances.T @ chances / len(scores)
        step = np.linalg.solve(hessian, shares - expected - _RIDGE * intercepts)
        intercepts += step / max(1, (length := abs(step).max()) / _LONGEST_STEP)
        if not length > _ACCURACY:
            break
    return intercepts


def _evaluate(
    loss: Loss, scores: np.ndarray, labels: np.ndarray, weights: None
) -> tuple[float, np.ndarray]:
    return loss.evaluate(scores + best_intercepts(scores, labels), labels, weights)
