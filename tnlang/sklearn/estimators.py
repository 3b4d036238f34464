"""A regressor and a classifier whose weight is a tensor network."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tnlang import formats
from tnlang.errors import DataError
from tnlang.fitting import Samples, fit
from tnlang.fitting.losses import log_probabilities
from tnlang.ir import Network
from tnlang.model.model import Model
from tnlang.search import search
from tnlang.sklearn.features import Expansion
from tnlang.sklearn.inputs import as_rows, regroups, rows_like_fitted, seed_of, shape_of_input
from tnlang.sklearn.intercepts import Intercepts
from tnlang.syntax import NetworkLike, as_network, parse

# With `features`, the rank is by default the number of outputs, within these bounds.
_DEFAULT_RANKS = 6, 16


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The options, and the way from rows to scores."""

    def __init__(
        self,
        network: NetworkLike | None = None,
        *,
        features: Literal["polynomial", "fourier"] | None = None,
        degree: int = 3,
        rank: int | None = None,
        overrides: Mapping[str, Any] | None = None,
        input_shape: Sequence[int] | None = None,
        fit_intercept: bool = True,
        method: str | None = None,
        budget: int | None = None,
        tol: float | None = None,
        time_limit: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.network = network
        self.features = features
        self.degree = degree
        self.rank = rank
        self.overrides = overrides
        self.input_shape = input_shape
        self.fit_intercept = fit_intercept
        self.method = method
        self.budget = budget
        self.tol = tol
        self.time_limit = time_limit
        self.random_state = random_state

    @property
    def coef_(self) -> NDArray[Any]:
        """As in a linear model: of shape (n_features,), or (n_outputs, n_features)."""
        check_is_fitted(self)
        if self._expansion is not None:
            raise AttributeError("with `features` there is no coef_: the weight is `model_`")
        return self.model_.to_dense().reshape(self.n_features_in_, *self._target_shape).T

    def _fit(self, rows: NDArray[Any], targets: NDArray[Any], loss: Any) -> None:
        """Set `model_`. Rows that are not expanded are centred, if there is to be an intercept."""
        self._target_shape, self._expansion = targets.shape[1:], None
        if self.features is not None:
            self._expansion = Expansion(self.features, self.degree, rows)
        net = self._given_network()
        self._feature_axes, target_axes = self._axes(net)
        net = net or self._default_network(self._feature_axes + target_axes)
        is_centred = self.fit_intercept and self._expansion is None
        self._centre = rows.mean(axis=0) * is_centred
        samples = Samples(self._samples(rows - self._centre), targets.reshape(-1, *target_axes))
        options: Any = {"loss": loss, "tol": self.tol, "time_limit": self.time_limit}
        options["seed"] = seed_of(self.random_state)
        if net is None or self.method is not None or self.budget is not None:
            method = self.method or "auto"
            self.model_ = search(samples, net, method=method, budget=self.budget, **options)
        else:
            is_one_enough = self._expansion is not None or len(net.nodes) == 1
            self.model_ = fit(samples, net, restarts=0 if is_one_enough else None, **options)

    def _scores(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self.model_.predict(self._samples(rows)).reshape(-1, *self._target_shape)

    def _samples(self, rows: NDArray[Any]) -> NDArray[Any] | Model:
        return self._expansion(rows) if self._expansion else rows.reshape(-1, *self._feature_axes)

    def _given_network(self) -> Network | None:
        if self.network is None:
            if self.overrides:
                raise DataError("overrides need a network to apply to")
            return None
        if self.rank is not None:
            raise DataError("rank is for when there is no network; use overrides to set a spec's")
        net = as_network(self.network)
        return parse(net.source or str(net), **self.overrides) if self.overrides else net

    def _default_network(self, shape: tuple[int, ...]) -> Network | None:
        """None leaves it to a search."""
        if self.rank is not None:
            return formats.tt(shape, self.rank)
        if self.features is not None:
            return formats.tt(shape, int(np.clip(math.prod(self._target_shape), *_DEFAULT_RANKS)))
        return None

    def _axes(self, net: Network | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shapes that a sample and its targets take, to meet the network's axes."""
        if self._expansion is not None:
            is_column = net is None and self._target_shape == (1,)
            return self._expansion.shape, () if is_column else self._target_shape
        if net is None or net.open_dims or self.input_shape is not None:
            return shape_of_input(self.input_shape, self._sample_shape), self._target_shape
        sizes = self.n_features_in_, math.prod(self._target_shape)
        for split in range(1, len(net.shape) + 1):
            axes = net.shape[:split], net.shape[split:]
            if tuple(map(math.prod, axes)) == sizes and regroups(axes[0], self._sample_shape):
                return axes
        raise DataError(
            f"the network has shape {net.shape}, which does not split into "
            f"features of shape {self._sample_shape} followed by {sizes[1]} target(s)"
        )


class TensorNetworkRegressor(MultiOutputMixin, RegressorMixin, _Estimator):  # type: ignore[misc]
    """Least squares with a weight that is a tensor network, given or searched for.

    `network` is a network or the path of a spec, whose leading axes take the features and whose
    others take the targets; `overrides` replaces its `let`, `dim` and `rank` values by name. It is
    fitted as it is, unless a `method` or a `budget` asks for a search that starts from it. With no
    network, the search starts afresh on samples of shape `input_shape`, by default that of `X[0]`.
    `tol` and `time_limit` are as in `tn.fit` and `tn.search`.

    With `features`, each column is expanded into a constant and `degree` functions, and a sample is
    the outer product of those. With `features` or `rank`, the network is by default a train.

    Fitting sets `model_`, `intercept_` and, without `features`, `coef_`, which is the dense weight.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, self._sample_shape = as_rows(X)
        rows, targets = validate_data(
            self, rows, y, dtype=np.float64, multi_output=True, y_numeric=True
        )
        # Centring takes the intercept out of the problem, whatever the weight's structure.
        mean = targets.mean(axis=0) * self.fit_intercept
        self._fit(rows, targets - mean, "squared")
        self.intercept_ = mean if self._expansion else mean - self._scores(self._centre[None])[0]
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        rows = rows_like_fitted(self, X)
        return self._scores(rows) + self.intercept_


class TensorNetworkClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Softmax regression with a weight that is a tensor network, whose last axis is the classes.

    The options are those of `TensorNetworkRegressor`. For plain rows, with no option that asks for
    a structure, the weight is one matrix. Fitting also sets `classes_`.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, self._sample_shape = as_rows(X)
        rows, targets = validate_data(self, rows, y, dtype=np.float64)
        check_classification_targets(targets)
        self.classes_, numbers = np.unique(targets, return_inverse=True)
        if (count := len(self.classes_)) < 2:
            raise DataError("y holds only one class, so there is nothing to tell apart")
        labels = (numbers[:, None] == np.arange(count)) * 1.0
        # Expanded features have a constant of their own.
        has_intercept = self.fit_intercept and self.features is None
        intercepts = Intercepts(count)
        self._fit(rows, labels, intercepts.loss if has_intercept else "softmax")
        self.intercept_ = np.zeros(count)
        if has_intercept:
            best = intercepts.best(self._scores(rows - self._centre), labels)
            self.intercept_ = best - self._scores(self._centre[None])[0]
        return self

    def predict_log_proba(self, X: ArrayLike) -> NDArray[Any]:
        rows = rows_like_fitted(self, X)
        return log_probabilities(self._scores(rows) + self.intercept_)

    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """The probability of each of `classes_`, for each sample."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _default_network(self, shape: tuple[int, ...]) -> Network | None:
        is_plain = len(shape) == 2 and self.method is None and self.budget is None
        return super()._default_network(shape) or (formats.dense(shape) if is_plain else None)
