"""Class intercepts beside a weight of any structure: the loss is its least over them."""

from __future__ import annotations

from functools import partial

import numpy as np

from tnlang.fitting.losses import Criterion, log_probabilities, softmax

# After a step this short, the next would be about its square.
_MOST_STEPS, _LONGEST_STEP, _LAST_STEP = 100, 4.0, 1e-3
# It keeps the intercept of a class with no sample finite.
_RIDGE = 1e-6


class Intercepts:
    """Those that were best for the latest scores, which are a good guess for the next."""

    def __init__(self, classes: int) -> None:
        self._softmax, self._latest = softmax(classes), np.zeros(classes)

    @property
    def loss(self) -> Criterion:
        return self._softmax._replace(evaluate=self._least, settled=self._settled)

    def best(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Newton's method, with steps that get shorter whenever they overshoot."""
        shares, intercepts, longest = labels.mean(0), self._latest, _LONGEST_STEP
        step = np.zeros_like(intercepts)
        for _ in range(_MOST_STEPS):
            chances = np.exp(log_probabilities(scores + intercepts))
            expected = chances.mean(0)
            downhill = shares - expected - _RIDGE * intercepts
            longest *= 0.5 if downhill @ step < 0 else 1.2
            hessian = np.diag(expected + _RIDGE) - chances.T @ chances / len(scores)
            step = np.linalg.solve(hessian, downhill)
            intercepts = intercepts + step / max(1, (length := abs(step).max()) / longest)
            if not length > _LAST_STEP:
                self._latest = np.nan_to_num(intercepts)
                break
        return intercepts

    def _least(
        self, scores: np.ndarray, labels: np.ndarray, weights: None
    ) -> tuple[float, np.ndarray]:
        intercepts = self.best(scores, labels)
        value, gradient = self._with(intercepts, scores, labels, weights)
        return value + _RIDGE / 2 * float(intercepts @ intercepts), gradient

    def _settled(self, scores: np.ndarray, labels: np.ndarray) -> Criterion:
        return self._softmax._replace(evaluate=partial(self._with, self.best(scores, labels)))

    def _with(
        self, intercepts: np.ndarray, scores: np.ndarray, labels: np.ndarray, weights: None
    ) -> tuple[float, np.ndarray]:
        return self._softmax.evaluate(scores + intercepts, labels, weights)
